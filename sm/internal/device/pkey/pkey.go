// Package pkey is the kind of device state that the P_Key tables hold: those of the end ports,
// and those of the switch ports in front of hosts, which enforce them.
//
// Removals go out at once. An addition waits while any port may still hold a revoked key of the same
// partition, and a host that cannot be made to give such a key up has its link taken down.
package pkey

import (
	"cmp"
	"iter"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Config says how switches contain their hosts.
type Config struct {
	EnforceIn, EnforceOut bool
	// Require keeps a host's link inactive if its switch does not enforce.
	Require bool
	// VirtualPorts has the tables of virtual ports written.
	VirtualPorts bool
}

// Kind implements [device.Kind].
type Kind struct {
	device.Base
	env   device.Env
	queue *dispatch.Queue
	// virtualQueue is for the tables of virtual ports, and virtualized holds the end ports that can have some.
	virtualQueue *dispatch.Queue
	virtualized  map[*topology.Port]bool
	source       func() Config
	config       Config
	state        *desired.State

	tables  *perport.Table[atomic.Pointer[table]]
	members *perport.Table[member]
	common  commonTables
	barrier barrier
	// open holds the end ports that do not hold their keys yet, and overflowing those whose keys do not all fit.
	// denied holds those that are left without a key because a master is awaited.
	open, overflowing, denied map[*topology.Port]bool
	// unknown holds the switch ports with a live link to a node that is not part of the subnet.
	unknown map[*topology.Port]*neighbour
	// blank holds the ports that TakeBlank is to return.
	blank []mad.GUID
	// parts is nil until it is needed, and after a change of the cabling.
	parts parts
	// opened holds the ports of the cables that may become Active because both ends are in one part.
	opened map[*topology.Port]bool
	// recabled asks for the unknown neighbours to be looked at again.
	recabled bool
	// policy is the latest that was confirmed, and policies counts those.
	policy   *partition.Policy
	policies uint64
}

// New returns the kind.
func New(env device.Env, config func() Config) *Kind {
	k := &Kind{
		env: env, source: config, common: commonTables{}, barrier: newBarrier(), tables: perport.Ports[atomic.Pointer[table]](env.Registry), members: perport.Ends[member](env.Registry),
		open: map[*topology.Port]bool{}, overflowing: map[*topology.Port]bool{}, unknown: map[*topology.Port]*neighbour{},
		denied: map[*topology.Port]bool{}, virtualized: map[*topology.Port]bool{}, opened: map[*topology.Port]bool{},
	}
	k.queue = env.Dispatcher.NewQueue(k, nil)
	k.virtualQueue = env.Dispatcher.NewQueue(virtualSource(k.nextVirtual), k.queue)
	return k
}

func (k *Kind) tableOf(port *topology.Port) *table {
	slot := k.tables.Of(port)
	if slot.Load() == nil {
		slot.Store(new(table))
	}
	return slot.Load()
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state, k.config = state, k.source()
	k.barrier.replace(&k.barrier.listening, debt{unread: state.Listening})
	if keys := state.Keys; keys != nil && keys.Policy.Confirmed() && keys.Policy.State.Policy() != k.policy {
		k.policy = keys.Policy.State.Policy()
		k.policies++
	}
	switch {
	case state.Keys == nil && state.Takeover != nil && before.Takeover == nil:
		k.review(k.env.Observer.Local())
	case state.Keys == nil:
	case !state.Keys.GrantSame(before.Keys) || state.Settings != before.Settings:
		k.reviewAll()
	case state.Keys != before.Keys:
		k.recabled, k.barrier.lowered = true, true // the revocations may be others
	case state.Addresses != before.Addresses:
		k.barrier.lowered = true
	}
}

// reviewAll counts all debts before it plans any addition.
func (k *Kind) reviewAll() {
	k.recabled, k.parts = true, nil
	var changed []*topology.Port
	for end := range k.env.Observer.Ends() {
		if k.assess(end) {
			changed = append(changed, end)
		}
	}
	for end := range k.env.Observer.Switches() {
		for i := 1; i < len(end.Node.Ports); i++ {
			k.noteNeighbour(&end.Node.Ports[i])
		}
	}
	for port := range k.unknown {
		k.assessNeighbour(port)
	}
	for _, end := range changed {
		k.plan(end)
	}
}

// Changed implements [device.Kind].
func (k *Kind) Changed(port *topology.Port) {
	switch {
	case k.state.Keys == nil && k.state.Takeover == nil && k.env.Observer.Present(port):
	case !ports.IsEnd(port):
		k.noteNeighbour(port)
		if ports.FacesHost(port) {
			k.review(port.Peer)
		}
	default:
		k.review(port)
	}
	// The ports of a new switch wait for its address.
	if port.Number == 0 && k.state.Keys != nil {
		for _, peer := range port.Node.Links() {
			if k.open[peer] {
				k.review(peer)
			}
		}
	}
}

// Forget implements [device.Kind].
func (k *Kind) Forget(port *topology.Port, cause observe.Cause) {
	k.recabled, k.parts = true, nil
	delete(k.opened, port)
	if t := k.tables.Of(port).Load(); t != nil {
		t.known, t.rechecked, t.auditing, t.partial, t.target = false, false, false, nil, nil
		t.readInTerm = t.readInTerm && cause != observe.NewTerm && cause != observe.Rival
	}
	if n := k.unknown[port]; n != nil {
		k.barrier.replace(&n.debt, debt{})
		delete(k.unknown, port)
	}
	end := port
	if ports.FacesHost(port) {
		end = port.Peer
	}
	if !ports.IsEnd(end) {
		return
	}
	m := k.members.Of(end)
	m.settled, m.complete, m.safe, m.shutOut = false, false, false, nil
	if end == port {
		m.functions.forget()
		m.virtualKnown = false
	}
	m.traced = m.traced && cause != observe.NewTerm && cause != observe.Rival
	// Another master may have revoked what a port that is off was last seen with.
	if cause == observe.NewTerm || cause == observe.Rival {
		m.granted = nil
	}
}

// Audit implements [device.Kind].
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	for port := range k.holders(end) {
		t := k.tableOf(port)
		t.auditing, t.auditClass = true, class
		k.queue.Wake(port, class)
	}
	m := k.members.Of(end)
	if k.state.Keys == nil {
		k.followVirtual(end, m)
	}
	for _, f := range m.functions.list {
		f.auditing = f.live
		k.virtualQueue.Wake(end, class)
	}
}

