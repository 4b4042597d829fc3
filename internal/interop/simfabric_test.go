//go:build interop

package interop_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestOpenSMBringsSimfabricUp(t *testing.T) {
	sim := interop.StartSimfabric(t, "ft2-64")
	opensm := sim.StartOpenSM(interop.OpenSM{Node: "node00000", Args: []string{"-p", "9"}})
	opensm.Await("SUBNET UP")
	run := func(name string, args ...string) string { return sim.Run("node00063", name, args...).OK() }

	design, err := topology.Load("ft2-64")
	require.NoError(t, err)
	found, err := topology.Read(strings.NewReader(run("ibnetdiscover")))
	require.NoError(t, err)
	assert.Empty(t, topology.Diff(design, found))
	assert.Equal(t, 2*(64+64), strings.Count(run("iblinkinfo"), "25.78125 Gbps Active/  LinkUp"))
	assert.Contains(t, run("ibstat"), "State: Active")
	assert.Contains(t, run("sminfo"), "priority 9 state 3 SMINFO_MASTER")
	master := found.Node(design.Local.Node.GUID()).Port(1).LID().String()
	assert.Contains(t, run("saquery", master), "node00000 mlx5_0")
	assert.Contains(t, run("ibtracert", found.Local.LID().String(), master), `"spine`)
	assert.Contains(t, run("smpquery", "nodedesc", master), "node00000 mlx5_0")
	assert.Equal(t, 12, strings.Count(run("dump_fts", "-n"), "76 valid lids dumped"))

	sim.Console(`count "node00000 mlx5_0"[1] symbol_errors 70000`)
	sim.Console("count node00000 xmit_bytes 40000000000")
	assert.Regexp(t, `SymbolErrorCounter:\.+65535\n`, run("perfquery", master, "1"))
	assert.Regexp(t, `PortXmitData:\.+10000000000\n`, run("perfquery", "-x", master, "1"))
	// Without the flag it asks for a table of paths, which the shim cuts short, and about one run in a hundred crashes on that.
	assert.Contains(t, sim.Run("", "ibqueryerrors", "--skip-sl").Stdout, "[SymbolErrorCounter == 65535]")
	run("perfquery", "-R", master, "1")
	assert.Regexp(t, `SymbolErrorCounter:\.+0\n`, run("perfquery", master, "1"))

	sim.Unlink("leaf000", 9)
	opensm.Await("SUBNET UP")
	assert.Equal(t, 2*(64+63), strings.Count(run("iblinkinfo"), "Active/  LinkUp"))
	assert.NotContains(t, run("ibroute", "-n", "-D", "0,1,9,2"), " 009 ")
	assert.Empty(t, sim.Console("violations"))
	assert.NotContains(t, opensm.Log(), "ERR")
	assert.Zero(t, sim.Process.Stop().Code)
}

// oddities has a dual-port host, a router, a loopback cable, both kinds of port 0 and every speed that OpenSM knows.
const oddities = `
caguid=0x1000
Ca 2 "H-0000000000001000" # "a"
[1](1000) "S-0000000000002000"[1] # lid 0 lmc 0 "x" lid 0 4xHDR
[2](1008) "S-0000000000003000"[1] # lid 0 lmc 0 "y" lid 0 4xFDR10

caguid=0x1100
Ca 1 "H-0000000000001100" # "b"
[1](1101) "S-0000000000003000"[2] # lid 0 lmc 0 "y" lid 0 1xSDR

rtguid=0x1200
Rt 1 "R-0000000000001200" # "r"
[1](1201) "S-0000000000003000"[3] # lid 0 lmc 0 "y" lid 0 4xQDR

switchguid=0x2000(2000)
Switch 20 "S-0000000000002000" # "x" enhanced port 0 lid 0 lmc 0
[1] "H-0000000000001000"[1](1000) # "a" lid 0 4xHDR
[4] "S-0000000000003000"[4] # "y" lid 0 4xFDR
[5] "S-0000000000002000"[6] # "x" lid 0 2xHDR
[6] "S-0000000000002000"[5] # "x" lid 0 2xHDR
[20] "S-0000000000003000"[5] # "y" lid 0 4xEDR

switchguid=0x3000(3000)
Switch 8 "S-0000000000003000" # "y" base port 0 lid 0 lmc 0
[1] "H-0000000000001000"[2](1008) # "a" lid 0 4xFDR10
[2] "H-0000000000001100"[1](1101) # "b" lid 0 1xSDR
[3] "R-0000000000001200"[1](1201) # "r" lid 0 4xQDR
[4] "S-0000000000002000"[4] # "x" lid 0 4xFDR
[5] "S-0000000000002000"[20] # "x" lid 0 4xEDR
`

