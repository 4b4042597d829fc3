package saserver

import (
	"cmp"
	"math"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

// capacity is the largest MTU and rate that a link or a path carries.
type capacity struct {
	mtu  mad.MTU
	rate mad.Rate
}

func (c capacity) and(other capacity) capacity {
	if other.rate != c.rate && other.rate.Mbps() < c.rate.Mbps() {
		c.rate = other.rate
	}
	c.mtu = min(c.mtu, other.mtu)
	return c
}

// place is the index of a switch, or the complement of an end port's.
type place int32

const nowhere place = math.MinInt32

// hop is where a port leads.
type hop struct {
	capacity
	next place
}

// end is a port that has a LID.
type end struct {
	// The hop of a switch leads to that switch, since its own packets start there.
	hop
	port *topology.Port
	guid mad.GUID
	// index is its place among all ends, and home that of its physical port.
	index, home int32
	lid         mad.LID
	lmc         mad.LMC
	active      bool
}

func (e *end) isVirtual() bool { return e.index != e.home }

// layout is a fabric packed for following paths, which must not miss the cache at every step.
type layout struct {
	// ends holds the physical ports by LID. It is the start of all, which goes on with the virtual ones.
	ends, all []end
	byLID     []*end
	byGUID    map[mad.GUID]*end
	switches  []*topology.Node
	// hops is indexed by switch and then by port.
	hops [][]hop
	// places gives the place of each switch by its node index.
	places  []place
	topMLID mad.LID
}

func newLayout(fabric *topology.Fabric) *layout {
	l := &layout{
		switches: slices.Collect(fabric.Switches()),
		places:   make([]place, len(fabric.Nodes())),
		topMLID:  mcast.Limit(fabric),
	}
	for i, node := range l.switches {
		l.places[node.Index()] = place(i)
	}
	l.indexEnds(fabric)
	l.fillHops()
	l.addVirtualEnds()
	return l
}

// fillHops first reads the ports in the order in which they lie in memory, and only then follows their cables.
func (l *layout) fillHops() {
	l.hops = make([][]hop, len(l.switches))
	for i, node := range l.switches {
		l.hops[i] = make([]hop, len(node.Ports))
		for number := range node.Ports {
			l.hops[i][number] = hop{portCapacity(&node.Ports[number]), nowhere}
		}
	}
	for i, node := range l.switches {
		for number := range node.Ports {
			if l.hops[i][number].next == nowhere {
				l.follow(&l.hops[i][number], &node.Ports[number], place(i))
			}
		}
	}
	for i := range l.ends {
		e := &l.ends[i]
		switch port, peer := e.port, e.port.Peer; {
		case port.Node.IsSwitch():
			e.hop = hop{portCapacity(port), l.places[port.Node.Index()]}
		case peer != nil && peer.Node.IsSwitch():
			next := l.places[peer.Node.Index()]
			e.hop = hop{l.hops[next][peer.Number].capacity, next}
		default:
			e.hop = hop{portCapacity(port), nowhere}
			l.follow(&e.hop, port, nowhere)
		}
	}
}

func (l *layout) addVirtualEnds() {
	l.all = append(l.ends, virtualEnds(l.ends)...)
	if len(l.all) == len(l.ends) {
		return
	}
	l.ends = l.all[:len(l.ends)]
	l.indexPhysicalEnds()
	for i := len(l.ends); i < len(l.all); i++ {
		e := &l.all[i]
		l.byLID = append(l.byLID, make([]*end, max(int(e.lid)+1-len(l.byLID), 0))...)
		if l.byGUID[e.guid] == nil {
			l.byGUID[e.guid], l.byLID[e.lid] = e, cmp.Or(l.byLID[e.lid], e)
		}
	}
}

func (l *layout) indexEnds(fabric *topology.Fabric) {
	index := fabric.Index()
	l.ends = make([]end, 0, len(fabric.Nodes()))
	for lid := range index.TopLID() + 1 {
		if port := index.ByLID(lid); port != nil && port.LID() == lid && index.ByGUID(port.GUID) == port {
			active := port.Node.IsSwitch() || port.Info.State == mad.PortActive
			l.ends = append(l.ends, end{port: port, guid: port.GUID, index: int32(len(l.ends)), home: int32(len(l.ends)), lid: lid, lmc: port.LMC(), active: active})
		}
	}
	l.byLID, l.byGUID = make([]*end, index.TopLID()+1), make(map[mad.GUID]*end, len(l.ends))
	l.indexPhysicalEnds()
}

func (l *layout) indexPhysicalEnds() {
	for i := range l.ends {
		e := &l.ends[i]
		l.byGUID[e.guid] = e
		for lid := int(e.lid); lid < min(int(e.lid)+e.lmc.Count(), len(l.byLID)); lid++ {
			l.byLID[lid] = e
		}
	}
}

// follow completes a hop that has its own port's capacity, and the hop back if it leads to a switch. from is the place of port's switch.
func (l *layout) follow(h *hop, port *topology.Port, from place) {
	peer := port.Peer
	switch {
	case port.Number == 0:
		peer = port
	case peer == nil:
		return
	case peer.Node.IsSwitch():
		h.next = l.places[peer.Node.Index()]
		back := &l.hops[h.next][peer.Number]
		h.capacity = h.and(back.capacity)
		*back = hop{h.capacity, from}
		return
	default:
		h.capacity = h.and(portCapacity(peer))
	}
	if e := l.endOf(peer); e != nil {
		h.next = ^place(e.index)
	}
}

// portCapacity takes what is unknown to be the least.
func portCapacity(port *topology.Port) capacity {
	info := &port.Info
	c := capacity{mtu: info.MTUCap, rate: linkRate(port.Width, port.Speed)}
	if port.Number != 0 && info.NeighborMTU != 0 {
		c.mtu = min(c.mtu, info.NeighborMTU)
	}
	if c.rate == 0 {
		c.rate = linkRate(info.LinkWidthActive, info.Speeds(&port.EndPort().Info).Active)
	}
	return capacity{min(max(c.mtu, mad.MTU256), mad.MTU4096), cmp.Or(c.rate, mad.Rate2_5)}
}

// fourLaneRates spares a search at nearly every port.
var fourLaneRates = func() (rates [mad.XDR + 1]mad.Rate) {
	for speed := range rates {
		rates[speed] = mad.LinkRate(mad.Width4x, mad.Speed(speed))
	}
	return rates
}()

func linkRate(width mad.Width, speed mad.Speed) mad.Rate {
	if width == mad.Width4x && speed <= mad.XDR {
		return fourLaneRates[speed]
	}
	return mad.LinkRate(width, speed)
}

// at returns the end port that answers to lid, or nil.
func (l *layout) at(lid mad.LID) *end {
	if int(lid) >= len(l.byLID) {
		return nil
	}
	return l.byLID[lid]
}

// endOf returns the end port through which port is managed, or nil if that has no LID.
func (l *layout) endOf(port *topology.Port) *end {
	if e := l.at(port.LID()); e != nil && e.port == port.EndPort() {
		return e
	}
	return nil
}
