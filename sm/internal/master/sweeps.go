package master

import (
	"context"
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/dispatch"
)

const (
	// spotChecks is how many switches a light sweep asks for their master.
	spotChecks = 8
	// firstEarlySweep is how soon a full sweep follows a sign of another master. Each further one waits twice
	// as long, until a regular one comes first, so that a bad cable does not keep the manager sweeping.
	firstEarlySweep = 10 * time.Second
	earlyDoublings  = 7
)

// sweeps reads the fabric again from time to time, with what is left of the window.
// A light sweep asks each switch for changes. A full one walks the fabric and then reads all tables back.
type sweeps struct {
	core *Core
	ctx  context.Context

	polledAt, auditedAt time.Time
	spotted             int // the switch that was last asked for its master
	// walkDue and auditDue are requests. walking and auditing are the halves of a sweep that is under way.
	walkDue, auditDue            bool
	walking, auditNext, auditing bool

	// suspectedAt is the first sign since the last full sweep that another master may have been within reach for a
	// moment. What it wrote to a host leaves no sign on a switch, and it may never have been polled.
	suspectedAt time.Time
	early       int
}

func (s *sweeps) requestAudit() { s.auditDue = true }

// recheck asks for a walk alone.
func (s *sweeps) recheck() { s.walkDue = true }

func (s *sweeps) suspectRival() {
	if s.suspectedAt.IsZero() && !s.auditedAt.IsZero() {
		s.suspectedAt = s.core.loop.Now()
	}
}

// stop follows a loss of all that was due. The survey that comes next reads everything.
func (s *sweeps) stop() {
	s.walkDue, s.walking, s.auditNext, s.auditing = false, false, false, false
}

func (s *sweeps) isIdle() bool { return !s.auditDue && !s.walking && !s.auditing }

// isDue reports whether interval has passed since a time. A negative one never does.
func (s *sweeps) isDue(since time.Time, interval time.Duration) bool {
	return interval >= 0 && s.core.loop.Reached(since.Add(interval))
}

func (s *sweeps) advance() {
	c, settings, now := s.core, s.core.Settings(), s.core.loop.Now()
	if s.auditedAt.IsZero() {
		s.polledAt, s.auditedAt = now, now
	}
	if s.isDue(s.polledAt, settings.Poll) {
		s.polledAt = now
		s.isDue(now, settings.Poll)
		s.poll()
	}
	switch {
	case s.walking && c.observer.Idle(dispatch.Audit):
		s.walking, s.auditing = false, s.auditNext
		c.tellManagers(s.ctx)
		if s.auditing {
			c.audit(dispatch.Audit)
		}
		c.loop.Wake()
	case s.auditing && c.dispatcher.Idle(dispatch.Audit):
		s.auditing = false
		c.loop.Wake()
	case s.walking || s.auditing:
	case s.isDue(s.auditedAt, settings.Audit):
		s.early = 0
		s.start(true)
	case !s.suspectedAt.IsZero() && s.isDue(s.suspectedAt, firstEarlySweep<<min(s.early, earlyDoublings)):
		s.early++
		s.start(true)
	case s.auditDue || s.walkDue:
		s.start(s.auditDue)
	}
}

func (s *sweeps) start(audit bool) {
	s.walkDue, s.walking, s.auditNext = false, true, audit
	if audit {
		s.auditDue, s.auditedAt, s.suspectedAt = false, s.core.loop.Now(), time.Time{}
	}
	s.core.observer.Walk(dispatch.Audit)
}

// poll also asks the next few switches for their master, since one that came and went leaves no other
// sign, and for new links, whose flag another master may have cleared. While an alarm names a rival it does not look, so as not to fight it sweep for sweep.
func (s *sweeps) poll() {
	c := s.core
	c.observer.Poll(dispatch.Audit)
	if c.Election.Alarmed() {
		return
	}
	switches := slices.Collect(c.observer.Switches())
	for range min(spotChecks, len(switches)) {
		s.spotted = (s.spotted + 1) % len(switches)
		c.observer.Reread(switches[s.spotted], dispatch.Audit)
		c.observer.CheckUnplugged(switches[s.spotted])
	}
}
