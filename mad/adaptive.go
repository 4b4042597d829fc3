package mad

// MellanoxCapabilities says which of the vendor's SMPs a device has. Get it with
// [MellanoxCapabilitiesModifier], and only from a node that [NodeInfo.HasMellanoxCapabilities].
//
//mad:layout 16
type MellanoxCapabilities struct {
	Words [4]uint32
}

// MellanoxCapabilitiesModifier selects [MellanoxCapabilities] among the parts of [AttrMellanoxGeneralInfoSMP].
const MellanoxCapabilitiesModifier uint32 = 4

// AttributeID returns [AttrMellanoxGeneralInfoSMP].
func (*MellanoxCapabilities) AttributeID() AttributeID { return AttrMellanoxGeneralInfoSMP }

// MellanoxCapability is the number of one bit of [MellanoxCapabilities].
type MellanoxCapability uint8

// The capabilities that go with this package's layouts.
const (
	MellanoxCapAdaptiveRouting MellanoxCapability = 1
	// MellanoxCapAdaptiveRevision1 stands for the format of [AdaptiveForwardingTable].
	MellanoxCapAdaptiveRevision1 MellanoxCapability = 2
	MellanoxCapPortInfo          MellanoxCapability = 9
	MellanoxCapVirtualization    MellanoxCapability = 15
	MellanoxCapOutOfOrder        MellanoxCapability = 30
)

// Has reports whether the device has a capability.
func (c *MellanoxCapabilities) Has(capability MellanoxCapability) bool {
	return int(capability/32) < len(c.Words) && c.Words[capability/32]>>(capability%32)&1 != 0
}

// Add sets the bits of capabilities.
func (c *MellanoxCapabilities) Add(capabilities ...MellanoxCapability) {
	for _, capability := range capabilities {
		if int(capability/32) < len(c.Words) {
			c.Words[capability/32] |= 1 << (capability % 32)
		}
	}
}

// HasMellanoxCapabilities reports whether a node may be asked for [MellanoxCapabilities]: it is one of
// Mellanox's or NVIDIA's, from the FDR generation on. Other devices need not answer at all.
func (n *NodeInfo) HasMellanoxCapabilities() bool {
	const switchX, connectIB, lastConnectX, blueField, lastBlueField = 0xc738, 0x1011, 0x10ff, 0xa2d2, 0xa2ff
	switch device := n.DeviceID; {
	case n.VendorID != MellanoxVendorID:
		return false
	case n.NodeType == NodeSwitch:
		return device >= switchX
	default:
		return device >= connectIB && device <= lastConnectX || device >= blueField && device <= lastBlueField
	}
}

// SLMask is a set of service levels, in which bit n stands for SL n.
type SLMask uint16

// Has reports whether the set holds a service level.
func (m SLMask) Has(sl SL) bool { return m>>sl&1 != 0 }

// Transports is a set of transport services.
type Transports uint8

// The transport services.
const (
	TransportUD Transports = 1 << iota
	TransportRC
	TransportUC
	TransportDC
)

// String lists the members, as in "RC|DC".
func (t Transports) String() string { return formatSet(uint(t), []string{"UD", "RC", "UC", "DC"}) }

