package partition

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// Member puts a port, or all ports of a kind, in a partition. Set either GUID or Ports.
type Member struct {
	// GUID is a port GUID. A host's node GUID is often a different number.
	GUID       mad.GUID
	Ports      Keyword
	Membership Membership
	// Index0 puts the key first in the port's table, in place of the default key.
	Index0 bool
}

// String gives the form of partitions.conf, such as "ALL=full".
func (m Member) String() string { return string(m.appendTo(nil)) }

// appendTo does without package fmt, since every change of a policy writes all its members.
func (m Member) appendTo(text []byte) []byte {
	if m.Ports != 0 {
		text = append(text, m.Ports.String()...)
	} else {
		var guid [8]byte
		binary.BigEndian.PutUint64(guid[:], uint64(m.GUID))
		text = hex.AppendEncode(append(text, "0x"...), guid[:])
	}
	return append(append(text, '='), m.Membership.String()...)
}

func (m Member) validate() error {
	switch {
	case (m.GUID == 0) == (m.Ports == 0):
		return errors.New("a member needs either a port GUID or a keyword")
	case m.Ports > Self || m.Membership > Both:
		return fmt.Errorf("invalid member %v", m)
	}
	return nil
}

// Keyword stands for ports that a policy does not list one by one.
type Keyword uint8

// The keywords.
const (
	All         Keyword = iota + 1 // every end port
	AllCAs                         // the ports of channel adapters
	AllSwitches                    // port 0 of each switch
	AllRouters                     // the ports of routers
	Self                           // the port of the master subnet manager
)

var keywordNames = []string{All: "ALL", AllCAs: "ALL_CAS", AllSwitches: "ALL_SWITCHES", AllRouters: "ALL_ROUTERS", Self: "SELF"}

// String gives the keyword as partitions.conf spells it.
func (k Keyword) String() string {
	if k == 0 || k > Self {
		return fmt.Sprintf("Keyword(%d)", uint8(k))
	}
	return keywordNames[k]
}

func (k Keyword) covers(node mad.NodeType) bool {
	return k == All || k == AllCAs && node == mad.NodeCA || k == AllSwitches && node == mad.NodeSwitch ||
		k == AllRouters && node == mad.NodeRouter
}

// Membership says to whom a member can talk.
type Membership uint8

// The kinds of membership.
const (
	// Limited members can talk to full members only.
	Limited Membership = iota
	// Full members can talk to all members.
	Full
	// Both gives a port the limited and the full key, for its virtual functions
	// to choose from. Without [Options.AllowBoth] it means Full.
	Both
)

var membershipNames = []string{Limited: "limited", Full: "full", Both: "both"}

// String gives "limited", "full" or "both".
func (m Membership) String() string {
	if m > Both {
		return fmt.Sprintf("Membership(%d)", uint8(m))
	}
	return membershipNames[m]
}

// MarshalText writes what String gives.
func (m Membership) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what String gives.
func (m *Membership) UnmarshalText(text []byte) error {
	i := slices.Index(membershipNames, string(text))
	if i < 0 {
		return fmt.Errorf("invalid membership %s: want full, limited or both%s",
			textfile.Quote(string(text)), textfile.Suggest(string(text), membershipNames...))
	}
	*m = Membership(i)
	return nil
}
