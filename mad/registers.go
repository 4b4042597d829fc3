package mad

// RegisterID identifies a register of a Mellanox or NVIDIA device.
type RegisterID uint16

// The registers that this package has layouts for, by the vendor's names.
const (
	RegisterPPCNT RegisterID = 0x5008
	RegisterPDDR  RegisterID = 0x5031
	RegisterMTMP  RegisterID = 0x900a
)

// Register is what [MellanoxRegisterBlock] and [MellanoxRegisterSMP] carry.
type Register interface {
	RegisterID() RegisterID
	// Append and Decode are those of an [Attribute].
	Append(b []byte) []byte
	Decode(b []byte) error
}

// The values of the registers' index fields.
const (
	// RegisterIBNumbering makes Port an InfiniBand port number, and not one of the chip's own.
	RegisterIBNumbering = 1
	// PhysicalCountersGroup is the Group of [PhysicalCounters].
	PhysicalCountersGroup = 0x16
	// ModuleInfoPage is the Page of [ModuleInfo].
	ModuleInfoPage = 3
	// ModuleInfoMicrowatts is the PowerUnit that asks for microwatts. Older firmware gives whole dBm all the same.
	ModuleInfoMicrowatts = 1
)

// PhysicalCounters is the group of the register PPCNT that counts a port's bit errors.
// Each error rate is its coefficient times ten to the power of minus its magnitude.
//
//mad:layout 256
type PhysicalCounters struct {
	reserved1 uint8
	Port      PortNumber
	Numbering uint8 `bits:"2"`
	reserved2 uint8 `bits:"8"`
	Group     uint8 `bits:"6"`
	// Clear sets the counters to zero for every program, and does so in a Get too.
	Clear     bool
	reserved3 uint32 `bits:"31"`
	// Milliseconds is the time since the counters were cleared.
	Milliseconds uint64
	ReceivedBits uint64
	// SymbolErrors counts the wrong bits that neither correction nor retransmission mended.
	SymbolErrors         uint64
	CorrectedBits        uint64
	LaneErrors           [8]uint64
	reserved4            uint16
	RawMagnitude         uint8
	reserved5            uint8 `bits:"4"`
	RawCoefficient       uint8 `bits:"4"`
	reserved6            uint16
	EffectiveMagnitude   uint8
	reserved7            uint8 `bits:"4"`
	EffectiveCoefficient uint8 `bits:"4"`
	reserved8            uint16
	SymbolMagnitude      uint8
	reserved9            uint8 `bits:"4"`
	SymbolCoefficient    uint8 `bits:"4"`
	reserved10           [16]byte
	// EffectiveErrors counts the wrong bits that correction did not mend.
	EffectiveErrors uint64
	reserved11      [116]byte
}

// RegisterID returns [RegisterPPCNT].
func (*PhysicalCounters) RegisterID() RegisterID { return RegisterPPCNT }

// ModuleInfo is the page of the register PDDR that describes the cable or transceiver in a port.
//
//mad:layout 256
type ModuleInfo struct {
	reserved1 uint8
	Port      PortNumber
	Numbering uint8  `bits:"2"`
	reserved2 uint16 `bits:"15"`
	PowerUnit uint8  `bits:"2"`
	reserved3 uint32 `bits:"21"`
	Page      uint8
	reserved4 [4]byte
	// Type is 1 for an active cable, 2 for an optical module, 3 for passive copper and 4 for an empty port.
	Type      uint8 `bits:"4"`
	reserved5 uint8 `bits:"4"`
	// Length is in metres. Modules that follow CMIS have a multiplier in its top two bits.
	Length uint8
	// Identifier is the form of the module, such as 0 for QSFP28 and 8 for OSFP.
	Identifier uint8
	reserved6  [13]byte
	Vendor     [16]byte
	Part       [16]byte
	Revision   [4]byte
	Firmware   uint32
	Serial     [16]byte
	// Temperature and its thresholds are signed, in 1/256 °C.
	Temperature uint16
	Voltage     uint16 // in 100 µV
	// RxPower, TxPower and their thresholds are in the PowerUnit.
	RxPower         [8]uint16
	TxPower         [8]uint16
	TxBias          [8]uint16 // in 2 µA
	TemperatureHigh uint16
	TemperatureLow  uint16
	reserved7       [4]byte
	RxPowerHigh     uint16
	RxPowerLow      uint16
	TxPowerHigh     uint16
	TxPowerLow      uint16
	reserved8       [14]byte
	// Monitors tells what the module measures, from bit 0 on: temperature, voltage, TxPower, RxPower and TxBias.
	Monitors  uint8
	reserved9 [89]byte
}

// RegisterID returns [RegisterPDDR].
func (*ModuleInfo) RegisterID() RegisterID { return RegisterPDDR }

// TemperatureSensor is the register MTMP. Sensor 0 is the device's chip. Temperatures are signed, in 1/8 °C.
//
//mad:layout 32
type TemperatureSensor struct {
	reserved1   uint32 `bits:"20"`
	Sensor      uint16 `bits:"12"`
	reserved2   uint16
	Temperature uint16
	reserved3   bool
	// ResetHighest clears Highest for every program.
	ResetHighest bool
	reserved4    uint16 `bits:"14"`
	Highest      uint16
	reserved5    [12]byte
	Name         [8]byte
}

// RegisterID returns [RegisterMTMP].
func (*TemperatureSensor) RegisterID() RegisterID { return RegisterMTMP }
