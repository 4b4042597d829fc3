// Package observe keeps a Fabric up to date with what the devices say of themselves and of their cables.
//
// It has no rounds. Each answer schedules the reads that follow from it, so a lost link is confirmed
// while a walk goes on, and a silent node holds up nothing but what lies behind it.
//
// A node is never taken for gone because it is silent, only because its cables were seen down. The nodes
// that are out of reach stay in the Fabric, with their cables, so that what is known of them is there when
// they return. The manager acts on the end ports that are present: within reach, and admitted by it.
package observe

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// ErrLinkDown means that the manager is cut off by its own link.
var ErrLinkDown = errors.New("the local port has no link")

// Cause says why what was known of a port no longer holds.
type Cause uint8

// The causes.
const (
	LinkDown Cause = iota // the port's link has been down, so an adapter may have rebooted
	Restart               // the switch may have rebooted
	Left                  // the node has left the subnet
	NewTerm               // this manager has become master, and knows only what it read before
	Rival                 // another master may have written to the node
)

// Listener is told what the observer learns, at once and on the loop.
type Listener interface {
	// Changed tells that a port has other attributes or another cable, or has become present or current, or ceased to be.
	Changed(*topology.Port)
	// Forget tells that a port may have lost its tables.
	Forget(*topology.Port, Cause)
	// Link tells that a cable between present ports has come or gone. The lower end comes first.
	Link(port, peer *topology.Port, change LinkChange)
}

// LinkChange is what has happened to a cable.
type LinkChange uint8

// The changes.
const (
	LinkCame     LinkChange = iota
	LinkWent                // it was seen down, or to lead elsewhere
	LinkDeparted            // it has left with its nodes, and may still be up
)

// Observer owns the Fabric. Only it changes what the Fabric holds.
type Observer struct {
	registry   *perport.Registry
	fabric     *topology.Fabric
	dispatcher *dispatch.Dispatcher
	queue      *dispatch.Queue
	readings   *dispatch.Pool[reading]
	prober     *prober
	virtual    *Virtual
	listener   Listener

	ends   *perport.Table[endState]
	ports  *perport.Table[portState]
	owners map[mad.GUID]*topology.Port // by port GUID
	claims claims
	// roster is nil from a change of what is present until it is next needed.
	roster *roster
	// unfinished holds the ports that may belong to Unfinished.
	unfinished Backlog

	walk                walk
	acknowledge         func(*topology.Node) bool
	version, membership uint64
	// newcomers is set if an end port may be waiting for Admit, and leavers if one may be waiting for Dismiss.
	newcomers, leavers bool
	newSwitches        bool // one of the newcomers is a switch
	// flagged holds the switches that have told of a change, and recabled those on which one was found.
	flagged, recabled map[*topology.Node]bool
}

type endState struct {
	way       *topology.Port // the port by which its path leaves the node before it
	reachable bool
	admitted  bool
	complete  bool   // its own attributes have been read, at some time
	visited   uint32 // the latest walk that has come to it
}

// New returns an observer of the empty Fabric of registry.
func New(registry *perport.Registry, dispatcher *dispatch.Dispatcher, listener Listener) *Observer {
	o := &Observer{
		registry: registry, fabric: registry.Fabric, dispatcher: dispatcher, listener: listener,
		ends: perport.Ends[endState](registry), ports: perport.Ports[portState](registry),
		owners: map[mad.GUID]*topology.Port{}, claims: newClaims(), walk: walk{number: 1},
		flagged: map[*topology.Node]bool{}, recabled: map[*topology.Node]bool{},
	}
	o.queue, o.readings = dispatcher.NewQueue(o, nil), dispatch.NewPool(o.finish)
	o.prober = newProber(registry, dispatcher, o.takeSighting, o.probeFailed)
	o.virtual = newVirtual(registry, dispatcher, virtualHooks{
		reachable:  func(end *topology.Port) bool { return o.ends.Of(end).reachable },
		isPhysical: func(guid mad.GUID) bool { return o.owners[guid] != nil },
		changed:    o.virtualChanged,
	})
	return o
}

// Virtual returns the part that reads virtual ports.
func (o *Observer) Virtual() *Virtual { return o.virtual }

func (o *Observer) virtualChanged(end *topology.Port, differs, others bool) {
	if differs {
		o.version++
	}
	if others {
		o.membership++
	}
	o.changed(end)
}

func (o *Observer) changed(port *topology.Port) {
	o.unfinished.Add(port)
	o.listener.Changed(port)
}

