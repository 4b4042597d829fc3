// Package loop runs the one goroutine that owns what a manager knows. Other goroutines
// hand it work, and timers bring work back to it, so that it never has to wait for any of them.
package loop

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

// Loop holds the work that is due and the timers. Only Post and Wake are for other goroutines.
type Loop struct {
	wake Signal

	mu     sync.Mutex
	posted []func()

	now      time.Time
	timers   timers
	deadline time.Time // the earliest that WakeAt was given in this turn
}

// New returns a loop that is not running.
func New() *Loop { return &Loop{wake: NewSignal(), now: time.Now()} }

// Post has do called on the loop, in the order of posting.
func (l *Loop) Post(do func()) {
	l.mu.Lock()
	l.posted = append(l.posted, do)
	l.mu.Unlock()
	l.Wake()
}

// Wake has the loop take another turn.
func (l *Loop) Wake() { l.wake.Raise() }

// Now returns the time at which this turn began.
func (l *Loop) Now() time.Time { return l.now }

// After has do called on the loop once d has passed. A timer cannot be cancelled, so do checks whether it is still wanted.
func (l *Loop) After(d time.Duration, do func()) { heap.Push(&l.timers, timer{l.now.Add(d), do}) }

// WakeAt asks for a turn at t or before. The request holds until the next turn only.
func (l *Loop) WakeAt(t time.Time) {
	if l.deadline.IsZero() || t.Before(l.deadline) {
		l.deadline = t
	}
}

// Reached reports whether t has come. If it has not, it asks for a turn then.
func (l *Loop) Reached(t time.Time) bool {
	if l.now.Before(t) {
		l.WakeAt(t)
		return false
	}
	return true
}

// Run takes turns until ctx ends. A turn runs what was posted and the timers that are due, and then calls turn.
func (l *Loop) Run(ctx context.Context, turn func()) {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var ringsAt time.Time
	for ctx.Err() == nil {
		l.now, l.deadline = time.Now(), time.Time{}
		l.runDue()
		turn()
		if len(l.timers) > 0 {
			l.WakeAt(l.timers[0].at)
		}
		// An alarm that is too early costs one idle turn, which is less than setting it in every turn.
		if !l.deadline.IsZero() && (ringsAt.IsZero() || l.deadline.Before(ringsAt)) {
			ringsAt = l.deadline
			alarm.Reset(time.Until(ringsAt))
		}
		select {
		case <-l.wake:
			continue
		default:
		}
		select {
		case <-l.wake:
		case <-alarm.C:
			ringsAt = time.Time{}
		case <-ctx.Done():
		}
	}
}

func (l *Loop) runDue() {
	l.mu.Lock()
	posted := l.posted
	l.posted = nil
	l.mu.Unlock()
	for _, do := range posted {
		do()
	}
	for len(l.timers) > 0 && !l.timers[0].at.After(l.now) {
		heap.Pop(&l.timers).(timer).do()
	}
}

type timer struct {
	at time.Time
	do func()
}

// timers is a heap with the earliest first.
type timers []timer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at.Before(t[j].at) }
func (t timers) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)        { *t = append(*t, x.(timer)) }

func (t *timers) Pop() any {
	last := len(*t) - 1
	popped := (*t)[last]
	(*t)[last] = timer{}
	*t = (*t)[:last]
	return popped
}

// firstRetry is the shortest pause of a [Backoff].
const firstRetry = 100 * time.Millisecond

// Backoff gives ever longer pauses between tries. The zero value starts at a tenth of a second.
type Backoff struct{ last time.Duration }

// Next returns twice the last pause, or limit if that is less.
func (b *Backoff) Next(limit time.Duration) time.Duration {
	b.last = min(max(2*b.last, firstRetry), limit)
	return b.last
}

// Sleep reports whether the whole time passed before ctx ended. It is for other goroutines than the loop.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
