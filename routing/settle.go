package routing

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// Drift tells how far repairs have taken tables from those that routing from scratch gives. See [Request.Settle].
// It counts the routes of the hosts that are away too.
type Drift struct {
	// LIDs counts the LIDs whose routes still differ, and Entries the entries.
	LIDs, Entries int
	// Moved counts the LIDs that this request has given their fresh routes.
	Moved int
	// MaxLoad is the [Report.MaxRatedLoad] of the tables, and FreshMaxLoad that of the fresh ones.
	MaxLoad, FreshMaxLoad int64
	// Stuck says that nothing has moved, because a mix of the present and the fresh
	// routes could deadlock. Only routing from scratch then ends the drift.
	Stuck bool
}

// settle moves some LIDs of repaired tables to their fresh routes. A LID takes all of its
// entries at once, so no packet can circle, and the mix is checked for credit loops.
func (j *job) settle(ctx context.Context, tables *Tables) (*Tables, Drift, error) {
	g := j.graph
	fresh, err := j.fresh(ctx, tables.memo)
	if err != nil {
		return nil, Drift{}, err
	}
	var drift Drift
	drifting := driftingLIDs(g, tables, fresh)
	if j.Settle > 0 && drifting.Len() > 0 {
		moved, err := j.step(ctx, tables, fresh, nextToSettle(g, drifting, j.Settle))
		if err != nil {
			return nil, Drift{}, err
		}
		drift.Stuck = moved == nil
		if moved != nil {
			left := driftingLIDs(g, moved, fresh)
			drift.Moved, tables, drifting = drifting.Len()-left.Len(), moved, left
		}
	}
	drift.LIDs = drifting.Len()
	if drift.LIDs == 0 {
		tables.memo, tables.fits = fresh.memo, fresh.fits
	}
	row := flow.NewSet(g.Stride())
	for s := range int32(g.Len()) {
		kernel.Differ(row, g.Row(tables.entries, s), g.Row(fresh.entries, s))
		for i := range row {
			row[i] &= drifting[i]
		}
		drift.Entries += row.Len()
	}
	survey, err := tables.surveyed(ctx)
	if err != nil {
		return nil, Drift{}, err
	}
	freshSurvey, err := fresh.surveyedAfter(ctx, tables.known())
	if err != nil {
		return nil, Drift{}, err
	}
	drift.MaxLoad, drift.FreshMaxLoad = maxRatedLoad(g, survey), maxRatedLoad(g, freshSurvey)
	return tables, drift, nil
}

// driftingLIDs returns the LIDs whose routes differ from the fresh ones. It leaves out those that have
// no fresh routes, since an outside engine knows nothing of the hosts that are away.
func driftingLIDs(g *graph.Graph, tables, fresh *Tables) flow.Set {
	lids := flow.Differing(g, tables.entries, fresh.entries)
	for lid := range lids.All() {
		if owner := g.Owner[lid]; owner == graph.None || g.Row(fresh.entries, g.Ends[owner].Switch)[lid] == graph.NoPort {
			lids.Remove(lid)
		}
	}
	return lids
}

// nextToSettle picks at most limit LIDs. Those of one switch go together if they can:
// they mostly trade their cables among themselves, so the load stays even on the way.
func nextToSettle(g *graph.Graph, drifting flow.Set, limit int) (lids []int) {
	for s := range int32(g.Len()) {
		whole := len(lids)
		for _, end := range g.EndsOf(s) {
			for lid := int(end.LID); lid < int(end.LID)+int(end.LIDs); lid++ {
				if drifting.Has(int32(lid)) {
					lids = append(lids, lid)
				}
			}
		}
		if len(lids) > limit && whole > 0 {
			return lids[:whole]
		} else if len(lids) > limit {
			return lids[:limit]
		}
	}
	return lids
}

// step returns tables with the fresh routes to some LIDs, or nil if those could deadlock.
func (j *job) step(ctx context.Context, tables, fresh *Tables, lids []int) (_ *Tables, err error) {
	g := j.graph
	r := &revision{tables: &Tables{graph: g, entries: slices.Clone(tables.entries), routed: true, rule: j.rule}}
	for s := range int32(g.Len()) {
		to, from := g.Row(r.tables.entries, s), g.Row(fresh.entries, s)
		for _, lid := range lids {
			to[lid] = from[lid]
		}
	}
	r.before, err = tables.surveyed(ctx)
	if err == nil {
		r.after, err = flow.Retake(ctx, g, r.tables.entries, tables.known())
	}
	if err != nil {
		return nil, err
	}
	if fresh.fits {
		fits, err := r.fit(ctx, fresh.memo.Model)
		disturbed := 0
		if err == nil && !fits && (!r.addsNoLoop() || tables.fits) {
			// The fresh routes have another backbone. Routes that carry nothing between hosts can all follow it at once.
			disturbed, err = r.conform(ctx, fresh.memo.Model, newTablesGuide(fresh))
		}
		if err != nil || disturbed > j.Settle {
			return nil, err
		}
	}
	// Shortest routes and those of an outside engine may have such a loop by themselves, and then it is no reason to stop.
	if r.closesSwitchLoop() {
		own, err := fresh.surveyed(ctx)
		if err != nil || own.AnyLoop == nil {
			return nil, err
		}
	} else if !r.addsNoLoop() {
		return nil, nil
	}
	if fresh.memo != nil {
		r.tables.memo = tables.memo.Settled(fresh.memo, lids)
	}
	return r.finish(), nil
}
