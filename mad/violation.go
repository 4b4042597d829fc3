package mad

import "encoding/binary"

// Where the details of trap 256 tell of a directed route.
const (
	badMKeyDrSLID = 4
	badMKeyHops   = 23
	badMKeyPath   = 24

	directedNotice, truncatedPath, hopCountMask = 0x80, 0x40, 0x3f
)

// NewBadMKeyNotice returns trap 256, as a node of the given type raises it for a request that came from a LID.
// For a request that was routed by LID, only the header and the M_Key count.
func NewBadMKeyNotice(node NodeType, from LID, request *DirectedSMP) Notice {
	n := Notice{Generic: true, Type: NoticeSecurity, Producer: Producer(node), Trap: TrapBadMKey}
	details := n.Details[:]
	binary.BigEndian.PutUint16(details[2:], uint16(from))
	details[6] = byte(request.Method)
	binary.BigEndian.PutUint16(details[8:], uint16(request.AttributeID))
	binary.BigEndian.PutUint32(details[10:], request.Modifier)
	binary.BigEndian.PutUint64(details[14:], uint64(request.MKey))
	if request.Class != ClassSMPDirected {
		return n
	}
	_, hops := request.Hops()
	hops &= hopCountMask
	binary.BigEndian.PutUint16(details[badMKeyDrSLID:], uint16(request.DrSLID))
	details[badMKeyHops] = directedNotice | hops
	if copy(details[badMKeyPath:], request.ReturnPath[:hops+1]) <= int(hops) {
		details[badMKeyHops] |= truncatedPath
	}
	return n
}

// Sender tells where the packet came from that traps 256 to 259 complain of. For a directed SMP
// the LID is [PermissiveLID], and back leads from the trap's issuer to the sender. The LID is 0 if the trap does not tell.
func (n *Notice) Sender() (lid LID, back Path) {
	if !n.isAmong(TrapBadMKey, TrapBadSwitchPKey) {
		return 0, Path{}
	}
	flags, path := n.Details[badMKeyHops], n.Details[badMKeyPath:]
	if n.Trap != TrapBadMKey || flags&directedNotice == 0 {
		if n.LID() == PermissiveLID {
			return 0, Path{}
		}
		return n.LID(), Path{}
	}
	source, hops := LID(binary.BigEndian.Uint16(n.Details[badMKeyDrSLID:])), int(flags&hopCountMask)
	switch {
	case source != PermissiveLID:
		return source, Path{}
	case flags&truncatedPath != 0 || hops >= len(path):
		return 0, Path{}
	}
	return PermissiveLID, reversed(path[1 : hops+1])
}

// Back returns the path from the port at which the SMP has arrived to the start of its directed route.
func (s *DirectedSMP) Back() Path {
	_, hops := s.Hops()
	return reversed(s.ReturnPath[1 : min(int(hops), MaxHops)+1])
}

func reversed(ports []byte) (path Path) {
	for i := len(ports) - 1; i >= 0; i-- {
		path = path.Then(PortNumber(ports[i]))
	}
	return path
}