// Advance implements [device.Kind].
func (k *Kind) Advance() {
	if k.state.Keys == nil {
		return
	}
	if k.recabled {
		k.recabled, k.parts = false, nil
		for port := range k.unknown {
			k.assessNeighbour(port)
		}
		k.env.Peers.ReconsiderWaiting()
	}
	for k.barrier.lowered {
		k.barrier.lowered = false
		for end := range k.open {
			k.review(end)
		}
		k.env.Peers.ReconsiderWaiting()
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool {
	return k.queue.Idle(dispatch.BringUp) && k.virtualQueue.Idle(dispatch.BringUp) && (k.state.Keys == nil || !k.barrier.lowered && !k.recabled)
}

// Ready implements [device.Kind].
func (k *Kind) Ready(port *topology.Port, state mad.PortState) bool {
	switch {
	case k.state.Keys == nil:
		return false
	case ports.IsEnd(port):
		return k.members.Of(port).safe && (state < mad.PortActive || !k.awaitsRecheck(port))
	case ports.FacesHost(port):
		return !k.config.Require || !k.guards(port) || canEnforce(port.Node) && (state < mad.PortActive || k.enforces(port))
	case state < mad.PortActive:
		return true
	}
	narrowed := k.barrier.isClear() && !k.state.Keys.Policy.Undecided
	// A cable may bring back a part that has missed a change of policy.
	if narrowed && !k.hasSuspects() {
		return true
	}
	samePart := k.findParts()[port.Node] == k.findParts()[port.Peer.Node]
	if samePart {
		k.opened[port] = true
	}
	return samePart
}

// joins reports whether a cable is Active, or may be at any moment because a Set is under way or is being repeated.
func (k *Kind) joins(port *topology.Port) bool {
	return ports.IsActive(port) || k.opened[port] && k.opened[port.Peer]
}

// VirtualReady reports whether a virtual port holds the keys that it may have, and no others.
func (k *Kind) VirtualReady(end *topology.Port, port *topology.VirtualPort) bool {
	m := k.members.Of(end)
	f := m.functions.find(port)
	return f != nil && f.ready && f.state == port.Info.State && m.safe
}

func (k *Kind) findParts() parts {
	if k.parts == nil {
		k.parts = findParts(k.env.Observer, k.joins)
	}
	return k.parts
}

// ShapePort implements [device.Kind].
func (k *Kind) ShapePort(port *topology.Port, wish *device.PortWish) {
	if n := k.unknown[port]; n != nil {
		wish.Down = n.shutOut
	}
	if !ports.FacesHost(port) || port.Info.State < mad.PortArmed {
		return
	}
	m, in, out := k.members.Of(port.Peer), port.Info.PartitionEnforcementInbound, port.Info.PartitionEnforcementOutbound
	wish.Down = cmp.Or(wish.Down, m.shutOut)
	switch {
	case !m.complete: // enforcing a table that is not complete would cut traffic that is flowing
		wish.EnforceIn, wish.EnforceOut = in, out
	case k.isExcused(port):
		wish.EnforceIn, wish.EnforceOut = wish.EnforceIn && in, wish.EnforceOut && out
	}
}

// isExcused reports whether enforcement stays off, if it is, because it would cut partitions for which a switch port has no room.
func (k *Kind) isExcused(front *topology.Port) bool {
	return front.Info.State == mad.PortActive && len(k.tableOf(front).overflow) > 0 && !k.config.Require
}

// guards reports whether port is a switch's that has a tenant's host to contain.
func (k *Kind) guards(port *topology.Port) bool {
	return ports.FacesHost(port) && port.Peer != k.env.Observer.Local()
}

func canEnforce(node *topology.Node) bool {
	return node.Switch.PartitionEnforcementCap > 0 && (node.Switch.InboundEnforcementCap || node.Switch.OutboundEnforcementCap)
}

func (k *Kind) enforces(port *topology.Port) bool {
	info := &port.Info
	return canEnforce(port.Node) && (info.PartitionEnforcementInbound || !k.config.EnforceIn) && (info.PartitionEnforcementOutbound || !k.config.EnforceOut)
}

// Describe implements [device.Kind]. Under a policy that is not confirmed, ports see what their tables let them.
func (k *Kind) Describe(subnet *saserver.Subnet) {
	subnet.VirtualKeys = map[mad.GUID][]mad.PKey{}
	for end := range k.virtualized {
		if k.state.Keys != nil && k.state.Keys.Policy.Confirmed() || !k.env.Registry.Holds(end.Node) || !k.env.Observer.Present(end) {
			continue
		}
		for _, f := range k.members.Of(end).functions.list {
			if !f.duplicate && f.keys() != nil {
				subnet.VirtualKeys[f.guid] = passedBy(f.keys(), k.tableOf(end).keys())
			}
		}
	}
	slotOf := k.tables.For(subnet.Fabric)
	subnet.PKeyTable = func(port *topology.Port) []mad.PKey {
		if slot := slotOf(port); slot != nil && slot.Load() != nil {
			return slot.Load().keys()
		}
		return nil
	}
}

// Next implements [dispatch.Source].
func (k *Kind) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	if !k.env.Observer.Present(port) {
		return dispatch.Job{}, false
	}
	t, end := k.tableOf(port), port
	if !ports.IsEnd(port) {
		end = port.Peer
	}
	changed := func() { k.Changed(port) }
	if t.target != nil && end != nil && !ports.IsTrunk(port) {
		k.review(end) // the barrier may have risen since the target was made
	}
	switch step := k.stepAt(port); {
	case step == read || t.auditing && class == t.auditClass && step == none:
		certain := t.known && t.readInTerm && t.attempted == nil
		return t.read(siteOf(port), k.common, func(differs bool) {
			if differs && certain {
				k.env.Overwritten(port, "P_Key table")
			}
			if differs && end != nil {
				k.members.Of(end).settled = false
			}
			k.recabled = k.recabled || k.unknown[port] != nil
			changed()
		}), true
	case step == write:
		return t.write(siteOf(port), func() {
			m := k.members.Of(end)
			m.settled = false
			if port == end {
				m.functions.physicalWritten()
			}
			changed()
		}), true
	case step == recheck:
		return t.recheck(port, func() { k.afterRecheck(end, t) }), true
	}
	return dispatch.Job{}, false
}

func (k *Kind) nextVirtual(end *topology.Port) (dispatch.Job, bool) {
	if !k.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	m, acting := k.members.Of(end), k.state.Keys != nil
	if acting && m.functions.hasDue() {
		k.review(end) // the barrier may have risen since the targets were made
	}
	job, due := m.functions.next(acting, k.common, func() {
		m.settled = false
		k.Changed(end)
	})
	record := job.Done
	job.Done = func(err error) error {
		if device.Refused(err) {
			k.env.Observer.Virtual().Reread(end, dispatch.Policy, true) // a pod may have stopped
		}
		return record(err)
	}
	return job, due
}

type step uint8

const (
	none step = iota
	read
	write
	recheck
)

// stepAt returns what is due at a port that has a table.
func (k *Kind) stepAt(port *topology.Port) step {
	t, end := k.tableOf(port), port
	if !ports.IsEnd(port) {
		end = port.Peer
	}
	switch {
	case k.unknown[port] != nil:
		if !t.known && port.Info.PartitionEnforcementInbound && ports.KeyCapacity(port) > 0 {
			return read
		}
	case end == nil || ports.IsTrunk(port) || !k.isActing(end):
	case k.state.Keys != nil && !device.MayConfigure(port.EndPort(), k.state):
	case !t.known:
		return read
	case t.target != nil:
		return write
	case k.isArmed(end) && k.members.Of(end).safe && k.members.Of(end).managed && t.needsRecheck():
		return recheck
	}
	return none
}

// isActing reports whether an end port's keys are being seen to. A takeover starts with those of the manager's own.
func (k *Kind) isActing(end *topology.Port) bool {
	return k.env.Observer.Present(end) && (k.state.Keys != nil || k.state.Takeover != nil && end == k.env.Observer.Local())
}

// isArmed reports whether a host's link is about to become Active.
func (k *Kind) isArmed(end *topology.Port) bool {
	return end.Peer != nil && min(end.Info.State, end.Peer.Info.State) == mad.PortArmed
}

func (k *Kind) awaitsRecheck(end *topology.Port) bool {
	for port := range k.holders(end) {
		if k.isArmed(end) && k.stepAt(port) != none {
			return true
		}
	}
	return false
}

// afterRecheck has a link set up from the start if one of its tables was lost.
func (k *Kind) afterRecheck(end *topology.Port, t *table) {
	if m := k.members.Of(end); !t.known {
		m.settled, m.complete, m.safe, m.shutOut = false, false, false, errKeysLost
	}
	k.review(end)
	k.reconsider(end)
}

// holders yields an end port and the switch port in front of it, as far as they have tables.
func (k *Kind) holders(end *topology.Port) iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) {
		if ports.HoldsKeys(end) && !yield(end) {
			return
		}
		if front := end.Peer; front != nil && ports.FacesHost(front) && ports.HoldsKeys(front) && k.env.Observer.Present(front) {
			yield(front)
		}
	}
}

// reconsider tells the writer of PortInfo that a host's link may move, or its switch port have other settings.
func (k *Kind) reconsider(end *topology.Port) {
	k.env.Peers.Reconsider(end, dispatch.BringUp)
	if end.Peer != nil {
		class := dispatch.BringUp
		if k.members.Of(end).shutOut != nil {
			class = dispatch.Policy
		}
		k.env.Peers.Reconsider(end.Peer, class)
	}
}
