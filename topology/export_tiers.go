package topology

import "slices"

// tiers returns the switches by their distance from the leaves, and that distance.
// It leaves out switches that no cables join to a host.
func (f *Fabric) tiers() (tiers [][]*Node, level map[*Node]int) {
	hosts := map[*Node]int{}
	for node := range f.Switches() {
		hosts[node] = len(attachedHosts(node))
	}
	var leaves []*Node
	for node := range f.Switches() {
		// A spine may carry a few hosts, for storage or management.
		if hosts[node] > 0 && !slices.ContainsFunc(adjacentSwitches(node), func(n *Node) bool { return hosts[n] > 2*hosts[node] }) {
			leaves = append(leaves, node)
		}
	}
	if tiers, level = tiersAbove(leaves); len(tiers) < 3 {
		return tiers, level
	}
	for _, node := range tiers[2] {
		if isIdleLeaf(node, level) {
			leaves = append(leaves, node)
		}
	}
	return tiersAbove(leaves)
}

func tiersAbove(tier []*Node) (tiers [][]*Node, level map[*Node]int) {
	level = map[*Node]int{}
	for _, node := range tier {
		level[node] = 0
	}
	for len(tier) > 0 {
		tiers, tier = append(tiers, tier), nil
		for _, node := range tiers[len(tiers)-1] {
			for _, next := range adjacentSwitches(node) {
				if _, seen := level[next]; !seen {
					tier, level[next] = append(tier, next), len(tiers)
				}
			}
		}
	}
	return tiers, level
}

// isIdleLeaf tells a leaf whose hosts are off from a core: another leaf has all of its spines.
func isIdleLeaf(node *Node, level map[*Node]int) bool {
	spines := adjacentSwitches(node)
	return slices.ContainsFunc(adjacentSwitches(spines[0]), func(leaf *Node) bool {
		if level[leaf] != 0 {
			return false
		}
		own := adjacentSwitches(leaf)
		return !slices.ContainsFunc(spines, func(spine *Node) bool { return !slices.Contains(own, spine) })
	})
}

func adjacentSwitches(node *Node) (switches []*Node) {
	for _, peer := range node.Links() {
		if peer.Node.IsSwitch() {
			switches = append(switches, peer.Node)
		}
	}
	return switches
}

// components divides seeds by which are joined through switches that are passable. It returns the seeds only.
func components(seeds []*Node, passable func(*Node) bool) (parts [][]*Node) {
	partOf := map[*Node]int{}
	for _, seed := range seeds {
		if _, seen := partOf[seed]; !seen {
			partOf[seed] = len(parts)
			parts = append(parts, nil)
			for queue := []*Node{seed}; len(queue) > 0; queue = queue[1:] {
				for _, next := range adjacentSwitches(queue[0]) {
					if _, seen := partOf[next]; !seen && passable(next) {
						partOf[next], queue = partOf[seed], append(queue, next)
					}
				}
			}
		}
		parts[partOf[seed]] = append(parts[partOf[seed]], seed)
	}
	return parts
}
