package topology

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/treerank"
)

// IsAggregationNode reports whether n is a SHARP aggregation node: an adapter inside
// a switch, which must be reachable but is no source or sink of host traffic.
func (n *Node) IsAggregationNode() bool {
	return !n.IsSwitch() && strings.Contains(n.Description, "Aggregation Node")
}

// Ranks infers the level of each switch from the cables: 0 for leaves, 1 for the switches above
// them, and so on. A spine may have hosts, and a leaf may have none. The result is by [Node.Index],
// with -1 for other nodes. If the fabric is not like a tree, the more central switches rank higher.
func (f *Fabric) Ranks() (ranks []int, tree bool) {
	nodes := slices.SortedFunc(f.Switches(), func(a, b *Node) int { return cmp.Compare(a.GUID(), b.GUID()) })
	ranks = slices.Repeat([]int{-1}, len(f.nodes))
	for s, node := range nodes {
		ranks[node.index] = s
	}
	switches := make([]treerank.Switch, len(nodes))
	for s, node := range nodes {
		at := &switches[s]
		for _, far := range node.Links() {
			if far.Node.IsSwitch() && far.Node != node {
				at.Peers = append(at.Peers, int32(ranks[far.Node.index]))
			} else if !far.Node.IsSwitch() && !far.Node.IsAggregationNode() {
				at.Hosts++
			}
		}
		slices.Sort(at.Peers)
		at.Cables, at.Peers = len(at.Peers), slices.Compact(at.Peers)
	}
	inferred, tree := treerank.Infer(switches)
	for s, node := range nodes {
		ranks[node.index] = int(inferred[s])
	}
	return ranks, tree
}
