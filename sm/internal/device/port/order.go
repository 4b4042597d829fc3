package port

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Next implements [dispatch.Source].
func (k *Kind) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	if physical := k.physicalDue(port); physical != 0 && k.env.Observer.Current(port) {
		return k.physicalJob(port, physical), true
	}
	var step bringup.Step
	due := false
	switch {
	case !k.env.Observer.Current(port):
	case k.isPointing():
		step, due = k.point(port, class)
	case k.state.Addresses == nil:
	case ports.IsEnd(port):
		step, due = k.address(port)
	default:
		step, due = k.advanceLink(port, k.wish(port))
	}
	if !due {
		return dispatch.Job{}, false
	}
	return k.job(port, step), true
}

// point gives a port in use its new master, and changes nothing else: the rest of what is known may be old.
func (k *Kind) point(end *topology.Port, class dispatch.Class) (bringup.Step, bool) {
	takeover := k.state.Takeover
	if !ports.IsEnd(end) || !end.LID().IsUnicast() || !ports.InUse(end) {
		return bringup.Step{}, false
	}
	if end.GUID == takeover.Predecessor && class == dispatch.Takeover {
		k.predecessor = end
		return bringup.Step{}, false
	}
	k.claim(end, takeover.Master)
	step := bringup.Step{Settings: bringup.SettingsOf(&end.Info), Reregister: k.records.Of(end).reregister}
	k.state.MKeys.Keep(end, &step.Settings)
	step.Settings.SMLID = takeover.Master
	return step, step.Reregister || end.Info.MasterSMLID != takeover.Master
}

// claim decides whether the clients of an end port must register again. Linux learns of
// a new SM LID only by being told to, so they must then even if nothing that they registered was lost.
func (k *Kind) claim(end *topology.Port, master mad.LID) {
	r, info := k.records.Of(end), &end.Info
	carriedOver := r.claimed || k.state.CarriedOver != nil && k.state.CarriedOver(info)
	if (info.MasterSMLID != master || !carriedOver) && ports.CanReregister(end) {
		r.reregister = true
	}
	r.claimed = true
}

