package mad

import (
	"errors"
	"fmt"
	"slices"
)

// Size is the length of a MAD in bytes. Only RMPP messages are longer.
const Size = 256

// ErrShort is returned when there are too few bytes to decode.
var ErrShort = errors.New("too few bytes")

// Attribute is what a MAD carries after its headers. Pointers to this package's
// attributes and records implement it, and so can a vendor attribute of yours.
type Attribute interface {
	// AttributeID identifies the attribute within its management class.
	AttributeID() AttributeID
	// Append encodes the attribute onto b and returns the extended slice.
	Append(b []byte) []byte
	// Decode reads the attribute from the start of b, which may be longer.
	Decode(b []byte) error
}

// Field tells where one field of a layout lies.
type Field struct {
	// Name is the Go field's, with a dot after each enclosing struct. Reserved fields have none.
	Name string
	// Offset and Bits count from the most significant bit of the first byte.
	Offset, Bits int
}

// Raw is an attribute that is kept as bytes: one that this package does not know, for instance.
type Raw struct {
	ID   AttributeID
	Data []byte
}

// AttributeID returns r.ID.
func (r *Raw) AttributeID() AttributeID { return r.ID }

// Append appends r.Data to b.
func (r *Raw) Append(b []byte) []byte { return append(b, r.Data...) }

// Decode copies all of b into r.Data.
func (r *Raw) Decode(b []byte) error {
	r.Data = append(r.Data[:0], b...)
	return nil
}

// Pad extends b with zeros to the [Size] of a MAD.
func Pad(b []byte) []byte {
	b, tail := extend(b, max(0, Size-len(b)))
	clear(tail)
	return b
}

// extend grows b by n bytes and also returns those bytes, which the caller must overwrite.
func extend(b []byte, n int) (whole, tail []byte) {
	if cap(b)-len(b) < n {
		b = slices.Grow(b, n)
	}
	whole = b[:len(b)+n]
	return whole, whole[len(b):]
}

func errShort(name string, have, want int) error {
	return fmt.Errorf("decoding %s: %w: have %d, want %d", name, ErrShort, have, want)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
