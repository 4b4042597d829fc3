package observe

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

const (
	// maxNodes ends a walk through devices that keep making up GUIDs.
	maxNodes = 2 * int(mad.MaxUnicastLID)
	// minRemembered is how many absent nodes are kept in a small fabric. A large one keeps as many as are present.
	minRemembered = 4096
)

// reviewLink acts on a port's fresh state. A link whose state has fallen has been down, and may now lead elsewhere.
func (o *Observer) reviewLink(port *topology.Port, was mad.PortState, class dispatch.Class) {
	state, now := o.ports.Of(port), port.Info.State
	suspect := state.mayHaveRestarted && now == mad.PortInit
	verify := state.verify
	state.mayHaveRestarted, state.verify = false, false
	if now == mad.PortDown || now < was || suspect {
		o.claims.remove(port)
		o.prober.cancel(port)
		state.cableInDoubt = false
	}
	if now != was && min(now, was) <= mad.PortDown || suspect {
		o.recabled[port.Node] = true
	}
	if now == mad.PortDown || now < was {
		o.unplug(port)
	}
	switch peer := port.Peer; {
	case now == mad.PortDown || !o.canProbe(port):
	case peer == nil:
		if o.claims.byExit[port] == nil {
			o.prober.want(port, o.claims.claimant(port), dispatch.BringUp)
		}
	case suspect && was == mad.PortInit:
		o.doubtCable(port)
	case state.cableInDoubt:
		o.prober.want(port, peer, dispatch.BringUp)
	case verify && state.verified != o.walk.number:
		state.verified, o.ports.Of(peer).verified = o.walk.number, o.walk.number
		// The walk checks the cables that it takes by asking the far end who it is.
		if o.ends.Of(peer).way != port && o.ends.Of(port).way != peer && !o.dispatcher.Silent(peer) {
			o.prober.want(port, peer, class)
		}
	}
	o.follow(port)
}

func (o *Observer) canProbe(port *topology.Port) bool {
	return o.ends.Of(port).reachable && (port.Node.IsSwitch() || port == o.fabric.Local)
}

// doubtCable is for a link that is still in Init, and may have been down since it was last read.
func (o *Observer) doubtCable(port *topology.Port) {
	peer := port.Peer
	o.ports.Of(port).cableInDoubt = true
	o.prober.want(port, peer, dispatch.BringUp)
	o.want(peer, needPortInfo, dispatch.BringUp)
	for _, side := range [...]*topology.Port{port, peer} {
		o.dispatcher.Invalidate(side)
		o.listener.Forget(side, LinkDown)
	}
	if peer.Node.IsSwitch() {
		o.want(peer.EndPort(), needPortInfo, dispatch.BringUp) // a switch that has rebooted has lost its LID
	}
}

// probeFailed reports whether the probe is to be repeated.
func (o *Observer) probeFailed(port *topology.Port, class dispatch.Class) bool {
	if o.ports.Of(port).cableInDoubt {
		o.unplug(port)
	}
	// A link that has gone down since its port was read is no problem.
	if !o.dispatcher.HopelessBeyond(port) {
		o.want(port, needPortInfo, class)
	}
	return port.Peer == nil
}

// takeSighting acts on what has answered at the far end of a port's cable.
func (o *Observer) takeSighting(port *topology.Port, info *mad.NodeInfo) {
	far := o.farPort(info)
	if far != nil && far == port.Peer && far.EndPort().GUID == info.PortGUID {
		o.ports.Of(port).cableInDoubt = false
		o.changed(port)
		return
	}
	if port.Peer != nil {
		o.unplug(port)
	}
	if !o.ends.Of(port).reachable {
		return
	}
	seen := &sighting{info: *info, far: far}
	o.claims.add(port, seen)
	if !o.join(port, seen) && seen.far != nil {
		o.askToConfirm(seen.far)
	}
}

