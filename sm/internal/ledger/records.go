package ledger

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/lids"
	"github.com/ibkit/ibkit/sm/store"
)

// The keys of a Store. Each value starts with a byte that gives its format.
// Subnet administration adds keys of its own.
const (
	keyMaster = "master" // the port GUID of the master that wrote last: 8 bytes, big-endian
	keyLIDs   = "lids"   // a port GUID and its LID: 10 bytes each, big-endian
	keyMKeys  = "mkeys"  // the M_Keys that ports may have, latest first: 8 bytes each, big-endian
	keyPolicy = "policy" // 1 byte that is 1 if it is confirmed, its origin and its rival in 16 bytes each, and a partitions.conf

	keyRevoking = "revoking" // the P_Keys of the partitions with a recent revocation: 2 bytes each, big-endian
	// keyCoverage has a bit for each LID, the lowest first: see [Coverage].
	keyCoverage = "covered"

	recordFormat = 1
)

// records is the manager's own part of what a Store holds.
type records struct {
	master  mad.GUID
	lids    lids.Memory
	mkeys   []mad.Key
	policy  *isolation.Policy
	covered Coverage
	shared  bool

	revoking []mad.PKey
}

func encodeMaster(guid mad.GUID) []byte {
	return binary.BigEndian.AppendUint64([]byte{recordFormat}, uint64(guid))
}

func encodeLIDs(memory lids.Memory) []byte {
	value := append(make([]byte, 0, 1+10*len(memory)), recordFormat)
	for _, guid := range slices.Sorted(maps.Keys(memory)) {
		value = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(value, uint64(guid)), uint16(memory[guid]))
	}
	return value
}

func encodeMKeys(keys []mad.Key) []byte {
	value := []byte{recordFormat}
	for _, key := range keys {
		value = binary.BigEndian.AppendUint64(value, uint64(key))
	}
	return value
}

func encodeCoverage(covered Coverage) []byte { return append([]byte{recordFormat}, covered...) }

// encodePolicy returns nil for the implicit policy.
func encodePolicy(state *isolation.Policy) []byte {
	if state.Implicit {
		return nil
	}
	head := []byte{recordFormat, 0}
	if state.Confirmed {
		head[1] = 1
	}
	return slices.Concat(head, state.Origin[:], state.Rival[:], state.Text)
}

func decodeRecords(state store.State) (*records, error) {
	r := &records{shared: state.Shared, lids: lids.Memory{}}
	for _, field := range []struct {
		key    string
		unit   int // the value is a run of entries of this size, or else one whole
		decode func([]byte) error
	}{
		{keyMaster, 8, func(b []byte) error { r.master = mad.GUID(binary.BigEndian.Uint64(b)); return nil }},
		{keyMKeys, 8, func(b []byte) error { r.mkeys = append(r.mkeys, mad.Key(binary.BigEndian.Uint64(b))); return nil }},
		{keyLIDs, 10, func(b []byte) error {
			r.lids[mad.GUID(binary.BigEndian.Uint64(b))] = mad.LID(binary.BigEndian.Uint16(b[8:]))
			return nil
		}},
		{keyRevoking, 2, func(b []byte) error {
			r.revoking = append(r.revoking, mad.PKey(binary.BigEndian.Uint16(b)))
			return nil
		}},
		{keyPolicy, 0, r.decodePolicy},
		{keyCoverage, 0, func(b []byte) error { r.covered = b; return nil }},
	} {
		if value, ok := state.Values[field.key]; ok {
			if err := decodeEntries(value, field.unit, field.decode); err != nil {
				return nil, fmt.Errorf("stored value %q: %w", field.key, err)
			}
		}
	}
	return r, nil
}

func decodeEntries(value []byte, unit int, decode func([]byte) error) error {
	switch {
	case len(value) == 0 || value[0] == 0:
		return store.ErrCorrupt
	case value[0] > recordFormat:
		return fmt.Errorf("%w: %d, and this version knows %d", store.ErrTooNew, value[0], recordFormat)
	case unit == 0:
		return decode(value[1:])
	case len(value[1:])%unit != 0:
		return store.ErrCorrupt
	}
	for entry := range slices.Chunk(value[1:], unit) {
		if err := decode(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *records) decodePolicy(value []byte) error {
	const size = len(isolation.Digest{})
	if len(value) < 1+2*size {
		return store.ErrCorrupt
	}
	state := &isolation.Policy{
		Partitions: new(partition.Policy), Confirmed: value[0] == 1, Origin: isolation.Digest(value[1:]), Rival: isolation.Digest(value[1+size:]),
	}
	state.SetText(value[1+2*size:])
	if err := state.Partitions.UnmarshalText(state.Text); err != nil {
		return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	}
	if state.Rival != (isolation.Digest{}) {
		state.Doubt = isolation.ErrAnotherPolicy
	}
	r.policy = state
	return nil
}

func encodeRevocations(keys []mad.PKey) []byte {
	if len(keys) == 0 {
		return nil
	}
	value := []byte{recordFormat}
	for _, key := range keys {
		value = binary.BigEndian.AppendUint16(value, uint16(key))
	}
	return value
}

// Coverage has a bit for the LID of each port whose registrations a master holds in full. One
// that is cut off has lost them, though its host does not know, and so must register again.
type Coverage []byte

func (c Coverage) has(lid mad.LID) bool { return int(lid/8) < len(c) && c[lid/8]>>(lid%8)&1 != 0 }

// With sets the bit of a LID, as append would.
func (c Coverage) With(lid mad.LID) Coverage {
	if missing := int(lid/8) + 1 - len(c); missing > 0 {
		c = append(c, make(Coverage, missing)...)
	}
	c[lid/8] |= 1 << (lid % 8)
	return c
}
