//go:build interop && unix

package interop_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

var stressFor = flag.Duration("failover.stress", 5*time.Second, "how long TestNoFalseTakeover lasts")

// The lower GUID is on the first.
const firstNode, secondNode = "node00000 mlx5_0", "node00040 mlx5_0"

// quickPolls gives a silent master of another make a second, not a minute.
var quickPolls = []string{"sminfo_polling_timeout 250", "polling_retry_number 3"}

// arena is a simulator, with a host that watches it.
type arena struct {
	*interop.Sim
	t    *testing.T
	host *umad.Conn
}

func newArena(t *testing.T, fabric string) *arena {
	return arenaOn(t, interop.StartIBSim(t, interop.Fabricgen(t, fabric)))
}

func arenaOn(t *testing.T, sim *interop.Sim) *arena {
	return &arena{sim, t, sim.Dial("node00020 mlx5_0")}
}

func (a *arena) subnet() interop.Subnet {
	a.t.Helper()
	subnet, err := interop.ReadSubnet(a.t.Context(), a.host)
	require.NoError(a.t, err)
	return subnet
}

// requireMaster checks that every port takes m for its master, and that m answers.
func (a *arena) requireMaster(m *interop.Manager) {
	a.t.Helper()
	conn := a.Dial(m.Node)
	defer conn.Close()
	port, err := conn.Info()
	require.NoError(a.t, err)
	masters, err := interop.Masters(a.t.Context(), a.host)
	require.NoError(a.t, err)
	require.Len(a.t, masters, 1)
	ctx, cancel := context.WithTimeout(a.t.Context(), interop.DefaultLimit)
	defer cancel()
	master, _, err := interop.AwaitAnswers(ctx, a.host, 0)
	require.NoError(a.t, err)
	require.Equal(a.t, port.LID, master)
}

func TestElectionWithOpenSM(t *testing.T) {
	for name, c := range map[string]struct {
		masterNode, otherNode string
		otherPriority         int
		end                   func(*interop.Process)
	}{
		"pre-emption": {firstNode, secondNode, 9, nil},
		"tie-break":   {secondNode, firstNode, 5, nil},
		"crash":       {firstNode, secondNode, 5, (*interop.Process).Kill},
		"clean stop":  {secondNode, firstNode, 1, func(p *interop.Process) { p.Stop().OK() }},
	} {
		for successor, fromOpenSM := range map[string]bool{"to refsm": true, "to OpenSM": false} {
			t.Run(name+" "+successor, func(t *testing.T) {
				t.Parallel()
				var a *arena
				if c.end == nil && !fromOpenSM {
					// OpenSM asks for the subnet with a trap, and waits for its repression, which stock ibsim discards.
					sim, _ := interop.Serve(t, loadFabric(t, "ft2-64"), simserver.Options{})
					a = arenaOn(t, sim)
				} else {
					a = newArena(t, "ft2-64")
				}
				master := a.StartManager(interop.Contender{OpenSM: fromOpenSM, Node: c.masterNode, Priority: 5, Config: quickPolls})
				master.AwaitUp()
				before := a.subnet()
				other := a.StartManager(interop.Contender{OpenSM: !fromOpenSM, Node: c.otherNode, Priority: c.otherPriority, Config: quickPolls})
				if c.end == nil {
					master.AwaitStandby()
				} else {
					other.AwaitStandby()
					a.requireMaster(master)
					c.end(master.Process)
				}
				other.AwaitUp()
				a.requireMaster(other)
				if after := a.subnet(); fromOpenSM {
					assert.Zero(t, before.Changes(after))
				} else {
					assert.Equal(t, before.LIDs, after.LIDs)
				}
			})
		}
	}
}

func TestFailoverChangesNothing(t *testing.T) {
	a := newArena(t, "ft2-1k")
	master := a.StartManager(interop.Contender{Node: firstNode, Priority: 9})
	master.AwaitUp()
	before := a.subnet()
	for i, signal := range []os.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		standby := a.StartManager(interop.Contender{Node: []string{secondNode, firstNode}[i], Priority: 8 - i})
		standby.AwaitStandby()
		master.Signal(signal)
		master.Wait()
		standby.AwaitUp()
		a.requireMaster(standby)
		assert.Zero(t, before.Changes(a.subnet()))
		master = standby
	}
}

