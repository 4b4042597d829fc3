package flow

import (
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// surveyor is one goroutine's share of a Survey.
type surveyor struct {
	Survey
	g       *graph.Graph
	all     bool
	tree    *Tree
	turns   *turns
	tracker *Tracker

	columns, arriving []byte
	differs           Set
	sound             [][]byte // by destination switch: a column of it in which every route arrives
}

func newSurveyor(g *graph.Graph, faulty []bool, all bool) *surveyor {
	return &surveyor{
		Survey: Survey{Faulty: faulty}, g: g, all: all, tree: NewTree(g), turns: newTurns(g), tracker: NewTracker(g),
		columns: make([]byte, graph.Block*g.Width()), arriving: make([]byte, g.Width()), differs: NewSet(g.Len()), sound: make([][]byte, g.Len()),
	}
}

func (w *surveyor) block(tables []byte, block int) {
	g, first := w.g, block*graph.Block
	owners := g.Owner[first:][:graph.Block]
	if !slices.ContainsFunc(owners, func(owner int32) bool { return owner != graph.None }) {
		return
	}
	kernel.Transpose(w.columns, g.Width(), tables[first:], g.Stride(), g.Width(), graph.Block)
	for i, owner := range owners {
		if owner != graph.None {
			w.column(w.columns[i*g.Width():][:g.Width()], &g.Ends[owner], first+i)
		}
	}
}

func (w *surveyor) column(column []byte, end *graph.End, lid int) {
	var fan *Fan
	if !w.all && w.sound[end.Switch] != nil {
		if fan = w.tracker.Fan(column); !w.arrives(column, fan, end) {
			fan = nil
		}
	}
	if fan == nil {
		if !w.tree.Resolve(column, end) {
			w.countFaults(column, end, lid)
			copy(w.arriving, column)
			column = w.arriving
			w.tree.Prune(column)
		} else if len(w.g.EndsOf(end.Switch)) > 1 {
			w.sound[end.Switch] = append(w.sound[end.Switch][:0], column...)
		}
	}
	if end.Host {
		if fan == nil {
			fan = w.tracker.Fan(column)
		}
		w.carry(column, fan)
	}
	if w.all {
		w.markAllTurns(column)
	}
}

// arrives reports whether every route of a column arrives, or false if that is not quickly seen.
//
// The switches with hosts arrive if those that they forward to do. Any other switch that has the same entry as
// in the sound column follows that column's route, which has no loop, until it meets a switch that is checked here.
func (w *surveyor) arrives(column []byte, fan *Fan, end *graph.End) bool {
	if column[end.Switch] != end.Exit || fan.stuck != min(int(w.g.Hosts[end.Switch]), 1) {
		return false
	}
	for _, s := range fan.Met {
		if !w.leads(column, s, end.Switch) {
			return false
		}
	}
	kernel.Differ(w.differs, column, w.sound[end.Switch])
	for i, word := range w.differs {
		for word &^= w.tracker.sources[i]; word != 0; word &= word - 1 {
			if s := int32(i*64 + bits.TrailingZeros64(word)); int(s) < w.g.Len() && !w.leads(column, s, end.Switch) {
				return false
			}
		}
	}
	return true
}

// leads reports whether the route from s comes to d within the few hops that a tree needs.
func (w *surveyor) leads(column []byte, s, d int32) bool {
	const few = 8
	for hops := 0; s != d; hops++ {
		if s = w.g.Next(s, column[s]); s == graph.None || hops == few {
			return false
		}
	}
	return true
}

// carry sends every host's traffic along a column in which each route arrives or has no entry.
func (w *surveyor) carry(column []byte, fan *Fan) {
	g, load := w.g, w.tracker.load
	fan.columns++
	for _, s := range fan.Met {
		flow, hops := int64(fan.Flow[s]), 1
		channel := g.Channel(s, column[s])
		if g.Peer[channel] != graph.None {
			w.turns.addAll(w.tracker.Inlets(fan, s), channel)
		}
		for ; g.Peer[channel] != graph.None; hops++ {
			load[channel] += flow
			s = g.Peer[channel]
			next := g.Channel(s, column[s])
			if g.Peer[next] != graph.None {
				w.turns.add(g.PeerPort[channel], next)
			}
			channel = next
		}
		w.MaxHops = max(w.MaxHops, hops)
	}
}

func (w *surveyor) markAllTurns(column []byte) {
	for s, hops := range w.tree.Hops {
		if channel := w.g.Channel(int32(s), column[s]); hops > 1 {
			next := w.g.Peer[channel]
			w.turns.add(w.g.PeerPort[channel], w.g.Channel(next, column[next]))
		}
	}
}

func (w *surveyor) countFaults(column []byte, end *graph.End, lid int) {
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
		if hops == Looping || w.endsInLoopback(column, int32(s)) {
			w.Looping++
		}
		if !listed[kind] {
			listed[kind] = true
			w.Faults = append(w.Faults, Fault{Switch: int32(s), LID: int32(lid), Minor: kind == 1})
		}
	}
}

// endsInLoopback reports whether a lost route comes to a cable between two ports of one switch, which the graph leaves out.
func (w *surveyor) endsInLoopback(column []byte, s int32) bool {
	for w.g.Next(s, column[s]) != graph.None {
		s = w.g.Next(s, column[s])
	}
	node := w.g.Switches[s]
	return int(column[s]) < len(node.Ports) && node.Ports[column[s]].Peer != nil && node.Ports[column[s]].Peer.Node == node
}
