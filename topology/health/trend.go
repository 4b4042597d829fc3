package health

import (
	"math"
	"time"
)

const (
	// A trend keeps trendPoints at each of trendScales. The last scale spans 9 × 3⁶ = 6,561 intervals.
	trendPoints, trendScales = 9, 7
	// fewestErrors keeps chance out of a point: a smaller count is taken to be this large.
	fewestErrors = 100

	// A rise is a straight line through at least fewestPoints. No one step is more than largestStep of it, so a jump is no rise.
	fewestPoints = 5
	largestStep  = 0.45

	leastRiseBesideGap, leastPaceBesideGap = 0.5, 0.6
)

// proof is what a rise must show: a climb in decades, and the share of the points' variance that the line explains.
type proof struct{ climb, fit float64 }

// Less will do for a rate that is near its limit already, since there is no time to wait for more.
var fullProof, urgentProof = proof{climb: 1, fit: 0.93}, proof{climb: 0.5, fit: 0.8}

// trend follows a port's raw error rate at several scales of time, so that it sees both a
// cable that decays within an hour and one that takes a month. Each point of a scale is the
// median of three in the scale below, which also keeps bursts out of the coarser scales.
type trend struct {
	origin time.Time
	scales []scale
}

type scale struct {
	points []point
	fresh  int // how many of the last points the next scale has not seen
}

// point is the decimal logarithm of a rate, at a number of seconds from the trend's origin.
type point struct{ seconds, decades float64 }

func (t *trend) add(at time.Time, c count) {
	if t.scales == nil {
		t.origin = at
	}
	p := point{at.Sub(t.origin).Seconds(), math.Log10(max(c.errors, fewestErrors) / c.bits)}
	for i := range t.scales {
		t.scales[i].dropAbove(p.decades + fullProof.climb)
	}
	for i := range trendScales {
		if i == len(t.scales) {
			t.scales = append(t.scales, scale{points: make([]point, 0, trendPoints)})
		}
		s := &t.scales[i]
		s.points, s.fresh = appendKeeping(trendPoints, s.points, p), s.fresh+1
		if s.fresh < 3 {
			return
		}
		p, s.fresh = medianOfLastThree(s.points), 0
	}
}

// dropAbove forgets a burst that is over, so that it does not hide the rise that it interrupted.
func (s *scale) dropAbove(decades float64) {
	for len(s.points) > 0 && s.points[len(s.points)-1].decades > decades {
		s.points, s.fresh = s.points[:len(s.points)-1], max(s.fresh-1, 0)
	}
}

func medianOfLastThree(points []point) point {
	a, b, c := points[len(points)-3], points[len(points)-2], points[len(points)-1]
	return point{b.seconds, max(min(a.decades, b.decades), min(max(a.decades, b.decades), c.decades))}
}

// rise is an error rate that grows by the same factor in each equal period.
type rise struct {
	// rate is that at the time at, and slope is in decades a second.
	at    time.Time
	rate  BER
	slope float64
}

func (r rise) rateAt(t time.Time) BER {
	return r.rate * BER(math.Pow(10, r.slope*t.Sub(r.at).Seconds()))
}

func (r rise) timeFor(factor float64) time.Duration {
	const longest = 100 * 365 * 24 * 3600 // This keeps the conversion within range.
	return time.Duration(min(math.Log10(factor)/r.slope, longest) * float64(time.Second))
}

// rise returns the straightest rise that leads up to the present, at any scale. From the rate near on, it takes less proof.
func (t *trend) rise(near BER) (found rise, ok bool) {
	if t.scales == nil || len(t.scales[0].points) < 3 {
		return rise{}, false
	}
	present, needed := medianOfLastThree(t.scales[0].points), fullProof
	if present.decades > math.Log10(float64(near)) {
		needed = urgentProof
	}
	best := needed.fit
	for i, s := range t.scales {
		points := s.points
		// A coarse scale lags, and must not go on showing a rise that has been undone.
		const tolerance = 0.3
		if len(points) < fewestPoints || i > 0 && present.decades < points[len(points)-1].decades-tolerance {
			continue
		}
		for start := range len(points) - fewestPoints + 1 {
			if slope, fit := fitRise(points[start:], needed.climb); fit >= best {
				at := t.origin.Add(time.Duration(present.seconds * float64(time.Second)))
				found, best, ok = rise{at, BER(math.Pow(10, present.decades)), slope}, fit, true
			}
		}
	}
	return found, ok
}

// fitRise fits a line by least squares. Its fit is 0 if the points do not climb far enough, or do so in a jump.
func fitRise(points []point, leastClimb float64) (slope, fit float64) {
	climb := points[len(points)-1].decades - points[0].decades
	if climb < leastClimb {
		return 0, 0
	}
	var mean point
	for i, p := range points {
		if i > 0 && isJump(points, i) {
			return 0, 0
		}
		mean.seconds += p.seconds / float64(len(points))
		mean.decades += p.decades / float64(len(points))
	}
	var xx, xy, yy float64
	for _, p := range points {
		x, y := p.seconds-mean.seconds, p.decades-mean.decades
		xx, xy, yy = xx+x*x, xy+x*y, yy+y*y
	}
	if xy <= 0 {
		return 0, 0
	}
	return xy / xx, xy * xy / (xx * yy)
}

// isJump reports whether too much of the climb lies in the step to one point. A step that spans a gap, such as
// a burst leaves, may be larger if the other steps climb far enough by themselves, at a like pace and with no jump.
func isJump(points []point, i int) bool {
	first, last := points[0], points[len(points)-1]
	climb, step := last.decades-first.decades, points[i].decades-points[i-1].decades
	if step <= largestStep*climb {
		return false
	}
	rest, restOfTime := climb-step, 1-(points[i].seconds-points[i-1].seconds)/(last.seconds-first.seconds)
	for j := 1; j < len(points); j++ {
		if j != i && points[j].decades-points[j-1].decades > largestStep*rest {
			return true
		}
	}
	return rest < leastRiseBesideGap || rest < leastPaceBesideGap*climb*restOfTime
}
