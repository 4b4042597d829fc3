package mad

import (
	"math/bits"
	"slices"
)

// SAHeaderSize is the length of an [SAHeader]: where the records of a message start.
const SAHeaderSize = 56

// Record is an attribute of subnet administration that can be queried by its
// fields. Pointers to this package's records implement it, and each record has a
// constant for each component, such as [PathMaskDLID].
type Record interface {
	Attribute
	// Components tells what each bit of a [ComponentMask] selects, from bit 0 on.
	Components() []Field
}

// RecordStride returns the distance between records of the given length in a
// table: eight times the AttributeOffset.
func RecordStride(length int) int { return (length + 7) &^ 7 }

// Has reports whether m holds all of want.
func (m ComponentMask) Has(want ComponentMask) bool { return m&want == want }

// Element picks one element from the mask of an array: ServiceMaskData8.Element(3)
// selects Data8[3]. It returns 0 if the array has no such element.
func (m ComponentMask) Element(i int) ComponentMask {
	if i < 0 {
		return 0
	}
	return m & (m & -m << i)
}

// Stencil has the bits set that a [ComponentMask] selects in an encoded record.
type Stencil []byte

// Stencil returns the bits that m selects among a record's components. Reserved
// components, and bits of m beyond the last component, select nothing.
func (m ComponentMask) Stencil(components []Field) Stencil {
	var s Stencil
	for ; m != 0; m &= m - 1 {
		i := bits.TrailingZeros64(uint64(m))
		if i >= len(components) || components[i].Name == "" {
			continue
		}
		first, end := components[i].Offset, components[i].Offset+components[i].Bits
		s = slices.Concat(s, make(Stencil, max(0, (end+7)/8-len(s))))
		for bit := first; bit < end; bit++ {
			s[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	return s
}

// Matches reports whether two encoded records agree wherever s has a bit set.
// A record that ends before the last such bit matches nothing.
func (s Stencil) Matches(a, b []byte) bool {
	if len(a) < len(s) || len(b) < len(s) {
		return false
	}
	for i, selected := range s {
		if (a[i]^b[i])&selected != 0 {
			return false
		}
	}
	return true
}

// SACapabilities joins the two capability masks in subnet administration's [ClassPortInfo].
type SACapabilities uint64

// The capabilities of subnet administration.
const (
	SACapTraps               SACapabilities = 1 << 0
	SACapNotices             SACapabilities = 1 << 1
	SACapOptionalRecords     SACapabilities = 1 << 8
	SACapMulticast           SACapabilities = 1 << 9
	SACapMultiPath           SACapabilities = 1 << 10
	SACapReinit              SACapabilities = 1 << 11
	SACapCapabilityMaskMatch SACapabilities = 1 << 13

	SACapQoS                  SACapabilities = 1 << (16 + 1)
	SACapReversePathPKey      SACapabilities = 1 << (16 + 2)
	SACapMulticastFDBTop      SACapabilities = 1 << (16 + 3)
	SACapHierarchy            SACapabilities = 1 << (16 + 4)
	SACapAliasGUIDs           SACapabilities = 1 << (16 + 5)
	SACapFullPortInfoRecord   SACapabilities = 1 << (16 + 6)
	SACapExtendedSpeeds       SACapabilities = 1 << (16 + 7)
	SACapMulticastServices    SACapabilities = 1 << (16 + 8)
	SACapCapabilityMask2Match SACapabilities = 1 << (16 + 10)
	SACapSendOnlyFullMember   SACapabilities = 1 << (16 + 12)
	SACapWidth2x              SACapabilities = 1 << (16 + 13)
	SACapHDR                  SACapabilities = 1 << (16 + 15)
	SACapNDR                  SACapabilities = 1 << (16 + 17)
)

// Has reports whether c holds all of want.
func (c SACapabilities) Has(want SACapabilities) bool { return c&want == want }

// SACapabilities reads both capability masks as subnet administration means them.
func (c *ClassPortInfo) SACapabilities() SACapabilities {
	return SACapabilities(c.CapabilityMask) | SACapabilities(c.CapabilityMask2)<<16
}

// SetSACapabilities writes both capability masks.
func (c *ClassPortInfo) SetSACapabilities(capabilities SACapabilities) {
	c.CapabilityMask, c.CapabilityMask2 = uint16(capabilities), uint32(capabilities>>16)
}
