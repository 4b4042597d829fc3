package topology

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// reading is the outcome of reading one end port.
type reading struct {
	end     *Port
	depth   depth
	fatal   error // the port is unusable
	partial error // something less is missing
}

// read reads end ports and their nodes, and then the other ports of the switches among them.
func (w *walk) read(ctx context.Context, ends []*Port) error {
	readings := make([]reading, len(ends))
	describers := make(map[*Node]*Port, len(ends)) // two ports of one adapter must not both write to it
	for i, end := range ends {
		readings[i] = reading{end: end, depth: w.visits[end].wanted}
		describers[end.Node] = end
	}
	if err := w.client.Each(ctx, len(ends), func(i int) {
		w.readEnd(ctx, &readings[i], describers[ends[i].Node] == ends[i])
	}); err != nil {
		return err
	}
	var outer []*Port
	for _, r := range readings {
		if w.record(r) && r.end.Node.IsSwitch() {
			for i := range r.end.Node.Ports[1:] {
				outer = append(outer, &r.end.Node.Ports[i+1])
			}
		}
	}
	errs := make([]error, len(outer))
	if err := w.client.Each(ctx, len(outer), func(i int) { errs[i] = w.readPort(ctx, outer[i]) }); err != nil {
		return err
	}
	for i, port := range outer {
		if errs[i] != nil {
			w.report(port, port.EndPort().Path, errs[i])
		} else {
			w.review(port)
		}
	}
	return nil
}

func (w *walk) readEnd(ctx context.Context, r *reading, describe bool) {
	node := r.end.Node
	if node.IsSwitch() {
		var info mad.SwitchInfo
		if info, r.fatal = w.client.SwitchInfo(ctx, r.end.Route()); r.fatal != nil {
			return
		}
		if r.depth == check && !info.PortStateChange && info == node.Switch {
			return
		}
		node.Switch, r.depth = info, reread
	}
	before := r.end.Info
	if r.fatal = w.readPort(ctx, r.end); r.fatal != nil || r.depth == check && sameSettings(before, r.end.Info) {
		return
	}
	r.depth = reread
	if describe {
		var description string
		if description, r.partial = w.client.NodeDescription(ctx, r.end.Route()); r.partial == nil {
			node.Description = description
		}
	}
	if node.IsSwitch() && w.OnSwitch != nil {
		if err := w.OnSwitch(ctx, node); err != nil {
			r.partial = err
		}
	}
}

func sameSettings(a, b mad.PortInfo) bool {
	return a.State == b.State && a.LID == b.LID && a.MasterSMLID == b.MasterSMLID && a.CapabilityMask == b.CapabilityMask
}

// record takes in a reading, and reports whether the end port was read afresh.
func (w *walk) record(r reading) bool {
	v := w.visits[r.end]
	v.wanted = 0
	if r.fatal != nil {
		v.failures++
		w.abandon(r.end, r.fatal)
		return false
	}
	v.done = r.depth
	if r.partial != nil {
		w.report(r.end, r.end.Path, r.partial)
	}
	if r.end == w.fabric.Local && !r.end.Node.IsSwitch() {
		w.review(r.end)
	}
	w.changed = w.changed || r.depth == reread
	return r.depth == reread
}

// abandon cuts a silent end port off. Its neighbours then probe for it again, each by its own cable.
func (w *walk) abandon(end *Port, err error) {
	if end == w.fabric.Local {
		w.report(end, end.Path, err)
		return
	}
	for port, peer := range end.Node.Links() {
		if port.EndPort() == end {
			w.report(peer, end.Path, err)
			port.Disconnect()
			w.unprobed = append(w.unprobed, peer)
		}
	}
	w.changed, w.stalePaths = true, true
}

// review acts on a port's fresh state. A link in Init has been down, and may now lead elsewhere.
func (w *walk) review(port *Port) {
	probed := w.probes[port] > 0 || port.Peer != nil && w.probes[port.Peer] > 0
	if port.Info.State <= mad.PortDown || port.Info.State == mad.PortInit && !probed {
		w.unplug(port)
	}
	w.scheduleProbes(port.Node.Ports[port.Number:][:1])
}

func (w *walk) readPort(ctx context.Context, port *Port) error {
	route := port.Route()
	info, err := w.client.PortInfo(ctx, route, port.Number)
	if err != nil {
		return err
	}
	port.Info, port.Width, port.Speed = info, 0, 0
	if info.State > mad.PortDown || port.Number == 0 {
		port.Width, port.Speed = info.LinkWidthActive, info.Speeds(&port.EndPort().Info).Active
	}
	if port.Speed == mad.QDR && port.Number != 0 && w.runsFDR10(ctx, route, port) {
		port.Speed = mad.FDR10
	}
	return nil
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
