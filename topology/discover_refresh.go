package topology

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// Refresh brings an earlier discovery from the same port up to date, without walking all of it again.
// It reads the given nodes of old afresh. Given none, it asks every switch whether a link has changed
// or it was restarted, and tries again whatever did not answer before. From there it follows what is
// new, and drops what is gone.
//
// It does not modify old. Given no nodes, it returns old itself if nothing has changed. Its errors
// are those of [Discover], and cover only what it looked at. Switches tell of a change
// until the subnet manager acknowledges it, so other programs should name the nodes.
func Refresh(ctx context.Context, client *smp.Client, old *Fabric, nodes ...*Node) (*Fabric, error) {
	return DiscoverOptions{}.Refresh(ctx, client, old, nodes...)
}

// Refresh is like the function [Refresh], with options.
func (o DiscoverOptions) Refresh(ctx context.Context, client *smp.Client, old *Fabric, nodes ...*Node) (*Fabric, error) {
	if old.Local == nil || old.Local.Info.State == 0 {
		return nil, errors.New("only a fabric that was discovered can be refreshed")
	}
	if len(nodes) == 0 && isWhole(old) && isQuiet(ctx, client, old) {
		return old, nil
	}
	w := newWalk(o, client, old.Clone())
	w.schedule(w.fabric.Local, check)
	if len(nodes) == 0 {
		w.scheduleSweep()
	}
	for _, node := range nodes {
		w.scheduleNode(node.GUID())
	}
	fabric, err := w.runUntilSteady(ctx)
	if fabric == nil || len(nodes) > 0 || w.changed.Load() {
		return fabric, err
	}
	if incomplete, ok := errors.AsType[*DiscoveryError](err); ok {
		for i, problem := range incomplete.Problems {
			incomplete.Problems[i].Port = &old.nodes[problem.Port.Node.index].Ports[problem.Port.Number]
		}
	}
	return old, err
}

// runUntilSteady runs the walk, and sweeps its result if that lacks something and is out of date already:
// a cable that is lost behind a walk makes all that was asked through it look dead.
func (w *walk) runUntilSteady(ctx context.Context) (*Fabric, error) {
	fabric, err := w.run(ctx)
	for range maxTries {
		incomplete, ok := errors.AsType[*DiscoveryError](err)
		if !ok || w.OnSwitch == nil || !errors.Is(err, umad.ErrTimeout) || isQuiet(ctx, w.client, fabric) {
			break
		}
		w.changed.Store(true)
		w = newWalk(w.DiscoverOptions, w.client, fabric)
		for _, problem := range incomplete.Problems {
			w.schedule(problem.Port.EndPort(), reread)
		}
		w.schedule(fabric.Local, check)
		w.scheduleSweep()
		fabric, err = w.run(ctx)
	}
	return fabric, err
}

// hasUnknownPeer reports whether a port has a link, and discovery could look along it but found nothing.
func (f *Fabric) hasUnknownPeer(port *Port) bool {
	return port.Peer == nil && port.Info.State > mad.PortDown && port.Number != 0 && (port == f.Local || port.Node.IsSwitch())
}

// isWhole reports whether f's discovery left nothing to try again.
func isWhole(f *Fabric) bool {
	for node := range f.Switches() {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.Info.State == 0 && i > 0 || f.hasUnknownPeer(port) {
				return false
			}
		}
	}
	return !f.hasUnknownPeer(f.Local)
}

// isQuiet reports whether the local port and every switch are as f has them. That is the usual
// outcome of a sweep, and needs no copy of f. It asks the nearest first, since a change can cut the rest off.
func isQuiet(ctx context.Context, client *smp.Client, f *Fabric) bool {
	var byHops [mad.MaxHops + 1][]*Port
	if !f.Local.Node.IsSwitch() {
		byHops[0] = append(byHops[0], f.Local)
	}
	for node := range f.Switches() {
		hops := min(node.Ports[0].Path.Len(), mad.MaxHops)
		byHops[hops] = append(byHops[hops], &node.Ports[0])
	}
	var stirred atomic.Bool
	for _, ends := range byHops {
		if err := client.Each(ctx, len(ends), func(i int) {
			if stirred.Load() {
				return
			}
			if changed, err := showsChange(ctx, client, ends[i]); changed || err != nil {
				stirred.Store(true)
			}
		}); err != nil || stirred.Load() {
			return false
		}
	}
	return true
}

// showsChange asks an end port, with one Get, whether it needs to be read again.
func showsChange(ctx context.Context, client *smp.Client, end *Port) (bool, error) {
	if end.Node.IsSwitch() {
		info, err := client.SwitchInfo(ctx, end.Route())
		return info.PortStateChange || info.LinearFDBTop != end.Node.Switch.LinearFDBTop, err
	}
	now, err := client.PortInfoWith(ctx, end.Route(), end.Number, end.Info.CapabilityMask)
	was := &end.Info
	// Nothing tells an adapter that a link which is still in Init has been down meanwhile.
	return now.State != was.State || now.State == mad.PortInit ||
		now.LID != was.LID || now.MasterSMLID != was.MasterSMLID || now.CapabilityMask != was.CapabilityMask, err
}

func (w *walk) scheduleSweep() {
	w.scheduleProbe(w.fabric.Local)
	for node := range w.fabric.Switches() {
		w.schedule(&node.Ports[0], check)
		for i := 1; i < len(node.Ports); i++ {
			w.scheduleProbe(&node.Ports[i])
			if node.Ports[i].Info.State == 0 {
				w.schedule(&node.Ports[0], reread)
			}
		}
	}
}

// scheduleNode also checks the switches on the way, since the change that is
// suspected may be the loss of that very way.
func (w *walk) scheduleNode(guid mad.GUID) {
	node := w.fabric.Node(guid)
	if node == nil {
		return
	}
	for i := range node.Ports {
		if end := &node.Ports[i]; w.state(end).reachable {
			w.schedule(end, reread)
			w.checkWayTo(end)
		}
	}
}

func (w *walk) checkWayTo(end *Port) {
	at := w.fabric.Local.Node
	for hop := range end.Path.Len() - 1 {
		exit := at.Port(end.Path.Port(hop))
		if exit == nil || exit.Peer == nil || !exit.Peer.Node.IsSwitch() {
			w.stalePaths = true // The caller has changed the cables.
			return
		}
		at = exit.Peer.Node
		w.schedule(&at.Ports[0], check)
	}
}
