package flow

import (
	"math/bits"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/memory"
)

// Fan is the first links of the routes from all hosts to one LID.
type Fan struct {
	// Met lists the switches that those links lead to. Flow counts the hosts whose first links lead to each switch.
	Met  []int32
	Flow []int32
	// Changed gains each switch whose first link changes. It is for the user to empty.
	Changed Set

	// stuck counts the switches with hosts that forward to no switch.
	stuck int
	ports []byte
	// inlets holds, for each switch, the ports by which first links come in.
	inlets []uint64
	// listed says for each switch whether it is in Met.
	listed []bool

	// columns counts the columns that have been carried.
	columns int32
	// links holds the first link of each switch.
	links []firstLink
}

// Tracker adds up the load of many columns. On a tree the switches with hosts treat whole classes of
// LIDs nearly alike, so it keeps a Fan for each class, and works only on what differs from the last member.
type Tracker struct {
	g *graph.Graph
	// words is the length of a set of Inlets.
	words            int
	sources, differs Set
	fans             [256]*Fan
	load             []int64
	// oneClass says that there are too few columns to repay a Fan for each class.
	oneClass bool

	// carried counts the columns, and relinked the first links in which they differed from the last of their class.
	carried, relinked int
	// walker carries the columns once the classes have proved to be of little use.
	walker *Walker
}

// NewTracker returns a Tracker that has carried nothing.
func NewTracker(g *graph.Graph) *Tracker {
	t := &Tracker{g: g, words: inletWords(g), sources: NewSet(g.Len()), differs: NewSet(g.Len()), load: make([]int64, len(g.Peer))}
	for _, s := range g.Sources {
		t.sources.Add(s)
	}
	return t
}

// Fan returns the first links of a column that has the graph's Width. It is valid until the next call.
func (t *Tracker) Fan(column []byte) *Fan {
	f := t.class(column)
	kernel.Differ(t.differs, column, f.ports)
	// A new Fan must change all links, and so must the one for the LIDs of the first switch. Neither tells anything.
	telling := len(f.Met) > 0 && (t.oneClass || f != t.fans[graph.NoPort])
	changes := 0
	for i := range t.differs {
		t.differs[i] &= t.sources[i]
		f.Changed[i] |= t.differs[i]
		changes += bits.OnesCount64(t.differs[i])
	}
	if telling {
		t.relinked += changes
	}
	if changes > 0 {
		t.relink(f, column, t.differs)
	}
	return f
}

// relink gives some switches with hosts the first links that they have in column, and books the load of their old ones.
func (t *Tracker) relink(f *Fan, column []byte, switches Set) {
	peers, peerPorts, radix, words := t.g.Peer, t.g.PeerPort, t.g.Radix, t.words
	flows, inlets, columns, emptied := f.Flow, f.inlets, f.columns, false
	for i, word := range switches {
		for ; word != 0; word &= word - 1 {
			s := i*64 + bits.TrailingZeros64(word)
			old, hosts, port := f.links[s], t.g.Hosts[s], column[s]
			channel := s*radix + min(int(port), radix-1)
			peer, inlet := peers[channel], peerPorts[channel]
			f.ports[s], f.links[s] = port, firstLink{peer: peer + 1, channel: int32(channel), since: columns, inlet: inlet}
			if before := old.peer - 1; before == graph.None {
				f.stuck--
			} else {
				t.load[old.channel] += int64(hosts) * int64(columns-old.since)
				Inlets(inlets[int(before)*words:]).Remove(old.inlet)
				flows[before] -= hosts
				emptied = emptied || flows[before] == 0
			}
			if peer == graph.None {
				f.stuck++
				continue
			}
			Inlets(inlets[int(peer)*words:]).Add(inlet)
			flows[peer] += hosts
			if !f.listed[peer] {
				f.listed[peer], f.Met = true, append(f.Met, peer)
			}
		}
	}
	if emptied {
		f.dropEmptied()
	}
}

// dropEmptied takes the switches that no first link leads to any more out of Met.
func (f *Fan) dropEmptied() {
	met := f.Met[:0]
	for _, s := range f.Met {
		f.listed[s] = f.Flow[s] != 0
		if f.listed[s] {
			met = append(met, s)
		}
	}
	f.Met = met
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
	// peer counts from 1, so that the zero value leads nowhere.
	peer    int32
	channel int32
	// since is the Fan's count of columns when the link was chosen.
	since int32
	inlet uint8
}

// Inlets returns the ports of s by which first links come in.
func (t *Tracker) Inlets(f *Fan, s int32) Inlets { return f.inlets[int(s)*t.words:][:t.words] }

// Carry adds the load of a column, times weight. The column must hold no forwarding loop.
// If transit is not nil, it gains the switches to which other switches send traffic.
func (t *Tracker) Carry(column []byte, weight int32, transit Set) {
	// To change a first link of a Fan costs about as much as to walk this many.
	const walksPerChange = 8
	t.carried++
	if t.walker == nil && t.relinked*walksPerChange > (t.carried+8*walksPerChange)*len(t.g.Sources) {
		t.walker = NewWalker(t.g)
		t.walker.load = t.load
	}
	if t.walker == nil {
		t.carryFan(column, weight, transit)
		return
	}
	streams := t.walker.carry(column, weight)
	for i := 0; transit != nil && i < len(streams); i++ {
		transit.Add(streams[i].Switch)
	}
}

func (t *Tracker) carryFan(column []byte, weight int32, transit Set) {
	f := t.Fan(column)
	f.columns += weight
	peers, load, radix := t.g.Peer, t.load, t.g.Radix
	// Most of the switches that the first links meet forward to the same one, so their flows go on together.
	joint, together := int32(graph.None), int64(0)
	for _, s := range f.Met {
		channel, flow := int(s)*radix+min(int(column[s]), radix-1), int64(weight*f.Flow[s])
		if transit != nil {
			transit.Add(s)
		}
		next := peers[channel]
		if next == graph.None {
			continue
		}
		load[channel] += flow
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
		if transit != nil {
			transit.Add(s)
		}
		channel := g.Channel(s, column[s])
		if g.Peer[channel] == graph.None {
			return
		}
		t.load[channel] += flow
		s = g.Peer[channel]
	}
}

// Load returns what has been carried on each channel.
func (t *Tracker) Load() []int64 {
	for _, f := range t.fans {
		if f == nil {
			continue
		}
		for _, s := range t.g.Sources {
			if link := &f.links[s]; link.peer != 0 {
				t.load[link.channel] += int64(t.g.Hosts[s]) * int64(f.columns-link.since)
				link.since = f.columns
			}
		}
	}
	if t.walker != nil {
		for channel, peer := range t.g.Peer {
			if peer == graph.None {
				t.load[channel] = 0
			}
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
