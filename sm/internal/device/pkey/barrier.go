package pkey

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// debt is what one port that can send may hold, although it should not.
type debt struct {
	// unread says that this could be any key.
	unread bool
	keys   []mad.PKey
	// stuck says that the port cannot be made to give the keys up.
	stuck bool
}

// barrier holds the additions to a partition back while any port may still hold a revoked key of it.
// Then at no moment can two ports talk unless the old or the new policy lets them.
type barrier struct {
	// unread counts the ports that may hold any key, and one more while another manager has yet to be heard.
	unread    int
	listening debt
	// owed counts the debts by partition, and paying those of them that are not stuck.
	owed, paying map[mad.PKey]int
	// lowered is set when an addition may have become possible.
	lowered bool
}

func newBarrier() barrier { return barrier{owed: map[mad.PKey]int{}, paying: map[mad.PKey]int{}} }

// replace takes a port's new debt in the place of its old one.
func (b *barrier) replace(old *debt, next debt) {
	b.count(next, 1)
	b.count(*old, -1)
	b.lowered = b.lowered || old.stuck && !next.stuck
	*old = next
}

func (b *barrier) count(d debt, delta int) {
	if d.unread {
		b.unread += delta
		b.lowered = b.lowered || b.unread == 0
	}
	for _, key := range d.keys {
		b.countIn(b.owed, key.Base(), delta)
		if !d.stuck {
			b.countIn(b.paying, key.Base(), delta)
		}
	}
}

func (b *barrier) countIn(counts map[mad.PKey]int, key mad.PKey, delta int) {
	counts[key] += delta
	if counts[key] == 0 {
		delete(counts, key)
		b.lowered = true
	}
}

func (b *barrier) isClear() bool { return b.unread == 0 && len(b.owed) == 0 }

func (b *barrier) blocks(key mad.PKey) bool { return b.unread > 0 || b.owed[key.Base()] > 0 }

// liftsSoon reports whether what blocks a key is being seen to.
func (b *barrier) liftsSoon(key mad.PKey) bool { return b.unread > 0 || b.paying[key.Base()] > 0 }

// parts numbers the pieces of the fabric that Active cables hold together and in which hosts can send.
// A piece with no such host counts to a neighbour, so that a cable between equal numbers brings no hosts together.
type parts map[*topology.Node]int

// localPart is the number of the manager's own piece.
const localPart = 1

func findParts(observer *observe.Observer, joins func(*topology.Port) bool) parts {
	p := parts{}
	local := observer.Local()
	if local.Peer != nil {
		local = local.Peer
	}
	pieces := [][]*topology.Node{p.spread([]*topology.Node{local.Node}, localPart, joins)}
	for end := range observer.Switches() {
		if p[end.Node] == 0 && hasSender(observer, end.Node) {
			pieces = append(pieces, p.spread([]*topology.Node{end.Node}, len(pieces)+1, joins))
		}
	}
	for i, piece := range pieces {
		p.spread(piece, i+1, func(*topology.Port) bool { return true })
	}
	return p
}

// spread gives a number to the switches, and to all without one that the chosen cables lead to. It returns them all.
func (p parts) spread(nodes []*topology.Node, number int, chosen func(*topology.Port) bool) []*topology.Node {
	p[nodes[0]] = number
	for i := 0; i < len(nodes); i++ {
		for port, peer := range nodes[i].Links() {
			if peer.Node.IsSwitch() && p[peer.Node] == 0 && chosen(port) {
				p[peer.Node], nodes = number, append(nodes, peer.Node)
			}
		}
	}
	return nodes
}

func hasSender(observer *observe.Observer, node *topology.Node) bool {
	for i := 1; i < len(node.Ports); i++ {
		if port := &node.Ports[i]; isLive(port) && (observer.Blind(port) || ports.FacesHost(port)) {
			return true
		}
	}
	return false
}

// isLive reports whether a link may carry traffic. That of a port which could not be read may.
func isLive(port *topology.Port) bool {
	return port.Info.State >= mad.PortArmed || port.Info.State == 0
}
