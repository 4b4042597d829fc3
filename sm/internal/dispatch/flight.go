package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// An SMP is overdue after this share of the timeout. It then leaves the window, but not its device's.
	overdueShare = 8
	// lateAttempts is for how many attempts an answer is still welcome.
	lateAttempts = 4
	// firstBusyPause doubles each time that a device says Busy.
	firstBusyPause = 5 * time.Millisecond
)

type flightState uint8

const (
	ended    flightState = iota
	onWire               // until it is overdue
	overdue              // until the attempt has timed out
	paused               // after Busy
	toResend             // until its turn
)

// flight is a job from its first attempt to its outcome.
type flight struct {
	agent *agent
	wish  wish
	job   Job
	state flightState
	call  *call

	path             mad.Path
	trial            keyTrial
	timeouts         int
	sentAt, deadline time.Time
	busyFor          time.Duration
	wasOverdue       bool
	stale            bool
	index            int // in Dispatcher.flights
}

// spares recycles flights, of which a large bring-up has millions.
type spares struct {
	// retired flights have ended, but an answer that names one may still be waiting for the loop.
	retired, free []*flight
}

func (s *spares) take() *flight {
	last := len(s.free) - 1
	if last < 0 {
		return new(flight)
	}
	f := s.free[last]
	s.free = s.free[:last]
	return f
}

// release frees the first n retired flights.
func (s *spares) release(n int) {
	s.free = append(s.free, s.retired[:n]...)
	s.retired = slices.Delete(s.retired, 0, n)
}

func (d *Dispatcher) launch(a *agent, w wish, job Job) {
	f := d.spares.take()
	*f = flight{agent: a, wish: w, job: job, state: toResend, index: len(d.flights)}
	d.flights, a.device.flights = append(d.flights, f), append(a.device.flights, f)
	if !w.background {
		d.queues[w.queue].load[w.class]++
	}
	if job.Attribute == nil {
		d.finish(f, nil)
		return
	}
	if job.Set {
		d.meters.Sets.Add(1)
	}
	f.trial = d.keys.newTrial(f)
	d.attempt(f)
}

func (d *Dispatcher) timeout(f *flight) time.Duration {
	if f.job.Slow {
		return max(d.limits.LongTimeout, d.limits.Timeout)
	}
	return d.limits.Timeout
}

func (d *Dispatcher) attempt(f *flight) {
	now := d.loop.Now()
	d.sent++
	if d.limits.Rate > 0 {
		if d.paceAt.Before(now) {
			d.paceAt = now // time that went unused is not made up for
		}
		d.paceAt = d.paceAt.Add(time.Second / time.Duration(d.limits.Rate))
	}
	f.path, f.sentAt = f.agent.path(), now
	d.setState(f, onWire, d.limits.Timeout/overdueShare)
	if err := d.wire.send(f, f.trial.at(f.timeouts, d.attemptsFor(f)), lateAttempts*d.timeout(f)); err != nil {
		d.finish(f, err)
	}
}

func (d *Dispatcher) setState(f *flight, state flightState, lasts time.Duration) {
	priority := f.wish.priority()
	if f.state == onWire {
		d.onWire[priority]--
	}
	f.state, f.deadline = state, d.loop.Now().Add(lasts)
	switch state {
	case onWire:
		d.onWire[priority]++
	case toResend:
		d.resends[priority].push(f)
		return
	case ended:
		return
	}
	if len(d.flights) == 1 || f.deadline.Before(d.checkAt) {
		d.checkAt = f.deadline
	}
}

// Collect takes in the answers that have come, and acts on those that have not.
func (d *Dispatcher) Collect() {
	retired, answers := len(d.spares.retired), d.wire.take()
	for i := range answers {
		if answers[i].flight.state != ended {
			d.takeAnswer(&answers[i])
		}
	}
	d.spares.release(retired)
	if len(answers) > 0 {
		d.meters.Loop.Beat()
	}
	now := d.loop.Now()
	if now.Before(d.checkAt) {
		return
	}
	d.checkAt = now.Add(d.limits.Timeout)
	for _, f := range slices.Clone(d.flights) {
		switch {
		case f.state == ended || f.state == toResend:
		case !now.Before(f.deadline):
			d.meters.Loop.Beat()
			d.expire(f)
		case f.deadline.Before(d.checkAt):
			d.checkAt = f.deadline
		}
	}
}

func (d *Dispatcher) takeAnswer(a *answer) {
	f := a.flight
	switch {
	case f.stale:
		d.finish(f, ErrStale)
	case a.lost:
		if f.state == onWire || f.state == overdue {
			d.noteOverdue(f)
			d.timeOut(f)
		}
	case errors.Is(a.err, mad.StatusBusy) && f.busyFor < time.Duration(d.limits.Attempts)*d.limits.Timeout:
		if f.state != toResend {
			pause := min(max(f.busyFor, firstBusyPause), d.limits.Timeout/2)
			f.busyFor += pause
			d.setState(f, paused, pause)
		}
	case a.err != nil:
		d.finish(f, a.err)
	case d.keys.searchesOn(f, a.data[:]):
		d.wire.end(f)
		if f.state != toResend {
			d.setState(f, toResend, 0)
		}
	default:
		d.keys.noteAnswer(f)
		d.finish(f, f.job.Attribute.Decode(a.data[:]))
	}
}

