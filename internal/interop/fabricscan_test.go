//go:build interop

package interop_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

func fabricscan(t *testing.T, sim *interop.Sim, args ...string) interop.Result {
	return sim.Run("node00001 mlx5_0", interop.Build(t, "fabricscan"), append(args, "--ibsim")...)
}

// diagnose returns the doctor's exit code and the checks that found something.
func diagnose(t *testing.T, sim *interop.Sim) string {
	result := fabricscan(t, sim, "doctor", "--json", "--interval=10ms")
	var report struct{ Findings []struct{ Check string } }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	verdict := strconv.Itoa(result.Code)
	for _, finding := range report.Findings {
		if finding.Check != "link-limited" { // ibsim's ports support HDR, and have only the file's speed enabled
			verdict += " " + finding.Check
		}
	}
	return verdict
}

// tenants leaves the doctor's host a full member of the default partition.
const tenants = "Default=0x7fff : ALL=limited, ALL_SWITCHES=full, SELF=full, 0x0002c90300000009=full;\nred=0x10 : 0x0002c9030000000d=full, 0x0002c90300000011=full;\n"

func TestDoctorBesideOpenSM(t *testing.T) {
	t.Run("a healthy pair", func(t *testing.T) {
		sim := interop.StartIBSim(t, builtInFile(t, "ft2-64"))
		assert.Equal(t, "1 no-master port-not-active unreachable no-counters", diagnose(t, sim))
		master := sim.StartOpenSM(interop.OpenSM{Args: []string{"-p", "14"}})
		master.Await("SUBNET UP")
		assert.Equal(t, "0 no-standby", diagnose(t, sim))
		sim.StartOpenSM(interop.OpenSM{Node: "node00063 mlx5_0"}).Await("Entering STANDBY state")
		assert.Equal(t, "0", diagnose(t, sim))
	})
	t.Run("two masters", func(t *testing.T) {
		sim := interop.StartIBSim(t, builtInFile(t, "ft2-16"))
		sim.StartOpenSM(interop.OpenSM{Config: []string{"sm_key 0x1", "sweep_on_trap FALSE"}}).Await("SUBNET UP")
		sim.StartOpenSM(interop.OpenSM{Node: "node00015 mlx5_0", Config: []string{"sm_key 0x2", "sweep_on_trap FALSE"}}).Await("SUBNET UP")
		assert.Contains(t, diagnose(t, sim), "1 two-masters")
	})
	t.Run("minhop on a torus", func(t *testing.T) {
		sim := interop.StartIBSim(t, builtInFile(t, "torus-144"))
		sim.StartOpenSM(interop.OpenSM{}).Await("SUBNET UP")
		assert.Equal(t, "1 credit-loop no-standby", diagnose(t, sim))
		assert.Contains(t, fabricscan(t, sim, "doctor", "--interval=1ms").Stdout, "FAULT: the routes hold a credit loop")
	})
	t.Run("lash on a torus", func(t *testing.T) {
		sim := interop.StartIBSim(t, builtInFile(t, "torus-144"))
		sim.StartOpenSM(interop.OpenSM{Args: []string{"-R", "lash"}}).Await("SUBNET UP")
		assert.Equal(t, "0 no-standby loop-across-lanes", diagnose(t, sim))
	})
	t.Run("partitions on ibsim", func(t *testing.T) {
		sim := interop.StartIBSim(t, builtInFile(t, "ft2-16"))
		sim.StartOpenSM(interop.OpenSM{Partitions: tenants}).Await("SUBNET UP")
		assert.Equal(t, "0 no-standby cannot-enforce", diagnose(t, sim))
	})
	for setting, want := range map[string]string{"both": "0 no-standby", "off": "1 unenforced-partition no-standby"} {
		t.Run("part_enforce "+setting, func(t *testing.T) {
			sim, _ := interop.Serve(t, loadFabric(t, "ft2-16"), simserver.Options{})
			sim.StartOpenSM(interop.OpenSM{Partitions: tenants, Config: []string{"part_enforce " + setting}}).Await("SUBNET UP")
			assert.Equal(t, want, diagnose(t, sim))
		})
	}
}

func TestDoctorBesideRefsm(t *testing.T) {
	sim, _ := interop.Serve(t, loadFabric(t, "torus-144"), simserver.Options{})
	sim.Start("", interop.Build(t, "refsm"), "--ibsim", "-P", interop.TempFile(t, "partitions.conf", tenants)).Await("SUBNET UP")
	assert.Equal(t, "0 no-standby", diagnose(t, sim))
}

