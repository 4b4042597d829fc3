package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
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
		part.columns = make([]byte, graph.Block*g.Width())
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
	all   bool

	columns   []byte
	flow, met []int32
}

func (w *surveyor) block(tables []byte, block int) {
	g, first := w.g, block*graph.Block
	if !slices.ContainsFunc(g.Owner[first:][:graph.Block], func(owner int32) bool { return owner != graph.None }) {
		return
	}
	kernel.Transpose(w.columns, g.Width(), tables[first:], g.Stride(), g.Width(), graph.Block)
	for i, owner := range g.Owner[first:][:graph.Block] {
		if owner != graph.None {
			w.column(w.columns[i*g.Width():][:g.Len()], &g.Ends[owner], first+i)
		}
	}
}

func (w *surveyor) column(column []byte, end *graph.End, lid int) {
	if !w.tree.Resolve(column, end) {
		w.countFaults(end, lid)
	}
	if end.Host {
		w.carry(column)
	}
	if !w.all {
		return
	}
	for s, hops := range w.tree.Hops {
		if channel := w.g.Channel(int32(s), column[s]); hops > 0 {
			w.turns.add(channel, column[w.g.Peer[channel]])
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

// carry sends every host's traffic along the tree. After their first link the
// flows have met at a few switches, and only from those are they followed on.
func (w *surveyor) carry(column []byte) {
	g, hops, flow, load, met := w.g, w.tree.Hops, w.flow, w.Load, w.met[:0]
	longest := int32(w.MaxHops)
	for _, s := range g.Sources {
		if hops[s] <= 0 {
			continue
		}
		channel := int(s)*g.Radix + int(column[s])
		next, hosts := g.Peer[channel], g.Hosts[s]
		if flow[next] == 0 {
			met, longest = append(met, next), max(longest, hops[s])
		}
		flow[next] += hosts
		load[channel] += int64(hosts)
		w.turns.add(channel, column[next])
	}
	for _, start := range met {
		for s := start; hops[s] > 0; {
			channel := int(s)*g.Radix + int(column[s])
			s = g.Peer[channel]
			load[channel] += int64(flow[start])
			w.turns.add(channel, column[s])
		}
		flow[start] = 0
	}
	w.met, w.MaxHops = met, int(longest)
}
