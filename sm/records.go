package sm

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/lids"
)

// The keys of a [Store]. Each value starts with a byte that gives its format.
// Subnet administration adds keys of its own.
const (
	keyMaster = "master" // the port GUID of the master that wrote last: 8 bytes, big-endian
	keyLIDs   = "lids"   // a port GUID and its LID: 10 bytes each, big-endian
	keyMKeys  = "mkeys"  // the M_Keys that ports may have, latest first: 8 bytes each, big-endian
	keyPolicy = "policy" // 1 byte that is 1 if it is confirmed, its origin and its rival in 16 bytes each, and a partitions.conf

	keyRevoking = "revoking" // the P_Keys of [revocations]: 2 bytes each, big-endian
	// keyCoverage has a bit for each LID, the lowest first: see coverage.
	keyCoverage = "covered"

	recordFormat = 1
)

// records is the manager's own part of what a Store holds.
type records struct {
	master  mad.GUID
	lids    lids.Memory
	mkeys   []mad.Key
	policy  *policyState
	covered coverage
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

func encodeCoverage(covered coverage) []byte { return append([]byte{recordFormat}, covered...) }

// encodePolicy returns nil for the implicit policy.
func encodePolicy(state *policyState) []byte {
	if state.implicit {
		return nil
	}
	head := []byte{recordFormat, 0}
	if state.confirmed {
		head[1] = 1
	}
	return slices.Concat(head, state.origin[:], state.rival[:], state.text)
}

func decodeRecords(state StoredState) (*records, error) {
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
		return ErrStoreCorrupt
	case value[0] > recordFormat:
		return fmt.Errorf("%w: %d, and this version knows %d", ErrStoreTooNew, value[0], recordFormat)
	case unit == 0:
		return decode(value[1:])
	case len(value[1:])%unit != 0:
		return ErrStoreCorrupt
	}
	for entry := range slices.Chunk(value[1:], unit) {
		if err := decode(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *records) decodePolicy(value []byte) error {
	const size = len(digest{})
	if len(value) < 1+2*size {
		return ErrStoreCorrupt
	}
	state := &policyState{policy: new(partition.Policy), confirmed: value[0] == 1, origin: digest(value[1:]), rival: digest(value[1+size:])}
	state.setText(value[1+2*size:])
	if err := state.policy.UnmarshalText(state.text); err != nil {
		return fmt.Errorf("%w: %w", ErrStoreCorrupt, err)
	}
	if state.rival != (digest{}) {
		state.doubt = errAnotherPolicy
	}
	r.policy = state
	return nil
}
