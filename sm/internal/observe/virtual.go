package observe

import (
	"errors"
	"reflect"
	"slices"

	"github.com/ibkit/ibkit/internal/vports"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/topology"
)

// Virtual keeps [topology.Port.Virtual] up to date, at the adapters that announce virtual ports and whose links are Active.
type Virtual struct {
	dispatcher *dispatch.Dispatcher
	registry   *perport.Registry
	queue      *dispatch.Queue
	hooks      virtualHooks
	readings   map[*topology.Port]*virtualReading
	// read holds the ports that have been read since all knowledge was last doubted.
	// awaited holds those of whose reading the listener is told even if it shows nothing new.
	read, awaited map[*topology.Port]bool
	// owners holds the physical port of each virtual port's GUID, and contested those that have a duplicate.
	owners    map[mad.GUID]*topology.Port
	contested map[*topology.Port]bool
	version   uint64
}

// virtualHooks is what [Virtual] needs of the observer.
type virtualHooks struct {
	reachable  func(*topology.Port) bool
	isPhysical func(mad.GUID) bool
	// changed is told whether the port differs, and whether it has other virtual ports.
	changed func(end *topology.Port, differs, others bool)
}

// virtualReading is a reading that is due. Each step runs it again from its start with the answers so far, until it asks for more.
type virtualReading struct {
	answers []virtualAnswer
	quick   bool
	// next is the reading that was asked for while this one was under way.
	next *virtualReading
}

type virtualAnswer struct {
	data    []byte
	refusal error
}

var errNotAsked = errors.New("the port has yet to be asked")

func newVirtual(registry *perport.Registry, dispatcher *dispatch.Dispatcher, hooks virtualHooks) *Virtual {
	v := &Virtual{
		registry: registry, dispatcher: dispatcher, hooks: hooks, readings: map[*topology.Port]*virtualReading{}, read: map[*topology.Port]bool{},
		awaited: map[*topology.Port]bool{}, owners: map[mad.GUID]*topology.Port{}, contested: map[*topology.Port]bool{},
	}
	v.queue = dispatcher.NewQueue(v, nil)
	return v
}

// Queue returns the queue of the reads. Whoever writes to virtual ports must not overlap with it.
func (v *Virtual) Queue() *dispatch.Queue { return v.queue }

// Version grows whenever a virtual port comes or goes.
func (v *Virtual) Version() uint64 { return v.version }

func (v *Virtual) isDue(end *topology.Port) bool { return v.readings[end] != nil }

// Await reports whether an end port's virtual ports are about to be read. If they are, the listener is told when they have been.
func (v *Virtual) Await(end *topology.Port) bool {
	if v.isDue(end) {
		v.awaited[end] = true
	}
	return v.isDue(end)
}

// Unread reports whether an end port may have any virtual ports, and has not told yet.
func (v *Virtual) Unread(end *topology.Port) bool { return v.isDue(end) && !v.read[end] }

// Hidden is [Virtual.Unread], and also true of an adapter that cannot tell before its link is Active.
func (v *Virtual) Hidden(end *topology.Port) bool {
	return v.Unread(end) || end.Info.State != mad.PortActive && vports.Announced(end)
}

// Unknown reports whether an end port is [Virtual.Unread], and is expected to tell soon.
func (v *Virtual) Unknown(end *topology.Port) bool { return !v.read[end] && v.isComing(end) }

func (v *Virtual) isComing(end *topology.Port) bool {
	return v.isDue(end) && !v.dispatcher.Hopeless(end,
		mad.AttrVirtualizationInfo, mad.AttrVPortStateTable, mad.AttrVPortInfo, mad.AttrVNodeInfo, mad.AttrVPortPKeyTable)
}

// Owner returns the physical port of the virtual port with a GUID, or nil.
func (v *Virtual) Owner(guid mad.GUID) *topology.Port {
	if end := v.owners[guid]; end != nil && v.isReachable(end) {
		return end
	}
	return nil
}

