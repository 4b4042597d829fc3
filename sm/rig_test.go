package sm_test

import (
	"cmp"
	"context"
	"flag"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// patience is how long, in simulated time, a test waits for a manager. It is there to end a hang: with a third
// of the packets lost and nodes rebooting, a pass can take a minute and a change of policy several passes.
const patience = time.Hour

// moment is time enough for a small change on a sound fabric, and too short for any timeout or repeated trap.
const moment = 50 * time.Millisecond

// TestMain runs the tests on one thread unless GOMAXPROCS is set. In simulated time that is faster,
// and a seed has fewer ways to unfold.
func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv("GOMAXPROCS") == "" && flag.Lookup("test.bench").Value.String() == "" {
		runtime.GOMAXPROCS(1)
	}
	m.Run()
}

// rig is a simulated fabric.
type rig struct {
	*testfabric.Fabric
	t      *testing.T
	design *topology.Fabric
	// hosts holds the end ports of the design that are not switches'.
	hosts []*topology.Port
	// excuse, if set, picks the violations that do not fail the test.
	excuse func(testfabric.Violation) bool
}

// simulate runs a test in simulated time, on a built-in fabric.
func simulate(t *testing.T, name string, options testfabric.Options, test func(*testing.T, *rig)) {
	t.Helper()
	design, err := topology.Load(name)
	require.NoError(t, err)
	simulateOn(t, design, options, test)
}

func simulateOn(t *testing.T, design *topology.Fabric, options testfabric.Options, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, design, slowly(options))) })
}

// slowly makes devices take their time and drop what they have no room for, unless a test has its own timing.
func slowly(options testfabric.Options) testfabric.Options {
	options.Timing = cmp.Or(options.Timing, testfabric.SlowDevices())
	return options
}

func newRig(t *testing.T, design *topology.Fabric, options testfabric.Options) *rig {
	r := &rig{Fabric: testfabric.New(design, options), t: t, design: design}
	r.hosts = slices.DeleteFunc(slices.Collect(design.EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() })
	t.Cleanup(func() {
		r.Close()
		require.Empty(t, slices.DeleteFunc(r.Violations(), func(v testfabric.Violation) bool { return r.excuse != nil && r.excuse(v) }))
	})
	return r
}

// trunks returns one end of each cable between switches.
func (r *rig) trunks() (trunks []*topology.Port) {
	for a, b := range r.design.Links() {
		if a.Node.IsSwitch() && b.Node.IsSwitch() {
			trunks = append(trunks, a)
		}
	}
	return trunks
}

// manager is a running sm.Manager, which is stopped when the test ends.
type manager struct {
	*sm.Manager
	t    *testing.T
	port *topology.Port
	// process can be paused and crashed.
	process *testfabric.Attachment
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

// start runs a manager on a port. With -v it logs.
func (r *rig) start(port *topology.Port, config sm.Config) *manager {
	r.t.Helper()
	if config.Logger == nil && testing.Verbose() && *soakTime == 0 {
		config.Logger = r.logger(port)
	}
	m := &manager{t: r.t, port: port, process: r.Attach(port), done: make(chan struct{})}
	conn := umad.NewConn(m.process)
	var err error
	m.Manager, err = sm.New(conn, config)
	require.NoError(r.t, err)
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(m.done)
		defer conn.Close()
		m.err = m.Run(ctx)
	}()
	r.t.Cleanup(func() {
		if m.process != nil {
			m.process.Resume()
			m.cancel()
			<-m.done
		}
	})
	return m
}

// bringUp starts a manager on the first host, and waits until the subnet is up and quiet.
func (r *rig) bringUp(config sm.Config) *manager {
	r.t.Helper()
	m := r.start(r.hosts[0], config)
	m.await((*sm.Snapshot).Up)
	r.settle()
	return m
}

// settle lets traps be repeated and handled, but no light sweep come due.
func (r *rig) settle() {
	time.Sleep(2 * testfabric.TrapInterval)
	synctest.Wait()
}

// requireHealthy checks, in the fabric itself, that all links are Active and all routes arrive.
func (r *rig) requireHealthy() {
	r.t.Helper()
	require.NoError(r.t, r.CheckReachability())
	for a, b := range r.Topology().Links() {
		require.Equal(r.t, mad.PortActive, a.Info.State, a)
		require.Equal(r.t, mad.PortActive, b.Info.State, b)
	}
}

// state is all that a takeover or a restart must leave alone.
type state struct {
	LIDs  []mad.LID
	LFTs  [][]byte
	PKeys [][]mad.PKey
}

func (r *rig) state() (s state) {
	for end := range r.design.EndPorts() {
		s.LIDs, s.PKeys = append(s.LIDs, r.LID(end)), append(s.PKeys, r.PKeys(end))
		if end.Node.IsSwitch() {
			s.LFTs = append(s.LFTs, r.LFT(end.Node))
		}
	}
	return s
}

func (m *manager) await(ready func(*sm.Snapshot) bool) *sm.Snapshot {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	snapshot, err := m.Await(ctx, ready)
	require.NoError(m.t, err, "the manager is %v, with problems %v", snapshot.Role(), snapshot.Problems())
	return snapshot
}

// stop ends the manager as SIGTERM does.
func (m *manager) stop() {
	m.t.Helper()
	m.cancel()
	<-m.done
	require.NoError(m.t, m.err)
}

// crash ends the manager as SIGKILL does.
func (m *manager) crash() {
	m.process.Crash()
	<-m.done
}

// events returns those that have been kept, of one kind.
func (m *manager) events(kind sm.EventKind) (events []sm.Event) {
	last := m.Snapshot().LastEvent()
	for event := range m.Events(m.t.Context(), 0) {
		if event.Kind == kind {
			events = append(events, event)
		}
		if event.Sequence >= last {
			break
		}
	}
	return events
}
