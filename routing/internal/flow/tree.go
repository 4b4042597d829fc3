// Package flow follows traffic through forwarding tables, one LID at a time.
// A column is the entries of all switches for one LID.
package flow

import (
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// The values of [Tree.Hops] for a switch whose packets do not arrive.
const (
	// Lost packets are dropped, or handed to the wrong port.
	Lost = -1
	// Looping packets circle.
	Looping = -2

	unknown = -3
	pending = -4
)

// Tree is the routes of all switches to one LID.
type Tree struct {
	// Hops counts, for each switch, the links between switches that its route takes. It may be Lost or Looping instead.
	Hops []int32

	g *graph.Graph
	// hops is Hops with one more entry in front, which stands for graph.None.
	hops  []int32
	blank []int32
	trail []int32
}

// NewTree returns an empty Tree for g.
func NewTree(g *graph.Graph) *Tree {
	t := &Tree{g: g, hops: make([]int32, g.Len()+1), blank: slices.Repeat([]int32{unknown}, g.Len()+1)}
	t.Hops, t.blank[0] = t.hops[1:], Lost
	return t
}

// Resolve works out Hops for a column of end, and reports whether every route arrives.
func (t *Tree) Resolve(column []byte, end *graph.End) bool {
	copy(t.hops, t.blank)
	if column[end.Switch] == end.Exit {
		t.Hops[end.Switch] = 0
	}
	all, hops, peers, radix := true, t.hops, t.g.Peer, t.g.Radix
	own := t.Hops
	for s, port := range column[:len(own)] {
		if next := hops[peers[s*radix+min(int(port), radix-1)]+1]; next >= 0 {
			own[s] = next + 1
		} else if own[s] != 0 {
			all = t.follow(column, int32(s)) && all
		}
	}
	return all
}

// follow resolves s and the unresolved switches on its route, and reports whether that arrives.
func (t *Tree) follow(column []byte, s int32) bool {
	trail := t.trail[:0]
	for t.hops[s+1] == unknown {
		t.Hops[s] = pending
		trail = append(trail, s)
		s = t.g.Next(s, column[s])
	}
	hops := t.hops[s+1]
	if hops == pending {
		hops = Looping
	}
	for i := len(trail) - 1; i >= 0; i-- {
		if hops >= 0 {
			hops++
		}
		t.Hops[trail[i]] = hops
	}
	t.trail = trail
	return hops >= 0
}

// Flows sets, for each switch, the number of hosts whose routes pass it and arrive. It follows Resolve.
func (t *Tree) Flows(column []byte, through []int32) {
	clear(through)
	for _, source := range t.g.Sources {
		for s := source; t.Hops[s] > 0; s = t.g.Next(s, column[s]) {
			through[s] += t.g.Hosts[source]
		}
	}
}

// Prune takes the routes that do not arrive out of a column. It follows Resolve.
func (t *Tree) Prune(column []byte) {
	for s, hops := range t.Hops {
		if hops < 0 {
			column[s] = graph.NoPort
		}
	}
}
