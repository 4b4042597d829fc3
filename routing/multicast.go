package routing

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

// Multicast is the multicast forwarding tables of a fabric, for [Verify]. The zero value has no entries.
type Multicast struct {
	entries map[multicastEntry][]mad.PortNumber
}

type multicastEntry struct {
	node mad.GUID
	mlid mad.LID
}

// Add notes that a switch forwards an MLID by one of its ports. The switch is matched by its GUID.
func (m *Multicast) Add(mlid mad.LID, port *topology.Port) {
	if m.entries == nil {
		m.entries = map[multicastEntry][]mad.PortNumber{}
	}
	entry := multicastEntry{port.Node.GUID(), mlid}
	m.entries[entry] = append(m.entries[entry], port.Number)
}

// turns has a packet that a neighbour forwards to a switch wait for all other ports of that switch's entry.
func (m *Multicast) turns(g *graph.Graph) *flow.Turns {
	turns := flow.NewTurns(g)
	for entry, ports := range m.entries {
		s := g.Number(entry.node)
		if s == graph.None {
			continue
		}
		for _, port := range ports {
			channel := g.Channel(s, byte(port))
			next, inlet := g.Wired[channel], g.PeerPort[channel]
			if next == graph.None {
				continue
			}
			for _, onward := range m.entries[multicastEntry{g.Switches[next].GUID(), entry.mlid}] {
				if byte(onward) != inlet {
					turns.Add(inlet, g.Channel(next, byte(onward)))
				}
			}
		}
	}
	return turns
}
