package topology

import "strings"

// IsAggregationNode reports whether n is a SHARP aggregation node: an adapter inside
// a switch, which must be reachable but is no source or sink of host traffic.
func (n *Node) IsAggregationNode() bool {
	return !n.IsSwitch() && strings.Contains(n.Description, "Aggregation Node")
}
