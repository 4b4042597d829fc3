package adaptive

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// trial is how far a switch has been shown to work as this manager thinks. Reading a table back cannot show
// that, since a modifier that selects the wrong thing may do so each time.
type trial struct {
	// bounds counts the Gets that have shown the table of groups to end where it should.
	bounds int
	// probes holds the ports that answered by LID before anything was written. asked counts those that have been tried.
	probes        []*topology.Port
	asked, misses int
	// enabled is set once this manager has switched adaptive routing on, and passed counts the probes that have answered since.
	enabled bool
	passed  int
}

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	r := k.switches.Of(end)
	if !k.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	if job, due := k.examine(end, r); due {
		return job, true
	}
	if k.isUnwanted(r) {
		return k.retreat(end, r)
	}
	if job, due := k.readGroups(r); due {
		return job, true
	}
	layout := k.plan.layoutOf(end)
	switch {
	case layout == nil:
	case k.isKept(r) && k.phase == narrowing:
		return k.writeTables(end, r, layout)
	case k.phase == widening && k.linear.Settled() && class != dispatch.Repair && (k.isKept(r) || k.plan.unfit == nil):
		return k.widen(end, r, layout)
	}
	return dispatch.Job{}, false
}

// retreat writes every block of the linear table, whatever a Get has shown, and then switches adaptive routing off.
func (k *Kind) retreat(end *topology.Port, r *record) (dispatch.Job, bool) {
	held := k.linear.Holds(end)
	if held == nil || !r.retreat.begun && (!k.linear.Settled() || k.state.Routes.Provisional) {
		return dispatch.Job{}, false
	}
	r.retreat.begun = true
	if first := r.retreat.next * mad.LIDsPerBlock; first < len(held) && first <= int(end.Node.Switch.LinearFDBTop) {
		block := &mad.LinearForwardingTable{Ports: [mad.LIDsPerBlock]byte(held[first:])}
		return dispatch.Job{Set: true, Attribute: block, Modifier: uint32(r.retreat.next), Done: func(err error) error {
			if err == nil {
				r.retreat.next++
			}
			return err
		}}, true
	}
	info := r.info
	info.Enabled, info.Recovery, info.SendNotifications, info.HashFeatures = false, false, false, 0
	return dispatch.Job{Set: true, Attribute: &info, Done: func(err error) error {
		if err != nil {
			return fmt.Errorf("switching adaptive routing off: %w", err)
		}
		r.retreat.cleared, r.examined = true, false
		return nil
	}}, true
}

// readGroups reads the groups in use that are not known, and for an audit those that are.
func (k *Kind) readGroups(r *record) (dispatch.Job, bool) {
	if !k.isKept(r) {
		return dispatch.Job{}, false
	}
	number, due := 0, false
	if k.phase == waiting {
		number, due = r.tables.unreadGroups()
	}
	for ; !due && r.auditing && r.auditAt < len(r.tables.groups); r.auditAt++ {
		number, due = r.auditAt, r.tables.groups[r.auditAt] != nil
	}
	r.auditing = r.auditing && due
	got := new(mad.AdaptiveGroupTable)
	return k.get(r, got, number, func() {
		if store(&r.tables.groups, number, *got) {
			k.replan()
		}
	}), due
}

// writeTables returns the next Set that takes the groups, and then the routes, to what they should be in this phase.
func (k *Kind) writeTables(end *topology.Port, r *record, layout *layout) (dispatch.Job, bool) {
	if r.writePhase != k.phase {
		r.writePhase, r.writeAt = k.phase, 0
	}
	for number := 0; r.writeAt == 0 && number*mad.PortSetsPerBlock < len(layout.groups); number++ {
		if block, differs := layout.groupBlock(&r.tables, number, k.phase); differs {
			return setBlock(k, end, &r.tables.groups, number, block), true
		}
	}
	for ; r.writeAt*blockSize < len(layout.row); r.writeAt++ {
		if block, differs := k.plan.routeBlock(layout, &r.tables, r.writeAt, k.phase); differs {
			return setBlock(k, end, &r.tables.routes, r.writeAt, block), true
		}
	}
	return dispatch.Job{}, false
}

