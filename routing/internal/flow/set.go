package flow

import (
	"iter"
	"math/bits"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Set is a set of switches, of ports or of LIDs.
type Set []uint64

// NewSet returns an empty Set with room for n members.
func NewSet(n int) Set { return make(Set, (n+63)/64) }

// Add adds a member.
func (s Set) Add(i int32) { s[i>>6] |= 1 << (i & 63) }

// Remove removes a member.
func (s Set) Remove(i int32) { s[i>>6] &^= 1 << (i & 63) }

// All yields the members in order. The one that was yielded last may be removed.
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

// Inlets is a set of the ports by which traffic comes into a switch. No cable
// ends at port 0, so the bits count from port 1, and one word serves a switch of 64 ports.
type Inlets []uint64

// inletWords returns the length of the Inlets of g's switches.
func inletWords(g *graph.Graph) int { return max(g.Radix-2+63, 64) / 64 }

// NewInlets returns an empty set with room for the ports of any switch of g.
func NewInlets(g *graph.Graph) Inlets { return make(Inlets, inletWords(g)) }

// Add adds a port.
func (s Inlets) Add(port byte) { Set(s).Add(int32(port - 1)) }

// Remove removes a port.
func (s Inlets) Remove(port byte) { Set(s).Remove(int32(port - 1)) }

// Has reports whether a port is a member.
func (s Inlets) Has(port byte) bool { return Set(s).Has(int32(port - 1)) }

// Unite adds the members of another set for the same graph.
func (s Inlets) Unite(other Inlets) { Set(s).Unite(Set(other)) }

// All yields the ports in order.
func (s Inlets) All() iter.Seq[byte] {
	return func(yield func(byte) bool) {
		for bit := range Set(s).All() {
			if !yield(byte(bit + 1)) {
				return
			}
		}
	}
}
