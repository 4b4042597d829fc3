package partition

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Change takes a P_Key table to its wanted keys in two steps. Write Narrowed to
// every port of the fabric before Final to any: then at no moment can two ports
// talk unless the old or the new policy lets them.
type Change struct {
	// Narrowed is the table after removals and downgrades. It grants nothing new.
	Narrowed []mad.PKey
	// Final is the table after additions and upgrades too.
	Final []mad.PKey
	// Overflow lists the wanted keys for which the table has no room.
	Overflow []mad.PKey
}

// Fit places the wanted keys in a table of the given capacity that now holds
// current. Both tables of the result have that capacity. Empty and repeated
// entries of wanted are ignored.
//
// The first wanted key goes to index 0. Any other keeps the index that it has,
// since queue pairs refer to keys by index. For the same reason a new key takes
// the place of a removed one only if no other is free. In a table that is too
// small, the default key comes first, then the keys that are there already.
func Fit(current, wanted []mad.PKey, capacity int) Change {
	capacity = max(capacity, 0)
	tables := make([]mad.PKey, 2*capacity)
	f := fitter{Change: Change{Narrowed: tables[:capacity:capacity], Final: tables[capacity:]}}
	f.current = current[:min(len(current), capacity)]
	for _, key := range wanted {
		if key.IsValid() {
			f.wanted.add(key)
		}
	}
	f.narrow()
	if at := slices.IndexFunc(wanted, mad.PKey.IsValid); at >= 0 && capacity > 0 {
		f.put(0, wanted[at])
	}
	f.keep()
	for _, key := range wanted {
		if f.waits(key) {
			f.add(key)
		}
	}
	f.rescueDefault()
	return f.Change
}

type keySet [1 << 16 / 64]uint64

func (s *keySet) add(key mad.PKey)      { s[key/64] |= 1 << (key % 64) }
func (s *keySet) has(key mad.PKey) bool { return s[key/64]&(1<<(key%64)) != 0 }

type fitter struct {
	Change
	current        []mad.PKey
	wanted, placed keySet
	end            int  // from here on the table is, and was, empty
	full           bool // no entry is free, so there is no need to look for one
}

func (f *fitter) waits(key mad.PKey) bool { return f.wanted.has(key) && !f.placed.has(key) }

func (f *fitter) put(index int, key mad.PKey) {
	f.Final[index] = key
	f.placed.add(key)
	f.end = max(f.end, index+1)
}

func (f *fitter) narrow() {
	for i, key := range f.current {
		switch {
		case !key.IsValid():
			// Devices show an empty entry as 0x0000 or 0x8000. Either is left as it is.
			f.Narrowed[i], f.Final[i] = key, key
			continue
		case f.wanted.has(key) || f.wanted.has(key.Full()):
			f.Narrowed[i] = key
		case f.wanted.has(key.Base()):
			f.Narrowed[i] = key.Base()
		}
		f.end = i + 1
	}
}

// keep leaves keys at their index: first those that stay as they are, then those that are upgraded.
func (f *fitter) keep() {
	for _, upgrade := range [...]mad.PKey{0, mad.PKey(0).Full()} {
		for i, key := range f.Narrowed[:f.end] {
			if !f.Final[i].IsValid() && f.waits(key|upgrade) {
				f.put(i, key|upgrade)
			}
		}
	}
}

func (f *fitter) add(key mad.PKey) {
	if at := f.freeIndex(); at >= 0 {
		f.put(at, key)
		return
	}
	f.full = true
	f.placed.add(key)
	f.Overflow = append(f.Overflow, key)
}

// freeIndex returns -1 if the table is full.
func (f *fitter) freeIndex() int {
	switch {
	case f.full:
		return -1
	case f.end < len(f.Final):
		return f.end
	}
	vacated := -1
	for i, there := range f.Final {
		switch {
		case there.IsValid():
		case i >= len(f.current) || !f.current[i].IsValid():
			return i
		case vacated < 0:
			vacated = i
		}
	}
	return vacated
}

// rescueDefault gives the default key the last entry of a full table: without it a port cannot reach the SA.
func (f *fitter) rescueDefault() {
	isDefault := func(key mad.PKey) bool { return key.Base() == mad.DefaultPKey }
	if at := slices.IndexFunc(f.Overflow, isDefault); at >= 0 && len(f.Final) > 0 && !slices.ContainsFunc(f.Final, isDefault) {
		last := &f.Final[len(f.Final)-1]
		*last, f.Overflow[at] = f.Overflow[at], *last
	}
}
