package pkey

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

var errAdditionWaits = errors.New("a new P_Key waits until another port has given that partition up")

// Report implements [device.Kind].
func (k *Kind) Report(report *status.Report) {
	keys := k.state.Keys
	if keys == nil {
		return
	}
	if keys.Policy.Problem != nil {
		report.Fail(nil, keys.Policy.Problem)
	}
	for end := range k.open {
		if k.members.Of(end).withheld {
			report.Fail(end, errAdditionWaits)
		}
	}
	k.reportLasting(report, nil)
	isolates := keys.Policy.State.Separates() && !keys.Policy.Hold.Contradicted && (k.config.EnforceIn || k.config.EnforceOut)
	if !isolates && !k.config.Require {
		return
	}
	for end := range k.env.Observer.Switches() {
		switch {
		case !k.isLax(end.Node):
		case k.config.Require:
			report.Fail(end, fmt.Errorf("%w, so the links of its hosts are not activated", status.ErrNoEnforcement))
		default:
			report.Warn(end, status.ErrNoEnforcement)
		}
	}
}

func (k *Kind) isLax(node *topology.Node) bool {
	for port := range node.Links() {
		if k.guards(port) && !k.enforces(port) && (port.Info.State >= mad.PortArmed || !canEnforce(node)) {
			return true
		}
	}
	return false
}

// Partitions is a set of base keys. The nil set stands for all partitions.
type Partitions map[mad.PKey]bool

func (p Partitions) meets(keys []mad.PKey) bool {
	return slices.ContainsFunc(keys, func(key mad.PKey) bool { return p == nil || p[key.Base()] })
}

// reportLasting names the problems of some partitions that no retry will cure.
func (k *Kind) reportLasting(report *status.Report, concerned Partitions) {
	for end := range k.overflowing {
		for port := range k.holders(end) {
			if left := k.tableOf(port).overflow; concerned.meets(left) {
				report.Fail(port, fmt.Errorf("%w: the table of %d P_Keys cannot take %s", status.ErrCapacity, ports.KeyCapacity(port), ports.ListKeys(left)))
			}
		}
	}
	for end := range k.virtualized {
		for _, short := range k.shortfalls(end) {
			if concerned.meets(short.keys) {
				report.Fail(end, short.err)
			}
		}
	}
	for end := range k.denied {
		if concerned.meets(isolation.AppendRevoked(nil, k.state.Keys.Plan.Keys(end.GUID), k.members.Of(end).own)) {
			report.Fail(end, k.state.Keys.Policy.Withheld())
		}
	}
	for port, n := range k.unknown {
		if concerned.meets(n.debt.keys) {
			report.Fail(port, fmt.Errorf("a host behind this port cannot be reached, and may still hold the revoked keys %s", ports.ListKeys(n.debt.keys)))
		}
	}
}

func (k *Kind) shortfalls(end *topology.Port) []shortfall {
	if !k.env.Registry.Holds(end.Node) {
		delete(k.virtualized, end)
		return nil
	}
	m := k.members.Of(end)
	if !k.env.Observer.Present(end) || !m.managed || k.state.Keys.Policy.Undecided {
		return nil
	}
	return m.functions.shortfalls(end, k.state.Keys, m.wanted)
}

// Attendance tells of each end port in the fabric, and of each virtual port that has been seen, whether it is known to hold its keys.
func (k *Kind) Attendance() policy.Attendance {
	attendance := policy.Attendance{Holds: map[mad.GUID]bool{}}
	for end := range k.env.Observer.Ends() {
		// On an adapter with virtual ports the host has a table of its own, which only they lead to.
		unread := k.env.Observer.Virtual().Hidden(end)
		attendance.Holds[end.GUID] = k.members.Of(end).settled && !unread
		attendance.Incomplete = attendance.Incomplete || unread
	}
	// A GUID that two ports have holds its keys only if both do.
	note := func(guid mad.GUID, holds bool) {
		others, noted := attendance.Holds[guid]
		attendance.Holds[guid] = holds && (others || !noted)
	}
	for end := range k.virtualized {
		for _, short := range k.shortfalls(end) {
			note(short.port, false)
		}
		for port := range end.VirtualPorts() {
			if k.virtualized[end] {
				m := k.members.Of(end)
				note(port.Info.GUID, m.settled && k.env.Observer.Present(end) && m.functions.writable)
			}
		}
	}
	return attendance
}

