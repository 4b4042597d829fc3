package observe

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// walk is a reading of the whole fabric. It spreads from each switch to the nodes behind it, so
// that no SMP is sent along a path of which a nearer part is about to turn out broken.
type walk struct {
	number uint32
	class  dispatch.Class
	// quick reads only the end ports, and the other ports of switches that tell of a change.
	quick bool
}

// Reset drops all reads that are due. acknowledge says whose PortStateChange is cleared and acted on from now on.
func (o *Observer) Reset(acknowledge func(*topology.Node) bool) {
	o.acknowledge = acknowledge
	o.prober.reset()
	clear(o.virtual.readings)
	o.claims = newClaims()
	o.eachPort(func(state *portState) {
		state.needs, state.mayHaveRestarted, state.verify = [dispatch.Classes]need{}, false, false
	})
	for end := range o.fabric.EndPorts() {
		if state := o.ends.Of(end); !state.admitted {
			state.visited = 0
		}
	}
}

// Resume takes up again, without a walk, what Reset has dropped at the edge of the known fabric.
func (o *Observer) Resume() {
	for port := range o.Ports() {
		if o.Blind(port) {
			o.want(port, needPortInfo, dispatch.BringUp)
		}
	}
}

// Doubt has every port count as unread, until a walk has come to it.
func (o *Observer) Doubt() {
	o.eachPort(func(state *portState) { state.read = false })
	clear(o.virtual.read)
}

func (o *Observer) eachPort(do func(*portState)) {
	for _, node := range o.fabric.Nodes() {
		for i := range node.Ports {
			do(o.ports.Of(&node.Ports[i]))
		}
	}
}

// Walk reads the whole fabric again, and checks each cable.
func (o *Observer) Walk(class dispatch.Class) {
	if !o.walk.quick && !o.Idle(o.walk.class) {
		class = min(class, o.walk.class)
	}
	o.begin(walk{class: class})
}

// QuickWalk reads each end port again with one Get, and asks each switch whether a link has changed.
func (o *Observer) QuickWalk(class dispatch.Class) { o.begin(walk{class: class, quick: true}) }

func (o *Observer) begin(w walk) {
	w.number = o.walk.number + 1
	o.walk = w
	o.visit(o.fabric.Local, w.class)
}

// Poll asks each switch whether a link has changed, and looks again along the cables that could not be confirmed.
func (o *Observer) Poll(class dispatch.Class) {
	if local := o.fabric.Local; !local.Node.IsSwitch() {
		// Nothing tells an adapter that a link which is still in Init has been down meanwhile.
		o.ports.Of(local).mayHaveRestarted = true
		o.want(local, needPortInfo, class)
	}
	for end := range o.Switches() {
		o.want(end, needSwitchInfo, class)
	}
	for port := range o.claims.byExit {
		o.prober.want(port, o.claims.byExit[port].far, dispatch.Audit)
	}
}

// CheckSwitch asks one switch whether a link has changed.
func (o *Observer) CheckSwitch(end *topology.Port) { o.want(end, needSwitchInfo, dispatch.Repair) }

// CheckUnplugged reads the ports of a switch that had no link. When a cable joins two
// subnets, the other master may clear the switch's PortStateChange before this one has seen it.
func (o *Observer) CheckUnplugged(end *topology.Port) {
	for number := 1; number < len(end.Node.Ports); number++ {
		if port := &end.Node.Ports[number]; port.Info.State == mad.PortDown {
			o.want(port, needPortInfo, dispatch.Audit)
		}
	}
}

// Suspect finds out whether the link of an adapter's port has been down, which its state does not show if it was in Init.
func (o *Observer) Suspect(end *topology.Port) {
	if end.Peer != nil && end.Peer.Node.IsSwitch() && end != o.fabric.Local {
		o.CheckSwitch(end.Peer.EndPort())
		return
	}
	o.ports.Of(o.fabric.Local).mayHaveRestarted = true
	o.want(o.fabric.Local, needPortInfo, dispatch.BringUp)
}

// Reread reads a port's PortInfo again.
func (o *Observer) Reread(port *topology.Port, class dispatch.Class) {
	o.want(port, needPortInfo, class)
}

