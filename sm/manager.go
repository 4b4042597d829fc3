package sm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/logqueue"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

const (
	// firstLoadLimit is how long the start waits for the Store.
	firstLoadLimit = time.Second
	// stopLimit is how long a stop waits for a successor, and for the log.
	stopLimit = 3 * time.Second
	// taskLimit is how long it waits for work that cannot be interrupted, such as the encoding of a very large policy.
	taskLimit = 30 * time.Second
)

// Manager is a subnet manager on one port. Its methods are safe for concurrent use.
type Manager struct {
	conn    *umad.Conn
	port    umad.PortInfo // as it was at the start
	config  atomic.Pointer[settings]
	started atomic.Bool
	// forgetful is set if the Store ends with the manager.
	forgetful bool
	// reloading holds a token while a call of Reload replaces the configuration. Other calls queue for it.
	reloading chan struct{}

	logQueue  *logqueue.Queue
	log       *slog.Logger
	board     *board
	chronicle *chronicle
	verdicts  memo[*linkwatch.Round, map[status.Place]*health.Verdict]
	meters    status.Meters
	counters  saserver.Counters
	tasks     sync.WaitGroup

	archive  *ledger.Archive
	election *role.Driver
}

// New returns a manager for the port behind conn. Nothing is sent until [Manager.Run].
// The caller closes conn after Run has returned.
func New(conn *umad.Conn, config Config) (*Manager, error) {
	port, err := conn.Info()
	if err != nil {
		return nil, fmt.Errorf("reading the local port: %w", err)
	}
	settings, err := newSettings(config, port)
	if err != nil {
		return nil, err
	}
	m := &Manager{conn: conn, port: port, forgetful: isForgetful(config.Store), logQueue: logqueue.New(cmp.Or(config.Logger, slog.New(slog.DiscardHandler)).Handler())}
	m.config.Store(settings)
	m.reloading = make(chan struct{}, 1)
	m.log = slog.New(m.logQueue)
	m.chronicle = &chronicle{log: history.New(port.GUID), names: func() *topology.NameMap { return &m.config.Load().Names }}
	m.board = newBoard(m.log, port.GUID, settings, m.chronicle)
	m.archive = ledger.NewArchive(port.GUID, cmp.Or[Store](config.Store, new(MemoryStore)), func() ledger.Config { return m.config.Load().stored() }, m.board)
	m.archive.Chronicle = ledger.Chronicle{History: m.chronicle.log, Intend: m.board.intend, Inventory: m.unsavedInventory}
	m.archive.CheckPolicy, m.archive.HostOf = m.checkPolicy, m.hostOf
	m.election = role.New(conn, role.Config{
		Election: settings.election(port.GUID), Log: m.log, Handler: m.archive.Handler,
		Keys: m.archive.Keys.Current, Adopt: m.archive.Keys.Adopt, Fabric: func() *topology.Fabric { return m.Snapshot().Fabric() },
	}, m.board, &m.meters, &m.tasks)
	return m, nil
}

func (m *Manager) parts() master.Parts {
	return master.Parts{
		Conn: m.conn, Self: m.port.GUID, Settings: func() *master.Settings { return &m.config.Load().loop }, NewKinds: kindsOf(m.config.Load),
		Election: m.election, Archive: m.archive, Audience: m.board, Log: m.log, Meters: &m.meters, Counters: &m.counters, Tasks: &m.tasks,
	}
}

// Run manages the subnet, as master or as a standby, until ctx ends. A master then
// hands over to a standby if there is one, and Run returns nil. It returns an error
// if the port cannot be claimed or fails, or if the Store is corrupt or too new.
// A Manager runs once.
func (m *Manager) Run(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("a manager runs only once")
	}
	defer m.board.stop()
	defer m.logQueue.Flush(stopLimit)
	// With nobody listening, the kernel would refuse hosts whose retry might succeed.
	listener, err := saserver.Listen(m.conn)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := m.archive.Load(ctx, firstLoadLimit); errors.Is(err, ErrStoreCorrupt) || errors.Is(err, ErrStoreTooNew) {
		return err
	}
	// The manager outlives ctx by as long as the handover takes.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	parts := m.parts()
	parts.Listener = listener
	core := master.New(parts)
	core.AskMaster(ctx)
	release, err := m.election.Start(running, core, m.config.Load().Priority)
	if err != nil {
		return err
	}
	defer release()
	m.tasks.Go(func() { m.logPolicyWarnings(running) })
	select {
	case <-ctx.Done():
		m.leave(running)
	case <-m.conn.Done():
		err = fmt.Errorf("the port failed: %w", m.conn.Err())
	}
	m.election.Stop()
	stop()
	return errors.Join(err, m.awaitTasks())
}