// SetLocal starts the Fabric with the node that the manager runs on.
func (o *Observer) SetLocal(info mad.NodeInfo) error {
	if info.NodeType == mad.NodeSwitch {
		info.LocalPort = 0
	} else if err := checkNodeInfo(&info); err != nil {
		return err
	}
	node, err := o.fabric.Add(info, "")
	if err != nil {
		return err
	}
	local := &node.Ports[info.LocalPort]
	local.GUID, o.fabric.Local, o.owners[info.PortGUID] = info.PortGUID, local, local
	o.ends.Of(local).reachable, o.newcomers = true, true
	return nil
}

// Local returns the manager's port, or nil before SetLocal.
func (o *Observer) Local() *topology.Port { return o.fabric.Local }

// Fabric returns the live fabric, which also holds nodes that are not present. Only the loop may read it.
func (o *Observer) Fabric() *topology.Fabric { return o.fabric }

// Find returns the port at a place, if it is present.
func (o *Observer) Find(place status.Place) *topology.Port {
	if port := place.In(o.fabric); port != nil && o.Present(port) {
		return port
	}
	return nil
}

// Remembered returns the port at a place as it was last read, whether or not it is present, or nil.
func (o *Observer) Remembered(place status.Place) *topology.Port { return place.In(o.fabric) }

// IsOnlyWayIn reports whether the manager can reach a switch by no other cable than that in one of its ports.
func (o *Observer) IsOnlyWayIn(port *topology.Port) bool {
	return port.Peer != nil && o.ends.Of(port).way == port.Peer && !isReachedWithout(o.fabric, port)
}

// ByGUID returns the present end port with a port GUID, or nil.
func (o *Observer) ByGUID(guid mad.GUID) *topology.Port {
	if end := o.owners[guid]; end != nil && o.Present(end) {
		return end
	}
	return nil
}

// Queue returns the queue of the reads. Whoever writes PortInfo or SwitchInfo must not overlap with it.
func (o *Observer) Queue() *dispatch.Queue { return o.queue }

// Version grows whenever the Fabric changes.
func (o *Observer) Version() uint64 { return o.version }

// Membership grows whenever an end port is admitted, or has come within reach or gone out of it.
func (o *Observer) Membership() uint64 { return o.membership }

// Idle reports whether there is nothing to read in a class or a more urgent one.
func (o *Observer) Idle(class dispatch.Class) bool {
	return o.queue.Idle(class) && o.prober.idle(class) && o.virtual.queue.Idle(class)
}

// Present reports whether the manager acts on a port.
func (o *Observer) Present(port *topology.Port) bool {
	end := o.ends.Of(port)
	return end.reachable && end.admitted
}

// Current reports whether a port is present, and there is no reason to doubt its attributes and its cable.
func (o *Observer) Current(port *topology.Port) bool {
	state := o.ports.Of(port)
	return o.Present(port) && state.read && !state.awaits(needIdentity|needPortInfo, dispatch.BringUp) && !state.cableInDoubt
}

// Read reports whether a port's PortInfo has been read since it was last doubted.
func (o *Observer) Read(port *topology.Port) bool { return o.ports.Of(port).read }

// Blind reports whether a switch port has a link, or may have one, to a node that is not present.
func (o *Observer) Blind(port *topology.Port) bool {
	unknown := port.Peer == nil || !o.Present(port.Peer)
	return !ports.IsEnd(port) && unknown && port.Info.State != mad.PortDown
}

// Ends yields the end ports that are present.
func (o *Observer) Ends() iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) { o.yieldPresent(o.currentRoster().ends, yield) }
}

// Switches yields port 0 of each switch that is present.
func (o *Observer) Switches() iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) { o.yieldPresent(o.currentRoster().switches, yield) }
}

// yieldPresent passes over the ports that leave while the others are being yielded.
func (o *Observer) yieldPresent(ends []*topology.Port, yield func(*topology.Port) bool) {
	listed := o.roster
	for _, end := range ends {
		if (o.roster == listed || o.Present(end)) && !yield(end) {
			return
		}
	}
}

func (o *Observer) currentRoster() *roster {
	if o.roster != nil {
		return o.roster
	}
	o.roster = &roster{ends: make([]*topology.Port, 0, len(o.fabric.Nodes()))}
	for end := range o.fabric.EndPorts() {
		if !o.Present(end) {
			continue
		}
		o.roster.ends = append(o.roster.ends, end)
		if end.Node.IsSwitch() {
			o.roster.switches = append(o.roster.switches, end)
		}
	}
	return o.roster
}

// Ports yields all ports that are present.
func (o *Observer) Ports() iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) {
		for end := range o.Ends() {
			served := ports.Served(end)
			for i := range served {
				if !yield(&served[i]) {
					return
				}
			}
		}
	}
}

// Drain empties a backlog, and yields those of its ports that are present.
func (o *Observer) Drain(backlog *Backlog) iter.Seq[*topology.Port] {
	listed, all := backlog.take()
	if all {
		return o.Ports()
	}
	return slices.Values(slices.DeleteFunc(listed, func(port *topology.Port) bool { return !o.registry.Holds(port.Node) || !o.Present(port) }))
}