func (v *Virtual) isReachable(end *topology.Port) bool {
	return v.registry.Holds(end.Node) && v.hooks.reachable(end)
}

// Reread reads an end port's virtual ports again. quick passes over those that are still Active.
func (v *Virtual) Reread(end *topology.Port, class dispatch.Class, quick bool) {
	if end.Info.State != mad.PortActive || !vports.Announced(end) {
		return
	}
	r := v.readings[end]
	if r == nil {
		v.readings[end] = &virtualReading{quick: quick && v.read[end]}
	} else if r.next == nil {
		r.next = &virtualReading{quick: quick}
	} else {
		r.next.quick = r.next.quick && quick
	}
	v.queue.Wake(end, class)
}

// RereadAll is for traps that have been lost.
func (v *Virtual) RereadAll() {
	for end := range v.read {
		if v.isReachable(end) && end.Virtual != nil && end.Virtual.Info.Enabled {
			v.Reread(end, dispatch.BringUp, true)
		}
	}
}

// notePort follows a new PortInfo of an end port. Virtual ports go down with their link.
func (v *Virtual) notePort(end *topology.Port, was mad.PortState) {
	switch {
	case end.Info.State == mad.PortActive && vports.Announced(end):
		if was != mad.PortActive {
			v.Reread(end, dispatch.BringUp, false)
		}
	case end.Virtual != nil || v.isDue(end):
		delete(v.readings, end)
		delete(v.read, end)
		v.record(end, nil)
	}
}

// admit follows a physical port that has joined the subnet, and whose GUID no virtual port may have.
func (v *Virtual) admit(end *topology.Port) {
	if other := v.Owner(end.GUID); other != nil {
		v.record(other, other.Virtual)
	}
	if end.Virtual != nil {
		v.record(end, end.Virtual)
	}
}

// Next implements [dispatch.Source].
func (v *Virtual) Next(end *topology.Port, _ dispatch.Class) (job dispatch.Job, due bool) {
	for r := v.readings[end]; r != nil && v.hooks.reachable(end); r = v.readings[end] {
		if len(r.answers) == 0 && r.next != nil {
			r.quick, r.next = r.quick && r.next.quick, nil
		}
		asked := 0
		result, err := vports.Read(vports.Request{GUID: end.GUID, Previous: end.Virtual, Quick: r.quick, Get: func(modifier uint32, into mad.Attribute) error {
			if asked == len(r.answers) {
				job = r.get(modifier, into)
				return errNotAsked
			}
			asked++
			return r.answers[asked-1].giveTo(into)
		}})
		if err != nil {
			return job, true
		}
		v.read[end], v.awaited[end] = true, v.awaited[end] || !v.read[end]
		delete(v.readings, end)
		if r.next != nil {
			v.readings[end] = r.next
		}
		v.record(end, result)
	}
	return job, false
}

func (r *virtualReading) get(modifier uint32, into mad.Attribute) dispatch.Job {
	step := len(r.answers)
	return dispatch.Job{Attribute: into, Modifier: modifier, Optional: true, Done: func(err error) error {
		if status, refused := errors.AsType[mad.Status](err); err != nil && (!refused || status == mad.StatusBusy) {
			return err
		}
		if step == len(r.answers) {
			r.answers = append(r.answers, virtualAnswer{into.Append(nil), err})
		}
		return nil
	}}
}

func (a *virtualAnswer) giveTo(into mad.Attribute) error {
	if a.refusal != nil {
		return a.refusal
	}
	return into.Decode(a.data)
}

// RecordPort takes in what a virtual port has answered to a Set. It may have become another pod's meanwhile.
func (v *Virtual) RecordPort(end *topology.Port, index mad.VPortIndex, info *mad.VPortInfo) {
	if was := end.Virtual.Port(index); was == nil || was.Info.GUID != info.GUID || was.Info.LIDRequired != info.LIDRequired || info.State <= mad.PortDown {
		v.Reread(end, dispatch.Policy, true)
		return
	}
	next := copyOf(end.Virtual)
	next.Port(index).Info = *info
	v.record(end, next)
}

