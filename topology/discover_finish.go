package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

func (w *walk) finish() (*Fabric, error) {
	local := w.fabric.Local
	if w.state(local).failures > 0 {
		return nil, fmt.Errorf("reading the local port: %w", w.problems[local].Err)
	}
	w.reportUnjoined()
	if w.newEnds {
		w.unplugDuplicatePorts()
	}
	if w.recabled {
		w.changed.Store(true)
		w.dropUnreachable()
	}
	maps.DeleteFunc(w.problems, func(port *Port, _ Problem) bool { return w.fabric.Node(port.Node.GUID()) != port.Node })
	if len(w.problems) == 0 {
		return w.fabric, nil
	}
	return w.fabric, &DiscoveryError{slices.SortedFunc(maps.Values(w.problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Port.Node.index, b.Port.Node.index), cmp.Compare(a.Port.Number, b.Port.Number))
	})}
}

// reportUnjoined explains each answer to a probe that did not become a cable.
func (w *walk) reportUnjoined() {
	for _, s := range w.answers {
		if _, explained := w.problems[s.from]; explained || !w.reachable(s.from) {
			continue
		}
		known := w.fabric.Node(s.info.NodeGUID)
		err := fmt.Errorf("%w: the node here is not the %v found elsewhere", ErrDuplicateGUID, known)
		far := w.farPort(&s)
		cause, failed := w.problems[far]
		switch {
		case known == nil:
			err = fmt.Errorf("there are more than the %d nodes that a subnet can address", maxNodes)
		case far != nil && !w.reachable(far):
			err = fmt.Errorf("%v gives its NodeInfo and nothing more", known)
		case failed && far.Peer == nil:
			err = fmt.Errorf("the cable to %v could not be confirmed from there: %w", far, cause.Err)
		}
		w.report(s.from, s.path(), err)
	}
}

// unplugDuplicatePorts leaves out each node whose port GUID belongs to another.
func (w *walk) unplugDuplicatePorts() {
	owners := make(map[mad.GUID]*Port, len(w.fabric.nodes))
	for port := range w.fabric.EndPorts() {
		if !w.reachable(port) {
			continue
		}
		owner := owners[port.GUID]
		if owner == nil || w.outranks(port, owner) {
			owners[port.GUID], port, owner = port, owner, port
		}
		if port != nil {
			w.isolate(port, fmt.Errorf("%w: %v has the port GUID %v of %v", ErrDuplicateGUID, port, port.GUID, owner))
		}
	}
	if w.stalePaths {
		w.findPaths()
	}
}

// outranks reports whether port has the better claim to a GUID. A newcomer never displaces a port that is in use.
func (w *walk) outranks(port, owner *Port) bool {
	switch {
	case port == w.fabric.Local || owner == w.fabric.Local:
		return port == w.fabric.Local
	case port.Node.IsSwitch() || owner.Node.IsSwitch():
		return !owner.Node.IsSwitch()
	}
	return port.Info.State > owner.Info.State
}

// dropUnreachable removes the nodes that are out of reach, and forgets the ports of adapters that are.
func (w *walk) dropUnreachable() {
	gone := func(node *Node) bool {
		return !slices.ContainsFunc(w.states[node.index], func(v portState) bool { return v.reachable })
	}
	for _, node := range w.fabric.nodes {
		if node.IsSwitch() || len(node.Ports) <= 2 {
			continue
		}
		for i := range node.Ports {
			if port := &node.Ports[i]; !w.reachable(port) {
				port.Disconnect()
				*port = Port{Node: node, Number: port.Number, GUID: port.GUID}
			}
		}
	}
	w.fabric.RemoveFunc(gone)
}
