package sm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/lids"
	"github.com/ibkit/ibkit/topology"
)

// takeStoredLIDs merges what the keeper has read into the memory of LIDs. The Store outranks the configuration.
func (t *term) takeStoredLIDs(w *work) {
	t.mu.Lock()
	if t.pending.storedLIDs != nil {
		w.storedLIDs, t.pending.storedLIDs = t.pending.storedLIDs, nil
	}
	t.mu.Unlock()
	if w.storedLIDs == nil && t.settled {
		return
	}
	memory := lids.Memory{}
	maps.Copy(memory, t.config.Load().Addresses.LIDs)
	maps.Copy(memory, w.storedLIDs)
	maps.Copy(memory, t.known.lids)
	t.known.lids, t.lidsSaved, w.storedLIDs = memory, false, nil
}

// address gives each end port its LIDs, its master and its keys. It returns the far ends of the links that it restarted.
func (p *pass) address() (bounced []*topology.Port) {
	p.term.meters.begin("assigning LIDs")
	ends := slices.Collect(p.fabric.EndPorts())
	assigned := p.assignLIDs(ends)
	master := assigned[slices.Index(ends, p.fabric.Local)]
	p.rules.Subnet.SMLID = master
	if p.keyWaits = !p.term.isStored(p.config.Keys.M); p.keyWaits {
		p.warn(nil, errors.New("ports without protection get the M_Key once the store has taken it"))
	}
	// The manager goes first, and switches last: until they have a master they raise no trap for a restarted link.
	var local, hosts, switches []portJob
	for i, end := range ends {
		if assigned[i] == 0 {
			end.Info.LID = 0
			p.report(end, fmt.Errorf("%w: no LID is left", ErrCapacity))
			continue
		}
		job, due := p.addressJob(end, assigned[i], master)
		switch {
		case !due:
		case end == p.fabric.Local:
			local = append(local, job)
		case end.Node.IsSwitch():
			switches = append(switches, job)
		default:
			hosts = append(hosts, job)
		}
	}
	for _, jobs := range [][]portJob{local, hosts, switches} {
		for _, job := range jobs {
			if far := job.port.Peer; job.state == mad.PortDown {
				bounced, p.port(far).bounced, p.term.restarts[nameOf(far)] = append(bounced, far), true, time.Now()
			}
		}
		each(p.round, jobs, p.setAddress)
		p.term.peers.noteKey(&p.fabric.Local.Info)
		if len(local) > 0 && local[0].state == mad.PortDown {
			return bounced // nothing can be reached until the link is back
		}
	}
	p.term.foundSMLID.Store(uint32(master))
	p.term.saveCoverage()
	return bounced
}

func (p *pass) assignLIDs(ends []*topology.Port) []mad.LID {
	wanted := make([]lids.Port, len(ends))
	for i, end := range ends {
		wanted[i] = lids.Port{
			GUID: end.GUID, LMC: p.config.lmc(end), Current: end.Info.LID, InUse: inUse(end),
			Urgent: end == p.fabric.Local || end.Node.IsSwitch(),
		}
	}
	assigned, memory := lids.Assign(wanted, p.lids)
	if t := p.term; t.dry == nil && (!t.lidsSaved || !maps.Equal(memory, p.lids)) {
		t.keeper.putValue(keyLIDs, encodeLIDs(memory))
		t.lidsSaved = true
	}
	p.lids = memory
	return assigned
}

func (p *pass) addressJob(end *topology.Port, lid, master mad.LID) (portJob, bool) {
	state := p.port(end)
	if inUse(end) && (!state.ours || end.Info.MasterSMLID != master) {
		state.reregister = state.reregister || p.term.settled || end.Info.MasterSMLID != master || !p.term.carriedOver(&end.Info)
	}
	state.ours = true
	job := portJob{port: end, settings: p.wanted(end, lid)}
	// An adapter takes a new MTU or number of lanes as its link restarts.
	if end.Peer != nil && job.reshapes() && !p.port(end.Peer).bounced && p.dry == nil {
		job.state = mad.PortDown
	}
	return job, p.isDue(job)
}

// setAddress leaves the planned LID in the fabric even if the port has not taken it, so that no two ports have one.
func (p *pass) setAddress(job portJob) {
	end, want := job.port, &job.settings
	err := p.setPort(job)
	if info := &end.Info; err == nil && (info.LID != want.LID || info.MasterSMLID != want.SMLID) {
		err = fmt.Errorf("the port was given LID %v and SM LID %v, and has %v and %v", want.LID, want.SMLID, info.LID, info.MasterSMLID)
	}
	if err != nil {
		end.Info.LID, end.Info.LMC, p.port(end).unsure = want.LID, want.LMC, true
		p.fail(end, err)
	}
	p.port(end).master = end.Info.MasterSMLID
}
