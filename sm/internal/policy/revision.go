package policy

import (
	"cmp"
	"maps"
	"slices"
)

// Author names a series of changes, each of which has seen those before it. A master draws
// one at random for each term, because a restored Store would make it repeat a lasting name.
type Author uint64

// Stamp names one change. Its Count is above that of every change that its author had seen.
type Stamp struct {
	Count  uint64
	Author Author
}

func (s Stamp) compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Count, other.Count), cmp.Compare(s.Author, other.Author))
}

// Revision holds the latest change of each author that a copy has seen. It must not be modified.
type Revision map[Author]uint64

// Count is the number by which operators know a revision. It rises with every change.
func (r Revision) Count() (count uint64) {
	for _, n := range r {
		count = max(count, n)
	}
	return count
}

// Covers reports whether r has seen every change that other has.
func (r Revision) Covers(other Revision) bool {
	for author, count := range other {
		if r[author] < count {
			return false
		}
	}
	return true
}

func (r Revision) has(stamp Stamp) bool { return r[stamp.Author] >= stamp.Count }

func (r Revision) union(other Revision) Revision {
	union := make(Revision, len(r)+1)
	maps.Copy(union, r)
	for author, count := range other {
		union[author] = max(union[author], count)
	}
	return union
}

// version is a value with the change that wrote it.
type version[T any] struct {
	stamp Stamp
	value T
}

// cell holds the versions of one entry that no later change has replaced, in order of their
// stamps. There are several only after a split. A cell is never modified.
type cell[T any] []version[T]

func (c cell[T]) has(stamp Stamp) bool {
	return slices.ContainsFunc(c, func(v version[T]) bool { return v.stamp == stamp })
}

// same relies on a change writing one value to each cell.
func (c cell[T]) same(other cell[T]) bool {
	return slices.EqualFunc(c, other, func(a, b version[T]) bool { return a.stamp == b.stamp })
}

// join merges the cells of two copies, each of which has seen the changes of its revision.
func join[T any](a, b cell[T], seenByA, seenByB Revision) cell[T] {
	if a.same(b) {
		return a
	}
	var joined cell[T]
	for _, v := range a {
		if b.has(v.stamp) || !seenByB.has(v.stamp) {
			joined = append(joined, v)
		}
	}
	for _, v := range b {
		if !seenByA.has(v.stamp) {
			joined = append(joined, v)
		}
	}
	slices.SortFunc(joined, func(a, b version[T]) int { return a.stamp.compare(b.stamp) })
	return joined
}
