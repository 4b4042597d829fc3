package master

import (
	"cmp"
	"maps"
	"time"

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

// Damping says when a cable counts as flapping. Zero means the default.
type Damping struct {
	// Flaps is how often it may go down within Period. A negative number turns all damping off.
	Flaps  int
	Period time.Duration
}

func (d Damping) isOff() bool           { return d.Flaps < 0 }
func (d Damping) flaps() int            { return cmp.Or(d.Flaps, defaultFlaps) }
func (d Damping) period() time.Duration { return cmp.Or(d.Period, defaultFlapPeriod) }

// tally counts what has lately happened to each cable, which is named by its lower end.
type tally struct {
	times    map[status.Place][]time.Time // the latest few
	prunedAt time.Time
}

// add reports whether the last n times, this one included, lie within span. A pause longer than gap starts the count anew.
func (t *tally) add(cable status.Place, now time.Time, n int, span, gap time.Duration) bool {
	isStale := func(_ status.Place, times []time.Time) bool { return now.Sub(times[len(times)-1]) > gap }
	if t.times == nil {
		t.times = map[status.Place][]time.Time{}
	}
	if now.Sub(t.prunedAt) > gap {
		t.prunedAt = now
		maps.DeleteFunc(t.times, isStale)
	}
	times := t.times[cable]
	if len(times) > 0 && isStale(cable, times) {
		times = nil
	}
	times = append(times[max(0, len(times)+1-n):], now)
	t.times[cable] = times
	return len(times) == n && now.Sub(times[0]) <= span
}

// flaps counts the loss of a cable, and reports whether it flaps.
func (t *tally) flaps(cable status.Place, now time.Time, config Damping) bool {
	return t.add(cable, now, config.flaps(), config.period(), config.period())
}

// reportsErrors counts an error trap, and reports whether the cable is unhealthy.
func (t *tally) reportsErrors(cable status.Place, now time.Time) bool {
	return t.add(cable, now, errorTraps, errorTraps*errorGap, errorGap)
}

func (t *tally) forget(cable status.Place) { delete(t.times, cable) }
