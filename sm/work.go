package sm

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/lids"
)

// maxNotices bounds the traps that wait. Past it a light sweep finds what they were about.
const maxNotices = 4096

// work is what a master's next pass has to do. Orders that come in meanwhile add up.
type work struct {
	// How to observe: the named nodes, each switch's flag, or the whole fabric.
	suspects map[mad.GUID]bool
	light    bool
	walk     bool
	// doubt has every table read before it is relied on, and multicast only those.
	doubt, multicast bool
	// inherit keeps the multicast trees that another master has left.
	inherit bool
	// configure goes over the subnet even if it has not changed, and keys over its P_Keys only.
	configure, keys bool
	rebalance       bool
	// audit starts reading all tables back, a few at a time between other work.
	audit bool

	notices    []mad.Notice
	reregister []mad.GUID
	storedLIDs lids.Memory
	waiters    []*waiter
}

// waiter is a caller that waits for a pass.
type waiter struct {
	keysOnly bool
	passes   int
	done     chan error
}

func (w *work) suspect(node mad.GUID) {
	if w.suspects == nil {
		w.suspects = map[mad.GUID]bool{}
	}
	w.suspects[node] = true
}

func (w *work) addNotice(notice mad.Notice) {
	if len(w.notices) < maxNotices {
		w.notices = append(w.notices, notice)
	} else {
		w.light = true
	}
}

func (w *work) add(other *work) {
	for node := range other.suspects {
		w.suspect(node)
	}
	w.light, w.walk = w.light || other.light, w.walk || other.walk
	w.doubt, w.multicast = w.doubt || other.doubt, w.multicast || other.multicast
	w.inherit = w.inherit || other.inherit
	w.configure, w.keys = w.configure || other.configure, w.keys || other.keys
	w.rebalance, w.audit = w.rebalance || other.rebalance, w.audit || other.audit
	w.notices, w.reregister = append(w.notices, other.notices...), append(w.reregister, other.reregister...)
	w.waiters = append(w.waiters, other.waiters...)
	if w.storedLIDs == nil {
		w.storedLIDs = other.storedLIDs
	}
}

// observes reports whether the pass has to look at the fabric first.
func (w *work) observes() bool { return len(w.suspects) > 0 || w.light || w.walk }

// order adds to the next pass.
func (t *term) order(edit func(*work)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.pending)
	t.wake.raise()
}

// takeWork adds the pending orders to w.
func (t *term) takeWork(w *work) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.add(&t.pending)
	t.pending = work{}
}

// request orders a pass and waits for its problems.
func (t *term) request(ctx context.Context, w work) error {
	waiting := &waiter{keysOnly: w.keys, done: make(chan error, 1)}
	w.waiters = []*waiter{waiting}
	t.order(func(pending *work) { pending.add(&w) })
	select {
	case err := <-waiting.done:
		return err
	case <-t.ctx.Done():
		return t.notMaster()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
