package plan

import (
	"container/heap"
	"math"
	"slices"

	"github.com/ibkit/ibkit/internal/treerank"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// rootedOrder returns the switches in an order in which all but the first of an
// island have a neighbour before them, so that all can reach each other up, then down.
//
// On a tree the root is a leaf, and the switches above it follow, upside down. The others keep
// their ranks as far as they can. That allows the usual routes of a fat tree, and adds the ones
// between spines. On other fabrics the order is that of a breadth-first search from the centre.
// An order from before gives the root, and roots those of the islands that it leaves out.
func (p *Plan) rootedOrder(switches []treerank.Switch, ranks, before, roots []int32) []int32 {
	n := p.Graph.Len()
	w := &rootedSorter{switches: switches, priority: make([]int32, n), placed: make([]bool, n), queued: make([]bool, n)}
	switch {
	case p.Rule.Kind == Rooted && !p.Grown && len(before) > 0:
		// The routes that are kept obey the old order, so it changes only where it must.
		for i, s := range before {
			w.priority[s] = int32(n - i)
		}
	case p.tree:
		copy(w.priority, ranks)
		w.ranks = ranks
	}
	for _, root := range slices.Concat(before[:min(len(before), 1)], roots) {
		for w.place(root); w.Len() > 0; {
			w.place(heap.Pop(w).(candidate).s)
		}
	}
	return w.fromTop
}

// formerOrder returns what is left of the rooted order that new routes must fit in with.
func (p *Plan) formerOrder() (switches []int32) {
	memo := p.Input.Memo
	if p.Settling != nil && p.Settling.Kind == Rooted && p.Rule.Kind == Rooted {
		memo = p.Settling
	}
	if memo == nil {
		return nil
	}
	for _, guid := range memo.rooted {
		if s := p.Graph.Number(guid); s != graph.None {
			switches = append(switches, s)
		}
	}
	return switches
}

// otherRoot returns the best root, and then leaves from all over the fabric.
func (p *Plan) otherRoot(roots []int32, try, tries int) []int32 {
	leaves := slices.DeleteFunc(slices.Clone(roots), func(s int32) bool { return len(p.order.down(s)) > 0 })
	if try == 0 {
		return roots[:1]
	}
	return leaves[try*len(leaves)/tries:][:1]
}

// candidateRoots returns all switches, the best root first. On a tree that is the leaf with most ways up.
func (p *Plan) candidateRoots() []int32 {
	o := p.order
	if !p.tree {
		return o.fromTop
	}
	ways := make([]int64, len(o.fromTop))
	best, most := int32(graph.None), int64(0)
	for _, s := range o.fromTop {
		last := int32(graph.None)
		for _, link := range o.up(s) {
			if link.Peer != last {
				ways[s], last = min(ways[s]+ways[link.Peer], math.MaxInt32), link.Peer
			}
		}
		ways[s] = max(ways[s], 1)
		if len(o.down(s)) == 0 && ways[s] > most {
			best, most = s, ways[s]
		}
	}
	roots := slices.Clone(o.fromTop)
	if best != graph.None {
		roots = append(roots, best)
	}
	slices.Reverse(roots)
	return roots
}

// rootedSorter grows the order by one neighbour after another. It is a heap of those that wait.
type rootedSorter struct {
	switches []treerank.Switch
	// ranks is nil unless placing a switch also places those above it.
	ranks          []int32
	priority       []int32
	placed, queued []bool
	fromTop        []int32
	waiting        []candidate
	arrivals       int32
}

type candidate struct{ s, priority, arrival int32 }

func (w *rootedSorter) place(s int32) {
	if w.placed[s] {
		return
	}
	w.placed[s], w.fromTop = true, append(w.fromTop, s)
	for i := len(w.fromTop) - 1; i < len(w.fromTop); i++ {
		s := w.fromTop[i]
		for _, peer := range w.switches[s].Peers {
			switch {
			case w.placed[peer]:
			case w.ranks != nil && w.ranks[peer] > w.ranks[s]:
				w.placed[peer], w.fromTop = true, append(w.fromTop, peer)
			case !w.queued[peer]:
				w.queued[peer] = true
				w.arrivals++
				heap.Push(w, candidate{peer, w.priority[peer], w.arrivals})
			}
		}
	}
}

func (w *rootedSorter) Len() int      { return len(w.waiting) }
func (w *rootedSorter) Swap(i, j int) { w.waiting[i], w.waiting[j] = w.waiting[j], w.waiting[i] }
func (w *rootedSorter) Push(c any)    { w.waiting = append(w.waiting, c.(candidate)) }

func (w *rootedSorter) Less(i, j int) bool {
	a, b := w.waiting[i], w.waiting[j]
	return a.priority > b.priority || a.priority == b.priority && a.arrival < b.arrival
}

func (w *rootedSorter) Pop() any {
	last := w.waiting[len(w.waiting)-1]
	w.waiting = w.waiting[:len(w.waiting)-1]
	return last
}