func copyOf(original *topology.Virtualization) *topology.Virtualization {
	copied := new(*original)
	copied.Ports = slices.Clone(original.Ports)
	return copied
}

// record replaces an end port's virtual ports, and decides which of them are duplicates.
func (v *Virtual) record(end *topology.Port, next *topology.Virtualization) {
	old := end.Virtual
	for port := range end.VirtualPorts() {
		if v.owners[port.Info.GUID] == end {
			delete(v.owners, port.Info.GUID)
		}
	}
	var displaced []*topology.Port
	delete(v.contested, end)
	if next != nil {
		next = copyOf(next)
		next.Info.StateChanged, next.Info.ClientReregister = false, false
		displaced = v.claimAll(end, next.Ports)
	}
	differs, others := !reflect.DeepEqual(old, next), !sameVirtualPorts(old, next)
	if differs {
		end.Virtual = next
	}
	if r := v.readings[end]; r != nil && differs && len(r.answers) > 0 {
		// The Gets so far have followed from what was known before.
		v.readings[end] = &virtualReading{quick: r.quick, next: r.next}
	}
	if others {
		v.version++
		v.dispatcher.Retry(end)
	}
	if differs || v.awaited[end] {
		delete(v.awaited, end)
		v.hooks.changed(end, differs, others)
	}
	for other := range v.contested {
		if others && other != end {
			displaced = append(displaced, other)
		}
	}
	for _, other := range displaced {
		if v.isReachable(other) {
			v.record(other, other.Virtual)
		}
	}
}

// claimAll gives each GUID to the first virtual port that shows it, but to an Active one before any
// other. It returns the physical ports that have lost a GUID.
func (v *Virtual) claimAll(end *topology.Port, ports []topology.VirtualPort) (displaced []*topology.Port) {
	for _, active := range [...]bool{true, false} {
		for i := range ports {
			port := &ports[i]
			info := &port.Info
			if (info.State == mad.PortActive) != active {
				continue
			}
			info.PKeyViolations, info.QKeyViolations, info.ClientReregister = 0, 0, false
			owner := v.Owner(info.GUID)
			outranks := owner != nil && owner != end && active && !hasActive(owner, info.GUID)
			port.Duplicate = info.GUID == 0 || v.hooks.isPhysical(info.GUID) || owner != nil && !outranks
			if port.Duplicate {
				v.contested[end] = true
				continue
			}
			v.owners[info.GUID] = end
			if outranks {
				displaced = append(displaced, owner)
			}
		}
	}
	return displaced
}

func hasActive(end *topology.Port, guid mad.GUID) bool {
	for port := range end.VirtualPorts() {
		if port.Info.GUID == guid {
			return port.Info.State == mad.PortActive
		}
	}
	return false
}

func portsOf(v *topology.Virtualization) []topology.VirtualPort {
	if v == nil {
		return nil
	}
	return v.Ports
}

// sameVirtualPorts disregards the states and the LIDs, which the manager gives them.
func sameVirtualPorts(a, b *topology.Virtualization) bool {
	return slices.EqualFunc(portsOf(a), portsOf(b), func(x, y topology.VirtualPort) bool {
		return x.Index == y.Index && x.Duplicate == y.Duplicate && x.Info.GUID == y.Info.GUID &&
			x.Info.LIDRequired == y.Info.LIDRequired && x.Info.LIDFrom == y.Info.LIDFrom
	})
}

// updatedVirtual returns what a copy of a port should have now. It keeps the copy's virtual ports and their LIDs.
func updatedVirtual(copied, original *topology.Virtualization) *topology.Virtualization {
	switch {
	case copied == original || !sameVirtualPorts(copied, original):
		return copied
	case len(portsOf(original)) == 0:
		return original
	}
	updated := copyOf(original)
	for i := range updated.Ports {
		updated.Ports[i].Info.LID = copied.Ports[i].Info.LID
	}
	return updated
}
