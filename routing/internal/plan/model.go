package plan

import (
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Model is a set of turns that closes no credit loop, however many of them routes and multicast trees take.
//
// It holds every turn but the valleys, in which a packet comes down and goes up again. The top switches of a
// tree cannot reach each other without those, so it allows valleys along a backbone: a spanning tree that
// joins each two parts of the fabric at one switch only, as high up as it can. On a whole fat tree the
// valleys lie at one leaf and at the switches above it.
type Model struct {
	g     *graph.Graph
	slope *order
	// parent holds each switch's neighbour toward the backbone's root. It is nil if no valley is allowed.
	parent []int32
	// escape lists parents before their children. Its links that go up are those by
	// which a switch that has no route up and then down may send a packet toward the root.
	escape *order
	// guarded lists, for each switch, the links up that a packet may take after a valley, if those are not all.
	guarded [][]graph.Link
}

// newModel grows the backbone for routes that follow slope, from the first switch of the rooted order.
// It returns nil if its valleys could close a credit loop.
func newModel(g *graph.Graph, slope *order, rooted []int32) *Model {
	j := &backboneBuilder{g: g, slope: slope, parts: graph.NewParts(g.Len()), place: places(rooted), seen: make([]bool, g.Len()), peers: make([][]int32, g.Len())}
	// If all valleys lie from the root upward, and there is one way from it to each switch there, the
	// model allows only routes that go up and then down the rooted order. Anything else has to be checked.
	sure, valleys := true, 0
	for i, s := range rooted {
		j.join(s)
		if i == 0 {
			sure, valleys = !j.bypassed, j.valleys
		}
	}
	m := &Model{g: g, slope: slope, parent: j.parents(rooted), guarded: make([][]graph.Link, g.Len())}
	m.escape = newOrder(g, m.parentsFirst(rooted), func(s, peer int32) bool {
		return peer == m.parent[s] || m.above(peer, s) && m.parent[s] != graph.None && m.above(m.parent[s], s)
	})
	for s := range int32(g.Len()) {
		m.guard(s)
	}
	if (!sure || j.valleys > valleys) && m.Turns().Cycle() != nil {
		return nil
	}
	return m
}

// backboneBuilder finds the cables of the backbone.
type backboneBuilder struct {
	g     *graph.Graph
	slope *order
	parts graph.Parts
	// place holds each switch's index in the rooted order.
	place []int32
	seen  []bool
	// peers lists each switch's neighbours on the backbone.
	peers [][]int32

	// valleys counts the switches that join several parts.
	valleys int
	// bypassed says that some switch has an upper neighbour which is not its neighbour on the backbone.
	bypassed bool
}

// join first joins all that is above s. Then it joins s to each part up there, by the neighbour that is nearest to the root.
func (j *backboneBuilder) join(s int32) {
	if j.seen[s] {
		return
	}
	j.seen[s] = true
	up := j.slope.up(s)
	for _, link := range up {
		j.join(link.Peer)
	}
	for {
		best, own := int32(graph.None), j.parts.Find(s)
		for _, link := range up {
			if (best == graph.None || j.place[link.Peer] < j.place[best]) && j.parts.Find(link.Peer) != own {
				best = link.Peer
			}
		}
		if best == graph.None {
			break
		}
		j.parts.Join(s, best)
		j.peers[s], j.peers[best] = append(j.peers[s], best), append(j.peers[best], s)
	}
	if len(j.peers[s]) > 1 {
		j.valleys++
	}
	j.bypassed = j.bypassed || slices.ContainsFunc(up, func(link graph.Link) bool { return !slices.Contains(j.peers[s], link.Peer) })
}

// parents hangs each island's backbone from its first switch.
func (j *backboneBuilder) parents(rooted []int32) []int32 {
	parent, seen := slices.Repeat([]int32{graph.None}, len(rooted)), make([]bool, len(rooted))
	queue := make([]int32, 0, len(rooted))
	for _, root := range rooted {
		if seen[root] {
			continue
		}
		seen[root], queue = true, append(queue[:0], root)
		for i := 0; i < len(queue); i++ {
			for _, peer := range j.peers[queue[i]] {
				if !seen[peer] {
					seen[peer], parent[peer], queue = true, queue[i], append(queue, peer)
				}
			}
		}
	}
	return parent
}

// parentsFirst puts off each switch of an order until its parent has come. It also lets the switches
// pass that climb on from there, so that one which was put off comes after all of its upper neighbours if it can.
func (m *Model) parentsFirst(switches []int32) []int32 {
	sorted, placed, waiting := make([]int32, 0, len(switches)), make([]bool, len(switches)), map[int32][]int32{}
	var ready []int32
	place := func(s int32) {
		sorted, placed[s], ready = append(sorted, s), true, append(ready, waiting[s]...)
	}
	catchUp := func() {
		for ; len(ready) > 0; ready = ready[1:] {
			place(ready[0])
		}
	}
	for _, s := range switches {
		parent := m.parent[s]
		if parent == graph.None || !placed[parent] || m.above(parent, s) {
			catchUp()
		}
		if parent == graph.None || placed[parent] {
			place(s)
		} else {
			waiting[parent] = append(waiting[parent], s)
		}
	}
	catchUp()
	return sorted
}

func (m *Model) guard(s int32) {
	barred := func(link graph.Link) bool { return !m.leavesValley(s, link.Peer) }
	if up := m.slope.up(s); slices.ContainsFunc(up, barred) {
		m.guarded[s] = slices.DeleteFunc(slices.Clone(up), barred)
	}
}

// leavesValley reports whether a packet that came down to s from one of its children may go up to peer.
func (m *Model) leavesValley(s, peer int32) bool {
	return m.parent[peer] == s || m.escape.place[peer] < m.escape.place[s]
}

func (m *Model) above(a, b int32) bool { return m.slope.place[a] < m.slope.place[b] }

// Rises reports whether the way from s to its neighbour goes up.
func (m *Model) Rises(s, peer int32) bool { return m.above(peer, s) }

// OnBackbone reports whether the backbone joins two neighbours.
func (m *Model) OnBackbone(s, peer int32) bool {
	return m.parent != nil && (m.parent[s] == peer || m.parent[peer] == s)
}

// neighbours holds the ports of one switch by where they lead. Its children and its
// parent are its neighbours on the backbone, and count here only if they are above it.
type neighbours struct{ all, below, children, parent flow.Inlets }

func (m *Model) sortNeighbours(s int32, into *neighbours) {
	for _, set := range [...]flow.Inlets{into.all, into.below, into.children, into.parent} {
		clear(set)
	}
	for _, link := range m.g.Links(s) {
		into.all.Add(link.Port)
		switch {
		case !m.above(link.Peer, s):
			into.below.Add(link.Port)
		case m.OnBackbone(s, link.Peer) && m.parent[s] == link.Peer:
			into.parent.Add(link.Port)
		case m.OnBackbone(s, link.Peer):
			into.children.Add(link.Port)
		}
	}
}

// Turns lists the turns of the model.
func (m *Model) Turns() *flow.Turns {
	g := m.g
	turns := flow.NewTurns(g)
	from := neighbours{flow.NewInlets(g), flow.NewInlets(g), flow.NewInlets(g), flow.NewInlets(g)}
	for s := range int32(g.Len()) {
		m.sortNeighbours(s, &from)
		links := g.Links(s)
		for len(links) > 0 {
			peer, parallel := links[0].Peer, 1
			for parallel < len(links) && links[parallel].Peer == peer {
				parallel++
			}
			inlets := turns.Into(g.Channel(s, links[0].Port))
			if !m.above(peer, s) {
				inlets.Unite(from.all)
			}
			inlets.Unite(from.below)
			if m.parent != nil && m.leavesValley(s, peer) {
				inlets.Unite(from.children)
			}
			if m.parent != nil && m.parent[peer] == s {
				inlets.Unite(from.parent)
			}
			// No packet goes back to where it came from, not even by another cable.
			for _, link := range links[:parallel] {
				inlets.Remove(link.Port)
			}
			for _, link := range links[1:parallel] {
				copy(turns.Into(g.Channel(s, link.Port)), inlets)
			}
			links = links[parallel:]
		}
	}
	return turns
}

// Models returns the models that the built-in engines would keep to on g, for tables that come without one.
func Models(g *graph.Graph) (models []*Model) {
	for _, kind := range [...]Kind{Ranked, Rooted} {
		p := &Plan{Input: Input{Graph: g, Rule: Rule{Kind: kind}}, Memo: &Memo{Kind: kind}}
		if p.arrange() == nil && p.Memo.Kind == kind {
			models = append(models, p.Memo.Model)
		}
	}
	return models
}
