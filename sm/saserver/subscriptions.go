package saserver

import (
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// earlyWait is how long the report of a port's new capabilities waits for a pass to read them.
const earlyWait = 5 * time.Second

// subscription is one InformInfo of a port.
type subscription struct {
	info mad.InformInfo
	// to is where the request came from. Its LID is 0 if the subscription was restored.
	to      umad.Address
	trusted bool
}

// event is a notice, and what it takes to be told of it.
type event struct {
	notice mad.ReportedNotice
	// A notice about a port goes to that port and to those who can talk to it.
	port mad.GUID
	keys keySet
	// A notice about a group goes to the members of its partition.
	partition mad.PKey
}

func isSecurityTrap(trap mad.TrapNumber) bool {
	return trap >= mad.TrapBadMKey && trap <= mad.TrapBadSwitchPKey
}

func (s *subscription) matches(n *mad.ReportedNotice) bool {
	info := &s.info
	// Traps 64 to 67 come from the manager, and name in their details what they are about.
	named := n.Generic && n.Trap >= mad.TrapGIDInService && n.Trap <= mad.TrapGroupDeleted && info.GID == n.GID()
	switch {
	case info.GID != mad.GID{}:
		if !named && info.GID != n.IssuerGID {
			return false
		}
	case info.LIDRangeBegin == mad.PermissiveLID:
	case n.IssuerLID < info.LIDRangeBegin || n.IssuerLID > max(info.LIDRangeBegin, info.LIDRangeEnd):
		return false
	}
	return (info.IsGeneric != 0) == n.Generic && (s.trusted || !n.Generic || !isSecurityTrap(n.Trap)) &&
		(info.Type == mad.AnyNoticeType || info.Type == uint16(n.Type)) &&
		(info.Trap == mad.AnyTrap || info.Trap == n.Trap) &&
		(info.Producer == mad.AnyProducer || info.Producer == n.Producer)
}

// sameTopic reports whether two subscriptions ask for the same reports.
func sameTopic(a, b mad.InformInfo) bool {
	a.Subscribe, a.RespTimeValue = b.Subscribe, b.RespTimeValue
	if a.GID != (mad.GID{}) {
		a.LIDRangeBegin, a.LIDRangeEnd = b.LIDRangeBegin, b.LIDRangeEnd
	}
	return a == b
}

// subscriptionTable holds the subscriptions, and passes events on to the reporter.
type subscriptionTable struct {
	*shared
	hosts  *hostTable
	timers *timers
	byPort map[mad.GUID]*host
	// early holds the events that are to be reported with the next Subnet, or when earlyTimer runs out.
	early      []event
	earlyTimer *time.Timer
}

func (t *subscriptionTable) of(port mad.GUID) []subscription {
	if h := t.byPort[port]; h != nil {
		return h.subscriptions
	}
	return nil
}

func (t *subscriptionTable) set(port mad.GUID, subscriptions []subscription) {
	t.hosts.edit(port, func(h *host) {
		h.subscriptions = subscriptions
		if len(subscriptions) == 0 {
			delete(t.byPort, port)
		} else {
			t.byPort[port] = h
		}
	})
}

// subscriptionQuery is a request that changes or lists subscriptions.
type subscriptionQuery struct{ *query }

func (q subscriptionQuery) subscribe() mad.Status {
	var want mad.InformInfo
	if want.Decode(q.data) != nil || want.Subscribe > 1 || want.IsGeneric != 0 && isSecurityTrap(want.Trap) && !q.trusted {
		return mad.StatusInvalidRequest
	}
	entry := subscription{info: want, to: q.from, trusted: q.trusted}
	entry.info.QPN = q.from.QP
	list := q.subscriptions.of(q.requester.guid)
	i := slices.IndexFunc(list, func(other subscription) bool { return sameTopic(other.info, entry.info) })
	switch {
	case want.Subscribe == 0 && i < 0, want.Subscribe == 1 && !q.mayWatch(&want):
		return mad.StatusInvalidRequest
	case want.Subscribe == 0:
		list = slices.Delete(list, i, i+1)
	case i >= 0 && list[i] == entry: // a renewal is not worth storing
		q.add(&want)
		return mad.StatusOK
	case i >= 0:
		list[i] = entry
	case len(list) >= q.config.Limits.Subscriptions:
		return mad.StatusNoResources
	default:
		list = append(list, entry)
	}
	q.subscriptions.set(q.requester.guid, list)
	q.add(&want)
	return mad.StatusOK
}

// mayWatch reports whether the requester sees the ports that a subscription names. Of a
// long range it looks only at the start, since each report is checked again when it is due.
func (q subscriptionQuery) mayWatch(info *mad.InformInfo) bool {
	const checked = 256
	v := q.view
	switch {
	case info.GID.IsMulticast():
		return true
	case info.GID != mad.GID{}:
		return v.sees(q.requester, v.byGUID[info.GID.GUID()])
	case info.LIDRangeBegin == mad.PermissiveLID:
		return true
	case int(info.LIDRangeBegin) >= len(v.byLID):
		return false
	}
	last := min(int(max(info.LIDRangeBegin, info.LIDRangeEnd)), int(info.LIDRangeBegin)+checked, len(v.byLID)-1)
	return !slices.ContainsFunc(v.byLID[info.LIDRangeBegin:last+1], func(e *end) bool { return e != nil && !v.sees(q.requester, e) })
}

func (q subscriptionQuery) listSubscriptions() mad.Status {
	q.mu.RLock()
	defer q.mu.RUnlock()
	q.spend(len(q.subscriptions.byPort))
	if q.done() {
		return mad.StatusOK
	}
	for _, port := range slices.Sorted(maps.Keys(q.subscriptions.byPort)) {
		if !q.view.sees(q.requester, q.view.byGUID[port]) {
			continue
		}
		for i, entry := range q.subscriptions.of(port) {
			record := mad.InformInfoRecord{SubscriberGID: q.view.gid(port), Enum: uint16(i), Info: entry.info}
			if !q.trusted {
				record.Info.QPN = 0
			}
			q.add(&record)
		}
	}
	return mad.StatusOK
}

// reportEarly sends the reports that came ahead of the records that they are about.
func (t *subscriptionTable) reportEarly() {
	if len(t.early) > 0 {
		t.earlyTimer.Stop()
	}
	for _, e := range t.early {
		t.report(e)
	}
	t.early = nil
}

func (t *subscriptionTable) reportGroup(trap mad.TrapNumber, g *group) {
	if v := t.view.Load(); v != nil && len(t.byPort) > 0 {
		t.report(event{notice: v.notice(trap, g.record.MGID), partition: g.record.PKey})
	}
}

func (t *subscriptionTable) report(e event) {
	if t := t.transport.Load(); t != nil {
		t.reporter.post(e)
	}
}

// eachRecipient calls send once for each queue pair that is to be told of an event.
func (t *subscriptionTable) eachRecipient(e *event, send func(port mad.GUID, to umad.Address, restored bool)) {
	v := t.view.Load()
	for port, h := range t.byPort {
		listener := v.byGUID[port]
		if listener == nil || port != e.port && !v.keys[listener.index].meets(e.keys) && !v.holds(listener, e.partition) {
			continue
		}
		var told []mad.QPN
		for _, entry := range h.subscriptions {
			if to := entry.to; entry.matches(&e.notice) && !slices.Contains(told, to.QP) {
				told = append(told, to.QP)
				if v.at(to.LID) != listener {
					to.LID = listener.lid
				}
				if listener.isVirtual() {
					to.Global = umad.GlobalRoute{GID: v.gid(port), HopLimit: virtualHopLimit}
				}
				send(port, to, entry.to.LID == 0)
			}
		}
	}
}

// announce raises a trap for each port that is in service in one view and not in the other.
func (t *subscriptionTable) announce(current, in, notIn *view, trap mad.TrapNumber) {
	if len(t.byPort) == 0 {
		return
	}
	for i := range in.all {
		e := &in.all[i]
		if other := notIn.byGUID[e.guid]; e.active && (other == nil || !other.active) {
			t.report(event{notice: current.notice(trap, current.gid(e.guid)), port: e.guid, keys: in.keys[i]})
		}
	}
}
