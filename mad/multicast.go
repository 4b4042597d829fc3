package mad

import "encoding/binary"

// MCMemberRecord is a multicast group, or one port's membership of it.
//
//mad:layout 52 ClassSA 0x0038
type MCMemberRecord struct {
	MGID             GID
	PortGID          GID
	QKey             QKey
	MLID             LID
	MTUSelector      Selector `bits:"2"`
	MTU              MTU      `bits:"6"`
	TClass           uint8
	PKey             PKey
	RateSelector     Selector `bits:"2"`
	Rate             Rate     `bits:"6"`
	LifetimeSelector Selector `bits:"2"`
	Lifetime         Lifetime `bits:"6"`
	SL               SL       `bits:"4"`
	FlowLabel        uint32   `bits:"20"`
	HopLimit         uint8
	Scope            Scope     `bits:"4"`
	JoinState        JoinState `bits:"4"`
	// ProxyJoin is set on a membership that another port asked for.
	ProxyJoin bool
	reserved  uint32 `bits:"23"`
}

// JoinState is the set of ways in which a port belongs to a group. Each is joined and left on its own.
type JoinState uint8

// The kinds of membership. A group lives as long as it has a full member of either kind.
const (
	JoinFull JoinState = 1 << iota
	JoinNonMember
	JoinSendOnly
	JoinSendOnlyFull
)

var joinStateNames = []string{"full", "non-member", "send-only", "send-only-full"}

// Receives reports whether the group's packets are delivered to such a member.
func (s JoinState) Receives() bool { return s&(JoinFull|JoinNonMember) != 0 }

// IsFull reports whether such a member can create a group, and keeps it alive.
func (s JoinState) IsFull() bool { return s&(JoinFull|JoinSendOnlyFull) != 0 }

// String gives "full", or "full|send-only" for a set.
func (s JoinState) String() string { return formatSet(uint(s), joinStateNames) }

// Scope is how far a multicast group reaches.
type Scope uint8

// The scopes of a multicast GID.
const (
	ScopeLink         Scope = 0x2
	ScopeSite         Scope = 0x5
	ScopeOrganization Scope = 0x8
	ScopeGlobal       Scope = 0xe
)

// Scope returns the scope of a multicast GID.
func (g GID) Scope() Scope { return Scope(g[1] & 0xf) }

// The signatures in the third and fourth bytes of a multicast GID.
const (
	SignatureIPv4 uint16 = 0x401b // IPoIB
	SignatureIPv6 uint16 = 0x601b // IPoIB
	SignatureSA   uint16 = 0xa01b // chosen by subnet administration
)

// Signature returns the bytes that tell what a multicast GID is for, such as [SignatureIPv4].
func (g GID) Signature() uint16 { return binary.BigEndian.Uint16(g[2:]) }

// IPoIBQKey is the customary Q_Key of IPoIB's groups.
const IPoIBQKey QKey = 0x0b1b

// IPoIBBroadcastGID returns the group that every IPoIB interface of a partition
// joins: ff12:401b:ffff::ffff:ffff for the default partition and [ScopeLink].
func IPoIBBroadcastGID(partition PKey, scope Scope) GID {
	const transient = 0x10
	g := GID{0: 0xff, 1: transient | byte(scope&0xf), 12: 0xff, 0xff, 0xff, 0xff}
	binary.BigEndian.PutUint16(g[2:], SignatureIPv4)
	binary.BigEndian.PutUint16(g[4:], uint16(partition.Full()))
	return g
}

// IPoIBPartition returns the P_Key in an IPoIB group's GID. It reports false for any other GID.
func (g GID) IPoIBPartition() (PKey, bool) {
	if !g.IsMulticast() || g.Signature() != SignatureIPv4 && g.Signature() != SignatureIPv6 {
		return 0, false
	}
	return PKey(binary.BigEndian.Uint16(g[4:])), true
}
