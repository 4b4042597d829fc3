// Package lft is the kind of device state that the linear forwarding tables hold.
//
// A switch that carries no traffic is simply filled. Those in use get the blocks that differ, each
// block in its own series of waves in which no packet can loop, and only over cables that are Active.
package lft

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	linear "github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/topology"
)

// Kind implements [device.Kind].
type Kind struct {
	device.Base
	env     device.Env
	queue   *dispatch.Queue
	state   *desired.State
	tables  *perport.Table[table]
	overlay Overlay
	sets    *dispatch.Pool[blockSet]
	spare   []*write

	// plan is nil unless the wanted routes are being written, or have been. stale asks for a new one.
	plan  *plan
	stale bool
	plans uint64 // how many have been made
	// inPlace is the latest routes that were written in full.
	inPlace *desired.Routes
	// surprised is set if a switch holds something else than was assumed, so that provisional routes are worthless.
	surprised bool
	// obstacles holds port 0 of the switches that cannot be written, and that routes would need changed.
	obstacles map[*topology.Port]bool
}

// New returns the kind.
func New(env device.Env) *Kind {
	k := &Kind{env: env, tables: perport.Ends[table](env.Registry), obstacles: map[*topology.Port]bool{}}
	k.queue, k.sets = env.Dispatcher.NewQueue(k, nil), dispatch.NewPool(settleBlock)
	return k
}

// SetOverlay must be called before the kind is used. The overlay's own jobs must not overlap with those of the queue that it returns.
func (k *Kind) SetOverlay(overlay Overlay) *dispatch.Queue {
	k.overlay = overlay
	return k.queue
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state = state
	if state.Routes != before.Routes {
		k.dropPlan()
	}
	if state.Routes == nil {
		k.inPlace = nil
	}
	if state.Routes == nil && before.Routes != nil {
		k.abandonWrites()
	}
	if state.Addresses != nil && before.Addresses == nil {
		for end := range k.env.Observer.Switches() {
			k.Changed(end)
		}
	}
}

// abandonWrites gives up the blocks that have not been acknowledged, since this manager may no longer be master.
func (k *Kind) abandonWrites() {
	for node := range k.env.Registry.Fabric.Switches() {
		if t := k.tables.Of(&node.Ports[0]); t.current != nil || t.filling {
			k.Forget(&node.Ports[0], observe.Rival)
		}
	}
}

// Changed implements [device.Kind].
func (k *Kind) Changed(end *topology.Port) {
	if end.Number != 0 || !k.env.Observer.Present(end) {
		return
	}
	t := k.tables.Of(end)
	if k.state.Addresses != nil && (!t.known || t.assumed) && ports.InUse(end) {
		t.startReading(dispatch.BringUp)
	}
	if unwritable := k.isUnwritable(end); unwritable != t.unwritable {
		t.unwritable = unwritable
		k.dropPlan()
	}
	if !t.unwritable {
		delete(k.obstacles, end)
	}
	k.wake(end, t)
}

func (k *Kind) wake(end *topology.Port, t *table) {
	if t.current != nil || len(t.queue) > 0 {
		k.queue.Wake(end, dispatch.Repair)
	}
	if t.filling {
		k.queue.Wake(end, dispatch.BringUp)
	}
	if t.reading {
		k.queue.Wake(end, t.readClass)
	}
}

// isUnwritable counts a failure of SwitchInfo only while LinearFDBTop depends on it.
func (k *Kind) isUnwritable(end *topology.Port) bool {
	failures, _ := k.env.Dispatcher.Trouble(end, mad.AttrLinearForwardingTable, mad.AttrAdaptiveForwardingTable)
	if failures == 0 && k.state.Routes != nil && !k.hasTop(end) {
		failures, _ = k.env.Dispatcher.Trouble(end, mad.AttrSwitchInfo)
	}
	if failures == 0 && !device.MayConfigure(end, k.state) && k.state.Addresses != nil {
		failures, _ = k.env.Dispatcher.Trouble(end, mad.AttrPortInfo)
	}
	return failures > 0
}

