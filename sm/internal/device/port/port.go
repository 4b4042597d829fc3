// Package port is the kind of device state that PortInfo holds: addresses, keys, link settings and the link's state.
//
// It takes each link from Init through Armed to Active as the other kinds become ready for it,
// so that no cable carries traffic before its routes and its P_Keys are in place.
package port

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// maxRestarts keeps a port that ignores its settings, and whose answers are lost, from being restarted for ever.
const maxRestarts = 2

// mostShared bounds [Kind.ignored], whose values differ from port to port if each has its own M_Key.
const mostShared = 256

// Kind implements [device.Kind] and [device.Writer].
type Kind struct {
	device.Base
	env    device.Env
	queue  *dispatch.Queue
	config func() bringup.Rules
	rules  bringup.Rules
	state  *desired.State
	// scratch saves an allocation for each wish.
	scratch device.PortWish
	sets    *dispatch.Pool[set]

	records *perport.Table[record]
	ignored map[bringup.Ignored]*bringup.Ignored
	waiting []*topology.Port
	// restarts holds the far ends of restarted links that have yet to return.
	restarts map[*topology.Port]time.Time
	// predecessor is its port while that waits for all others to be pointed at this manager.
	predecessor *topology.Port
	// Reregistered is called when the clients of an end port have been told to register again. It must be set.
	Reregistered func(end *topology.Port)
}

type record struct {
	ignored    *bringup.Ignored // the last Set, if the port did not take all of it
	claimed    bool             // an end port has been seen to in this term
	reregister bool             // its clients are to register again
	restarts   uint8            // how often the link may have been restarted for this port's neighbour since it was last Active
	waiting    bool             // it is in Kind.waiting
}

// New returns the kind. config gives the settings that do not depend on the addresses.
func New(env device.Env, config func() bringup.Rules) *Kind {
	k := &Kind{
		env: env, config: config, records: perport.Ports[record](env.Registry),
		ignored: map[bringup.Ignored]*bringup.Ignored{}, restarts: map[*topology.Port]time.Time{},
	}
	k.queue, k.sets = env.Dispatcher.NewQueue(k, env.Observer.Queue()), dispatch.NewPool(k.settle)
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state, k.rules = state, k.config()
	if state.Addresses == nil {
		if state.Takeover != before.Takeover && k.isPointing() {
			k.wakeAll(k.env.Observer.Ends())
		}
		return
	}
	if state.Physical != before.Physical {
		k.wakeListed(before.Physical)
		k.wakeListed(state.Physical)
	}
	k.predecessor = nil
	k.rules.Subnet.SMLID, k.rules.Subnet.Prefix = state.Addresses.Master, state.Addresses.Prefix
	switch {
	case before.Addresses == nil || state.Settings != before.Settings:
		k.wakeAll(k.env.Observer.Ports())
	case state.MKeys != before.MKeys:
		k.wakeAll(k.env.Observer.Ends())
	case state.Addresses != before.Addresses:
		for end := range k.env.Observer.Ends() {
			if r := k.records.Of(end); !r.claimed || r.reregister || !state.Addresses.Holds(end) {
				k.queue.Wake(end, dispatch.BringUp)
			}
		}
	}
	if state.Served != before.Served {
		k.ReconsiderWaiting()
	}
}

func (k *Kind) isPointing() bool {
	return k.state.Addresses == nil && k.state.Takeover != nil && k.state.Takeover.Master != 0
}

func (k *Kind) wakeAll(all iter.Seq[*topology.Port]) {
	for port := range all {
		k.Reconsider(port, dispatch.BringUp)
	}
}

func (k *Kind) wakeListed(listed *desired.PhysicalStates) {
	if listed == nil {
		return
	}
	for place := range listed.Ports {
		if port := k.env.Observer.Find(place); port != nil {
			k.Reconsider(port, dispatch.BringUp)
		}
	}
}

// Changed implements [device.Kind].
func (k *Kind) Changed(port *topology.Port) {
	k.Reconsider(port, dispatch.BringUp)
	if port == k.env.Observer.Local() && k.state.Addresses != nil {
		k.ReconsiderWaiting()
	}
}

