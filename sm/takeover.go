package sm

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// takeoverPatience is how long a takeover waits for the Store, and for the predecessor's port.
const takeoverPatience = 100 * time.Millisecond

// start finds out whom this master succeeds, and reports whether it is still master then. A manager
// that has only lost its own link, or the M_Key, finds that out here, before it takes the Store's epoch.
func (t *term) start() bool {
	t.meters.begin("taking over")
	if err := t.checkConnected(); err != nil {
		t.cannotRead(t.ctx, err)
		t.inform(t.ctx, (*election.Machine).PortDown)
		return false
	}
	t.identifyPredecessor()
	if local := t.known.fabric.Local; local.Peer != nil && !local.Node.IsSwitch() {
		t.foundSMLID.Store(uint32(local.Peer.EndPort().Info.MasterSMLID))
	} else {
		t.foundSMLID.Store(uint32(local.Info.MasterSMLID))
	}
	for _, d := range t.known.devices {
		for i := range d.ports {
			state := &d.ports[i]
			state.ours, state.granted, state.reregister = false, nil, false
		}
	}
	return true
}

func (t *term) checkConnected() error {
	r := t.newRound(t.ctx)
	if t.known.fabric.Local == nil {
		fabric, err := t.walk(t.ctx, r.client, topology.DiscoverOptions{})
		if err == nil {
			t.known.adopt(fabric)
		}
		return err
	}
	local := t.known.fabric.Local
	var info mad.PortInfo
	err := r.get(local, uint32(local.Number), &info)
	if err == nil && !local.Node.IsSwitch() && info.State <= mad.PortDown {
		return errLinkDown
	}
	return err
}

// lose acts on a failure to see the fabric at all.
func (t *term) lose(ctx context.Context, err error) {
	if errors.Is(err, errLinkDown) {
		t.inform(ctx, (*election.Machine).PortDown)
	}
	t.cannotRead(ctx, err)
}

// identifyPredecessor asks the ports whom they take for their master, if the election does not know.
func (t *term) identifyPredecessor() {
	fabric, s := t.known.fabric, &t.succession
	index := fabric.Index()
	if s.predecessor == 0 {
		s.predecessor = lastMaster(fabric, func(lid mad.LID) mad.GUID {
			if port := index.ByLID(lid); port != nil {
				return port.GUID
			}
			if stored := t.stored.Load(); stored.lids[stored.master] == lid {
				return stored.master
			}
			return unknownMaster
		})
	}
	if port := index.ByGUID(s.predecessor); port != nil {
		t.predecessorLID = port.LID()
	}
	if s.said = t.testimony(s.predecessor); s.said != nil {
		s.vouched = s.said.ours && !s.said.behind && time.Since(s.said.at) < testimonyLife+t.config.Load().Election.FailoverAfter
	}
	t.witness.Store(nil)
}

// lastMaster goes by the switches if there are any, since a host can say what it likes. Any sign of another master counts.
func lastMaster(fabric *topology.Fabric, owner func(mad.LID) mad.GUID) (master mad.GUID) {
	switched := slices.ContainsFunc(fabric.Nodes(), (*topology.Node).IsSwitch)
	for end := range fabric.EndPorts() {
		if end.Node.IsSwitch() != switched || !inUse(end) || end.Info.MasterSMLID == 0 {
			continue
		}
		if master = owner(end.Info.MasterSMLID); master != fabric.Local.GUID {
			break
		}
	}
	return master
}

// takeOver answers queries from what the standby knew, and points the ports at this manager. The first pass checks the rest.
func (t *term) takeOver(ctx context.Context) {
	r, fabric := t.newRound(ctx), t.known.fabric
	local := fabric.Local
	var info mad.PortInfo
	if !t.known.warm || r.get(local, uint32(local.Number), &info) != nil || info.LID != local.LID() || !info.LID.IsUnicast() {
		return
	}
	t.keeper.awaitOpen(ctx, takeoverPatience)
	for _, port := range keyHolders(local) {
		if r.port(port).keysSure = false; r.readKeys(port) == nil {
			held := r.port(port).keys()
			_ = r.writeKeys(port, partition.Fit(held, withFullDefault(held), ports.KeyCapacity(port)).Final) // the first pass tries again
		}
	}
	policy := t.policy.Load()
	plan, err := policy.policy.Plan(fabric, t.config.Load().planOptions())
	if err != nil || ctx.Err() != nil {
		return
	}
	t.sa.Inherit(t.known.heldMulticast())
	if t.serve(t.known.heldTables(), policy, plan) != nil {
		return
	}
	var others, last []*topology.Port
	for end := range fabric.EndPorts() {
		switch {
		case end == local || !end.LID().IsUnicast():
		case end.GUID == t.succession.predecessor: // it answers queries until it sees this, unless it is dead
			last = append(last, end)
		default:
			others = append(others, end)
		}
	}
	t.point(r, []*topology.Port{local}, info.LID)
	t.point(r, others, info.LID)
	t.foundSMLID.Store(uint32(info.LID))
	// If the predecessor's host is dead, waiting for it would only delay the first pass.
	brief, cancel := context.WithTimeout(ctx, takeoverPatience)
	defer cancel()
	r.ctx = brief
	t.point(r, last, info.LID)
}

// point gives ports a new master by the routes in place, and gives up if those are mostly broken.
func (t *term) point(r *round, ends []*topology.Port, master mad.LID) {
	const tolerated = 64
	var balance atomic.Int64
	config := t.config.Load()
	each(r, ends, func(end *topology.Port) {
		if balance.Load() < -tolerated {
			return
		}
		route := smp.ToLID(end.LID()).WithKey(end.Info.MKey)
		if end.GUID == t.port.GUID {
			route = end.Route()
		}
		err := r.amend(end, route, config.Keys.M, func(info *mad.PortInfo) {
			// Linux learns of a new SM LID only from this event, so it is sent even if nothing was lost.
			info.ClientReregister = (info.MasterSMLID != master || !t.carriedOver(info)) && info.CapabilityMask.Has(mad.CapClientReregistration)
			info.MasterSMLID = master
		})
		if err != nil {
			balance.Add(-1)
			return
		}
		balance.Add(1)
		r.port(end).ours = true
	})
}
