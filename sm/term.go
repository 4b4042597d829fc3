package sm

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/saserver"
)

const (
	defaultLightSweep = 10 * time.Second
	defaultFullSweep  = 15 * time.Minute
	// longestRetry is the most time between two tries of a port that keeps failing.
	longestRetry = time.Minute
	// auditNodes is how many nodes are read back before other work gets its turn.
	auditNodes = 32
)

// term is one period as master.
type term struct {
	*Manager
	ctx    context.Context
	sa     *saserver.Server
	keeper *keeper
	// dry, if set, takes the place of every Set.
	dry func(Write)

	succession succession // fixed before the keeper starts
	policy     atomic.Pointer[policyState]
	editing    chan struct{}            // held during a change of the policy
	adopted    bool                     // the keeper has read the Store
	inherited  atomic.Pointer[coverage] // the ports of which it held all that they have registered
	rivalled   atomic.Bool              // another master has been seen since the last walk
	foundSMLID atomic.Uint32            // the nearest switch's master, until this one has given it its own LID
	disturbed  atomic.Bool              // another master has been at work during this term
	ahead      atomic.Bool              // a reload has ended a hold, and is not stored yet
	handedOver atomic.Bool
	retired    chan struct{}

	revocations revocations

	mu      sync.Mutex // guards the next three
	pending work
	wake    signal
	endPass context.CancelFunc

	// Only the worker uses the rest.
	settled        bool // a whole pass has ended
	serving        bool
	lidsSaved      bool
	moved          []mad.GUID // ports whose groups have changed
	predecessorLID mad.LID
	spotted        int        // the switch that was last asked for its master
	managers       []mad.GUID // the ports with IsSM, as the election was last told
	routes         routes
	scratch        routing.Scratch
	lanes          laneCache
	damper         *damper
	departed       map[mad.GUID]*departure
	restarts       map[portName]time.Time // the far ends of restarted links that have yet to return
	traps          trapLog
	visits         visits
	last           verdict
	multicastTop   mad.LID
	additionsWait  bool // to multicast trees, because a removal has failed
	unaudited      []mad.GUID
	retry          work
	retryAt        time.Time
	backoff        backoff
	sweptAt        time.Time
	walkedAt       time.Time
}

func newTerm(ctx context.Context, m *Manager, predecessor mad.GUID) *term {
	t := &term{
		Manager: m, ctx: ctx, succession: succession{self: m.port.GUID, predecessor: predecessor},
		editing: make(chan struct{}, 1), retired: make(chan struct{}), wake: newSignal(), endPass: func() {},
		damper: newDamper(), departed: map[mad.GUID]*departure{}, restarts: map[portName]time.Time{},
	}
	t.keeper, t.sa = newKeeper(t), t.newServer()
	t.policy.Store(m.candidate().asUnconfirmed(errStoreUnread))
	return t
}

func (t *term) run() {
	if last := t.lastTerm; last != nil {
		last.handedOver.Store(false)
		<-last.retired
	}
	t.lastTerm = t
	t.tasks.Go(t.retire)
	if !t.start() {
		return
	}
	t.keeper.reopen()
	t.tasks.Go(func() { t.keeper.run(t.ctx) })
	t.tasks.Go(t.saveRegistrations)
	if !t.known.unmanaged {
		t.interruptible(t.takeOver)
	}
	t.order(func(w *work) { w.configure, w.walk, w.doubt = true, w.walk || !t.known.unmanaged, true })
	t.known.fresh, t.known.unmanaged, t.known.warm = false, false, false
	for t.sweptAt, t.walkedAt = time.Now(), time.Now(); t.ctx.Err() == nil; {
		t.interruptible(t.step)
	}
}

// interruptible runs f until it returns or the election casts doubt on what it knows.
func (t *term) interruptible(f func(context.Context)) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	t.mu.Lock()
	t.endPass = cancel
	t.mu.Unlock()
	f(ctx)
}

// distrust ends the pass that is under way, and has everything read again.
func (t *term) distrust(reason election.Reason) {
	t.log.Info("checking the whole subnet again", "reason", reason)
	if reason != election.ReasonHandoverDoubt {
		t.rivalled.Store(true)
	}
	t.keeper.reopen()
	t.order(func(w *work) {
		t.endPass()
		w.walk, w.doubt, w.configure = true, true, true
	})
}

// step does the work that is due, or waits for some.
func (t *term) step(ctx context.Context) {
	var w work
	t.takeWork(&w)
	wait := t.addTimedWork(&w)
	t.readNotices(&w)
	if w.observes() || w.configure || w.keys || len(w.reregister) > 0 {
		t.pass(ctx, &w)
		return
	}
	var changed <-chan struct{}
	if t.settled {
		changed = t.sa.Changed()
	}
	if len(t.unaudited) > 0 {
		t.audit(ctx)
		wait = 0
	}
	t.meters.rest()
	select {
	case <-changed:
		t.updateMulticast(ctx)
	case <-t.wake:
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

// addTimedWork adds the sweeps and retries that are due, and returns the time until the next.
func (t *term) addTimedWork(w *work) time.Duration {
	config, now, wait := t.config.Load(), time.Now(), defaultLightSweep
	due := func(last time.Time, interval time.Duration) bool {
		left := last.Add(interval).Sub(now)
		if interval >= 0 && left > 0 {
			wait = min(wait, left)
		}
		return interval >= 0 && left <= 0
	}
	if !t.retryAt.IsZero() && due(t.retryAt, 0) {
		w.add(&t.retry)
		t.retry, t.retryAt = work{}, time.Time{}
	}
	if due(t.walkedAt, cmp.Or(config.Sweep.FullInterval, defaultFullSweep)) {
		w.audit, t.visits.early = true, 0
	} else if due(t.visits.since, t.visits.delay()) {
		w.audit = true
		t.visits.early++
	}
	if w.audit {
		w.walk, t.walkedAt, t.visits.since = true, now, time.Time{}
	}
	if due(t.sweptAt, cmp.Or(config.Sweep.Interval, defaultLightSweep)) {
		w.light, t.sweptAt = true, now
	}
	if t.damper.expire(&config.Links) {
		w.configure = true
	}
	return wait
}

// tryAgain has w done after a pause that grows while failures go on.
func (t *term) tryAgain(w *work) {
	t.retry.add(w)
	t.retry.configure = true
	if len(w.waiters) > 0 {
		t.backoff, t.retryAt = backoff{}, time.Time{}
	}
	if t.retryAt.IsZero() {
		t.retryAt = time.Now().Add(t.backoff.next(longestRetry))
	}
}

// audit reads back the tables of the next few nodes. The pass after the last puts right what differs.
func (t *term) audit(ctx context.Context) {
	t.meters.begin("checking tables")
	n := min(len(t.unaudited), auditNodes)
	nodes := nodesIn(t.known.fabric, t.unaudited[:n])
	r := t.newRound(ctx)
	r.readBack(nodes)
	r.recheckLanes(nodes)
	if t.unaudited = t.unaudited[n:]; len(t.unaudited) == 0 {
		t.order(func(w *work) { w.configure, w.multicast = true, true })
	}
}

func (t *term) newRound(ctx context.Context) *round {
	gate := t.lease.wait
	if t.dry != nil {
		gate = nil
	}
	r := newRound(ctx, t.newClient(gate), t.known)
	r.dry, r.sets = t.dry, &t.meters.sets
	return r
}
