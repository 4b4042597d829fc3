// Package plan computes the routes of the built-in engines, which differ only in their [Rule].
//
// It first finds the distances between all switches under the rule (reach.go). Then it gives each host a
// main path, which leads down to the host from a top switch (mainpath.go). A column is the entries of all switches
// for one LID. It starts as the shortest routes to the LID's switch, and is steered toward the main path wherever
// that costs no extra hop (steer.go). On a regular tree that is all, and amounts to D-mod-K. On any other
// fabric, flows are then moved off the cables that carry more than their share (balance.go).
//
// These words have one meaning each here:
//
//   - A flow is all that one switch forwards to one LID.
//   - A slot is the place of a link among those that go up from its switch.
//   - A plane is the switches that lie below the same first top switch.
//   - A turn is a packet's step from one cable to the next, and a valley is a turn from down to up.
package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/internal/treerank"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/memory"
)

// UnsuitableError says why a rule cannot route a fabric.
type UnsuitableError string

func (e UnsuitableError) Error() string { return string(e) }

// Kind says which routes are allowed.
type Kind uint8

const (
	// Shortest allows every shortest route.
	Shortest Kind = iota
	// Ranked routes go up and then down the ranks of a tree. Where no such route exists they start along
	// the backbone of a [Model]. If there is no model without a credit loop, the routes are Rooted instead.
	Ranked
	// Rooted routes go up and then down an order that has one switch at
	// its top. They exist between all switches, and never close a credit loop.
	Rooted
)

// Rule is what an engine asks for.
type Rule struct {
	Kind Kind
	// TreeOnly refuses a fabric that is no tree, unless Roots are given.
	TreeOnly            bool
	Roots, ComputeNodes []mad.GUID
}

// Equal reports whether two rules ask for the same.
func (r *Rule) Equal(other *Rule) bool {
	return r.Kind == other.Kind && r.TreeOnly == other.TreeOnly &&
		slices.Equal(r.Roots, other.Roots) && slices.Equal(r.ComputeNodes, other.ComputeNodes)
}

// Input is what a Plan is made from.
type Input struct {
	Graph *graph.Graph
	Rule  Rule
	Arena *memory.Arena
	// Memo is nil to start from scratch.
	Memo *Memo
	// Grown says that there are cables that the Memo's fabric lacked.
	Grown bool
	// Settling, if not nil, is the Memo of the routes that the fresh ones are to replace bit by bit.
	// Rooted routes keep its order, since those of two orders cannot be mixed.
	Settling *Memo
}

// Plan holds all that is needed to make any LID's column. It lives in its Arena.
type Plan struct {
	// Memo is for the next Plan.
	Memo *Memo

	Input
	order        *order
	tree         bool
	evenlyCabled bool
	// regular says that the tree is evenly cabled and has as many hosts on each leaf. The main paths then need no balancing.
	regular bool
	// compute marks the ends that are compute nodes. It is nil if the rule lists none.
	compute []bool
	layers  []*layer
}

// layer routes the LIDs that lie at one offset from their ports' base LIDs.
type layer struct {
	*Plan
	// shift is the offset as a share of a port's LIDs, in 256ths.
	offset, shift int
	// reach and way have a row for each destination switch, with an entry for each switch. reach holds the distance by
	// the rule's own routes, with a mark if they only go down. way holds the port for a LID that nothing steers.
	reach, way []byte
	// paths holds the main path of each end.
	paths     []mainPath
	templates []template
	// room waits for the memory of the hosts' columns. It is nil unless those are likely to be balanced.
	room func() []byte
	// valleys says that some route between hosts goes down and then up.
	valleys bool
	// pins holds the pins of each destination switch.
	pins []pins
}

// New makes a Plan.
func New(ctx context.Context, in Input) (*Plan, error) {
	g := in.Graph
	p := &Plan{Input: in, Memo: &Memo{Kind: in.Rule.Kind, paths: make([][maxPathLinks]uint8, g.Stride())}}
	p.Memo.displaced = map[int]bool{}
	if in.Memo != nil && !in.Grown {
		maps.Copy(p.Memo.displaced, in.Memo.displaced)
	}
	if err := p.arrange(); err != nil {
		return nil, err
	}
	count := 1
	for i := range g.Ends {
		count = max(count, int(g.Ends[i].LIDs))
	}
	for offset := range count {
		l := &layer{Plan: p, offset: offset, shift: 256 * offset / count}
		if err := l.measure(ctx); err != nil {
			return nil, err
		}
		if in.Memo == nil && offset == 0 && !p.regular {
			l.room = p.Arena.Prepare(len(p.Memo.HostOrder) * g.Width())
		}
		l.assignMainPaths()
		if err := l.prepareSteering(ctx); err != nil {
			return nil, err
		}
		p.layers = append(p.layers, l)
	}
	return p, nil
}

