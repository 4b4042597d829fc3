package topology

// tiers returns the switches by level, leaves first. In what is not a tree, those with hosts are level 0 and the rest 1.
func (f *Fabric) tiers() (tiers [][]*Node, level map[*Node]int, tree bool) {
	ranks, tree := f.Ranks()
	level = map[*Node]int{}
	for node := range f.Switches() {
		height := ranks[node.index]
		if !tree {
			height = 1 - min(len(attachedHosts(node)), 1)
		}
		for len(tiers) <= height {
			tiers = append(tiers, nil)
		}
		tiers[height], level[node] = append(tiers[height], node), height
	}
	return tiers, level, tree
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
