package mad

// InformInfo subscribes to notices, or ends a subscription.
//
//mad:layout 36 ClassSA 0x0003
type InformInfo struct {
	// GID, if not zero, is the one port or group of interest, and the LIDs are ignored.
	GID GID
	// LIDRangeBegin is [PermissiveLID] for all ports. A LIDRangeEnd of 0 means no range.
	LIDRangeBegin LID
	LIDRangeEnd   LID
	reserved1     uint16
	// IsGeneric and Subscribe are 0 or 1.
	IsGeneric uint8
	Subscribe uint8
	// Type is a [NoticeType], or [AnyNoticeType].
	Type uint16
	// Trap and Producer hold a device ID and a vendor ID if IsGeneric is 0.
	Trap TrapNumber
	// QPN is where reports go, and RespTimeValue how soon they are acknowledged.
	QPN           QPN      `bits:"24"`
	reserved2     uint8    `bits:"3"`
	RespTimeValue Lifetime `bits:"5"`
	reserved3     uint8
	Producer      Producer `bits:"24"`
}

// The wildcards of an [InformInfo].
const (
	AnyNoticeType uint16     = 0xffff
	AnyTrap       TrapNumber = 0xffff
	AnyProducer   Producer   = 0xffffff
)

// InformInfoRecord is a subscription that subnet administration holds.
//
//mad:layout 60 ClassSA 0x00f3
type InformInfoRecord struct {
	SubscriberGID GID
	// Enum tells one subscriber's records apart.
	Enum     uint16
	reserved [6]byte
	Info     InformInfo
}
