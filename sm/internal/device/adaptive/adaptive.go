// Package adaptive is the kind of device state that NVIDIA's adaptive routing holds.
//
// A switch on which that is enabled forwards by a table of its own, so the kind is the [lft.Overlay] of such
// switches. By default it only reads, and where it finds adaptive routing on, it writes the whole linear table
// and switches it off. Neither of these Sets rests on an inferred modifier.
//
// If it is told to maintain adaptive routing, each change of the routes takes three steps. First the switches lose
// the choices that the new routes do not allow. Then package lft moves the static ports, in its waves. Then the
// switches get their new choices. So at any moment the ways to a LID are all old, all static, or all new, and no packet loops.
package adaptive

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/device/lft"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Config says whether adaptive routing is maintained, and on which service levels.
type Config struct {
	Enabled bool
	SLs     mad.SLMask
}

// phase is how far the switches may go toward the present routes.
type phase uint8

const (
	waiting   phase = iota // for the groups to be worked out, or for what the devices hold
	narrowing              // they lose choices
	widening               // they get the new ones
)

// Kind implements [device.Kind] and [lft.Overlay].
type Kind struct {
	device.Base
	env      device.Env
	queue    *dispatch.Queue
	linear   *lft.Kind
	source   func() Config
	config   Config
	state    *desired.State
	switches *perport.Table[record]
	hosts    *hosts

	// target goes with the present routes. cancel is set while it is being worked out.
	target *target
	cancel context.CancelFunc
	// plan is nil while the phase is waiting.
	plan  *plan
	phase phase
	// failure says why adaptive routing has been given up, until the configuration changes.
	failure error
	// canaries holds, by device ID, the switch that goes first, and proven the IDs of which one has passed its probes.
	canaries map[uint16]*topology.Port
	proven   map[uint16]bool

	// unwanted holds the switches on which adaptive routing has yet to be switched off, and found those on which another manager had left it on.
	unwanted, found map[*topology.Port]bool
	// settled is what package lft said last. stale asks for all switches to be looked at again.
	settled, stale bool
}

// New returns the kind, and makes it the overlay of linear.
func New(env device.Env, linear *lft.Kind, config func() Config) *Kind {
	k := &Kind{
		env: env, linear: linear, source: config, switches: perport.Ends[record](env.Registry),
		canaries: map[uint16]*topology.Port{}, proven: map[uint16]bool{}, unwanted: map[*topology.Port]bool{}, found: map[*topology.Port]bool{},
	}
	k.queue = env.Dispatcher.NewQueue(k, linear.SetOverlay(k))
	k.hosts = newHosts(env, k.replan)
	return k
}

func (k *Kind) isOn() bool { return k.config.Enabled && k.failure == nil }

// isKept reports whether a switch forwards adaptively, and is to go on doing so.
func (k *Kind) isKept(r *record) bool {
	return k.isOn() && r.info.Enabled && r.info == shaped(r.info, k.config.SLs) && !r.unreadable && !r.retreat.begun
}

func (k *Kind) isUnwanted(r *record) bool {
	return r.retreat.begun || r.info.Enabled && !k.isKept(r) || r.tainted && !k.isOn()
}

func (k *Kind) isTroubled(end *topology.Port) bool {
	failures, _ := k.env.Dispatcher.Trouble(end, mad.AttrLinearForwardingTable, mad.AttrAdaptiveForwardingTable,
		mad.AttrAdaptiveGroupTable, mad.AttrAdaptiveRoutingInfo, mad.AttrMellanoxGeneralInfoSMP)
	return failures > 0
}

// replan follows anything that the plan did not reckon with.
func (k *Kind) replan() { k.plan, k.phase, k.stale = nil, waiting, true }

// giveUp takes the whole fabric back to static routes.
func (k *Kind) giveUp(end *topology.Port, cause error) {
	if k.isOn() {
		k.failure = fmt.Errorf("adaptive routing has failed at %v, so all routes are static until a reload: %w", end.Node, cause)
		k.replan()
	}
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	config := k.source()
	changed := config != k.config || state.Settings > before.Settings
	k.state, k.config = state, config
	if changed {
		k.failure = nil
	}
	if state.Routes != before.Routes {
		k.retarget()
	}
	if changed || (state.Addresses == nil) != (before.Addresses == nil) {
		k.replan()
		k.hosts.want(k.config, state.Addresses != nil)
		for end := range k.env.Observer.Switches() {
			k.Changed(end)
		}
	}
	if state.Addresses == nil {
		clear(k.found)
	}
}

// retarget has the groups of the present routes worked out, on another goroutine.
func (k *Kind) retarget() {
	if k.cancel != nil {
		k.cancel()
	}
	k.target, k.cancel = nil, nil
	k.replan()
	routes := k.state.Routes
	if routes == nil || !k.isOn() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	k.cancel = cancel
	go func() {
		target := newTarget(ctx, routes.Tables, routes.Forwarding)
		k.env.Loop.Post(func() {
			if ctx.Err() == nil {
				cancel()
				k.target, k.cancel = target, nil
			}
		})
	}()
}

// Changed implements [device.Kind].
func (k *Kind) Changed(end *topology.Port) {
	if !end.Node.IsSwitch() {
		k.hosts.changed(end)
		return
	}
	if end.Number != 0 || !k.env.Observer.Present(end) || k.state.Addresses == nil {
		return
	}
	r := k.switches.Of(end)
	// A switch that has had no routes since it was switched on has no adaptive routing on.
	if end.Node.Switch.LinearFDBTop == 0 && !r.examined && !k.isOn() {
		r.assumedOff = true
	}
	if troubled := k.isTroubled(end); troubled != r.troubled {
		r.troubled = troubled
		k.replan()
	}
	k.wake(end, r)
}

