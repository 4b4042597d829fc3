package topology

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// reading is the outcome of reading one end port. What belongs to the node
// waits here, because two ports of an adapter can be read at once.
type reading struct {
	end         *Port
	depth       depth
	info        mad.NodeInfo
	description string
	// unwatched is set for a switch whose changes another manager may have dealt with.
	unwatched bool
	fatal     error // the port is unusable
	partial   error // something less is missing
}

// read reads end ports and their nodes, and then the other ports of the switches among them.
func (w *walk) read(ctx context.Context, ends []*Port) error {
	readings := make([]reading, len(ends))
	for i, end := range ends {
		readings[i] = reading{end: end, depth: w.state(end).wanted, info: end.Node.Info, description: end.Node.Description}
	}
	if err := w.client.Each(ctx, len(ends), func(i int) { readings[i].fatal = w.readEnd(ctx, &readings[i]) }); err != nil {
		return err
	}
	var outer []*Port
	for i := range readings {
		if r := &readings[i]; w.record(r) && r.end.Node.IsSwitch() {
			for number := 1; number < len(r.end.Node.Ports); number++ {
				outer = append(outer, &r.end.Node.Ports[number])
			}
		}
	}
	if err := w.readPorts(ctx, outer); err != nil {
		return err
	}
	// A cable that was moved and then activated again leaves no trace but its far end.
	var doubted []*Port
	for _, r := range readings {
		for port := range r.end.Node.Links() {
			if r.unwatched && !w.probed(port) {
				doubted = append(doubted, port)
			}
		}
	}
	return w.probe(ctx, doubted)
}

func (w *walk) readEnd(ctx context.Context, r *reading) error {
	node, route := r.end.Node, r.end.Route()
	if r.depth == check {
		if changed, err := showsChange(ctx, w.client, r.end); !changed || err != nil {
			return err
		}
		r.depth = reread
	}
	if !w.state(r.end).identified {
		if err := w.identify(ctx, r); err != nil {
			return err
		}
	}
	if node.IsSwitch() {
		info, err := w.client.SwitchInfo(ctx, route)
		if err != nil {
			return err
		}
		update(w, &node.Switch, info)
		r.unwatched = !info.PortStateChange || w.OnSwitch == nil
	}
	if err := w.readPort(ctx, r.end); err != nil {
		return err
	}
	r.partial = persist(func() error {
		description, err := w.client.NodeDescription(ctx, r.end.Route())
		if err == nil {
			r.description = description
		}
		return err
	})
	if node.IsSwitch() && w.OnSwitch != nil {
		update(w, &node.Description, r.description)
		r.partial = errors.Join(r.partial, w.OnSwitch(ctx, node))
	}
	return nil
}

// identify makes sure that a path still leads to the port that it led to, before anything from there is believed.
func (w *walk) identify(ctx context.Context, r *reading) error {
	info, err := w.client.NodeInfo(ctx, r.end.Route())
	if err != nil {
		return err
	}
	if !isNode(&info, r.end.Node) || info.PortGUID != r.end.GUID || r.end.Number != 0 && info.LocalPort != r.end.Number {
		return fmt.Errorf("path %v now leads to port %d of node %v, not to %v", r.end.Path, info.LocalPort, info.NodeGUID, r.end)
	}
	info.PortGUID, info.LocalPort = r.info.PortGUID, r.info.LocalPort
	r.info = info
	return nil
}

// isNode reports whether info claims to come from node.
func isNode(info *mad.NodeInfo, node *Node) bool {
	return info.NodeGUID == node.GUID() && info.NodeType == node.Info.NodeType && info.NumPorts == node.Info.NumPorts
}

func update[T comparable](w *walk, field *T, value T) {
	if *field != value {
		*field = value
		if !w.changed.Load() {
			w.changed.Store(true)
		}
	}
}

// persist gives a node that has just answered a second chance, since its silence is more likely loss.
func persist(get func() error) error {
	err := get()
	if errors.Is(err, umad.ErrTimeout) {
		err = get()
	}
	return err
}

