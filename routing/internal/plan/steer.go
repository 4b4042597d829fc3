package plan

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// notBelow is the rise of a switch that cannot climb to a template's top. It matches no distance.
const notBelow = 255

// template is the ways up to one switch, for the lanes that climb to it through the same slots.
type template struct {
	top    int32
	length uint8
	slots  [maxLane]uint8
	lanes  int32
	next   int32 // another template of the same top, counted from 1
	// By switch: the distance up to the top, and the port that leads there.
	rise, ports []byte
	// few replaces those two if the top has few switches below it.
	few []step
}

type step struct {
	s          int32
	rise, port byte
}

// fewSteps is the inverse of the share of the switches up to which a list beats the kernel.
const fewSteps = 24

// prepareSteering makes the templates. Then it has the switches that lie off a LID's own lane steer
// toward other lanes to the same switch, so that a flow which strays there disturbs one host only.
func (l *layer) prepareSteering(ctx context.Context) error {
	g := l.Graph
	first := make([]int32, g.Len()) // by top: a template, counted from 1
	for _, i := range l.Memo.HostOrder {
		l.findTemplates(&l.lanes[i], g.Ends[i].Switch, first)
	}
	l.fillTemplates()
	return parallel.Each(ctx, len(g.Sources), 16, func() func(int) {
		return func(k int) {
			d := g.Sources[k]
			for i := g.FirstEnd(d); i < g.FirstEnd(d+1); i++ {
				l.steer(l.row(l.way, d), &l.lanes[i], d)
			}
		}
	})
}

func (l *layer) fillTemplates() {
	width := l.Graph.Width()
	used := make([]int32, len(l.order.links))
	var (
		queue       []int32
		steps       []step
		rise, ports []byte
	)
	for length := range uint8(maxLane + 1) {
		for i := range l.templates {
			t := &l.templates[i]
			if t.length != length {
				continue
			}
			if rise == nil {
				rise, ports = l.Arena.Take(width), l.Arena.Take(width)
				memory.Fill(rise, notBelow)
			}
			t.rise, t.ports = rise, ports
			if queue = l.descend(t, used, queue[:0]); len(queue) > width/fewSteps {
				rise = nil
				continue
			}
			first := len(steps)
			for _, s := range queue {
				steps, rise[s] = append(steps, step{s, rise[s], ports[s]}), notBelow
			}
			t.few, t.rise, t.ports = steps[first+1:], nil, nil
		}
	}
}

func (l *layer) findTemplates(lane *lane, s int32, first []int32) {
	var slots [maxLane]uint8
	for k := range lane.length {
		slots[k] = lane.slots[k]
		s = l.order.up(s)[slots[k]].Peer
		found := first[s]
		for found != 0 && (l.templates[found-1].slots != slots || l.templates[found-1].length != k+1) {
			found = l.templates[found-1].next
		}
		if found == 0 {
			l.templates = append(l.templates, template{top: s, length: k + 1, slots: slots, next: first[s]})
			found = int32(len(l.templates))
			first[s] = found
		}
		lane.templates[k] = found - 1
		l.templates[found-1].lanes++
	}
}

// descend fills a template by a search down from its top. A switch with several ways up takes the one
// that has served the fewest lanes, and of those the slot that the lanes themselves have at its level.
// used counts by index in the order's links.
func (l *layer) descend(t *template, used, queue []int32) []int32 {
	o := l.order
	t.rise[t.top] = 0
	queue = append(queue, t.top)
	// Until a switch has been visited, ports holds the slot of its best link.
	for done := 0; done < len(queue); done++ {
		s := queue[done]
		rise, mirror := t.rise[s]+kernel.Hop, -1
		if k := int(t.length) - int(rise/kernel.Hop); k >= 0 {
			mirror = int(t.slots[k])
		}
		if done > 0 {
			at := o.first[s] + int32(t.ports[s])
			t.ports[s], used[at] = o.links[at].Port, used[at]+t.lanes
		}
		if rise >= kernel.Far {
			continue
		}
		for _, link := range o.down(s) {
			switch below := link.Peer; t.rise[below] {
			case notBelow:
				t.rise[below], t.ports[below], queue = rise, link.Slot, append(queue, below)
			case rise:
				own, rival := used[o.first[below]+int32(link.Slot)], used[o.first[below]+int32(t.ports[below])]
				if own < rival || own == rival && int(link.Slot) == mirror {
					t.ports[below] = link.Slot
				}
			}
		}
	}
	return queue
}

// steer turns a column of routes to switch d toward a lane, wherever that is as short.
func (l *layer) steer(column []byte, lane *lane, d int32) {
	reach := l.row(l.reach, d)
	for length := lane.length; length > 0; length-- {
		t, rest := &l.templates[lane.templates[length-1]], kernel.Hop*length
		if t.rise != nil {
			kernel.Steer(column, t.ports, t.rise, reach, rest)
		}
		for _, step := range t.few {
			if int(step.rise)+int(rest) == int(reach[step.s]) {
				column[step.s] = step.port
			}
		}
	}
	s := d
	for _, slot := range lane.slots[:lane.length] {
		link := l.order.up(s)[slot]
		s, column[link.Peer] = link.Peer, link.PeerPort
	}
}

// steered reports whether switch s sends the LID of end i toward its lane.
func (l *layer) steered(i, s int32) bool {
	lane := &l.lanes[i]
	distance := int(l.row(l.reach, l.Graph.Ends[i].Switch)[s])
	for length := int(lane.length); length > 0; length-- {
		t, rise := &l.templates[lane.templates[length-1]], distance-kernel.Hop*length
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
	l.steer(column, &l.lanes[i], end.Switch)
	column[end.Switch] = end.Exit
}
