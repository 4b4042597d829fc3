package plan

import (
	"math"

	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
)

const (
	// notBelow is the rise of a switch that cannot climb to a template's top. It matches no distance.
	notBelow = 255
	// listShare is the inverse of the share of the switches up to which a list beats the kernel.
	listShare = 24
)

// template is the ways up to one switch, for the main paths that climb to it through the same slots.
// The last link leads to the top in any case, so for that slots holds only which of the parallel cables it is.
type template struct {
	top       int32
	length    uint8
	slots     [maxPathLinks]uint8
	pathCount int32
	// next is another template of the same top, counted from 1.
	next int32
	// rise holds each switch's distance up to the top, and ports the port that leads there.
	rise, ports []byte
	// few replaces those two if the top has few switches below it. The nearest come first.
	few []step
}

type step struct {
	s          int32
	rise, port byte
}

func (l *layer) makeTemplates() {
	g := l.Graph
	// first holds one template of each top, counted from 1.
	first := make([]int32, g.Len())
	l.templates = make([]template, 0, g.Len())
	for _, i := range l.Memo.HostOrder {
		l.findTemplates(&l.paths[i], g.Ends[i].Switch, first)
	}
	c := &subtree{layer: l, used: make([]int32, len(l.order.links)), slot: make([]uint8, g.Len()), best: make([]int64, g.Len()), ports: make([]byte, g.Width())}
	for _, top := range l.order.fromLeaves {
		if first[top] == 0 {
			continue
		}
		c.search(top)
		for k := first[top]; k != 0; k = l.templates[k-1].next {
			c.fill(&l.templates[k-1])
		}
		c.finish()
	}
}

func (l *layer) findTemplates(path *mainPath, s int32, first []int32) {
	var slots [maxPathLinks]uint8
	for k := range path.length {
		link := l.order.up(s)[path.slots[k]]
		s, slots[k] = link.Peer, link.Slot
		found := first[s]
		for found != 0 && (l.templates[found-1].slots != slots || l.templates[found-1].length != k+1) {
			found = l.templates[found-1].next
		}
		if found == 0 {
			l.templates = append(l.templates, template{top: s, length: k + 1, slots: slots, next: first[s]})
			found = int32(len(l.templates))
			first[s] = found
		}
		path.templates[k] = found - 1
		l.templates[found-1].pathCount++
		slots[k] = path.slots[k]
	}
}

// subtree holds the switches below one top switch at a time, while the templates of that top are made.
type subtree struct {
	*layer
	// used counts, for each of the order's links, the main paths that it has served.
	used []int32
	// members lists the top, and then the others by their distance from it.
	members     []int32
	rise, ports []byte
	// slot holds the first way up that the search found for each switch.
	slot []uint8
	// While fill compares the ways up of a switch, best holds the least use and the index in others of that way.
	best []int64
	// others lists every way up of the switches that have several.
	others []fork
	// forks lists those switches.
	forks []int32
	steps []step
}

// fork is one of several ways up from a switch.
type fork struct {
	// link is an index in the order's links.
	s, link int32
	// below is the number of hops from s to the top, or maxPathLinks+1 if it is more.
	// key is what a template's slots hold for that level if its main paths take this way.
	below, key uint8
}

func (c *subtree) addFork(s int32, slot, rise uint8) {
	way := fork{s: s, link: c.order.first[s] + int32(slot), below: min(rise/kernel.Hop, maxPathLinks+1), key: slot}
	if way.below == 1 {
		way.key = c.order.links[way.link].Slot
	}
	c.others = append(c.others, way)
}

func (c *subtree) search(top int32) {
	if c.rise == nil {
		c.rise = c.Arena.Take(c.Graph.Width())
		memory.Fill(c.rise, notBelow)
	}
	// The lowest bit of a rise notes, until the search ends, that the switch is in forks.
	rises, members := c.rise, append(c.members[:0], top)
	rises[top], c.others, c.forks = 0, c.others[:0], c.forks[:0]
	for done := 0; done < len(members); done++ {
		rise := rises[members[done]]&^1 + kernel.Hop
		if rise == kernel.Far {
			break
		}
		for _, link := range c.order.down(members[done]) {
			switch s := link.Peer; rises[s] {
			case notBelow:
				rises[s], c.slot[s], c.ports[s], members = rise, link.Slot, link.PeerPort, append(members, s)
			case rise:
				rises[s], c.forks = rise|1, append(c.forks, s)
				c.addFork(s, c.slot[s], rise)
				fallthrough
			case rise | 1:
				c.addFork(s, link.Slot, rise)
			}
		}
	}
	for _, s := range c.forks {
		rises[s] &^= 1
	}
	c.members = members
}

func (c *subtree) isFew() bool { return len(c.members) <= c.Graph.Width()/listShare }

// fill has each switch with several ways up take the one that has served
// the fewest main paths. It favours the way that t's own main paths take at its level, so that switches act alike.
func (c *subtree) fill(t *template) {
	// own holds, for each number of hops below the top, the key of the way that t's main paths take. No key is -1.
	own := [8]int32{-1, -1, -1, -1, -1, -1, -1, -1}
	for k := range t.length {
		own[t.length-k] = int32(t.slots[k])
	}
	best, uses, others, count := c.best, c.used, c.others, t.pathCount
	for _, s := range c.forks {
		best[s] = math.MaxInt64
	}
	for i, way := range others {
		used := uses[way.link]
		favoured := used - int32(uint32(used)/64) - count
		if own[way.below%8] == int32(way.key) {
			used = favoured
		}
		// Packing the index beside the use spares a branch that would often be mispredicted.
		best[way.s] = min(best[way.s], int64(used)<<32|int64(i))
	}
	for _, s := range c.forks {
		link := others[uint32(best[s])].link
		c.ports[s] = c.order.links[link].Port
		uses[link] += count
	}
	if !c.isFew() {
		t.rise, t.ports = c.rise, c.ports
		// The next template of this top starts from the same ports.
		c.ports = c.Arena.Take(len(t.ports))
		copy(c.ports, t.ports)
		return
	}
	if cap(c.steps) < len(c.members) {
		c.steps = make([]step, 0, c.Graph.Width())
	}
	for _, s := range c.members[1:] {
		c.steps = append(c.steps, step{s, c.rise[s], c.ports[s]})
	}
	t.few, c.steps = c.steps, c.steps[len(c.steps):]
}

// finish leaves rise to the templates, or else clears it for the next top.
func (c *subtree) finish() {
	if !c.isFew() {
		c.rise = nil
		return
	}
	for _, s := range c.members {
		c.rise[s] = notBelow
	}
}
