package routing

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/routing/internal/repair"
)

// adopt finishes the tables of an engine that filled the rows itself.
func (b *Builder) adopt(ctx context.Context) (*Tables, error) {
	draft := b.drafted()
	draft.routed = true
	if b.request.Previous == nil {
		return draft, nil
	}
	tables, sound, err := b.repair(ctx, draftGuide{draft}, repair.Added(b.graph, b.request.Previous.graph))
	if err != nil || sound {
		return tables, err
	}
	return draft, nil
}

// draftGuide offers finished tables to a repair.
type draftGuide struct{ *Tables }

func (d draftGuide) Column(column []byte, lid int) { d.graph.ReadColumn(column, d.entries, lid) }
func (draftGuide) Moved(int) bool                  { return false }
func (draftGuide) Loose(int, int32, byte) bool     { return false }

func (d draftGuide) Balance(_ context.Context, tables []byte, columns []plan.Column, _ []int64) error {
	for _, c := range columns {
		d.graph.WriteColumn(c.Ports, tables, c.LID)
	}
	return nil
}

// compute makes the tables of a built-in engine.
func (b *Builder) compute(ctx context.Context, rule *plan.Rule) (*Tables, error) {
	in := plan.Input{Graph: b.graph, Rule: *rule, Arena: new(memory.Arena)}
	if b.request.Scratch != nil {
		in.Arena = &b.request.Scratch.arena
	}
	if b.request.Previous != nil {
		if tables, err := b.computeRepair(ctx, in); tables != nil || err != nil {
			return tables, err
		}
	}
	entries := memory.Prepare(b.graph.Size())
	for {
		if b.request.Scratch != nil {
			in.Arena.Reset()
		}
		p, err := plan.New(ctx, in)
		if err != nil {
			return nil, err
		}
		tables := &Tables{graph: b.graph, entries: entries(), routed: true, rule: rule, memo: p.Memo}
		if err := p.Fill(ctx, tables.entries); err != nil || !p.Risky() {
			return tables, err
		}
		if survey, err := tables.surveyed(ctx); err != nil || survey.CreditLoop == nil {
			return tables, err
		}
		in.Rule.Kind = plan.Rooted // which is never risky
	}
}

// computeRepair returns nil if the repair would close a credit loop.
func (b *Builder) computeRepair(ctx context.Context, in plan.Input) (_ *Tables, err error) {
	previous, rule := b.request.Previous, in.Rule
	added := repair.Added(b.graph, previous.graph)
	if previous.rule != nil && previous.rule.Equal(&rule) {
		if len(added) == 0 && b.graph.Same(previous.graph) {
			same := &Tables{graph: b.graph, entries: previous.entries, routed: true, rule: &rule, memo: previous.memo, keptLoop: previous.keptLoop}
			same.survey.Store(previous.survey.Load())
			return same, nil
		}
		in.Memo = previous.memo
	} else if in.Memo, err = plan.Recall(ctx, previous.graph, previous.entries, rule); err != nil {
		return nil, err
	}
	in.Rule.Kind, in.Grown = in.Memo.Kind, len(added) > 0
	if b.request.Scratch != nil {
		in.Arena.Reset()
	}
	p, err := plan.New(ctx, in)
	if err != nil {
		return nil, err
	}
	tables, sound, err := b.repair(ctx, p, added)
	if err != nil || !sound && rule.Kind != plan.Shortest {
		return nil, err
	}
	tables.rule, tables.memo = &rule, p.Memo
	return tables, nil
}

// repair mends the previous tables. They are sound unless they have a credit loop where there was none.
func (b *Builder) repair(ctx context.Context, guide repair.Guide, added []repair.Channel) (tables *Tables, sound bool, err error) {
	g, previous := b.graph, b.request.Previous
	tables = &Tables{graph: g, entries: repair.Copy(g, previous.graph, previous.entries), routed: true}
	before, err := tables.surveyed(ctx)
	if err != nil {
		return nil, false, err
	}
	changed, err := repair.Mend(ctx, g, tables.entries, before, added, guide)
	if err != nil {
		return nil, false, err
	}
	if changed {
		tables.survey.Store(nil)
	}
	after, err := tables.surveyed(ctx)
	if err != nil || after.CreditLoop == nil {
		return tables, true, err
	}
	if previous.routed {
		if before, err = previous.surveyed(ctx); err != nil {
			return nil, false, err
		}
	}
	tables.keptLoop = before.CreditLoop != nil
	return tables, tables.keptLoop, nil
}
