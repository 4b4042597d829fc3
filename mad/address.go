package mad

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// LID is a local identifier: the address of a port or a multicast group within a subnet.
type LID uint16

// The ranges of the LID space. Zero means unassigned.
const (
	MaxUnicastLID   LID = 0xbfff
	MinMulticastLID LID = 0xc000
	MaxMulticastLID LID = 0xfffe
	PermissiveLID   LID = 0xffff // accepted by any port; directed routes use it
)

// ParseLID reads a LID in decimal, or in hexadecimal after "0x".
func ParseLID(s string) (LID, error) {
	n, err := parseNumber(s, 16)
	if err != nil {
		return 0, fmt.Errorf("invalid LID %q: want 0 to 65535, or 0x0 to 0xffff", s)
	}
	return LID(n), nil
}

// IsUnicast reports whether l can be a port's address.
func (l LID) IsUnicast() bool { return l != 0 && l <= MaxUnicastLID }

// IsMulticast reports whether l can be a multicast group's address.
func (l LID) IsMulticast() bool { return l >= MinMulticastLID && l <= MaxMulticastLID }

// String gives unicast LIDs in decimal and the others in hexadecimal.
func (l LID) String() string {
	if l > MaxUnicastLID {
		return "0x" + strconv.FormatUint(uint64(l), 16)
	}
	return strconv.Itoa(int(l))
}

// LMC is a LID mask control, 0 to 7: a port answers to 2^LMC consecutive LIDs.
type LMC uint8

// MaxLMC is the highest LMC.
const MaxLMC LMC = 7

// Count returns the number of LIDs that a port with this LMC has.
func (m LMC) Count() int { return 1 << (m & MaxLMC) }

// GUID is the globally unique identifier of a node, a port or a system.
type GUID uint64

// ParseGUID reads a GUID in hexadecimal: "0x0002c90300001234", the same without
// "0x", or in colon-separated groups of two or four digits.
func ParseGUID(s string) (GUID, error) {
	digits, _ := cutHexPrefix(s)
	if strings.Contains(s, ":") {
		digits = joinGroups(s)
	}
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return 0, fmt.Errorf("invalid GUID %q: want up to 16 hexadecimal digits, such as 0x0002c90300001234", s)
	}
	return GUID(n), nil
}

// joinGroups returns the 16 digits of s, or "" if its groups are uneven.
func joinGroups(s string) string {
	groups := strings.Split(s, ":")
	for _, group := range groups {
		if len(group)*len(groups) != 16 || len(groups) < 4 {
			return ""
		}
	}
	return strings.Join(groups, "")
}

// String gives "0x" and 16 hexadecimal digits.
func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// MarshalText writes what String gives, since JSON numbers cannot hold 64 bits.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads what [ParseGUID] reads.
func (g *GUID) UnmarshalText(text []byte) error { return unmarshal(g, text, ParseGUID) }

// SubnetPrefix is the upper half of the GIDs of a subnet's ports.
type SubnetPrefix uint64

// DefaultSubnetPrefix is the link-local prefix, fe80::.
const DefaultSubnetPrefix SubnetPrefix = 0xfe80 << 48

// String gives "0x" and 16 hexadecimal digits.
func (p SubnetPrefix) String() string { return GUID(p).String() }

// MarshalText writes what String gives, since JSON numbers cannot hold 64 bits.
func (p SubnetPrefix) MarshalText() ([]byte, error) { return GUID(p).MarshalText() }

// UnmarshalText reads what [ParseGUID] reads.
func (p *SubnetPrefix) UnmarshalText(text []byte) error { return (*GUID)(p).UnmarshalText(text) }

// GID is a global identifier: the 128-bit address of a port or a multicast group.
type GID [16]byte

// NewGID returns the GID of the port with the given GUID.
func NewGID(prefix SubnetPrefix, guid GUID) GID {
	var g GID
	binary.BigEndian.PutUint64(g[:8], uint64(prefix))
	binary.BigEndian.PutUint64(g[8:], uint64(guid))
	return g
}

// ParseGID reads a GID written as an IPv6 address.
func ParseGID(s string) (GID, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil || !addr.Is6() || addr.Zone() != "" {
		return GID{}, fmt.Errorf("invalid GID %q: want the form of an IPv6 address, such as fe80::2:c903:0:1234", s)
	}
	return addr.As16(), nil
}

// Prefix returns the upper half of g.
func (g GID) Prefix() SubnetPrefix { return SubnetPrefix(binary.BigEndian.Uint64(g[:8])) }

// GUID returns the lower half of g.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// IsMulticast reports whether g names a multicast group.
func (g GID) IsMulticast() bool { return g[0] == 0xff }

// String gives the form of an IPv6 address.
func (g GID) String() string { return netip.AddrFrom16(g).String() }

// MarshalText writes what String gives.
func (g GID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads what [ParseGID] reads.
func (g *GID) UnmarshalText(text []byte) error { return unmarshal(g, text, ParseGID) }

// PortNumber numbers the ports of a node from 1. Port 0 is a switch's management port.
type PortNumber uint8

// NoPort is the forwarding-table entry of a LID that has no route.
const NoPort PortNumber = 255

// QPN is a queue pair number.
type QPN uint32

// The queue pairs that carry management traffic.
const (
	QP0 QPN = 0 // the subnet management interface (SMI)
	QP1 QPN = 1 // the general services interface (GSI)
)

// QKey is the key of a datagram queue pair.
type QKey uint32

// GSIQKey is the well-known Q_Key of QP1.
const GSIQKey QKey = 0x80010000

// SL is a service level, 0 to 15.
type SL uint8

// ParseSL reads a service level.
func ParseSL(s string) (SL, error) {
	n, err := parseNumber(s, 4)
	if err != nil {
		return 0, fmt.Errorf("invalid service level %q: want 0 to 15", s)
	}
	return SL(n), nil
}

// VL is a virtual lane, 0 to 15. Lane 15 carries only SMPs: data mapped to it is dropped.
type VL uint8

func cutHexPrefix(s string) (string, bool) {
	if len(s) > 2 && s[0] == '0' && (s[1] == 'x' || s[1] == 'X') {
		return s[2:], true
	}
	return s, false
}

// parseNumber reads decimal, or hexadecimal after "0x". A leading zero does not mean octal.
func parseNumber(s string, bits int) (uint64, error) {
	if digits, ok := cutHexPrefix(s); ok {
		return strconv.ParseUint(digits, 16, bits)
	}
	return strconv.ParseUint(s, 10, bits)
}

func unmarshal[T any](into *T, text []byte, parse func(string) (T, error)) error {
	value, err := parse(string(text))
	if err == nil {
		*into = value
	}
	return err
}
