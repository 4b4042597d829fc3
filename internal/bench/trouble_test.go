//go:build interop

package bench_test

import (
	"context"
	"flag"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

var slowDevices = flag.Bool("slow-devices", false, "run TestTimingsOnSlowDevices")

// model is a fabric in testfabric.
type model struct {
	*testfabric.Fabric
	tb     testing.TB
	design *topology.Fabric
	hosts  []*topology.Port
}

func newModel(tb testing.TB, name string, timing testfabric.Timing) *model {
	design, err := topology.Load(name)
	require.NoError(tb, err)
	m := &model{Fabric: testfabric.New(design, testfabric.Options{Timing: timing}), tb: tb, design: design}
	m.hosts = slices.DeleteFunc(slices.Collect(design.EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() })
	tb.Cleanup(m.Close)
	return m
}

// run starts a manager, and waits until it is ready.
func (m *model) run(host *topology.Port, config sm.Config, ready func(*sm.Snapshot) bool) (*sm.Manager, *testfabric.Attachment) {
	process := m.Attach(host)
	conn := umad.NewConn(process)
	manager, err := sm.New(conn, config)
	require.NoError(m.tb, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = manager.Run(context.Background()) // it ends with the failure of its port
	}()
	m.tb.Cleanup(func() { _ = conn.Close(); <-done })
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	_, err = manager.Await(ctx, ready)
	require.NoError(m.tb, err)
	return manager, process
}

// uplink returns the nth port of a host's switch that leads to another switch.
func uplink(host *topology.Port, n int) *topology.Port {
	var ports []*topology.Port
	for port, peer := range host.Peer.Node.Links() {
		if peer.Node.IsSwitch() {
			ports = append(ports, port)
		}
	}
	return ports[n]
}

// severed notes which of hosts cannot talk now, with one sender for each leaf. The returned function tells whether all can again.
func (m *model) severed(hosts []*topology.Port) (repaired func() bool) {
	var pairs [][2]*topology.Port
	senders := slices.CompactFunc(slices.Clone(hosts), func(a, b *topology.Port) bool { return a.Peer.Node == b.Peer.Node })
	for _, from := range senders {
		for _, to := range hosts {
			if from != to && !m.Reaches(from, to, mad.DefaultPKey) {
				pairs = append(pairs, [2]*topology.Port{from, to})
			}
		}
	}
	require.NotEmpty(m.tb, pairs, "the fault broke no route")
	return func() bool {
		for len(pairs) > 0 && m.Reaches(pairs[0][0], pairs[0][1], mad.DefaultPKey) {
			pairs = pairs[1:]
		}
		return len(pairs) == 0
	}
}

// until returns how long it takes for done to hold, to within 1 ms or 2%.
func (m *model) until(done func() bool) time.Duration {
	began := time.Now()
	for !done() {
		require.Less(m.tb, time.Since(began), 10*time.Minute)
		time.Sleep(max(time.Millisecond, time.Since(began)/50))
	}
	return time.Since(began)
}

// takeover freezes a master and applies a fault. It returns how long it takes
// until the given hosts all know the standby as their master, and the fault is repaired.
func (m *model) takeover(hosts []*topology.Port, fault func() (repaired func() bool)) time.Duration {
	last := m.hosts[len(m.hosts)-1]
	_, master := m.run(m.hosts[0], sm.Config{Priority: 14}, (*sm.Snapshot).Up)
	m.run(last, sm.Config{Priority: 1}, (*sm.Snapshot).Warm)
	time.Sleep(time.Second)
	master.Pause()
	repaired := fault()
	return m.until(func() bool {
		for len(hosts) > 0 && m.PortInfo(hosts[0]).MasterSMLID == m.LID(last) {
			hosts = hosts[1:]
		}
		return len(hosts) == 0 && repaired()
	})
}

// TestTimingsOnSlowDevices prints how long the manager takes, in simulated time, on [testfabric.SlowDevices].
// These figures are a model, in which computing takes no time. It is a test because a benchmark cannot use simulated time.
func TestTimingsOnSlowDevices(t *testing.T) {
	if !*slowDevices {
		t.Skip("takes minutes; give -slow-devices and -v")
	}
	for _, c := range []struct {
		name, fabric string
		goal         time.Duration
		measure      func(*model) time.Duration
	}{
		{"bring-up", "ft3-8k", 5 * time.Second, func(m *model) time.Duration {
			began := time.Now()
			m.run(m.hosts[0], sm.Config{}, (*sm.Snapshot).Up)
			return time.Since(began)
		}},
		{"repair", "ft3-8k", 100 * time.Millisecond, func(m *model) time.Duration {
			m.run(m.hosts[0], sm.Config{}, (*sm.Snapshot).Up)
			time.Sleep(time.Second)
			m.Cut(uplink(m.hosts[4000], 0))
			return m.until(m.severed(m.hosts))
		}},
		{"repair during a sweep", "ft3-1k", 100 * time.Millisecond, func(m *model) time.Duration {
			manager, _ := m.run(m.hosts[0], sm.Config{}, (*sm.Snapshot).Up)
			time.Sleep(time.Second)
			go func() { _ = manager.Sweep(m.tb.Context()) }() // it may meet the cable that is cut
			time.Sleep(100 * time.Millisecond)
			m.Cut(uplink(m.hosts[0], 0))
			return m.until(m.severed(m.hosts))
		}},
		{"repair while 450 hosts hang", "ft2-1k", 100 * time.Millisecond, func(m *model) time.Duration {
			m.run(m.hosts[0], sm.Config{}, (*sm.Snapshot).Up)
			well, hung := m.hosts[:len(m.hosts)-450], m.hosts[len(m.hosts)-450:]
			for _, host := range hung {
				m.Silence(host.Node)
			}
			time.Sleep(17 * time.Minute) // a full sweep has found them
			m.Cut(uplink(well[100], 0))
			return m.until(m.severed(well))
		}},
		{"takeover", "ft3-8k", 600 * time.Millisecond, func(m *model) time.Duration {
			return m.takeover(m.hosts[1:], func() func() bool { return func() bool { return true } })
		}},
		{"takeover without the master's leaf and a spine", "ft3-8k", 1500 * time.Millisecond, func(m *model) time.Duration {
			leaf := m.hosts[0].Peer.Node
			others := slices.DeleteFunc(slices.Clone(m.hosts), func(host *topology.Port) bool { return host.Peer.Node == leaf })
			return m.takeover(others, func() func() bool {
				m.PowerOff(uplink(m.hosts[0], 0).Peer.Node)
				m.PowerOff(leaf)
				return m.severed(others)
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, c.fabric, testfabric.SlowDevices())
				took := c.measure(m)
				t.Logf("%s, %s: %v, with %d SMPs dropped by full queues", c.name, c.fabric, took.Round(time.Millisecond), m.Dropped())
				assert.LessOrEqual(t, took, c.goal)
			})
		})
	}
}

