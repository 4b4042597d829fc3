package sm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

var errUnreadNeighbour = errors.New("the node at the far end cannot be read")

// observe brings the mirror up to date, on a Fabric that nobody else has. It reports false if there is nothing to do.
func (t *term) observe(r *round, w *work) (bool, error) {
	t.meters.begin("discovering")
	before := r.fabric
	if w.light && !w.walk && t.spotsStrangers(r) {
		w.walk, w.configure = true, true
	}
	fabric, err := t.look(r, w)
	if cause := checkReach(fabric, err); cause != nil {
		return false, cause
	}
	t.visits.review(before, fabric)
	if fabric == before {
		if !w.configure && !w.keys && len(w.reregister) == 0 {
			return false, nil
		}
		fabric = before.Clone()
	}
	if t.settled {
		t.compare(before, fabric)
		t.noteDepartures(fabric)
	}
	r.adopt(fabric)
	if w.doubt {
		r.doubt()
	}
	if incomplete, ok := errors.AsType[*topology.DiscoveryError](err); ok {
		for _, problem := range incomplete.Problems {
			if port := nameOf(problem.Port).in(fabric); port != nil && isBlind(port) {
				r.port(port).cause = problem.Err
			} else if port != nil {
				r.fail(port, problem.Err)
			}
		}
	}
	t.tellManagers(r.ctx, w.walk || fabric != before && t.settled && len(t.managers) > 0)
	if t.meetsStrangers(w.walk) {
		w.multicast, w.inherit = true, true
		r.doubt()
		t.doubtPolicy()
		if !w.walk {
			w.walk = true
			return t.observe(r, w) // the ports that were not read again may have changed too
		}
	}
	return true, nil
}

func (t *term) look(r *round, w *work) (fabric *topology.Fabric, err error) {
	var options topology.DiscoverOptions
	if t.dry == nil {
		options.OnSwitch = func(ctx context.Context, node *topology.Node) error {
			if t.settled && node.Switch.PortStateChange {
				t.visits.stir(node)
			}
			return acknowledgeChange(ctx, r.client, node)
		}
	}
	if w.walk {
		return options.Discover(r.ctx, r.client)
	}
	fabric = r.fabric
	if w.light {
		if fabric, err = options.Refresh(r.ctx, r.client, fabric); fabric == nil {
			return nil, err
		}
	}
	if suspects := nodesIn(fabric, slices.Sorted(maps.Keys(w.suspects))); len(suspects) > 0 {
		return options.Refresh(r.ctx, r.client, fabric, suspects...)
	}
	return fabric, err
}

// acknowledgeChange clears a switch's PortStateChange, by writing back what was just read.
func acknowledgeChange(ctx context.Context, client *smp.Client, node *topology.Node) error {
	if !node.Switch.PortStateChange {
		return nil
	}
	info := node.Switch
	if !info.LinearFDBTop.IsUnicast() {
		info.LinearFDBTop = 0
	}
	err := client.Set(ctx, node.Ports[0].Route(), 0, &info)
	if err == nil {
		node.Switch = info
	}
	return err
}

func nodesIn(fabric *topology.Fabric, guids []mad.GUID) []*topology.Node {
	var nodes []*topology.Node
	for _, guid := range guids {
		if node := fabric.Node(guid); node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// isBlind reports whether a switch port has a link to a node that is not in the fabric.
func isBlind(port *topology.Port) bool {
	return port.Node.IsSwitch() && port.Number != 0 && port.Peer == nil && port.Info.State > mad.PortDown
}

// tellManagers tells the election of the ports with IsSM: always, or if they are not the ones that it knows.
func (t *term) tellManagers(ctx context.Context, always bool) {
	var managers []mad.GUID
	for end := range t.known.fabric.EndPorts() {
		if end != t.known.fabric.Local && end.Info.CapabilityMask.Has(mad.CapIsSM) {
			managers = append(managers, end.GUID)
		}
	}
	if slices.Sort(managers); always || !slices.Equal(managers, t.managers) {
		t.managers = managers
		t.reportManagers(ctx, t.known.fabric)
	}
}

// compare announces the cables that have gone, come, or been down in between.
func (t *term) compare(before, after *topology.Fabric) {
	config := t.config.Load()
	for port, peer := range changedLinks(before, after) {
		t.last.changed = true
		t.emit(slog.LevelWarn, EventLinkDown, nameOf(port), fmt.Sprintf("link down between %v and %v", port, peer))
		if isTrunk(port) && t.damper.lose(nameOf(port), &config.Links) {
			t.emit(slog.LevelWarn, EventLinkDamped, nameOf(port), fmt.Sprintf("the link between %v and %v flaps, and is kept out of the routes", port, peer))
		}
	}
	for port, peer := range changedLinks(after, before) {
		t.last.changed = true
		t.emit(slog.LevelInfo, EventLinkUp, nameOf(port), fmt.Sprintf("link up between %v and %v", port, peer))
	}
}

// changedLinks yields the cables of a that b lacks, or that are in use in only one of the two. The lower end comes first.
func changedLinks(a, b *topology.Fabric) func(func(port, peer *topology.Port) bool) {
	return func(yield func(port, peer *topology.Port) bool) {
		for _, node := range a.Nodes() {
			twin := b.Node(node.GUID())
			for port, peer := range node.Links() {
				if nameOf(port).compare(nameOf(peer)) > 0 {
					continue
				}
				var other *topology.Port
				if twin != nil {
					other = twin.Port(port.Number)
				}
				same := other != nil && nameOf(other.Peer) == nameOf(peer) && (other.Info.State >= mad.PortArmed) == (port.Info.State >= mad.PortArmed)
				if !same && !yield(port, peer) {
					return
				}
			}
		}
	}
}