// RereadNode reads what an end port says of itself again.
func (o *Observer) RereadNode(end *topology.Port, class dispatch.Class) {
	o.want(end, needIdentity|needPortInfo|needDescription, class)
}

// Confirm reads the state of an end port again, and those of its virtual ports.
func (o *Observer) Confirm(end *topology.Port) {
	o.want(end, needPortInfo, dispatch.Policy)
	o.virtual.Reread(end, dispatch.Policy, false)
}

// Confirming reports whether the answers that Confirm has asked for may yet come.
func (o *Observer) Confirming(end *topology.Port) bool {
	if !o.registry.Holds(end.Node) || !o.Present(end) {
		return false
	}
	failures, _ := o.dispatcher.Trouble(end, mad.AttrPortInfo)
	return !o.Idle(dispatch.Policy) || failures > 0 && failures < dispatch.Patience || o.virtual.isComing(end)
}

// CheckWay reads the ports on the way to an end port, which is late with an answer.
func (o *Observer) CheckWay(end *topology.Port, class dispatch.Class) {
	if class == dispatch.Policy {
		class = dispatch.BringUp
	}
	for exit := o.ends.Of(end).way; exit != nil; exit = o.ends.Of(exit).way {
		o.want(exit, needPortInfo, class)
	}
}

func (o *Observer) want(port *topology.Port, steps need, class dispatch.Class) {
	o.ports.Of(port).needs[class] |= steps
	if o.ends.Of(port).reachable {
		o.queue.Wake(port, class)
	}
}

// urgency returns the class in which to follow up a change at a port.
func (o *Observer) urgency(port *topology.Port) dispatch.Class {
	if o.ends.Of(port).admitted {
		return dispatch.Repair
	}
	return dispatch.BringUp
}

// visit brings the walk to an end port.
func (o *Observer) visit(end *topology.Port, class dispatch.Class) {
	state := o.ends.Of(end)
	state.visited = o.walk.number
	steps, onward := needIdentity|needPortInfo|needDescription, needSwitchInfo|needScan
	switch {
	case !state.admitted:
		class = dispatch.BringUp
	case o.walk.quick:
		steps, onward = needPortInfo, needSwitchInfo|needSpread
	}
	if end.Node.IsSwitch() {
		steps |= onward
	}
	o.want(end, steps, class)
	if steps&needIdentity != 0 && state.reachable {
		o.virtual.Reread(end, class, false)
	}
}

// follow takes the walk along a port's cable, if that is the way to the far end.
func (o *Observer) follow(port *topology.Port) {
	if port.Peer == nil {
		return
	}
	if far := o.ends.Of(port.Peer); far.way == port && far.visited != o.walk.number {
		o.visit(port.Peer.EndPort(), o.walk.class)
	}
}

// Next implements [dispatch.Source].
func (o *Observer) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	state := o.ports.Of(port)
	for state.needs[class] != 0 && o.ends.Of(port).reachable {
		step := need(1) << bits.TrailingZeros8(uint8(state.needs[class]))
		owed := state.needs
		for i := range state.needs {
			state.needs[i] &^= step
		}
		switch {
		case step == needScan:
			o.scan(port, class)
		case step == needSpread:
			o.spread(port)
		case step != needAcknowledge || port.Node.Switch.PortStateChange && o.acknowledge != nil && o.acknowledge(port.Node):
			r, done := o.readings.Take()
			r.port, r.step, r.class, r.owed = port, step, class, owed
			return r.job(done), true
		}
	}
	return dispatch.Job{}, false
}

// finish takes in the outcome of a step, which is due again if it has failed.
func (o *Observer) finish(r *reading, err error) error {
	err = o.record(r, err)
	switch owed := (portState{needs: r.owed}); {
	case !o.registry.Holds(r.port.Node):
	case err == nil:
		// The port was not Current while such a step was due, so whoever waits for that must hear of it even if nothing is new.
		if owed.awaits(r.step, dispatch.BringUp) && (r.step == needIdentity || r.step == needPortInfo && r.class == dispatch.Audit) {
			o.changed(r.port)
		}
	case r.step != needAcknowledge: // A switch that takes no Set must still be read. It tells of the change again at the next poll.
		for class, steps := range r.owed {
			if steps&r.step != 0 {
				o.want(r.port, r.step, dispatch.Class(class))
			}
		}
	}
	return err
}

