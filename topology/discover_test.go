package topology_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// lab is a simulated fabric and a client on its local port.
type lab struct {
	*testfabric.Fabric
	design *topology.Fabric
	client *smp.Client
}

func newLab(t testing.TB, design *topology.Fabric) *lab {
	return newLabWith(t, design, testfabric.Options{})
}

func newLabWith(t testing.TB, design *topology.Fabric, options testfabric.Options) *lab {
	l := &lab{Fabric: testfabric.New(design, options), design: design}
	t.Cleanup(l.Close)
	l.client = smp.NewClient(l.Connect(t, design.Local))
	return l
}

// inLab runs test in simulated time, on a built-in fabric or on the text of a topology file, from its first node.
func inLab(t *testing.T, fabric string, test func(t *testing.T, l *lab)) {
	t.Helper()
	inLabWith(t, fabric, testfabric.Options{}, test)
}

func inLabWith(t *testing.T, fabric string, options testfabric.Options, test func(t *testing.T, l *lab)) {
	t.Helper()
	design, err := topology.Load(fabric)
	if strings.Contains(fabric, "\n") {
		design, err = topology.Read(strings.NewReader(fabric))
	}
	require.NoError(t, err)
	design.Local = design.Nodes()[0].Ports[1].EndPort()
	synctest.Test(t, func(t *testing.T) { test(t, newLabWith(t, design, options)) })
}

func (l *lab) node(prefix string) *topology.Node {
	nodes := l.design.Nodes()
	return nodes[slices.IndexFunc(nodes, func(n *topology.Node) bool { return strings.HasPrefix(n.Description, prefix) })]
}

// discover returns the fabric and the places that could not be seen.
func (l *lab) discover(t testing.TB) (*topology.Fabric, []topology.Problem) {
	t.Helper()
	found, err := topology.Discover(t.Context(), l.client)
	return found, problemsOf(t, found, err)
}

func problemsOf(t testing.TB, found *topology.Fabric, err error) []topology.Problem {
	t.Helper()
	if err == nil {
		return nil
	}
	var incomplete *topology.DiscoveryError
	require.ErrorAs(t, err, &incomplete)
	for _, problem := range incomplete.Problems {
		require.Same(t, found.Node(problem.Port.Node.GUID()), problem.Port.Node, "a problem's port belongs to the result")
	}
	return incomplete.Problems
}

// inventory lists the nodes, the cables and the ports' states in a fixed order.
func inventory(fabric *topology.Fabric) []string {
	var lines []string
	for _, node := range fabric.Nodes() {
		lines = append(lines, fmt.Sprint(node, node.Info.NodeType, node.Info.NumPorts))
		for port, peer := range node.Links() {
			lines = append(lines, fmt.Sprint(port, " to ", peer, port.EndPort().GUID, port.Width, port.Speed, port.Info.State))
		}
	}
	slices.Sort(lines)
	return lines
}

// requirePathsWork checks that each end port answers at its path.
func (l *lab) requirePathsWork(t testing.TB, found *topology.Fabric) {
	t.Helper()
	for port := range found.EndPorts() {
		info, err := l.client.NodeInfo(t.Context(), port.Route())
		require.NoError(t, err, port)
		require.Equal(t, port.GUID, info.PortGUID, port)
	}
}

// oddCabling has dual-port hosts, a router, a loopback cable, a loopback plug and parallel cables.
const oddCabling = `
Ca 2 "local"
[1] "x"[1]
[2] "y"[1]

Ca 2 "both"
[1] "y"[2]
[2] "y"[3]

Ca 2 "second"
[2] "x"[2]

Rt 2 "router"
[1] "x"[3]
[2] "z"[2]

Switch 10 "x"
[1] "local"[1]
[2] "second"[2]
[3] "router"[1]
[4] "y"[5]
[5] "y"[4]
[6] "x"[7]
[7] "x"[6]
[8] "z"[1]
[9] "x"[9]

Switch 8 "y"
[1] "local"[2]
[2] "both"[1]
[3] "both"[2]
[4] "x"[5]
[5] "x"[4]
[6] "z"[3]

Switch 4 "z"
[1] "x"[8]
[2] "router"[2]
[3] "y"[6]
`

func TestDiscoverFindsEverything(t *testing.T) {
	for name, fabric := range map[string]string{
		"fat tree":     "ft3-128",
		"torus":        "torus-144",
		"odd cabling":  oddCabling,
		"back to back": "Ca 1 \"a\"\n[1] \"b\"[1]\n\nCa 1 \"b\"\n[1] \"a\"[1]\n",
		"to itself":    "Ca 2 \"a\"\n[1] \"a\"[2]\n[2] \"a\"[1]\n",
		"on a switch":  "Switch 2 \"s\"\n[2] \"a\"[1]\n\nCa 1 \"a\"\n[1] \"s\"[2]\n",
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, fabric, func(t *testing.T, l *lab) {
				began := time.Now()
				found, problems := l.discover(t)
				assert.Empty(t, problems)
				assert.Equal(t, inventory(l.Topology()), inventory(found))
				assert.Equal(t, l.design.Local.GUID, found.Local.GUID)
				assert.Zero(t, time.Since(began), "nothing timed out")
				assert.Zero(t, l.Counts().Sets())
				assert.Equal(t, len(found.Nodes()), len(l.design.Nodes()))
				l.requirePathsWork(t, found)
			})
		})
	}
}