// leave takes the manager out of the election before it stops.
func (m *Manager) leave(ctx context.Context) {
	m.liftKeys(ctx, 0, m.forgetful)
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	m.saveHistory(ctx)
	if t := m.term(); t != nil {
		t.Ledger().CheckStandbys(ctx)
	}
	if err := m.election.Resign(ctx, election.Resignation{Leave: true}); err != nil {
		m.log.Warn("stopping, and leaving the subnet without a master", "error", err)
	}
}

func (m *Manager) awaitTasks() error {
	done := make(chan struct{})
	go func() { m.tasks.Wait(); close(done) }()
	select {
	case <-done:
		return nil
	case <-time.After(taskLimit):
		return role.ErrStuck
	}
}

// Health returns nil while the manager runs and its loop is not stuck. A watchdog can call it.
func (m *Manager) Health() error { return m.election.Health() }

// term returns nil unless the manager is master.
func (m *Manager) term() *master.Term {
	t, _ := m.election.Term().(*master.Term)
	return t
}

// liftKeys removes the derived M_Keys from the ports if whoever follows this master will lack the secret. That is so for a standby
// of another make, and with forgotten for a restart of this manager. to is the wanted successor, or 0. The keys return after restore.
func (m *Manager) liftKeys(ctx context.Context, to mad.GUID, forgotten bool) (restore func()) {
	able, foreign := m.awaitSuccessors(ctx, to)
	needed := slices.Contains(foreign, to) || to == 0 && len(able) == 0 && (len(foreign) > 0 || forgotten)
	t := m.term()
	if t == nil || !needed || !m.archive.Keys.Current().PerPort() {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, liftLimit)
	defer cancel()
	return t.LiftKeys(ctx)
}

// awaitSuccessors gives a standby that is about to get the secret a moment, unless another will do.
func (m *Manager) awaitSuccessors(ctx context.Context, to mad.GUID) (able, foreign []mad.GUID) {
	const patience, pause = 1500 * time.Millisecond, 5 * time.Millisecond // the patience covers a poll of the election
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		able, foreign, pending := m.election.Admission().Successors()
		awaited := slices.Contains(pending, to) || to == 0 && len(able) == 0 && len(pending) > 0
		if !awaited || m.term() == nil || !m.archive.Keys.Current().PerPort() || !loop.Sleep(ctx, pause) {
			return able, foreign
		}
	}
}

// saveHistory gives the latest events a moment to reach the successor.
func (m *Manager) saveHistory(ctx context.Context) {
	if t := m.term(); t != nil {
		t.Ledger().Flush(ctx)
	}
}

// unsavedInventory returns the next of its values to store.
func (m *Manager) unsavedInventory(budget int) map[string][]byte {
	if !m.Snapshot().Configured() {
		return nil
	}
	return m.chronicle.tracker.Unsaved(func() inventory.Sources { return m.sources(m.Snapshot()) }, budget)
}

// logPolicyWarnings logs each warning about the policy when it is new. It looks once a second at most, since a look reads all edits.
func (m *Manager) logPolicyWarnings(ctx context.Context) {
	var seen *PolicyStatus
	var logged []string
	for loop.Sleep(ctx, time.Second) {
		snapshot, err := m.Await(ctx, func(s *Snapshot) bool { return s.policy != seen && !s.policy.view.Undecided })
		if err != nil {
			return
		}
		seen = snapshot.policy
		var texts []string
		for _, warning := range seen.Warnings() {
			texts = append(texts, warning.Error())
			if !slices.Contains(logged, warning.Error()) {
				m.log.Warn(warning.Error())
			}
		}
		logged = texts
	}
}