func TestFrozenMasterOnIBSim(t *testing.T) {
	a := newArena(t, "ft2-1k")
	wide, narrow := "Default=0x7fff : ALL=full; tenant=0x10 : ALL=full;", "Default=0x7fff : ALL=full; other=0x20 : ALL_CAS=full;"
	capture := interop.TempFile(t, "first.pcap", "")
	start := func(node string, priority int, flags ...string) (*interop.Manager, func(policy string)) {
		file := interop.TempFile(t, "partitions.conf", "Default=0x7fff : ALL=full;")
		m := a.StartManager(interop.Contender{Node: node, Priority: priority, Config: []string{"master_sm_priority 15"}, Flags: append(flags, "-P", file)})
		return m, func(policy string) {
			require.NoError(t, os.WriteFile(file, []byte(policy), 0o600))
			m.Signal(syscall.SIGHUP)
		}
	}
	first, reloadFirst := start(firstNode, 9, "--capture", capture)
	first.AwaitUp()
	second, reloadSecond := start(secondNode, 5)
	second.AwaitStandby()

	// The first is frozen as soon as it is seen to be writing a new policy.
	local := smp.NewClient(a.host)
	for reloadFirst(wide); ; {
		keys, err := local.PKeys(t.Context(), smp.Directed(), 0, 32)
		require.NoError(t, err)
		if slices.Contains(keys, 0x8010) {
			break
		}
	}
	first.Signal(syscall.SIGSTOP)
	second.Await("now master")
	reloadSecond(narrow)
	second.Await("reload done")
	want, resumed := a.subnet(), time.Now()
	first.Signal(syscall.SIGCONT)
	first.Await("now standby (superseded)")
	second.Await("checking the whole subnet again")
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Zero(t, want.Changes(a.subnet())) }, interop.DefaultLimit, 100*time.Millisecond)
	a.requireMaster(second)

	first.Stop().OK()
	filter := fmt.Sprintf("infiniband.mad.method == %d", mad.MethodSet)
	times := strings.Fields(interop.Run(t, "tshark", "-r", capture, "-Y", filter, "-T", "fields", "-e", "frame.time_epoch").OK())
	require.NotEmpty(t, times)
	stale := len(slices.DeleteFunc(times, func(at string) bool { return at < fmt.Sprintf("%d.%09d", resumed.Unix(), resumed.Nanosecond()) }))
	port, err := a.host.Info()
	require.NoError(t, err)
	t.Logf("%d stale writes, with a window of %d", stale, port.Window)
	assert.LessOrEqual(t, stale, port.Window)
}

// TestNoFalseTakeover keeps every core busy, has the master sweep without a pause, and loses 1% of
// the packets at each manager's port.
func TestNoFalseTakeover(t *testing.T) {
	a := newArena(t, "ft2-1k")
	master := a.StartManager(interop.Contender{Node: firstNode, Priority: 9})
	master.AwaitUp()
	standby := a.StartManager(interop.Contender{Node: secondNode})
	standby.AwaitStandby()
	for range runtime.NumCPU() {
		interop.Start(t, interop.Command{Name: "sh", Args: []string{"-c", "while :; do :; done"}})
	}
	fabric, err := topology.Discover(t.Context(), smp.NewClient(a.host))
	require.NoError(t, err)
	for end := range fabric.EndPorts() {
		if end.Info.CapabilityMask.Has(mad.CapIsSM) {
			a.Drop(fmt.Sprintf("H-%016x", uint64(end.Node.GUID())), 1, 1)
		}
	}
	sweeps := 0
	for began := time.Now(); time.Since(began) < *stressFor; sweeps++ {
		master.Signal(syscall.SIGHUP) // a reload ends in a full sweep
		master.Await("reload ")
		time.Sleep(500 * time.Millisecond)
		require.NotContains(t, standby.Log(), "now master")
	}
	t.Logf("%d full sweeps; the master was paused %d times", sweeps, strings.Count(master.Log(), "was paused"))
	assert.Equal(t, 1, strings.Count(master.Log(), "this manager is now"))
	assert.Equal(t, 1, strings.Count(standby.Log(), "this manager is now"))
}
