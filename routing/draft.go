package routing

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/routing/internal/repair"
)

// repairFromDraft repairs with the rows of an engine that filled them itself. It returns nil if that would close a credit loop.
func (j *job) repairFromDraft(ctx context.Context) (*Tables, error) {
	r, err := j.mend(ctx, newTablesGuide(j.draft), repair.Added(j.graph, j.previous.graph))
	if err != nil || r.after.HostLoop != nil && r.before.HostLoop == nil {
		return nil, err
	}
	return r.finish(), nil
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
