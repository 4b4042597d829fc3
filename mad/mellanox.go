package mad

// MellanoxVendorID is the VendorID in the [NodeInfo] of Mellanox's and NVIDIA's devices.
const MellanoxVendorID = 0x0002c9

// MellanoxMAD is a MAD of [ClassMellanox].
//
//mad:layout 256
type MellanoxMAD struct {
	Header
	// Key is the vendor-specific key, which is 0 unless a manager has set one.
	Key  Key
	Data [224]byte
}

// MellanoxGeneralInfo identifies a device's hardware and firmware.
//
//mad:layout 144 ClassMellanox 0x0017
type MellanoxGeneralInfo struct {
	HardwareRevision uint16
	DeviceID         uint16
	reserved1        [24]byte
	Uptime           uint32 // in seconds
	reserved2        uint8
	// ShortVersion is the firmware's major, minor and subminor version on devices that leave Version zero.
	ShortVersion [3]uint8
	Build        uint32
	// Month, Day and Year are those of the build, in binary-coded decimal.
	Month     uint8
	Day       uint8
	Year      uint16
	reserved3 [4]byte
	// PSID names the board and its firmware's configuration.
	PSID         [16]byte
	reserved4    [4]byte
	Version      [3]uint32
	reserved5    [48]byte
	Capabilities uint32
	reserved6    [12]byte
}

// AttrMellanoxGeneralInfoSMP is the SMP that holds one part of [MellanoxGeneralInfo]:
// its first 32 bytes for modifier 0, and the next 64 for modifier 1.
const AttrMellanoxGeneralInfoSMP AttributeID = 0xff17

// MellanoxCapRegisterGet is the bit of [MellanoxGeneralInfo] Capabilities which says
// that the device answers a Get of [MellanoxRegisterBlock].
const MellanoxCapRegisterGet uint32 = 1 << 20

// MellanoxRegisterBlock carries 220 bytes of a [Register], whose ID is the modifier.
// The request for each block holds the start of the register, with its index fields filled in.
//
//mad:layout 224 ClassMellanox 0x0051
type MellanoxRegisterBlock struct {
	Block    uint16
	reserved uint16
	Data     [220]byte
}

// MellanoxRegisterSMP carries a [Register] of up to 44 bytes. It is sent with a Set, even to read.
//
//mad:layout 64 ClassSMP 0xff52
type MellanoxRegisterSMP struct {
	OperationType   uint8  `bits:"5"`
	OperationLength uint16 `bits:"11"` // in words of four bytes
	reserved1       bool
	// Status is 0 for success.
	Status     uint8 `bits:"7"`
	reserved2  uint8
	Register   RegisterID
	IsResponse bool
	// Method is [MethodGet] to read the register, and [MethodSet] to write it.
	Method        Method `bits:"7"`
	Class         uint8
	TransactionID uint64
	DataType      uint8  `bits:"5"`
	DataLength    uint16 `bits:"11"` // in words, counting this one
	reserved3     uint16
	Data          [44]byte
}

// NewRegisterRead returns the SMP attribute that reads a register. It reports false if the register does not fit.
func NewRegisterRead(register Register) (MellanoxRegisterSMP, bool) {
	read := MellanoxRegisterSMP{OperationType: 1, OperationLength: 4, Register: register.RegisterID(), Method: MethodGet, Class: 1, DataType: 3}
	data := register.Append(nil)
	read.DataLength = uint16(1 + len(data)/4)
	fits := copy(read.Data[:], data) == len(data)
	return read, fits
}