// farPort returns the known port that info claims to come from, or nil.
func (o *Observer) farPort(info *mad.NodeInfo) *topology.Port {
	node := o.fabric.Node(info.NodeGUID)
	if node == nil || !isNode(info, node) {
		return nil
	}
	return &node.Ports[info.LocalPort]
}

// join turns a sighting into a cable if that is safe, and reports whether it did.
func (o *Observer) join(port *topology.Port, seen *sighting) bool {
	far := seen.far
	switch {
	case far != nil && o.ends.Of(far).reachable:
		return o.joinKnown(port, far)
	case !o.freePortGUID(port, seen):
		return false
	case far == nil:
		far = o.add(&seen.info)
	}
	if far != nil {
		o.enter(port, far, seen.info.PortGUID)
	}
	return far != nil
}

func (o *Observer) joinKnown(port, far *topology.Port) bool {
	// Only a probe from each end shows that this is the known node, and not another with its GUID.
	if back := o.claims.byExit[far]; back != nil && back.far == port {
		o.connect(port, far)
		if o.isShortcut(port, far) || o.isShortcut(far, port) {
			o.findPaths()
		}
		return true
	}
	// Of two adapters with one GUID, the one that is in use stays.
	if front := far.Peer; !far.Node.IsSwitch() && far != o.fabric.Local && front != nil && front.Info.State < port.Info.State && o.ports.Of(front).read {
		o.unplug(front)
		o.want(front, needPortInfo, dispatch.BringUp)
		return port.Peer != nil
	}
	return false
}

func (o *Observer) isShortcut(exit, far *topology.Port) bool {
	return exit.EndPort().Path.Len()+1 < far.EndPort().Path.Len() || o.dispatcher.Silent(far)
}

// askToConfirm has a cable looked at from its other end. An adapter cannot be asked, but may have been moved from its old place.
func (o *Observer) askToConfirm(far *topology.Port) {
	if !o.canProbe(far) {
		far = far.Peer
	}
	if far == nil || o.claims.byExit[far] != nil {
		return
	}
	state := o.ports.Of(far)
	if far.Peer == nil && state.read && far.Info.State > mad.PortDown {
		o.prober.want(far, o.claims.claimant(far), dispatch.BringUp)
		return
	}
	if far.Peer != nil {
		state.verify, state.verified = true, 0
		o.prober.want(far, far.Peer, dispatch.BringUp)
	}
	// A switch that has not been read yet must come to its ports in its own order.
	if state.read || o.ends.Of(far).admitted {
		o.want(far, needPortInfo, dispatch.BringUp)
	}
}

// freePortGUID reports whether a newcomer may have its port GUID. It never displaces a port that is present.
func (o *Observer) freePortGUID(port *topology.Port, seen *sighting) bool {
	owner := o.owners[seen.info.PortGUID]
	if owner == nil || !o.ends.Of(owner).reachable {
		return true
	}
	front := owner.Peer
	if owner.Node.IsSwitch() || owner == o.fabric.Local || o.ends.Of(owner).admitted ||
		seen.info.NodeType != mad.NodeSwitch && front.Info.State >= port.Info.State {
		return false
	}
	o.unplug(front)
	o.want(front, needPortInfo, dispatch.BringUp)
	return port.Peer == nil
}

// add adds a node, in place of an absent one of another shape if need be. It returns the port that has answered, or nil.
func (o *Observer) add(info *mad.NodeInfo) *topology.Port {
	if old := o.fabric.Node(info.NodeGUID); old != nil && o.isAbsent(old) {
		o.remove(func(node *topology.Node) bool { return node == old })
	}
	if len(o.fabric.Nodes()) >= maxNodes {
		return nil
	}
	node, err := o.fabric.Add(*info, "")
	if err != nil {
		return nil
	}
	return &node.Ports[info.LocalPort]
}

