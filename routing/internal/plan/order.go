package plan

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// order gives every cable an upper and a lower end.
type order struct {
	// fromTop lists the switches, the highest first.
	fromTop []int32
	// place holds each switch's index in fromTop.
	place []int32

	// links holds each switch's links: from first on those that go up, and from split on those that go down.
	links        []graph.Link
	first, split []int32

	// The rest is set by arrangeTree.
	// fromLeaves lists the switches subtree by subtree, each after those below it.
	fromLeaves []int32
	// plane holds the first top switch above each switch.
	plane []int32
	// height holds the length of each switch's longest way down.
	height []int32
}

// places returns each switch's index in a list of all switches.
func places(switches []int32) []int32 {
	place := make([]int32, len(switches))
	for i, s := range switches {
		place[s] = int32(i)
	}
	return place
}

// newOrder files the links of each switch. If rises is not nil, only the links for which it holds go up.
func newOrder(g *graph.Graph, fromTop []int32, rises func(s, peer int32) bool) *order {
	n := len(fromTop)
	o := &order{fromTop: fromTop, place: places(fromTop), first: make([]int32, n+1), split: make([]int32, n)}
	o.links = make([]graph.Link, 0, g.LinkCount())
	var down []graph.Link
	for s := range int32(n) {
		down = down[:0]
		for _, link := range g.Links(s) {
			if o.place[link.Peer] < o.place[s] && (rises == nil || rises(s, link.Peer)) {
				o.links = append(o.links, link)
			} else {
				down = append(down, link)
			}
		}
		o.split[s] = int32(len(o.links))
		o.links = append(o.links, down...)
		o.first[s+1] = int32(len(o.links))
	}
	return o
}

func (o *order) up(s int32) []graph.Link   { return o.links[o.first[s]:o.split[s]] }
func (o *order) down(s int32) []graph.Link { return o.links[o.split[s]:o.first[s+1]] }

// byRank returns the switches from the highest rank to the lowest.
func byRank(ranks []int32) []int32 {
	if len(ranks) == 0 {
		return nil
	}
	levels := make([][]int32, slices.Max(ranks)+1)
	for s, rank := range ranks {
		levels[rank] = append(levels[rank], int32(s))
	}
	slices.Reverse(levels)
	return slices.Concat(levels...)
}

// arrangeTree sorts the links that go up so that, however the tree is cabled, the same slot leads
// to the same top switches from every switch of a level. Parallel cables come in separate rounds.
// The Slot of a link that goes up becomes its round, and that of one that goes down the slot at its lower end.
func (o *order) arrangeTree() {
	n := len(o.fromTop)
	o.plane, o.height = make([]int32, n), make([]int32, n)
	for _, s := range o.fromTop {
		up := o.up(s)
		for i := 1; i < len(up); i++ {
			if up[i].Peer == up[i-1].Peer {
				up[i].Slot = up[i-1].Slot + 1
			}
		}
		slices.SortFunc(up, func(a, b graph.Link) int {
			if a.Slot != b.Slot {
				return int(a.Slot) - int(b.Slot)
			}
			return int(cmp.Or(o.plane[a.Peer]-o.plane[b.Peer], a.Peer-b.Peer))
		})
		o.plane[s] = s
		if len(up) > 0 {
			o.plane[s] = o.plane[up[0].Peer]
		}
	}
	// Filing each link under its upper end again leaves those lists in the order of their peers.
	next := slices.Clone(o.split)
	for s := range int32(n) {
		for slot, link := range o.up(s) {
			o.links[next[link.Peer]] = graph.Link{Peer: s, Port: link.PeerPort, PeerPort: link.Port, Slot: uint8(slot)}
			next[link.Peer]++
		}
	}
	seen := make([]bool, n)
	o.fromLeaves = make([]int32, 0, n)
	for _, s := range o.fromTop {
		if !seen[s] {
			o.descend(s, seen)
		}
	}
}

func (o *order) descend(s int32, seen []bool) {
	seen[s] = true
	for _, link := range o.down(s) {
		if !seen[link.Peer] {
			o.descend(link.Peer, seen)
		}
		o.height[s] = max(o.height[s], o.height[link.Peer]+1)
	}
	o.fromLeaves = append(o.fromLeaves, s)
}

// isEven reports whether the switches form a whole tree, in which those of one level are all cabled alike, at one rate.
func (o *order) isEven(g *graph.Graph) bool {
	type shape struct{ up, down, parents, children, capacity int }
	shapes := map[int32]shape{}
	for s := range int32(g.Len()) {
		up, down := o.up(s), o.down(s)
		own := shape{up: len(up), down: len(down)}
		for i, link := range down {
			if i == 0 || link.Peer != down[i-1].Peer {
				own.children++
			}
		}
		for _, link := range up {
			capacity := int(g.Capacity(g.Channel(s, link.Port)))
			if own.capacity != 0 && own.capacity != capacity {
				return false
			}
			own.capacity = capacity
			if link.Slot == 0 {
				own.parents++
			}
			if o.height[link.Peer] != o.height[s]+1 || o.down(link.Peer)[0].Peer != o.down(up[0].Peer)[0].Peer {
				return false
			}
		}
		first, known := shapes[o.height[s]]
		if known && own != first || g.Island[s] != 0 || own.up%max(own.parents, 1) != 0 {
			return false
		}
		shapes[o.height[s]] = own
	}
	return true
}
