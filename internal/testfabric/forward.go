package testfabric

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// The reasons for which a packet does not arrive.
var (
	ErrNoRoute   = errors.New("no route")
	ErrLoop      = errors.New("forwarding loop")
	ErrLinkDown  = errors.New("link down")
	ErrNotActive = errors.New("port not active")
	ErrWrongPort = errors.New("routed to a port with another LID")
	ErrNoLane    = errors.New("service level mapped to a lane that carries no data")
	ErrPartition = errors.New("P_Key refused")
)

// packetFields holds what switches look at besides the LID.
type packetFields struct {
	management bool // on VL15, which needs no Active port and no P_Key
	sl         mad.SL
	pkey       mad.PKey
	transport  mad.Transports // 0 keeps to the static routes
}

// forward follows the forwarding tables from an end port, and returns the port by which the
// packet enters its destination. It appends each port that it tries to leave by to trace, if there is one.
func forward(from *port, lid mad.LID, c packetFields, trace *[]*topology.Port) (*port, error) {
	if !lid.IsUnicast() {
		return nil, ErrNoRoute
	}
	if !c.management && from.info.State != mad.PortActive {
		return nil, ErrNotActive
	}
	at := from
	for range mad.MaxHops + 1 {
		out := at
		if at.node.isSwitch() {
			out = at.node.choose(lid, c)
			if out == nil {
				return nil, ErrNoRoute
			}
		}
		if out.number == 0 || out.endPort != nil && (at != from || at.owns(lid)) {
			return out.receive(at, lid, c)
		}
		if trace != nil {
			*trace = append(*trace, out.source())
		}
		var err error
		at, err = cross(at, out, c)
		if err != nil {
			return nil, err
		}
	}
	return nil, ErrLoop
}

func (p *port) receive(by *port, lid mad.LID, c packetFields) (*port, error) {
	switch {
	case !p.owns(lid):
		return nil, ErrWrongPort
	case !c.management && p.info.State != mad.PortActive:
		return nil, ErrNotActive
	}
	return by, nil
}

func (n *node) lookUp(lid mad.LID) *port {
	switch {
	case lid > n.switchInfo.LinearFDBTop || n.off:
		return nil
	case n.isAdaptive():
		return n.port(n.adaptiveRoute(lid).Port)
	case int(lid) >= len(n.lft):
		return nil
	}
	return n.port(mad.PortNumber(n.lft[lid]))
}

// cross takes a packet that entered a node by in over the link at out.
func cross(in, out *port, c packetFields) (*port, error) {
	far := out.far()
	switch {
	case far == nil:
		return nil, ErrLinkDown
	case c.management:
		return far, nil
	case out.info.State != mad.PortActive || far.info.State != mad.PortActive:
		return nil, ErrNotActive
	case int(out.lanes.lane(in.number, c.sl)) >= min(out.info.OperationalVLs.Lanes(), far.info.OperationalVLs.Lanes()):
		return nil, ErrNoLane
	case out.info.PartitionEnforcementOutbound && !out.lets(c.pkey), far.info.PartitionEnforcementInbound && !far.maySend(c.pkey):
		return nil, ErrPartition
	}
	return far, nil
}

var powerOnPKeys = []mad.PKey{mad.DefaultPKey.Full()}

// keys returns the P_Key table, which may lack trailing empty entries.
func (p *port) keys() []mad.PKey {
	if p.pkeys == nil {
		return powerOnPKeys
	}
	return p.pkeys
}

func (p *port) pkey(index int) mad.PKey {
	if keys := p.keys(); index < len(keys) {
		return keys[index]
	}
	return 0
}

// accepts finds the entry that matches a packet's P_Key. Like Linux, it prefers a full member's.
func (p *port) accepts(key mad.PKey) (index int, ok bool) {
	index = slices.Index(p.keys(), key.Full())
	if index < 0 {
		index = slices.IndexFunc(p.keys(), key.Matches)
	}
	return index, index >= 0 && key.IsValid()
}

