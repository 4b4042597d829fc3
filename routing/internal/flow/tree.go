// Package flow follows traffic through forwarding tables, one LID at a time.
package flow

import "github.com/ibkit/ibkit/routing/internal/graph"

// The values of [Tree.Hops] for a switch whose packets do not arrive.
const (
	Lost    = -1 // they are dropped, or handed to the wrong port
	Looping = -2 // they circle

	unknown = -3
	pending = -4
)

// Tree is the routes of all switches to one LID.
type Tree struct {
	Ports []byte  // by switch: its entry
	Hops  []int32 // by switch: the links between switches that its route takes, Lost or Looping
	Order []int32 // the switches whose routes arrive, each after its next hop

	g     *graph.Graph
	blank []int32
	trail []int32
}

// NewTree returns an empty Tree for g.
func NewTree(g *graph.Graph) *Tree {
	t := &Tree{g: g, Ports: make([]byte, g.Len()), Hops: make([]int32, g.Len()), blank: make([]int32, g.Len())}
	t.Order = make([]int32, 0, g.Len())
	for s := range t.blank {
		t.blank[s] = unknown
	}
	return t
}

// Read takes the entries for lid from the flat tables.
func (t *Tree) Read(tables []byte, lid int) {
	stride := t.g.Stride()
	for s := range t.Ports {
		t.Ports[s] = tables[s*stride+lid]
	}
}

// Write is the reverse of Read.
func (t *Tree) Write(tables []byte, lid int) {
	stride := t.g.Stride()
	for s, port := range t.Ports {
		tables[s*stride+lid] = port
	}
}

// Channel returns the channel by which switch s forwards.
func (t *Tree) Channel(s int32) int { return t.g.Channel(s, t.Ports[s]) }

// Next returns the switch to which s forwards, or graph.None.
func (t *Tree) Next(s int32) int32 { return t.g.Peer[t.Channel(s)] }

// Resolve works out Hops and Order from Ports, for a LID of end.
func (t *Tree) Resolve(end *graph.End) {
	copy(t.Hops, t.blank)
	t.Order = t.Order[:0]
	if t.Ports[end.Switch] == end.Exit {
		t.Hops[end.Switch] = 0
		t.Order = append(t.Order, end.Switch)
	}
	for s, hops := range t.Hops {
		if hops == unknown {
			t.follow(int32(s))
		}
	}
}

// follow resolves s, and the unresolved switches on its route.
func (t *Tree) follow(s int32) {
	trail := t.trail[:0]
	for s != graph.None && t.Hops[s] == unknown {
		t.Hops[s] = pending
		trail = append(trail, s)
		s = t.Next(s)
	}
	hops := int32(Lost)
	if s != graph.None {
		if hops = t.Hops[s]; hops == pending {
			hops = Looping
		}
	}
	for i := len(trail) - 1; i >= 0; i-- {
		if hops >= 0 {
			hops++
			t.Order = append(t.Order, trail[i])
		}
		t.Hops[trail[i]] = hops
	}
	t.trail = trail
}