func (o *Observer) explain(seen *sighting) error {
	known, owner := o.fabric.Node(seen.info.NodeGUID), o.owners[seen.info.PortGUID]
	switch {
	case seen.far != nil && o.dispatcher.Silent(seen.far):
		return fmt.Errorf("the cable to %v could not be confirmed from there", seen.far)
	case owner != nil && owner.Node != known:
		return fmt.Errorf("%w: the node here has the port GUID %v of %v", topology.ErrDuplicateGUID, owner.GUID, owner)
	case known != nil:
		return fmt.Errorf("%w: the node here is not the %v found elsewhere", topology.ErrDuplicateGUID, known)
	}
	return fmt.Errorf("there are more than %d nodes, which no subnet can address", maxNodes)
}

// enter makes a cable the way to a node that was out of reach. What is still cabled to that comes back with it.
func (o *Observer) enter(port, far *topology.Port, guid mad.GUID) {
	end := far.EndPort()
	state := o.ends.Of(end)
	if end.GUID != guid && state.admitted {
		o.dismiss(end)
	}
	end.GUID, o.owners[guid] = guid, end
	o.ports.Of(far).read = false
	far.Info.State = min(far.Info.State, mad.PortInit)
	// A switch can have cables before it has been read in full.
	cabled := slices.ContainsFunc(end.Node.Ports, func(other topology.Port) bool { return other.Peer != nil })
	o.connect(port, far)
	known := state.complete
	if (known || cabled) && end.Node.IsSwitch() {
		o.findPaths()
	} else {
		state.way, end.Path = port, port.EndPort().Path.Then(port.Number)
		o.reach(end)
	}
	if known {
		o.forgetNode(end, Restart)
	}
	o.visit(end, dispatch.BringUp)
	if end.Node.IsSwitch() {
		o.want(end, needScan, dispatch.BringUp)
	}
	if !known {
		o.ports.Of(end).needs[dispatch.BringUp] &^= needIdentity // it has just said who it is
	}
}

func (o *Observer) connect(a, b *topology.Port) {
	for _, side := range [...]*topology.Port{a, b} {
		o.claims.remove(side)
		o.prober.cancel(side)
		o.unplug(side)
		o.ports.Of(side).verified = o.walk.number
		o.recabled[side.Node] = true
	}
	a.Connect(b)
	o.version++
	o.prober.patterns.learnCable(a)
	o.announce(a, LinkCame)
	o.changed(a)
	o.changed(b)
}

// announce tells the listener of a cable between admitted ports, once for each change.
func (o *Observer) announce(port *topology.Port, change LinkChange) {
	peer := port.Peer
	if status.CableOf(port, peer) != status.PlaceOf(port) {
		port, peer = peer, port
	}
	state, came := o.ports.Of(port), change == LinkCame
	if state.announced != came && (!came || o.ends.Of(port).admitted && o.ends.Of(peer).admitted) {
		state.announced, o.ports.Of(peer).announced = came, came
		o.listener.Link(port, peer, change)
	}
}

// unplug forgets a cable. The far end has changed too, so it is read if it is still within reach.
func (o *Observer) unplug(port *topology.Port) {
	peer := port.Peer
	if peer == nil {
		return
	}
	o.announce(port, LinkWent)
	wasInUse := max(port.Info.State, peer.Info.State) >= mad.PortArmed
	port.Disconnect()
	o.version++
	peer.Info.State = min(peer.Info.State, mad.PortInit)
	o.ports.Of(peer).read = false
	for _, side := range [...]*topology.Port{port, peer} {
		o.ports.Of(side).cableInDoubt, o.recabled[side.Node] = false, true
		o.dispatcher.Invalidate(side)
		o.listener.Forget(side, LinkDown)
	}
	o.prober.cancel(peer)
	o.cutWay(port, peer.EndPort())
	o.cutWay(peer, port.EndPort())
	if wasInUse {
		o.suspectRestart(port.EndPort())
		o.suspectRestart(peer.EndPort())
	}
	o.want(peer, needPortInfo, o.urgency(peer))
	if peer.Node.IsSwitch() {
		o.want(peer.EndPort(), needSwitchInfo, o.urgency(peer))
	}
	o.changed(port)
	o.changed(peer)
	o.reconsider(port)
	o.reconsider(peer)
}

