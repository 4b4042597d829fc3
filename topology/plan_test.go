package topology_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func planText(fabric *topology.Fabric) string {
	text := []byte("From,From Port,To,To Port,Speed\n")
	for a, b := range fabric.Links() {
		text = fmt.Appendf(text, "%s,%d,%s,%d,%v\n", a.Node.Description, a.Number, b.Node.Description, b.Number, a.Speed)
	}
	return string(text)
}

func readPlan(t *testing.T, text string) *topology.Fabric {
	t.Helper()
	plan, err := topology.ReadPlan(strings.NewReader(text))
	require.NoError(t, err)
	return plan
}

func swap(a, b *topology.Port) {
	first, second := a.Peer, b.Peer
	a.Connect(second)
	b.Connect(first)
}

func TestTwoSwappedRailCablesAreJustThat(t *testing.T) {
	built := load(t, "rail-128")
	plan := readPlan(t, planText(built))
	for _, node := range built.Nodes() { // the names as devices give them
		if node.IsSwitch() {
			node.Description = "MF0;" + strings.ToUpper(node.Description) + ":MQM9700/U1"
		} else {
			node.Description = node.HostName() + ".example.org " + node.AdapterName()
		}
	}
	assert.Empty(t, topology.Diff(plan, built))
	faults, hosts := built.CheckRails(topology.RailOptions{})
	assert.Empty(t, faults)
	assert.Equal(t, 16, hosts)

	host, ok := built.Host("NODE00009.example.org")
	require.True(t, ok)
	require.Len(t, host.Adapters, 8)
	a, b := host.Adapters[2].Port(1), host.Adapters[5].Port(1)
	swap(a, b)
	changes := topology.DiffOptions{ByName: true}.Diff(plan, built)
	require.Equal(t, []topology.ChangeKind{topology.LinkMoved, topology.LinkMoved}, kindsOf(t, changes))
	assert.Equal(t, []*topology.Port{a, b, b, a}, []*topology.Port{changes[0].After.Port, changes[0].SwappedWith, changes[1].After.Port, changes[1].SwappedWith})
	assert.Regexp(t, `mlx5_2.* is swapped with .*mlx5_5.*: it was cabled to .*RAIL2.*, and is now to .*RAIL5`, changes[0].String())

	faults, _ = built.CheckRails(topology.RailOptions{})
	assert.Equal(t, []topology.RailFault{{Host: "node00009", Rail: "mlx5_2", Port: a, Found: "mlx5_5"}, {Host: "node00009", Rail: "mlx5_5", Port: b, Found: "mlx5_2"}}, faults)
}

func TestRailsThatAreMissingOrMixed(t *testing.T) {
	fabric := load(t, "rail-128")
	hosts := fabric.Hosts()
	hosts[3].Adapters[7].Port(1).Disconnect()
	for i, adapter := range hosts[0].Adapters { // four storage servers, which are on no rail
		adapter.Description = fmt.Sprintf("store%d mlx5_%d", i/2, i%2)
	}
	faults, checked := fabric.CheckRails(topology.RailOptions{})
	assert.Equal(t, []topology.RailFault{{Host: "node00003", Rail: "mlx5_7"}}, faults)
	assert.Equal(t, 15, checked)

	plain := load(t, "ft2-16")
	for i, node := range plain.Nodes()[:16] {
		node.Description = fmt.Sprintf("gpu%d mlx5_%d", i/4, i%4)
	}
	faults, _ = plain.CheckRails(topology.RailOptions{})
	require.Len(t, faults, 16)
	assert.Contains(t, faults[0].String(), "mixed rails")
}

func TestEveryRailOptimizedTreeIsNonBlocking(t *testing.T) {
	for hosts := 1; hosts <= 24; hosts++ {
		fabric, err := topology.Generate(topology.RailOptimized{Radix: 12, Hosts: hosts, Rails: 3}, topology.GenerateOptions{Shuffle: true})
		require.NoError(t, err)
		faults, checked := fabric.CheckRails(topology.RailOptions{})
		assert.Empty(t, faults)
		assert.Equal(t, hosts, checked)
		uplinks := 0
		for _, peer := range fabric.Local.Peer.Node.Links() {
			if peer.Node.IsSwitch() {
				uplinks++
			}
		}
		assert.Equal(t, 6, uplinks)
	}
	_, err := topology.Generate(topology.RailOptimized{Radix: 12, Hosts: 25, Rails: 3}, topology.GenerateOptions{})
	assert.ErrorContains(t, err, "rail-optimized")
}

func TestMatchingByName(t *testing.T) {
	before := load(t, "ft2-16")
	after, err := topology.Generate(topology.Named("ft2-16"), topology.GenerateOptions{})
	require.NoError(t, err)
	byName := topology.DiffOptions{ByName: true}
	first, second := after.Nodes()[0], after.Nodes()[1]
	first.Description, second.Description = second.Description, first.Description
	swap(first.Port(1), second.Port(1))
	assert.Empty(t, byName.Diff(before, after), "two hosts have exchanged their adapters")

	first.Description = "node00001"
	assert.Empty(t, byName.Diff(before, after))
	first.Description = "node00001 mlx5_1"
	assert.Len(t, byName.Diff(before, after), 4, "it is another adapter")

	alike := oddlyDescribed(t, "localhost mlx5_0")
	assert.Empty(t, byName.Diff(alike, alike.Clone()))

	sharp := before.Clone()
	sharp.Nodes()[3].Description = "Mellanox Technologies Aggregation Node"
	before.RemoveFunc(func(n *topology.Node) bool { return n.Description == "node00003 mlx5_0" })
	assert.Empty(t, byName.Diff(before, sharp))
}

const smallPlan = "From,From Port,To,To Port,Speed\ngpu1 mlx5_0,1,leaf1,3,NDR\ngpu1 mlx5_1,1,leaf2,3,NDR\nleaf1,4,leaf2,4,\n"

func TestAPlanAsSpreadsheetsSaveIt(t *testing.T) {
	want := readPlan(t, smallPlan)
	require.Len(t, want.Nodes(), 4)
	assert.Equal(t, mad.NDR, described(t, want, "leaf1").Port(3).Speed)
	assert.True(t, described(t, want, "leaf1").IsSwitch() && !described(t, want, "gpu1 mlx5_0").IsSwitch())
	for name, text := range map[string]string{
		"semicolons":   strings.ReplaceAll(smallPlan, ",", ";"),
		"tabs":         strings.ReplaceAll(smallPlan, ",", "\t"),
		"a title":      "\ufeffsep=,\nHall \"B\", cables; from 1 May,,,\n,,,\n" + smallPlan,
		"empty rows":   strings.ReplaceAll(smallPlan, "\n", "\n,,,,\n\n"),
		"upper case":   strings.ToUpper(smallPlan),
		"Windows":      strings.ReplaceAll(smallPlan, "\n", "\r\n"),
		"wide letters": strings.ReplaceAll(smallPlan, "leaf1,3", "ｌｅａｆ１,３"),
		"two sheets":   smallPlan + "# again\n" + smallPlan + "LEAF2,4.0,Leaf1,4\n",
		"all at once":  strings.ReplaceAll(strings.ReplaceAll("Plan\n\n"+strings.ToLower(smallPlan), ",", ";"), "\n", "\r\n;;\r\n"),
		"other titles": "Label,Speed,Destination Device,Destination Port,source_device,source_port\n\"a,\nb\",NDR,leaf1,3,gpu1,mlx5_0\n,NDR,leaf2,P3,gpu1,mlx5_1/1\n,,leaf1,4,leaf2,4",
		"no sides":     "Host, HCA, Port, Switch, Port, Speed\ngpu1, mlx5_0, , leaf1, 3, NDR\ngpu1, mlx5_1, 1, leaf2, 3, NDR\nleaf1, , 4, leaf2, 4\n",
	} {
		got := readPlan(t, text)
		assert.Equal(t, strings.ToLower(planText(want)), strings.ToLower(planText(got)), name)
		assert.Empty(t, topology.Diff(want, got), name)
		sniffed, err := topology.Read(strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, planText(got), planText(sniffed), name)
	}
}

func TestLoadReadsAPlan(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cables.CSV")
	require.NoError(t, os.WriteFile(path, []byte(smallPlan), 0o600))
	got, err := topology.Load(path)
	require.NoError(t, err)
	assert.Equal(t, planText(readPlan(t, smallPlan)), planText(got))

	require.NoError(t, os.WriteFile(path, []byte("Rack,Row\n1,2\n"), 0o600))
	_, err = topology.Load(path)
	assert.ErrorContains(t, err, "no header row found")
}

func TestMistakesInAPlanAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		smallPlan + "gpu2,1,leaf1,3\n":        `line 5: "leaf1" port 3 is already cabled to "gpu1 mlx5_0" port 1 on line 2`,
		smallPlan + "\ngpu2,1,leaf1,1/5/2":    `line 6: invalid port "1/5/2" of "leaf1"`,
		smallPlan + "gpu2,1,leaf1,":           `invalid port ""`,
		smallPlan + "gpu2,1,,5":               "has no name",
		smallPlan + "gpu2,1,leaf1,5,400G":     `invalid link speed "400G"`,
		smallPlan + "leaf1,5,leaf1,5":         "cabled to itself",
		smallPlan + "leaf1,3,gpu1,mlx5_0,HDR": "another width or speed on line 2",
		smallPlan + "\"gpu2,1,leaf1,5\n":      "line 5",
		"gpu1,1,leaf1,3\n":                    "no header row",
		"From,From Port,To,To Port\n":         "no cable",
	} {
		_, err := topology.ReadPlan(strings.NewReader(text))
		var mistake *topology.ParseError
		require.ErrorAs(t, err, &mistake)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReadPlan(f *testing.F) {
	f.Add(smallPlan)
	f.Add("host;switch;port\n\x1b;s;254\n")
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := topology.ReadPlan(strings.NewReader(text))
		if err != nil {
			return
		}
		for a, b := range plan.Links() {
			require.Same(t, a, b.Peer)
		}
		require.Empty(t, topology.DiffOptions{ByName: true}.Diff(plan, plan.Clone()))
	})
}