// Outcome reports whether the ports hold some partitions as the present Keys want them, or have failed to. If they have, it says why.
func (k *Kind) Outcome(concerned Partitions) (problems []status.Problem, final bool) {
	if k.barrier.unread > 0 || k.barrier.lowered || k.recabled {
		return nil, false
	}
	var report status.Report
	for end := range k.open {
		if !k.concerns(end, concerned) {
			continue
		}
		port, cause := k.obstacle(end)
		if cause == nil {
			return nil, false
		}
		report.Fail(port, cause)
	}
	for _, n := range k.unknown {
		if concerned.meets(n.debt.keys) && !n.debt.stuck {
			return nil, false
		}
	}
	k.reportLasting(&report, concerned)
	return report.Problems, true
}

// concerns reports whether an end port's tables differ from the wanted ones, or may, in one of some partitions.
func (k *Kind) concerns(end *topology.Port, concerned Partitions) bool {
	m := k.members.Of(end)
	differing, known := m.functions.differences()
	if !m.managed || concerned.meets(m.debt.keys) || !known || concerned.meets(differing) {
		return true
	}
	for port := range k.holders(end) {
		t := k.tableOf(port)
		missing := slices.DeleteFunc(slices.Clone(m.wanted), t.keeps)
		if concerned.meets(missing) || concerned.meets(isolation.AppendRevoked(nil, slices.Concat(t.keys(), t.attempted), m.wanted)) {
			return true
		}
	}
	return false
}

// obstacle returns why an end port will not get its keys soon, or nil if it may.
func (k *Kind) obstacle(end *topology.Port) (*topology.Port, error) {
	m, dispatcher := k.members.Of(end), k.env.Dispatcher
	if m.shutOut != nil && end.Peer != nil && !dispatcher.Hopeless(end.Peer, mad.AttrPortInfo) {
		return nil, nil
	}
	if lid, considered := k.state.Addresses.LID(end); considered && lid == 0 {
		return end, fmt.Errorf("%w: no LID is left", status.ErrCapacity)
	}
	var failed *topology.Port
	var cause error
	for port := range k.holders(end) {
		attribute, at := mad.AttrPKeyTable, port
		if !ports.InUse(port.EndPort()) && !k.state.Addresses.Holds(port.EndPort()) {
			attribute, at = mad.AttrPortInfo, port.EndPort()
		}
		if !dispatcher.Hopeless(at, attribute) {
			if k.stepAt(port) != none {
				return nil, nil
			}
		} else if cause == nil {
			failed = port
			_, cause = dispatcher.Trouble(at, attribute)
		}
	}
	if cause == nil && m.functions.hasDue() {
		if !k.isVirtualHopeless(end) {
			return nil, nil
		}
		failed = end
		_, cause = dispatcher.Trouble(end, mad.AttrVPortPKeyTable)
	}
	if cause == nil && m.withheld {
		return end, errAdditionWaits
	}
	return failed, cause
}

// Narrowed reports whether no port that can send may hold a key which the present Keys have revoked.
func (k *Kind) Narrowed() bool {
	return k.state.Keys != nil && k.state.Keys.Policy.Confirmed() && k.barrier.isClear() && !k.recabled
}

// TakeBlank returns the ports that have come up without their keys since the last call, because of a hold or of a debt that is stuck.
func (k *Kind) TakeBlank() []mad.GUID {
	blank := k.blank
	k.blank = nil
	return blank
}

// Evidence returns the keys that the ports in use hold, once all have been read that can be.
func (k *Kind) Evidence() (holdings []policy.Holding, read bool) {
	if k.state.Keys == nil || k.barrier.unread > 0 {
		return nil, false
	}
	for end := range k.env.Observer.Ends() {
		t := k.tableOf(end)
		// A port that answers all else but will not show its table counts as holding nothing.
		if !ports.InUse(end) || !ports.HoldsKeys(end) || !t.known && k.env.Dispatcher.Silent(end) {
			continue
		}
		// A host that is only Armed may have rebooted under a Set, and lack keys for that reason.
		// An adapter's table also has the keys of its virtual ports, so it says nothing without theirs.
		if !end.Node.IsSwitch() && end.Info.State < mad.PortActive || k.env.Observer.Virtual().Unread(end) {
			continue
		}
		holding := policy.Holding{
			Port: end.GUID, Kind: end.Node.Info.NodeType, Capacity: ports.KeyCapacity(end), Enforced: k.enforced(end),
			Manager: end.Info.CapabilityMask.Has(mad.CapIsSM) || end == k.env.Observer.Local(),
		}
		if t.known {
			holding.Keys = isolation.Valid(t.keys())
		}
		// A switch that has rebooted may be in use again before it has its keys.
		if end.Node.IsSwitch() && slices.Equal(holding.Keys, []mad.PKey{mad.DefaultPKey.Full()}) {
			continue
		}
		holdings = append(holdings, k.members.Of(end).functions.holdings(holding)...)
	}
	return holdings, true
}