// Forget implements [device.Kind].
func (k *Kind) Forget(end *topology.Port, cause observe.Cause) {
	if end.Number != 0 {
		return
	}
	t := k.tables.Of(end)
	if cause == observe.NewTerm {
		k.surprised = false
		t.known = t.known && t.current == nil && !t.filling
		t.assumed = t.known
	} else {
		k.surprised = k.surprised || t.assumed && cause != observe.Left
		t.known, t.assumed = false, false
	}
	if cause == observe.Restart {
		k.inPlace = nil
	}
	t.reading, t.filling, t.current, t.queue = false, false, nil, nil
	delete(k.obstacles, end)
	k.dropPlan()
}

// Audit implements [device.Kind].
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	if end.Number == 0 {
		t := k.tables.Of(end)
		t.startReading(class)
		k.wake(end, t)
	}
}

// Idle implements [device.Kind]. It does not count a wait for cables to become Active.
func (k *Kind) Idle() bool { return !k.stale && k.queue.Idle(dispatch.BringUp) }

// InPlace returns the latest routes that all switches which can be written have been given, or nil.
func (k *Kind) InPlace() *desired.Routes { return k.inPlace }

// Settled reports whether the wanted routes are in place, and no block is due.
func (k *Kind) Settled() bool {
	return k.plan != nil && k.plan.started && k.plan.isComplete() && k.inPlace == k.state.Routes
}

// Holds returns the start of a switch's table, in whole blocks, or nil if that is not known. Do not modify it.
func (k *Kind) Holds(end *topology.Port) []byte {
	if t := k.tables.Of(end); t.known && !t.filling {
		return t.held
	}
	return nil
}

// AwaitsCables reports whether the switches in use wait for cables to become Active.
func (k *Kind) AwaitsCables() bool { return k.plan != nil && len(k.plan.inactive) > 0 }

// Obstacles returns port 0 of the switches that are to be routed around. Do not modify the map.
func (k *Kind) Obstacles() map[*topology.Port]bool { return k.obstacles }

// Held returns the routes that the switches in use were last seen to hold, for a copy of the fabric.
func (k *Kind) Held(copied *topology.Fabric) *routing.Tables {
	tables, recordOf := routing.NewTables(copied), k.tables.For(copied)
	for node := range copied.Switches() {
		if t := recordOf(&node.Ports[0]); t != nil && ports.InUse(&node.Ports[0]) {
			copy(tables.Row(node), t.held[:min(len(t.held), int(node.Switch.LinearFDBTop)+1)])
		}
	}
	return tables
}

// Ready implements [device.Kind]. A switch needs its table before its links are armed.
// A host's link becomes Active when the routes to it are in place everywhere.
func (k *Kind) Ready(port *topology.Port, state mad.PortState) bool {
	switch {
	case port.Number == 0:
		return true
	case port.Node.IsSwitch():
		t := k.tables.Of(port)
		return t.known && !t.assumed && !t.filling && len(t.held) > 0
	case state < mad.PortActive:
		return true
	case k.inPlace == nil:
		return false
	}
	routed := status.PlaceOf(port).In(k.inPlace.Tables.Fabric())
	return routed != nil && routed.LID() == port.LID() && status.PlaceOf(routed.Peer) == status.PlaceOf(port.Peer)
}

// ShapeSwitch implements [device.Kind].
func (k *Kind) ShapeSwitch(end *topology.Port, info *mad.SwitchInfo) {
	if routes := k.state.Routes; routes != nil && !routes.Provisional && k.row(end) != nil {
		info.LinearFDBTop = k.wantedTop(end)
	}
}

func (k *Kind) row(end *topology.Port) []byte {
	return k.state.Routes.Forwarding.RowByGUID(end.Node.GUID())
}

func (k *Kind) wantedTop(end *topology.Port) mad.LID {
	return linear.Top(end.Node, k.state.Routes.Forwarding)
}

// hasTop reports whether a switch can be given its blocks. LinearFDBTop must come before them.
func (k *Kind) hasTop(end *topology.Port) bool {
	top := end.Node.Switch.LinearFDBTop
	return top.IsUnicast() && top >= k.wantedTop(end)
}
