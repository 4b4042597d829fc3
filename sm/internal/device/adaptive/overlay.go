package adaptive

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/topology"
)

// Admits implements [lft.Overlay].
func (k *Kind) Admits() bool { return k.isNarrowed() }

// Read implements [lft.Overlay].
func (k *Kind) Read(end *topology.Port, block int, done func(ports []byte)) (dispatch.Job, bool) {
	r := k.switches.Of(end)
	if job, due := k.examine(end, r); due {
		return job, true
	}
	if !r.info.Enabled || r.unreadable {
		return dispatch.Job{}, false
	}
	if r.partOf != block {
		r.partOf, r.partAt = block, 0
	}
	got, number := new(mad.AdaptiveForwardingTable), block*partsPerBlock+r.partAt
	return k.get(r, got, number, func() {
		if store(&r.tables.routes, number, *got) {
			k.replan()
		}
		r.partAt = (r.partAt + 1) % partsPerBlock
		if r.partAt > 0 {
			return
		}
		ports := make([]byte, mad.LIDsPerBlock)
		for i := range ports {
			ports[i] = byte(r.tables.route(block*mad.LIDsPerBlock + i).Port)
		}
		done(ports)
	}), true
}

// Write implements [lft.Overlay]. It changes the static ports, and leaves the choices as they are.
func (k *Kind) Write(end *topology.Port, block int, ports []byte, done func()) (dispatch.Job, bool) {
	r := k.switches.Of(end)
	if job, due := k.examine(end, r); due {
		return job, true
	}
	if !k.isKept(r) {
		// A Set of the linear table may change the adaptive one.
		for part := block * partsPerBlock; part < min((block+1)*partsPerBlock, len(r.tables.routes)); part++ {
			r.tables.routes[part], r.writeAt = nil, 0
		}
		return dispatch.Job{}, false
	}
	var differing []int
	var wanted [partsPerBlock]mad.AdaptiveForwardingTable
	for part := range wanted {
		number := block*partsPerBlock + part
		for i := range blockSize {
			wanted[part].Routes[i] = r.tables.route(number*blockSize + i)
			wanted[part].Routes[i].Port = mad.PortNumber(ports[part*blockSize+i])
		}
		if held := blockAt(r.tables.routes, number); held == nil || *held != wanted[part] {
			differing = append(differing, part)
		}
	}
	if len(differing) == 0 {
		differing = append(differing, 0) // the last Set had to be repeated, and has yet to be reported
	}
	job := setBlock(k, end, &r.tables.routes, block*partsPerBlock+differing[0], wanted[differing[0]])
	settle := job.Done
	job.Done = func(err error) error {
		failure := settle(err)
		if err == nil && len(differing) == 1 {
			done()
		}
		return failure
	}
	return job, true
}

var errStillOn = errors.New("the switch was told to stop routing adaptively, and has not")

// examine returns the SMP that must come before any other: a Set that is not acknowledged, or a Get of what the switch can do and does.
func (k *Kind) examine(end *topology.Port, r *record) (dispatch.Job, bool) {
	if r.pending != nil && k.isOn() {
		return *r.pending, true
	}
	r.pending = nil
	if !k.needsExamining(end, r) {
		return dispatch.Job{}, false
	}
	if job, due := r.capabilities.ask(end.Node); due {
		return job, true
	}
	if !r.capabilities.Has(mad.MellanoxCapAdaptiveRouting) && !r.capabilities.Has(mad.MellanoxCapAdaptiveRevision1) {
		r.examined = true
		return dispatch.Job{}, false
	}
	got := new(mad.AdaptiveRoutingInfo)
	return dispatch.Job{Attribute: got, Done: func(err error) error {
		if err != nil && !device.Refused(err) {
			return err
		}
		if *got != r.info {
			r.info, r.trial = *got, trial{}
			k.replan()
		}
		r.examined, r.owned = true, r.owned && (got.Enabled || r.tainted) || k.isKept(r)
		return k.confirmRetreat(end, r)
	}}, true
}

// confirmRetreat has the linear table read back, now that it is the one in use.
func (k *Kind) confirmRetreat(end *topology.Port, r *record) error {
	if !r.retreat.cleared {
		return nil
	}
	r.retreat.cleared = false
	if r.info.Enabled {
		return errStillOn
	}
	r.retreat, r.tables, r.trial, r.tainted = retreat{}, tables{}, trial{}, false
	k.linear.Audit(end, dispatch.BringUp)
	k.replan()
	return nil
}

// get reads a block of an adaptive table. A switch that refuses is not asked for more.
func (k *Kind) get(r *record, block mad.Attribute, number int, then func()) dispatch.Job {
	return dispatch.Job{Attribute: block, Modifier: uint32(number), Done: func(err error) error {
		switch {
		case err == nil:
			then()
		case device.Refused(err):
			r.unreadable = true
			k.replan()
		default:
			return err
		}
		return nil
	}}
}

// setBlock puts a block on record, and returns the Set of it.
func setBlock[T comparable, P interface {
	*T
	mad.Attribute
}](k *Kind, end *topology.Port, blocks *[]*T, number int, wanted T) dispatch.Job {
	r, sent := k.switches.Of(end), new(wanted)
	store(blocks, number, wanted)
	r.tainted, r.owned = true, true
	job := dispatch.Job{Set: true, Attribute: P(sent), Modifier: uint32(number), Done: func(err error) error {
		switch {
		case device.Refused(err):
			k.giveUp(end, err)
		case err != nil:
			return err
		case *sent != wanted:
			k.giveUp(end, fmt.Errorf("block %d of %s does not hold what was written", number, P(sent).AttributeID().Name(mad.ClassSMP)))
		}
		r.pending = nil
		return nil
	}}
	r.pending = &job
	return job
}
