package mad

import (
	"fmt"
	"log/slog"
)

// ServiceRecord advertises a service. ID, GID and PKey together identify it.
//
//mad:layout 176 ClassSA 0x0031
type ServiceRecord struct {
	ID       ServiceID
	GID      GID
	PKey     PKey
	reserved uint16
	// Lease is the number of seconds that the record has left, or [IndefiniteLease].
	Lease  uint32
	Key    ServiceKey
	Name   ServiceName
	Data8  [16]byte  `components:"16x8"`
	Data16 [8]uint16 `components:"8x16"`
	Data32 [4]uint32 `components:"4x32"`
	Data64 [2]uint64 `components:"2x64"`
}

// IndefiniteLease is the lease of a [ServiceRecord] that stays until it is deleted.
const IndefiniteLease uint32 = 0xffffffff

// ServiceAssociationRecord ties a service name to the key that is needed to register it.
//
//mad:layout 80 ClassSA 0x003b
type ServiceAssociationRecord struct {
	Key  ServiceKey
	Name ServiceName
}

// ServiceID identifies a service on a port, much as a TCP port number does.
type ServiceID uint64

// String gives "0x" and 16 hexadecimal digits.
func (id ServiceID) String() string { return GUID(id).String() }

// MarshalText writes what String gives, since JSON numbers cannot hold 64 bits.
func (id ServiceID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what String gives.
func (id *ServiceID) UnmarshalText(text []byte) error { return (*GUID)(id).UnmarshalText(text) }

// ServiceName is the name of a service, padded with NULs. Whoever registers it can choose any bytes.
type ServiceName [64]byte

// NewServiceName returns a name that holds the first 64 bytes of text.
func NewServiceName(text string) ServiceName { return NewNodeDescription(text).Text }

// String returns the text up to its first NUL. It is not escaped, and need not be UTF-8.
func (n ServiceName) String() string { return NodeDescription{n}.String() }

// ServiceKey is the secret that protects a [ServiceRecord]. Like a [Key], it is
// redacted when printed, logged or marshalled.
type ServiceKey [16]byte

// String tells only whether the key is set.
func (k ServiceKey) String() string { return Key(bit(k != ServiceKey{})).String() }

// Format redacts the key under every verb.
func (k ServiceKey) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte(k.String())) }

// LogValue redacts the key in logs.
func (k ServiceKey) LogValue() slog.Value { return slog.StringValue(k.String()) }

// MarshalText redacts the key in JSON and other text formats.
func (k ServiceKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }
