package sm

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Write is a Set that a manager would send.
type Write struct {
	Port      *topology.Port
	Attribute mad.AttributeID
	Modifier  uint32
}

// Preview is the outcome of a [DryRun].
type Preview struct {
	// Fabric and Tables show the subnet as it would be, and Engine names what routed it.
	Fabric *topology.Fabric
	Tables *routing.Tables
	Engine string
	// Writes is in order of port. It is empty if the subnet is as config wants it, with this port as master.
	Writes             []Write
	Problems, Warnings []Problem
}

// DryRun shows what a manager with this configuration would write if it became master
// now. It sends only Gets, takes no part in the election, and only reads the Store.
func DryRun(ctx context.Context, conn *umad.Conn, config Config) (*Preview, error) {
	m, err := New(conn, config)
	if err != nil {
		return nil, err
	}
	state, err := m.store.Load(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := decodeRecords(state)
	if err != nil {
		return nil, err
	}
	m.stored.Store(stored)
	preview := new(Preview)
	t := newTerm(ctx, m, 0)
	defer t.sa.Close()
	t.dry = func(write Write) { preview.Writes = append(preview.Writes, write) }
	if err := t.checkConnected(); err != nil {
		return nil, err
	}
	t.identifyPredecessor()
	if err := t.adopt(state); err != nil {
		return nil, err
	}
	p, err := t.runPass(ctx, &work{configure: true, doubt: true})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	preview.Fabric, preview.Tables, preview.Engine = p.fabric, t.routes.tables, t.routes.engine
	preview.Problems, preview.Warnings = slices.Concat(p.problems, p.keyProblems), p.warnings
	sortProblems(preview.Problems)
	sortProblems(preview.Warnings)
	slices.SortStableFunc(preview.Writes, func(a, b Write) int {
		return cmp.Or(nameOf(a.Port).compare(nameOf(b.Port)), cmp.Compare(a.Attribute, b.Attribute), cmp.Compare(a.Modifier, b.Modifier))
	})
	return preview, nil
}
