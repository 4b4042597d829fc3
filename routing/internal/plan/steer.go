package plan

import (
	"context"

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
}

// prepareSteering makes the templates. Then it has the switches that lie off a LID's own lane steer
// toward other lanes to the same switch, so that a flow which strays there disturbs one host only.
func (l *layer) prepareSteering(ctx context.Context) error {
	g := l.Graph
	first := make([]int32, g.Len()) // by top: a template, counted from 1
	for _, i := range l.Memo.HostOrder {
		l.findTemplates(&l.lanes[i], g.Ends[i].Switch, first)
	}
	room := l.Arena.Take(2 * g.Width() * len(l.templates))
	used := make([]int32, len(l.order.links))
	var queue []int32
	for length := range uint8(maxLane + 1) {
		for i := range l.templates {
			if t := &l.templates[i]; t.length == length {
				t.rise, t.ports = l.row(room, int32(2*i)), l.row(room, int32(2*i+1))
				queue = l.descend(t, used, queue[:0])
			}
		}
	}
	return parallel.Each(ctx, len(g.Sources), 16, func() func(int) {
		return func(k int) {
			d := g.Sources[k]
			for i := g.FirstEnd(d); i < g.FirstEnd(d+1); i++ {
				l.steer(l.row(l.way, d), &l.lanes[i], d)
			}
		}
	})
}

func (l *layer) findTemplates(lane *lane, s int32, first []int32) {
	var slots [maxLane]uint8
	for step := range lane.length {
		slots[step] = lane.slots[step]
		s = l.order.up(s)[slots[step]].Peer
		found := first[s]
		for found != 0 && (l.templates[found-1].slots != slots || l.templates[found-1].length != step+1) {
			found = l.templates[found-1].next
		}
		if found == 0 {
			l.templates = append(l.templates, template{top: s, length: step + 1, slots: slots, next: first[s]})
			found = int32(len(l.templates))
			first[s] = found
		}
		lane.templates[step] = found - 1
		l.templates[found-1].lanes++
	}
}

// descend fills a template by a search down from its top. A switch with several ways up takes the one
// that has served the fewest lanes, and of those the slot that the lanes themselves have at its level.
// used counts by index in the order's links.
func (l *layer) descend(t *template, used, queue []int32) []int32 {
	o := l.order
	memory.Fill(t.rise, notBelow)
	t.rise[t.top] = 0
	queue = append(queue, t.top)
	// Until a switch has been visited, ports holds the slot of its best link.
	for done := 0; done < len(queue); done++ {
		s := queue[done]
		rise, mirror := t.rise[s]+kernel.Hop, -1
		if step := int(t.length) - int(rise/kernel.Hop); step >= 0 {
			mirror = int(t.slots[step])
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
		t := &l.templates[lane.templates[length-1]]
		kernel.Steer(column, t.ports, t.rise, reach, kernel.Hop*length)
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
	for step, k := range lane.templates[:lane.length] {
		if t := &l.templates[k]; t.top == s || int(t.rise[s])+kernel.Hop*(step+1) == distance {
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
