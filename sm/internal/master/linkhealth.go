package master

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

const (
	// clearRounds is how many rounds in a row a drained cable must be free of errors. A
	// rise shows only over five intervals, and a new master starts with no history.
	clearRounds = 6
	// failingLasts is how long the drain of a failing cable outlives the last bad verdict, if the cable cannot be read.
	failingLasts = 7 * 24 * time.Hour
)

// Health says how the links are watched.
type Health struct {
	linkwatch.Config
	NoDrain bool
}

func (h Health) drains() bool { return !h.NoDrain && h.Interval >= 0 }

// linkHealth has the links' counters read in the background, and turns the verdicts into warnings, events and drains.
type linkHealth struct {
	core    *Core
	ctx     context.Context
	drainer *drainer
	verdict *verdict

	// These are shared with the watcher's goroutine.
	fabric       atomic.Pointer[topology.Fabric]
	latest       atomic.Pointer[linkwatch.Round]
	busy         atomic.Bool
	reconfigured loop.Signal

	// ailing holds the links whose counters or modules show something wrong, by their lower ends.
	ailing map[status.Place]ailment
	clear  map[drains.Key]int
}

// ailment is the worst that the counters and modules of a link show.
type ailment struct {
	health.Evidence
	ends [2]health.End
}

func (a ailment) String() string {
	return fmt.Sprintf("the link between %v and %v is %v: %s", a.ends[0], a.ends[1], a.State, a.Text)
}

func (h *linkHealth) watch() {
	c := h.core
	watcher := &linkwatch.Watcher{
		Conn: c.Conn, Config: func() linkwatch.Config { return c.Settings().Health.Config }, Reconfigured: h.reconfigured,
		Fabric: h.fabric.Load, Entitled: c.Election.Lease().Wait, Busy: h.busy.Load,
		Judged: func(round *linkwatch.Round) {
			ailing := ailmentsOf(round.Verdicts)
			post(h.ctx, c, func() { h.take(round, ailing) })
		},
	}
	watcher.Run(h.ctx)
}

// ailmentsOf leaves out what the manager sees sooner by itself.
func ailmentsOf(verdicts []health.Verdict) map[status.Place]ailment {
	ailing := map[status.Place]ailment{}
	for _, v := range verdicts {
		worst := slices.IndexFunc(v.Evidence, func(e health.Evidence) bool {
			return e.State >= health.Degraded && e.Symptom != health.BelowAbility && e.Symptom != health.LinkDown
		})
		if worst >= 0 {
			ailing[status.CableOf(v.Ends[0].Port, v.Ends[1].Port)] = ailment{v.Evidence[worst], v.Ends}
		}
	}
	return ailing
}

func (h *linkHealth) reconfigure() {
	h.reconfigured.Raise()
	if h.core.Settings().Health.Interval < 0 {
		h.ailing = nil
		h.latest.Store(nil)
	}
}

func (h *linkHealth) take(round *linkwatch.Round, ailing map[status.Place]ailment) {
	if h.core.Settings().Health.Interval < 0 {
		return
	}
	news := digest{what: "links whose health has changed"}
	for _, v := range round.Verdicts {
		port, peer := v.Ends[0].Port, v.Ends[1].Port
		cable := status.CableOf(port, peer)
		was, is := h.ailing[cable], ailing[cable]
		switch {
		case is.State == was.State:
		case is.State == health.Healthy && v.Has(health.Unread):
			is, ailing[cable] = was, was
		case is.State == health.Healthy:
			news.add(slog.LevelInfo, port, fmt.Sprintf("the link between %v and %v is sound again", port, peer))
		default:
			news.add(slog.LevelWarn, port, is.String())
		}
		if h.core.Settings().Health.drains() && ports.IsTrunk(port) && (is.State != health.Healthy || len(h.drainer.set) > 0) {
			h.reviewDrain(&v, is)
		}
	}
	news.emit(h.core.Audience, status.EventLinkHealth)
	if len(ailing)+len(h.ailing) > 0 {
		h.verdict.reopen()
	}
	h.ailing = ailing
	h.latest.Store(round)
}

// reviewDrain drains a failing cable, and keeps it so until it has been replaced or has long been free of errors.
func (h *linkHealth) reviewDrain(v *health.Verdict, a ailment) {
	drain, known := h.drainer.automatic(v.Ends[0].Port, v.Ends[1].Port, drains.Failing)
	serials := [2]string{v.Ends[0].Serial, v.Ends[1].Serial}
	if status.PlaceOf(v.Ends[0].Port) != drain.Target {
		slices.Reverse(serials[:])
	}
	differs := func(i int) bool { return serials[i] != "" && drain.Serials[i] != "" && serials[i] != drain.Serials[i] }
	release := func(why string) {
		delete(h.clear, drain.Key)
		h.drainer.remove(why, func(d *drains.Drain) bool { return d.Key == drain.Key })
	}
	switch {
	case a.State == health.Failing:
		delete(h.clear, drain.Key)
		drain.Serials = serials
		h.drainer.impose(drain, known, "the link is failing: "+a.Text, failingLasts)
	case !known:
	case differs(0) || differs(1):
		release("the cable was replaced")
	case v.Has(health.Unread):
	case a.State != health.Healthy && a.Symptom != health.StoppedCounter:
		delete(h.clear, drain.Key)
		h.drainer.impose(drain, known, drain.Reason, failingLasts)
	case h.clear[drain.Key]+1 < clearRounds:
		h.clear[drain.Key]++
	default:
		release("it has been free of errors")
	}
}

// report warns of the ailing links, worst first, apart from those of which the drainer does.
func (h *linkHealth) report(report *status.Report) {
	round, warnings := h.latest.Load(), digest{what: "links with errors or alarms"}
	for i := 0; len(h.ailing) > 0 && i < len(round.Verdicts) && round.Verdicts[i].State != health.Healthy; i++ {
		ends := &round.Verdicts[i].Ends
		cable := status.CableOf(ends[0].Port, ends[1].Port)
		a, ails := h.ailing[cable]
		_, drained := h.drainer.set[drains.Key{Target: cable, Cause: drains.Failing}]
		if port := h.core.observer.Find(cable); ails && !drained && port != nil && port.Peer != nil {
			warnings.add(slog.LevelWarn, port, a.String())
		}
	}
	warnings.warn(report, status.ErrBadLink)
}
