package flow

import (
	"iter"
	"math/bits"
)

// Set is a set of switches, of ports or of LIDs.
type Set []uint64

// NewSet returns an empty Set with room for n members.
func NewSet(n int) Set { return make(Set, (n+63)/64) }

// Add adds a member.
func (s Set) Add(i int32) { s[i>>6] |= 1 << (i & 63) }

// Remove removes a member.
func (s Set) Remove(i int32) { s[i>>6] &^= 1 << (i & 63) }

// All yields the members in order. The one in hand may be removed.
func (s Set) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(int32(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Has reports whether i is a member.
func (s Set) Has(i int32) bool { return s[i>>6]>>(i&63)&1 != 0 }

// Unite adds the members of a Set of the same size.
func (s Set) Unite(other Set) {
	for i, word := range other[:len(s)] {
		s[i] |= word
	}
}

// Len returns the number of members.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}
