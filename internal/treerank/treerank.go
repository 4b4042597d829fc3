// Package treerank finds the levels of a fat tree from its cables alone.
//
// Having a host does not make a switch a leaf, nor does a leaf need one. So the switches
// that are mostly there for their hosts are taken as leaves, and the others rise by their
// distance from those. What then joins no leaves to each other, such as a leaf whose hosts
// are off, hangs below the switches that do.
package treerank

import (
	"cmp"
	"slices"
)

// Switch is what ranking needs to know of a switch.
type Switch struct {
	Peers  []int32 // the neighbouring switches, each once
	Cables int     // to those
	Hosts  int
}

const unseen = -1

// Infer returns a rank for each switch, from 0 for the leaves upward, and whether the
// fabric is like a tree. If it is not, the higher ranks are the more central switches.
func Infer(switches []Switch) (ranks []int32, tree bool) {
	t := graph(switches)
	leaves, depth := t.findLeaves()
	keys := make([]int64, len(t))
	for s := range keys {
		keys[s] = int64(depth[s]) << 32
	}
	level, pairs := t.countPairs(depth, 0)
	if level > 0 {
		for s, sum := range t.distanceSums(leaves) {
			keys[s] -= sum
		}
	}
	ranks, apart := t.settle(keys, leaves)
	if apart > len(leaves)*len(leaves)/8 {
		// Some of the supposed leaves are top switches with many hosts.
		for s, sum := range t.distanceSums(leaves) {
			keys[s] = -sum
		}
		if central, fewer := t.settle(keys, leaves); fewer < apart/2 {
			ranks, level = central, pairs
		}
	}
	if 2*level <= pairs || pairs < len(t) {
		return ranks, true
	}
	const mostLevels = 4
	steps, _ := t.countPairs(ranks, 1)
	return ranks, 4*steps >= 3*pairs && slices.Max(ranks) < mostLevels
}

// Below returns the ranks of a tree that has the given switches at its top.
func Below(switches []Switch, roots []int32) []int32 {
	t := graph(switches)
	keys := make([]int64, len(t))
	for s, depth := range t.distances(roots) {
		keys[s] = -int64(depth)
	}
	return t.heights(keys)
}

type graph []Switch

// findLeaves returns the switches whose share of host ports is at least half of
// what the median host sees, and every switch's distance from them.
func (t graph) findLeaves() (leaves, depth []int32) {
	share := func(s int32) int { return t[s].Hosts << 16 / (t[s].Hosts + t[s].Cables) }
	hosts := 0
	for s := range t {
		if t[s].Hosts > 0 {
			leaves, hosts = append(leaves, int32(s)), hosts+t[s].Hosts
		}
	}
	slices.SortFunc(leaves, func(a, b int32) int { return cmp.Or(share(b)-share(a), int(a-b)) })
	seen, median := 0, 0
	for _, s := range leaves {
		seen, median = seen+t[s].Hosts, share(s)
		if 2*seen >= hosts {
			break
		}
	}
	leaves = slices.DeleteFunc(leaves, func(s int32) bool { return 2*share(s) < median })
	depth, leaves = t.distances(leaves), leaves[:0]
	for s, d := range depth {
		if d == 0 {
			leaves = append(leaves, int32(s))
		}
	}
	return leaves, depth
}

// distances returns the hops from the nearest seed. An island that has no seed starts at its first switch.
func (t graph) distances(seeds []int32) []int32 {
	distance := slices.Repeat([]int32{unseen}, len(t))
	queue := append(make([]int32, 0, len(t)), seeds...)
	for _, s := range seeds {
		distance[s] = 0
	}
	for done, spare := 0, int32(0); int(spare) < len(t); spare++ {
		for ; done < len(queue); done++ {
			s := queue[done]
			for _, peer := range t[s].Peers {
				if distance[peer] == unseen {
					distance[peer], queue = distance[s]+1, append(queue, peer)
				}
			}
		}
		if distance[spare] == unseen {
			distance[spare], queue = 0, append(queue, spare)
		}
	}
	return distance
}

// countPairs counts the pairs of neighbours whose levels differ by gap, and all pairs of neighbours.
func (t graph) countPairs(levels []int32, gap int32) (matching, all int) {
	for s := range t {
		all += len(t[s].Peers)
		for _, peer := range t[s].Peers {
			if d := levels[s] - levels[peer]; d == gap || d == -gap {
				matching++
			}
		}
	}
	return matching / 2, all / 2
}

// ascending returns the switches in the order of their keys.
func ascending(keys []int64) []int32 {
	order := make([]int32, len(keys))
	for s := range order {
		order[s] = int32(s)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), int(a-b)) })
	return order
}

// heights puts each switch one rank above the highest of its neighbours with a lower key.
func (t graph) heights(keys []int64) []int32 {
	ranks := make([]int32, len(t))
	for _, s := range ascending(keys) {
		for _, peer := range t[s].Peers {
			if keys[peer] < keys[s] {
				ranks[s] = max(ranks[s], ranks[peer]+1)
			}
		}
	}
	return ranks
}
