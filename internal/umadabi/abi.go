// Package umadabi is the binary interface of Linux's /dev/infiniband/umad devices.
// Integers are in the CPU's byte order; big-endian fields are byte arrays.
package umadabi

import (
	"math/bits"
	"unsafe"
)

// Version is what /sys/class/infiniband_mad/abi_version holds for this interface.
const Version = 5

// Header precedes each MAD that is read or written. It is struct ib_user_mad_hdr.
type Header struct {
	Agent      uint32
	Status     uint32
	TimeoutMS  uint32
	Retries    uint32
	Length     uint32
	QPN        [4]byte
	QKey       [4]byte
	LID        [2]byte
	SL         uint8
	PathBits   uint8
	GRHPresent uint8
	GIDIndex   uint8
	HopLimit   uint8
	TClass     uint8
	GID        [16]byte
	FlowLabel  [4]byte
	PKeyIndex  uint16
	_          [6]byte
}

// HeaderSize is the length of a [Header] in bytes.
const HeaderSize = int(unsafe.Sizeof(Header{}))

// Bytes returns the memory of h.
func (h *Header) Bytes() []byte { return (*[HeaderSize]byte)(unsafe.Pointer(h))[:] }

// Registration is the argument of [RegisterAgent]. It is struct ib_user_mad_reg_req2.
type Registration struct {
	Agent        uint32 // set by the kernel
	QPN          uint32
	Class        uint8
	ClassVersion uint8
	_            uint16
	Flags        uint32
	// Methods is declared as two 64-bit words, but the kernel reads it as a bitmap
	// of longs. The two differ on 32-bit big-endian machines.
	Methods     [128 / bits.UintSize]uint
	OUI         uint32
	RMPPVersion uint8
	_           [3]byte
}

// AddMethod has the agent receive the requests of a method, which must be below 128.
func (r *Registration) AddMethod(method uint8) {
	r.Methods[method/bits.UintSize] |= 1 << (method % bits.UintSize)
}

// The ioctl requests. Both direction bits together are the same on all architectures.
const (
	RegisterAgent   = 0xc000_0000 | unsafe.Sizeof(Registration{})<<16 | ioctlType | 4
	UnregisterAgent = ioctlWrite | unsafe.Sizeof(uint32(0))<<16 | ioctlType | 2

	ioctlType = 0x1b << 8
)
