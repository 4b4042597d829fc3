package treerank

import (
	"math"
	"math/bits"
	"slices"
)

// leafSets holds a set of leaves for each switch.
type leafSets struct {
	words int
	bits  []uint64
}

// newLeafSets returns sets in which each leaf has itself, and other switches have nothing.
func newLeafSets(switches int, leaves []int32) leafSets {
	sets := leafSets{words: (len(leaves) + 63) / 64}
	sets.bits = make([]uint64, switches*sets.words)
	for i, s := range leaves {
		sets.of(s)[i/64] |= 1 << (i % 64)
	}
	return sets
}

func (l leafSets) of(s int32) []uint64 { return l.bits[int(s)*l.words:][:l.words] }

func unite(into, other []uint64) {
	for i, word := range other[:len(into)] {
		into[i] |= word
	}
}

// excess counts the members of a that b lacks. A nil b is empty.
func excess(a, b []uint64) (n int) {
	for i, word := range a {
		if b != nil {
			word &^= b[i]
		}
		n += bits.OnesCount64(word)
	}
	return n
}

// distanceSums returns the sum of each switch's distances to the leaves.
func (t graph) distanceSums(leaves []int32) []int64 {
	sums := make([]int64, len(t))
	near, next := newLeafSets(len(t), leaves), newLeafSets(len(t), leaves)
	for hops, growing := int64(1), true; growing; hops++ {
		growing = false
		for s := range int32(len(t)) {
			for _, peer := range t[s].Peers {
				unite(next.of(s), near.of(peer))
			}
			if found := excess(next.of(s), near.of(s)); found > 0 {
				sums[s], growing = sums[s]+hops*int64(found), true
			}
		}
		copy(near.bits, next.bits)
	}
	return sums
}

// settle ranks the switches by their keys, but hangs those that carry nothing between leaves
// below the others. It also counts the ordered pairs of leaves that have no switch above both.
func (t graph) settle(keys []int64, leaves []int32) (ranks []int32, apart int) {
	order := ascending(keys)
	needed, apart := t.findJoins(keys, order, leaves)
	for _, s := range leaves {
		needed[s] = true
	}
	var transit []int32
	for _, s := range slices.Backward(order) {
		if !needed[s] {
			continue
		}
		transit = append(transit, s)
		for _, peer := range t[s].Peers {
			needed[peer] = needed[peer] || keys[peer] < keys[s]
		}
	}
	keys = slices.Clone(keys)
	if len(transit) < len(t) {
		for s, depth := range t.distances(transit) {
			if depth > 0 {
				keys[s] = math.MinInt64/2 - int64(depth)
			}
		}
	}
	return t.heights(keys), apart
}

// findJoins marks the switches that join leaves which no switch of a lower rank joins.
func (t graph) findJoins(keys []int64, order, leaves []int32) (joins []bool, apart int) {
	joins = make([]bool, len(t))
	below, joined := newLeafSets(len(t), leaves), newLeafSets(len(t), leaves)
	ranks := t.heights(keys)
	levels := make([][]int32, len(t))
	for _, s := range order {
		levels[ranks[s]] = append(levels[ranks[s]], s)
	}
	for _, level := range levels {
		// Most switches of a level are above the same leaves as the one before, which saves work.
		var distinct []int32
		for _, s := range level {
			for _, peer := range t[s].Peers {
				if keys[peer] < keys[s] {
					unite(below.of(s), below.of(peer))
				}
			}
			joins[s] = t.joinsLeaves(s, below.of(s), joined, leaves)
			if !joins[s] {
				continue
			}
			if len(distinct) == 0 || excess(below.of(s), below.of(distinct[len(distinct)-1])) > 0 {
				distinct = append(distinct, s)
			}
		}
		for _, s := range distinct {
			for leaf := range members(below.of(s)) {
				unite(joined.of(leaves[leaf]), below.of(s))
			}
		}
	}
	for _, s := range leaves {
		apart += len(leaves) - excess(joined.of(s), nil)
	}
	return joins, apart
}

// joinsLeaves reports whether some leaf below s meets others there for the first time. A switch with
// hosts must join many: on a damaged tree, a mere leaf may lie between two that share no spine.
func (t graph) joinsLeaves(s int32, below []uint64, joined leafSets, leaves []int32) bool {
	enough := 1
	if t[s].Hosts > 0 {
		enough = max(1, excess(below, nil)/3)
	}
	for leaf := range members(below) {
		if excess(below, joined.of(leaves[leaf])) >= enough {
			return true
		}
	}
	return false
}

func members(set []uint64) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i, word := range set {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
