package mad

// Performance is a MAD of the performance management class, which reads and resets counters.
//
//mad:layout 256
type Performance struct {
	Header
	reserved [40]byte
	Data     [192]byte
}

// The bits of a performance agent's [ClassPortInfo] CapabilityMask.
const (
	PerfCapAllPortSelect  uint16 = 1 << 8  // [AllPorts] may be selected
	PerfCapExtended       uint16 = 1 << 9  // [PortCountersExtended] has its first eight counters
	PerfCapExtendedNoIETF uint16 = 1 << 10 // it has only the first four
	PerfCapXmitWait       uint16 = 1 << 12
	PerfCapQP1Dropped     uint16 = 1 << 15
)

// PerfCap2ExtendedErrors is the bit of a performance agent's [ClassPortInfo]
// CapabilityMask2 which says that [PortCountersExtended] has the error counters too.
const PerfCap2ExtendedErrors uint32 = 1 << 1

// AllPorts selects the sum of a node's ports in a performance attribute.
const AllPorts PortNumber = 255

// PortCounters holds the counters that every port has. They stop at their highest
// value and do not wrap. A Get names the port in PortSelect; a Set clears the
// counters whose bits are set in CounterSelect and CounterSelect2, in field order.
//
//mad:layout 44 ClassPerformance 0x0012
type PortCounters struct {
	reserved                 uint8
	PortSelect               PortNumber
	CounterSelect            uint16
	SymbolErrors             uint16
	LinkErrorRecoveries      uint8
	LinkDowned               uint8
	RcvErrors                uint16
	RcvRemotePhysicalErrors  uint16
	RcvSwitchRelayErrors     uint16
	XmitDiscards             uint16
	XmitConstraintErrors     uint8
	RcvConstraintErrors      uint8
	CounterSelect2           uint8
	LocalLinkIntegrityErrors uint8 `bits:"4"`
	ExcessiveBufferOverruns  uint8 `bits:"4"`
	QP1Dropped               uint16
	VL15Dropped              uint16
	// XmitData and RcvData count words of four bytes.
	XmitData    uint32
	RcvData     uint32
	XmitPackets uint32
	RcvPackets  uint32
	// XmitWait counts the ticks in which the port had data to send and sent none.
	XmitWait uint32
}

// PortCountersExtended holds a port's counters of 64 bits. Which of them count
// depends on [PerfCapExtended], [PerfCapExtendedNoIETF] and [PerfCap2ExtendedErrors].
//
//mad:layout 184 ClassPerformance 0x001d
type PortCountersExtended struct {
	reserved       uint8
	PortSelect     PortNumber
	CounterSelect  uint16
	CounterSelect2 uint32
	// XmitData and RcvData count words of four bytes.
	XmitData                 uint64
	RcvData                  uint64
	XmitPackets              uint64
	RcvPackets               uint64
	UnicastXmitPackets       uint64
	UnicastRcvPackets        uint64
	MulticastXmitPackets     uint64
	MulticastRcvPackets      uint64
	SymbolErrors             uint64
	LinkErrorRecoveries      uint64
	LinkDowned               uint64
	RcvErrors                uint64
	RcvRemotePhysicalErrors  uint64
	RcvSwitchRelayErrors     uint64
	XmitDiscards             uint64
	XmitConstraintErrors     uint64
	RcvConstraintErrors      uint64
	LocalLinkIntegrityErrors uint64
	ExcessiveBufferOverruns  uint64
	VL15Dropped              uint64
	XmitWait                 uint64
	QP1Dropped               uint64
}

// PerfCapRSFEC is the bit of a performance agent's [ClassPortInfo] CapabilityMask which says
// that [PortExtendedSpeedsCounters] has its other meaning on links with a Reed-Solomon code.
const PerfCapRSFEC uint16 = 1 << 14

// PortExtendedSpeedsCounters holds what the coding of a link at FDR or faster has counted, for
// each physical lane. The counters stop at their highest value, and a Set clears them.
//
// With [PerfCapRSFEC] and a Reed-Solomon code in [PortInfoExtended], Correctable counts symbols, the
// other two arrays are unused, and the three totals count. Otherwise the totals are unused.
//
//mad:layout 152 ClassPerformance 0x001f
type PortExtendedSpeedsCounters struct {
	reserved1           uint8
	PortSelect          PortNumber
	reserved2           [6]byte
	CounterSelect       uint64
	SyncHeaderErrors    uint16
	UnknownBlocks       uint16
	DetectedErrors      [12]uint16
	Correctable         [12]uint32
	Uncorrectable       [12]uint32
	CorrectableBlocks   uint32
	UncorrectableBlocks uint32
	CorrectedSymbols    uint32
}