func (p *port) lets(key mad.PKey) bool {
	_, ok := p.accepts(key)
	return ok
}

// maySend reports whether the table grants key: a limited member cannot pose as a full one.
func (p *port) maySend(key mad.PKey) bool {
	return key.IsValid() && (slices.Contains(p.keys(), key) || slices.Contains(p.keys(), key.Full()))
}

// membership returns the strongest key that p's own host holds in a partition, or 0.
func (p *port) membership(partition mad.PKey) mad.PKey { return p.usableKey(0, partition) }

// Reaches reports whether [Fabric.Deliver] succeeds.
func (f *Fabric) Reaches(from, to *topology.Port, partition mad.PKey) bool {
	return f.Deliver(from, to, partition) == nil
}

// Deliver tells why an RC packet on SL 0 from one end port to the base LID of another would be
// lost, or returns nil. The sender uses the key that its own table holds for the partition.
func (f *Fabric) Deliver(from, to *topology.Port, partition mad.PKey) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	sender := f.port(from).end()
	key := sender.membership(partition)
	if key == 0 {
		return ErrPartition
	}
	return deliver(sender, f.port(to).end(), key)
}

// Forge is Deliver for a sender that disregards its own table and uses exactly key.
// Only enforcement at its switch can stop that.
func (f *Fabric) Forge(from, to *topology.Port, key mad.PKey) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return deliver(f.port(from).end(), f.port(to).end(), key)
}

func deliver(from, to *port, key mad.PKey) error {
	at, err := forward(from, to.info.LID, packetFields{pkey: key, transport: mad.TransportRC}, nil)
	switch {
	case err != nil:
		return err
	case at.end() != to:
		return ErrWrongPort
	case !key.Matches(to.membership(key)):
		return ErrPartition
	}
	return nil
}

// Trace follows the forwarding tables from an end port to a LID, whatever the ports' logical
// states and keys. It returns the ports that the packet leaves by, as far as it gets.
func (f *Fabric) Trace(from *topology.Port, lid mad.LID) ([]*topology.Port, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var trace []*topology.Port
	_, err := forward(f.port(from).end(), lid, packetFields{management: true}, &trace)
	return trace, err
}

// CheckReachability returns an error for the first two end ports that cables join and between which
// no route of Active ports leads. It disregards P_Keys and nodes that are off. A route between
// two switches is not required, since deadlock-free routing may have none.
func (f *Fabric) CheckReachability() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, part := range f.parts() {
		for _, from := range part {
			for _, to := range part {
				if from.number == 0 && to.number == 0 {
					continue
				}
				if err := checkPair(from, to); err != nil {
					return fmt.Errorf("from %v to %v (LID %v): %w", from.source(), to.source(), to.info.LID, err)
				}
			}
		}
	}
	return nil
}

func checkPair(from, to *port) error {
	var buffer [16]*topology.Port
	trace := buffer[:0]
	at, err := forward(from, to.info.LID, packetFields{management: true}, &trace)
	if err != nil {
		return err
	}
	if at.end() != to {
		return ErrWrongPort
	}
	active := from.info.State == mad.PortActive && to.info.State == mad.PortActive
	here := from.node
	for _, hop := range trace {
		out := &here.ports[hop.Number]
		active = active && out.info.State == mad.PortActive && out.peer.info.State == mad.PortActive
		here = out.peer.node
	}
	if !active {
		return ErrNotActive
	}
	return nil
}

// parts returns the end ports of each connected part of the fabric that has a link.
func (f *Fabric) parts() [][]*port {
	var parts [][]*port
	seen := map[*port]bool{}
	for start := range f.endPorts() {
		if seen[start] {
			continue
		}
		seen[start] = true
		part := []*port{start}
		for i := 0; i < len(part); i++ {
			for _, far := range part[i].neighbours() {
				if !seen[far.end()] {
					seen[far.end()] = true
					part = append(part, far.end())
				}
			}
		}
		if len(part) > 1 {
			parts = append(parts, part)
		}
	}
	return parts
}
