package master

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/desired"
)

const (
	defaultSettleAfter = 5 * time.Minute
	// Routes settle in about settleSteps steps, settlePause apart, of at least fewestSettled LIDs.
	settleSteps, fewestSettled = 16, 32
	settlePause                = 10 * time.Second
	// foreignTolerance is by how many percent another manager's routes may load a cable more than ours would, and stay.
	foreignTolerance = 2
)

// Drift is a measurement of how far the routes are from fresh ones.
type Drift struct {
	routing.Drift
	Time     time.Time
	Settling bool
}

// settling decides when routes that repairs have left uneven are measured, and moved back to those of a fresh routing.
type settling struct {
	core *Core
	// dueAt is when the next computation is due, if it is not zero. step is its [routing.Request.Settle].
	dueAt time.Time
	step  int
	drift atomic.Pointer[Drift]
}

// disturb follows a change between switches. More may follow, so the routes are left alone for a while.
func (s *settling) disturb() {
	s.dueAt, s.step = s.core.loop.Now().Add(cmp.Or(s.core.Settings().SettleAfter, defaultSettleAfter).Abs()), -1
	if last := s.drift.Load(); last != nil && last.Settling {
		s.drift.Store(&Drift{Drift: last.Drift, Time: last.Time})
	}
}

func (s *settling) isDue() bool { return !s.dueAt.IsZero() && s.core.loop.Reached(s.dueAt) }

// follow takes in new routes. step is what they were asked to settle.
func (s *settling) follow(routes *desired.Routes, step int) {
	now, drift := s.core.loop.Now(), routes.Drift
	switch {
	case routes.Fresh:
		s.dueAt = time.Time{}
		s.drift.Store(&Drift{Time: now})
	case step == 0 && s.dueAt.IsZero():
		s.disturb()
	case step != 0:
		// An outside engine need not give the same routes twice, and would be followed for ever.
		goesOn := step > 0 && drift.LIDs < s.drift.Load().LIDs || step < 0 && isWorthSettling(routes)
		goesOn = goesOn && drift.LIDs > 0 && !drift.Stuck && s.core.Settings().SettleAfter >= 0
		s.drift.Store(&Drift{Drift: drift, Time: now, Settling: goesOn})
		s.dueAt = time.Time{}
		if goesOn {
			s.dueAt, s.step = now.Add(settlePause), max(step, drift.LIDs/settleSteps, fewestSettled)
		}
	}
}

// isWorthSettling spares another manager's routes if they are as good as fresh ones. Our own always
// move back, since the load of the busiest cable does not show what shift patterns have lost.
func isWorthSettling(routes *desired.Routes) bool {
	return !routes.Foreign || 100*routes.Drift.MaxLoad > (100+foreignTolerance)*routes.Drift.FreshMaxLoad
}
