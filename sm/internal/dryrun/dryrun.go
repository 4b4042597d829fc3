// Package dryrun lets a manager run against a fabric without changing it. Each Set becomes a Get of what
// it would replace, and is recorded. The manager is then answered as if the Set had been applied.
package dryrun

import (
	"cmp"
	"reflect"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Write is a Set that was not sent. Old is nil if the device would not tell what it holds.
type Write struct {
	Place    status.Place
	Modifier uint32
	Old, New mad.Attribute
}

// Recorder stands between a dispatcher and the fabric. The zero value is ready for use.
type Recorder struct {
	// Writes is in the order of the Sets.
	Writes  []Write
	applied map[location]mad.Attribute
	// tops holds the LinearFDBTop that each switch had before its first Set of SwitchInfo.
	tops map[mad.GUID]*mad.LID
}

type location struct {
	place     status.Place
	attribute mad.AttributeID
	modifier  uint32
}

// Rewrite is for [dispatch.Hooks].
func (r *Recorder) Rewrite(port *topology.Port, job dispatch.Job) dispatch.Job {
	id := job.Attribute.AttributeID()
	at := location{status.PlaceOf(port), id, readModifier(id, job.Modifier)}
	get := dispatch.Job{Attribute: clone(job.Attribute), Modifier: at.modifier, Optional: job.Optional, Overdue: job.Overdue}
	applied := r.applied[at]
	// A switch need not show a block of routes above its LinearFDBTop.
	unreadable := id == mad.AttrLinearForwardingTable && job.Set && int(job.Modifier)*mad.LIDsPerBlock > r.realTop(port)
	if applied != nil || unreadable {
		get.Attribute = nil
	}
	get.Done = func(err error) error {
		held := cmp.Or(applied, get.Attribute)
		switch {
		case err != nil && (!job.Set || !device.Refused(err)):
			return job.Done(err)
		case !job.Set:
			return job.Done(job.Attribute.Decode(held.Append(nil)))
		case err != nil:
			held = nil
		}
		r.apply(at, job, held)
		return job.Done(nil)
	}
	return get
}

// realTop returns the LinearFDBTop that a switch had before the dry run, or -1 if it has no routes.
func (r *Recorder) realTop(end *topology.Port) int {
	top := cmp.Or(r.tops[end.Node.GUID()], &end.Node.Switch.LinearFDBTop)
	if !top.IsUnicast() {
		return -1
	}
	return int(*top)
}

// apply turns the job's attribute into what the device would then hold, and records the Set.
func (r *Recorder) apply(at location, job dispatch.Job, held mad.Attribute) {
	if r.applied == nil {
		r.applied, r.tops = map[location]mad.Attribute{}, map[mad.GUID]*mad.LID{}
	}
	written := job.Attribute
	switch old := held.(type) {
	case *mad.PortInfo:
		keepUnchanged(written.(*mad.PortInfo), old)
	case *mad.SwitchInfo:
		info := written.(*mad.SwitchInfo)
		info.PortStateChange = old.PortStateChange && !info.PortStateChange // writing true clears it
		r.tops[at.place.Node] = cmp.Or(r.tops[at.place.Node], &old.LinearFDBTop)
	}
	r.applied[at] = clone(written)
	r.Writes = append(r.Writes, Write{Place: at.place, Modifier: job.Modifier, Old: held, New: r.applied[at]})
	// An adapter shows its virtual ports only once they have really been enabled.
	if info, ok := written.(*mad.VirtualizationInfo); ok {
		r.applied[at] = &mad.VirtualizationInfo{Enabled: info.Enabled}
	}
	// The request to register again is no state of the port, and a link that is restarted comes back in Init.
	if info, ok := written.(*mad.PortInfo); ok {
		info.ClientReregister = false
		if info.State == mad.PortDown {
			info.State = mad.PortInit
		}
		r.applied[at] = clone(info)
	}
}

// keepUnchanged fills in the fields that a Set leaves as they are by giving 0.
func keepUnchanged(info, old *mad.PortInfo) {
	info.State, info.PhysState = cmp.Or(info.State, old.State), cmp.Or(info.PhysState, old.PhysState)
	info.LinkDownDefaultState = cmp.Or(info.LinkDownDefaultState, old.LinkDownDefaultState)
	info.LinkWidthEnabled, info.LinkSpeedEnabled = old.LinkWidthEnabled, old.LinkSpeedEnabled
	info.LinkSpeedExtEnabled, info.LinkSpeedExt2Enabled = old.LinkSpeedExtEnabled, old.LinkSpeedExt2Enabled
	info.LocalPort = old.LocalPort
}

// readModifier returns the modifier with which to read what a Set would replace.
func readModifier(id mad.AttributeID, modifier uint32) uint32 {
	if id == mad.AttrSLToVLTable {
		return modifier &^ mad.SLToVLAllInputs
	}
	return modifier
}

func clone(attribute mad.Attribute) mad.Attribute {
	original := reflect.ValueOf(attribute).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	return copied.Interface().(mad.Attribute)
}