func TestDiscoverTellsFDR10FromQDR(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		var links []*topology.Port
		for _, speed := range []mad.Speed{mad.QDR, mad.FDR10, mad.XDR} {
			port := l.node("leaf001").Port(mad.PortNumber(len(links) + 1))
			port.Speed, port.Peer.Speed, links = speed, speed, append(links, port)
		}
		found, _ := newLab(t, l.design).discover(t)
		for _, port := range links {
			assert.Equal(t, port.Speed, found.Node(port.Node.GUID()).Port(port.Number).Speed)
			assert.Equal(t, port.Speed, found.Node(port.Peer.Node.GUID()).Port(1).Speed)
		}
	})
}

func TestDiscoverGivesTheSameOrderUnderLossAndDelay(t *testing.T) {
	inLab(t, "ft3-128", func(t *testing.T, l *lab) {
		calm, _ := l.discover(t)
		l.SetFaults(testfabric.Faults{Loss: 0.05, Duplication: 0.05, Jitter: time.Millisecond, VL15Buffers: 2 * smp.DefaultWindow})
		found, problems := l.discover(t)
		assert.Empty(t, problems)
		assert.Equal(t, inventory(calm), inventory(found))
		assert.Zero(t, l.Overruns())

		l.SetFaults(testfabric.Faults{Jitter: time.Millisecond, VL15Buffers: smp.DefaultWindow})
		found, _ = l.discover(t)
		assert.Equal(t, fmt.Sprint(calm.Nodes()), fmt.Sprint(found.Nodes()))
	})
}

func TestDiscoverNamesEachSilentNodeAndFindsTheRest(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		host, spine := l.node("node00009"), l.node("spine000")
		l.Silence(host)
		l.Silence(spine)
		began := time.Now()
		found, problems := l.discover(t)
		assert.Less(t, time.Since(began), 4*time.Second)
		assert.Len(t, found.Nodes(), len(l.design.Nodes())-2)
		require.Len(t, problems, 1+4, "one for each cable")

		l.Revive(host)
		l.Revive(spine)
		for _, problem := range problems {
			require.ErrorIs(t, problem, umad.ErrTimeout)
			assert.Contains(t, problem.Error(), "path "+problem.Path.String())
			behind, err := l.client.NodeInfo(t.Context(), smp.Along(problem.Path))
			require.NoError(t, err)
			assert.Equal(t, l.design.Node(problem.Port.Node.GUID()).Port(problem.Port.Number).Peer.Node.GUID(), behind.NodeGUID)
		}
	})
}

func TestDiscoverSurvivesANodeThatAnswersOnlySomeQuestions(t *testing.T) {
	for _, c := range []struct {
		node     string
		withheld mad.AttributeID
		lost     int
	}{
		{"node00009", mad.AttrPortInfo, 1},
		{"node00009", mad.AttrNodeDescription, 0},
		{"spine000", mad.AttrSwitchInfo, 1},
		{"leaf002", mad.AttrPortInfo, 1 + 4},
	} {
		inLab(t, "ft2-16", func(t *testing.T, l *lab) {
			node := l.node(c.node)
			l.SetFilter(func(p testfabric.Packet) bool { return p.To.Node == node && p.AttributeID == c.withheld })
			found, problems := l.discover(t)
			assert.Len(t, found.Nodes(), len(l.design.Nodes())-c.lost, c)
			require.NotEmpty(t, problems, c)
			assert.ErrorContains(t, problems[0], c.withheld.Name(mad.ClassSMP))
			l.requirePathsWork(t, found)
		})
	}
}

func TestDiscoverLeavesOutADuplicate(t *testing.T) {
	for _, c := range []struct {
		impostor, model string
		lost            int
	}{
		{"node00009", "node00001", 1},
		{"node00002", "node00001", 1},
		{"node00009", "node00000", 1},
		{"node00009", "leaf001", 1},
		{"spine001", "spine000", 1},
		{"leaf003", "leaf001", 1 + 4},
		{"leaf003", "leaf000", 1 + 4},
	} {
		inLab(t, "ft2-16", func(t *testing.T, l *lab) {
			l.Impersonate(l.node(c.impostor), l.node(c.model))
			found, problems := l.discover(t)
			assert.Len(t, found.Nodes(), len(l.design.Nodes())-c.lost, c)
			assert.Subset(t, inventory(l.Topology()), inventory(found), c)
			require.NotEmpty(t, problems, c)
			for _, problem := range problems {
				assert.ErrorIs(t, problem, topology.ErrDuplicateGUID, c)
			}
		})
	}
}

