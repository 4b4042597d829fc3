package ledger

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/sm/store"
)

// The keys of a Store. Each value starts with a byte that gives its format.
// The policy and subnet administration add keys of their own.
const (
	keyMaster = "master" // the port GUID of the master that wrote last: 8 bytes, big-endian
	keyGone   = "gone"   // the port GUIDs of the managers that it knew and could not reach: 8 bytes each, big-endian
	keyLIDs   = "lids"   // a port GUID and its LID: 10 bytes each, big-endian
	keyMKeys  = "mkeys"  // the M_Keys that ports may have, latest first: 8 bytes each, big-endian
	// keyRing holds the secret and the managers that were admitted: see [keyring.Ring].
	keyRing = "secret"
	// keyCoverage has a bit for each LID, the lowest first: see [Coverage].
	keyCoverage = "covered"
	keyDrains   = "drains" // the operator's drains and disabled ports
	keyDamped   = "damped" // the manager's own drains
	keySeats    = "seats"  // the places of the hosts that are or were present

	recordFormat = 1
)

// records is the manager's own part of what a Store holds.
type records struct {
	master  mad.GUID
	gone    []mad.GUID
	lids    lids.Memory
	mkeys   []mad.Key
	ring    *keyring.Ring
	covered Coverage
	upkeep  Upkeep
}

func encodeMaster(guid mad.GUID) []byte {
	return binary.BigEndian.AppendUint64([]byte{recordFormat}, uint64(guid))
}

// encodeWords returns nil for an empty list.
func encodeWords[T ~uint64](words []T) []byte {
	if len(words) == 0 {
		return nil
	}
	value := []byte{recordFormat}
	for _, word := range words {
		value = binary.BigEndian.AppendUint64(value, uint64(word))
	}
	return value
}

func encodeLIDs(memory lids.Memory) []byte {
	value := append(make([]byte, 0, 1+10*len(memory)), recordFormat)
	for _, guid := range slices.Sorted(maps.Keys(memory)) {
		value = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(value, uint64(guid)), uint16(memory[guid]))
	}
	return value
}

// isSecret reports whether a value may be copied only to a manager that has proved a key of the site's own.
func isSecret(key string, value []byte) bool {
	return key == keyMKeys || key == keyRing || saserver.IsKey(key) && saserver.HoldsServiceKeys(value)
}

// encodeMKeys keeps the first few that are not 0, and returns nil if there is none.
func encodeMKeys(keys []mad.Key) []byte {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key mad.Key) bool { return key == 0 })
	return encodeWords(keys[:min(len(keys), KeptMKeys)])
}

func encodeCoverage(covered Coverage) []byte { return append([]byte{recordFormat}, covered...) }

func decodeRecords(values keeper.Values) (*records, error) {
	ring, err := keyring.Decode(values[keyRing])
	if err != nil {
		return nil, fmt.Errorf("stored value %q: %w", keyRing, err)
	}
	r := &records{lids: lids.Memory{}, ring: ring}
	for _, field := range []struct {
		key    string
		unit   int // the value is a run of entries of this size, or else one whole
		decode func([]byte) error
	}{
		{keyMaster, 8, func(b []byte) error { r.master = mad.GUID(binary.BigEndian.Uint64(b)); return nil }},
		{keyGone, 8, func(b []byte) error { r.gone = append(r.gone, mad.GUID(binary.BigEndian.Uint64(b))); return nil }},
		{keyMKeys, 8, func(b []byte) error { r.mkeys = append(r.mkeys, mad.Key(binary.BigEndian.Uint64(b))); return nil }},
		{keyLIDs, 10, func(b []byte) error {
			r.lids[mad.GUID(binary.BigEndian.Uint64(b))] = mad.LID(binary.BigEndian.Uint16(b[8:]))
			return nil
		}},
		{keyDrains, 0, func(b []byte) (err error) { r.upkeep.Requested, err = decodeDrains(b); return err }},
		{keyDamped, 0, func(b []byte) (err error) { r.upkeep.Automatic, err = decodeDrains(b); return err }},
		{keySeats, 0, func(b []byte) (err error) { r.upkeep.Seats, err = decodeSeats(b); return err }},
		{keyCoverage, 0, func(b []byte) error { r.covered = b; return nil }},
	} {
		if value, ok := values[field.key]; ok {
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

// LastMaster returns the port of the master that wrote the values, or 0.
func LastMaster(values keeper.Values) mad.GUID {
	r, err := decodeRecords(values)
	if err != nil {
		return 0
	}
	return r.master
}
