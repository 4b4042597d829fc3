package routing

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

// Scratch is memory that one request after another can use. The zero value is ready.
type Scratch struct{}

// Builder holds tables while an engine fills them.
type Builder struct {
	tables   *Tables
	previous *Tables
}

// NewBuilder returns a Builder with no routes.
func NewBuilder(request *Request) (*Builder, error) {
	if request == nil || request.Fabric == nil {
		return nil, errors.New("routing: the request has no fabric")
	}
	g := graph.New(request.Fabric, request.Avoid)
	if g.Clash[0] != nil {
		return nil, fmt.Errorf("%w: %v and %v", ErrDuplicateLID, g.Clash[0], g.Clash[1])
	}
	t := &Tables{graph: g, entries: make([]byte, g.Len()*g.Stride()), routed: true}
	for i := range t.entries {
		t.entries[i] = graph.NoPort
	}
	return &Builder{tables: t, previous: request.Previous}, nil
}

// Row returns a switch's table.
func (b *Builder) Row(node *topology.Node) []byte { return b.tables.Row(node) }

// Finish keeps the previous entries that arrive, and returns the result.
func (b *Builder) Finish(ctx context.Context, engine string) (*Result, error) {
	g := b.tables.graph
	if b.previous != nil {
		tree := flow.NewTree(g)
		for lid, owner := range g.Owner {
			if owner == graph.None {
				continue
			}
			for s, node := range g.Switches {
				tree.Ports[s] = graph.NoPort
				if row := b.previous.Row(node); lid < len(row) {
					tree.Ports[s] = row[lid]
				}
			}
			tree.Resolve(&g.Ends[owner])
			for _, s := range tree.Order {
				g.Row(b.tables.entries, s)[lid] = tree.Ports[s]
			}
		}
	}
	return &Result{engine: engine, tables: b.tables}, ctx.Err()
}
