package master

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Progress is how far a drain has come. Package sm describes the values.
type Progress string

// The stages of a drain.
const (
	Moving   Progress = "moving"
	Drained  Progress = "drained"
	Needed   Progress = "needed"
	Deferred Progress = "deferred"
)

// DrainStatus is a drain with its progress.
type DrainStatus struct {
	drains.Drain
	Progress Progress
	// Obstacle says why the traffic is not moving off, if it is not.
	Obstacle error
	// Routes and Groups count the routes between hosts, and the multicast trees, that still use what is drained.
	Routes int64
	Groups int
}

var errNeeded = errors.New("hosts have no other way")

// status tells how far a drain has come. routes are those in place, or nil, and resting says that no work is due.
func (d *drainer) status(drain drains.Drain, routes *desired.Routes, trees map[status.Place][]mad.LID, resting bool) DrainStatus {
	s := DrainStatus{Drain: drain, Progress: Moving}
	if routes == nil {
		return s
	}
	groups := map[mad.LID]bool{}
	for _, port := range drain.Cables(routes.Tables.Fabric()) {
		// Each route through a switch enters it once.
		senders := []*topology.Port{port.Peer, port}
		if drain.IsSwitch() {
			senders = senders[:1]
		}
		for _, sender := range senders {
			s.Routes += routes.Load(sender)
			for _, mlid := range trees[status.PlaceOf(sender)] {
				groups[mlid] = true
			}
			s.Obstacle = cmp.Or(s.Obstacle, d.unwritable(sender))
		}
	}
	s.Groups = len(groups)
	deferred, judged := routes.Drains[drain.Key]
	switch {
	case !judged || s.Obstacle != nil:
	case deferred != nil:
		s.Progress, s.Obstacle = Deferred, deferred
	case s.Routes == 0 && s.Groups == 0:
		s.Progress = Drained
	case s.Routes > 0:
		s.Progress, s.Obstacle = Needed, errNeeded
	case resting:
		s.Obstacle = errors.New("a multicast tree whose members are not known yet still uses it")
	}
	return s
}

var tableAttributes = []mad.AttributeID{
	mad.AttrLinearForwardingTable, mad.AttrMulticastForwardingTable, mad.AttrAdaptiveForwardingTable, mad.AttrAdaptiveGroupTable,
}

// unwritable returns an error if the switch of a port may not hold its tables.
func (d *drainer) unwritable(port *topology.Port) error {
	end := d.core.observer.Find(status.Place{Node: port.Node.GUID()})
	if end == nil || !ports.IsTrunk(port) {
		return nil
	}
	if _, cause := d.core.dispatcher.Trouble(end, tableAttributes...); cause != nil {
		return fmt.Errorf("%v cannot be written: %w", port.Node, cause)
	}
	return nil
}

// list returns all drains with their progress, oldest first.
func (d *drainer) list(resting bool) (all []DrainStatus) {
	if len(d.set) == 0 {
		return nil
	}
	trees := map[status.Place][]mad.LID{}
	for _, block := range d.core.kinds.Multicast.Held() {
		for mlid, mask := range block.MLIDs {
			for bit := range 16 {
				if place := (status.Place{Node: block.Switch, Number: mad.PortNumber(16*block.Position + bit)}); mask&(1<<bit) != 0 {
					trees[place] = append(trees[place], mlid)
				}
			}
		}
	}
	for _, drain := range d.set.List() {
		if drain.Cause != drains.Disabled {
			all = append(all, d.status(drain, d.core.kinds.Routes.InPlace(), trees, resting))
		}
	}
	return all
}

// report warns of each automatic drain, and of each drain that hosts still depend on.
func (d *drainer) report(report *status.Report, routes *desired.Routes) {
	automatic := digest{what: "links that the manager has drained, or would"}
	for _, drain := range d.set.List() {
		port, s := d.core.observer.Find(drain.Target), d.status(drain, routes, nil, false)
		switch {
		case port == nil || drain.Cause == drains.Disabled:
		case s.Progress == Needed && !drain.IsAutomatic():
			report.Warn(port, fmt.Errorf("%w: it is drained, and still carries routes: %w", desired.ErrRouting, s.Obstacle))
		case !drain.IsAutomatic():
		case s.Progress == Needed || s.Progress == Deferred:
			automatic.add(slog.LevelWarn, port, fmt.Sprintf("%s, and still carries routes: %v", drain.Reason, s.Obstacle))
		default:
			automatic.add(slog.LevelWarn, port, drain.Reason+", and carries no route")
		}
	}
	automatic.warn(report, status.ErrBadLink)
}
