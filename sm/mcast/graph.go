package mcast

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// unreachable is the distance of a switch that cannot be reached.
const unreachable = math.MaxUint16

// link is one direction of a cable between switches.
type link struct {
	to         int32
	port, back mad.PortNumber
	// slope is Level if the unicast routes are unknown.
	slope    routing.Slope
	backbone bool
}

// attachment is where an end port meets its switch.
type attachment struct {
	at   int32
	port mad.PortNumber
}

// graph is the part of a fabric that can forward multicast. It names a switch by its index in switches.
type graph struct {
	switches []*topology.Node
	byGUID   map[mad.GUID]int32
	links    [][]link
	// attachments is indexed by port GUID.
	attachments map[mad.GUID]attachment
	withHosts   []int32
	// sloped is set if the unicast routes give the links an upper end, which the trees must then respect.
	sloped bool

	// These hold the results that have been asked for so far.
	distances map[search][]uint16
	ancestors map[int32][]int32
	measured  *centre
}

// centre tells which switches make good roots.
type centre struct {
	// totalDistance sums each switch's distances to those that have hosts.
	totalDistance []int
	// roots are the switches with the least such sum. reach is the greatest distance from the first of them to a switch with hosts.
	roots []int32
	reach uint16
}

func newGraph(fabric *topology.Fabric, tables *routing.Tables) *graph {
	var hierarchy *routing.Hierarchy
	if tables != nil {
		// This fails only if the context ends.
		hierarchy, _ = tables.Hierarchy(context.Background())
	}
	g := &graph{
		byGUID: map[mad.GUID]int32{}, distances: map[search][]uint16{}, ancestors: map[int32][]int32{},
		attachments: make(map[mad.GUID]attachment, len(fabric.Nodes())),
	}
	byNode := slices.Repeat([]int32{-1}, len(fabric.Nodes()))
	for node := range fabric.Switches() {
		if node.Switch.MulticastFDBCap > 0 {
			byNode[node.Index()] = int32(len(g.switches))
			g.byGUID[node.GUID()] = byNode[node.Index()]
			g.switches = append(g.switches, node)
		}
	}
	g.links = make([][]link, len(g.switches))
	for i, node := range g.switches {
		at, hosts := int32(i), false
		g.attachments[node.Ports[0].GUID] = attachment{at, 0}
		g.links[at] = make([]link, 0, len(node.Ports))
		for port, peer := range node.Links() {
			switch to := byNode[peer.Node.Index()]; {
			case !peer.Node.IsSwitch():
				g.attachments[peer.GUID], hosts = attachment{at, port.Number}, true
			case to >= 0 && to != at && carriesData(port) && carriesData(peer):
				l := link{to: to, port: port.Number, back: peer.Number, slope: routing.Level}
				if hierarchy != nil {
					l.slope, l.backbone = hierarchy.Slope(port), hierarchy.OnBackbone(port)
				}
				if l.slope != routing.Unused {
					g.links[at] = append(g.links[at], l)
				}
				g.sloped = g.sloped || l.slope == routing.Up
			}
		}
		if hosts {
			g.withHosts = append(g.withHosts, at)
		}
	}
	return g
}

func carriesData(port *topology.Port) bool {
	return port.Info.State != mad.PortDown && port.Info.State != mad.PortInit
}

// linkAt returns the usable cable on a port of a switch.
func (g *graph) linkAt(at int32, port mad.PortNumber) (link, bool) {
	i, ok := slices.BinarySearchFunc(g.links[at], port, func(l link, port mad.PortNumber) int { return int(l.port) - int(port) })
	if !ok {
		return link{}, false
	}
	return g.links[at][i], true
}

// distancesFrom returns each switch's distance from the root of a search.
func (g *graph) distancesFrom(from search) []uint16 {
	if known := g.distances[from]; known != nil {
		return known
	}
	root := from.root
	distances := slices.Repeat([]uint16{unreachable}, len(g.switches))
	distances[root] = 0
	queue := append(make([]int32, 0, len(g.switches)), root)
	for i := 0; i < len(queue); i++ {
		for _, l := range g.links[queue[i]] {
			if distances[l.to] == unreachable && from.style.descends(l) {
				distances[l.to] = distances[queue[i]] + 1
				queue = append(queue, l.to)
			}
		}
	}
	g.distances[from] = distances
	return distances
}

func (g *graph) centre() *centre {
	if g.measured != nil {
		return g.measured
	}
	c := &centre{totalDistance: make([]int, len(g.switches))}
	for sources := range slices.Chunk(g.withHosts, 64) {
		g.addDistances(c.totalDistance, sources)
	}
	least := slices.Min(c.totalDistance)
	for at, totalDistance := range c.totalDistance {
		if totalDistance == least {
			c.roots = append(c.roots, int32(at))
		}
	}
	// The order of discovery differs from one manager to the next, but GUIDs do not.
	slices.SortFunc(c.roots, g.compare)
	distances := g.distancesFrom(search{root: c.roots[0]})
	for _, at := range g.withHosts {
		if distances[at] != unreachable {
			c.reach = max(c.reach, distances[at])
		}
	}
	g.measured = c
	return c
}

func (g *graph) compare(a, b int32) int {
	return cmp.Compare(g.switches[a].GUID(), g.switches[b].GUID())
}

// addDistances adds each switch's distances from up to 64 sources, searching from all at once.
func (g *graph) addDistances(sums []int, sources []int32) {
	seen := make([]uint64, len(g.switches))
	for bit, at := range sources {
		seen[at] = 1 << bit
	}
	next := make([]uint64, len(seen))
	for distance, grew := 1, true; grew; distance++ {
		grew = false
		for at, links := range g.links {
			reached := seen[at]
			for _, l := range links {
				reached |= seen[l.to]
			}
			next[at] = reached
			sums[at] += distance * bits.OnesCount64(reached&^seen[at])
			grew = grew || reached != seen[at]
		}
		seen, next = next, seen
	}
	for at, reached := range seen {
		sums[at] += len(g.switches) * (len(sources) - bits.OnesCount64(reached))
	}
}
