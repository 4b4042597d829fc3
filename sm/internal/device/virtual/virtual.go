// Package virtual is the kind of device state that the virtual ports of NVIDIA's adapters hold, apart from their P_Keys.
//
// If it is told to, it enables them and takes each from Init to Active once it has its keys, its routes
// and a place in subnet administration. It writes to none until Gets have confirmed the device's modifiers.
package virtual

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Keys reports whether a virtual port holds the P_Keys that it may have, and no others.
type Keys func(end *topology.Port, port *topology.VirtualPort) bool

// Kind implements [device.Kind], and [device.Writer] so as to hear when a virtual port has its keys.
type Kind struct {
	device.Base
	env     device.Env
	queue   *dispatch.Queue
	ports   *observe.Virtual
	hasKeys Keys
	source  func() bool
	enabled bool
	state   *desired.State
	records *perport.Table[record]
}

type record struct {
	// reregister is set if the clients of the virtual ports are to register again.
	reregister bool
	// turn is the virtual port to look at first, so that one which fails holds no other up.
	turn int
}

// New returns the kind. enabled says whether virtual ports are to be brought up.
func New(env device.Env, hasKeys Keys, enabled func() bool) *Kind {
	k := &Kind{env: env, ports: env.Observer.Virtual(), hasKeys: hasKeys, source: enabled, records: perport.Ends[record](env.Registry)}
	k.queue = env.Dispatcher.NewQueue(k, k.ports.Queue())
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state, k.enabled = state, k.source()
	if state.Addresses != nil && (state.Served != before.Served || state.Addresses != before.Addresses || state.Settings != before.Settings) {
		for end := range k.env.Observer.Ends() {
			k.Changed(end)
		}
	}
}

// Changed implements [device.Kind].
func (k *Kind) Changed(end *topology.Port) {
	if end.Virtual == nil || k.state.Addresses == nil || !k.env.Observer.Present(end) {
		return
	}
	if k.enabled || k.records.Of(end).reregister {
		k.queue.Wake(end, dispatch.BringUp)
	}
}

// Reconsider implements [device.Writer].
func (k *Kind) Reconsider(end *topology.Port, _ dispatch.Class) { k.Changed(end) }

// ReconsiderWaiting implements [device.Writer].
func (*Kind) ReconsiderWaiting() {}

// Owes implements [device.Writer].
func (*Kind) Owes(*topology.Port, mad.AttributeID) bool { return false }

// Reregister follows a physical port whose clients have been told to register again.
func (k *Kind) Reregister(end *topology.Port) {
	k.records.Of(end).reregister = end.Virtual != nil
	k.Changed(end)
}

