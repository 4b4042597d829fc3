package graph

import (
	"slices"

	"github.com/ibkit/ibkit/topology"
)

// Avoided is what is to carry no routes. Ports and nodes of another Fabric are ignored.
type Avoided struct {
	Cables   []*topology.Port
	Switches []*topology.Node
}

// withdraw takes the avoided cables, and those of the avoided switches, out of Peer.
// It returns their channels in order, and for each switch whether it is avoided.
func (g *Graph) withdraw(avoid Avoided) (channels []int, avoided []bool) {
	avoided = make([]bool, g.Len())
	if len(avoid.Cables)+len(avoid.Switches) > 0 {
		g.Peer = slices.Clone(g.Wired)
	}
	take := func(s int32, port byte) {
		if channel := g.Channel(s, port); g.Peer[channel] != None {
			back := g.Back(channel)
			g.Peer[channel], g.Peer[back] = None, None
			channels = append(channels, channel, back)
		}
	}
	for _, port := range avoid.Cables {
		if port == nil {
			continue
		}
		if s := g.own(port.Node); s != None {
			take(s, byte(port.Number))
		}
	}
	for _, node := range avoid.Switches {
		if s := g.own(node); s != None {
			avoided[s] = true
			for port := range g.Radix {
				take(s, byte(port))
			}
		}
	}
	slices.Sort(channels)
	return channels, avoided
}

// own returns the number of a switch of the graph's own Fabric, or None.
func (g *Graph) own(node *topology.Node) int32 {
	if node == nil || g.Fabric.Node(node.GUID()) != node {
		return None
	}
	return g.Index[node.Index()]
}

// Parts tracks which switches have been joined. Each part is named by its lowest switch.
type Parts []int32

// NewParts returns n switches that are all apart.
func NewParts(n int) Parts {
	p := make(Parts, n)
	for s := range p {
		p[s] = int32(s)
	}
	return p
}

// Find returns the part of s.
func (p Parts) Find(s int32) int32 {
	for p[s] != s {
		p[s] = p[p[s]]
		s = p[s]
	}
	return s
}

// Join joins the parts of a and b.
func (p Parts) Join(a, b int32) {
	a, b = p.Find(a), p.Find(b)
	p[max(a, b)] = min(a, b)
}

// parts joins the switches by the cables that are in Peer.
func (g *Graph) parts() Parts {
	parts := NewParts(g.Len())
	for s := range int32(g.Len()) {
		last := int32(None)
		for _, peer := range g.Peer[g.Channel(s, 0):][:g.Radix] {
			if peer > s && peer != last {
				parts.Join(s, peer)
				last = peer
			}
		}
	}
	return parts
}

// findIslands labels the connected parts, and puts back the spare channels that join two of them. It takes
// those with fewer avoided ends first, so that an avoided switch forwards only for what has no other way.
func (g *Graph) findIslands(spare []int, avoided []bool) {
	parts := g.parts()
	for ends := range 3 {
		for _, channel := range spare {
			s, peer := int32(channel/g.Radix), g.Wired[channel]
			if count(avoided[s], avoided[peer]) == ends && parts.Find(s) != parts.Find(peer) {
				parts.Join(s, peer)
				g.Peer[channel], g.Peer[g.Back(channel)] = peer, s
			}
		}
	}
	for s := range parts {
		parts[s] = parts.Find(int32(s))
	}
	g.Island = parts
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// CutOff returns the hosts of f that would lose the others if what is avoided were gone, with or without a LID.
// Of each island of f, the part with the most hosts is taken to stay.
func CutOff(f *topology.Fabric, avoid Avoided) (hosts []*topology.Port) {
	g := read(f)
	before := g.parts()
	_, avoided := g.withdraw(avoid)
	after := g.parts()
	unplugged := make(map[*topology.Port]bool, len(avoid.Cables))
	for _, port := range avoid.Cables {
		unplugged[port] = true
	}
	eachHost := func(visit func(s int32, host *topology.Port, gone bool)) {
		for s, node := range g.Switches {
			for port, far := range node.Links() {
				if !far.Node.IsSwitch() && !far.Node.IsAggregationNode() {
					visit(int32(s), far, avoided[s] || unplugged[port] || unplugged[far])
				}
			}
		}
	}
	sizes, main := make([]int, g.Len()), NewParts(g.Len())
	eachHost(func(s int32, _ *topology.Port, gone bool) { sizes[after.Find(s)] += count(!gone) })
	for part, size := range sizes {
		if island := before.Find(int32(part)); size > sizes[main[island]] {
			main[island] = int32(part)
		}
	}
	eachHost(func(s int32, host *topology.Port, gone bool) {
		if gone || after.Find(s) != main[before.Find(s)] {
			hosts = append(hosts, host)
		}
	})
	return hosts
}
