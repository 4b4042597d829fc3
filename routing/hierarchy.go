package routing

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/topology"
)

// Hierarchy says how more traffic can share a virtual lane with a set of tables, and close no credit loop.
// It gives each cable between switches an upper end, and puts some on a backbone. Any number of
// multicast trees are safe if each switch of each tree has either at most one port that goes [Up], or only such as are on
// the backbone, and each to another switch. Ports are matched by their nodes' GUIDs, so they may belong to another Fabric.
type Hierarchy struct {
	graph *graph.Graph
	// model is nil if none fits even the routes between hosts.
	model *plan.Model
	fits  bool
}

// Slope is the direction in which a port leads.
type Slope uint8

const (
	// Unused is the slope of a port that leads to no other switch, or whose cable is avoided.
	Unused Slope = iota
	// Level is the slope of all other ports if no hierarchy fits the routes between hosts.
	Level
	// Up leads toward the top switches, or toward the root of updn.
	Up
	// Down leads away from them.
	Down
)

// Hierarchy returns the hierarchy that the tables keep to. The tables of ftree and updn have one by construction.
// For others it tries those that these engines would choose. It fails only if ctx ends.
func (t *Tables) Hierarchy(ctx context.Context) (*Hierarchy, error) {
	if h := t.hierarchy.Load(); h != nil {
		return h, nil
	}
	h := &Hierarchy{graph: t.graph}
	if err := h.findModel(ctx, t); err != nil {
		return nil, err
	}
	if t.routed {
		t.hierarchy.Store(h)
	}
	return h, nil
}

// findModel looks for a model whose turns close no credit loop with those of the tables, or else with those between hosts.
func (h *Hierarchy) findModel(ctx context.Context, t *Tables) error {
	planned := t.planned()
	if planned.fits {
		h.model, h.fits = planned.memo.Model, true
		return nil
	}
	survey, err := t.surveyed(ctx)
	if err != nil || survey.HostLoop != nil {
		return err
	}
	models := plan.Models(planned.graph)
	if planned.memo != nil && planned.memo.Model != nil {
		models = append(models, planned.memo.Model)
	}
	for _, all := range [...]bool{true, false} {
		for _, model := range models {
			cycle, err := t.cycleWith(ctx, survey, all, model.Turns())
			if err != nil || cycle == nil {
				h.model, h.fits = model, all
				return err
			}
		}
	}
	return nil
}

// Fits reports whether the hierarchy is safe beside all routes of the tables. If not, it is safe beside
// those between hosts, unless its cables are [Level].
func (h *Hierarchy) Fits() bool { return h.fits }

// Slope returns the direction in which a port leads.
func (h *Hierarchy) Slope(port *topology.Port) Slope {
	s, peer := h.ends(port)
	switch {
	case peer == graph.None:
		return Unused
	case h.model == nil:
		return Level
	case h.model.Rises(s, peer):
		return Up
	}
	return Down
}

// OnBackbone reports whether a port's cable is on the backbone. That is a tree but for parallel cables. It
// joins all switches, unless there is one switch above them all.
func (h *Hierarchy) OnBackbone(port *topology.Port) bool {
	s, peer := h.ends(port)
	return peer != graph.None && h.model != nil && h.model.OnBackbone(s, peer)
}

// ends returns the switches at both ends of a port's cable, or no peer if the tables do not use that cable.
func (h *Hierarchy) ends(port *topology.Port) (s, peer int32) {
	g := h.graph
	s = g.Number(port.Node.GUID())
	if s == graph.None || port.Peer == nil {
		return s, graph.None
	}
	peer = g.Next(s, byte(port.Number))
	if peer == graph.None || g.Switches[peer].GUID() != port.Peer.Node.GUID() {
		return s, graph.None
	}
	return s, peer
}