// perfquery returns what the C tool prints for a port, by our names and in its units.
func perfquery(sim *interop.Sim, port *topology.Port) map[counters.Counter]uint64 {
	values := map[counters.Counter]uint64{}
	address := []string{port.LID().String(), fmt.Sprint(port.Number)}
	output := sim.Run("", "perfquery", address...).OK() + sim.Run("", "perfquery", append([]string{"-x"}, address...)...).OK()
	for _, field := range regexp.MustCompile(`(?m)^(\w+):\.*(\d+)$`).FindAllStringSubmatch(output, -1) {
		if counter, err := counters.ParseCounter(field[1]); err == nil {
			values[counter], _ = strconv.ParseUint(field[2], 10, 64)
		}
	}
	return values
}

func TestCountersEqualPerfquery(t *testing.T) {
	sim := interop.StartIBSim(t, builtInFile(t, "ft2-16"))
	sim.StartOpenSM(interop.OpenSM{Args: []string{"-o"}}).Wait().OK()
	conn := sim.Dial("")
	fabric, err := topology.Discover(t.Context(), smp.NewClient(conn))
	require.NoError(t, err)
	// ibsim counts the queries too, so this is a port that those to its own switch do not pass.
	port := fabric.Local.Peer.Node.Port(3)
	for i, name := range strings.Fields(`SymbolErrorCounter LinkErrorRecoveryCounter LinkDownedCounter PortRcvErrors
		PortRcvRemotePhysicalErrors PortRcvSwitchRelayErrors PortXmitDiscards PortXmitConstraintErrors PortRcvConstraintErrors
		LocalLinkIntegrityErrors ExcessiveBufferOverrunErrors VL15Dropped PortXmitWait`) {
		sim.Console(`PerformanceSet "S-%016x"[3] PortCounters.%s=%d`, uint64(port.Node.GUID()), name, i+1)
	}
	for i, name := range strings.Fields(`PortXmitData PortRcvData PortXmitPkts PortRcvPkts
		PortUnicastXmitPkts PortUnicastRcvPkts PortMultiCastXmitPkts PortMultiCastRcvPkts`) {
		sim.Console(`PerformanceSet "S-%016x"[3] PortCountersExtended.%s=%d`, uint64(port.Node.GUID()), name, uint64(i+1)<<33)
	}
	client := counters.NewClient(conn)
	scan, err := client.Scan(t.Context(), fabric, port.Node)
	require.NoError(t, err)
	want, distinct := perfquery(sim, port), map[uint64]bool{}
	for counter, value := range scan.Sample(port).All() {
		if counter == counters.XmitBytes || counter == counters.RcvBytes {
			want[counter] *= 4
		}
		assert.Equal(t, want[counter], value, counter)
		distinct[value] = true
	}
	assert.GreaterOrEqual(t, len(distinct), 19, "the planted values tell the counters apart")

	require.NoError(t, client.Reset(t.Context(), port))
	for counter, value := range perfquery(sim, port) {
		// No Set clears ibsim's extended count of received packets.
		if _, has := scan.Sample(port).Value(counter); has && counter != counters.RcvPackets {
			assert.Zero(t, value, counter)
		}
	}
}

func TestTraceAndPortControlAgreeWithTheCTools(t *testing.T) {
	sim := interop.StartIBSim(t, builtInFile(t, "ft3-128"))
	sim.StartOpenSM(interop.OpenSM{Args: []string{"-o"}}).Wait().OK()
	var hops []struct {
		Port, Peer struct{ Port, LID int }
	}
	require.NoError(t, json.Unmarshal([]byte(fabricscan(t, sim, "trace", "--json", "node00007", "node00120").OK()), &hops))
	require.Len(t, hops, 6)
	want := sim.Run("", "ibtracert", "-n", strconv.Itoa(hops[0].Port.LID), strconv.Itoa(hops[5].Peer.LID)).OK()
	pattern := ""
	for _, hop := range hops {
		pattern += fmt.Sprintf(`\[%d\] -> \{0x\w+\}\[%d\]\n`, hop.Port.Port, hop.Peer.Port)
	}
	assert.Regexp(t, pattern, want)

	before := interop.TempFile(t, "before.topo", sim.Run("", "ibnetdiscover").OK())
	assert.Empty(t, fabricscan(t, sim, "diff", before).OK())
	fabricscan(t, sim, "disable", "pod00-leaf00", "3").OK()
	assert.Regexp(t, `PhysLinkState:\.+Disabled`, sim.Run("", "smpquery", "-D", "portinfo", "0,1", "3").OK())
	fabricscan(t, sim, "enable", "pod00-leaf00", "3").OK()
	assert.NotRegexp(t, `PhysLinkState:\.+Disabled`, sim.Run("", "smpquery", "-D", "portinfo", "0,1", "3").OK())
}
