package plan

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// Tables returns balanced flat tables.
func (p *Plan) Tables(ctx context.Context) ([]byte, error) {
	g := p.Graph
	width := g.Width()
	var balanced [][]byte // by LID
	if !p.tree || p.Rule.Kind == Rooted || p.Risky() || !p.order.regular(g) {
		balanced = make([][]byte, g.Stride())
		for _, l := range p.layers {
			if err := l.balanceAll(ctx, balanced); err != nil {
				return nil, err
			}
		}
	}
	tables := memory.New(g.Size())
	return tables, parallel.Each(ctx, g.Stride()/graph.Block, 4, func() func(int) {
		columns := p.Arena.Take(graph.Block * width)
		return func(block int) {
			first := block * graph.Block
			for i := range graph.Block {
				if column := columns[i*width:][:width]; balanced != nil && balanced[first+i] != nil {
					copy(column, balanced[first+i])
				} else {
					p.Column(column, first+i)
				}
			}
			if width > 0 {
				kernel.Transpose(tables[first:], g.Stride(), columns, width, graph.Block, width)
			}
		}
	})
}

// balanceAll makes the columns of the layer's hosts, balances them, and files them by LID.
func (l *layer) balanceAll(ctx context.Context, byLID [][]byte) error {
	g := l.Graph
	columns := make([]Column, 0, len(l.Memo.HostOrder))
	for _, i := range l.Memo.HostOrder {
		if int(g.Ends[i].LIDs) > l.offset {
			columns = append(columns, Column{LID: l.lid(i)})
		}
	}
	room := l.Arena.Take(len(columns) * g.Width())
	var parts []*balancer
	err := parallel.Each(ctx, len(columns), 64, func() func(int) {
		b := newBalancer(l.Plan)
		parts = append(parts, b)
		return func(k int) {
			c := &columns[k]
			c.Ports = l.row(room, int32(k))
			byLID[c.LID] = c.Ports
			l.Column(c.Ports, c.LID)
			b.carry(c.Ports, 1)
		}
	})
	if err != nil {
		return err
	}
	for _, part := range parts[1:] {
		for i := range part.channels {
			parts[0].channels[i].load += part.channels[i].load
		}
	}
	parts[0].turn = l.offset
	return parts[0].run(ctx, columns)
}

// Column is the entries of all switches for one LID. They must hold no forwarding loop.
type Column struct {
	LID   int
	Ports []byte
	// Free says by switch which entries may change. If it is nil, all may.
	Free []bool
	// Loose frees every entry that is not steered toward the LID's lane.
	Loose bool
	// Before is the column that Ports replaces, with graph.NoPort for the routes that did not arrive.
	Before []byte
}

// Balance evens out the load by changing the free entries of some hosts' columns.
// load is by channel, for all hosts, and counts each of these columns as it was before.
func (p *Plan) Balance(ctx context.Context, columns []Column, load []int64) error {
	b := newBalancer(p)
	for i := range b.channels {
		b.channels[i].load = int32(load[i])
	}
	for _, c := range columns {
		b.carry(c.Before, -1)
		b.carry(c.Ports, 1)
	}
	return b.run(ctx, columns)
}

// Loose reports whether a LID could go by a port of s, and has no lane that decides whether it does.
func (p *Plan) Loose(lid int, s int32, port byte) bool {
	l, i := p.find(lid)
	end := &p.Graph.Ends[i]
	reach := p.row(l.reach, end.Switch)
	if !end.Host || reach[p.Graph.Next(s, port)]|kernel.Mark >= reach[s] || l.steered(i, s) {
		return false
	}
	// Under the ranks of a tree, a switch that has no hosts and is off the lane carries next to nothing.
	return p.Graph.Hosts[s] > 0 || l.lanes[i].length == 0 || p.Rule.Kind == Rooted
}
