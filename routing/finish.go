package routing

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/routing/internal/repair"
)

// job finishes the tables of one request. Its graph and all its tables have the hosts that are away in their seats.
type job struct {
	*Request
	graph    *graph.Graph
	previous *Tables
	// Either rule says how to compute the routes, or draft holds those that the engine has filled in.
	rule  *plan.Rule
	draft *Tables
	// exact is set by [Builder.Exact].
	exact bool
}

func (j *job) run(ctx context.Context) (tables *Tables, drift Drift, err error) {
	if j.draft != nil && j.draft.graph != j.graph {
		j.draft = &Tables{graph: j.graph, entries: repair.Copy(j.graph, j.draft.graph, j.draft.entries, false)}
	}
	switch {
	case j.previous == nil:
	case j.draft != nil:
		tables, err = j.repairFromDraft(ctx)
	default:
		tables, err = j.repairByRule(ctx)
	}
	if err == nil && tables == nil {
		tables, err = j.fresh(ctx, nil)
	} else if err == nil && j.Settle != 0 {
		return j.settle(ctx, tables)
	}
	return tables, Drift{}, err
}

// plan makes a Plan, and ends the life of any before it.
func (j *job) plan(ctx context.Context, in plan.Input) (*plan.Plan, error) {
	in.Graph, in.Arena = j.graph, new(memory.Arena)
	if j.Scratch != nil {
		in.Arena = &j.Scratch.arena
		in.Arena.Reset()
	}
	return plan.New(ctx, in)
}

// fresh computes routes from scratch. [plan.Input] tells what settling is for.
func (j *job) fresh(ctx context.Context, settling *plan.Memo) (*Tables, error) {
	if j.draft != nil {
		j.draft.routed = true
		return j.draft, nil
	}
	entries := memory.Prepare(j.graph.Size())
	p, err := j.plan(ctx, plan.Input{Rule: *j.rule, Settling: settling})
	if err != nil {
		return nil, err
	}
	tables := &Tables{graph: j.graph, entries: entries(), routed: true, rule: j.rule, memo: p.Memo, fits: p.Memo.Model != nil}
	return tables, p.Fill(ctx, tables.entries)
}

// repairByRule returns nil if the repair would close a credit loop.
func (j *job) repairByRule(ctx context.Context) (_ *Tables, err error) {
	previous := j.previous
	added := repair.Added(j.graph, previous.graph)
	in := plan.Input{Rule: *j.rule, Memo: previous.memo, Grown: len(added) > 0}
	if previous.rule == nil || !previous.rule.Equal(j.rule) {
		in.Memo, err = plan.Recall(ctx, previous.graph, previous.entries, *j.rule)
		if err != nil {
			return nil, err
		}
	} else if len(added) == 0 && j.graph.Same(previous.graph) {
		same := &Tables{graph: j.graph, entries: previous.entries, routed: true, rule: j.rule, memo: previous.memo}
		same.keptLoop, same.fits = previous.keptLoop, previous.fits
		same.survey.Store(previous.survey.Load())
		return same, nil
	}
	in.Rule.Kind = in.Memo.Kind
	p, err := j.plan(ctx, in)
	if err != nil {
		return nil, err
	}
	r, err := j.mend(ctx, p, added)
	if err != nil {
		return nil, err
	}
	if model := p.Memo.Model; model != nil && r.after.HostLoop == nil {
		fits, err := r.fit(ctx, model)
		if err == nil && !fits && (!r.addsNoLoop() || previous.fits && (r.changed || in.Memo == previous.memo)) {
			// The order or the backbone has changed, and the routes that were kept must follow.
			_, err = r.conform(ctx, model, p)
		}
		if err != nil {
			return nil, err
		}
	}
	if !r.addsNoLoop() && j.rule.Kind != plan.Shortest {
		return nil, nil
	}
	r.tables.rule, r.tables.memo = j.rule, p.Memo
	return r.finish(), nil
}

// revision holds tables that were made from others, and the surveys of both.
type revision struct {
	tables        *Tables
	before, after *flow.Survey
	changed       bool
}

// mend repairs the previous tables.
func (j *job) mend(ctx context.Context, guide repair.Guide, added []repair.Channel) (*revision, error) {
	g, previous := j.graph, j.previous
	var err error
	r := &revision{tables: &Tables{graph: g, entries: repair.Copy(g, previous.graph, previous.entries, previous.rule != nil), routed: true}}
	old := previous.known()
	if old.Serves(g) {
		r.before, err = flow.Damage(ctx, g, old)
		old.Survey = r.before
	} else {
		r.before, err = flow.Take(ctx, g, r.tables.entries)
	}
	if err != nil {
		return nil, err
	}
	r.changed, err = repair.Mend(ctx, g, r.tables.entries, r.before, added, guide)
	if err != nil {
		return nil, err
	}
	r.after = r.before
	if r.changed || r.before.Omitted != nil {
		r.after, err = flow.Retake(ctx, g, r.tables.entries, old)
	}
	if err == nil && r.after.AnyLoop != nil && previous.routed {
		r.before, err = previous.surveyed(ctx)
	}
	return r, err
}

// addsNoLoop reports whether the tables have only such credit loops as there were before.
func (r *revision) addsNoLoop() bool {
	return (r.after.HostLoop == nil || r.before.HostLoop != nil) && (r.after.AnyLoop == nil || r.before.AnyLoop != nil)
}

func (r *revision) closesSwitchLoop() bool { return !r.addsNoLoop() && r.after.HostLoop == nil }

// fit notes and reports whether the tables close no credit loop with the turns of a model.
func (r *revision) fit(ctx context.Context, model *plan.Model) (bool, error) {
	if r.after.AnyLoop != nil {
		return false, nil
	}
	turns := model.Turns()
	if r.after.AllTurns.Within(turns) {
		r.tables.fits = true
		return true, nil
	}
	cycle, err := r.tables.cycleWith(ctx, r.after, true, turns)
	r.tables.fits = cycle == nil
	return r.tables.fits, err
}

// conform has the routes keep to a model. See [repair.Conform].
func (r *revision) conform(ctx context.Context, model *plan.Model, guide repair.Guide) (disturbed int, err error) {
	t := r.tables
	disturbed, err = repair.Conform(ctx, t.graph, t.entries, model.Turns(), guide)
	if err == nil {
		r.after, err = flow.Take(ctx, t.graph, t.entries)
	}
	t.fits = err == nil && r.after.AnyLoop == nil
	return disturbed, err
}

func (r *revision) finish() *Tables {
	r.tables.keptLoop = r.after.HostLoop != nil && r.before.HostLoop != nil
	r.tables.survey.Store(r.after)
	return r.tables
}
