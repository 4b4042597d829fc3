package policy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/store"
)

// A State is stored as a stack of segments, each of which overrides records of those below it.
// A change becomes a new segment, and is folded into the one below once it is half as large.
// So there are few segments, and a commit seldom holds much more than its change.
//
// A Store that is put back to a backup under a running master mixes old segments with new ones.
// Each therefore names the one below it, and those that fit together are some earlier State.
const (
	// keyIndex holds the format, the number of segments and the count of the revision. Format 1 had the whole policy here.
	keyIndex = "policy"
	// keySegment and a number name a segment: the format, the checksum of the one below, and then addresses and bodies in turn, each with its length.
	keySegment = "policy-"
	// keyRevokingV1 held partitions with pending removals: two bytes each, after the format.
	keyRevokingV1 = "revoking"

	format      = 2
	maxSegments = 64
)

// IsKey reports whether a key of a Store belongs to the policy.
func IsKey(key string) bool {
	return key == keyIndex || key == keyRevokingV1 || strings.HasPrefix(key, keySegment)
}

// Stored is a State with its stored form. It never changes.
type Stored struct {
	*State
	segments [][]byte
	migrated bool
	lost     uint64
}

// Encode returns the stored form of s.
func Encode(s *State) *Stored { return (&Stored{State: New()}).Next(s) }

// Next returns the stored form of next, which shares most of its values with that of s.
func (s *Stored) Next(next *State) *Stored {
	segments := slices.Clip(s.segments)
	if change := difference(s.State, next); len(change) > 0 {
		segments = append(segments, encodeSegment(segments, change))
	}
	for n := len(segments); n > 1 && 2*len(segments[n-1]) >= len(segments[n-2]); n-- {
		folded := records{}
		// Both were checked when they were read, or else were written here.
		_, _ = folded.overlay(segments[n-2]), folded.overlay(segments[n-1])
		if n == 2 {
			maps.DeleteFunc(folded, func(_ string, body []byte) bool { return len(body) == 0 })
		}
		segments = append(segments[:n-2:n-2], encodeSegment(segments[:n-2], folded))
	}
	return &Stored{State: next, segments: segments}
}

// Values returns all that a Store must hold under the keys for which [IsKey] is true. They must not be modified.
func (s *Stored) Values() map[string][]byte {
	values := map[string][]byte{keyIndex: binary.AppendUvarint([]byte{format, byte(len(s.segments))}, s.revision.Count())}
	for i, segment := range s.segments {
		values[segmentKey(i)] = segment
	}
	return values
}

// Migrated reports whether s was read from format 1. That has no revisions, so nothing in it tells whether it is the latest.
func (s *Stored) Migrated() bool { return s.migrated }

// Lost returns the count of a later revision of which the Store held only parts, or 0.
func (s *Stored) Lost() uint64 { return s.lost }

func segmentKey(i int) string { return fmt.Sprintf("%s%02d", keySegment, i) }

// segmentHeader returns the start of a segment that lies on top of others.
func segmentHeader(below [][]byte) []byte {
	var sum uint32
	if len(below) > 0 {
		sum = crc32.ChecksumIEEE(below[len(below)-1])
	}
	return binary.BigEndian.AppendUint32([]byte{format}, sum)
}

func encodeSegment(below [][]byte, change records) []byte {
	w := codec.Writer{Bytes: segmentHeader(below)}
	for _, address := range slices.Sorted(maps.Keys(change)) {
		w.Blob([]byte(address))
		w.Blob(change[address])
	}
	return w.Bytes
}

func (all records) overlay(segment []byte) error {
	r := codec.NewReader(segment)
	r.Fixed(len(segmentHeader(nil)))
	for r.More() {
		address := string(r.Blob())
		all[address] = r.Blob()
	}
	return r.End()
}

// Decode reads the values of a Store, and fails with [store.ErrCorrupt] or [store.ErrTooNew].
// It needs the manager's file to tell the edits in format 1 from the rest.
func Decode(values map[string][]byte, file *File) (*Stored, error) {
	stored, err := decode(values, file)
	if err != nil {
		return nil, fmt.Errorf("the stored partition policy: %w", err)
	}
	return stored, nil
}

func decode(values map[string][]byte, file *File) (*Stored, error) {
	index, found := values[keyIndex]
	switch {
	case !found && values[segmentKey(0)] == nil:
		return Encode(New()), nil
	case len(index) > 0 && index[0] > format:
		return nil, fmt.Errorf("%w: %d, and this version knows %d", store.ErrTooNew, index[0], format)
	case len(index) > 0 && index[0] == 1:
		state, err := migrate(values, file)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", store.ErrCorrupt, err)
		}
		stored := Encode(state)
		stored.migrated = true
		return stored, nil
	}
	r := codec.NewReader(index)
	version, segments, count := r.Number(format), r.Number(maxSegments), r.Number(maxCount)
	if r.End() != nil || version != format {
		return nil, fmt.Errorf("%w: the value %q is missing or malformed", store.ErrCorrupt, keyIndex)
	}
	stored, all := &Stored{}, records{}
	for i := range int(segments) {
		segment := values[segmentKey(i)]
		if !bytes.HasPrefix(segment, segmentHeader(stored.segments)) {
			break
		}
		if err := all.overlay(segment); err != nil {
			return nil, fmt.Errorf("%w: the value %q is malformed", store.ErrCorrupt, segmentKey(i))
		}
		stored.segments = append(stored.segments, segment)
	}
	state, err := fromRecords(all)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	}
	stored.State = state
	if state.revision.Count() < count {
		stored.lost = count
	}
	return stored, nil
}
