package testfabric

import (
	"encoding/binary"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const portsPerMask = 16

// Multicast returns the end ports that get a packet which from sends to a group, and how many
// copies each gets. A loop shows as two copies or more, and as a copy for the sender.
// The sender uses the key that its own table holds for the partition.
func (f *Fabric) Multicast(from *topology.Port, mlid mad.LID, partition mad.PKey) map[*topology.Port]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	sender := f.port(from).end()
	s := spread{mlid: mlid, packetFields: packetFields{pkey: sender.membership(partition)}, copies: map[*topology.Port]int{}, crossed: map[*port]int{}}
	switch {
	case s.pkey == 0 || sender.info.State != mad.PortActive:
	case sender.number == 0:
		s.replicate(sender)
	default:
		s.leave(sender, sender)
	}
	return s.copies
}

type spread struct {
	packetFields
	mlid    mad.LID
	copies  map[*topology.Port]int
	crossed map[*port]int
}

func (s *spread) leave(in, out *port) {
	const laps = 2 // This is enough to show a loop.
	at := out
	if out.number != 0 {
		at, _ = cross(in, out, s.packetFields)
		if at == nil || s.crossed[out] == laps {
			return
		}
		s.crossed[out]++
	}
	if at.endPort == nil {
		s.replicate(at)
	} else if at.info.State == mad.PortActive && s.pkey.Matches(at.membership(s.pkey)) {
		s.copies[at.source()]++
	}
}

func (s *spread) replicate(in *port) {
	n := in.node
	if top := n.switchInfo.MulticastFDBTop; top != 0 && s.mlid > top {
		return
	}
	for _, number := range n.multicastPorts(s.mlid) {
		if number != in.number {
			s.leave(in, &n.ports[number])
		}
	}
}

func (n *node) multicastPorts(mlid mad.LID) []mad.PortNumber {
	if !mlid.IsMulticast() {
		return nil
	}
	var ports []mad.PortNumber
	entry := int(mlid - mad.MinMulticastLID)
	for number := range n.ports {
		block := n.mft[mad.MulticastTableModifier(number/portsPerMask, entry/mad.MLIDsPerBlock)]
		if binary.BigEndian.Uint16(block[2*(entry%mad.MLIDsPerBlock):])>>(number%portsPerMask)&1 != 0 {
			ports = append(ports, mad.PortNumber(number))
		}
	}
	return ports
}
