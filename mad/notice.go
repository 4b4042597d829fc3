package mad

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// Notice reports an event, in a trap to the subnet manager or in a report to a
// subscriber. It does not include the issuer's GID, which only reports carry: see [ReportedNotice].
//
//mad:layout 64 classCommon 0x0002
type Notice struct {
	Generic bool
	Type    NoticeType `bits:"7"`
	// Producer and Trap hold a vendor ID and a device ID if the notice is not Generic.
	Producer  Producer `bits:"24"`
	Trap      TrapNumber
	IssuerLID LID
	Toggle    bool
	Count     uint16 `bits:"15"`
	// Details depends on the trap. The methods LID, GID and PortNumber read the common parts.
	Details [54]byte
}

// ReportedNotice is a [Notice] as subnet administration forwards it to a subscriber.
//
//mad:layout 80
type ReportedNotice struct {
	Notice
	IssuerGID GID
}

// NoticeType is the gravity of a notice.
type NoticeType uint8

// The notice types.
const (
	NoticeFatal NoticeType = iota
	NoticeUrgent
	NoticeSecurity
	NoticeSubnetManagement
	NoticeInformational
)

// Producer is the kind of device or program that raised a generic notice.
type Producer uint32

// The producers of notices.
const (
	ProducerCA Producer = iota + 1
	ProducerSwitch
	ProducerRouter
	ProducerClassManager
)

// TrapNumber identifies a generic notice.
type TrapNumber uint16

// The traps of subnet management.
const (
	TrapGIDInService        TrapNumber = 64
	TrapGIDOutOfService     TrapNumber = 65
	TrapGroupCreated        TrapNumber = 66
	TrapGroupDeleted        TrapNumber = 67
	TrapLinkStateChanged    TrapNumber = 128
	TrapLinkIntegrity       TrapNumber = 129
	TrapBufferOverrun       TrapNumber = 130
	TrapFlowControlWatchdog TrapNumber = 131
	TrapLocalChanges        TrapNumber = 144
	TrapSystemImageChanged  TrapNumber = 145
	TrapBadMKey             TrapNumber = 256
	TrapBadPKey             TrapNumber = 257
	TrapBadQKey             TrapNumber = 258
	TrapBadSwitchPKey       TrapNumber = 259
)

var trapNames = map[TrapNumber]string{
	TrapGIDInService: "port in service", TrapGIDOutOfService: "port out of service",
	TrapGroupCreated: "multicast group created", TrapGroupDeleted: "multicast group deleted",
	TrapLinkStateChanged: "link state changed", TrapLinkIntegrity: "link integrity threshold reached",
	TrapBufferOverrun: "buffer overrun threshold reached", TrapFlowControlWatchdog: "flow control watchdog expired",
	TrapLocalChanges: "local changes", TrapSystemImageChanged: "system image GUID changed",
	TrapBadMKey: "bad M_Key", TrapBadPKey: "bad P_Key", TrapBadQKey: "bad Q_Key", TrapBadSwitchPKey: "bad P_Key at a switch",
}

// String gives the number and, if it is known, what it means.
func (t TrapNumber) String() string {
	text := "trap " + strconv.Itoa(int(t))
	if name, ok := trapNames[t]; ok {
		text += " (" + name + ")"
	}
	return text
}

// LID returns the port or switch that the details of traps 128 to 259 name first, and otherwise 0.
func (n *Notice) LID() LID {
	switch {
	case !n.isAmong(TrapLinkStateChanged, TrapBadSwitchPKey):
		return 0
	case n.Trap == TrapLinkStateChanged:
		return LID(binary.BigEndian.Uint16(n.Details[:]))
	}
	return LID(binary.BigEndian.Uint16(n.Details[2:]))
}

// PortNumber returns the port that traps 129 to 131 are about, and otherwise 0.
func (n *Notice) PortNumber() PortNumber {
	if !n.isAmong(TrapLinkIntegrity, TrapFlowControlWatchdog) {
		return 0
	}
	return PortNumber(n.Details[4])
}

// GID returns the port or group that traps 64 to 67 are about, and otherwise the zero GID.
func (n *Notice) GID() GID {
	if !n.isAmong(TrapGIDInService, TrapGroupDeleted) {
		return GID{}
	}
	return GID(n.Details[6:22])
}

func (n *Notice) isAmong(first, last TrapNumber) bool {
	return n.Generic && n.Trap >= first && n.Trap <= last
}

// String gives the trap and what it is about, as in "trap 128 (link state changed): LID 7".
func (n Notice) String() string {
	switch {
	case !n.Generic:
		return fmt.Sprintf("a trap of vendor %#x from LID %v", uint32(n.Producer), n.IssuerLID)
	case n.GID() != GID{}:
		return fmt.Sprintf("%v: %v", n.Trap, n.GID())
	case n.PortNumber() != 0:
		return fmt.Sprintf("%v: LID %v port %d", n.Trap, n.LID(), n.PortNumber())
	case n.LID() != 0:
		return fmt.Sprintf("%v: LID %v", n.Trap, n.LID())
	}
	return fmt.Sprintf("%v from LID %v", n.Trap, n.IssuerLID)
}

// LocalChanges returns the details of trap 144.
func (n *Notice) LocalChanges() LocalChanges {
	var changes LocalChanges
	changes.decode(n.Details[:])
	return changes
}

// NewGIDNotice returns one of traps 64 to 67, as the manager at issuer raises it.
func NewGIDNotice(trap TrapNumber, issuer LID, gid GID) Notice {
	n := Notice{Generic: true, Type: NoticeSubnetManagement, Producer: ProducerClassManager, Trap: trap, IssuerLID: issuer}
	copy(n.Details[6:], gid[:])
	return n
}

// NewLinkStateNotice returns trap 128, as the switch at lid raises it.
func NewLinkStateNotice(lid LID) Notice {
	n := Notice{Generic: true, Type: NoticeUrgent, Producer: ProducerSwitch, Trap: TrapLinkStateChanged, IssuerLID: lid}
	binary.BigEndian.PutUint16(n.Details[:], uint16(lid))
	return n
}

// NewLocalChangesNotice returns trap 144, as a node of the given type raises it.
func NewLocalChangesNotice(node NodeType, changes LocalChanges) Notice {
	n := Notice{Generic: true, Type: NoticeInformational, Producer: Producer(node), Trap: TrapLocalChanges, IssuerLID: changes.LID}
	changes.encode(n.Details[:])
	return n
}

// LocalChanges is the details of trap 144.
//
//mad:layout 14
type LocalChanges struct {
	reserved1 uint16
	LID       LID
	reserved2 uint16 `bits:"15"`
	// Other is set when the flags that follow CapabilityMask count.
	Other                  bool
	CapabilityMask         Capabilities
	reserved3              uint16 `bits:"10"`
	CapabilityMask2Changed bool
	HierarchyChanged       bool
	SMPriorityChanged      bool
	SpeedEnabledChanged    bool
	WidthEnabledChanged    bool
	DescriptionChanged     bool
	CapabilityMask2        Capabilities2
}
