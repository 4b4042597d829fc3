package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// MaxFaults is the number of faults that a Survey lists.
const MaxFaults = 16

// Fault is a route that does not arrive, although cables join its ends.
type Fault struct {
	Switch, LID int32
	Minor       bool // it starts at a switch that has no hosts
}

// Survey is what following every route has shown.
type Survey struct {
	// Routes that do not arrive: from switches with hosts to hosts, from those to
	// other destinations, and from the other switches.
	Unreachable, Unmanaged, Stranded int
	Looping                          int // those of the three that circle
	Faults                           []Fault
	Faulty                           []bool  // by LID: some switch has no route that arrives
	Load                             []int64 // by channel: routes from a host to a host's LID
	MaxHops                          int     // the most links between switches on such a route
	CreditLoop                       []int   // channels that each wait for the next, or nil
}

// Take surveys tables. CreditLoop covers the routes between hosts, or with all set, every route.
func Take(ctx context.Context, g *graph.Graph, tables []byte, all bool) (*Survey, error) {
	var parts []*surveyor
	faulty := make([]bool, g.Stride())
	err := parallel.Each(ctx, g.Stride()/graph.Block, 2, func() func(int) {
		part := &surveyor{g: g, tree: NewTree(g), turns: newTurns(g), all: all, flow: make([]int32, g.Len())}
		part.Survey = Survey{Faulty: faulty, Load: make([]int64, len(g.Peer))}
		parts = append(parts, part)
		return func(block int) { part.block(tables, block) }
	})
	if err != nil {
		return nil, err
	}
	total := parts[0].Survey
	for _, part := range parts[1:] {
		total.merge(&part.Survey)
		parts[0].turns.merge(part.turns)
	}
	total.trimFaults()
	total.CreditLoop = parts[0].turns.cycle()
	return &total, nil
}

func (s *Survey) merge(part *Survey) {
	s.Unreachable += part.Unreachable
	s.Unmanaged += part.Unmanaged
	s.Stranded += part.Stranded
	s.Looping += part.Looping
	s.MaxHops = max(s.MaxHops, part.MaxHops)
	s.Faults = append(s.Faults, part.Faults...)
	for channel, load := range part.Load {
		s.Load[channel] += load
	}
}

// trimFaults keeps the same faults, those of hosts first, however the work was shared.
func (s *Survey) trimFaults() {
	slices.SortFunc(s.Faults, func(a, b Fault) int {
		if a.Minor != b.Minor {
			if a.Minor {
				return 1
			}
			return -1
		}
		return cmp.Or(cmp.Compare(a.LID, b.LID), cmp.Compare(a.Switch, b.Switch))
	})
	s.Faults = s.Faults[:min(len(s.Faults), MaxFaults)]
}

// surveyor is one goroutine's share of a Survey.
type surveyor struct {
	Survey
	g     *graph.Graph
	tree  *Tree
	turns *turns
	flow  []int32
	all   bool
}

func (w *surveyor) block(tables []byte, block int) {
	for lid := block * graph.Block; lid < (block+1)*graph.Block; lid++ {
		owner := w.g.Owner[lid]
		if owner == graph.None {
			continue
		}
		end := &w.g.Ends[owner]
		w.tree.Read(tables, lid)
		w.tree.Resolve(end)
		if len(w.tree.Order) < w.g.Len() {
			w.countFaults(end, lid)
		}
		if end.Host {
			w.carry()
		}
		if w.all {
			w.markAllTurns()
		}
	}
}

func (w *surveyor) countFaults(end *graph.End, lid int) {
	w.Faulty[lid] = true
	listed := [2]bool{}
	for s, hops := range w.tree.Hops {
		if hops >= 0 || w.g.Island[s] != w.g.Island[end.Switch] {
			continue
		}
		kind := 0
		switch {
		case w.g.Hosts[s] == 0:
			w.Stranded++
			kind = 1
		case end.Host:
			w.Unreachable++
		default:
			w.Unmanaged++
		}
		if hops == Looping {
			w.Looping++
		}
		if !listed[kind] {
			listed[kind] = true
			w.Faults = append(w.Faults, Fault{Switch: int32(s), LID: int32(lid), Minor: kind == 1})
		}
	}
}

// carry sends every host's traffic along the tree.
func (w *surveyor) carry() {
	tree := w.tree
	copy(w.flow, w.g.Hosts)
	for i := len(tree.Order) - 1; i > 0; i-- {
		s := tree.Order[i]
		if flow := w.flow[s]; flow > 0 {
			channel := tree.Channel(s)
			next := w.g.Peer[channel]
			w.Load[channel] += int64(flow)
			w.flow[next] += flow
			w.turns.add(channel, tree.Ports[next])
			w.MaxHops = max(w.MaxHops, int(tree.Hops[s]))
		}
	}
}

func (w *surveyor) markAllTurns() {
	for _, s := range w.tree.Order {
		if next := w.tree.Next(s); next != graph.None {
			w.turns.add(w.tree.Channel(s), w.tree.Ports[next])
		}
	}
}
