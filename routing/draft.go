package routing

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/routing/internal/repair"
)

// repairFromDraft repairs with the rows of an engine that filled them itself. It returns nil if that would close a credit loop.
func (j *job) repairFromDraft(ctx context.Context) (*Tables, error) {
	added := repair.Added(j.graph, j.previous.graph)
	r, err := j.mend(ctx, newTablesGuide(j.draft), added)
	// The balancer follows routes to their ends, so none may circle.
	if err == nil && r.changed && !j.exact && r.after.Looping == 0 {
		r, err = j.balanceRepair(ctx, r, added)
	}
	if err != nil || r.after.HostLoop != nil && r.before.HostLoop == nil {
		return nil, err
	}
	return r.finish(), nil
}

// balanceRepair repeats a plain repair, and places the entries that it may change by load.
// Nothing is known of the engine's rules, so it returns the plain one unless the other proves better.
func (j *job) balanceRepair(ctx context.Context, plain *revision, added []repair.Channel) (*revision, error) {
	var p *plan.Plan
	for _, rule := range [...]plan.Rule{{Kind: plan.Ranked, TreeOnly: true}, {Kind: plan.Shortest}} {
		// If a rule does not suit the fabric, the next one may. If none does, the plain repair stands.
		p, _ = j.plan(ctx, plan.Input{Rule: rule})
		if p != nil {
			break
		}
	}
	if p == nil {
		return plain, ctx.Err()
	}
	balanced, err := j.mend(ctx, balancingGuide{newTablesGuide(j.draft), p}, added)
	if err != nil {
		return nil, err
	}
	lost := func(s *flow.Survey) int { return s.Unreachable + s.Unmanaged + s.Stranded }
	comparison := revision{before: plain.after, after: balanced.after}
	if lost(balanced.after) > lost(plain.after) || !comparison.addsNoLoop() || maxRatedLoad(j.graph, balanced.after) > maxRatedLoad(j.graph, plain.after) {
		return plain, nil
	}
	return balanced, nil
}

// balancingGuide offers finished tables to a repair, and has a Plan balance what it takes.
type balancingGuide struct {
	tablesGuide
	plan *plan.Plan
}

func (b balancingGuide) Balance(ctx context.Context, tables []byte, columns []plan.Column, load []int64) error {
	return b.plan.Balance(ctx, tables, columns, load)
}

// tablesGuide offers finished tables to a repair.
type tablesGuide struct {
	*Tables
	reader *flow.Reader
}

func newTablesGuide(t *Tables) tablesGuide { return tablesGuide{t, flow.NewReader(t.graph, t.entries)} }

func (d tablesGuide) Column(column []byte, lid int) { copy(column, d.reader.Column(lid)) }
func (tablesGuide) Moved(int) bool                  { return false }
func (tablesGuide) Loose(int, int32, byte) bool     { return false }

func (d tablesGuide) Balance(_ context.Context, tables []byte, columns []plan.Column, _ []int64) error {
	for _, c := range columns {
		d.graph.WriteColumn(c.Ports, tables, c.LID)
	}
	return nil
}
