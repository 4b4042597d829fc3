// Package graph flattens a Fabric into the dense indexes on which routing works.
// Nothing in a Graph's numbering depends on the order in which nodes were discovered.
package graph

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/topology"
)

const (
	// None stands for no switch and no end port.
	None = -1
	// NoPort is the table entry of a LID with no route.
	NoPort = byte(mad.NoPort)
	// Block is the number of LIDs in a block of a forwarding table.
	Block = 64
)

// Link is a cable between two switches, seen from one of them.
type Link = kernel.Link

// End is a destination: a switch's own port 0, or a port that is cabled to a switch.
type End struct {
	Port   *topology.Port
	Switch int32
	LID    uint16
	// LIDs is the number of LIDs that it has, from LID on.
	LIDs uint8
	// Exit is the port of Switch that leads to it.
	Exit uint8
	// Host says that it is neither a switch nor an aggregation node.
	Host bool
}

// Graph is the switches of a Fabric, numbered in the order of their GUIDs. A channel
// is one direction of a cable, numbered by [Graph.Channel].
type Graph struct {
	Fabric   *topology.Fabric
	Switches []*topology.Node
	// Index maps the index of a node to the number of the switch, or to None.
	Index []int32
	// Hosts counts the host ports that are cabled to each switch.
	Hosts []int32
	// Sources lists the switches that have hosts.
	Sources []int32
	// Island holds, for each switch, the lowest switch that cables join it to.
	Island []int32
	// Peer holds the switch that each channel leads to, or None.
	Peer []int32
	// Wired is Peer with the avoided cables too.
	Wired []int32
	// PeerPort holds the port by which each channel enters its peer.
	PeerPort []uint8
	// Ends lists the destinations, ordered by switch and then by port.
	Ends []End
	// Owner maps each LID of a row to an index in Ends, or to None.
	Owner []int32
	// Radix is the number of channels of each switch. The last one stands for every port that the switch lacks.
	Radix int
	Top   mad.LID
	// Clash is two ports that claim the same LID, if there are any. The first keeps it.
	Clash [2]*topology.Port

	guids               []mad.GUID
	links               []Link
	firstLink, firstEnd []int32
	// mbps holds the rate of each channel. It is nil if all are alike.
	mbps []int32
	// usualMbps is the most common rate, or 0 if no rate is known.
	usualMbps int32
}

// New builds the graph of f. It leaves out the cables that are avoided,
// apart from those without which the fabric would fall apart.
func New(f *topology.Fabric, avoid Avoided) *Graph {
	g := read(f)
	g.findIslands(g.withdraw(avoid))
	g.listLinks()
	g.indexLIDs()
	return g
}

// read numbers the switches, and notes what is at their ports.
func read(f *topology.Fabric) *Graph {
	g := &Graph{Fabric: f, Index: slices.Repeat([]int32{None}, len(f.Nodes())), Switches: slices.Collect(f.Switches())}
	slices.SortFunc(g.Switches, func(a, b *topology.Node) int { return cmp.Compare(a.GUID(), b.GUID()) })
	g.guids = make([]mad.GUID, g.Len())
	for s, node := range g.Switches {
		g.Index[node.Index()], g.guids[s] = int32(s), node.GUID()
		g.Radix = max(g.Radix, len(node.Ports)+1)
	}
	g.Radix = min(g.Radix, int(NoPort)+1)
	g.readPorts()
	return g
}

// Len returns the number of switches.
func (g *Graph) Len() int { return len(g.Switches) }

// Width returns the length of a LID's column, which is also the number
// of rows in the flat tables: the number of switches, padded for the kernels.
func (g *Graph) Width() int { return (g.Len() + kernel.Batch - 1) &^ (kernel.Batch - 1) }

// Size returns the length of the flat tables.
func (g *Graph) Size() int { return g.Width() * g.Stride() }

// Stride returns the length of a switch's row: a whole number of blocks.
func (g *Graph) Stride() int { return len(g.Owner) }

// Links returns the links of switch s, ordered by peer.
func (g *Graph) Links(s int32) []Link { return g.links[g.firstLink[s]:g.firstLink[s+1]] }

// EndsOf returns the destinations at switch s.
func (g *Graph) EndsOf(s int32) []End { return g.Ends[g.firstEnd[s]:g.firstEnd[s+1]] }

// FirstEnd returns the index in Ends of the first destination at switch s.
func (g *Graph) FirstEnd(s int32) int { return int(g.firstEnd[s]) }

// Next returns the switch to which port of s leads, or None.
func (g *Graph) Next(s int32, port byte) int32 { return g.Peer[g.Channel(s, port)] }

// Channel returns the number of the channel that leaves switch s by port.
func (g *Graph) Channel(s int32, port byte) int { return int(s)*g.Radix + min(int(port), g.Radix-1) }

// Back returns the channel that runs against one between two switches.
func (g *Graph) Back(channel int) int { return g.Channel(g.Wired[channel], g.PeerPort[channel]) }

// Port returns the port by which a channel leaves its switch.
func (g *Graph) Port(channel int) *topology.Port {
	return &g.Switches[channel/g.Radix].Ports[channel%g.Radix]
}

// Row returns the row of switch s in the flat tables.
func (g *Graph) Row(tables []byte, s int32) []byte {
	end := (int(s) + 1) * g.Stride()
	return tables[end-g.Stride() : end : end]
}

// ReadColumn copies every switch's entry for lid from the flat tables.
func (g *Graph) ReadColumn(column, tables []byte, lid int) {
	for s, at := 0, lid; s < g.Len(); s, at = s+1, at+g.Stride() {
		column[s] = tables[at]
	}
}

