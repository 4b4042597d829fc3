package mad

import "encoding/binary"

// VirtualizationInfo says whether an adapter's port has virtual ports, such as those of SR-IOV. Ports with
// [Cap2Virtualization] have it. This layout, and those of the virtual ports, come from openly licensed
// headers and have not been compared with a real device.
//
//mad:layout 64 ClassSMP 0xffb0
type VirtualizationInfo struct {
	// Capacity is the number of virtual ports, and Top the highest index in use. Index 0 is the physical port.
	Capacity         uint16
	Top              VPortIndex
	Enabled          bool
	ClientReregister bool
	StateChanged     bool
	reserved1        uint16 `bits:"13"`
	Revision         uint8
	Capabilities     uint8
	reserved2        [56]byte
}

// VPortIndex numbers the virtual ports of one physical port.
type VPortIndex uint16

// VPortModifier selects a virtual port, and a block if the attribute is a table. The position of the
// index is inferred from [PKeyTableModifier]: confirm it on each device with Gets, before any Set.
func VPortModifier(index VPortIndex, block int) uint32 {
	return uint32(index)<<16 | uint32(block)&0xffff
}

// VPortInfo holds the state and the addresses of a virtual port. See [VPortModifier].
//
//mad:layout 64 ClassSMP 0xffb1
type VPortInfo struct {
	// State is 0 in a Set that leaves it as it is.
	State            PortState `bits:"4"`
	ClientReregister bool
	// LIDRequired says that the port needs a LID of its own. Otherwise it has that of the port LIDFrom.
	LIDRequired    bool
	reserved1      uint8 `bits:"2"`
	GUIDCap        uint8
	Capabilities   uint16
	PKeyViolations uint16
	QKeyViolations uint16
	LID            LID
	LIDFrom        VPortIndex
	GUID           GUID
	Profile        uint64
	reserved2      [36]byte
}

// VNodeInfo describes the virtual adapter that a virtual port belongs to. See [VPortModifier].
//
//mad:layout 64 ClassSMP 0xffb2
type VNodeInfo struct {
	PartitionCap uint16
	LocalPort    PortNumber
	NumPorts     uint8
	NodeGUID     GUID
	reserved     [52]byte
}

// VPortStatesPerBlock is the number of entries in a [VPortStateTable].
const VPortStatesPerBlock = 128

// VPortStateTable is one block of the states of a port's virtual ports. The modifier is inferred to be the block's number.
//
//mad:layout 64 ClassSMP 0xffb3
type VPortStateTable struct {
	States [128]PortState `bits:"4"`
}

// VNodeDescription is the name of a virtual adapter. See [VPortModifier].
//
//mad:layout 64 ClassSMP 0xffb4
type VNodeDescription struct {
	Description NodeDescription
}

// VPortGUIDInfo is one block of a virtual port's GUIDs. Its layout is inferred from [GUIDInfo]. See [VPortModifier].
//
//mad:layout 64 ClassSMP 0xffb5
type VPortGUIDInfo struct {
	GUIDs [8]GUID
}

// VPortPKeyTable is one block of a virtual port's partition keys. See [VPortModifier].
//
//mad:layout 64 ClassSMP 0xffb6
type VPortPKeyTable struct {
	Keys [32]PKey
}

// The traps of virtual ports. See [Notice.VirtualTrap].
const (
	TrapVPortLocalChanges TrapNumber = 1144
	TrapVPortStateChanged TrapNumber = 1146
	TrapVPortBadPKey      TrapNumber = 1257
	TrapVPortBadQKey      TrapNumber = 1258
)

// Where the parts of a virtual port's trap lie in a notice's details.
const (
	virtualTrapLID    = 2
	virtualTrapNumber = 52
)

// VirtualTrap returns which trap of virtual ports a notice is, or 0 if it is none. They are inferred
// to be vendor notices with the number at their end. A generic notice with such a number counts too.
func (n *Notice) VirtualTrap() TrapNumber {
	number := n.Trap
	if !n.Generic {
		number = TrapNumber(binary.BigEndian.Uint16(n.Details[virtualTrapNumber:]))
	}
	switch number {
	case TrapVPortLocalChanges, TrapVPortStateChanged, TrapVPortBadPKey, TrapVPortBadQKey:
		if n.Generic || n.Producer == MellanoxVendorID {
			return number
		}
	default:
	}
	return 0
}

// NewVirtualNotice returns a trap of virtual ports, as the physical port at lid raises it.
func NewVirtualNotice(trap TrapNumber, deviceID uint16, lid LID) Notice {
	n := Notice{Type: NoticeInformational, Producer: MellanoxVendorID, Trap: TrapNumber(deviceID), IssuerLID: lid}
	binary.BigEndian.PutUint16(n.Details[virtualTrapLID:], uint16(lid))
	binary.BigEndian.PutUint16(n.Details[virtualTrapNumber:], uint16(trap))
	return n
}
