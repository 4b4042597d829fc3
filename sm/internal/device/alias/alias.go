// Package alias is the kind of device state that GUIDInfo holds: the alias GUIDs that hosts have registered.
//
// It writes only the blocks in which subnet administration has or had an alias. Others may belong to the host's driver.
package alias

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Kind implements [device.Kind].
type Kind struct {
	device.Base
	env     device.Env
	queue   *dispatch.Queue
	state   *desired.State
	records *perport.Table[record]
	// unsure is set if a port may have lost its aliases since the last Registrations.
	unsure bool
}

type record struct {
	// compared is set once all wanted blocks have been put in due. From then on the changes are enough.
	compared bool
	due      []*block
	// seen holds the blocks with aliases that a standby has read.
	seen []mad.GUIDInfo
	// readAt is the next block that a standby reads, counted from 1, or 0 if it does not read.
	readAt int
}

// block is a wanted block. It is read before it is written.
type block struct {
	saserver.GUIDBlock
	class   dispatch.Class
	differs bool
}

// New returns the kind.
func New(env device.Env) *Kind {
	k := &Kind{env: env, records: perport.Ends[record](env.Registry)}
	k.queue = env.Dispatcher.NewQueue(k, nil)
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state = state
	if state.Registrations == nil || state.Registrations == before.Registrations {
		return
	}
	for _, changed := range state.Registrations.Changes.GUIDs {
		if end := k.env.Observer.ByGUID(changed.Port); end != nil {
			k.add(end, changed, dispatch.BringUp)
		}
	}
	if k.unsure {
		k.unsure = false
		for end := range k.env.Observer.Ends() {
			if !k.records.Of(end).compared {
				k.compare(end, dispatch.BringUp)
			}
		}
	}
}

func (k *Kind) compare(end *topology.Port, class dispatch.Class) {
	k.records.Of(end).compared = true
	for _, wanted := range k.state.Registrations.All.PortGUIDs(end.GUID) {
		k.add(end, wanted, class)
	}
}

func (k *Kind) add(end *topology.Port, wanted saserver.GUIDBlock, class dispatch.Class) {
	r := k.records.Of(end)
	// What was right when this manager stood by need not hold up its takeover.
	if wanted.Block < len(r.seen) && r.seen[wanted.Block] == wanted.Info {
		class, r.seen[wanted.Block] = dispatch.Audit, mad.GUIDInfo{}
	}
	next := &block{GUIDBlock: wanted, class: class}
	k.queue.Wake(end, class)
	for i, earlier := range r.due {
		if earlier.Block == wanted.Block {
			next.class, r.due[i] = min(class, earlier.class), next
			return
		}
	}
	r.due = append(r.due, next)
}

// Changed implements [device.Kind].
func (k *Kind) Changed(port *topology.Port) {
	if port.EndPort() != port || k.state.Registrations == nil || !k.env.Observer.Present(port) {
		return
	}
	if !k.records.Of(port).compared {
		k.compare(port, dispatch.BringUp)
	}
	for _, due := range k.records.Of(port).due {
		k.queue.Wake(port, due.class)
	}
}

// Forget implements [device.Kind].
func (k *Kind) Forget(port *topology.Port, cause observe.Cause) {
	if port.EndPort() != port {
		return
	}
	r := k.records.Of(port)
	r.compared, r.due, r.readAt, k.unsure = false, nil, 0, true
	if cause != observe.NewTerm {
		r.seen = nil
	}
}

// Audit implements [device.Kind]. A standby does not know what is wanted, and reads until a block has no alias.
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	switch {
	case k.state.Registrations != nil:
		k.compare(end, class)
	case k.state.Addresses == nil && end.Info.GUIDCap > 1 && !end.Node.IsSwitch():
		r := k.records.Of(end)
		r.seen, r.readAt = nil, 1
		k.queue.Wake(end, class)
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool { return k.queue.Idle(dispatch.BringUp) }

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	r := k.records.Of(end)
	if !k.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	if r.readAt > 0 {
		return readOn(end, r), true
	}
	for _, due := range r.due {
		if due.class == class && k.state.Registrations != nil && device.MayConfigure(end, k.state) {
			return reconcile(r, due), true
		}
	}
	return dispatch.Job{}, false
}

func readOn(end *topology.Port, r *record) dispatch.Job {
	got, number := new(mad.GUIDInfo), r.readAt-1
	return dispatch.Job{Attribute: got, Modifier: uint32(number), Done: func(err error) error {
		if err != nil && !device.Refused(err) {
			return err
		}
		aliases := *got
		if number == 0 {
			aliases.GUIDs[0] = 0 // the port's own
		}
		r.readAt = 0
		if aliases != (mad.GUIDInfo{}) {
			r.seen = append(r.seen, *got)
			if (number+1)*mad.GUIDsPerBlock < int(end.Info.GUIDCap) {
				r.readAt = number + 2
			}
		}
		return nil
	}}
}

func reconcile(r *record, due *block) dispatch.Job {
	info, set := new(due.Info), due.differs
	return dispatch.Job{Set: set, Attribute: info, Modifier: uint32(due.Block), Done: func(err error) error {
		if err != nil {
			return fmt.Errorf("setting alias GUIDs: %w", err)
		}
		due.differs = !set && *info != due.Info
		if !due.differs {
			r.due = slices.DeleteFunc(r.due, func(other *block) bool { return other == due })
		}
		return nil
	}}
}