// AdaptiveRoutingInfo holds a switch's capacities and settings for NVIDIA's adaptive routing.
// Switches with [MellanoxCapAdaptiveRouting] have it. This layout, and those of its tables, come from
// openly licensed headers and have not been compared with a real device.
//
//mad:layout 64 ClassSMP 0xff20
type AdaptiveRoutingInfo struct {
	reserved1           bool
	DynamicCapacity     bool
	PerTransportCapable bool
	PerSLEnabled        bool
	PerSLCapable        bool
	GlobalGroups        bool
	IS4Mode             bool
	NoFallback          bool
	Directions          uint8
	GroupCopy           uint8 `bits:"4"`
	// Subgroups is taken to be one less than the number of port sets in each group. No source says so.
	Subgroups         uint8 `bits:"4"`
	reserved2         uint8 `bits:"2"`
	SendNotifications bool
	// Recovery has the switch choose another port of the group when one has failed.
	Recovery                      bool
	RecoveryCapable               bool
	FaultNotificationCapable      bool
	CongestionNotificationCapable bool
	// Enabled has the switch forward by its [AdaptiveForwardingTable]. Its linear table is then not valid.
	Enabled        bool
	StringWidthCap uint8  `bits:"4"`
	GroupTableCap  uint8  `bits:"4"`
	GroupTop       uint16 `bits:"12"`
	GroupCap       uint16 `bits:"12"`
	// SLs counts if PerSLEnabled is set.
	SLs                 SLMask
	SubgroupsCap        uint8
	NotificationVersion uint8 `bits:"4"`
	Version             uint8 `bits:"4"`
	reserved3           [3]byte
	// StaticTransports holds the transports that are not routed adaptively.
	StaticTransports Transports
	AgeingTime       uint32 // in microseconds
	HashCapabilities uint8
	reserved4        uint8
	// HashFeatures enables hash-based forwarding, and the fault notifications that go with it.
	HashFeatures uint8
	reserved5    [3]byte
	HashedSLs    SLMask
	reserved6    [36]byte
}

// The number of entries in one block of each table of adaptive routing.
const (
	AdaptiveRoutesPerBlock = 16
	PortSetsPerBlock       = 2
)

// AdaptiveGroupTable is one block of a switch's port groups. The modifier is inferred to be the
// block's number. With n port sets in each group, set s of group g is inferred to have the number g × n + s.
//
//mad:layout 64 ClassSMP 0xff21
type AdaptiveGroupTable struct {
	Sets [2]PortSet
}

// PortSet is a set of the ports of one switch. Sets are comparable.
//
//mad:layout 32
type PortSet struct {
	// Mask has port 0 in the lowest bit of its last byte.
	Mask [32]byte
}

// NewPortSet returns the set of the given ports.
func NewPortSet(ports ...PortNumber) (set PortSet) {
	for _, port := range ports {
		set.Mask[31-port/8] |= 1 << (port % 8)
	}
	return set
}

// Has reports whether the set holds a port.
func (s *PortSet) Has(port PortNumber) bool { return s.Mask[31-port/8]>>(port%8)&1 != 0 }

// Ports returns the members in ascending order.
func (s *PortSet) Ports() (ports []PortNumber) {
	for port := range 8 * len(s.Mask) {
		if s.Has(PortNumber(port)) {
			ports = append(ports, PortNumber(port))
		}
	}
	return ports
}

// Intersect returns the ports that are in both sets.
func (s *PortSet) Intersect(other PortSet) PortSet {
	for i := range other.Mask {
		other.Mask[i] &= s.Mask[i]
	}
	return other
}

// AdaptiveForwardingTable is one block of the unicast routes of a switch on which
// adaptive routing is enabled. The modifier is inferred to be the block's number.
//
//mad:layout 64 ClassSMP 0xff23
type AdaptiveForwardingTable struct {
	Routes [16]AdaptiveRoute
}

// AdaptiveRoute is the entry of one LID in an [AdaptiveForwardingTable].
//
//mad:layout 4
type AdaptiveRoute struct {
	Mode     AdaptiveMode `bits:"2"`
	reserved uint8        `bits:"2"`
	// Table selects one of several group tables.
	Table uint8 `bits:"4"`
	// Port is the way out for the packets that are not routed adaptively.
	Port  PortNumber
	Group uint16
}

// AdaptiveMode is how a switch chooses among the ports of a group.
type AdaptiveMode uint8

// The modes.
const (
	AdaptiveBounded AdaptiveMode = iota // by load, but it keeps to one port during a burst
	AdaptiveFree                        // by load, for each packet
	AdaptiveStatic                      // it does not use the group
	AdaptiveHashed                      // by a hash of the packet's headers
)

// String names the mode.
func (m AdaptiveMode) String() string {
	return formatEnum(m, []string{"bounded", "free", "static", "hashed"})
}
