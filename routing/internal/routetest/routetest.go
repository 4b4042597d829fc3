// Package routetest builds fabrics for the tests and benchmarks of routing.
package routetest

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Generate returns a fabric whose ports have one LID each.
func Generate(t testing.TB, shape topology.Shape, options topology.GenerateOptions) *topology.Fabric {
	t.Helper()
	fabric, err := topology.Generate(shape, options)
	require.NoError(t, err)
	return Number(fabric, 0)
}

// Named returns a whole built-in fabric whose ports have one LID each.
func Named(t testing.TB, name string) *topology.Fabric {
	t.Helper()
	return Generate(t, topology.Named(name), topology.GenerateOptions{})
}

// Number gives the ports LIDs in the order of their nodes, and returns fabric. Switches get one each.
func Number(fabric *topology.Fabric, lmc mad.LMC) *topology.Fabric {
	next := mad.LID(lmc.Count())
	for port := range fabric.EndPorts() {
		port.Info.LID, port.Info.LMC = next, lmc
		if port.Node.IsSwitch() {
			port.Info.LMC = 0
		}
		next += mad.LID(lmc.Count())
	}
	return fabric
}

// ShuffleLIDs deals the ports' LIDs out again at random, and returns fabric.
func ShuffleLIDs(fabric *topology.Fabric, seed uint64) *topology.Fabric {
	var lids []*mad.LID
	for port := range fabric.EndPorts() {
		lids = append(lids, &port.Info.LID)
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(lids), func(i, j int) { *lids[i], *lids[j] = *lids[j], *lids[i] })
	return fabric
}

// Trunks returns one end of each cable between switches.
func Trunks(fabric *topology.Fabric) (ports []*topology.Port) {
	for a, b := range fabric.Links() {
		if a.Node.IsSwitch() && b.Node.IsSwitch() {
			ports = append(ports, a)
		}
	}
	return ports
}

// Twin returns the port of fabric that has the node GUID and the number of a port of another.
func Twin(fabric *topology.Fabric, port *topology.Port) *topology.Port {
	return fabric.Node(port.Node.GUID()).Port(port.Number)
}

// Without returns a copy of fabric that lacks the cables at the given ports.
func Without(fabric *topology.Fabric, ports ...*topology.Port) *topology.Fabric {
	clone := fabric.Clone()
	for _, port := range ports {
		Twin(clone, port).Disconnect()
	}
	return clone
}

// Add adds a node whose GUID is higher than any that [Generate] gives.
func Add(fabric *topology.Fabric, kind mad.NodeType, ports uint8, description string) *topology.Node {
	for guid := 1<<60 + mad.GUID(len(fabric.Nodes())); ; guid++ {
		if node, err := fabric.Add(mad.NodeInfo{NodeType: kind, NumPorts: ports, NodeGUID: guid}, description); err == nil {
			return node
		}
	}
}

// Cable joins the first free ports of two nodes, if both have one.
func Cable(a, b *topology.Node) {
	for i := 1; i < len(a.Ports); i++ {
		for j := 1; j < len(b.Ports) && a.Ports[i].Peer == nil; j++ {
			if b.Ports[j].Peer == nil && &a.Ports[i] != &b.Ports[j] {
				a.Ports[i].Connect(&b.Ports[j])
				return
			}
		}
	}
}

// AddHosts cables new hosts to a switch.
func AddHosts(fabric *topology.Fabric, to *topology.Node, count int) {
	for range count {
		Cable(Add(fabric, mad.NodeCA, 1, "host"), to)
	}
}
