package flow

import (
	"math/bits"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
)

// Fan is the first links of the routes from all hosts to one LID.
type Fan struct {
	// Met is the switches that those links lead to, and Flow, by switch, the number of hosts that each gets.
	Met  []int32
	Flow []int32
	// Changed gains each switch whose first link changes. It is for the user to empty.
	Changed Set

	stuck  int // switches with hosts that forward to no switch
	ports  []byte
	inlets []uint64 // by switch: the set of ports by which first links come in
	listed []bool   // by switch: it is in Met

	columns int32       // carried so far
	links   []firstLink // by switch
}

// Tracker adds up the load of many columns. On a tree the switches with hosts treat whole classes of
// LIDs nearly alike, so it keeps a Fan for each class, and works only on what differs from the last member.
type Tracker struct {
	g                *graph.Graph
	words            int // in a set of ports
	sources, differs Set
	fans             [256]*Fan
	load             []int64
	oneClass         bool // there are too few columns to repay a Fan for each class
}

// NewTracker returns a Tracker that has carried nothing.
func NewTracker(g *graph.Graph) *Tracker {
	t := &Tracker{g: g, words: len(NewSet(g.Radix)), sources: NewSet(g.Len()), differs: NewSet(g.Len()), load: make([]int64, len(g.Peer))}
	for _, s := range g.Sources {
		t.sources.Add(s)
	}
	return t
}

// Fan returns the first links of a column that has the graph's Width. It is valid until the next call.
func (t *Tracker) Fan(column []byte) *Fan {
	f := t.class(column)
	kernel.Differ(t.differs, column, f.ports)
	emptied := false
	for i, word := range t.differs {
		word &= t.sources[i]
		for f.Changed[i] |= word; word != 0; word &= word - 1 {
			s := int32(i*64 + bits.TrailingZeros64(word))
			emptied = t.leave(f, s) || emptied
			t.enter(f, s, column[s])
		}
	}
	if emptied {
		met := f.Met[:0]
		for _, s := range f.Met {
			if f.listed[s] = f.Flow[s] != 0; f.listed[s] {
				met = append(met, s)
			}
		}
		f.Met = met
	}
	return f
}

// class tells the classes apart by the entry of the first switch that has hosts. For the LIDs of that
// switch itself, those entries lead to hosts, and each would have a class of its own; they share one.
func (t *Tracker) class(column []byte) *Fan {
	g, key := t.g, graph.NoPort
	if !t.oneClass && len(g.Sources) > 0 && g.Next(g.Sources[0], column[g.Sources[0]]) != graph.None {
		key = column[g.Sources[0]]
	}
	if t.fans[key] == nil {
		n := g.Len()
		t.fans[key] = &Fan{
			Flow: make([]int32, n), Changed: NewSet(n), stuck: len(g.Sources), ports: make([]byte, g.Width()),
			inlets: make([]uint64, n*t.words), listed: make([]bool, n), links: make([]firstLink, n),
		}
		memory.Fill(t.fans[key].ports, graph.NoPort)
	}
	return t.fans[key]
}

// firstLink is where a switch with hosts forwards to.
type firstLink struct {
	peer  int32 // counted from 1, so that the zero value leads nowhere
	since int32 // the Fan's columns when the link was chosen
	inlet uint8
}

// leave takes the first link of s out of f, and reports whether it was the last to its peer.
func (t *Tracker) leave(f *Fan, s int32) bool {
	link, hosts := f.links[s], t.g.Hosts[s]
	peer := link.peer - 1
	if peer == graph.None {
		f.stuck--
		return false
	}
	if columns := f.columns - link.since; columns != 0 {
		t.load[t.g.Channel(s, f.ports[s])] += int64(hosts) * int64(columns)
	}
	t.Inlets(f, peer).Remove(int32(link.inlet))
	f.Flow[peer] -= hosts
	return f.Flow[peer] == 0
}

func (t *Tracker) enter(f *Fan, s int32, port byte) {
	g := t.g
	channel := g.Channel(s, port)
	peer, inlet := g.Peer[channel], g.PeerPort[channel]
	f.ports[s], f.links[s] = port, firstLink{peer + 1, f.columns, inlet}
	if peer == graph.None {
		f.stuck++
		return
	}
	t.Inlets(f, peer).Add(int32(inlet))
	if f.Flow[peer] += g.Hosts[s]; !f.listed[peer] {
		f.listed[peer], f.Met = true, append(f.Met, peer)
	}
}

// Inlets returns the ports of s by which first links come in.
func (t *Tracker) Inlets(f *Fan, s int32) Set { return f.inlets[int(s)*t.words:][:t.words] }

// Carry adds the load of a column, times weight. The column must hold no forwarding loop.
// If transit is not nil, it gains the switches that forward the flows of others.
func (t *Tracker) Carry(column []byte, weight int32, transit Set) {
	g, f := t.g, t.Fan(column)
	f.columns += weight
	// Most of the switches that the first links meet forward to the same one, so their flows go on together.
	joint, together := int32(graph.None), int64(0)
	for _, s := range f.Met {
		channel, flow := g.Channel(s, column[s]), int64(weight*f.Flow[s])
		next := g.Peer[channel]
		if next == graph.None {
			continue
		}
		t.load[channel] += flow
		if transit != nil {
			transit.Add(s)
		}
		if next != joint {
			t.send(column, joint, together, transit)
			joint, together = next, 0
		}
		together += flow
	}
	t.send(column, joint, together, transit)
}

// send adds a flow to the route from s, which may be graph.None.
func (t *Tracker) send(column []byte, s int32, flow int64, transit Set) {
	for g := t.g; s != graph.None; {
		channel := g.Channel(s, column[s])
		if g.Peer[channel] == graph.None {
			return
		}
		t.load[channel] += flow
		if transit != nil {
			transit.Add(s)
		}
		s = g.Peer[channel]
	}
}

// Load returns, by channel, all that has been carried.
func (t *Tracker) Load() []int64 {
	for _, f := range t.fans {
		if f == nil {
			continue
		}
		for _, s := range t.g.Sources {
			t.leave(f, s)
			t.enter(f, s, f.ports[s])
		}
	}
	return t.load
}

// MarkAll puts every switch with hosts in the Changed set of every Fan.
func (t *Tracker) MarkAll() {
	for _, f := range t.fans {
		if f != nil {
			copy(f.Changed, t.sources)
		}
	}
}
