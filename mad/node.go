package mad

import "bytes"

// NodeType tells a channel adapter from a switch and a router.
type NodeType uint8

// The node types.
const (
	NodeCA NodeType = iota + 1
	NodeSwitch
	NodeRouter
)

var nodeTypeNames = []string{NodeCA: "CA", NodeSwitch: "Switch", NodeRouter: "Router"}

// String gives "CA", "Switch" or "Router".
func (t NodeType) String() string { return formatEnum(t, nodeTypeNames) }

// MarshalText writes what String gives.
func (t NodeType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what String gives.
func (t *NodeType) UnmarshalText(text []byte) error {
	return unmarshal(t, text, parseEnum[NodeType]("node type", nodeTypeNames))
}

// NodeDescription is a node's name. Its owner can set it to any bytes.
//
//mad:layout 64 ClassSMP 0x0010
type NodeDescription struct {
	Text [64]byte
}

// NewNodeDescription returns a description that holds the first 64 bytes of text.
func NewNodeDescription(text string) NodeDescription {
	var d NodeDescription
	copy(d.Text[:], text)
	return d
}

// String returns the text up to its first NUL. It is not escaped, and need not be UTF-8.
func (d NodeDescription) String() string {
	text, _, _ := bytes.Cut(d.Text[:], []byte{0})
	return string(text)
}

// NodeInfo identifies a node, and the port by which the query reached it.
//
//mad:layout 40 ClassSMP 0x0011
type NodeInfo struct {
	BaseVersion     uint8
	ClassVersion    uint8
	NodeType        NodeType
	NumPorts        uint8
	SystemImageGUID GUID
	NodeGUID        GUID
	PortGUID        GUID
	PartitionCap    uint16
	DeviceID        uint16
	Revision        uint32
	LocalPort       PortNumber
	VendorID        uint32 `bits:"24"`
}

// SwitchInfo holds a switch's capacities and settings.
//
//mad:layout 64 ClassSMP 0x0012
type SwitchInfo struct {
	LinearFDBCap                   uint16
	RandomFDBCap                   uint16
	MulticastFDBCap                uint16
	LinearFDBTop                   LID
	DefaultPort                    PortNumber
	DefaultMulticastPrimaryPort    PortNumber
	DefaultMulticastNotPrimaryPort PortNumber
	LifeTimeValue                  Lifetime `bits:"5"`
	// PortStateChange is set when a link went up or down. Writing true clears it.
	PortStateChange         bool
	OptimizedSLToVLMapping  uint8 `bits:"2"`
	LIDsPerPort             uint16
	PartitionEnforcementCap uint16
	InboundEnforcementCap   bool
	OutboundEnforcementCap  bool
	FilterRawInboundCap     bool
	FilterRawOutboundCap    bool
	EnhancedPort0           bool
	reserved1               uint16 `bits:"11"`
	MulticastFDBTop         LID
	reserved2               [44]byte
}

// VendorDiag is one link in a vendor's chain of diagnostic data. The modifier is its index.
//
//mad:layout 64 ClassSMP 0x0030
type VendorDiag struct {
	NextIndex uint16
	Data      [62]byte
}

// LEDInfo switches a node's identifying light.
//
//mad:layout 4 ClassSMP 0x0031
type LEDInfo struct {
	On       bool
	reserved uint32 `bits:"31"`
}