// WriteColumn is the reverse of ReadColumn.
func (g *Graph) WriteColumn(column, tables []byte, lid int) {
	for s, at := 0, lid; s < g.Len(); s, at = s+1, at+g.Stride() {
		tables[at] = column[s]
	}
}

// Number returns the number of the switch with the given GUID, or None.
func (g *Graph) Number(guid mad.GUID) int32 {
	if node := g.Fabric.Node(guid); node != nil && node.Index() < len(g.Index) {
		return g.Index[node.Index()]
	}
	return None
}

func (g *Graph) readPorts() {
	g.Peer = slices.Repeat([]int32{None}, g.Len()*g.Radix)
	g.PeerPort = make([]uint8, len(g.Peer))
	g.Hosts = make([]int32, g.Len())
	g.Ends = make([]End, 0, len(g.Index))
	g.firstEnd = make([]int32, g.Len()+1)
	var last mode
	// modes counts how often the mode has changed, and that of the first cable is the first change.
	modes := 0
	for i, node := range g.Switches {
		s := int32(i)
		g.addEnd(&node.Ports[0], s, 0, false)
		for number := 1; number < min(len(node.Ports), int(NoPort)); number++ {
			port, channel := &node.Ports[number], g.Channel(s, byte(number))
			// Reading the far end misses the cache, so each cable between switches is read from one end only.
			if port.Peer != nil && g.Peer[channel] == None {
				g.readCable(s, byte(number), port.Peer)
			}
			if g.Peer[channel] != None && (modeOf(port) != last || modes == 0) {
				last, modes = modeOf(port), modes+1
			}
		}
		g.closeEnds(s)
	}
	g.Wired, g.usualMbps = g.Peer, last.mbps()
	if modes > 1 {
		g.weigh()
	}
}

// readCable notes what a port of switch s is cabled to. It leaves out a cable between two ports of one switch.
func (g *Graph) readCable(s int32, port byte, far *topology.Port) {
	peer := g.Index[far.Node.Index()]
	if peer == None {
		g.addEnd(far, s, port, !far.Node.IsAggregationNode())
		return
	}
	if peer == s || far.Number == 0 || far.Number == mad.NoPort {
		return
	}
	out, back := g.Channel(s, port), g.Channel(peer, byte(far.Number))
	g.Peer[out], g.PeerPort[out] = peer, byte(far.Number)
	g.Peer[back], g.PeerPort[back] = s, port
}

// closeEnds follows the last addEnd for a switch.
func (g *Graph) closeEnds(s int32) {
	g.firstEnd[s+1] = int32(len(g.Ends))
	if g.Hosts[s] > 0 {
		g.Sources = append(g.Sources, s)
	}
}

func (g *Graph) addEnd(port *topology.Port, s int32, exit byte, host bool) {
	lid := port.Info.LID
	if !lid.IsUnicast() {
		return
	}
	count := min(port.Info.LMC.Count(), int(mad.MaxUnicastLID-lid)+1)
	g.Ends = append(g.Ends, End{Port: port, Switch: s, LID: uint16(lid), LIDs: uint8(count), Exit: exit, Host: host})
	g.Top = max(g.Top, lid+mad.LID(count-1))
	if host {
		g.Hosts[s]++
	}
}

// listLinks files each link under its far end, which leaves every list ordered by peer.
func (g *Graph) listLinks() {
	g.firstLink = make([]int32, g.Len()+1)
	for _, peer := range g.Peer {
		if peer != None {
			g.firstLink[peer+1]++
		}
	}
	for s := range g.Len() {
		g.firstLink[s+1] += g.firstLink[s]
	}
	g.links = make([]Link, g.firstLink[g.Len()])
	next := slices.Clone(g.firstLink)
	for s := range g.Switches {
		for port, peer := range g.Peer[s*g.Radix:][:g.Radix] {
			if peer != None {
				g.links[next[peer]] = Link{Peer: int32(s), Port: g.PeerPort[s*g.Radix+port], PeerPort: uint8(port)}
				next[peer]++
			}
		}
	}
}

func (g *Graph) indexLIDs() {
	g.Owner = slices.Repeat([]int32{None}, (int(g.Top)/Block+1)*Block)
	for i, end := range g.Ends {
		for lid := int(end.LID); lid < int(end.LID)+int(end.LIDs); lid++ {
			if owner := g.Owner[lid]; owner == None {
				g.Owner[lid] = int32(i)
			} else if g.Clash[0] == nil {
				g.Clash = [2]*topology.Port{g.Ends[owner].Port, end.Port}
			}
		}
	}
}

// Same reports whether other has the same switches, cables and destinations, so that
// tables for one are right for the other.
func (g *Graph) Same(other *Graph) bool {
	return slices.Equal(g.firstLink, other.firstLink) && slices.Equal(g.links, other.links) && g.SameEnds(other)
}

// SameEnds reports whether other has the same switches and destinations, whatever its cables.
func (g *Graph) SameEnds(other *Graph) bool {
	if g.Radix != other.Radix || len(g.Ends) != len(other.Ends) || !slices.Equal(g.guids, other.guids) {
		return false
	}
	for i := range g.Ends {
		a, b := &g.Ends[i], &other.Ends[i]
		if a.Switch != b.Switch || a.LID != b.LID || a.LIDs != b.LIDs || a.Exit != b.Exit || a.Host != b.Host {
			return false
		}
	}
	return true
}

// SameCables reports whether switch s has the same cables in use as in other, which must have the same switches.
func (g *Graph) SameCables(s int32, other *Graph) bool {
	first, end := g.Channel(s, 0), g.Channel(s+1, 0)
	return bytes.Equal(g.PeerPort[first:end], other.PeerPort[first:end]) && slices.Equal(g.Peer[first:end], other.Peer[first:end])
}

// LinkCount returns the number of links: two for each cable between switches.
func (g *Graph) LinkCount() int { return len(g.links) }