func TestDiscoverKeepsTheDuplicateThatIsInUse(t *testing.T) {
	for name, copyGUIDs := range map[string]func(info *mad.NodeInfo, model *topology.Port){
		"node GUID": func(info *mad.NodeInfo, model *topology.Port) {
			info.NodeGUID, info.PortGUID = model.Node.GUID(), model.GUID
		},
		"port GUID": func(info *mad.NodeInfo, model *topology.Port) { info.PortGUID = model.GUID },
	} {
		inLab(t, "ft2-16", func(t *testing.T, l *lab) {
			l.Configure(l.design.Local)
			newcomer, inUse := l.node("node00001"), l.node("node00015").Port(1)
			l.Reboot(newcomer)
			l.lie(newcomer, func(info *mad.NodeInfo) { copyGUIDs(info, inUse) })
			found, problems := l.discover(t)
			assert.Equal(t, l.LID(inUse), found.Index().ByGUID(inUse.GUID).LID(), name)
			require.Len(t, problems, 1, name)
			assert.ErrorIs(t, problems[0], topology.ErrDuplicateGUID)
			assert.Equal(t, newcomer.Port(1).Peer.String(), problems[0].Port.String())
		})
	}
}

func (l *lab) lie(node *topology.Node, change func(*mad.NodeInfo)) {
	l.Tamper(node, func(response testfabric.Packet) {
		var info mad.NodeInfo
		if response.AttributeID == mad.AttrNodeInfo && response.Decode(&info) == nil {
			change(&info)
			response.Encode(&info)
		}
	})
}

func TestOneLiarDoesNotHideTheRest(t *testing.T) {
	fresh := mad.GUID(0xbad00000)
	for name, change := range map[string]func(*mad.NodeInfo){
		"no GUID":            func(info *mad.NodeInfo) { info.NodeGUID = 0 },
		"no ports":           func(info *mad.NodeInfo) { info.NumPorts = 0 },
		"too many ports":     func(info *mad.NodeInfo) { info.NumPorts = 200 },
		"unknown type":       func(info *mad.NodeInfo) { info.NodeType = 9 },
		"the other type":     func(info *mad.NodeInfo) { info.NodeType = mad.NodeCA + mad.NodeSwitch - info.NodeType },
		"port 0":             func(info *mad.NodeInfo) { info.LocalPort = 0 },
		"a port it lacks":    func(info *mad.NodeInfo) { info.LocalPort = 77 },
		"always port 2":      func(info *mad.NodeInfo) { info.LocalPort = 2 },
		"a new GUID a reply": func(info *mad.NodeInfo) { fresh++; info.NodeGUID, info.PortGUID = fresh, fresh },
	} {
		for _, liar := range []string{"node00009", "spine000"} {
			inLab(t, "ft2-16", func(t *testing.T, l *lab) {
				l.lie(l.node(liar), change)
				found, _ := l.discover(t)
				honest := slices.DeleteFunc(inventory(l.Topology()), func(line string) bool { return strings.Contains(line, liar) })
				assert.Subset(t, inventory(found), honest, "%s: %s", liar, name)
			})
		}
	}
}

func TestDiscoverStopsAtTheLongestDirectedRoute(t *testing.T) {
	var chain strings.Builder
	for i := range 70 {
		fmt.Fprintf(&chain, "Switch 2 \"s%d\"\n", i)
		if i > 0 {
			fmt.Fprintf(&chain, "[1] \"s%d\"[2]\n", i-1)
		}
		if i < 69 {
			fmt.Fprintf(&chain, "[2] \"s%d\"[1]\n\n", i+1)
		}
	}
	inLab(t, chain.String(), func(t *testing.T, l *lab) {
		found, problems := l.discover(t)
		assert.Len(t, found.Nodes(), 1+mad.MaxHops)
		require.Len(t, problems, 1)
		assert.ErrorContains(t, problems[0], "at most 63 hops")
	})
}

func TestDiscoverFailsWithoutItsPortOrItsContext(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		found, err := topology.DiscoverOptions{Progress: func(nodes int) {
			if nodes > 5 {
				cancel()
			}
		}}.Discover(ctx, l.client)
		assert.Nil(t, found)
		require.ErrorIs(t, err, context.Canceled)

		l.Silence(l.design.Local.Node)
		found, err = topology.Discover(t.Context(), l.client)
		assert.Nil(t, found)
		require.ErrorIs(t, err, umad.ErrTimeout)
	})
}

func BenchmarkDiscover(b *testing.B) {
	for _, name := range []string{"ft3-8k", "ft3-44k"} {
		b.Run(name, func(b *testing.B) {
			design, err := topology.Load(name)
			require.NoError(b, err)
			l := newLab(b, design)
			b.ReportAllocs()
			for b.Loop() {
				_, problems := l.discover(b)
				require.Empty(b, problems)
			}
		})
	}
}