// suspectRestart takes a switch that has no Active link left for one that has rebooted. Its LID and its
// LinearFDBTop need not show that, since a Set that was repeated across the reboot gives them back.
func (o *Observer) suspectRestart(end *topology.Port) {
	if !end.Node.IsSwitch() || !o.Present(end) {
		return
	}
	for port := range end.Node.Links() {
		if ports.IsActive(port) {
			return
		}
	}
	o.forgetNode(end, Restart)
}

// reconsider joins a cable that was seen to lead to far, when far has lost its old one.
func (o *Observer) reconsider(far *topology.Port) {
	if port := o.claims.claimant(far); port != nil && o.ends.Of(port).reachable {
		o.join(port, o.claims.byExit[port])
	}
}

// cutWay notes that exit no longer leads to end. Most cables are on no path, and only a switch can have another.
func (o *Observer) cutWay(exit, end *topology.Port) {
	switch {
	case o.ends.Of(end).way != exit:
	case end.Node.IsSwitch():
		o.findPaths()
	default:
		o.lose(end)
	}
}

// Silenced is called when a node has stopped answering or answers again. Paths keep off a silent switch where they can.
func (o *Observer) Silenced(end *topology.Port) {
	if end.Node.IsSwitch() {
		o.findPaths()
	}
	o.touchNode(end)
}

// findPaths gives each end port that cables lead to a shortest path.
func (o *Observer) findPaths() {
	ways := shortestWays(o.fabric, o.dispatcher.Silent)
	found := make([]bool, len(o.fabric.Nodes()))
	found[o.fabric.Local.Node.Index()] = true
	var regained []*topology.Port
	for _, exit := range ways {
		end, from := exit.Peer.EndPort(), exit.EndPort().Path
		state := o.ends.Of(end)
		found[end.Node.Index()], state.way = true, exit
		if !extends(end.Path, from, exit.Number) {
			end.Path = from.Then(exit.Number)
		}
		if !state.reachable {
			regained = append(regained, end)
		}
	}
	for _, node := range o.fabric.Nodes() {
		for i := range endsOf(node) {
			end := &endsOf(node)[i]
			cabled := node.IsSwitch() || end.Peer != nil && found[end.Peer.Node.Index()]
			if end != o.fabric.Local && o.ends.Of(end).reachable && (!found[node.Index()] || !cabled) {
				o.lose(end)
			}
		}
	}
	for _, end := range regained {
		o.reach(end)
	}
	o.dispatcher.Reroute(o.isUsable)
	// A walk goes on to the nodes that now lie behind a switch which it has passed.
	for _, exit := range ways {
		passed := o.ends.Of(exit).visited == o.walk.number && !o.ports.Of(exit.EndPort()).awaits(needScan|needSpread, dispatch.Audit)
		if passed && !o.ports.Of(exit).awaits(needPortInfo, dispatch.Audit) {
			o.follow(exit)
		}
	}
}

// isUsable reports whether a path still has all its cables, and crosses no silent switch.
func (o *Observer) isUsable(path mad.Path) bool {
	at := o.fabric.Local
	for hop := range path.Len() {
		exit := at.Node.Port(path.Port(hop))
		if exit == nil || exit.Peer == nil || hop > 0 && o.dispatcher.Silent(exit) {
			return false
		}
		at = exit.Peer
	}
	return true
}

func (o *Observer) reach(end *topology.Port) {
	state := o.ends.Of(end)
	state.reachable, o.owners[end.GUID] = true, end
	o.membership++
	if !state.admitted {
		o.newcomers, o.newSwitches = true, o.newSwitches || end.Node.IsSwitch()
		return
	}
	o.roster = nil
	// It was out of reach for a moment only, and its traps may have been lost meanwhile.
	served := ports.Served(end)
	for i := range served {
		for class, steps := range o.ports.Of(&served[i]).needs {
			if steps != 0 {
				o.queue.Wake(&served[i], dispatch.Class(class))
			}
		}
	}
	if o.virtual.isDue(end) {
		o.virtual.queue.Wake(end, dispatch.BringUp)
	}
	if end.Node.IsSwitch() {
		o.want(end, needSwitchInfo, dispatch.BringUp)
	}
	o.touchNode(end)
}

