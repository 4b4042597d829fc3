package mad

// NodeRecord describes a node, once for each of its ports that has a LID.
//
//mad:layout 108 ClassSA 0x0011
type NodeRecord struct {
	LID         LID
	reserved    uint16
	Info        NodeInfo
	Description NodeDescription
}

// PortInfoRecord describes one port. The M_Key is zero unless the query was trusted.
//
//mad:layout 68 ClassSA 0x0012
type PortInfoRecord struct {
	// EndPortLID is the port's own LID, or on a switch that of port 0.
	EndPortLID LID
	Port       PortNumber
	// Options holds [PortInfoExtendedSpeeds].
	Options uint8
	Info    PortInfo
}

// PortInfoExtendedSpeeds is the option of a [PortInfoRecord] query by which the
// requester says that it understands extended speeds.
const PortInfoExtendedSpeeds uint8 = 0x80

// PortInfoMatchCapabilities is the modifier with which a [PortInfoRecord] query
// matches the ports that have at least the given CapabilityMask bits.
const PortInfoMatchCapabilities uint32 = 1 << 31

// PortInfoMatchCapabilities2 is [PortInfoMatchCapabilities] for CapabilityMask2.
const PortInfoMatchCapabilities2 uint32 = 1 << 30

// SLToVLRecord is the lane map from one port of a node to another.
//
//mad:layout 16 ClassSA 0x0013
type SLToVLRecord struct {
	LID      LID
	InPort   PortNumber
	OutPort  PortNumber
	reserved uint32
	Table    SLToVLTable
}

// SwitchInfoRecord describes a switch.
//
//mad:layout 68 ClassSA 0x0014
type SwitchInfoRecord struct {
	LID      LID
	reserved uint16
	Info     SwitchInfo
}

// LFTRecord is one block of a switch's linear forwarding table.
//
//mad:layout 72 ClassSA 0x0015
type LFTRecord struct {
	LID      LID
	Block    uint16
	reserved uint32
	Table    LinearForwardingTable
}

// RFTRecord is one block of a switch's random forwarding table.
//
//mad:layout 72 ClassSA 0x0016
type RFTRecord struct {
	LID      LID
	Block    uint16
	reserved uint32
	Table    RandomForwardingTable
}

// MFTRecord is one block of a switch's multicast forwarding table, for the 16 ports from 16 × Position on.
//
//mad:layout 72 ClassSA 0x0017
type MFTRecord struct {
	LID       LID
	Position  uint8  `bits:"4"`
	reserved1 uint8  `bits:"3"`
	Block     uint16 `bits:"9"`
	reserved2 uint32
	Table     MulticastForwardingTable
}

// SMInfoRecord describes one of the subnet's managers.
//
//mad:layout 25 ClassSA 0x0018
type SMInfoRecord struct {
	LID      LID
	reserved uint16
	Info     SMInfo
}

// LinkRecord is one direction of a cable.
//
//mad:layout 8 ClassSA 0x0020
type LinkRecord struct {
	FromLID  LID
	FromPort PortNumber
	ToPort   PortNumber
	ToLID    LID
	reserved uint16
}

// GUIDInfoRecord is one block of a port's GUIDs. GUIDInfoMaskGUIDs.Element(i) selects one of them.
//
//mad:layout 72 ClassSA 0x0030
type GUIDInfoRecord struct {
	LID       LID
	Block     uint8
	reserved1 uint8
	reserved2 uint32
	GUIDs     [8]GUID `components:"8x64"`
}

// PKeyTableRecord is one block of a port's partition keys. Only trusted queries get it.
//
//mad:layout 72 ClassSA 0x0033
type PKeyTableRecord struct {
	LID      LID
	Block    uint16
	Port     PortNumber
	reserved [3]byte
	Table    PKeyTable
}

// VLArbitrationRecord is one block of a port's arbitration weights.
//
//mad:layout 72 ClassSA 0x0036
type VLArbitrationRecord struct {
	LID      LID
	Port     PortNumber
	Block    VLArbitrationBlock
	reserved uint32
	Table    VLArbitrationTable
}
