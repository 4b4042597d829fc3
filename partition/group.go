package partition

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/ibkit/ibkit/mad"
)

// Group is a multicast group that exists even while it has no member.
type Group struct {
	// MGID holds the group's scope in the low half of its second byte. In the
	// MGID of an IP group, a zero P_Key stands for the partition's.
	MGID mad.GID
	SL   mad.SL
	// MTU and Rate are not set if zero, as those of a [Partition].
	MTU  mad.MTU
	Rate mad.Rate
	// QKey is [mad.IPoIBQKey] in an IP group if zero.
	QKey      mad.QKey
	TClass    uint8
	FlowLabel uint32
}

const (
	defaultMTU   = mad.MTU2048
	defaultRate  = mad.Rate10
	linkLocal    = 2
	maxFlowLabel = 1<<20 - 1
)

// givenBroadcast returns the IPoIB broadcast group of RFC 4391, as the policy gives it.
func (p *Partition) givenBroadcast() Group {
	return Group{MGID: mad.IPoIBBroadcastGID(p.Key, mad.ScopeLink), SL: p.SL, MTU: p.MTU, Rate: p.Rate}
}

// broadcast returns that group with every default filled in.
func (p *Partition) broadcast() Group { return p.givenBroadcast().resolve(p.Key) }

func (g Group) isIP() bool { return (g.MGID[2] == 0x40 || g.MGID[2] == 0x60) && g.MGID[3] == 0x1b }

func (g Group) ipKey() mad.PKey { return mad.PKey(binary.BigEndian.Uint16(g.MGID[4:])) }

// resolve fills in what g leaves to its partition and to the defaults.
func (g Group) resolve(key mad.PKey) Group {
	g.MTU, g.Rate = cmp.Or(g.MTU, defaultMTU), cmp.Or(g.Rate, defaultRate)
	if g.MGID.Scope() == 0 {
		g.MGID[1] |= linkLocal
	}
	if g.isIP() {
		binary.BigEndian.PutUint16(g.MGID[4:], uint16(key.Full()))
		g.QKey = cmp.Or(g.QKey, mad.IPoIBQKey)
	}
	return g
}

func (g Group) validate(key mad.PKey) error {
	switch {
	case !g.MGID.IsMulticast():
		return fmt.Errorf("%v is not a multicast GID: those start with ff", g.MGID)
	case g.isIP() && g.ipKey() != 0 && g.ipKey() != key.Full():
		return fmt.Errorf("IP group %v has the P_Key %v in its MGID: want %v or 0", g.MGID, g.ipKey(), key.Full())
	case g.SL > 15:
		return fmt.Errorf("invalid service level %d: want 0 to 15", g.SL)
	case g.MTU != 0 && g.MTU.Bytes() == 0:
		return fmt.Errorf("invalid MTU code %d", g.MTU)
	case g.Rate != 0 && g.Rate.Mbps() == 0:
		return fmt.Errorf("invalid rate code %d", g.Rate)
	case g.FlowLabel > maxFlowLabel:
		return fmt.Errorf("flow label %#x has more than 20 bits", g.FlowLabel)
	}
	return nil
}
