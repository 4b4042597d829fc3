package flow

import (
	"math/bits"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// surveyor is one goroutine's share of a Survey.
type surveyor struct {
	Survey
	g       *graph.Graph
	reader  *Reader
	tree    *Tree
	tracker *Tracker
	former  *former

	// hostless lists the switches that have no hosts.
	hostless []int32
	// changed lists the switches whose first turns amend has found to be new.
	changed []int32
	differs Set
	// complete holds, for each destination switch, one of its columns in which every route arrives.
	complete [][]byte
}

func newSurveyor(g *graph.Graph, tables []byte, shared Survey) *surveyor {
	w := &surveyor{
		Survey: shared, g: g, reader: NewReader(g, tables), tree: NewTree(g), tracker: NewTracker(g),
		differs: NewSet(g.Len()), complete: make([][]byte, g.Len()),
	}
	w.HostTurns, w.AllTurns = NewTurns(g), NewTurns(g)
	for s, hosts := range g.Hosts {
		if hosts == 0 {
			w.hostless = append(w.hostless, int32(s))
		}
	}
	return w
}

// block surveys some of the LIDs of a block.
func (w *surveyor) block(block int, offsets Set) {
	for offset := range offsets.All() {
		lid := block*graph.Block + int(offset)
		if owner := w.g.Owner[lid]; owner != graph.None {
			w.column(w.reader.Column(lid), &w.g.Ends[owner], lid)
		}
	}
}

func (w *surveyor) column(column []byte, end *graph.End, lid int) {
	if w.former != nil {
		amended := w.amend(column, end, lid)
		if amended {
			return
		}
	}
	var fan *Fan
	if w.complete[end.Switch] != nil {
		fan = w.tracker.Fan(column)
		if !w.arrives(column, fan, end) {
			fan = nil
		}
	}
	if fan == nil {
		allArrive := w.tree.Resolve(column, end)
		if !allArrive {
			w.countFaults(column, end, lid)
			w.tree.Prune(column)
		} else if len(w.g.EndsOf(end.Switch)) > 1 {
			w.complete[end.Switch] = append(w.complete[end.Switch][:0], column...)
		}
	}
	if end.Host {
		if fan == nil {
			fan = w.tracker.Fan(column)
		}
		w.hops[lid] = w.carry(column, fan)
	} else {
		w.markTurns(column, w.g.Sources)
	}
	w.markTurns(column, w.hostless)
}

// amend surveys a column by the few entries in which it differs from the former one, or reports false.
// Any other switch follows its former route, which arrived, until it meets one of those or a rewired port.
func (w *surveyor) amend(column []byte, end *graph.End, lid int) bool {
	const few = 8
	g, old := w.g, w.former.columns[lid]
	if old == nil || !end.Host {
		return false
	}
	kernel.Differ(w.differs, column, old)
	for _, channel := range w.former.rewired {
		if s := channel / g.Radix; g.Channel(int32(s), column[s]) == channel {
			return false
		}
	}
	if w.differs.Len() > few || w.differs.Has(end.Switch) {
		return false
	}
	w.changed = w.changed[:0]
	for s := range w.differs.All() {
		if int(s) >= g.Len() {
			break
		}
		if !w.leads(column, s, end.Switch) {
			return false
		}
		w.changed = append(w.changed, s)
		for _, link := range g.Links(s) {
			if column[link.Peer] == link.PeerPort {
				w.changed = append(w.changed, link.Peer)
			}
		}
	}
	w.hops[lid] = w.carry(column, w.tracker.Fan(column))
	w.markTurns(column, w.changed)
	return true
}

// arrives reports whether every route of a column arrives, or false if that is not quickly seen.
//
// The switches with hosts arrive if those that they forward to do. Any other switch that has the same entry as
// in the complete column follows that column's route, which has no loop, until it meets a switch that is checked here.
func (w *surveyor) arrives(column []byte, fan *Fan, end *graph.End) bool {
	if column[end.Switch] != end.Exit || fan.stuck != min(int(w.g.Hosts[end.Switch]), 1) {
		return false
	}
	for _, s := range fan.Met {
		if !w.leads(column, s, end.Switch) {
			return false
		}
	}
	kernel.Differ(w.differs, column, w.complete[end.Switch])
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
		s = w.g.Next(s, column[s])
		if s == graph.None || hops == few {
			return false
		}
	}
	return true
}

// carry sends every host's traffic along a column in which each route arrives or has no entry.
// It returns the most links that a route takes.
func (w *surveyor) carry(column []byte, fan *Fan) (most int32) {
	g, load := w.g, w.tracker.load
	fan.columns++
	for _, s := range fan.Met {
		flow, hops := int64(fan.Flow[s]), int32(1)
		channel := g.Channel(s, column[s])
		if g.Peer[channel] != graph.None {
			w.HostTurns.Into(channel).Unite(w.tracker.Inlets(fan, s))
		}
		for ; g.Peer[channel] != graph.None; hops++ {
			load[channel] += flow
			s = g.Peer[channel]
			next := g.Channel(s, column[s])
			if g.Peer[next] != graph.None {
				w.HostTurns.Add(g.PeerPort[channel], next)
			}
			channel = next
		}
		most = max(most, hops)
	}
	return most
}

// markTurns notes the first turn of the routes from some switches. A turn toward an end port is in no cycle, and does no harm.
func (w *surveyor) markTurns(column []byte, switches []int32) {
	peers, radix, words, turns := w.g.Peer, w.g.Radix, w.AllTurns.words, w.AllTurns.bits
	inlets := w.g.PeerPort[:len(peers)]
	for _, s := range switches {
		channel := int(s)*radix + min(int(column[s]), radix-1)
		if next := peers[channel]; next != graph.None {
			// The bits of Inlets count from port 1.
			inlet := inlets[channel] - 1
			word, bit := &turns[(int(next)*radix+min(int(column[next]), radix-1))*words+int(inlet>>6)], uint64(1)<<(inlet&63)
			// Nearly every turn is known already, and not storing it again saves waiting for the last store.
			if *word&bit == 0 {
				*word |= bit
			}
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
