package routing

import (
	"context"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/topology"
)

// Tables holds the linear forwarding tables of all switches of a Fabric.
// Those of a [Result] never change, so any number of goroutines may read them.
type Tables struct {
	graph   *graph.Graph
	entries []byte
	// routed says that a Builder made the tables, so that they never change.
	routed bool
	// survey is kept for routed tables only.
	survey atomic.Pointer[flow.Survey]

	// vacant is the seats of the hosts that are away, and seated the tables that have routes
	// from and to those too, or nil if there are none. Repairs work on the seated tables.
	vacant []graph.Seat
	seated *Tables

	// hierarchy is kept for routed tables only.
	hierarchy atomic.Pointer[Hierarchy]

	// keptLoop says that their credit loop was there before the repair that made them.
	keptLoop bool
	// fits says that they close no credit loop with the turns of the memo's Model.
	fits bool
	// rule and memo are nil unless the tables were routed by a [Rule].
	rule *plan.Rule
	memo *plan.Memo
}

// NewTables returns tables for fabric that have no routes. Fill them by copying into
// each [Tables.Row], for instance what was read back from the switches.
// They show the cables and LIDs as they are now, so do not change fabric afterwards.
func NewTables(fabric *topology.Fabric) *Tables {
	return blankTables(graph.New(fabric, graph.Avoided{}))
}

func blankTables(g *graph.Graph) *Tables {
	t := &Tables{graph: g, entries: memory.New(g.Size())}
	memory.Fill(t.entries, graph.NoPort)
	return t
}

// surveyed follows every route, or remembers having done so.
func (t *Tables) surveyed(ctx context.Context) (*flow.Survey, error) {
	return t.surveyedAfter(ctx, flow.Surveyed{})
}

// surveyedAfter is surveyed for tables that may differ little from old ones.
func (t *Tables) surveyedAfter(ctx context.Context, old flow.Surveyed) (*flow.Survey, error) {
	if survey := t.survey.Load(); survey != nil {
		return survey, nil
	}
	survey, err := flow.Retake(ctx, t.graph, t.entries, old)
	if err == nil && t.routed {
		t.survey.Store(survey)
	}
	return survey, err
}

// known returns the tables with their survey, which is nil if none has been taken.
func (t *Tables) known() flow.Surveyed {
	return flow.Surveyed{Graph: t.graph, Tables: t.entries, Survey: t.survey.Load()}
}

// cycleWith looks for a credit loop in the turns of the routes together with others. It
// takes only the routes between hosts, unless all is set.
func (t *Tables) cycleWith(ctx context.Context, survey *flow.Survey, all bool, extra *flow.Turns) ([]int, error) {
	own := survey.HostTurns
	if all {
		own = survey.AllTurns
	}
	cycle := flow.NewTurns(t.graph).Unite(own).Unite(extra).Cycle()
	if cycle == nil || !survey.Stale {
		return cycle, nil
	}
	exact, err := flow.Take(ctx, t.graph, t.entries)
	if err != nil {
		return nil, err
	}
	return t.cycleWith(ctx, exact, all, extra)
}

// Fabric returns the fabric that the tables belong to.
func (t *Tables) Fabric() *topology.Fabric { return t.graph.Fabric }

// TopLID returns the highest LID of a switch or of a port that is cabled to one.
func (t *Tables) TopLID() mad.LID { return t.graph.Top }

// Row returns the table of a switch: the way out for each LID, or [mad.NoPort]. It is padded to
// whole blocks. It is nil for other nodes. A node of another Fabric is matched by its GUID.
// Write only to the rows of tables that came from [NewTables].
func (t *Tables) Row(node *topology.Node) []byte {
	if i := node.Index(); i < len(t.graph.Index) {
		if s := t.graph.Index[i]; s != graph.None && t.graph.Switches[s] == node {
			return t.graph.Row(t.entries, s)
		}
	}
	return t.RowByGUID(node.GUID())
}

// RowByGUID is [Tables.Row] for the switch with the given node GUID. Nil Tables have no rows.
func (t *Tables) RowByGUID(guid mad.GUID) []byte {
	if t != nil {
		if s := t.graph.Number(guid); s != graph.None {
			return t.graph.Row(t.entries, s)
		}
	}
	return nil
}

// Port returns the port by which a switch forwards lid, or [mad.NoPort].
func (t *Tables) Port(node *topology.Node, lid mad.LID) mad.PortNumber {
	if row := t.Row(node); int(lid) < len(row) {
		return mad.PortNumber(row[lid])
	}
	return mad.NoPort
}
