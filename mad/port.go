package mad

// PortInfo holds a port's addresses, link state and settings. The modifier is
// the port number. On a switch only port 0 has addresses, keys and capabilities.
//
// A Set has no field mask: start from a fresh Get, and see [PortInfo.Unchanged].
//
//mad:layout 64 ClassSMP 0x0015
type PortInfo struct {
	MKey                         Key
	GIDPrefix                    SubnetPrefix
	LID                          LID
	MasterSMLID                  LID
	CapabilityMask               Capabilities
	DiagCode                     uint16
	MKeyLeasePeriod              uint16 // in seconds; 0 is for ever
	LocalPort                    PortNumber
	LinkWidthEnabled             Width
	LinkWidthSupported           Width
	LinkWidthActive              Width
	LinkSpeedSupported           uint8     `bits:"4"`
	State                        PortState `bits:"4"`
	PhysState                    PhysState `bits:"4"`
	LinkDownDefaultState         PhysState `bits:"4"`
	MKeyProtectBits              uint8     `bits:"2"`
	reserved1                    uint8     `bits:"3"`
	LMC                          LMC       `bits:"3"`
	LinkSpeedActive              uint8     `bits:"4"`
	LinkSpeedEnabled             uint8     `bits:"4"`
	NeighborMTU                  MTU       `bits:"4"`
	MasterSMSL                   SL        `bits:"4"`
	VLCap                        VLCount   `bits:"4"`
	InitType                     uint8     `bits:"4"`
	VLHighLimit                  uint8
	VLArbitrationHighCap         uint8
	VLArbitrationLowCap          uint8
	InitTypeReply                uint8    `bits:"4"`
	MTUCap                       MTU      `bits:"4"`
	VLStallCount                 uint8    `bits:"3"`
	HOQLife                      Lifetime `bits:"5"`
	OperationalVLs               VLCount  `bits:"4"`
	PartitionEnforcementInbound  bool
	PartitionEnforcementOutbound bool
	FilterRawInbound             bool
	FilterRawOutbound            bool
	MKeyViolations               uint16
	PKeyViolations               uint16
	QKeyViolations               uint16
	GUIDCap                      uint8
	ClientReregister             bool
	MulticastPKeyTrapSuppression uint8    `bits:"2"`
	SubnetTimeout                Lifetime `bits:"5"`
	reserved2                    uint8    `bits:"3"`
	RespTimeValue                Lifetime `bits:"5"`
	LocalPhyErrors               uint8    `bits:"4"`
	OverrunErrors                uint8    `bits:"4"`
	MaxCreditHint                uint16
	reserved3                    bool
	LinkSpeedExt2Active          uint8  `bits:"2" components:"join"`
	LinkSpeedExt2Supported       uint8  `bits:"2" components:"join"`
	LinkSpeedExt2Enabled         uint8  `bits:"3" components:"join"`
	LinkRoundTripLatency         uint32 `bits:"24"`
	CapabilityMask2              Capabilities2
	LinkSpeedExtActive           uint8 `bits:"4"`
	LinkSpeedExtSupported        uint8 `bits:"4"`
	reserved4                    uint8 `bits:"3"`
	LinkSpeedExtEnabled          uint8 `bits:"5"`
}

// ExtendedSpeedsModifier is the bit of a PortInfo modifier by which a sender
// says that it understands extended speeds. Send it only to ports with [CapExtendedSpeeds].
const ExtendedSpeedsModifier uint32 = 1 << 31

// Unchanged returns the Set that leaves a port as p describes it. Echoing a Get
// does not: devices refuse their own current state, and act on ClientReregister.
func (p PortInfo) Unchanged() PortInfo {
	p.State, p.PhysState, p.LinkDownDefaultState = 0, 0, 0
	p.LinkWidthEnabled, p.LinkSpeedEnabled, p.LinkSpeedExtEnabled, p.LinkSpeedExt2Enabled = 0, 0, 0, 0
	p.ClientReregister = false
	return p
}

// extendedSpeedsOff is the LinkSpeedExtEnabled of a port that keeps to the base speeds.
const extendedSpeedsOff = 30

// Speeds holds what a port's lanes can do, may do, and do.
type Speeds struct{ Supported, Enabled, Active Speed }

