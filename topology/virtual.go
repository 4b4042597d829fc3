package topology

import (
	"iter"

	"github.com/ibkit/ibkit/mad"
)

// Virtualization is what an NVIDIA adapter's port says of its virtual ports, such as those of SR-IOV.
// Copies of a Fabric share it, so replace it rather than change it.
type Virtualization struct {
	Info mad.VirtualizationInfo
	// Ports holds the virtual ports that are not Down, in order of index. It leaves out index 0, the host's own.
	Ports []VirtualPort
	// HostKeyCapacity is the size of the P_Key table of index 0.
	HostKeyCapacity int
	// InfoIndex and KeyIndex say where Gets have shown the device to take the index
	// from, for [mad.VPortInfo] and for [mad.VPortPKeyTable].
	InfoIndex, KeyIndex IndexPosition
	// Faults lists where the device's answers disagree with each other.
	Faults []string
}

// Confirmed reports whether the device reads the modifiers as [mad.VPortModifier] writes them.
func (v *Virtualization) Confirmed() bool {
	return v.InfoIndex == IndexUpper && v.KeyIndex == IndexUpper
}

// Port returns the virtual port with an index, or nil. A nil Virtualization has none.
func (v *Virtualization) Port(index mad.VPortIndex) *VirtualPort {
	for i := 0; v != nil && i < len(v.Ports); i++ {
		if v.Ports[i].Index == index {
			return &v.Ports[i]
		}
	}
	return nil
}

// IndexPosition is the half of an attribute modifier that holds the index of a virtual port.
type IndexPosition uint8

// The positions.
const (
	IndexUnknown IndexPosition = iota
	IndexUpper                 // as in [mad.VPortModifier]
	IndexLower                 // and the block in the upper half
)

// String names the position.
func (p IndexPosition) String() string {
	switch p {
	case IndexUpper:
		return "upper half"
	case IndexLower:
		return "lower half"
	default:
		return "unknown"
	}
}

// Modifier selects a virtual port, and a block if the attribute is a table.
func (p IndexPosition) Modifier(index mad.VPortIndex, block int) uint32 {
	if p == IndexLower {
		return mad.VPortModifier(mad.VPortIndex(block), int(index))
	}
	return mad.VPortModifier(index, block)
}

// VirtualPort is one function of an adapter's port, such as that of a pod or a virtual machine.
type VirtualPort struct {
	Index mad.VPortIndex
	Info  mad.VPortInfo
	// KeyCapacity is the size of its P_Key table.
	KeyCapacity int
	// Duplicate is set if its GUID is 0 or another port's. It is then no part of the subnet.
	Duplicate bool
}

// OwnLID returns the LID that the virtual port has to itself, or 0.
func (v *VirtualPort) OwnLID() mad.LID {
	if v.Info.LIDRequired && v.Info.LID.IsUnicast() {
		return v.Info.LID
	}
	return 0
}

// VirtualPorts yields p's virtual ports, apart from the duplicates. Do not modify them.
func (p *Port) VirtualPorts() iter.Seq[*VirtualPort] {
	return func(yield func(*VirtualPort) bool) {
		for i := 0; p.Virtual != nil && i < len(p.Virtual.Ports); i++ {
			if v := &p.Virtual.Ports[i]; !v.Duplicate && !yield(v) {
				return
			}
		}
	}
}

// VirtualLID returns the LID at which one of p's virtual ports is reached: its own, that
// of the virtual port which it names, or p's. It is 0 if it needs one and has none.
func (p *Port) VirtualLID(v *VirtualPort) mad.LID {
	if v.Info.LIDRequired {
		return v.OwnLID()
	}
	if lender := p.Virtual.Port(v.Info.LIDFrom); lender != nil && lender.Info.LIDRequired {
		return lender.OwnLID()
	}
	return p.LID()
}
