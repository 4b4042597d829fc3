package plan

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// prepareSteering makes the templates. Then it has the switches that lie off a LID's own main path steer
// toward other main paths to the same switch, so that a flow which ends up there disturbs one host only.
func (l *layer) prepareSteering(ctx context.Context) error {
	g := l.Graph
	l.makeTemplates()
	return parallel.Each(ctx, len(g.Sources), 16, func() func(int) {
		return func(k int) {
			d := g.Sources[k]
			for i := g.FirstEnd(d); i < g.FirstEnd(d+1); i++ {
				l.steer(l.row(l.way, d), &l.paths[i], d)
			}
		}
	})
}

// steer turns a column of routes to switch d toward a main path, wherever that is as short.
func (l *layer) steer(column []byte, path *mainPath, d int32) {
	reach, pins := l.row(l.reach, d), &l.pins[d]
	var pinned []byte
	for _, s := range pins.switches {
		pinned = append(pinned, column[s])
	}
	for length := path.length; length > 0 && !pins.detour; length-- {
		t, rest := &l.templates[path.templates[length-1]], kernel.Hop*length
		if t.rise != nil {
			kernel.Steer(column, t.ports, t.rise, reach, rest)
		}
		for _, step := range t.few {
			if int(step.rise)+int(rest) == int(reach[step.s]) {
				column[step.s] = step.port
			}
		}
	}
	for i, s := range pins.switches {
		column[s] = pinned[i]
	}
	s := d
	for _, slot := range path.slots[:path.length] {
		link := l.order.up(s)[slot]
		s, column[link.Peer] = link.Peer, link.PeerPort
	}
}

// steered reports whether switch s sends the LID of end i toward its main path.
func (l *layer) steered(i, s int32) bool {
	path := &l.paths[i]
	distance := int(l.row(l.reach, l.Graph.Ends[i].Switch)[s])
	for length := int(path.length); length > 0; length-- {
		t, rise := &l.templates[path.templates[length-1]], distance-kernel.Hop*length
		if t.top == s || t.rise != nil && int(t.rise[s]) == rise {
			return true
		}
		if len(t.few) > 0 && rise > 0 && rise <= int(t.few[len(t.few)-1].rise) &&
			slices.ContainsFunc(t.few, func(step step) bool { return step.s == s && int(step.rise) == rise }) {
			return true
		}
	}
	return false
}

// Column writes every switch's entry for a LID, before any balancing. It has the graph's Width.
func (p *Plan) Column(column []byte, lid int) {
	if p.Graph.Owner[lid] == graph.None {
		memory.Fill(column, graph.NoPort)
		return
	}
	l, i := p.find(lid)
	end := &p.Graph.Ends[i]
	copy(column, l.row(l.way, end.Switch))
	if !p.regular && end.Host {
		// Those that cannot join the LID's own main path should not all fall into the same other one.
		first, count := p.Graph.FirstEnd(end.Switch), len(p.Graph.EndsOf(end.Switch))
		const scatter = 0x9e3779b1
		l.steer(column, &l.paths[first+int(uint32(i)*scatter>>16)%count], end.Switch)
	}
	l.steer(column, &l.paths[i], end.Switch)
	column[end.Switch] = end.Exit
}