// address gives an end port its LIDs, its master and its keys, and then sees to its link.
func (k *Kind) address(end *topology.Port) (bringup.Step, bool) {
	addresses := k.state.Addresses
	if lid, _ := addresses.LID(end); lid == 0 {
		return bringup.Step{}, false
	}
	k.claim(end, addresses.Master)
	r, wish := k.records.Of(end), k.wish(end)
	served := k.state.Served != nil && status.PlaceOf(end).In(k.state.Served) != nil
	step := bringup.Step{Settings: wish.Settings, Reregister: r.reregister && served}
	// A running host goes on asking its old master until this one can answer.
	running := !end.Node.IsSwitch() && end != k.env.Observer.Local() && ports.InUse(end) && end.Info.LID == wish.LID
	if running && !served && end.Info.MasterSMLID != addresses.Master {
		k.wait(end)
		return bringup.Step{}, false
	}
	if r.reregister && !served {
		k.wait(end)
	}
	// An adapter takes a new MTU or number of lanes as its link restarts.
	if bringup.NeedsRestart(end, wish.Settings) && k.records.Of(end.Peer).restarts < maxRestarts {
		if k.awaitsLocalRestart(end) {
			k.wait(end)
			return bringup.Step{}, false
		}
		step.State = mad.PortDown
	}
	if step.Reregister || step.Settings != bringup.SettingsOf(&end.Info) {
		return step, true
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
	held, lid := bringup.SettingsOf(&port.Info), port.Info.LID
	if ports.IsEnd(port) {
		lid, _ = k.state.Addresses.LID(port)
	}
	wish := &k.scratch
	*wish = device.PortWish{Settings: k.rules.Wanted(port, lid, k.state.Addresses.LMC(port))}
	if ports.IsEnd(port) {
		k.state.MKeys.Shape(port, &wish.Settings)
	}
	k.env.Peers.ShapePort(port, wish)
	wish.Settings = k.records.Of(port).ignored.Excuse(wish.Settings, held)
	return *wish
}

// advanceLink returns the next step of a port's link.
func (k *Kind) advanceLink(port *topology.Port, wish device.PortWish) (bringup.Step, bool) {
	switch state := port.Info.State; {
	case wish.Down != nil && state >= mad.PortArmed:
		k.env.Log.Warn(fmt.Sprintf("taking the link at %v down: %v", port, wish.Down))
		return bringup.Step{Settings: bringup.SettingsOf(&port.Info), State: mad.PortDown}, true
	case !ports.HasLink(port) || port.Peer != nil && !k.env.Observer.Present(port.Peer):
		return bringup.Step{}, false
	case state >= mad.PortActive:
		k.records.Of(port).restarts = 0
	case k.isKeptDown(port):
		return bringup.Step{}, false
	}
	wanted := func(side *topology.Port) bringup.Settings {
		if side == port {
			return wish.Settings
		}
		return k.wish(side).Settings
	}
	return bringup.NextStep(port, wanted, func(state mad.PortState) bool {
		ready := k.isReady(port, state) && (port.Peer == nil || k.isReady(port.Peer, state))
		if !ready {
			k.wait(port)
		}
		return ready
	})
}

func (k *Kind) isReady(port *topology.Port, state mad.PortState) bool {
	return k.env.Observer.Current(port) && (!ports.IsEnd(port) || k.state.Addresses.Holds(port)) && k.env.Peers.Ready(port, state)
}

func (k *Kind) wait(port *topology.Port) {
	if r := k.records.Of(port); !r.waiting {
		r.waiting, k.waiting = true, append(k.waiting, port)
	}
}

// set is a Set of PortInfo that is under way.
type set struct {
	port *topology.Port
	step bringup.Step
	info mad.PortInfo
}

func (k *Kind) job(port *topology.Port, step bringup.Step) dispatch.Job {
	info, modifier := step.Request(port)
	if k.isPointing() {
		info.LinkDownDefaultState = 0 // it is left as it is
	}
	sent, done := k.sets.Take()
	*sent = set{port, step, info}
	job := dispatch.Job{
		Set: true, Attribute: &sent.info, Modifier: modifier, Done: done,
		Slow: port.Number == 0, Alone: ports.IsEnd(port) && info.MKey != port.Info.MKey,
	}
	if far := port.Peer; step.State == mad.PortDown && ports.IsEnd(port) {
		k.records.Of(far).restarts++
		k.awaitRestart(far)
		// The answer may have no link to come back on, and the Set must not be repeated.
		job.Overdue = func() { k.env.Observer.Suspect(port) }
	}
	return job
}

// settle takes in the outcome of a Set.
func (k *Kind) settle(sent *set, err error) error {
	port, step, answer := sent.port, sent.step, &sent.info
	observer, r, peer := k.env.Observer, k.records.Of(port), port.Peer
	if err != nil {
		// A port refuses the state that it is in, and refuses to become Active if the far end is back in Init.
		observer.Reread(port, dispatch.BringUp)
		if peer != nil && step.State > mad.PortDown {
			observer.Reread(peer, dispatch.BringUp)
		}
		return err
	}
	if step.Reregister {
		r.reregister = false
		k.Reregistered(port)
	}
	err = step.Check(port, answer)
	// A port may judge its answer by the key that the Set came with, and so hide the one that it has just taken.
	if ports.IsEnd(port) && answer.MKey == 0 && answer.MKeyProtectBits == 1 {
		answer.MKey = step.Settings.MKey
	}
	r.ignored = k.shared(r.ignored.With(step.Settings, bringup.SettingsOf(answer)))
	if step.State == mad.PortDown && port.Info.State == mad.PortInit && peer != nil {
		k.records.Of(peer).restarts = maxRestarts
		observer.Suspect(port)
	}
	observer.RecordPort(port, answer)
	return err
}

// shared returns one copy for all ports that ignore the same, as those of one make do.
func (k *Kind) shared(ignored *bringup.Ignored) *bringup.Ignored {
	if ignored == nil {
		return nil
	}
	if first := k.ignored[*ignored]; first != nil {
		return first
	}
	if len(k.ignored) < mostShared {
		k.ignored[*ignored] = ignored
	}
	return ignored
}