// Reconsider implements [device.Writer]. What one end of a cable may do depends on the other, so it wakes both.
func (k *Kind) Reconsider(port *topology.Port, class dispatch.Class) {
	switch {
	case k.isPointing() && ports.IsEnd(port):
		class = dispatch.Takeover
	case k.state.Addresses == nil || !ports.IsEnd(port) && port.Info.State <= mad.PortDown && k.physicalWish(port) == desired.AsItIs:
		return
	}
	if k.env.Observer.Current(port) {
		k.queue.Wake(port, class)
	}
	if peer := port.Peer; peer != nil && (peer.Info.State != mad.PortActive || k.isKeptDown(port)) && k.env.Observer.Current(peer) {
		k.queue.Wake(peer, class)
	}
}

// ReconsiderWaiting implements [device.Writer].
func (k *Kind) ReconsiderWaiting() {
	for _, port := range k.waiting {
		if !k.env.Registry.Holds(port.Node) {
			continue
		}
		k.records.Of(port).waiting = false
		if k.env.Observer.Current(port) {
			k.queue.Wake(port, dispatch.BringUp)
		}
	}
	clear(k.waiting)
	k.waiting = k.waiting[:0]
}

// Owes implements [device.Writer]. No other kind waits for a Set of PortInfo.
func (*Kind) Owes(*topology.Port, mad.AttributeID) bool { return false }

// Forget implements [device.Kind]. The observer has the record of PortInfo.
func (k *Kind) Forget(port *topology.Port, cause observe.Cause) {
	// A port that this manager has not got into use may have been brought up by a rival with the same LID.
	if cause == observe.Left || cause == observe.NewTerm || cause == observe.Rival && !ports.InUse(port) {
		r := k.records.Of(port)
		r.claimed, r.reregister = false, false
		delete(k.restarts, port)
		k.predecessor = nil
	}
}

// Advance implements [device.Kind].
func (k *Kind) Advance() {
	// The predecessor answers queries until it sees its own port pointed here, so it goes last.
	if k.predecessor != nil && k.isPointing() && k.env.Dispatcher.Idle(dispatch.Takeover) {
		k.queue.Wake(k.predecessor, dispatch.Repair)
		k.predecessor = nil
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool { return k.queue.Idle(dispatch.BringUp) }

// Claimed reports whether this manager has seen to an end port in its present term.
func (k *Kind) Claimed(end *topology.Port) bool { return k.records.Of(end).claimed }

// Registered reports whether this manager has, or is about to be sent, all that an end port's clients have registered.
func (k *Kind) Registered(end *topology.Port) bool {
	r := k.records.Of(end)
	return r.claimed && !r.reregister
}

// Reregister asks the clients of an end port to register again.
func (k *Kind) Reregister(end *topology.Port) {
	k.records.Of(end).reregister = end.Info.CapabilityMask.Has(mad.CapClientReregistration)
	k.Reconsider(end, dispatch.BringUp)
}

// Report implements [device.Kind].
func (k *Kind) Report(report *status.Report) {
	for _, guid := range k.state.Addresses.Unserved {
		if end := k.env.Observer.ByGUID(guid); end != nil {
			report.Fail(end, fmt.Errorf("%w: no LID is left", status.ErrCapacity))
		}
	}
	// The subnet does not count as up while hosts are missing through the manager's own doing.
	for port := range k.restarts {
		if port.Info.State <= mad.PortDown {
			report.Fail(port, errors.New("the link was restarted for a new MTU or number of lanes, and is not back yet"))
		}
	}
}

// awaitRestart looks at the far end of a restarted link until that is back.
func (k *Kind) awaitRestart(far *topology.Port) {
	since := k.env.Loop.Now()
	k.restarts[far] = since
	var look func()
	look = func() {
		if k.restarts[far] != since {
			return
		}
		expired := k.env.Loop.Now().Sub(since) >= ports.LongestTraining
		if far.Info.State > mad.PortDown || k.state.Addresses == nil {
			delete(k.restarts, far)
			return
		}
		k.env.Observer.Reread(far, dispatch.BringUp)
		if expired {
			delete(k.restarts, far)
			return
		}
		k.env.Loop.After(ports.TrainingPoll, look)
	}
	k.env.Loop.After(ports.TrainingPoll, look)
}
