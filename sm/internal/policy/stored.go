package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/store"
)

// A State is stored as a stack of segments, each of which overrides records of those below it.
// A change becomes a new segment, and is folded into the one below once it is half as large.
// So there are few segments, and a commit seldom holds much more than its change.
const (
	// keyIndex holds the format and the number of segments. Format 1 had the whole policy here.
	keyIndex = "policy"
	// keySegment and a number name a segment: addresses and bodies in turn, each with its length.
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
}

// Encode returns the stored form of s.
func Encode(s *State) *Stored { return (&Stored{State: New()}).Next(s) }

// Next returns the stored form of next, which shares most of its values with that of s.
func (s *Stored) Next(next *State) *Stored {
	segments := slices.Clip(s.segments)
	if change := difference(s.State, next); len(change) > 0 {
		segments = append(segments, encodeSegment(change))
	}
	for n := len(segments); n > 1 && 2*len(segments[n-1]) >= len(segments[n-2]); n-- {
		folded := records{}
		// Both were checked when they were read, or else were written here.
		_, _ = folded.overlay(segments[n-2]), folded.overlay(segments[n-1])
		if n == 2 {
			maps.DeleteFunc(folded, func(_ string, body []byte) bool { return len(body) == 0 })
		}
		segments = append(segments[:n-2:n-2], encodeSegment(folded))
	}
	return &Stored{State: next, segments: segments}
}

// Values returns all that a Store must hold under the keys for which [IsKey] is true. They must not be modified.
func (s *Stored) Values() map[string][]byte {
	values := map[string][]byte{keyIndex: {format, byte(len(s.segments))}}
	for i, segment := range s.segments {
		values[segmentKey(i)] = segment
	}
	return values
}

// Migrated reports whether s was read from format 1. That has no revisions, so nothing in it tells whether it is the latest.
func (s *Stored) Migrated() bool { return s.migrated }

func segmentKey(i int) string { return fmt.Sprintf("%s%02d", keySegment, i) }

func encodeSegment(change records) []byte {
	w := codec.Writer{Bytes: []byte{format}}
	for _, address := range slices.Sorted(maps.Keys(change)) {
		w.Blob([]byte(address))
		w.Blob(change[address])
	}
	return w.Bytes
}

func (all records) overlay(segment []byte) error {
	r := codec.NewReader(segment)
	r.Require(r.Fixed(1)[0] == format)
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
	case len(index) != 2 || index[0] == 0 || index[1] > maxSegments:
		return nil, fmt.Errorf("%w: the value %q is missing or malformed", store.ErrCorrupt, keyIndex)
	}
	stored, all := &Stored{}, records{}
	for i := range int(index[1]) {
		segment := values[segmentKey(i)]
		if err := all.overlay(segment); err != nil {
			return nil, fmt.Errorf("%w: the value %q is missing or malformed", store.ErrCorrupt, segmentKey(i))
		}
		stored.segments = append(stored.segments, segment)
	}
	state, err := fromRecords(all)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	}
	stored.State = state
	return stored, nil
}