func (o *Observer) record(r *reading, err error) error {
	switch {
	case r.step == needPortInfo:
		return o.recordPortRead(r, err)
	case r.step == needFDR10 && !errors.Is(err, dispatch.ErrStale):
		o.recordFDR10(r.port, err == nil && r.vendorInfo.LinkSpeedActive&1 != 0)
	case err != nil:
		return err
	case r.step == needIdentity:
		return o.recordIdentity(r.port, &r.identity)
	case r.step == needSwitchInfo:
		o.recordSwitch(r.port, &r.switchInfo, r.class)
	case r.step == needAcknowledge:
		o.storeSwitch(r.port, r.switchInfo)
	default:
		update(o, r.port, &r.port.Node.Description, r.description.String())
	}
	return nil
}

// spread takes the walk on to a switch's neighbours without reading its ports.
func (o *Observer) spread(end *topology.Port) {
	for exit := range end.Node.Links() {
		if !o.ports.Of(exit).awaits(needPortInfo, dispatch.Repair) {
			o.follow(exit)
		}
	}
}

func update[T comparable](o *Observer, port *topology.Port, field *T, value T) {
	if *field != value {
		*field = value
		o.version++
		o.changed(port)
	}
}

func (o *Observer) recordIdentity(end *topology.Port, info *mad.NodeInfo) error {
	node := end.Node
	if isNode(info, node) && info.PortGUID == end.GUID && (end.Number == 0 || info.LocalPort == end.Number) {
		info.PortGUID, info.LocalPort = node.Info.PortGUID, node.Info.LocalPort
		update(o, end, &node.Info, *info)
		return nil
	}
	err := fmt.Errorf("path %v now leads to port %d of node %v, not to %v", end.Path, info.LocalPort, info.NodeGUID, end)
	if way := o.ends.Of(end).way; way != nil {
		o.unplug(way)
		o.want(way, needPortInfo, o.urgency(way))
		return nil
	}
	return err
}

// RecordSwitch takes in what a switch has answered to a Get of its SwitchInfo.
func (o *Observer) RecordSwitch(end *topology.Port, info *mad.SwitchInfo) {
	o.recordSwitch(end, info, dispatch.BringUp)
}

func (o *Observer) recordSwitch(end *topology.Port, info *mad.SwitchInfo, class dispatch.Class) {
	if info.LinearFDBTop != end.Node.Switch.LinearFDBTop && o.ends.Of(end).complete {
		o.forgetNode(end, Restart)
		o.want(end, needPortInfo, min(class, dispatch.BringUp))
	}
	o.RecordSwitchSet(end, info)
}

// RecordSwitchSet takes in what a switch has answered to a Set of its SwitchInfo.
func (o *Observer) RecordSwitchSet(end *topology.Port, info *mad.SwitchInfo) {
	o.storeSwitch(end, *info)
	if !info.PortStateChange || o.acknowledge == nil {
		return
	}
	class := o.urgency(end)
	if o.ports.Of(end).awaits(needSpread, dispatch.Takeover) {
		class = dispatch.Takeover
	}
	o.ports.Of(end).mayHaveRestarted = o.ends.Of(end).admitted
	o.want(end, needPortInfo|needAcknowledge|needScan, class)
}

// storeSwitch does not count the fields that change in ordinary running as a change of the Fabric.
func (o *Observer) storeSwitch(end *topology.Port, info mad.SwitchInfo) {
	held := &end.Node.Switch
	raised := held.MulticastFDBTop != info.MulticastFDBTop
	held.PortStateChange, held.MulticastFDBTop = info.PortStateChange, info.MulticastFDBTop
	update(o, end, held, info)
	if raised {
		o.changed(end)
	}
}

func (o *Observer) scan(end *topology.Port, class dispatch.Class) {
	own := o.ports.Of(end)
	flagged := own.mayHaveRestarted
	own.mayHaveRestarted = false
	if flagged {
		o.flagged[end.Node] = true
	}
	for number := 1; number < len(end.Node.Ports); number++ {
		port := &end.Node.Ports[number]
		state := o.ports.Of(port)
		state.mayHaveRestarted = state.mayHaveRestarted || flagged
		// A cable that was moved and then activated again leaves no trace but its far end.
		state.verify = state.verify || !o.walk.quick && state.verified != o.walk.number
		o.want(port, needPortInfo, class)
	}
}