func (d *Dispatcher) expire(f *flight) {
	switch {
	case f.stale && f.state != onWire:
		d.finish(f, ErrStale)
	case f.state == onWire:
		d.waryUntil = d.loop.Now().Add(waryFor)
		d.setState(f, overdue, d.timeout(f)-d.limits.Timeout/overdueShare)
		d.noteOverdue(f)
	case f.state == overdue:
		d.timeOut(f)
	default:
		d.setState(f, toResend, 0)
	}
}

func (d *Dispatcher) noteOverdue(f *flight) {
	if f.wasOverdue {
		return
	}
	f.wasOverdue = true
	if f.job.Overdue != nil {
		f.job.Overdue()
	}
	if !f.wish.background && !f.job.Slow {
		d.hooks.Overdue(f.agent.port.EndPort(), f.wish.class)
	}
}

// attemptsFor returns how often a flight is sent with one key.
func (d *Dispatcher) attemptsFor(f *flight) int {
	if s := f.agent.silence; s != nil && s.strikes >= Patience {
		return 1
	}
	return d.limits.Attempts
}

func (d *Dispatcher) timeOut(f *flight) {
	attempts := d.attemptsFor(f)
	f.timeouts++
	switch {
	case f.timeouts < f.trial.limit(attempts):
		d.setState(f, toResend, 0)
	case f.trial.locked:
		d.finish(f, ErrLocked)
	case len(f.trial.keys) > 1 && !f.trial.sure:
		d.finish(f, fmt.Errorf("%w with any M_Key", umad.ErrTimeout))
	default:
		d.finish(f, fmt.Errorf("%w to %d attempts of %v", umad.ErrTimeout, attempts, d.timeout(f)))
	}
}

// finish ends a flight, and has its source asked for the next job.
func (d *Dispatcher) finish(f *flight, err error) {
	a, w := f.agent, f.wish
	d.setState(f, ended, 0)
	d.wire.end(f)
	d.spares.retired = append(d.spares.retired, f)
	last := len(d.flights) - 1
	d.flights[f.index], d.flights[last].index = d.flights[last], f.index
	d.flights = slices.Delete(d.flights, last, last+1)
	a.device.flights = slices.DeleteFunc(a.device.flights, func(other *flight) bool { return other == f })
	if !w.background {
		d.queues[w.queue].load[w.class]--
	}
	for _, blocked := range a.device.blocked {
		blocked.blocked = false
		d.listAll(blocked)
	}
	a.device.blocked = a.device.blocked[:0]

	stale := errors.Is(err, ErrStale)
	if err != nil && !stale {
		err = f.describe(err)
	}
	failure := f.job.Done(err)
	switch {
	case a.beyond && d.beyond[a.port] != a: // Done has dropped it
	case w.queue == pingQueue:
		d.notePing(a, failure)
	case failure == nil || stale:
		d.wake(a, wish{queue: w.queue, port: w.port, class: w.class})
		d.continueRun(a, w.priority())
	default:
		d.noteFailure(f, failure)
	}
	if !a.beyond && a.silence == nil && w.queue != pingQueue && !f.job.Optional && errors.Is(err, umad.ErrTimeout) {
		d.beginSilence(a, err)
	}
}

func (f *flight) method() mad.Method {
	if f.job.Set {
		return mad.MethodSet
	}
	return mad.MethodGet
}

func (f *flight) describe(err error) error {
	return &smp.Error{Method: f.method(), Attribute: f.job.Attribute.AttributeID(), Modifier: f.job.Modifier, Route: smp.Along(f.path), Err: err}
}

// Invalidate drops the outcome of the jobs in flight at a port, and has those that failed there tried again.
func (d *Dispatcher) Invalidate(port *topology.Port) {
	a := d.agentOf(port)
	for _, f := range a.device.flights {
		if f.agent != a || f.wish.port != port.Number {
			continue
		}
		f.stale = true
		if f.state == toResend {
			d.setState(f, paused, 0)
		}
	}
	d.Retry(port)
}

// Reroute is called when paths have changed. It sends the SMPs again that took a path which is
// no longer usable, without waiting for their timeouts, and pings the silent nodes that have a new path.
func (d *Dispatcher) Reroute(usable func(mad.Path) bool) {
	for _, f := range d.flights {
		switch {
		case f.state != onWire && f.state != overdue || f.path == f.agent.path() || usable(f.path):
		case f.stale:
			d.setState(f, paused, 0)
		default:
			d.setState(f, toResend, 0)
		}
	}
	for a := range d.silent {
		if a.silence.path != a.path() {
			d.ping(a)
		}
	}
}
