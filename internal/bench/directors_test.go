//go:build interop

package bench_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// directorFabric is leaves below director switches, each of which is a tree of line cards and spines made of the
// same chips as the leaves. Such fabrics have many switches for their hosts, and are seldom regular.
type directorFabric struct {
	radix, leaves, hostsPerLeaf int
	// Each leaf has cablesToEach cables to each director, which go to as many line cards.
	directors, cablesToEach int
}

// directorFabrics have the sizes of large clusters of the years of 24-port and 36-port chips.
var directorFabrics = map[string]directorFabric{
	"directors-24": {radix: 24, leaves: 276, hostsPerLeaf: 16, directors: 8, cablesToEach: 1},
	"directors-36": {radix: 36, leaves: 190, hostsPerLeaf: 18, directors: 6, cablesToEach: 3},
}

// build returns the fabric as it is after some years: one host in 50 is off, one cable in 200 is gone,
// and a few servers are cabled straight to line cards.
func (d directorFabric) build() (*topology.Fabric, error) {
	fabric, random := new(topology.Fabric), rand.New(rand.NewPCG(1, 1))
	var failure error
	add := func(kind mad.NodeType, count, ports int, role string) (nodes []*topology.Node) {
		for range count {
			guid := mad.GUID(0x0002c90300000000 + random.Uint64N(1<<30)*4)
			node, err := fabric.Add(mad.NodeInfo{NodeType: kind, NumPorts: uint8(ports), NodeGUID: guid}, fmt.Sprintf("%s%05d", role, len(fabric.Nodes())))
			if err != nil {
				failure = err
				continue
			}
			for number := range node.Ports {
				port := &node.Ports[number]
				port.Width, port.Speed = mad.Width4x, mad.QDR
			}
			nodes = append(nodes, node)
		}
		return nodes
	}
	used := map[*topology.Node]mad.PortNumber{}
	cable := func(a, b *topology.Node) {
		used[a]++
		used[b]++
		if !a.IsSwitch() || random.IntN(200) > 0 {
			a.Port(used[a]).Connect(b.Port(used[b]))
		}
	}
	hosts := add(mad.NodeCA, d.leaves*d.hostsPerLeaf, 1, "node")
	leaves := add(mad.NodeSwitch, d.leaves, d.radix, "leaf")
	for i, host := range hosts {
		cable(host, leaves[i/d.hostsPerLeaf])
	}
	const servers = 2
	half, cables := d.radix/2, d.leaves*d.cablesToEach
	for range d.directors {
		cards, spines := add(mad.NodeSwitch, (cables+servers+half-1)/half, d.radix, "card"), add(mad.NodeSwitch, half, d.radix, "spine")
		for i := range cables {
			cable(leaves[i/d.cablesToEach], cards[i%len(cards)])
		}
		for i := range len(cards) * half {
			cable(cards[i/half], spines[i%half])
		}
		for i, server := range add(mad.NodeCA, servers, 1, "server") {
			cable(server, cards[(cables+i)%len(cards)])
		}
	}
	fabric.RemoveFunc(func(node *topology.Node) bool { return !node.IsSwitch() && node != hosts[0] && random.IntN(50) == 0 })
	return fabric, failure
}