func readOddities(t *testing.T) *topology.Fabric {
	t.Helper()
	design, err := topology.Read(strings.NewReader(oddities))
	require.NoError(t, err)
	return design
}

// OpenSM runs real fabrics, so whatever it sends must pass the simulated devices' checks.
func TestSimulatedDevicesAcceptAllThatOpenSMSends(t *testing.T) {
	for name, c := range map[string]struct {
		opensm interop.OpenSM
		device func(*topology.Node, *testfabric.Device)
		check  func(t *testing.T, fabric *testfabric.Fabric, a, b *topology.Port)
	}{
		"on a switch": {opensm: interop.OpenSM{Node: "x"}},
		"LMC": {
			opensm: interop.OpenSM{Config: []string{"lmc 2", "lmc_esp0 TRUE"}},
			check: func(t *testing.T, fabric *testfabric.Fabric, a, b *topology.Port) {
				_, err := fabric.Trace(a, fabric.LID(b)+3)
				assert.NoError(t, err)
			},
		},
		"QoS": {
			opensm: interop.OpenSM{Config: []string{"qos TRUE", "qos_sl2vl 0,3,2,1,0,1,2,3,0,1,2,3,0,1,2,3"}},
			check: func(t *testing.T, fabric *testfabric.Fabric, _, b *topology.Port) {
				assert.Equal(t, fabric.SLToVL(0, b), fabric.SLToVL(4, b.Peer))
				assert.NotZero(t, fabric.SLToVL(0, b))
			},
		},
		"QoS on small devices": {
			opensm: interop.OpenSM{Config: []string{"qos TRUE"}},
			device: func(n *topology.Node, d *testfabric.Device) {
				d.OptimizedSLToVL, d.EnforcementCap, d.ArbitrationCap = false, 0, 64
				if n.Description == "y" {
					d.MTU, d.VLs, d.LinearFDBCap = mad.MTU2048, mad.VLs2, 64
				}
			},
		},
		"M_Key": {
			opensm: interop.OpenSM{Config: []string{"m_key 0x1234", "m_key_protection_level 2"}},
			check: func(t *testing.T, fabric *testfabric.Fabric, _, b *topology.Port) {
				assert.Equal(t, mad.Key(0x1234), fabric.PortInfo(b).MKey)
			},
		},
		"partitions": {
			opensm: interop.OpenSM{Partitions: "Default=0x7fff : ALL, SELF=full; one=1 : 0x1000=full, 0x1101; two=2 : 0x1000=full;"},
			check: func(t *testing.T, fabric *testfabric.Fabric, a, b *topology.Port) {
				assert.True(t, fabric.Reaches(b, a, 1))
				assert.ErrorIs(t, fabric.Forge(b, a, mad.PKey(2).Full()), testfabric.ErrPartition)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			design := readOddities(t)
			a, b, y := design.Node(0x1000).Port(1), design.Node(0x1100).Port(1), design.Node(0x3000)
			sim, fabric := interop.Serve(t, design, simserver.Options{Device: c.device})
			opensm := sim.StartOpenSM(c.opensm)
			opensm.Await("SUBNET UP")
			require.NoError(t, fabric.CheckReachability())
			assert.NotContains(t, opensm.Log(), "ERR")
			assert.Equal(t, 1, fabric.Reregistrations(b))
			if c.check != nil {
				c.check(t, fabric, a, b)
			}

			fabric.Reboot(y)
			require.Eventually(t, func() bool { return fabric.CheckReachability() == nil && fabric.PendingTraps() == 0 },
				interop.DefaultLimit, 10*time.Millisecond, "a trap tells OpenSM of the reboot")
			assert.Empty(t, fabric.Violations())
		})
	}
}

func TestOpenSMsFailOverOnSimfabric(t *testing.T) {
	sim, fabric := interop.Serve(t, readOddities(t), simserver.Options{Timeout: 200 * time.Millisecond})
	polling := []string{"sminfo_polling_timeout 100", "polling_retry_number 2"}
	first := sim.StartOpenSM(interop.OpenSM{Node: "a", Args: []string{"-p", "3"}, Config: polling})
	first.Await("SUBNET UP")
	second := sim.StartOpenSM(interop.OpenSM{Node: "b", Args: []string{"-p", "8"}, Config: polling})
	second.Await("SUBNET UP")
	first.Await("Entering STANDBY state")
	assert.Contains(t, sim.Run("x", "sminfo").OK(), "priority 8 state 3")

	second.Kill()
	first.Await("SUBNET UP")
	assert.Contains(t, sim.Run("x", "sminfo").OK(), "priority 3 state 3")
	assert.Empty(t, fabric.Violations())
}
