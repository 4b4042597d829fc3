package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// A standby's SMPs a second, until it is warm and from then on.
	warmingRate = 100_000
	standbyRate = 5_000
	// standbyRest is the pause between two readings of a fabric that has settled.
	standbyRest = 5 * time.Second
	// longestWalkPause is the most time between two walks that fail. Each SMP with a wrong M_Key raises a trap, so those are rare.
	longestWalkPause = 10 * time.Second
)

// reader walks the fabric for a manager that is not master, again and again until a walk gets beyond the local port.
type reader struct {
	core           *Core
	duty           context.Context
	walking        bool
	dueAt, begunAt time.Time
	backoff        loop.Backoff
}

// awaitLocal reports whether the local node is known before the duty ends.
func (r *reader) awaitLocal() bool {
	for {
		err := r.core.findLocal(r.duty)
		if err == nil {
			return true
		}
		if !loop.Sleep(r.duty, r.fail(err)) {
			return false
		}
	}
}

// fail shows why the fabric cannot be read, and returns how long to pause.
func (r *reader) fail(err error) time.Duration {
	limit := longestWalkPause
	if errors.Is(err, observe.ErrLinkDown) {
		limit = time.Second
	}
	if errors.Is(err, umad.ErrTimeout) {
		err = fmt.Errorf("%w; if the subnet has an M_Key, this manager needs it", err)
	}
	r.core.Audience.CannotRead(r.duty, err)
	return r.backoff.Next(limit)
}

// walk starts a walk when one is due, and reports whether one has just succeeded.
func (r *reader) walk() bool {
	c := r.core
	if !r.walking && c.loop.Reached(r.dueAt) {
		r.walking, r.begunAt = true, c.loop.Now()
		c.observer.Walk(dispatch.BringUp)
	}
	if !r.walking || !c.observer.Idle(dispatch.BringUp) || c.dispatcher.Retrying() {
		return false
	}
	r.walking = false
	if err := c.observer.Reach(); err != nil {
		r.pause(r.fail(err))
		return false
	}
	c.observer.Dismiss()
	c.observer.Admit()
	readWith := c.keys
	if r.begunAt.Before(c.keysSince) {
		readWith = nil
	}
	c.Election.Admission().NotePorts(c.observer.Local(), readWith)
	return true
}

func (r *reader) pause(d time.Duration) {
	r.dueAt = r.core.loop.Now().Add(d)
	r.core.loop.WakeAt(r.dueAt)
}

