package role

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// trapBacklog is how many traps wait in [Term.Traps].
const trapBacklog = 1024

// Term is a period in which this manager is master, and no other has written to the fabric. It is safe for concurrent use.
type Term struct {
	worker  *worker
	ctx     context.Context
	end     context.CancelFunc
	client  *smp.Client
	changed loop.Signal
	traps   chan mad.Notice
}

func newTerm(ctx context.Context, w *worker) *Term {
	t := &Term{worker: w, changed: loop.NewSignal(), traps: make(chan mad.Notice, trapBacklog)}
	t.ctx, t.end = context.WithCancel(ctx)
	options := w.config.SMP
	options.BeforeSend = t.beforeSend
	t.client = options.NewClient(w.conn)
	return t
}

// Client returns the client to write with. It holds each packet back while it
// is uncertain that this manager is master, and fails once the term has ended.
func (t *Term) Client() *smp.Client { return t.client }

// MayWrite reports whether the client would send at this moment. It never waits.
func (t *Term) MayWrite() bool { return t.worker.driver.Lease().Held() && t.ctx.Err() == nil }

// Discover is [topology.Discover] for a master. It also tells the election of the managers that it finds, and acknowledges each
// switch's changes, so that the next one is reported again. On a sick fabric it returns what it could read together with an error.
func (t *Term) Discover(ctx context.Context) (*topology.Fabric, error) {
	ctx, release := t.within(ctx)
	defer release()
	return t.worker.walk(ctx, topology.DiscoverOptions{OnSwitch: t.acknowledge})
}

// Changed receives when the fabric should be discovered again: a link or a port has changed, or another manager
// has gone. Traps can be lost, so a manager also looks from time to time.
func (t *Term) Changed() <-chan struct{} { return t.changed }

// Traps receives the traps that devices send, which have been acknowledged already. Those beyond 1,024 that wait are dropped.
func (t *Term) Traps() <-chan mad.Notice { return t.traps }

func (t *Term) take(notice mad.Notice) {
	if notice.Generic && (notice.Trap == mad.TrapLinkStateChanged || notice.Trap == mad.TrapLocalChanges) {
		t.changed.Raise()
	}
	select {
	case t.traps <- notice:
	default:
	}
}

// acknowledge does not wait for the lease, because the election may need this very walk before it grants one.
func (t *Term) acknowledge(ctx context.Context, node *topology.Node) error {
	if !node.Switch.PortStateChange || !t.MayWrite() {
		return nil
	}
	info, err := t.client.SetSwitchInfo(ctx, node.Ports[0].Route(), node.Switch)
	if err == nil {
		node.Switch = info
	}
	return err
}

func (t *Term) beforeSend(ctx context.Context) error {
	if own := t.worker.config.SMP.BeforeSend; own != nil {
		if err := own(ctx); err != nil {
			return err
		}
	}
	if t.MayWrite() {
		return nil
	}
	ctx, release := t.within(ctx)
	defer release()
	if err := t.worker.driver.Lease().Wait(ctx); err != nil {
		return err
	}
	return t.ctx.Err()
}

// within returns a context that ends with ctx or with the term.
func (t *Term) within(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	if t.ctx.Err() != nil {
		cancel() // AfterFunc would do so only a moment later
	}
	return ctx, func() {
		stop()
		cancel()
	}
}