func (o *Observer) recordPortRead(r *reading, err error) error {
	port, info := r.port, &r.portInfo
	if err != nil {
		// The port may no longer have extended speeds, and then refuses the modifier.
		if _, refused := errors.AsType[mad.Status](err); refused && ports.IsEnd(port) && !errors.Is(err, mad.StatusBusy) {
			port.Info.CapabilityMask &^= mad.CapExtendedSpeeds
		}
		return err
	}
	switch {
	case info.State == 0 && port.Number != 0:
		return errors.New("the port gives no state")
	case ports.IsEnd(port) && r.modifier&mad.ExtendedSpeedsModifier == 0 && info.CapabilityMask.Has(mad.CapExtendedSpeeds):
		port.Info.CapabilityMask = info.CapabilityMask
		o.want(port, needPortInfo, r.class) // with the modifier that shows the extended speeds
	default:
		o.recordPort(port, info, r.class)
	}
	return nil
}

// RecordPort takes in what a port has answered to a Set of its PortInfo.
func (o *Observer) RecordPort(port *topology.Port, info *mad.PortInfo) {
	info.ClientReregister = false
	o.recordPort(port, info, dispatch.BringUp)
}

func (o *Observer) recordPort(port *topology.Port, info *mad.PortInfo, class dispatch.Class) {
	old, state := port.Info, o.ports.Of(port)
	if port.Node.IsSwitch() {
		// It tells only which way the SMP came, so a later answer from another side is no change.
		info.LocalPort = cmp.Or(old.LocalPort, info.LocalPort)
	}
	port.Info, state.read = *info, true
	if *info != old {
		o.version++
		o.setRate(port, class)
	}
	if ports.IsEnd(port) {
		end := o.ends.Of(port)
		end.complete, o.newcomers = true, o.newcomers || !end.admitted
		if old.LID.IsUnicast() && !info.LID.IsUnicast() {
			o.forgetNode(port, Restart)
		}
		o.virtual.notePort(port, old.State)
	}
	if info.State != old.State {
		o.dispatcher.Retry(port)
	}
	if port.Number != 0 {
		o.reviewLink(port, old.State, class)
	}
	if *info != old || class != dispatch.Audit {
		o.changed(port)
	}
}

func (o *Observer) setRate(port *topology.Port, class dispatch.Class) {
	info, wasFDR10 := &port.Info, port.Speed == mad.FDR10
	port.Width, port.Speed = 0, 0
	if info.State > mad.PortDown || port.Number == 0 {
		port.Width, port.Speed = info.LinkWidthActive, info.Speeds(&port.EndPort().Info).Active
	}
	if port.Speed != mad.QDR || port.Number == 0 || !mayRunFDR10(&port.Node.Info) {
		return
	}
	if wasFDR10 {
		port.Speed = mad.FDR10
	}
	o.want(port, needFDR10, max(class, dispatch.BringUp))
}

// mayRunFDR10 is true for devices from the FDR generation on. Older ones need not answer the question at all.
func mayRunFDR10(node *mad.NodeInfo) bool {
	const bull = 0x119f
	device := node.DeviceID
	return device >= 0xc738 || device >= 0x1003 && device <= 0x10ff || device >= 0xa2d2 && device <= 0xa2ff ||
		node.VendorID == bull && device>>8 == 0x1b
}

func (o *Observer) recordFDR10(port *topology.Port, active bool) {
	switch {
	case port.Speed != mad.QDR && port.Speed != mad.FDR10:
	case active:
		update(o, port, &port.Speed, mad.FDR10)
	default:
		update(o, port, &port.Speed, mad.QDR)
	}
}

// forgetNode tells the listener of each port that an end port answers for.
func (o *Observer) forgetNode(end *topology.Port, cause Cause) {
	served := ports.Served(end)
	for i := range served {
		o.dispatcher.Invalidate(&served[i])
		o.listener.Forget(&served[i], cause)
	}
	o.touchNode(end)
}

func (o *Observer) touchNode(end *topology.Port) {
	served := ports.Served(end)
	for i := range served {
		o.changed(&served[i])
		if peer := served[i].Peer; peer != nil {
			o.changed(peer)
		}
	}
}
