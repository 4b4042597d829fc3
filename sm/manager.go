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

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/saserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	// firstLoadLimit is how long the start waits for the Store.
	firstLoadLimit = time.Second
	// stopLimit is how long a stop waits for a successor, and then for a loop that is stuck.
	stopLimit = 3 * time.Second
)

// Manager is a subnet manager on one port. Its methods are safe for concurrent use.
type Manager struct {
	conn    *umad.Conn
	port    umad.PortInfo // as it was at the start
	store   Store
	log     *slog.Logger
	config  atomic.Pointer[settings]
	started atomic.Bool

	mu       sync.Mutex // serializes the writers of snapshot, and guards events
	snapshot atomic.Pointer[Snapshot]
	events   []Event

	saListener *saserver.Listener // set first thing in Run

	elector elector
	lease   lease
	peers   peerBook
	meters  meters
	tasks   sync.WaitGroup

	term    atomic.Pointer[term]     // nil unless master
	stored  atomic.Pointer[records]  // what the Store held when it was last read or written
	witness atomic.Pointer[identity] // what the last master said of itself
	dropped atomic.Bool              // Isolation.DropStored has been carried out

	// Only the worker uses these.
	known    *mirror
	lastTerm *term
}

// New returns a manager for the port behind conn. Nothing is sent until [Manager.Run].
// The caller closes conn after Run has returned.
func New(conn *umad.Conn, config Config) (*Manager, error) {
	settings, err := newSettings(config)
	if err != nil {
		return nil, err
	}
	port, err := conn.Info()
	if err != nil {
		return nil, fmt.Errorf("reading the local port: %w", err)
	}
	m := &Manager{
		conn: conn, port: port, store: config.Store, events: make([]Event, keptEvents),
		log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), known: newMirror(),
		elector: elector{mu: make(turn, 1)},
	}
	if m.store == nil {
		m.store = new(MemoryStore)
	}
	m.config.Store(settings)
	m.stored.Store(&records{})
	m.lease.grant(time.Time{})
	first := &Snapshot{role: mad.SMDiscovering, self: port.GUID, partitions: settings.policy.policy, replaced: make(chan struct{})}
	if config.Election.Inactive {
		first.role = mad.SMNotActive
	}
	m.snapshot.Store(first)
	return m, nil
}

// Run manages the subnet, as master or as a standby, until ctx ends. A master then
// hands over to a standby if there is one, and Run returns nil. It returns an error
// if the port cannot be claimed or fails, or if the Store is corrupt or too new.
// A Manager runs once.
func (m *Manager) Run(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("a manager runs only once")
	}
	defer m.publish(func(s *Snapshot) { s.role, s.master, s.stopped = mad.SMNotActive, 0, true })
	listener, err := saserver.Listen(m.conn)
	if err != nil {
		return err
	}
	defer listener.Close()
	m.saListener = listener
	if err := m.load(ctx, firstLoadLimit); errors.Is(err, ErrStoreCorrupt) || errors.Is(err, ErrStoreTooNew) {
		return err
	}
	// The manager outlives ctx by as long as the handover takes.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	if err := m.startElection(running); err != nil {
		return err
	}
	release, err := m.listen()
	if err != nil {
		m.stopElection()
		return err
	}
	defer release()
	m.tasks.Go(func() { m.work(running) })
	select {
	case <-ctx.Done():
		m.leave(running)
	case <-m.conn.Done():
		err = fmt.Errorf("the port failed: %w", m.conn.Err())
	}
	m.stopElection()
	stop()
	return errors.Join(err, m.awaitTasks())
}

func (m *Manager) awaitTasks() error {
	done := make(chan struct{})
	go func() { m.tasks.Wait(); close(done) }()
	select {
	case <-done:
		return nil
	case <-time.After(stopLimit):
		return errStuck
	}
}

// load reads the Store, for a manager that is not master.
func (m *Manager) load(ctx context.Context, limit time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	state, err := m.store.Load(limited)
	var stored *records
	if err == nil {
		stored, err = decodeRecords(state)
	}
	if ctx.Err() != nil {
		return nil
	}
	if m.noteStore(err); err == nil {
		m.stored.Store(stored)
		m.showCandidate()
	}
	return err
}

// noteStore shows the outcome of the latest use of the Store.
func (m *Manager) noteStore(err error) {
	switch was := m.Snapshot().storeErr; {
	case (was == nil) == (err == nil):
		return
	case err == nil:
		m.log.Info("the store works again")
	default:
		err = fmt.Errorf("%w: %w", ErrStoreUnavailable, err)
		m.log.Warn(err.Error())
	}
	m.publish(func(s *Snapshot) { s.storeErr = err })
}

// mkeys returns the M_Keys that ports may have, the wanted one first.
func (m *Manager) mkeys() []mad.Key {
	config := &m.config.Load().Keys
	keys := []mad.Key{config.M}
	for _, key := range slices.Concat(m.stored.Load().mkeys, config.OldM) {
		if key != 0 && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// newClient returns a client for the worker. Each SMP that gate lets through counts as progress.
func (m *Manager) newClient(gate func(context.Context) error) *smp.Client {
	sweep := &m.config.Load().Sweep
	return smp.Options{
		Window: cmp.Or(sweep.Window, m.port.Window, smp.DefaultWindow), Timeout: sweep.Timeout, Attempts: sweep.Attempts,
		MKeys: m.mkeys(),
		BeforeSend: func(ctx context.Context) error {
			m.meters.beats.Add(1)
			if gate == nil {
				return nil
			}
			return gate(ctx)
		},
	}.NewClient(m.conn)
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal holds one wake-up.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
