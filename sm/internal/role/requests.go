package role

import (
	"context"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// Lease returns the permission to write.
func (d *Driver) Lease() *Lease { return &d.lease }

// Term returns the present term as master, or nil.
func (d *Driver) Term() Term {
	if t := d.term.Load(); t != nil {
		return *t
	}
	return nil
}

// Alarmed reports whether a rival, or this manager's own lack of progress, needs an operator.
func (d *Driver) Alarmed() bool { return d.alarmed.Load() }

// inform is elect for news from a duty, which is void once the duty has ended.
func (d *Driver) inform(duty context.Context, event func(*election.Machine, time.Time)) {
	d.elect(func(machine *election.Machine, now time.Time) {
		if duty.Err() == nil {
			event(machine, now)
		}
	})
}

// Discovered tells the election of the other managers' ports. It keeps no port, only routes to them.
func (d *Driver) Discovered(duty context.Context, local *topology.Port, managers []*topology.Port) {
	found := d.peers.enter(local, managers)
	for i := range found {
		found[i].Unproven = !d.admission.Admits(found[i].GUID)
	}
	d.inform(duty, func(machine *election.Machine, now time.Time) { machine.Discovered(now, found) })
}

// Admission returns what decides who may be a manager.
func (d *Driver) Admission() *Admission { return d.admission }

// Enroll gives the secret to a manager that has been admitted without it.
func (d *Driver) Enroll(ctx context.Context, peer mad.GUID) error {
	keys, address := d.config.Keys(), d.peers.find(peer)
	if !keys.Ring.Active() || keys.HasOwnKey() || !d.admission.IsMember(peer) {
		return link.ErrWrongKey
	}
	// While two parts of a fabric use the same LIDs, the route by LID can lead to anybody.
	directed := slices.DeleteFunc(slices.Clone(address.routes), func(route smp.Route) bool { return route.WithKey(0) == smp.ToLID(address.lid) })
	err := enroll(ctx, d.conn, d.config.Election.GUID, keys, link.Peer{GUID: peer, Routes: func() []smp.Route { return directed }})
	if err == nil {
		d.admission.enrolled(peer)
	}
	return err
}

// PortDown tells that the manager is cut off.
func (d *Driver) PortDown(duty context.Context) { d.inform(duty, (*election.Machine).PortDown) }

// Warmed tells that the standby can be handed the subnet.
func (d *Driver) Warmed(duty context.Context) { d.inform(duty, (*election.Machine).Warmed) }

// SetPriority takes a priority that has been validated.
func (d *Driver) SetPriority(priority mad.Priority) {
	d.elect(func(machine *election.Machine, now time.Time) { _ = machine.SetPriority(now, priority) })
}

// TakeIdentity tells what make a master showed while this manager stood by, if it was asked, and forgets that.
func (d *Driver) TakeIdentity(master mad.GUID) (ours, foreign bool) {
	said := d.identity.Swap(nil)
	if said == nil || said.master != master {
		return false, false
	}
	return said.ours, !said.ours
}

// Routes returns the ways to another manager. That by its LID comes first, since switches forward it without their processors.
func (d *Driver) Routes(peer mad.GUID) []smp.Route {
	address := d.peers.find(peer)
	routes := slices.Clone(address.routes)
	if address.byLID {
		routes[0], routes[1] = routes[1], routes[0]
	}
	return routes
}

// Managers returns a record for each manager, this one first, which has the LID own.
func (d *Driver) Managers(own mad.LID) []mad.SMInfoRecord {
	records := []mad.SMInfoRecord{{LID: own}}
	d.elect(func(machine *election.Machine, _ time.Time) {
		records[0].Info = machine.Info()
		for _, info := range d.peerInfos() {
			records = append(records, mad.SMInfoRecord{LID: d.peers.find(info.GUID).lid, Info: info})
		}
	})
	return records
}

// Health returns nil while the manager runs and is not stuck.
func (d *Driver) Health() error {
	var err error
	running := d.elect(func(*election.Machine, time.Time) {
		if slices.ContainsFunc(d.alarms, func(a election.Alarm) bool { return a.Kind == election.AlarmStuck }) {
			err = ErrStuck
		}
	})
	if !running {
		return status.ErrStopped
	}
	return err
}

// Resign gives the role of master up, and waits for the outcome.
func (d *Driver) Resign(ctx context.Context, resignation election.Resignation) error {
	ended := make(chan error, 1)
	running := d.elect(func(machine *election.Machine, now time.Time) {
		machine.Tick(now)
		master := machine.Role() == mad.SMMaster
		if err := machine.Resign(now, resignation); err != nil || !master {
			ended <- err
		} else {
			d.handovers = append(d.handovers, ended)
		}
	})
	if !running {
		return status.ErrStopped
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *Driver) endHandovers(err error) {
	for _, ended := range d.handovers {
		ended <- err
	}
	d.handovers = nil
}