func (o *Observer) lose(end *topology.Port) {
	state := o.ends.Of(end)
	state.reachable, state.way = false, nil
	o.membership++
	if state.admitted {
		o.leavers, o.roster = true, nil
	}
	o.dispatcher.Drop(end)
	served := ports.Served(end)
	for i := range served {
		port := &served[i]
		o.claims.remove(port)
		if o.prober.cancel(port) {
			o.want(port, needPortInfo, dispatch.BringUp)
		}
	}
	if state.admitted {
		o.touchNode(end)
	} else {
		state.visited = 0
	}
}

// HasNewcomers reports whether end ports may be waiting for Admit.
func (o *Observer) HasNewcomers() bool { return o.newcomers }

// HasStragglers reports whether hosts that can send may be missing from what is present:
// behind a switch that waits for Admit, or out of reach and not dismissed yet.
func (o *Observer) HasStragglers() bool { return o.leavers || o.newSwitches }

// Admit makes the end ports present that have been found and read, and reports whether there were any.
// It is best called when the observer is idle, since their addresses depend on what else is there.
func (o *Observer) Admit() bool {
	var admitted []*topology.Port
	o.newcomers, o.newSwitches = false, false
	for end := range o.fabric.EndPorts() {
		state := o.ends.Of(end)
		if !state.reachable || state.admitted || !state.complete || state.way != nil && !o.ends.Of(state.way).complete {
			continue
		}
		state.admitted, o.roster = true, nil
		admitted = append(admitted, end)
	}
	for _, end := range admitted {
		o.version++
		o.membership++
		o.virtual.admit(end)
		o.announceAll(end, LinkCame)
		o.touchNode(end)
	}
	return len(admitted) > 0
}

// Dismiss takes the end ports that are out of reach for gone, and reports whether there were any.
func (o *Observer) Dismiss() (dismissed bool) {
	if !o.leavers {
		return false
	}
	o.leavers = false
	absent := 0
	for _, node := range o.fabric.Nodes() {
		for i := range endsOf(node) {
			if end := &endsOf(node)[i]; o.ends.Of(end).admitted && !o.ends.Of(end).reachable {
				o.dismiss(end)
				dismissed = true
			}
		}
		if o.isAbsent(node) {
			absent++
		}
	}
	if absent > max(minRemembered, len(o.fabric.Nodes())/2) {
		o.remove(o.isAbsent)
	}
	return dismissed
}

func (o *Observer) dismiss(end *topology.Port) {
	state := o.ends.Of(end)
	state.admitted, state.visited, o.roster = false, 0, nil
	o.version++
	o.announceAll(end, LinkDeparted)
	served := ports.Served(end)
	for i := range served {
		port := o.ports.Of(&served[i])
		port.read, port.verified = false, 0
	}
	o.forgetNode(end, Left)
}

func (o *Observer) announceAll(end *topology.Port, change LinkChange) {
	served := ports.Served(end)
	for i := range served {
		if served[i].Peer != nil {
			o.announce(&served[i], change)
		}
	}
}

func (o *Observer) isAbsent(node *topology.Node) bool {
	for i := range endsOf(node) {
		if state := o.ends.Of(&endsOf(node)[i]); state.reachable || state.admitted {
			return false
		}
	}
	return true
}

func (o *Observer) remove(remove func(*topology.Node) bool) {
	o.registry.Remove(remove)
	for guid, owner := range o.owners {
		if !o.registry.Holds(owner.Node) {
			delete(o.owners, guid)
		}
	}
	for port, seen := range o.claims.byExit {
		if seen.far != nil && !o.registry.Holds(seen.far.Node) {
			o.claims.add(port, &sighting{info: seen.info})
		}
	}
}
