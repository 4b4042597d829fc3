// Package switchinfo is the kind of device state that SwitchInfo holds: the lifetime, and the tops of the forwarding tables.
package switchinfo

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/topology"
)

// Config holds the settings of all switches.
type Config struct {
	Lifetime mad.Lifetime
	// NoMulticastTop leaves MulticastFDBTop alone while it is 0, which limits nothing.
	NoMulticastTop bool
}

// Kind implements [device.Kind] and [device.Writer].
type Kind struct {
	device.Base
	env     device.Env
	queue   *dispatch.Queue
	source  func() Config
	config  Config
	state   *desired.State
	records *perport.Table[record]
}

type record struct {
	// justRead is set between a Get and the Set that builds on it.
	justRead bool
	// A switch may accept these and ignore them, or announce MulticastFDBTop and refuse it.
	ignoresLifetime, ignoresMulticastTop bool
}

// New returns the kind.
func New(env device.Env, config func() Config) *Kind {
	k := &Kind{env: env, source: config, records: perport.Ends[record](env.Registry)}
	k.queue = env.Dispatcher.NewQueue(k, env.Observer.Queue())
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state, k.config = state, k.source()
	if state.Settings != before.Settings {
		for end := range k.env.Observer.Switches() {
			k.Changed(end)
		}
	}
}

// Changed implements [device.Kind].
func (k *Kind) Changed(port *topology.Port) { k.Reconsider(port, dispatch.BringUp) }

// Reconsider implements [device.Writer].
func (k *Kind) Reconsider(port *topology.Port, class dispatch.Class) {
	if port.Number != 0 {
		return
	}
	if _, due := k.wanted(port); due {
		k.queue.Wake(port, class)
	}
}

// ReconsiderWaiting implements [device.Writer]. No switch waits to be ready.
func (*Kind) ReconsiderWaiting() {}

// Owes implements [device.Writer].
func (k *Kind) Owes(end *topology.Port, attribute mad.AttributeID) bool {
	if attribute != mad.AttrSwitchInfo {
		return false
	}
	_, due := k.wanted(end)
	failures, _ := k.env.Dispatcher.Trouble(end, attribute)
	return due && failures == 0
}

// Forget implements [device.Kind]. The observer has the record of SwitchInfo.
func (k *Kind) Forget(port *topology.Port, _ observe.Cause) {
	if port.Number == 0 {
		k.records.Of(port).justRead = false
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool { return k.queue.Idle(dispatch.BringUp) }

// wanted returns the next Set. MulticastFDBTop goes in one of its own, so that a refusal can only mean that field.
func (k *Kind) wanted(end *topology.Port) (info mad.SwitchInfo, due bool) {
	if k.state.Routes == nil || !k.env.Observer.Present(end) || !device.MayConfigure(end, k.state) {
		return info, false
	}
	r, held := k.records.Of(end), end.Node.Switch
	held.PortStateChange = false // true would erase a change that has not been read
	shaped := held
	k.env.Peers.ShapeSwitch(end, &shaped)
	if !r.ignoresLifetime {
		shaped.LifeTimeValue = k.config.Lifetime
	}
	info = shaped
	info.MulticastFDBTop = held.MulticastFDBTop
	if info != held {
		// A switch that has no routes yet gets all in one Set, when it has.
		return info, info.LinearFDBTop.IsUnicast()
	}
	optional := end.Info.CapabilityMask.Has(mad.CapMulticastFDBTop) && !r.ignoresMulticastTop && (!k.config.NoMulticastTop || held.MulticastFDBTop != 0)
	return shaped, optional && shaped != held
}

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, _ dispatch.Class) (dispatch.Job, bool) {
	r := k.records.Of(end)
	justRead := r.justRead
	r.justRead = false
	info, due := k.wanted(end)
	if !due {
		return dispatch.Job{}, false
	}
	// A Set from memory would give a switch that has rebooted its LinearFDBTop back, and hide that its routes are gone.
	if !justRead && end.Node.Switch.LinearFDBTop != 0 {
		return dispatch.Job{Attribute: &info, Done: func(err error) error {
			if err == nil {
				k.env.Observer.RecordSwitch(end, &info)
				r.justRead = true
			}
			return err
		}}, true
	}
	asked, held := info, end.Node.Switch
	return dispatch.Job{Set: true, Attribute: &info, Done: func(err error) error {
		raised := asked.MulticastFDBTop != held.MulticastFDBTop
		switch {
		case raised && device.Refused(err) && held.MulticastFDBTop == 0:
			r.ignoresMulticastTop = true // while it is 0, the switch forwards all groups
		case err != nil:
			return err
		default:
			r.ignoresLifetime = r.ignoresLifetime || info.LifeTimeValue != asked.LifeTimeValue
			r.ignoresMulticastTop = r.ignoresMulticastTop || raised && info.MulticastFDBTop != asked.MulticastFDBTop
			k.env.Observer.RecordSwitchSet(end, &info)
		}
		k.env.Peers.Changed(end)
		if err == nil && info.LinearFDBTop != asked.LinearFDBTop {
			return fmt.Errorf("the switch was given LinearFDBTop %v, and has %v", asked.LinearFDBTop, info.LinearFDBTop)
		}
		return nil
	}}, true
}
