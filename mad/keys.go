package mad

import (
	"errors"
	"fmt"
	"log/slog"
)

// PKey is a partition key. Its low 15 bits name the partition, and its top bit
// marks full membership: 0x7fff is a limited member of the default partition,
// 0xffff a full one.
type PKey uint16

// DefaultPKey names the default partition. Use [PKey.Full] for full membership.
const DefaultPKey PKey = 0x7fff

const fullMember PKey = 0x8000

// ParsePKey reads a P_Key in hexadecimal after "0x", or in decimal.
func ParsePKey(s string) (PKey, error) {
	n, err := parseNumber(s, 16)
	if err != nil {
		return 0, fmt.Errorf("invalid P_Key %q: want 0x0000 to 0xffff", s)
	}
	return PKey(n), nil
}

// Base returns k without its membership bit: the partition's name, and a limited member's key.
func (k PKey) Base() PKey { return k &^ fullMember }

// Full returns the key of a full member of k's partition.
func (k PKey) Full() PKey { return k | fullMember }

// IsFull reports whether k has the membership bit.
func (k PKey) IsFull() bool { return k&fullMember != 0 }

// IsValid reports whether k names a partition. Empty table entries do not.
func (k PKey) IsValid() bool { return k.Base() != 0 }

// Matches reports whether the holders of k and other can talk: they are in the
// same partition, and at least one is a full member.
func (k PKey) Matches(other PKey) bool {
	return k.IsValid() && k.Base() == other.Base() && (k | other).IsFull()
}

// String gives "0x" and four hexadecimal digits.
func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// MarshalText writes what String gives.
func (k PKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads what [ParsePKey] reads.
func (k *PKey) UnmarshalText(text []byte) error { return unmarshal(k, text, ParsePKey) }

// Key is a management secret: an M_Key, an SM_Key or an SA_Key. It is redacted
// when printed, logged or marshalled. Convert it to uint64 to see it.
type Key uint64

// ParseKey reads a key in decimal, or in hexadecimal after "0x". Its error does not repeat s.
func ParseKey(s string) (Key, error) {
	n, err := parseNumber(s, 64)
	if err != nil {
		return 0, errors.New("invalid key: want a 64-bit number, in decimal or after 0x")
	}
	return Key(n), nil
}

// String tells only whether the key is set.
func (k Key) String() string {
	if k == 0 {
		return "none"
	}
	return "redacted"
}

// Format redacts the key under every verb.
func (k Key) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte(k.String())) }

// LogValue redacts the key in logs.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.String()) }

// MarshalText redacts the key in JSON and other text formats.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }
