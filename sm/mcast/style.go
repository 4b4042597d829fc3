package mcast

import (
	"slices"

	"github.com/ibkit/ibkit/routing"
)

// style says which cables may join a switch to its parent in a tree.
type style uint8

const (
	// anyhow is for fabrics whose unicast routes give no hierarchy, or none that joins the members.
	anyhow style = iota
	// hanging puts each switch below its parent.
	hanging
	alongBackbone
)

// search is a root, and the style of the ways to it.
type search struct {
	root  int32
	style style
}

func (s style) climbs(l link) bool   { return s.allows(l, routing.Up) }
func (s style) descends(l link) bool { return s.allows(l, routing.Down) }

func (s style) allows(l link, slope routing.Slope) bool {
	return s == anyhow || s == hanging && l.slope == slope || s == alongBackbone && l.backbone
}

// chooseStyle returns the best style in which a tree joins all leaves, and the best roots for it.
func (g *graph) chooseStyle(leaves []int32) (style, []int32) {
	if !g.sloped {
		return anyhow, g.centre().roots
	}
	if roots := g.above(leaves); len(roots) > 0 {
		return hanging, g.leastRemote(roots)
	}
	// A switch that cannot forward multicast, or a cable that is not up yet, may break the backbone.
	// Then it matters more that the packets arrive.
	root := g.centre().roots[0]
	along, anyway := g.distancesFrom(search{root, alongBackbone}), g.distancesFrom(search{root, anyhow})
	if slices.ContainsFunc(leaves, func(at int32) bool { return along[at] == far && anyway[at] != far }) {
		return anyhow, g.centre().roots
	}
	return alongBackbone, []int32{root}
}

// above returns the switches from which all leaves can be reached by going down.
func (g *graph) above(leaves []int32) []int32 {
	counts := make([]int32, len(g.switches))
	for _, leaf := range leaves {
		for _, at := range g.ancestorsOf(leaf) {
			counts[at]++
		}
	}
	return slices.DeleteFunc(slices.Clone(g.ancestorsOf(leaves[0])), func(at int32) bool { return int(counts[at]) < len(leaves) })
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

// leastRemote leaves the most central of some switches, in the order of their GUIDs.
func (g *graph) leastRemote(switches []int32) []int32 {
	remoteness := g.centre().remoteness
	least := remoteness[slices.MinFunc(switches, func(a, b int32) int { return remoteness[a] - remoteness[b] })]
	switches = slices.DeleteFunc(switches, func(at int32) bool { return remoteness[at] > least })
	slices.SortFunc(switches, g.compare)
	return switches
}

// isSafe reports whether the tree has, at each switch, one way up or only such as are on the backbone.
func (w *grower) isSafe() bool {
	type ways struct {
		up          int
		offBackbone bool
	}
	var bySwitch map[int32]ways
	note := func(at int32, l link) {
		bySwitch[at] = ways{bySwitch[at].up + 1, bySwitch[at].offBackbone || !l.backbone}
	}
	for _, b := range w.branches {
		if b.up.slope == routing.Down {
			bySwitch = map[int32]ways{}
			break
		}
	}
	if bySwitch == nil {
		return true
	}
	for at, b := range w.branches {
		switch b.up.slope {
		case routing.Up:
			note(at, b.up)
		case routing.Down:
			note(b.up.to, b.up)
		default:
		}
	}
	for _, ways := range bySwitch {
		if ways.up > 1 && ways.offBackbone {
			return false
		}
	}
	return true
}
