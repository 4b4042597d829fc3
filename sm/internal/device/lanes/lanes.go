// Package lanes is the kind of device state that the QoS tables hold: SL-to-VL maps and VL arbitration.
//
// A port gets them once it is armed, when its number of lanes is final, and before it becomes Active.
// A port in use is read first, so that what is right is not written.
package lanes

import (
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Config says what the tables should hold.
type Config struct {
	// Settings is nil if the tables are to be left alone.
	Settings *qos.Settings
	MaxVLs   mad.VLCount
	// Plain writes a switch's maps one pair of ports at a time, even if it offers to take all inputs at once.
	Plain bool
}

// Kind implements [device.Kind].
type Kind struct {
	device.Base
	env    device.Env
	queue  *dispatch.Queue
	source func() Config
	config Config
	state  *desired.State
	cache  cache
	// records is nil until there are Settings.
	records *perport.Table[record]
	// plain is set for a switch that has refused to take all inputs at once.
	plain *perport.Table[bool]
}

type record struct {
	// held is what the port was last seen or made to hold. Subnet administration reads it.
	held atomic.Pointer[qos.Tables]
	sure bool
	// target is the tables that are being checked or written, and step how far that has come.
	target     *qos.Tables
	step       int
	writing    bool
	checkClass dispatch.Class
}

// New returns the kind.
func New(env device.Env, config func() Config) *Kind {
	k := &Kind{env: env, source: config, plain: perport.Ends[bool](env.Registry)}
	k.queue = env.Dispatcher.NewQueue(k, nil)
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state, k.config = state, k.source()
	if k.config.Settings == nil {
		return
	}
	if k.records == nil {
		k.records = perport.Ports[record](k.env.Registry)
	}
	if state.Addresses != nil && (before.Addresses == nil || state.Settings != before.Settings) {
		for port := range k.env.Observer.Ports() {
			k.Changed(port)
		}
	}
}

// wanted returns the tables of a port, or nil if it has none to be given now.
func (k *Kind) wanted(port *topology.Port) *qos.Tables {
	if k.config.Settings == nil || !ports.HasLink(port) || port.Info.State < mad.PortArmed || !k.env.Observer.Present(port) {
		return nil
	}
	lanes := port.Info.OperationalVLs
	if most := k.config.MaxVLs; port.Number == 0 && most != 0 {
		lanes = min(lanes, most) // port 0 has no link to come up with fewer
	}
	return k.cache.tables(k.config.Settings, port, lanes)
}

func (r *record) holds(wanted *qos.Tables) bool {
	held := r.held.Load()
	return r.sure && (held == wanted || *held == *wanted)
}

// Changed implements [device.Kind].
func (k *Kind) Changed(port *topology.Port) {
	wanted := k.wanted(port)
	if wanted == nil || k.state.Addresses == nil {
		return
	}
	r := k.records.Of(port)
	if !r.holds(wanted) {
		k.queue.Wake(port, dispatch.BringUp)
	} else if r.target != nil {
		k.queue.Wake(port, r.checkClass)
	}
}

// Forget implements [device.Kind].
func (k *Kind) Forget(port *topology.Port, _ observe.Cause) {
	if k.records != nil {
		r := k.records.Of(port)
		r.sure, r.target = false, nil
	}
}

// Audit implements [device.Kind].
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	served := ports.Served(end)
	for i := range served {
		port := &served[i]
		wanted := k.wanted(port)
		if wanted == nil {
			continue
		}
		if r := k.records.Of(port); r.target == nil {
			r.target, r.step, r.writing, r.checkClass = wanted, 0, false, class
			k.queue.Wake(port, class)
		}
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool { return k.queue.Idle(dispatch.BringUp) }

// Ready implements [device.Kind]. A link is worth more than its QoS, so a port that keeps failing is not held back.
func (k *Kind) Ready(port *topology.Port, state mad.PortState) bool {
	wanted := k.wanted(port)
	return state < mad.PortActive || wanted == nil || k.records.Of(port).holds(wanted) ||
		k.env.Dispatcher.Hopeless(port, mad.AttrSLToVLTable, mad.AttrVLArbitrationTable)
}

// ShapePort implements [device.Kind].
func (k *Kind) ShapePort(port *topology.Port, wish *device.PortWish) {
	if k.config.Settings != nil && ports.HasLink(port) {
		wish.HighLimit = k.cache.tables(k.config.Settings, port, wish.VLs).HighLimit
	}
}

// Describe implements [device.Kind].
func (k *Kind) Describe(subnet *saserver.Subnet) {
	if k.records == nil {
		return
	}
	recordOf := k.records.For(subnet.Fabric)
	held := func(port *topology.Port) *qos.Tables {
		if r := recordOf(port); r != nil && r.held.Load() != nil {
			return r.held.Load()
		}
		return new(qos.Tables)
	}
	subnet.CheckLanes = k.config.Settings != nil && k.cache.drops
	subnet.SLToVL = func(out *topology.Port, _ mad.PortNumber) mad.SLToVLTable { return held(out).SLToVL }
	subnet.VLArbitration = func(port *topology.Port, wanted mad.VLArbitrationBlock) mad.VLArbitrationTable {
		for block, table := range held(port).Arbitration() {
			if block == wanted {
				return table
			}
		}
		return mad.VLArbitrationTable{}
	}
}

// Next implements [dispatch.Source].
func (k *Kind) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	wanted := k.wanted(port)
	if wanted == nil {
		return dispatch.Job{}, false
	}
	r := k.records.Of(port)
	needed := k.state.Addresses != nil && !r.holds(wanted)
	if needed && r.target != wanted {
		r.target, r.step, r.writing = wanted, 0, r.sure || port.Info.State < mad.PortActive
	}
	if r.target != wanted || !needed && class != r.checkClass {
		return dispatch.Job{}, false
	}
	if job, due := k.stepAt(port, r); due {
		return job, true
	}
	r.held.Store(wanted)
	r.sure, r.target = true, nil
	if !ports.IsActive(port) {
		k.env.Peers.Reconsider(port, dispatch.BringUp)
	}
	return dispatch.Job{}, false
}

// stepAt returns the SMP for a record's next step, or false after the last. The arbitration blocks come first.
func (k *Kind) stepAt(port *topology.Port, r *record) (dispatch.Job, bool) {
	tables, step := r.target, r.step
	for block, table := range tables.Arbitration() {
		if step == 0 {
			return k.job(port, r, &table, mad.VLArbitrationModifier(port.Number, block), func() bool { return tables.Holds(block, &table) }), true
		}
		step--
	}
	optimized := r.writing && port.Node.Switch.OptimizedSLToVLMapping&1 != 0 && !k.config.Plain && !*k.plain.Of(port)
	modifier, due := mapModifier(port, step, r.writing, optimized)
	if !due || !tables.HasSLToVL {
		return dispatch.Job{}, false
	}
	table := tables.SLToVL
	job := k.job(port, r, &table, modifier, func() bool { return table == tables.SLToVL })
	if optimized {
		done := job.Done
		job.Slow, job.Done = true, func(err error) error {
			if device.Refused(err) {
				*k.plain.Of(port) = true
				return nil
			}
			// One Set stands for all the steps of the plain way.
			if err == nil && r.target == tables {
				r.step += len(port.Node.Ports)
			}
			return done(err)
		}
	}
	return job, true
}

// job makes a step's Get or Set. isRight judges the answer to a Get.
func (k *Kind) job(port *topology.Port, r *record, attribute mad.Attribute, modifier uint32, isRight func() bool) dispatch.Job {
	tables, writing := r.target, r.writing
	r.sure = r.sure && !writing
	return dispatch.Job{Set: writing, Attribute: attribute, Modifier: modifier, Done: func(err error) error {
		switch {
		case err != nil && (writing || !device.Refused(err)):
			return err
		case r.target != tables:
		case writing || err == nil && isRight():
			r.step++
		case k.state.Addresses == nil:
			r.sure, r.target = false, nil
			r.held.Store(nil)
		default:
			if err == nil && r.sure && r.holds(tables) {
				k.env.Overwritten(port, "lane tables")
			}
			r.sure, r.step, r.writing = false, 0, true
		}
		return nil
	}}
}
