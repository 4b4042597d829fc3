package topology

import (
	"fmt"
	"iter"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// Node is a switch, a channel adapter or a router. Its GUID identifies it;
// descriptions are often shared.
type Node struct {
	index int
	// Ports holds each port at its number. Entry 0 is unused, except on a switch.
	Ports []Port
	// Info is what the node says of itself. Do not change its NodeGUID or NumPorts.
	Info mad.NodeInfo
	// Description is as the node's owner set it: any bytes. String escapes it.
	Description string
	// Switch is zero for other nodes. A topology file gives only its EnhancedPort0.
	Switch mad.SwitchInfo
}

// GUID returns the node GUID.
func (n *Node) GUID() mad.GUID { return n.Info.NodeGUID }

// IsSwitch reports whether n is a switch.
func (n *Node) IsSwitch() bool { return n.Info.NodeType == mad.NodeSwitch }

// Index returns n's place in [Fabric.Nodes], for tables that are indexed by node.
func (n *Node) Index() int { return n.index }

// Port returns the port with the given number, or nil if n has none.
func (n *Node) Port(number mad.PortNumber) *Port {
	if int(number) >= len(n.Ports) || number == 0 && !n.IsSwitch() {
		return nil
	}
	return &n.Ports[number]
}

// Links yields each cabled port of n and the port at the far end.
func (n *Node) Links() iter.Seq2[*Port, *Port] {
	return func(yield func(*Port, *Port) bool) {
		for i := range n.Ports {
			if port := &n.Ports[i]; port.Peer != nil && !yield(port, port.Peer) {
				return
			}
		}
	}
}

// String gives the quoted description and the GUID. It is safe to print.
func (n *Node) String() string { return fmt.Sprintf("%q (%v)", n.Description, n.GUID()) }

// Port is one port of a [Node].
type Port struct {
	Node *Node
	// Peer is the port at the far end of the cable, or nil. Change it with Connect and Disconnect.
	Peer   *Port
	Number mad.PortNumber
	// Width and Speed are those at which the link runs, or zero if unknown.
	Width mad.Width
	Speed mad.Speed
	// GUID is the port GUID. A switch has one on port 0 only.
	GUID mad.GUID
	// Info is the port as discovery read it; its State is 0 if it was not read.
	// A topology file gives only its LID and LMC.
	Info mad.PortInfo
	// Path leads from [Fabric.Local] to an end port, in a fabric that was discovered.
	Path mad.Path
	// Virtual is nil unless an adapter has been asked for its virtual ports, as the subnet manager does. Discovery does not.
	Virtual *Virtualization
}

// EndPort returns the port that holds p's addresses, keys and capabilities: port 0
// for a port of a switch, and otherwise p itself.
func (p *Port) EndPort() *Port {
	if p.Node.IsSwitch() {
		return &p.Node.Ports[0]
	}
	return p
}

// LID returns the base LID at which p is managed, or 0 if it has none.
func (p *Port) LID() mad.LID { return p.EndPort().Info.LID }

// LMC returns the LID mask control that goes with [Port.LID].
func (p *Port) LMC() mad.LMC { return p.EndPort().Info.LMC }

// Rate returns the rate of p's link, or 0 if it is unknown.
func (p *Port) Rate() mad.Rate { return mad.LinkRate(p.Width, p.Speed) }

// Route returns the directed route to the agent that manages p, in a fabric that
// was discovered. It carries the port's M_Key if discovery saw that.
func (p *Port) Route() smp.Route {
	end := p.EndPort()
	return smp.Along(end.Path).WithKey(end.Info.MKey)
}

// Connect cables p to peer, a port of the same Fabric. Cables that either had are removed.
func (p *Port) Connect(peer *Port) {
	p.Disconnect()
	peer.Disconnect()
	p.Peer, peer.Peer = peer, p
}

// Disconnect removes p's cable, if it has one.
func (p *Port) Disconnect() {
	if p.Peer != nil {
		p.Peer.Peer = nil
		p.Peer = nil
	}
}

// String gives the node and the port number. It is safe to print.
func (p *Port) String() string { return fmt.Sprintf("%v port %d", p.Node, p.Number) }