func (k *Kind) needsExamining(end *topology.Port, r *record) bool {
	return !r.examined && (!r.assumedOff || k.isOn()) && end.Node.Info.HasMellanoxCapabilities()
}

func (k *Kind) wake(end *topology.Port, r *record) {
	switch {
	case k.isKept(r) && k.phase < widening:
		k.queue.Wake(end, dispatch.Repair)
	case k.needsExamining(end, r) || k.isUnwanted(r) || k.phase == widening && r.isCapable():
		k.queue.Wake(end, dispatch.BringUp)
	}
}

// Forget implements [device.Kind].
func (k *Kind) Forget(end *topology.Port, cause observe.Cause) {
	if !end.Node.IsSwitch() {
		k.hosts.forget(end)
		return
	}
	if end.Number != 0 {
		return
	}
	r := k.switches.Of(end)
	if cause == observe.NewTerm && r.pending == nil {
		*r = record{capabilities: r.capabilities, info: r.info, tables: r.tables, tainted: r.tainted, owned: r.owned}
		r.tables.groups = nil
	} else {
		*r = record{tainted: r.tainted && cause != observe.Restart, owned: r.owned}
	}
	if cause == observe.NewTerm {
		k.failure = nil
	}
	if k.canaries[end.Node.Info.DeviceID] == end {
		delete(k.canaries, end.Node.Info.DeviceID)
	}
	k.replan()
}

// Audit implements [device.Kind]. Package lft has the routes read.
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	if !end.Node.IsSwitch() {
		k.hosts.audit(end, class)
		return
	}
	r := k.switches.Of(end)
	r.examined, r.assumedOff, r.unreadable, r.auditAt = false, false, false, 0
	r.capabilities.askAgainIfUnanswered()
	if k.isKept(r) {
		r.auditing = true
		k.queue.Wake(end, class)
	}
}

// Advance implements [device.Kind].
func (k *Kind) Advance() {
	if settled := k.linear.Settled(); settled != k.settled {
		k.settled, k.stale = settled, true
	}
	if k.settled && k.isNarrowed() && k.mayWiden() {
		k.phase, k.stale = widening, true
	}
	if !k.stale || k.state.Routes == nil {
		return
	}
	k.stale = false
	waited, known := len(k.unwanted) > 0, len(k.found)
	clear(k.unwanted)
	for end := range k.env.Observer.Switches() {
		r := k.switches.Of(end)
		k.wake(end, r)
		if k.isUnwanted(r) && !r.troubled {
			k.unwanted[end] = true
		}
		if k.isUnwanted(r) && !r.owned {
			k.found[end] = true
		}
	}
	if len(k.found) > known {
		k.env.Log.Warn(k.announcement())
	}
	if waited && len(k.unwanted) == 0 {
		k.env.Peers.ReconsiderWaiting()
	}
}

func (k *Kind) announcement() string {
	then := "it is switched off, since nothing would maintain it. All routes become static"
	if k.isOn() {
		then = "it is switched off, and then set up anew"
	}
	return fmt.Sprintf("adaptive routing is on at %s: %s", textfile.Count(len(k.found), "switch"), then)
}

// isNarrowed makes the plan if that can be done, and reports whether the switches that answer have no choice left that it forbids.
func (k *Kind) isNarrowed() bool {
	if !k.isOn() || k.target == nil {
		return k.cancel == nil
	}
	if k.phase == waiting && !k.stale && k.queue.Idle(dispatch.BringUp) && k.hosts.idle() {
		k.plan, k.phase = k.makePlan(), narrowing
		for end := range k.env.Observer.Switches() {
			k.wake(end, k.switches.Of(end))
		}
	}
	return k.phase == widening || k.phase == narrowing && k.queue.Idle(dispatch.Repair)
}

// mayWiden waits for every switch, since one that cannot be written may lead a new choice into a loop.
func (k *Kind) mayWiden() bool {
	return k.phase == narrowing && !k.state.Routes.Provisional && !k.plan.troubled && len(k.unwanted) == 0
}

func (k *Kind) makePlan() *plan {
	var members []member
	for end := range k.env.Observer.Switches() {
		r := k.switches.Of(end)
		members = append(members, member{end: end, record: r, kept: k.isKept(r), static: k.linear.Holds(end)})
		r.writeAt = 0
	}
	return newPlan(k.target, members, k.config.SLs, k.hosts.accepts)
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool {
	due := k.stale || k.settled != k.linear.Settled() || k.isOn() && k.target != nil && k.settled && (k.phase == waiting || k.mayWiden())
	return k.cancel == nil && (!due || k.state.Routes == nil) && k.queue.Idle(dispatch.BringUp) && k.hosts.idle()
}

// Ready implements [device.Kind]. A switch that is yet to go back to its linear table has no route to a new host.
func (k *Kind) Ready(port *topology.Port, state mad.PortState) bool {
	return state < mad.PortActive || port.Node.IsSwitch() || len(k.unwanted) == 0 && k.hosts.isReady(port)
}

var errUnanswered = errors.New("the switch does not say whether it has adaptive routing, which may therefore be on")

// Report implements [device.Kind].
func (k *Kind) Report(report *status.Report) {
	if len(k.found) > 0 {
		report.Notes = append(report.Notes, k.announcement())
	}
	switch {
	case k.failure != nil:
		report.Warn(nil, k.failure)
	case k.plan != nil && k.plan.unfit != nil:
		report.Warn(nil, fmt.Errorf("all routes are static: %w", k.plan.unfit))
	}
	for end := range k.env.Observer.Switches() {
		if k.switches.Of(end).capabilities.unanswered() {
			report.Warn(end, errUnanswered)
		}
	}
}
