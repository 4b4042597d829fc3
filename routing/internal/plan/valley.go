package plan

import (
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// pins is the switches that must keep to their guarded links for one destination, because packets reach them from above.
type pins struct {
	switches []int32
	// detour says that one of them has lost its route up and then down, though others below it may steer that way.
	detour bool
}

// climbGuarded finds the ways up from s. It takes only the allowed links to the destinations whose
// packets come down to s: from its parent, or from a child that has no route of its own.
func (w *stripe) climbGuarded(s int32, allowed []graph.Link) {
	cell, narrow, entered := &w.cells[s], w.cells[s], w.entered[s]
	kernel.Relax(&narrow, w.cells, allowed, w.rotation, kernel.Far, 0)
	w.relax(s, w.order.up(s), kernel.Far, 0)
	for target, distance := range cell.Distance[:w.count] {
		comesDown := func(link graph.Link) bool {
			return w.cells[link.Peer].Distance[target] == kernel.Far && w.Memo.Model.parent[link.Peer] == s
		}
		climbs := distance != kernel.Far && distance&kernel.Mark == 0
		if !climbs || entered>>target&1 == 0 && !slices.ContainsFunc(allowed, comesDown) {
			continue
		}
		cell.Distance[target], cell.Port[target] = narrow.Distance[target], narrow.Port[target]
		pins := &w.pins[int(w.first)+target]
		pins.switches = append(pins.switches, s)
		pins.detour = pins.detour || narrow.Distance[target] == kernel.Far && len(w.order.down(s)) > 0
	}
}

// findEntries sets entries. It reports false if one of them must be pinned, and the distances measured again.
func (w *stripe) findEntries() (settled bool) {
	model := w.Memo.Model
	settled = true
	for target := range w.count {
		first := slices.IndexFunc(model.escape.fromTop, func(s int32) bool { return w.cells[s].Distance[target] != kernel.Far })
		s := model.escape.fromTop[first]
		w.entries[target] = s
		fromAbove := model.parent[s] != graph.None && model.above(model.parent[s], s)
		if fromAbove && model.guarded[s] != nil && w.entered[s]>>target&1 == 0 {
			if w.entered == nil {
				w.entered = map[int32]uint64{}
			}
			w.entered[s] |= 1 << target
			settled = false
		}
	}
	return settled
}

// fillGaps sends the switches that have no route toward the root of the backbone, and from
// there to the first switch that has one, unless they meet one before. It reports whether that concerns two hosts.
func (w *stripe) fillGaps() (valleys bool) {
	g := w.Graph
	for _, s := range g.Sources {
		if !valleys && w.hasGap(s) {
			valleys = w.anyGap(s, func(d int32) bool { return g.Hosts[d] > 0 })
		}
	}
	model := w.Memo.Model
	for target := range w.count {
		for s := w.entries[target]; model.parent[s] != graph.None; s = model.parent[s] {
			links := model.escape.up(s)
			link := links[slices.IndexFunc(links, func(link graph.Link) bool { return link.Peer == model.parent[s] })]
			inner := &w.cells[link.Peer]
			inner.Distance[target] = byte(min(int(w.cells[s].Distance[target]&^kernel.Mark)+kernel.Hop, kernel.Far))
			inner.Port[target] = link.PeerPort
		}
	}
	for _, s := range model.escape.fromTop {
		if w.hasGap(s) {
			w.relax(s, model.escape.up(s), kernel.Far, 0)
		}
	}
	return valleys
}