// Explore implements [role.Worker].
func (c *Core) Explore(duty context.Context) {
	ctx, stop := context.WithCancel(duty)
	defer stop()
	r := &reader{core: c, duty: duty}
	if !r.awaitLocal() {
		return
	}
	// A switch that no manager has seen to hides nothing from one if its flag is
	// cleared, and the first term then need not read all ports again.
	c.begin(func() bool { return ctx.Err() == nil }, func(node *topology.Node) bool { return node.Ports[0].Info.MasterSMLID == 0 })
	walked := false
	c.run(ctx, func() {
		if !r.walk() {
			return
		}
		c.fresh, c.unmanaged = true, len(c.managers()) == 0
		for end := range c.observer.Switches() {
			c.unmanaged = c.unmanaged && end.Info.MasterSMLID == 0
		}
		c.explored, c.exploredAt = c.observer.Copy(), c.observer.Membership()
		c.Audience.Publish(duty, Outcome{Fabric: c.explored})
		walked = true
		stop()
	}, func() string { return when(r.walking, "discovering") })
	if !walked {
		return
	}
	// If the link was down when the manager started, this is the first chance to ask.
	isMaster := func(other *topology.Port) bool { return other.LID() == c.explored.Local.Info.MasterSMLID }
	if c.broadcasts.latest.Load() == nil && slices.ContainsFunc(c.managers(), isMaster) {
		c.broadcasts.read(duty, c.Conn)
	}
	c.tellManagers(duty)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// StandBy implements [role.Worker]. It keeps the record of all tables up to date, with Gets only.
func (c *Core) StandBy(duty context.Context) {
	c.Tasks.Go(func() { c.Archive.StandBy(duty) })
	s := &standby{reader: reader{core: c, duty: duty}}
	if !s.awaitLocal() {
		return
	}
	c.begin(func() bool { return duty.Err() == nil }, nil)
	c.rate, c.unmanaged, c.explored = warmingRate, false, nil
	c.run(duty, s.advance, func() string { return when(s.walking || s.auditing, "reading the fabric") })
}

// standby takes turns at walking the fabric and reading its tables.
type standby struct {
	reader
	auditing, warm, locked bool
	lackingSince           time.Time
	broadcastsDue          time.Time
}

func (s *standby) advance() {
	c := s.core
	switch {
	case s.auditing:
		if c.dispatcher.Idle(dispatch.BringUp) && !s.awaitsState() {
			s.auditing = false
			s.publish()
		}
		return
	case c.fresh:
		c.fresh = false
	case s.walk():
		c.tellManagers(s.duty)
	default:
		return
	}
	if !ports.InUse(c.observer.Local()) {
		s.pause(s.backoff.Next(standbyRest))
		return
	}
	s.auditing = true
	c.audit(dispatch.BringUp)
	c.loop.Wake()
}

// publish ends a reading. The next follows soon if the master still had something to do.
func (s *standby) publish() {
	c := s.core
	c.observer.Dismiss()
	fabric, report := c.observer.Copy(), c.troubles()
	report.Warnings, report.Problems = report.Problems, nil
	settled := len(report.Warnings) == 0
	for end := range c.observer.Ends() {
		settled = settled && ports.InUse(end)
		// A host that is absent at a takeover gets its old LID later.
		if ports.InUse(end) && end.LID().IsUnicast() && c.memory[end.GUID] != end.LID() {
			c.memory[end.GUID] = end.LID()
		}
	}
	locked := c.Election.Admission().IsLockedOut()
	if locked {
		report.Warn(nil, s.lockedOut())
	}
	if locked && !s.locked {
		c.Log.Warn(s.lockedOut().Error())
	}
	s.locked = locked
	report.Sort()
	c.seen = &Outcome{Fabric: fabric, Tables: c.kinds.Routes.Held(fabric), Warm: true, Report: c.translate(report, fabric)}
	if !s.warm && !locked {
		s.warm = true
		c.Log.Info("the standby is warm")
	}
	c.Audience.Publish(s.duty, *c.seen)
	c.Election.Warmed(s.duty)
	if !c.loop.Now().Before(s.broadcastsDue) {
		s.broadcastsDue = c.loop.Now().Add(broadcastPoll)
		c.Tasks.Go(func() { c.broadcasts.read(s.duty, c.Conn) })
	}
	pause := standbyRest
	if !settled {
		pause = s.backoff.Next(standbyRest)
	}
	if pause == standbyRest {
		c.rate = standbyRate
	}
	s.pause(pause)
}

// awaitsState gives the master a moment to send its state and the secret, before a standby that lacks them says that it is warm.
func (s *standby) awaitsState() bool {
	const patience, pause = 3 * time.Second, 20 * time.Millisecond
	l := s.core.loop
	if !s.core.Election.Admission().IsLockedOut() && (s.warm || !s.core.Archive.IsFilling()) {
		s.lackingSince = time.Time{}
		return false
	}
	if s.lackingSince.IsZero() {
		s.lackingSince = l.Now()
	}
	waiting := l.Now().Sub(s.lackingSince) < patience
	if waiting {
		l.WakeAt(l.Now().Add(pause))
	}
	return waiting
}

// lockedOut says what a standby without the keys needs.
func (s *standby) lockedOut() error {
	if s.core.Archive.Keys.Current().Config.M != 0 {
		return fmt.Errorf("%w, and needs their M_Key to take over", status.ErrLockedOut)
	}
	return fmt.Errorf("%w, and cannot take over: add %v to allowed_sm_guids at the master and reload that, or give this one the M_Key if you have set one", status.ErrLockedOut, s.core.Self)
}
