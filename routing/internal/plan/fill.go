package plan

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// Fill writes balanced routes to the flat tables.
func (p *Plan) Fill(ctx context.Context, tables []byte) error {
	g := p.Graph
	width := g.Width()
	// balanced holds the finished column of each LID that has one.
	var balanced [][]byte
	if !p.regular || p.layers[0].valleys {
		balanced = make([][]byte, g.Stride())
		for _, l := range p.layers {
			if err := l.balanceAll(ctx, balanced); err != nil {
				return err
			}
		}
	}
	return parallel.Each(ctx, g.Stride()/graph.Block, 4, func() func(int) {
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
	if l.room == nil {
		l.room = l.Arena.Prepare(len(columns) * g.Width())
	}
	room := l.room()
	l.addTransit(columns)
	var trackers []*flow.Tracker
	err := parallel.Each(ctx, len(columns), 64, func() func(int) {
		tracker := flow.NewTracker(g)
		trackers = append(trackers, tracker)
		return func(k int) {
			c := &columns[k]
			c.Ports = l.row(room, int32(k))
			byLID[c.LID] = c.Ports
			l.Column(c.Ports, c.LID)
			tracker.Carry(c.Ports, 1, c.Transit)
		}
	})
	if err != nil {
		return err
	}
	loads := make([][]int64, len(trackers))
	for i, tracker := range trackers {
		loads[i] = tracker.Load()
	}
	// The order in which a tracker lists switches depends on what it has seen, so the balancer needs a new one.
	b := newBalancer(l.Plan, nil, loads...)
	b.rotation = l.offset
	return b.run(ctx, columns)
}

// Column is the entries of all switches for one LID, padded to the graph's Width. They must hold no forwarding loop.
type Column struct {
	LID   int
	Ports []byte
	// Free says for each switch which entries may change. If it is nil, all may.
	Free []bool
	// Loose frees every entry that is not steered toward the LID's main path.
	Loose bool
	// Before is the column that Ports replaces, with graph.NoPort for the routes that did not arrive.
	// It is nil if the load does not count it.
	Before []byte
	// Transit holds at least the switches that forward the flows of others. It is nil unless the tables are large.
	Transit flow.Set
}

// addTransit gives each column of large tables an empty Transit.
func (p *Plan) addTransit(columns []Column) {
	if !p.isLarge() {
		return
	}
	words := len(flow.NewSet(p.Graph.Len()))
	room := make(flow.Set, words*len(columns))
	for i := range columns {
		columns[i].Transit = room[i*words:][:words]
	}
}

// Balance evens out the load by changing the free entries of some hosts' columns.
// load holds the routes to all hosts on each channel, and counts each of these columns as it was before.
// It writes the columns to the flat tables.
func (p *Plan) Balance(ctx context.Context, tables []byte, columns []Column, load []int64) error {
	tracker := flow.NewTracker(p.Graph)
	for _, c := range columns {
		if c.Before != nil {
			tracker.Carry(c.Before, -1, nil)
		}
	}
	p.addTransit(columns)
	for _, c := range columns {
		tracker.Carry(c.Ports, 1, c.Transit)
	}
	b := newBalancer(p, tracker, load, tracker.Load())
	if err := b.run(ctx, columns); err != nil {
		return err
	}
	p.write(tables, columns)
	if !p.Grown {
		return nil
	}
	return b.relieve(ctx, tables)
}

func (p *Plan) write(tables []byte, columns []Column) {
	for _, c := range columns {
		if c.Free == nil || c.Loose {
			p.Graph.WriteColumn(c.Ports, tables, c.LID)
			continue
		}
		// Each entry of a column lies in another cache line, and few are free.
		for s, free := range c.Free {
			if free {
				p.Graph.Row(tables, int32(s))[c.LID] = c.Ports[s]
			}
		}
	}
}

// relieve lets any flow leave the few channels that are furthest over their share. Repairs that
// may move only what broke leave such channels behind, and added cables make room to undo that.
func (b *balancer) relieve(ctx context.Context, tables []byte) error {
	const few = 4
	g, pathLoad := b.Graph, int32(len(b.Memo.HostOrder))
	hot := b.setLimits(b.fairShares(pathLoad/4, pathLoad/4), pathLoad+pathLoad/4)
	slices.SortStableFunc(hot, func(x, y egress) int { return int(b.out(y.s, y.port).rated() - b.out(x.s, x.port).rated()) })
	hot = hot[:min(len(hot), few)]
	var columns []Column
	for lid, owner := range g.Owner {
		uses := func(e egress) bool { return g.Row(tables, e.s)[lid] == e.port }
		if owner != graph.None && g.Ends[owner].Host && slices.ContainsFunc(hot, uses) {
			columns = append(columns, Column{LID: lid, Ports: make([]byte, g.Width())})
			g.ReadColumn(columns[len(columns)-1].Ports, tables, lid)
		}
	}
	if len(columns) == 0 {
		return nil
	}
	b.stage, b.ceiling = anyFlow, 0
	err := b.pass(ctx, columns, b.fairShares(pathLoad/mainSlack, pathLoad/offPathSlack), pathLoad+pathLoad/mainSlack)
	b.write(tables, columns)
	return err
}

// Loose reports whether a LID could go by a port of s, and has no main path that decides whether it does.
func (p *Plan) Loose(lid int, s int32, port byte) bool {
	l, i := p.find(lid)
	end := &p.Graph.Ends[i]
	reach := p.row(l.reach, end.Switch)
	if !end.Host || reach[p.Graph.Next(s, port)]|kernel.Mark >= reach[s] || l.steered(i, s) {
		return false
	}
	// Under the ranks of a tree, a switch that has no hosts and is off the main path carries next to nothing.
	return p.Graph.Hosts[s] > 0 || l.paths[i].length == 0 || p.Rule.Kind == Rooted
}
