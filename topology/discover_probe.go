package topology

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// maxNodes ends a walk through devices that keep making up GUIDs.
const maxNodes = int(mad.MaxUnicastLID)

// probeAnswer is what answered at the far end of a port's cable.
type probeAnswer struct {
	from *Port
	info mad.NodeInfo
}

func (s *probeAnswer) path() mad.Path { return s.from.EndPort().Path.Then(s.from.Number) }

// nextProbes takes the ports whose far end can be asked for now.
func (w *walk) nextProbes() []*Port {
	var ports []*Port
	taken := make(map[*Port]bool, len(w.unprobed)+len(w.answers))
	for i := range w.answers {
		taken[w.answers[i].from] = true
	}
	w.unprobed = slices.DeleteFunc(w.unprobed, func(port *Port) bool {
		if !w.reachable(port) {
			return false
		}
		if w.fabric.hasUnknownPeer(port) && w.state(port).probes < maxTries && !taken[port] {
			taken[port] = true
			ports = append(ports, port)
		}
		return true
	})
	return ports
}

// probe asks who is at the far end of each port. A port that has a cable loses it unless the answer fits.
func (w *walk) probe(ctx context.Context, ports []*Port) error {
	seen, errs := make([]probeAnswer, len(ports)), make([]error, len(ports))
	ask := func(client *smp.Client, i int) error {
		seen[i].from = ports[i]
		seen[i].info, errs[i] = client.NodeInfo(ctx, ports[i].Route().Then(ports[i].Number))
		if errs[i] == nil {
			errs[i] = checkNodeInfo(&seen[i].info)
		}
		return errs[i]
	}
	if err := w.sendProbes(ctx, ports, ask); err != nil {
		return err
	}
	var failed []*Port
	for i, s := range seen {
		v := w.state(s.from)
		v.probes++
		if errs[i] == nil && s.from.Peer != nil && s.from.Peer == w.farPort(&s) {
			continue
		}
		w.unplug(s.from)
		if errs[i] == nil {
			w.answers = append(w.answers, s)
			continue
		}
		w.report(s.from, s.path(), errs[i])
		failed = append(failed, s.from)
		if !w.patient {
			v.probes = maxTries
		}
	}
	// A link that has gone down since its port was read is no problem.
	return w.readPorts(ctx, failed)
}

// sendProbes calls ask once for each port, in a way that overruns no device at the far ends.
func (w *walk) sendProbes(ctx context.Context, ports []*Port, ask askFunc) error {
	if len(ports) == 0 || !limitsDevices(w.client) {
		return w.client.Each(ctx, len(ports), func(i int) { _ = ask(w.client, i) })
	}
	unknown, err := probeExpected(ctx, w.client, w.expectedNodes(ports), ask)
	if err != nil {
		return err
	}
	return probeUnknown(ctx, w.client, unknown, ask)
}

// expectedNodes returns the node to which each port's cable should lead, or nil if nothing tells.
func (w *walk) expectedNodes(ports []*Port) []*Node {
	seenFrom := make(map[*Port]*Node, len(w.answers))
	for i := range w.answers {
		seenFrom[w.farPort(&w.answers[i])] = w.answers[i].from.Node
	}
	nodes := make([]*Node, len(ports))
	for i, port := range ports {
		nodes[i] = seenFrom[port]
		if port.Peer != nil {
			nodes[i] = port.Peer.Node
		}
	}
	return nodes
}

// joinAnswers turns answers into cables where it can, and reports whether it got anywhere.
func (w *walk) joinAnswers() (progress bool) {
	sees := make(map[*Port]*Port, len(w.answers))
	for i := range w.answers {
		if far := w.farPort(&w.answers[i]); far != nil {
			sees[w.answers[i].from] = far
		}
	}
	w.answers = slices.DeleteFunc(w.answers, func(s probeAnswer) bool {
		if s.from.Info.State == mad.PortDown {
			return true
		}
		if s.from.Peer == nil && w.reachable(s.from) {
			progress = w.join(&s, sees) || progress
		}
		return s.from.Peer != nil
	})
	return progress
}

// farPort returns the known port that s claims to be, or nil.
func (w *walk) farPort(s *probeAnswer) *Port {
	node := w.fabric.Node(s.info.NodeGUID)
	if node == nil || !isNode(&s.info, node) {
		return nil
	}
	return &node.Ports[s.info.LocalPort]
}

// join lays the cable that an answer shows, or schedules the read that will decide it. It reports whether it did either.
func (w *walk) join(s *probeAnswer, sees map[*Port]*Port) bool {
	far := w.farPort(s)
	switch {
	case far == nil:
		return len(w.fabric.nodes) < maxNodes && w.add(s)
	case !w.reachable(far):
		if w.state(far.EndPort()).failures >= maxTries {
			return false
		}
		// The nodes that are cabled to a known switch come back into reach with it.
		w.stalePaths = w.stalePaths || far.Node.IsSwitch()
		w.enter(s, far)
	case sees[far] == s.from:
		// Only a probe from each end shows that this is the known node, and not another with its GUID.
		w.connect(s.from, far)
	case far.Node.IsSwitch(), far.Peer == nil:
		return w.schedule(far.EndPort(), reread)
	case far != w.fabric.Local && far.Peer.Info.State < s.from.Info.State && w.state(far.Peer.EndPort()).done == reread:
		// Of two adapters with one GUID, the one that is in use stays.
		w.report(far.Peer, far.Path, fmt.Errorf("%w: %v is also at %v", ErrDuplicateGUID, far.Node.GUID(), s.from))
		w.enter(s, far)
	default:
		// The adapter may have been moved here.
		return w.schedule(far.Peer.EndPort(), reread)
	}
	return true
}

func (w *walk) add(s *probeAnswer) bool {
	node, err := w.fabric.Add(s.info, "")
	if err != nil {
		return false
	}
	w.states, w.newEnds = append(w.states, make([]portState, len(node.Ports))), true
	w.enter(s, &node.Ports[s.info.LocalPort])
	return true
}

// enter makes the cable of s the way to far.
func (w *walk) enter(s *probeAnswer, far *Port) {
	w.connect(s.from, far)
	end := far.EndPort()
	w.newEnds = w.newEnds || end.GUID != s.info.PortGUID || end.Info.State == 0
	end.Path, end.GUID = s.path(), s.info.PortGUID
	v := w.state(end)
	v.reachable, v.identified, v.done = true, true, 0
	w.schedule(end, reread)
}
