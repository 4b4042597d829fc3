package testfabric

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// The faults that only some choices of adaptive routing show.
var (
	ErrCreditLoop = errors.New("credit loop")
	ErrOutOfOrder = errors.New("packets may overtake each other, and the destination cannot take that")
)

// Choices returns the ports by which a switch may forward RC packets on SL 0.
func (f *Fabric) Choices(sw *topology.Node, lid mad.LID) (ports []mad.PortNumber) {
	f.changeNode(sw, func(n *node) {
		for _, p := range n.choices(lid, packetFields{transport: mad.TransportRC}) {
			if p != nil {
				ports = append(ports, p.number)
			}
		}
	})
	return ports
}

// CheckChoices follows every choice that the switches may make for RC and UD packets between the hosts whose links
// are Active. It returns one error for each kind of fault that it finds: [ErrNoRoute], [ErrLinkDown], [ErrWrongPort],
// [ErrLoop], [ErrOutOfOrder] or [ErrCreditLoop]. It takes all traffic to share one lane, and disregards P_Keys.
func (f *Fabric) CheckChoices() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var hosts []*port
	for p := range f.endPorts() {
		if p.number != 0 && p.info.State == mad.PortActive && p.peer.node.isSwitch() {
			hosts = append(hosts, p)
		}
	}
	s := search{faults: map[error]error{}, waits: map[*port]map[*port]bool{}}
	for _, s.to = range hosts {
		for _, s.transport = range []mad.Transports{mad.TransportRC, mad.TransportUD} {
			for _, s.lid = range s.to.lids() {
				s.exits, s.open = map[*node][]*port{}, map[*node]bool{}
				for _, from := range hosts {
					s.visit(from.peer.node)
				}
			}
		}
	}
	finished := map[*port]bool{}
	for channel := range s.waits {
		s.findCreditLoop(channel, finished)
	}
	return errors.Join(slices.Collect(maps.Values(s.faults))...)
}

// search follows the ways to one LID at a time.
type search struct {
	packetFields
	to    *port
	lid   mad.LID
	exits map[*node][]*port // to other switches
	open  map[*node]bool    // the switches on the way that is being followed

	faults map[error]error
	// waits holds, for each way out of a switch, those of the next switch that its packets may need.
	waits map[*port]map[*port]bool
}

func (s *search) fail(kind error, at *node) {
	if s.faults[kind] == nil {
		s.faults[kind] = fmt.Errorf("to LID %v, at %v: %w", s.lid, at.source, kind)
	}
}

func (s *search) visit(n *node) []*port {
	if s.open[n] {
		s.fail(ErrLoop, n)
	}
	exits, seen := s.exits[n]
	if seen {
		return exits
	}
	s.exits[n], s.open[n] = nil, true
	choices := n.choices(s.lid, s.packetFields)
	if len(choices) > 1 && (s.transport != mad.TransportRC || !s.to.outOfOrderSLs.Has(0)) {
		s.fail(ErrOutOfOrder, n)
	}
	for _, out := range choices {
		switch {
		case out == nil:
			s.fail(ErrNoRoute, n)
		case out.number != 0 && (out.info.State != mad.PortActive || out.peer.info.State != mad.PortActive):
			s.fail(ErrLinkDown, n)
		case out.number != 0 && out.peer.node.isSwitch():
			exits = append(exits, out)
			s.noteWaits(out, s.visit(out.peer.node))
		case out.peer != s.to:
			s.fail(ErrWrongPort, n)
		}
	}
	s.exits[n], s.open[n] = exits, false
	return exits
}

func (s *search) noteWaits(out *port, onward []*port) {
	if s.waits[out] == nil {
		s.waits[out] = map[*port]bool{}
	}
	for _, next := range onward {
		s.waits[out][next] = true
	}
}

func (s *search) findCreditLoop(channel *port, finished map[*port]bool) {
	if done, seen := finished[channel]; seen {
		if !done {
			s.faults[ErrCreditLoop] = fmt.Errorf("%w through %v", ErrCreditLoop, channel.source())
		}
		return
	}
	finished[channel] = false
	for next := range s.waits[channel] {
		s.findCreditLoop(next, finished)
	}
	finished[channel] = true
}
