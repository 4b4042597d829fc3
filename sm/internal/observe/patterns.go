package observe

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/topology"
)

// patterns predicts which ports of a switch are parallel cables to one neighbour. Fabrics
// are cabled to a plan, so a switch is much like the others that have the same place in it.
type patterns struct {
	registry *perport.Registry
	// neighbours holds the node GUID that was last seen beyond each port.
	neighbours *perport.Table[mad.GUID]
	// bundled marks the switches to which a neighbour was seen to have parallel cables.
	bundled *perport.Table[bool]
	byPlace map[switchPlace]*pattern
}

// switchPlace is what is known of a switch before its cables are.
type switchPlace struct {
	distance int
	bundled  bool
}

// pattern is what has been seen of the switches in one place.
type pattern struct {
	// seen holds the port numbers beyond which a neighbour has been seen.
	seen portSet
	// parallel holds, for each port number, those that have led to the same neighbour on some switch.
	parallel [256]portSet
}

// portSet has a bit for each port number.
type portSet [4]uint64

func (s *portSet) add(n mad.PortNumber)      { s[n/64] |= 1 << (n % 64) }
func (s *portSet) remove(n mad.PortNumber)   { s[n/64] &^= 1 << (n % 64) }
func (s *portSet) has(n mad.PortNumber) bool { return s[n/64]>>(n%64)&1 != 0 }

func newPatterns(registry *perport.Registry) *patterns {
	return &patterns{
		registry: registry, neighbours: perport.Ports[mad.GUID](registry), bundled: perport.Ends[bool](registry),
		byPlace: map[switchPlace]*pattern{},
	}
}

func (p *patterns) of(node *topology.Node) *pattern {
	end := &endsOf(node)[0]
	place := switchPlace{min(end.Path.Len(), mad.MaxHops), *p.bundled.Of(end)}
	if p.byPlace[place] == nil {
		p.byPlace[place] = new(pattern)
	}
	return p.byPlace[place]
}

func (p *patterns) learnCable(port *topology.Port) {
	p.learn(port, port.Peer.Node.GUID())
	p.learn(port.Peer, port.Node.GUID())
}

// learn notes which node lies beyond a port.
func (p *patterns) learn(port *topology.Port, neighbour mad.GUID) {
	if !port.Node.IsSwitch() || *p.neighbours.Of(port) == neighbour {
		return
	}
	*p.neighbours.Of(port) = neighbour
	like := p.of(port.Node)
	like.seen.add(port.Number)
	for number, other := range p.neighbours.Row(port.Node) {
		if other != neighbour || number == int(port.Number) {
			continue
		}
		like.parallel[number].add(port.Number)
		like.parallel[port.Number].add(mad.PortNumber(number))
		if far := p.registry.Fabric.Node(neighbour); far != nil && far.IsSwitch() {
			*p.bundled.Of(&far.Ports[0]) = true
		}
	}
}

// mayMeet reports whether a port may lead to the same node as one of the others. Any two that have not been seen may.
func (p *pattern) mayMeet(number mad.PortNumber, others *portSet) bool {
	for i, word := range others {
		suspects := p.parallel[number][i]
		if !p.seen.has(number) {
			suspects |= ^p.seen[i]
		}
		if word&suspects != 0 {
			return true
		}
	}
	return false
}
