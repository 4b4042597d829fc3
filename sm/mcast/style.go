package mcast

import (
	"slices"

	"github.com/ibkit/ibkit/routing"
)

// style says which cables may join a switch to its parent in a tree.
type style uint8

const (
	// unrestricted is for fabrics whose unicast routes give no hierarchy, or none that joins the members.
	unrestricted style = iota
	// topDown puts each switch below its parent.
	topDown
	// alongBackbone is for members that no single switch is above.
	alongBackbone
)

// search is a root, together with the style of the paths to it.
type search struct {
	root  int32
	style style
}

func (s style) climbs(l link) bool   { return s.allows(l, routing.Up) }
func (s style) descends(l link) bool { return s.allows(l, routing.Down) }

func (s style) allows(l link, slope routing.Slope) bool {
	return s == unrestricted || s == topDown && l.slope == slope || s == alongBackbone && l.backbone
}

// chooseStyle returns the best style in which a tree joins all targets, and the best roots for it.
// The targets of a tree are the switches that its members are attached to.
func (g *graph) chooseStyle(targets []int32) (style, []int32) {
	if !g.sloped {
		return unrestricted, g.centre().roots
	}
	if roots := g.above(targets); len(roots) > 0 {
		return topDown, g.mostCentral(roots)
	}
	// A switch that cannot forward multicast, or a cable that is not up yet, may break the backbone.
	// Then it matters more that the packets arrive.
	root := g.centre().roots[0]
	along, anyway := g.distancesFrom(search{root, alongBackbone}), g.distancesFrom(search{root, unrestricted})
	if slices.ContainsFunc(targets, func(at int32) bool { return along[at] == unreachable && anyway[at] != unreachable }) {
		return unrestricted, g.centre().roots
	}
	return alongBackbone, []int32{root}
}

// above returns the switches from which all targets can be reached by going down.
func (g *graph) above(targets []int32) []int32 {
	counts := make([]int32, len(g.switches))
	for _, target := range targets {
		for _, at := range g.ancestorsOf(target) {
			counts[at]++
		}
	}
	return slices.DeleteFunc(slices.Clone(g.ancestorsOf(targets[0])), func(at int32) bool { return int(counts[at]) < len(targets) })
}

// ancestorsOf returns a switch and all that are above it.
func (g *graph) ancestorsOf(at int32) []int32 {
	if known := g.ancestors[at]; known != nil {
		return known
	}
	found, seen := []int32{at}, make([]bool, len(g.switches))
	for i := 0; i < len(found); i++ {
		for _, l := range g.links[found[i]] {
			if l.slope == routing.Up && !seen[l.to] {
				seen[l.to], found = true, append(found, l.to)
			}
		}
	}
	g.ancestors[at] = found
	return found
}

// mostCentral returns the most central of some switches, in the order of their GUIDs.
func (g *graph) mostCentral(switches []int32) []int32 {
	totalDistance := g.centre().totalDistance
	least := totalDistance[slices.MinFunc(switches, func(a, b int32) int { return totalDistance[a] - totalDistance[b] })]
	switches = slices.DeleteFunc(switches, func(at int32) bool { return totalDistance[at] > least })
	slices.SortFunc(switches, g.compare)
	return switches
}

// isSafe reports whether the tree closes no credit loop. It closes none if each
// switch has at most one of the tree's cables going up, or has them all on the backbone.
func (w *grower) isSafe() bool {
	// A tree whose cables all lead up toward the root has one at each switch.
	upward := true
	for _, b := range w.branches {
		upward = upward && b.up.slope != routing.Down
	}
	if upward {
		return true
	}
	uplinks, offBackbone := map[int32]int{}, map[int32]bool{}
	for at, b := range w.branches {
		lower := at
		if b.up.slope == routing.Down {
			lower = b.up.to
		} else if b.up.slope != routing.Up {
			continue
		}
		uplinks[lower]++
		offBackbone[lower] = offBackbone[lower] || !b.up.backbone
		if uplinks[lower] > 1 && offBackbone[lower] {
			return false
		}
	}
	return true
}
