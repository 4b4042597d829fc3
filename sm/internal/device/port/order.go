package port

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// order is one Set of PortInfo. A state of 0 leaves the link as it is.
type order struct {
	settings   ports.Settings
	state      mad.PortState
	reregister bool
}

// Next implements [dispatch.Source].
func (k *Kind) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	if physical := k.physicalDue(port); physical != 0 && k.env.Observer.Current(port) {
		return k.physicalJob(port, physical), true
	}
	var o order
	due := false
	switch {
	case !k.env.Observer.Current(port):
	case k.isPointing():
		o, due = k.point(port, class)
	case k.state.Addresses == nil:
	case ports.IsEnd(port):
		o, due = k.address(port)
	default:
		o, due = k.advanceLink(port, k.wish(port))
	}
	if !due {
		return dispatch.Job{}, false
	}
	return k.job(port, o), true
}

// point gives a port in use its new master, and changes nothing else: the rest of what is known may be old.
func (k *Kind) point(end *topology.Port, class dispatch.Class) (order, bool) {
	takeover := k.state.Takeover
	if !ports.IsEnd(end) || !end.LID().IsUnicast() || !ports.InUse(end) {
		return order{}, false
	}
	if end.GUID == takeover.Predecessor && class == dispatch.Takeover {
		k.predecessor = end
		return order{}, false
	}
	k.claim(end, takeover.Master)
	o := order{settings: ports.Of(&end.Info), reregister: k.records.Of(end).reregister}
	if o.settings.MKey == 0 && o.settings.Protection > 0 {
		o.settings.MKey = k.rules.Subnet.MKey // the port hides its own
	}
	o.settings.SMLID = takeover.Master
	return o, o.reregister || end.Info.MasterSMLID != takeover.Master
}

// claim decides whether the clients of an end port must register again. Linux learns of
// a new SM LID only by being told to, so they must then even if nothing that they registered was lost.
func (k *Kind) claim(end *topology.Port, master mad.LID) {
	r, info := k.records.Of(end), &end.Info
	carriedOver := r.claimed || k.state.CarriedOver != nil && k.state.CarriedOver(info)
	if (info.MasterSMLID != master || !carriedOver) && info.CapabilityMask.Has(mad.CapClientReregistration) && ports.InUse(end) {
		r.reregister = true
	}
	r.claimed = true
}

// address gives an end port its LIDs, its master and its keys, and then sees to its link.
func (k *Kind) address(end *topology.Port) (order, bool) {
	addresses := k.state.Addresses
	if lid, _ := addresses.LID(end); lid == 0 {
		return order{}, false
	}
	k.claim(end, addresses.Master)
	r, wish := k.records.Of(end), k.wish(end)
	served := k.state.Served != nil && status.PlaceOf(end).In(k.state.Served) != nil
	o := order{settings: wish.Settings, reregister: r.reregister && served}
	// A running host goes on asking its old master until this one can answer.
	running := !end.Node.IsSwitch() && end != k.env.Observer.Local() && ports.InUse(end) && end.Info.LID == wish.LID
	if running && !served && end.Info.MasterSMLID != addresses.Master {
		return order{}, false
	}
	// An adapter takes a new MTU or number of lanes as its link restarts.
	if end.Peer != nil && reshapes(end, wish.Settings) && k.records.Of(end.Peer).restarts < maxRestarts {
		if k.awaitsLocalRestart(end) {
			k.wait(end)
			return order{}, false
		}
		o.state = mad.PortDown
	}
	if o.reregister || o.settings != ports.Of(&end.Info) {
		return o, true
	}
	return k.advanceLink(end, wish)
}

// awaitsLocalRestart lets the manager's own link go first, since nothing can be reached while that is down.
func (k *Kind) awaitsLocalRestart(end *topology.Port) bool {
	local := k.env.Observer.Local()
	return end != local && local.Info.State == mad.PortInit && !k.state.Addresses.Holds(local)
}

// wish returns what a port should hold, without the changes that it is known to ignore.
func (k *Kind) wish(port *topology.Port) device.PortWish {
	held, lid := ports.Of(&port.Info), port.Info.LID
	if ports.IsEnd(port) {
		lid, _ = k.state.Addresses.LID(port)
	}
	wish := &k.scratch
	*wish = device.PortWish{Settings: k.rules.Wanted(port, lid, k.state.Addresses.LMCOf(port))}
	if !k.state.MKeyStored && held.Protection == 0 && held.MKey != wish.MKey {
		wish.MKey, wish.MKeyLease, wish.Protection = held.MKey, held.MKeyLease, held.Protection
	}
	k.env.Peers.ShapePort(port, wish)
	wish.Settings = k.records.Of(port).ignored.Excuse(wish.Settings, held)
	return *wish
}

