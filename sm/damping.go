package sm

import (
	"cmp"
	"time"
)

const (
	defaultFlaps      = 3
	defaultFlapPeriod = 5 * time.Minute
)

// damper tells which cables flap. A cable is named by its lower end.
type damper struct {
	losses map[portName][]time.Time // the latest few
	damped map[portName]bool
}

func newDamper() *damper {
	return &damper{losses: map[portName][]time.Time{}, damped: map[portName]bool{}}
}

// lose records that a cable went down, and reports whether that makes it damped.
func (d *damper) lose(cable portName, config *LinkConfig) bool {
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

// expire forgets the cables that have been stable, and reports whether any of them was damped.
func (d *damper) expire(config *LinkConfig) (released bool) {
	for cable, times := range d.losses {
		if config.Flaps < 0 || time.Since(times[len(times)-1]) >= flapPeriod(config) {
			released = released || d.damped[cable]
			delete(d.losses, cable)
			delete(d.damped, cable)
		}
	}
	return released
}

func flapPeriod(config *LinkConfig) time.Duration {
	return cmp.Or(config.FlapPeriod, defaultFlapPeriod)
}
