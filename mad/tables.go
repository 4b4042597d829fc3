package mad

// The number of entries in one block of each table.
const (
	GUIDsPerBlock         = 8
	PKeysPerBlock         = 32
	VLArbitrationPerBlock = 32
	LIDsPerBlock          = 64
	MLIDsPerBlock         = 32
)

// GUIDInfo is one block of a port's GUIDs. The modifier is the block's number.
// The first entry of block 0 is the port's own GUID; the others are aliases.
//
//mad:layout 64 ClassSMP 0x0014
type GUIDInfo struct {
	GUIDs [8]GUID
}

// PKeyTable is one block of a port's partition keys. See [PKeyTableModifier].
//
//mad:layout 64 ClassSMP 0x0016
type PKeyTable struct {
	Keys [32]PKey
}

// PKeyTableModifier selects a block of a switch port's keys. Other nodes ignore
// port, and answer for the port by which the query arrived.
func PKeyTableModifier(port PortNumber, block int) uint32 {
	return uint32(port)<<16 | uint32(block)&0xffff
}

// SLToVLTable maps each service level to a lane. See [SLToVLModifier].
//
//mad:layout 8 ClassSMP 0x0017
type SLToVLTable struct {
	VLs [16]VL `bits:"4"`
}

// SLToVLModifier selects a switch's map for packets from port in to port out. Other nodes ignore it.
func SLToVLModifier(in, out PortNumber) uint32 { return uint32(in)<<8 | uint32(out) }

// Bits of an [SLToVLModifier] that set many maps at once, on switches with OptimizedSLToVLMapping.
const (
	SLToVLAllOutputs uint32 = 1 << 16
	SLToVLAllInputs  uint32 = 1 << 17
)

// VLArbitrationTable is one block of a port's arbitration weights. See [VLArbitrationModifier].
//
//mad:layout 64 ClassSMP 0x0018
type VLArbitrationTable struct {
	Entries [32]VLWeight
}

// VLWeight lets a lane send Weight × 64 bytes in its turn.
//
//mad:layout 2
type VLWeight struct {
	reserved uint8 `bits:"4"`
	VL       VL    `bits:"4"`
	Weight   uint8
}

// VLArbitrationBlock selects a half of the low-priority or the high-priority table.
type VLArbitrationBlock uint8

// The blocks of a port's arbitration tables.
const (
	VLArbitrationLow VLArbitrationBlock = iota + 1
	VLArbitrationLowUpper
	VLArbitrationHigh
	VLArbitrationHighUpper
)

// VLArbitrationModifier selects a block of a switch port's arbitration tables. Other nodes ignore port.
func VLArbitrationModifier(port PortNumber, block VLArbitrationBlock) uint32 {
	return uint32(block)<<16 | uint32(port)
}

// LinearForwardingTable is one block of a switch's unicast routes: the way out
// for each of 64 LIDs. The modifier is the block's number.
//
//mad:layout 64 ClassSMP 0x0019
type LinearForwardingTable struct {
	Ports [64]byte
}

// RandomForwardingTable is one block of the routes of a switch that has no linear
// table. The modifier is the block's number.
//
//mad:layout 64 ClassSMP 0x001a
type RandomForwardingTable struct {
	Entries [16]RandomRoute
}

// RandomRoute is one entry of a [RandomForwardingTable].
//
//mad:layout 4
type RandomRoute struct {
	LID      LID
	Valid    bool
	LMC      LMC   `bits:"3"`
	reserved uint8 `bits:"4"`
	Port     PortNumber
}

// MulticastForwardingTable is one block of a switch's multicast routes: for each
// of 32 MLIDs, a mask of 16 ports. See [MulticastTableModifier].
//
//mad:layout 64 ClassSMP 0x001b
type MulticastForwardingTable struct {
	Masks [32]uint16
}

// MulticastTableModifier selects the ports from 16 × position on, for the MLIDs
// from [MinMulticastLID] + 32 × block on.
func MulticastTableModifier(position, block int) uint32 {
	return uint32(position)<<28 | uint32(block)&0x1ff
}

// LinkSpeedWidthPairsTable lists the widths that a port supports at each speed.
// The modifier is the table's number.
//
//mad:layout 64 ClassSMP 0x001c
type LinkSpeedWidthPairsTable struct {
	NumTables uint8
	PortMask  [32]byte
	SDRWidths Width
	DDRWidths Width
	QDRWidths Width
	reserved  [28]byte
}
