package flow

import "github.com/ibkit/ibkit/routing/internal/graph"

// Step says in which wave a switch must take its new entry.
type Step struct {
	Switch int32
	Wave   int
}

// Stager orders the changes to one LID's entries so that no mix of old and new ones loops.
//
// A loop can only form within a strongly connected part of the graph of old and new next
// hops. Elsewhere a switch may change at any time. Within such a part, it waits for the
// switches that come after it on its new route.
type Stager struct {
	g      *graph.Graph
	held   [][]byte
	wanted []byte
	lid    int

	nodes []stageNode
	stack []int32
	steps []Step
	// clock counts the visits for all LIDs, so that the nodes need no clearing.
	clock int64
	// start is the clock's value when work on this LID began.
	start int64
}

type stageNode struct {
	visit, low int64
	// part is the visit of the first node of this node's part, or 0 while the node is on the stack.
	part int64
	// next is the following switch on the new route.
	next int32
	// waves counts the changes from here to where the new route leaves the part. It is -1 until that is known.
	waves   int32
	changed bool
}

// NewStager returns a Stager for g.
func NewStager(g *graph.Graph) *Stager { return &Stager{g: g, nodes: make([]stageNode, g.Len())} }

// Stage returns the changes to lid that must keep to a wave, valid until the next call.
// held has a row for each switch, and only the switches in suspects may differ from wanted.
func (t *Stager) Stage(held [][]byte, wanted []byte, lid int, suspects []int32) []Step {
	t.held, t.wanted, t.lid, t.start, t.steps = held, wanted, lid, t.clock, t.steps[:0]
	for _, s := range suspects {
		if before, after := t.entries(s); before != after && t.nodes[s].visit <= t.start {
			t.visit(s)
		}
	}
	return t.steps
}

func (t *Stager) entries(s int32) (before, after byte) {
	before = graph.NoPort
	if row := t.held[s]; t.lid|(graph.Block-1) < len(row) {
		before = row[t.lid]
	}
	return before, t.wanted[int(s)*t.g.Stride()+t.lid]
}

// visit is Tarjan's search for strongly connected parts.
func (t *Stager) visit(s int32) {
	before, after := t.entries(s)
	t.clock++
	node := &t.nodes[s]
	*node = stageNode{visit: t.clock, low: t.clock, next: t.g.Wired[t.g.Channel(s, after)], waves: -1, changed: before != after}
	base := len(t.stack)
	t.stack = append(t.stack, s)
	for _, next := range [...]int32{node.next, t.g.Wired[t.g.Channel(s, before)]} {
		if next == graph.None {
			continue
		}
		if t.nodes[next].visit <= t.start {
			t.visit(next)
		}
		if t.nodes[next].part == 0 {
			node.low = min(node.low, t.nodes[next].low)
		}
	}
	if node.low < node.visit {
		return
	}
	part := t.stack[base:]
	t.stack = t.stack[:base]
	for _, member := range part {
		t.nodes[member].part = node.visit
	}
	for _, member := range part {
		if len(part) > 1 && t.nodes[member].changed {
			t.steps = append(t.steps, Step{Switch: member, Wave: int(t.waves(member)) - 1})
		}
	}
}

func (t *Stager) waves(s int32) int32 {
	node := &t.nodes[s]
	if node.waves < 0 {
		// This ends the recursion if the new routes have a loop of their own.
		node.waves = 0
		if node.next != graph.None && t.nodes[node.next].part == node.part {
			node.waves = t.waves(node.next)
		}
		if node.changed {
			node.waves++
		}
	}
	return node.waves
}
