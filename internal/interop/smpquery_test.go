//go:build interop

package interop_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

var activityCount = regexp.MustCompile(`activity count \d+`)

// twins runs a C tool and our program of the same name at one node.
type twins struct {
	t          *testing.T
	sim        *interop.Sim
	node, tool string
}

// agree checks that both succeed and print the same, or that both fail. It returns what they print.
func (w twins) agree(format string, values ...any) (output string, ok bool) {
	w.t.Helper()
	args := fmt.Sprintf(format, values...)
	want := w.sim.Run(w.node, w.tool, strings.Fields(args)...)
	got := w.sim.Run(w.node, interop.Build(w.t, w.tool), strings.Fields("--ibsim "+args)...)
	assert.Equal(w.t, want.Code, got.Code, "%s %s\n%s%s", w.tool, args, want.Stderr, got.Stderr)
	if want.Code == 0 {
		assert.Equal(w.t, activityCount.ReplaceAllString(want.Stdout, ""), activityCount.ReplaceAllString(got.Stdout, ""), "%s %s", w.tool, args)
	}
	return want.Stdout, want.Code == 0
}

func smallTree(t *testing.T) *topology.Fabric {
	design, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	require.NoError(t, err)
	return design
}

// startBothSimulators runs a test on stock ibsim and on ours, which has PortInfoExtended and combined routes.
func startBothSimulators(t *testing.T, test func(t *testing.T, sim *interop.Sim, stock bool)) {
	t.Run("ibsim", func(t *testing.T) {
		var text strings.Builder
		require.NoError(t, smallTree(t).Write(&text, topology.FormatPlain))
		test(t, interop.StartIBSim(t, interop.TempFile(t, "tree.net", text.String())), true)
	})
	t.Run("testfabric", func(t *testing.T) {
		sim, _ := interop.Serve(t, smallTree(t), simserver.Options{Device: func(n *topology.Node, d *testfabric.Device) {
			d.ArbitrationCap, d.EnhancedPort0 = 40, d.EnhancedPort0 && n.Description != "leaf000"
		}})
		test(t, sim, false)
	})
}

// addresses returns the arguments that name the port at the end of a path by LID, -D and -G.
func addresses(t *testing.T, client *smp.Client, ports ...mad.PortNumber) []string {
	node, err := client.NodeInfo(t.Context(), smp.Directed(ports...))
	require.NoError(t, err)
	port, err := client.PortInfo(t.Context(), smp.Directed(ports...), 0)
	require.NoError(t, err)
	return []string{port.LID.String(), "-D " + mad.NewPath(ports...).String(), "-G " + node.PortGUID.String()}
}

const managerHost, toolHost, otherHost = "node00000 mlx5_0", "node00001 mlx5_0", "node00002 mlx5_0"

func TestSmpqueryPrintsWhatTheCToolPrints(t *testing.T) {
	startBothSimulators(t, func(t *testing.T, sim *interop.Sim, stock bool) {
		sim.StartOpenSM(interop.OpenSM{Node: managerHost, Args: []string{"-Q", "-s", "0"}}).Await("SUBNET UP")
		smpquery, client := twins{t, sim, toolHost, "smpquery"}, smp.NewClient(sim.Dial(toolHost))
		leaf, host := addresses(t, client, 1), addresses(t, client, 1, 3, 2, 1)
		for _, op := range strings.Fields("NodeInfo NodeDesc PortInfo PortInfoExtended SwitchInfo PKeyTable SL2VLTable VLArbitration GUIDInfo MlnxExtPortInfo") {
			for way := range leaf {
				_, ok := smpquery.agree("%s %s 2", op, leaf[way])
				assert.Equal(t, !stock || op != "PortInfoExtended", ok, "%s %s", op, leaf[way])
				smpquery.agree("%s %s", op, host[way])
			}
			smpquery.agree("%s %s", op, leaf[0])
		}
		for _, alias := range strings.Fields("ni nd pi pie si pkeys sl2vl vlarb gi mepi") {
			smpquery.agree("%s %s 1", alias, host[0])
		}
		names := interop.TempFile(t, "names", `0x0002c9030000000c "a name that is longer than thirty-two bytes"`+"\n")
		for _, args := range []string{"-K PI " + host[0], "-x PI " + leaf[0] + " 1", "--node-name-map " + names + " ND " + host[0], "-s 1 -L NI " + leaf[0]} {
			_, ok := smpquery.agree("%s", args)
			assert.True(t, ok, args)
		}
		for _, args := range []string{"PKeys " + leaf[0] + " 9", "-t 50 NI 999", "-t 50 -D NI 0,1,9", "-G NI 0x99"} {
			_, ok := smpquery.agree("%s", args)
			assert.False(t, ok, args)
		}
	})
}

