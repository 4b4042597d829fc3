package role

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/loop"
	driver "github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// longestWalkPause is the most time between two walks that fail.
	longestWalkPause = 5 * time.Second
	// standbyRest is the pause between a standby's walks, which keep its routes to the other managers fresh.
	standbyRest = time.Minute
	// violationPause keeps a port with another M_Key, which answers each repression with a new trap, from causing a storm.
	violationPause = 10 * time.Millisecond
)

var errLinkDown = errors.New("the local port has no link")

// worker does what each role asks for. It implements [driver.Worker].
type worker struct {
	conn   *umad.Conn
	config Config
	driver *driver.Driver
	keys   *keyring.Keys
	// violations paces the repressions of traps for a bad M_Key.
	violations rate.Sometimes
	lead       func(context.Context, *Term) error
	// returned takes the result of a lead that has returned by itself.
	returned chan error
}

func (w *worker) Explore(ctx context.Context) {
	var backoff loop.Backoff
	for {
		fabric, err := w.walk(ctx, topology.DiscoverOptions{})
		if fabric != nil || ctx.Err() != nil {
			return
		}
		w.config.Logger.Warn("cannot read the fabric", "error", err)
		loop.Sleep(ctx, backoff.Next(longestWalkPause))
	}
}

func (w *worker) StandBy(ctx context.Context) {
	w.driver.Warmed(ctx)
	for loop.Sleep(ctx, standbyRest) {
		_, _ = w.walk(ctx, topology.DiscoverOptions{}) // the routes that are known stay in use
	}
}

func (w *worker) NewTerm(ctx context.Context, _ mad.GUID) driver.Term {
	m := &mastership{worker: w, ctx: ctx}
	m.begin()
	return m
}

func (*worker) LeaseGranted() {}

// walk discovers the fabric, and tells the election of the managers in it. It returns no fabric unless it got beyond the local port.
func (w *worker) walk(ctx context.Context, options topology.DiscoverOptions) (*topology.Fabric, error) {
	fabric, err := options.Discover(ctx, w.config.SMP.NewClient(w.conn))
	if fabric == nil {
		return nil, err
	}
	local := fabric.Local
	if !local.Node.IsSwitch() && local.Peer == nil {
		if local.Info.State == mad.PortDown && w.driver.Term() != nil {
			w.driver.PortDown(ctx)
		}
		if err == nil {
			err = errLinkDown
		}
		return nil, err
	}
	var managers []*topology.Port
	for end := range fabric.EndPorts() {
		if end != local && end.Info.CapabilityMask.Has(mad.CapIsSM) {
			managers = append(managers, end)
		}
	}
	w.driver.Admission().NotePorts(local, nil)
	w.driver.Discovered(ctx, local, managers)
	return fabric, err
}

func (w *worker) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, handoverLimit)
	defer cancel()
	if err := w.driver.Resign(ctx, election.Resignation{Leave: true}); err != nil {
		w.config.Logger.Warn("stopping, and leaving the subnet without a master", "error", err)
	}
}

// mastership is one unbroken period as master. It is a series of Terms, since
// each suspicion of another writer starts a new one. It implements [driver.Term].
type mastership struct {
	worker *worker
	ctx    context.Context

	mu   sync.Mutex
	term *Term
}

func (m *mastership) begin() *Term {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = newTerm(m.ctx, m.worker)
	return m.term
}

func (m *mastership) current() *Term {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.term
}

func (m *mastership) Run() {
	for term := m.current(); m.ctx.Err() == nil; term = m.begin() {
		err := m.worker.lead(term.ctx, term)
		if term.ctx.Err() == nil {
			term.end()
			select {
			case m.worker.returned <- err:
			default: // Run is stopping already
			}
			return
		}
	}
}

func (m *mastership) Distrust(election.Reason) { m.current().end() }

func (m *mastership) Recheck() { m.current().changed.Raise() }

func (m *mastership) Trap(notice mad.Notice, _ mad.LID, repress func(mad.Key)) {
	m.current().take(notice)
	switch key := m.worker.keys.Config.M; {
	case repress == nil:
	case notice.Trap == mad.TrapBadMKey:
		m.worker.violations.Do(func() { repress(key) })
	default:
		repress(key)
	}
}

func (*mastership) ManagersChanged() {}

// Expects takes any other master LID at the nearest switch for a sign of another writer.
func (*mastership) Expects(mad.LID) bool { return false }

func (*mastership) HandedOver() {}