// arrange puts the switches and the hosts in order.
func (p *Plan) arrange() error {
	g := p.Graph
	if err := p.findComputeNodes(); err != nil {
		return err
	}
	switches := p.describe()
	ranks, err := p.rank(switches)
	if err != nil {
		return err
	}
	p.order = newOrder(g, byRank(ranks), nil)
	if p.Rule.Kind != Shortest {
		p.chooseModel(switches, ranks)
	}
	p.order.arrangeTree()
	p.evenlyCabled = p.tree && p.Rule.Kind != Rooted && p.order.isEven(g)
	p.regular = p.evenlyCabled
	for s, hosts := range g.Hosts {
		if want := g.Hosts[p.order.fromLeaves[0]]; p.order.height[s] == 0 && hosts != want || p.order.height[s] > 0 && hosts > 0 {
			p.regular = false
		}
	}
	p.listHosts()
	return nil
}

// chooseModel tries a few roots for the backbone of Ranked routes, and turns to Rooted ones if none will do.
func (p *Plan) chooseModel(switches []treerank.Switch, ranks []int32) {
	const mostRoots = 8
	g, roots := p.Graph, p.candidateRoots()
	first := p.rootedOrder(switches, ranks, p.formerOrder(), roots)
	rooted := first
	if p.Rule.Kind == Ranked {
		p.Memo.Model = newModel(g, p.order, rooted)
		for try := 0; p.Memo.Model == nil && try < min(mostRoots, len(roots)); try++ {
			rooted = p.rootedOrder(switches, ranks, p.otherRoot(roots, try, mostRoots), roots)
			p.Memo.Model = newModel(g, p.order, rooted)
		}
	}
	if p.Memo.Model == nil {
		if p.Rule.Kind == Ranked {
			p.Rule.Kind, p.Memo.Kind = Rooted, Rooted
			first = p.rootedOrder(switches, ranks, p.formerOrder(), roots)
		}
		rooted, p.order = first, newOrder(g, first, nil)
		p.Memo.Model = &Model{g: g, slope: p.order}
	}
	for _, s := range rooted {
		p.Memo.rooted = append(p.Memo.rooted, g.Switches[s].GUID())
	}
}

func (p *Plan) rank(switches []treerank.Switch) (ranks []int32, err error) {
	if len(p.Rule.Roots) == 0 {
		ranks, p.tree = treerank.Infer(switches)
		if !p.tree && p.Rule.TreeOnly {
			return nil, UnsuitableError("it is no tree, for most cables join switches that are equally far from the hosts")
		}
		return ranks, nil
	}
	var roots []int32
	for _, guid := range p.Rule.Roots {
		if s := p.Graph.Number(guid); s != graph.None {
			roots = append(roots, s)
		}
	}
	if len(roots) == 0 {
		return nil, UnsuitableError(fmt.Sprintf("none of the roots, such as %v, is a switch in it", p.Rule.Roots[0]))
	}
	p.tree = true
	return treerank.Below(switches, roots), nil
}

func (p *Plan) findComputeNodes() error {
	if len(p.Rule.ComputeNodes) == 0 {
		return nil
	}
	listed := make(map[mad.GUID]bool, len(p.Rule.ComputeNodes))
	for _, guid := range p.Rule.ComputeNodes {
		listed[guid] = true
	}
	p.compute = make([]bool, len(p.Graph.Ends))
	for i, end := range p.Graph.Ends {
		p.compute[i] = end.Host && (listed[end.Port.GUID] || listed[end.Port.Node.GUID()])
	}
	if !slices.Contains(p.compute, true) {
		return UnsuitableError(fmt.Sprintf("none of the compute nodes, such as %v, is a host in it", p.Rule.ComputeNodes[0]))
	}
	return nil
}

// describe lists each switch's neighbours and hosts. Given compute nodes, it counts only those.
func (p *Plan) describe() []treerank.Switch {
	g := p.Graph
	switches, peers := make([]treerank.Switch, g.Len()), make([]int32, 0, g.LinkCount())
	for s := range int32(g.Len()) {
		first, last := len(peers), int32(graph.None)
		for _, link := range g.Links(s) {
			if link.Peer != last {
				peers, last = append(peers, link.Peer), link.Peer
			}
		}
		switches[s] = treerank.Switch{Peers: peers[first:], Cables: len(g.Links(s))}
		if p.compute == nil {
			switches[s].Hosts = int(g.Hosts[s])
		}
	}
	for i, compute := range p.compute {
		if compute {
			switches[g.Ends[i].Switch].Hosts++
		}
	}
	return switches
}

// listHosts orders the hosts as a walk along the leaves meets them, compute nodes first.
func (p *Plan) listHosts() {
	g := p.Graph
	hosts := make([]int32, 0, len(g.Ends))
	var others []int32
	for _, s := range p.order.fromLeaves {
		for i := g.FirstEnd(s); i < g.FirstEnd(s+1); i++ {
			switch {
			case !g.Ends[i].Host:
			case p.compute == nil || p.compute[i]:
				hosts = append(hosts, int32(i))
			default:
				others = append(others, int32(i))
			}
		}
	}
	p.Memo.HostOrder = append(hosts, others...)
}
