package master

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/status"
)

const (
	defaultFlaps      = 3
	defaultFlapPeriod = 5 * time.Minute

	// A cable is unhealthy after errorTraps traps with at most errorGap between them, and until it has been quiet for errorQuiet.
	errorTraps = 10
	errorGap   = 10 * time.Second
	errorQuiet = time.Minute
)

// Damping says when a cable between switches counts as flapping. Zero means the default.
type Damping struct {
	// Flaps is how often it may go down within Period. A negative number turns all damping off.
	Flaps  int
	Period time.Duration
}

// errorRun is a series of traps that report errors on one cable.
type errorRun struct {
	traps int
	last  time.Time
}

func (r errorRun) isUnhealthy() bool { return r.traps >= errorTraps }

func (r errorRun) isOver() bool {
	if r.isUnhealthy() {
		return time.Since(r.last) >= errorQuiet
	}
	return time.Since(r.last) > errorGap
}

// damper tells which cables flap or report errors. A cable is named by its lower end.
type damper struct {
	losses map[status.Place][]time.Time // the latest few
	damped map[status.Place]bool
	errors map[status.Place]errorRun
}

func newDamper() *damper {
	return &damper{losses: map[status.Place][]time.Time{}, damped: map[status.Place]bool{}, errors: map[status.Place]errorRun{}}
}

// lose records that a cable went down, and reports whether that makes it damped.
func (d *damper) lose(cable status.Place, config Damping) bool {
	flaps := cmp.Or(config.Flaps, defaultFlaps)
	if flaps < 0 {
		return false
	}
	times := append(d.losses[cable], time.Now())
	times = times[max(0, len(times)-flaps):]
	d.losses[cable] = times
	if d.damped[cable] || len(times) < flaps || time.Since(times[0]) > flapPeriod(config) {
		return false
	}
	d.damped[cable] = true
	return true
}

// noteErrors records a trap that reports errors on a cable, and reports whether that makes it unhealthy.
func (d *damper) noteErrors(cable status.Place, config Damping) bool {
	if config.Flaps < 0 {
		return false
	}
	run := d.errors[cable]
	if run.isOver() && !run.isUnhealthy() {
		run.traps = 0
	}
	d.errors[cable] = errorRun{traps: min(run.traps, errorTraps) + 1, last: time.Now()}
	return run.traps == errorTraps-1
}

// expire forgets the cables that have been stable, and reports whether any of them was damped.
func (d *damper) expire(config Damping) (released bool) {
	for cable, times := range d.losses {
		if config.Flaps < 0 || time.Since(times[len(times)-1]) >= flapPeriod(config) {
			released = released || d.damped[cable]
			delete(d.losses, cable)
			delete(d.damped, cable)
		}
	}
	for cable, run := range d.errors {
		if config.Flaps < 0 || run.isOver() {
			released = released || run.isUnhealthy()
			delete(d.errors, cable)
		}
	}
	return released
}

func flapPeriod(config Damping) time.Duration {
	return cmp.Or(config.Period, defaultFlapPeriod)
}

// avoided returns the cables that are to carry no route, each with its reason.
func (d *damper) avoided() map[status.Place]error {
	reasons := map[status.Place]error{}
	for cable, run := range d.errors {
		if run.isUnhealthy() {
			reasons[cable] = fmt.Errorf("%w: the link reports errors, and carries no route", desired.ErrRouting)
		}
	}
	for cable := range d.damped {
		reasons[cable] = fmt.Errorf("%w: the link flaps, and carries no route", desired.ErrRouting)
	}
	return reasons
}