// widen gives a switch all its choices. One that is static so far is tried first, and only one of each kind until that has passed.
func (k *Kind) widen(end *topology.Port, r *record, layout *layout) (dispatch.Job, bool) {
	t, model := &r.trial, end.Node.Info.DeviceID
	if !r.info.Enabled && !k.proven[model] && k.canaries[model] == nil {
		k.canaries[model] = end
	}
	switch wanted := shaped(r.info, k.config.SLs); {
	case !r.info.Enabled && !k.proven[model] && k.canaries[model] != end:
		return dispatch.Job{}, false
	case r.info != wanted:
		return k.setInfo(end, r, wanted), true
	case t.bounds < 2:
		return k.checkBound(end, r), true
	case !r.info.Enabled && t.asked < len(layout.probes):
		return k.tryProbe(end, t, layout.probes[t.asked])
	case t.enabled && t.passed < len(t.probes):
		return k.probe(end, t), true
	}
	if job, due := k.writeTables(end, r, layout); due {
		return job, true
	}
	if !r.info.Enabled {
		wanted := r.info
		wanted.Enabled, t.enabled = true, true
		return k.setInfo(end, r, wanted), true
	}
	if t.enabled && !k.proven[model] {
		k.proven[model], k.stale = true, true
	}
	return dispatch.Job{}, false
}

func (k *Kind) setInfo(end *topology.Port, r *record, wanted mad.AdaptiveRoutingInfo) dispatch.Job {
	info := wanted
	r.owned = true
	return dispatch.Job{Set: true, Attribute: &info, Done: func(err error) error {
		switch {
		case device.Refused(err):
			k.giveUp(end, err)
		case err != nil:
			r.examined = false
			return err
		default:
			r.info = info
			if info.Enabled != wanted.Enabled || info != shaped(info, k.config.SLs) {
				k.giveUp(end, errors.New("the switch does not take the settings"))
			}
			if k.phase != widening || info.GroupCap != wanted.GroupCap {
				k.replan()
			}
		}
		return nil
	}}
}

// checkBound confirms the modifier of the groups with Gets: the last block must exist, and the next must not.
// The probes cannot do that, since SMPs keep to the static ports.
func (k *Kind) checkBound(end *topology.Port, r *record) dispatch.Job {
	beyond := r.trial.bounds
	number := (int(r.info.GroupCap)-1)/mad.PortSetsPerBlock + beyond
	return dispatch.Job{Attribute: new(mad.AdaptiveGroupTable), Modifier: uint32(number), Done: func(err error) error {
		switch {
		case err != nil && !device.Refused(err):
			return err
		case (err != nil) != (beyond == 1):
			k.giveUp(end, fmt.Errorf("its table of %d groups does not end where it should, so it reads the modifier in another way", r.info.GroupCap))
		default:
			r.trial.bounds++
		}
		return nil
	}}
}

// tryProbe finds out whether a port answers by LID while the switch is static. The first is the switch's own, which must.
func (k *Kind) tryProbe(end *topology.Port, t *trial, guid mad.GUID) (dispatch.Job, bool) {
	to := k.env.Observer.ByGUID(guid)
	if to == nil {
		to = end
	}
	return dispatch.Job{Attribute: new(mad.NodeInfo), To: to, Optional: true, Done: func(err error) error {
		switch {
		case errors.Is(err, dispatch.ErrStale):
		case err == nil:
			t.probes, t.asked = append(t.probes, to), t.asked+1
		case t.misses < dispatch.Patience:
			t.misses++
		case to != end:
			t.asked++
		case !k.env.Dispatcher.Silent(end):
			k.giveUp(end, fmt.Errorf("it cannot be probed: %w", err))
		}
		return nil
	}}, true
}

// probe does not hold it against the switch if the fabric has changed meanwhile.
func (k *Kind) probe(end *topology.Port, t *trial) dispatch.Job {
	to, routes := t.probes[t.passed], k.state.Routes
	if !k.env.Registry.Holds(to.Node) || !k.env.Observer.Present(to) {
		to = end
	}
	return dispatch.Job{Attribute: new(mad.NodeInfo), To: to, Optional: true, Done: func(err error) error {
		switch {
		case err == nil:
			t.passed++
		case !errors.Is(err, umad.ErrTimeout):
			return err
		case routes == k.state.Routes && k.linear.Settled():
			k.giveUp(end, fmt.Errorf("LID %v has stopped answering since it was switched on", to.LID()))
		}
		return nil
	}}
}
