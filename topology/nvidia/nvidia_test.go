package nvidia_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/nvidia"
)

// scan sets a running fabric up, and checks that looking at it sets nothing.
func scan(t *testing.T, vendor testfabric.Vendor, prepare func(*testfabric.Fabric, *topology.Fabric), look func(*testing.T, *smp.Client, *topology.Fabric)) {
	design, err := topology.Load("ft2-64")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		sim := testfabric.New(design, testfabric.Options{Timing: testfabric.SlowDevices(), Device: func(n *topology.Node, d *testfabric.Device) {
			if n.IsSwitch() {
				d.Vendor.Adaptive = vendor.Adaptive
			} else {
				d.Vendor.Virtual = vendor.Virtual
			}
		}})
		defer sim.Close()
		sim.Configure(design.Local)
		client := smp.NewClient(sim.Connect(t, design.Local))
		prepare(sim, design)
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err)
		look(t, client, fabric)
		assert.Zero(t, sim.Counts().Sets())
	})
}

// enable gives each switch the groups of a two-level tree, and the first leaf those that spoil returns.
func enable(spoil func(ports []mad.PortNumber) []mad.PortNumber) func(*testfabric.Fabric, *topology.Fabric) {
	return func(sim *testfabric.Fabric, design *topology.Fabric) {
		running := sim.Topology()
		index := running.Index()
		for node := range design.Switches() {
			sim.EnableAdaptive(node, func(lid mad.LID) (ports []mad.PortNumber) {
				to, own := index.ByLID(lid), running.Node(node.GUID())
				if to == nil || to.Node.IsSwitch() || to.Peer.Node == own {
					return nil
				}
				isLeaf := !own.Port(1).Peer.Node.IsSwitch()
				for port, peer := range own.Links() {
					if peer.Node == to.Peer.Node || isLeaf && peer.Node.IsSwitch() {
						ports = append(ports, port.Number)
					}
				}
				if spoil != nil && node == design.Local.Peer.Node {
					return spoil(ports)
				}
				return ports
			})
		}
	}
}

func TestScanAdaptive(t *testing.T) {
	sound, idle := testfabric.Adaptive{Groups: 64}, func(*testfabric.Fabric, *topology.Fabric) {}
	for name, c := range map[string]struct {
		model   testfabric.Adaptive
		prepare func(*testfabric.Fabric, *topology.Fabric)
		verdict nvidia.Verdict
		text    string
	}{
		"none":             {testfabric.Adaptive{}, idle, nvidia.Untested, "no adaptive routing"},
		"off":              {sound, idle, nvidia.Untested, "adaptive routing is off"},
		"as inferred":      {sound, enable(nil), nvidia.Confirmed, "56 LIDs are adaptive, in 1 of 64 groups"},
		"a wrong group":    {sound, enable(func(p []mad.PortNumber) []mad.PortNumber { return append(p, 2) }), nvidia.Refuted, "to port 2, where another host is"},
		"routes elsewhere": {testfabric.Adaptive{Groups: 64, OtherRouteModifier: true}, enable(nil), nvidia.Refuted, "no route to LID"},
		"groups elsewhere": {testfabric.Adaptive{Groups: 64, OtherGroupModifier: true}, enable(nil), nvidia.Refuted, "is empty"},
	} {
		t.Run(name, func(t *testing.T) {
			scan(t, testfabric.Vendor{Adaptive: c.model}, c.prepare, func(t *testing.T, client *smp.Client, fabric *topology.Fabric) {
				found, err := nvidia.ScanAdaptive(t.Context(), client, fabric)
				require.NoError(t, err)
				assert.Equal(t, c.verdict, found.Verdict)
				assert.Contains(t, fmt.Sprint(found.Switches), c.text)
			})
		})
	}
}

func TestScanVirtual(t *testing.T) {
	for name, c := range map[string]struct {
		model   testfabric.Virtual
		lid     mad.LID
		verdict nvidia.Verdict
		text    string
	}{
		"as inferred":    {testfabric.Virtual{Ports: 200}, 500, nvidia.Confirmed, "130: 0x0000000000000077, Active, LID 500, P_Keys [0x8010 0x7fff]"},
		"a LID in use":   {testfabric.Virtual{Ports: 200}, 1, nvidia.Refuted, "its LID 1 is not its own"},
		"other modifier": {testfabric.Virtual{Ports: 200, OtherModifier: true}, 500, nvidia.Refuted, "lower half for VPortInfo, and in the lower half for P_Keys"},
		"other for keys": {testfabric.Virtual{Ports: 200, OtherKeyModifier: true}, 500, nvidia.Refuted, "upper half for VPortInfo, and in the lower half for P_Keys"},
	} {
		t.Run(name, func(t *testing.T) {
			start := func(sim *testfabric.Fabric, design *topology.Fabric) {
				sim.ActivateVirtual(testfabric.VirtualPort{Port: design.Local, Index: 130}, 0x77, c.lid, 0x8010, mad.DefaultPKey)
			}
			scan(t, testfabric.Vendor{Virtual: c.model}, start, func(t *testing.T, client *smp.Client, fabric *topology.Fabric) {
				found, err := nvidia.ScanVirtual(t.Context(), client, fabric)
				require.NoError(t, err)
				assert.Equal(t, c.verdict, found.Verdict)
				assert.Contains(t, fmt.Sprint(found.Adapters), c.text)
			})
		})
	}
}
