package topology

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// sighting is what answered at the far end of a port's cable.
type sighting struct {
	from *Port
	info mad.NodeInfo
}

func (s *sighting) path() mad.Path { return s.from.EndPort().Path.Then(s.from.Number) }

// nextProbes takes the ports whose far end can be asked for now.
func (w *walk) nextProbes() []*Port {
	var ports []*Port
	taken := make(map[*Port]bool, len(w.unprobed))
	w.unprobed = slices.DeleteFunc(w.unprobed, func(port *Port) bool {
		if !w.reachable(port) {
			return false
		}
		forwards := port.Node.IsSwitch() || port == w.fabric.Local
		if forwards && port.Peer == nil && port.Info.State > mad.PortDown && w.probes[port] < maxTries && !taken[port] {
			taken[port] = true
			w.probes[port]++
			ports = append(ports, port)
		}
		return true
	})
	return ports
}

func (w *walk) probe(ctx context.Context, ports []*Port) error {
	seen, errs := make([]sighting, len(ports)), make([]error, len(ports))
	if err := w.client.Each(ctx, len(ports), func(i int) {
		seen[i].from = ports[i]
		if seen[i].info, errs[i] = w.client.NodeInfo(ctx, ports[i].Route().Then(ports[i].Number)); errs[i] == nil {
			errs[i] = checkNodeInfo(&seen[i].info)
		}
	}); err != nil {
		return err
	}
	for i, s := range seen {
		if errs[i] != nil {
			w.report(s.from, s.path(), errs[i])
		} else {
			w.sightings = append(w.sightings, s)
		}
	}
	return nil
}

// joinSightings turns sightings into cables where it can, and reports whether it got anywhere.
func (w *walk) joinSightings() (progress bool) {
	sees := make(map[*Port]*Port, len(w.sightings))
	for i := range w.sightings {
		sees[w.sightings[i].from] = w.farPort(&w.sightings[i])
	}
	w.sightings = slices.DeleteFunc(w.sightings, func(s sighting) bool {
		if s.from.Peer == nil && w.reachable(s.from) {
			progress = w.join(&s, sees) || progress
		}
		return s.from.Peer != nil
	})
	return progress
}

// farPort returns the known port that s claims to be, or nil.
func (w *walk) farPort(s *sighting) *Port {
	node := w.fabric.Node(s.info.NodeGUID)
	if node == nil || node.Info.NodeType != s.info.NodeType || node.Info.NumPorts != s.info.NumPorts {
		return nil
	}
	return &node.Ports[s.info.LocalPort]
}

// join cables a sighting, or schedules the read that will decide it. It reports whether it did either.
func (w *walk) join(s *sighting, sees map[*Port]*Port) bool {
	far := w.farPort(s)
	switch {
	case far == nil:
		node, err := w.fabric.Add(s.info, "")
		if err != nil {
			return false
		}
		w.enter(s, &node.Ports[s.info.LocalPort])
	case !w.reachable(far):
		if w.visit(far.EndPort()).failures >= maxTries {
			return false
		}
		// What hangs on a known switch comes back into reach with it.
		w.stalePaths = w.stalePaths || far.Node.IsSwitch()
		w.enter(s, far)
	case sees[far] == s.from:
		// Only a probe from each end shows that this is the known node, and not another with its GUID.
		w.connect(s.from, far)
	case far.Node.IsSwitch():
		return w.schedule(far.EndPort(), reread)
	case far.Peer == nil:
		return false
	case far != w.fabric.Local && far.Peer.Info.State < s.from.Info.State && w.visit(far.Peer.EndPort()).done == reread:
		// Of two adapters with one GUID, the one that is in use stays.
		w.report(far.Peer, far.Path, fmt.Errorf("%w: %v is also at %v", ErrDuplicateGUID, far.Node.GUID(), s.from))
		w.enter(s, far)
	default:
		// The adapter may have been moved here.
		return w.schedule(far.Peer.EndPort(), reread)
	}
	return true
}

// enter makes the cable of s the way to far.
func (w *walk) enter(s *sighting, far *Port) {
	end := far.EndPort()
	end.Path, end.GUID = s.path(), s.info.PortGUID
	w.connect(s.from, far)
	v := w.visit(end)
	v.reachable, v.done = true, 0
	w.schedule(end, reread)
}

func (w *walk) connect(a, b *Port) {
	a.Connect(b)
	delete(w.problems, a)
	delete(w.problems, b)
	w.changed = true
}

// reportUnjoined explains each sighting that did not become a cable.
func (w *walk) reportUnjoined() {
	for _, s := range w.sightings {
		if _, explained := w.problems[s.from]; explained || !w.reachable(s.from) {
			continue
		}
		known := w.fabric.Node(s.info.NodeGUID)
		err := fmt.Errorf("%w: the node here is not the %v found elsewhere", ErrDuplicateGUID, known)
		if far := w.farPort(&s); far != nil && !w.reachable(far) {
			err = fmt.Errorf("%v gives its NodeInfo and nothing more", known)
		} else if cause, ok := w.problems[far]; ok && far.Peer == nil {
			err = fmt.Errorf("the cable to %v could not be confirmed from there: %w", far, cause.Err)
		}
		w.report(s.from, s.path(), err)
	}
}