// Speeds joins the port's speed fields. Which of them count depends on the
// capabilities in owner: pass port 0 for a switch's port, and otherwise p itself.
// FDR10 shows as QDR; only [MellanoxPortInfo] tells them apart.
func (p *PortInfo) Speeds(owner *PortInfo) Speeds {
	join := func(base, ext, ext2 uint8) Speed {
		speed := Speed(base & 7)
		if owner.CapabilityMask.Has(CapExtendedSpeeds) {
			speed |= Speed(ext&15) * FDR
		}
		if owner.CapabilityMask.Has(CapCapabilityMask2) && owner.CapabilityMask2.Has(Cap2ExtendedSpeeds2) {
			speed |= Speed(ext2&1) * XDR
		}
		return speed
	}
	extEnabled := p.LinkSpeedExtEnabled
	if extEnabled == extendedSpeedsOff {
		extEnabled = 0
	}
	return Speeds{
		Supported: join(p.LinkSpeedSupported, p.LinkSpeedExtSupported, p.LinkSpeedExt2Supported),
		Enabled:   join(p.LinkSpeedEnabled, extEnabled, p.LinkSpeedExt2Enabled),
		Active:    join(p.LinkSpeedActive, p.LinkSpeedExtActive, p.LinkSpeedExt2Active).Best(),
	}
}

// PortInfoExtended holds a port's forward error correction modes. The modifier is
// the port number. Ports with [Cap2PortInfoExtended] have it.
//
//mad:layout 64 ClassSMP 0x0033
type PortInfoExtended struct {
	CapabilityMask      uint32
	FECModeActive       uint16
	FDRFECModeSupported uint16
	FDRFECModeEnabled   uint16
	EDRFECModeSupported uint16
	EDRFECModeEnabled   uint16
	HDRFECModeSupported uint16
	HDRFECModeEnabled   uint16
	NDRFECModeSupported uint16
	NDRFECModeEnabled   uint16
	reserved            [42]byte
}

// MellanoxPortInfo is Mellanox's extended port info, in whose speed fields bit 0
// means FDR10. The modifier is the port number.
//
//mad:layout 64 ClassSMP 0xff90
type MellanoxPortInfo struct {
	reserved1          [3]byte
	StateChangeEnable  uint8
	reserved2          [3]byte
	LinkSpeedSupported uint8
	reserved3          [3]byte
	LinkSpeedEnabled   uint8
	reserved4          [3]byte
	LinkSpeedActive    uint8
	reserved5          [36]byte
	// AdaptiveTimeoutSLs and OutOfOrderSLs tell an adapter on which service levels packets may be routed adaptively.
	AdaptiveTimeoutSLs SLMask
	OutOfOrderSLs      SLMask
	reserved6          [8]byte
}

// PortState is the logical state of a link. Zero in a Set means no change.
type PortState uint8

// The logical states, in the order in which a link comes up.
const (
	PortDown PortState = iota + 1
	PortInit
	PortArmed
	PortActive
)

var portStateNames = []string{"", "Down", "Init", "Armed", "Active"}

// String names the state.
func (s PortState) String() string { return formatEnum(s, portStateNames) }

// MarshalText writes what String gives.
func (s PortState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what String gives.
func (s *PortState) UnmarshalText(text []byte) error {
	return unmarshal(s, text, parseEnum[PortState]("port state", portStateNames))
}

// PhysState is the physical state of a link. Zero in a Set means no change, and
// only Sleep, Polling and Disabled can be set.
type PhysState uint8

// The physical states.
const (
	PhysSleep PhysState = iota + 1
	PhysPolling
	PhysDisabled
	PhysTraining
	PhysLinkUp
	PhysErrorRecovery
	PhysTest
)

var physStateNames = []string{"", "Sleep", "Polling", "Disabled", "Training", "LinkUp", "ErrorRecovery", "PhyTest"}

// String names the state.
func (s PhysState) String() string { return formatEnum(s, physStateNames) }

// MarshalText writes what String gives.
func (s PhysState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what String gives.
func (s *PhysState) UnmarshalText(text []byte) error {
	return unmarshal(s, text, parseEnum[PhysState]("physical state", physStateNames))
}