// Forget implements [device.Kind]. The observer has the record of the virtual ports.
func (k *Kind) Forget(end *topology.Port, cause observe.Cause) {
	if end.Virtual != nil && cause != observe.Rival {
		k.records.Of(end).reregister = false
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool { return k.queue.Idle(dispatch.BringUp) }

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, _ dispatch.Class) (dispatch.Job, bool) {
	v, r := end.Virtual, k.records.Of(end)
	if v == nil || !k.env.Observer.Present(end) || !k.state.Addresses.Holds(end) || k.ports.Await(end) {
		return dispatch.Job{}, false
	}
	r.reregister = r.reregister && len(v.Ports) > 0 && v.Confirmed()
	if r.reregister || k.enabled && !v.Info.Enabled && v.Info.Capacity > 1 {
		return k.setInfo(end, r), true
	}
	if !k.enabled || !v.Confirmed() || k.state.Keys == nil {
		return dispatch.Job{}, false
	}
	for i := range v.Ports {
		at := (r.turn + i) % len(v.Ports)
		if wanted, due := k.step(end, &v.Ports[at]); due {
			r.turn = at + 1
			return k.setPort(end, v.Ports[at].Index, wanted), true
		}
	}
	return dispatch.Job{}, false
}

// setInfo has no modifier to get wrong.
func (k *Kind) setInfo(end *topology.Port, r *record) dispatch.Job {
	info, enabling := end.Virtual.Info, !end.Virtual.Info.Enabled
	info.Enabled, info.ClientReregister = true, r.reregister
	return dispatch.Job{Set: true, Attribute: &info, Done: func(err error) error {
		switch {
		case err != nil:
			return err
		case !info.Enabled:
			return errors.New("the port was told to enable virtual ports, and has not")
		case enabling:
			k.ports.Reread(end, dispatch.BringUp, false)
		}
		r.reregister = false
		return nil
	}}
}

// step returns the next Set of a virtual port, if one is due and safe.
func (k *Kind) step(end *topology.Port, port *topology.VirtualPort) (wanted mad.VPortInfo, due bool) {
	wanted = port.Info
	if wanted.LIDRequired {
		wanted.LID = k.state.Addresses.VirtualLID(wanted.GUID)
	}
	if port.Duplicate || wanted == port.Info && wanted.State >= mad.PortActive || !k.isServed(end, port.Index, &wanted) {
		return wanted, false
	}
	if wanted.State >= mad.PortActive {
		wanted.State, wanted.ClientReregister = 0, true
		return wanted, true
	}
	wanted.State++
	return wanted, k.hasKeys(end, port)
}

// isServed reports whether subnet administration knows a virtual port with its LID, which it does once the routes are in place.
func (k *Kind) isServed(end *topology.Port, index mad.VPortIndex, wanted *mad.VPortInfo) bool {
	if k.state.Served == nil {
		return false
	}
	physical := status.PlaceOf(end).In(k.state.Served)
	if physical == nil {
		return false
	}
	served := physical.Virtual.Port(index)
	return served != nil && !served.Duplicate && served.Info.GUID == wanted.GUID && served.Info.LIDRequired == wanted.LIDRequired &&
		physical.VirtualLID(served) != 0 && (!wanted.LIDRequired || served.Info.LID == wanted.LID)
}

func (k *Kind) setPort(end *topology.Port, index mad.VPortIndex, wanted mad.VPortInfo) dispatch.Job {
	info := wanted
	return dispatch.Job{Set: true, Attribute: &info, Modifier: mad.VPortModifier(index, 0), Done: func(err error) error {
		if err != nil {
			// A pod may have stopped, or an earlier attempt have been applied.
			k.ports.Reread(end, dispatch.BringUp, false)
			return fmt.Errorf("virtual port %d: %w", index, err)
		}
		k.ports.RecordPort(end, index, &info)
		if info.GUID == wanted.GUID && (info.State < wanted.State || wanted.LIDRequired && info.LID != wanted.LID) {
			return fmt.Errorf("virtual port %d was told to be %v with LID %v, and is %v with LID %v", index, wanted.State, wanted.LID, info.State, info.LID)
		}
		return nil
	}}
}

// Report implements [device.Kind].
func (k *Kind) Report(report *status.Report) {
	found, waiting := 0, 0
	for end := range k.env.Observer.Ends() {
		v := end.Virtual
		if v == nil {
			continue
		}
		if len(v.Faults) > 0 {
			report.Warn(end, fmt.Errorf("its virtual ports cannot all be read: %s", v.Faults[0]))
		} else if v.InfoIndex != topology.IndexUnknown && !v.Confirmed() {
			report.Warn(end, errors.New("the adapter reads the modifiers of virtual ports in another way, so they are left as they are"))
		}
		for i := range v.Ports {
			k.reportPort(report, end, &v.Ports[i])
			if v.Ports[i].Info.State == mad.PortActive {
				found++
			} else {
				waiting++
			}
		}
	}
	if k.enabled {
		return
	}
	if found > 0 {
		report.Warn(nil, fmt.Errorf("%s in use will keep LIDs and routes, but without virt_enabled 2 get no new P_Key, and not come up again after a restart",
			textfile.Count(found, "virtual port")))
	}
	if waiting > 0 {
		report.Warn(nil, fmt.Errorf("%s will not come up without virt_enabled 2", textfile.Count(waiting, "virtual port")))
	}
}

func (k *Kind) reportPort(report *status.Report, end *topology.Port, port *topology.VirtualPort) {
	info, writable := &port.Info, k.enabled && end.Virtual.Confirmed()
	lid := k.state.Addresses.VirtualLID(info.GUID)
	switch {
	case port.Duplicate && info.GUID == 0:
		report.Warn(end, fmt.Errorf("virtual port %d has been given no GUID, and is left out", port.Index))
	case port.Duplicate:
		report.Warn(end, fmt.Errorf("virtual port %d has the GUID %v of another port, and is left out", port.Index, info.GUID))
	case !info.LIDRequired:
	case lid == 0:
		report.Fail(end, fmt.Errorf("%w: no LID is left for virtual port %d", status.ErrCapacity, port.Index))
	case !writable && info.State == mad.PortActive && info.LID != lid:
		report.Fail(end, fmt.Errorf("virtual port %d has the LID %v of another port, and cannot be given a new one", port.Index, info.LID))
	}
}
