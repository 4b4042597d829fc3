package plan

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
)

// choices returns the links among which a switch may choose, given its port and its distance, and the switches
// that are pinned for the destination. It returns nil if only the neighbour at port will do.
func (p *Plan) choices(s int32, port, distance byte, pinned []int32) []graph.Link {
	switch {
	case p.Rule.Kind == Shortest:
		return p.Graph.Links(s)
	case distance&kernel.Mark != 0:
		return p.order.down(s)
	case distance != kernel.Far && slices.Contains(pinned, s):
		return p.Memo.Model.guarded[s]
	case distance != kernel.Far:
		return p.order.up(s)
	}
	if escape := p.Memo.Model.escape; escape != nil && escape.place[p.Graph.Next(s, port)] < escape.place[s] {
		return escape.up(s)
	}
	return nil
}

// PortSet has a bit for each port of a switch.
type PortSet [4]uint64

// Choices is all the shortest routes that keep to a Model.
type Choices struct{ layer *layer }

// Choices measures the model's routes.
func (m *Model) Choices(ctx context.Context) (Choices, error) {
	p := &Plan{Input: Input{Graph: m.g, Rule: Rule{Kind: Ranked}, Arena: new(memory.Arena)}, Memo: &Memo{Model: m}, order: m.slope}
	if m.parent == nil {
		p.Rule.Kind = Rooted
	}
	l := &layer{Plan: p}
	return Choices{l}, l.measure(ctx)
}

// Ports returns the ports by which switch s may forward toward switch d. There are none if the two are one, or are not joined.
func (c Choices) Ports(s, d int32) (ports PortSet) {
	l, g := c.layer, c.layer.Graph
	reach, way := l.row(l.reach, d), l.row(l.way, d)[s]
	if way == graph.NoPort {
		return ports
	}
	add := func(link graph.Link) { ports[link.Port>>6] |= 1 << (link.Port & 63) }
	own, links := reach[s], l.choices(s, way, reach[s], l.pins[d].switches)
	for _, link := range links {
		next := reach[link.Peer]
		if own == kernel.Far || next == own-kernel.Hop || next == (own-kernel.Hop)|kernel.Mark {
			add(link)
		}
	}
	if links == nil {
		for _, link := range g.Links(s) {
			if link.Peer == g.Next(s, way) {
				add(link)
			}
		}
	}
	return ports
}