func reshapes(port *topology.Port, wanted ports.Settings) bool {
	return wanted.MTU != port.Info.NeighborMTU || wanted.VLs != port.Info.OperationalVLs
}

// advanceLink returns the next step of a port's link.
func (k *Kind) advanceLink(port *topology.Port, wish device.PortWish) (order, bool) {
	o, state := order{settings: wish.Settings}, port.Info.State
	differs := o.settings != ports.Of(&port.Info)
	switch {
	case wish.Down != nil && state >= mad.PortArmed:
		k.env.Log.Warn(fmt.Sprintf("taking the link at %v down: %v", port, wish.Down))
		return order{settings: ports.Of(&port.Info), state: mad.PortDown}, true
	case !ports.HasLink(port) || port.Peer != nil && !k.env.Observer.Present(port.Peer):
		return o, false
	case state >= mad.PortActive:
		k.records.Of(port).restarts = 0
		return o, differs
	case k.isKeptDown(port):
		return o, false
	case state == mad.PortArmed && differs:
		return o, true
	case !k.isReady(port, state+1) || port.Peer != nil && !k.isReady(port.Peer, state+1):
		k.wait(port)
		return o, false
	}
	peer := port.Peer
	if state == mad.PortArmed {
		o.state = mad.PortActive
		return o, peer == nil || peer.Info.State >= mad.PortArmed
	}
	// Flow control depends on the lanes, so both ends get them while they are in Init.
	if reshapes(port, o.settings) {
		return o, true
	}
	o.state = mad.PortArmed
	return o, peer == nil || peer.Info.State > mad.PortInit || !reshapes(peer, k.wish(peer).Settings)
}

func (k *Kind) isReady(port *topology.Port, state mad.PortState) bool {
	return k.env.Observer.Current(port) && (!ports.IsEnd(port) || k.state.Addresses.Holds(port)) && k.env.Peers.Ready(port, state)
}

func (k *Kind) wait(port *topology.Port) {
	if r := k.records.Of(port); !r.waiting {
		r.waiting, k.waiting = true, append(k.waiting, port)
	}
}

func (k *Kind) job(port *topology.Port, o order) dispatch.Job {
	info := o.settings.Onto(port.Info.Unchanged())
	info.State, info.ClientReregister = o.state, o.reregister
	if port.Peer != nil && !k.isPointing() {
		info.LinkDownDefaultState = mad.PhysPolling
	}
	job := dispatch.Job{
		Set: true, Attribute: &info, Modifier: ports.Modifier(port),
		Slow: port.Number == 0, Alone: ports.IsEnd(port) && info.MKey != port.Info.MKey,
		Done: func(err error) error { return k.settle(port, o, &info, err) },
	}
	if far := port.Peer; o.state == mad.PortDown && ports.IsEnd(port) {
		k.records.Of(far).restarts++
		k.awaitRestart(far)
		// The answer may have no link to come back on, and the Set must not be repeated.
		job.Overdue = func() { k.env.Observer.Suspect(port) }
	}
	return job
}

// settle takes in the outcome of a Set.
func (k *Kind) settle(port *topology.Port, o order, answer *mad.PortInfo, err error) error {
	observer, r, peer := k.env.Observer, k.records.Of(port), port.Peer
	if err != nil {
		// A port refuses the state that it is in, and refuses to become Active if the far end is back in Init.
		observer.Reread(port, dispatch.BringUp)
		if peer != nil && o.state > mad.PortDown {
			observer.Reread(peer, dispatch.BringUp)
		}
		return err
	}
	r.reregister = r.reregister && !o.reregister
	was := port.Info.State
	// Only the states count in the answer of a port that is Down. It is read again when its link returns.
	if peer != nil && answer.State == mad.PortDown {
		kept := o.settings.Onto(port.Info)
		kept.State, kept.PhysState = answer.State, answer.PhysState
		*answer = kept
	}
	if got := ports.Of(answer); got != o.settings {
		r.ignored = r.ignored.With(o.settings, got)
	}
	if o.state == mad.PortDown && was == mad.PortInit && peer != nil {
		k.records.Of(peer).restarts = maxRestarts
		observer.Suspect(port)
	}
	observer.RecordPort(port, answer)
	switch {
	case ports.IsEnd(port) && (answer.LID != o.settings.LID || answer.MasterSMLID != o.settings.SMLID):
		return fmt.Errorf("the port was given LID %v and SM LID %v, and has %v and %v", o.settings.LID, o.settings.SMLID, answer.LID, answer.MasterSMLID)
	case o.state > mad.PortDown && answer.State < o.state && answer.State >= was:
		return fmt.Errorf("the port was told to be %v, and is %v", o.state, answer.State)
	case o.state == mad.PortDown && answer.State >= mad.PortArmed:
		return errors.New("the port was told to go down, and has not")
	}
	return nil
}
