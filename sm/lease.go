package sm

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// lease is the election's permission to write. InfiniBand has no fencing, so this
// check before each SMP is all that holds back a master that has been paused.
type lease struct{ current atomic.Pointer[grant] }

type grant struct {
	until    time.Time
	replaced chan struct{}
}

func (l *lease) grant(until time.Time) {
	if old := l.current.Swap(&grant{until, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

func (l *lease) held() bool { return time.Now().Before(l.current.Load().until) }

// wait returns once the lease is held. It looks at ctx last, because the election
// cancels the work that a lapse has outdated before it renews the lease.
func (l *lease) wait(ctx context.Context) error {
	for {
		g := l.current.Load()
		if time.Now().Before(g.until) {
			return ctx.Err()
		}
		select {
		case <-g.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// examineLapse decides whether the pass that a pause has interrupted may go on. If every
// pause started it afresh, a manager that is short of CPU time would never finish one.
func (t *term) examineLapse() {
	undisturbed := t.isUndisturbed()
	t.elect(func(*election.Machine, time.Time) {
		t.elector.lapses--
		switch {
		case t.ctx.Err() != nil:
		case undisturbed:
			t.log.Info("this manager was paused, and no other has taken over meanwhile")
			t.order(func(w *work) { w.walk = true }) // one may have begun to
		default:
			t.distrust(election.ReasonLeaseLapsed)
		}
	})
}

// isUndisturbed relies on any master giving the switches its LID before it changes a table.
func (t *term) isUndisturbed() bool {
	port, err := t.conn.Info()
	if err != nil {
		return false
	}
	master, err := t.nearestMaster(t.ctx)
	return err == nil && (master == port.LID || uint32(master) == t.foundSMLID.Load())
}

// nearestMaster returns the MasterSMLID of the local switch, or else of the node at the far end of the cable.
func (m *Manager) nearestMaster(ctx context.Context) (mad.LID, error) {
	route := smp.Directed()
	if m.port.Number != 0 {
		route = smp.Directed(m.port.Number)
	}
	var info mad.PortInfo
	err := smp.Options{Window: 1, MKeys: m.mkeys()}.NewClient(m.conn).Get(ctx, route, 0, &info)
	return info.MasterSMLID, err
}