// record takes in a reading, and reports whether the end port was read afresh.
func (w *walk) record(r *reading) bool {
	v := w.state(r.end)
	v.wanted = 0
	if r.fatal != nil {
		v.failures++
		w.abandon(r.end, r.fatal)
		return false
	}
	v.done = r.depth
	if r.depth == check {
		return false
	}
	update(w, &r.end.Node.Info, r.info)
	if r.partial != nil {
		w.report(r.end, r.end.Path, r.partial)
	} else {
		update(w, &r.end.Node.Description, r.description)
	}
	if r.end == w.fabric.Local && !r.end.Node.IsSwitch() {
		w.review(r.end)
	}
	return true
}

// abandon cuts an unusable end port off. Its neighbours then probe for it again, each by its own cable.
func (w *walk) abandon(end *Port, err error) {
	if end == w.fabric.Local {
		w.report(end, end.Path, err)
		return
	}
	for _, peer := range w.isolate(end, err) {
		w.scheduleProbe(peer)
	}
}

// isolate removes the cables of an end port, reports err at the far end of each, and returns those ends.
func (w *walk) isolate(end *Port, err error) (peers []*Port) {
	for port, peer := range end.Node.Links() {
		if port.EndPort() == end {
			w.report(peer, end.Path, err)
			w.disconnect(port)
			peers = append(peers, peer)
		}
	}
	return peers
}

// readPorts reads ports whose end port was read before, and acts on their states.
func (w *walk) readPorts(ctx context.Context, ports []*Port) error {
	errs := make([]error, len(ports))
	if err := eachInterleaved(ctx, w.client, ports, func(i int) {
		errs[i] = persist(func() error { return w.readPort(ctx, ports[i]) })
	}); err != nil {
		return err
	}
	for i, port := range ports {
		if errs[i] == nil {
			w.review(port)
			continue
		}
		w.report(port, port.EndPort().Path, errs[i])
		if port != w.fabric.Local {
			// Its switch may not tell of the change again, so it is marked for the next sweep.
			update(w, &port.Info, mad.PortInfo{})
		}
	}
	return nil
}

// review acts on a port's fresh state. A link in Init has been down, and may now lead elsewhere.
func (w *walk) review(port *Port) {
	if port.Info.State == mad.PortDown {
		delete(w.problems, port)
	}
	if port.Info.State == mad.PortDown || port.Info.State == mad.PortInit && !w.probed(port) {
		w.unplug(port)
	}
	w.scheduleProbe(port)
}

// probed reports whether this walk has looked along a port's cable, from either end.
func (w *walk) probed(port *Port) bool {
	return w.state(port).probes > 0 || port.Peer != nil && w.state(port.Peer).probes > 0
}

func (w *walk) readPort(ctx context.Context, port *Port) error {
	route := port.Route()
	info, err := w.portInfo(ctx, route, port)
	if err != nil {
		return err
	}
	if info.State == 0 && port.Number != 0 {
		return fmt.Errorf("port %d at %v gives no state", port.Number, route)
	}
	update(w, &port.Info, info)
	port.Width, port.Speed = 0, 0
	if info.State > mad.PortDown || port.Number == 0 {
		port.Width, port.Speed = info.LinkWidthActive, info.Speeds(&port.EndPort().Info).Active
	}
	if port.Speed == mad.QDR && port.Number != 0 && w.runsFDR10(ctx, route, port) {
		port.Speed = mad.FDR10
	}
	return nil
}

// portInfo needs just one Get where the capabilities are known: from port 0, or from an earlier walk.
func (w *walk) portInfo(ctx context.Context, route smp.Route, port *Port) (mad.PortInfo, error) {
	known := port.EndPort().Info.CapabilityMask
	if port.EndPort() != port || known.Has(mad.CapExtendedSpeeds) {
		return w.client.PortInfoWith(ctx, route, port.Number, known)
	}
	return w.client.PortInfo(ctx, route, port.Number)
}

// runsFDR10 asks only devices from the FDR generation on: older ones need not answer at all.
func (w *walk) runsFDR10(ctx context.Context, route smp.Route, port *Port) bool {
	const bull = 0x119f
	device := port.Node.Info.DeviceID
	switch {
	case device >= 0xc738, device >= 0x1003 && device <= 0x10ff, device >= 0xa2d2 && device <= 0xa2ff:
	case port.Node.Info.VendorID == bull && device>>8 == 0x1b:
	default:
		return false
	}
	var info mad.MellanoxPortInfo
	return w.client.Get(ctx, route, uint32(port.Number), &info) == nil && info.LinkSpeedActive&1 != 0
}