// TestSmpqueryPrintsAnyValueAsTheCToolDoes has a device answer with noise.
func TestSmpqueryPrintsAnyValueAsTheCToolDoes(t *testing.T) {
	design := smallTree(t)
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	smpquery := twins{t, sim, toolHost, "smpquery"}
	for op, c := range map[string]struct {
		id    mad.AttributeID
		seeds byte
	}{
		"-K PI": {mad.AttrPortInfo, 60}, "NI": {mad.AttrNodeInfo, 3}, "SI": {mad.AttrSwitchInfo, 8}, "ND": {mad.AttrNodeDescription, 3},
		"PIE": {mad.AttrPortInfoExtended, 2}, "MEPI": {mad.AttrMellanoxPortInfo, 1}, "SL2VL": {mad.AttrSLToVLTable, 1},
		"VLArb": {mad.AttrVLArbitrationTable, 1}, "PKeys": {mad.AttrPKeyTable, 1}, "GI": {mad.AttrGUIDInfo, 1},
	} {
		for seed := range c.seeds {
			fabric.Tamper(design.Local.Peer.Node, func(p testfabric.Packet) {
				if p.AttributeID == c.id {
					p.Encode(&mad.Raw{Data: noisyAttribute(c.id, seed)})
				}
			})
			_, ok := smpquery.agree("-D %s 0,1 2", op)
			assert.True(t, ok, op)
		}
	}
}

func noisyAttribute(id mad.AttributeID, seed byte) []byte {
	data := make([]byte, 64)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	if id == mad.AttrPortInfo {
		data[56] = 0 // XDR, which is newer than the C tool
		for i := 29; i <= 31 && seed%4 != 0; i++ {
			data[i] &= 0x1f // widths that exist
		}
	}
	return data
}

func TestSminfoPrintsWhatTheCToolPrints(t *testing.T) {
	startBothSimulators(t, func(t *testing.T, sim *interop.Sim, _ bool) {
		sim.StartOpenSM(interop.OpenSM{Node: managerHost, Args: []string{"-p", "9"}}).Await("SUBNET UP")
		standby := sim.StartOpenSM(interop.OpenSM{Node: otherHost, Args: []string{"-p", "2"}})
		standby.Await("Entering STANDBY state")
		sminfo, client := twins{t, sim, toolHost, "sminfo"}, smp.NewClient(sim.Dial(toolHost))
		expect := func(state, args string) {
			output, _ := sminfo.agree("%s", args)
			assert.Contains(t, output, state, args)
		}
		for _, address := range append(addresses(t, client, 1, 1), "") {
			expect("priority 9 state 3 SMINFO_MASTER", address)
		}
		other := addresses(t, client, 1, 3, 2, 1)
		for _, address := range other {
			expect("priority 2 state 2 SMINFO_STANDBY", address)
		}
		// Each tool in turn disables the standby and brings it back.
		for _, address := range other {
			var outputs [2]string
			for i, tool := range []string{"sminfo", interop.Build(t, "sminfo") + " --ibsim"} {
				for _, step := range [][2]string{{"3", "SMINFO_NOTACT"}, {"4", "SMINFO_STANDBY"}} {
					words := strings.Fields(tool + " -s 3 -p 9 -a 5 " + address + " " + step[0])
					outputs[i] += activityCount.ReplaceAllString(sim.Run(toolHost, words[0], words[1:]...).OK(), "")
					expect(step[1], other[0])
				}
			}
			assert.Equal(t, outputs[0], outputs[1])
		}
	})
}
