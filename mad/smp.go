package mad

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// SMP is a LID-routed subnet management packet.
//
//mad:layout 256
type SMP struct {
	Header
	MKey      Key
	reserved1 [32]byte
	Data      [64]byte
	reserved2 [128]byte
}

// DirectedSMP is a subnet management packet that names each port on its way.
// Its hop pointer and hop count lie in the header's ClassSpecific field.
//
//mad:layout 256
type DirectedSMP struct {
	Header
	MKey     Key
	DrSLID   LID
	DrDLID   LID
	reserved [28]byte
	Data     [64]byte
	// InitialPath and ReturnPath hold the port of hop n at index n. Index 0 is unused.
	InitialPath [64]byte
	ReturnPath  [64]byte
}

// Hops returns the hop pointer and the hop count.
func (s *DirectedSMP) Hops() (pointer, count uint8) {
	return uint8(s.ClassSpecific >> 8), uint8(s.ClassSpecific)
}

// SetHops sets the hop pointer and the hop count.
func (s *DirectedSMP) SetHops(pointer, count uint8) {
	s.ClassSpecific = uint16(pointer)<<8 | uint16(count)
}

// Path is a directed route: the port to leave by at each node, starting with
// the local one. The zero Path leads to the local node. Paths are immutable and
// comparable.
type Path struct{ ports string }

// NewPath returns the path that leaves by the given ports in turn.
func NewPath(ports ...PortNumber) Path {
	hops := make([]byte, len(ports))
	for i, port := range ports {
		hops[i] = byte(port)
	}
	return Path{string(hops)}
}

// ParsePath reads a path as infiniband-diags write it: "0,1,5". The leading 0 is the local node.
func ParsePath(s string) (Path, error) {
	fields := strings.Split(s, ",")
	if len(fields) > MaxHops+1 {
		return Path{}, fmt.Errorf("invalid directed route: %d hops, and at most %d fit", len(fields)-1, MaxHops)
	}
	hops := make([]byte, len(fields))
	for i, field := range fields {
		port, err := parseNumber(strings.TrimSpace(field), 8)
		if err != nil || i == 0 && port != 0 {
			return Path{}, fmt.Errorf("invalid directed route %q: want 0 and then port numbers, such as 0,1,5", s)
		}
		hops[i] = byte(port)
	}
	return Path{string(hops[1:])}, nil
}

// Len returns the number of hops.
func (p Path) Len() int { return len(p.ports) }

// Port returns the port that hop i leaves by, counting from 0, or [NoPort] if there is no such hop.
func (p Path) Port(i int) PortNumber {
	if i < 0 || i >= len(p.ports) {
		return NoPort
	}
	return PortNumber(p.ports[i])
}

// Then returns the path that goes on through the given port.
func (p Path) Then(port PortNumber) Path { return Path{p.ports + string([]byte{byte(port)})} }

// String gives the form "0,1,5".
func (p Path) String() string {
	text := []byte{'0'}
	for i := range p.Len() {
		text = strconv.AppendUint(append(text, ','), uint64(p.ports[i]), 10)
	}
	return string(text)
}

// MarshalText writes what String gives.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what [ParsePath] reads.
func (p *Path) UnmarshalText(text []byte) error { return unmarshal(p, text, ParsePath) }