// ownCPUTime returns the user and system time of this process.
func ownCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRepairCPU measures the CPU time that the loss of one cable between switches costs on ft3-8k, from the cut until
// the Snapshot shows it and the process has come to rest. That includes the garbage collector and the simulated switches.
func BenchmarkRepairCPU(b *testing.B) {
	const cuts = 21
	m := newModel(b, "ft3-8k", testfabric.Timing{})
	manager, _ := m.run(m.hosts[0], sm.Config{Links: sm.LinkConfig{Flaps: -1}, Sweep: sm.SweepConfig{Interval: -1, FullInterval: -1}}, (*sm.Snapshot).Up)
	var trunks []*topology.Port
	for a, z := range m.design.Links() {
		if a.Node.IsSwitch() && z.Node.IsSwitch() {
			trunks = append(trunks, a)
		}
	}
	settle := func(cable *topology.Port, cabled bool) {
		_, err := manager.Await(b.Context(), func(s *sm.Snapshot) bool {
			return s.Up() && (s.Fabric().Node(cable.Node.GUID()).Port(cable.Number).Peer != nil) == cabled
		})
		require.NoError(b, err)
		for busy := true; busy; {
			before := ownCPUTime(b)
			time.Sleep(100 * time.Millisecond)
			busy = ownCPUTime(b)-before > time.Millisecond
		}
	}
	settle(trunks[0], true)
	for b.Loop() {
		var times []time.Duration
		var total time.Duration
		for i := range cuts {
			cable := trunks[i*len(trunks)/cuts]
			runtime.GC()
			m.ResetCounts()
			before := ownCPUTime(b)
			m.Cut(cable)
			settle(cable, false)
			took := ownCPUTime(b) - before
			times, total = append(times, took), total+took
			require.NotZero(b, m.Counts().Sets(mad.AttrLinearForwardingTable), "the cable carried no route")
			m.Restore(cable)
			settle(cable, true)
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[cuts/2].Seconds()*1000, "median-cpu-ms")
		b.ReportMetric(total.Seconds()*1000/cuts, "mean-cpu-ms")
	}
}