// Unfinished returns the present ports that are blind, or have a link which is not Active.
func (o *Observer) Unfinished() (unfinished []*topology.Port) {
	for port := range o.Drain(&o.unfinished) {
		if o.Blind(port) || ports.HasLink(port) && port.Info.State != mad.PortActive {
			unfinished = append(unfinished, port)
			o.unfinished.Add(port)
		}
	}
	return unfinished
}

// Known yields all ports of the Fabric, present or not.
func (o *Observer) Known() iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) {
		for _, node := range o.fabric.Nodes() {
			for i := range node.Ports {
				if port := node.Port(mad.PortNumber(i)); port != nil && !yield(port) {
					return
				}
			}
		}
	}
}

// Copy returns what is present, as a Fabric that shares nothing with the observer's.
func (o *Observer) Copy() *topology.Fabric {
	copied, originals := o.fabric.Clone(), o.fabric.Nodes()
	absent := map[*topology.Node]bool{}
	for i, node := range copied.Nodes() {
		if !o.clearAbsentPorts(node, originals[i]) {
			absent[node] = true
		}
	}
	if len(absent) > 0 {
		copied.RemoveFunc(func(node *topology.Node) bool { return absent[node] })
	}
	return copied
}

// clearAbsentPorts blanks the ports of an adapter's copy that are not present, and reports whether the node has any that is.
func (o *Observer) clearAbsentPorts(copied, original *topology.Node) (present bool) {
	if original.IsSwitch() {
		return o.Present(&original.Ports[0])
	}
	for number := 1; number < len(original.Ports); number++ {
		if port := &copied.Ports[number]; o.Present(&original.Ports[number]) {
			present = true
		} else {
			port.Disconnect()
			*port = topology.Port{Node: copied, Number: port.Number, GUID: port.GUID}
		}
	}
	return present
}

// Update brings the attributes of an earlier Copy up to date, and leaves its cables and its addresses as they are.
func (o *Observer) Update(copied *topology.Fabric) {
	for _, node := range copied.Nodes() {
		original := o.fabric.Node(node.GUID())
		if original == nil || len(original.Ports) != len(node.Ports) {
			continue
		}
		node.Info, node.Description, node.Switch = original.Info, original.Description, original.Switch
		for i := range node.Ports {
			port, from := &node.Ports[i], &original.Ports[i]
			if o.Present(from) && (port.Peer == nil || from.Peer != nil) {
				lid, lmc := port.Info.LID, port.Info.LMC
				port.Info, port.Width, port.Speed, port.Path = from.Info, from.Width, from.Speed, from.Path
				port.Info.LID, port.Info.LMC, port.Virtual = lid, lmc, updatedVirtual(port.Virtual, from.Virtual)
			}
		}
	}
}

// Locate returns the port in a Copy at which to report a problem of port: the same, or the last one on the way to it.
func (o *Observer) Locate(port *topology.Port, copied *topology.Fabric) *topology.Port {
	for port != nil && o.registry.Holds(port.Node) {
		if twin := status.PlaceOf(port).In(copied); twin != nil && o.Present(port) {
			return twin
		}
		port = o.ends.Of(port).way
	}
	return nil
}

// Reach returns an error if the manager can see no further than its own port.
func (o *Observer) Reach() error {
	local := o.fabric.Local
	if _, cause := o.dispatcher.Trouble(local, mad.AttrNodeInfo, mad.AttrPortInfo); cause != nil && (o.dispatcher.Silent(local) || !o.ports.Of(local).read) {
		return fmt.Errorf("reading the local port: %w", cause)
	}
	switch {
	case local.Node.IsSwitch():
		return nil
	case local.Info.State == mad.PortDown:
		return ErrLinkDown
	case local.Peer != nil && o.ends.Of(local.Peer).complete && !o.dispatcher.Silent(local.Peer):
		return nil
	}
	err := errors.New("the node at the far end of the local cable cannot be read")
	for port, cause := range o.dispatcher.Troubles() {
		if port == local || local.Peer != nil && port == local.Peer.EndPort() {
			return fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}

// Report names the links whose far end is not part of the subnet although no SMP to it has failed.
func (o *Observer) Report(report *status.Report) {
	for port, seen := range o.claims.byExit {
		if o.Present(port) && port.Peer == nil {
			report.Fail(port, o.explain(seen))
		}
	}
}

// TakeUnexplained reports whether a switch has told of a change, since the last call, of which no trace was found.
// A link has then come and gone unseen.
func (o *Observer) TakeUnexplained() (unexplained bool) {
	for node := range o.flagged {
		unexplained = unexplained || !o.recabled[node]
	}
	clear(o.flagged)
	clear(o.recabled)
	return unexplained
}
