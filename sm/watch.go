package sm

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/smp"
)

// Snapshot returns what the manager knows now. It takes no lock.
func (m *Manager) Snapshot() *Snapshot { return m.board.snapshot.Load() }

// Await returns the first Snapshot, from the present one on, for which ready is true.
// It may skip short-lived ones. A method serves well:
//
//	snapshot, err := manager.Await(ctx, (*sm.Snapshot).Up)
//
// If ctx ends or the manager stops first, it returns the latest Snapshot and the cause.
func (m *Manager) Await(ctx context.Context, ready func(*Snapshot) bool) (*Snapshot, error) {
	for {
		snapshot := m.Snapshot()
		if ready(snapshot) {
			return snapshot, nil
		}
		if snapshot.stopped {
			return snapshot, ErrStopped
		}
		select {
		case <-snapshot.replaced:
		case <-ctx.Done():
			return snapshot, context.Cause(ctx)
		}
	}
}

// Events yields the events whose Sequence is above after, waiting for new ones until ctx
// ends or the manager has stopped. Pass 0 for all that are kept, or [Snapshot.LastEvent]
// for those since a snapshot. The last 4,096 are kept: a reader that falls further
// behind sees a gap in Sequence, and never holds the manager up.
//
// These are the events of this manager in this run, as they happen. [Manager.History] has those of the subnet.
func (m *Manager) Events(ctx context.Context, after uint64) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for next := after + 1; ctx.Err() == nil; {
			event, snapshot, found := m.board.eventFrom(next)
			switch {
			case found:
				next = event.Sequence + 1
				if !yield(event) {
					return
				}
			case snapshot.stopped:
				return
			default:
				select {
				case <-snapshot.replaced:
				case <-ctx.Done():
				}
			}
		}
	}
}

// Stats returns the figures as they are now.
func (m *Manager) Stats() Stats {
	meters := &m.meters
	stats := Stats{
		Stage: cmp.Or(meters.Loop.Stage(), meters.Engine.Stage()), Packets: m.conn.Sent(), Sets: meters.Sets.Load(),
		RoleChanges: meters.RoleChanges.Load(), Traps: meters.Traps.Load(), KeyViolations: meters.KeyViolations.Load(), Overwrites: meters.Overwrites.Load(),
		Passes: Timing(meters.Convergence.Read()), Routing: Timing(meters.Routing.Read()),
	}
	if t := m.term(); t != nil {
		stats.StoreLag = t.Ledger().Lag()
	}
	counts := m.counters.Snapshot()
	stats.SA = SAStats{
		Dropped: counts.Dropped, Reports: counts.Reports, ReportsLost: counts.ReportsLost,
		Replies: counts.LatencyTotal, ReplyTime: counts.LatencySum, RepliesWithin: map[time.Duration]uint64{},
	}
	for _, answers := range counts.Answers {
		stats.SA.Answers = append(stats.SA.Answers, SAAnswers(answers))
	}
	for _, bucket := range counts.Latency {
		stats.SA.RepliesWithin[bucket.AtMost] = bucket.Count
	}
	return stats
}

// Groups returns the multicast groups in order of MGID. Only the master has them.
func (m *Manager) Groups() ([]Group, error) {
	t := m.term()
	if t == nil {
		return nil, m.notMaster()
	}
	var groups []Group
	for _, group := range t.Server().Groups() {
		members := make([]GroupMember, len(group.Members))
		for i, member := range group.Members {
			members[i] = GroupMember(member)
		}
		groups = append(groups, Group{Record: group.Record, Permanent: group.Permanent, Members: members})
	}
	return groups, nil
}

// Paths returns what subnet administration answers for two port GUIDs, the preferred
// path first. There is none if the ports share no partition. Only the master has them.
func (m *Manager) Paths(source, destination mad.GUID) ([]mad.PathRecord, error) {
	t := m.term()
	if t == nil {
		return nil, m.notMaster()
	}
	return t.Server().Paths(source, destination), nil
}

// Inventory returns what the manager knows now, or nil before the first discovery. It sends nothing.
// What has gone is kept in the Store, and so is remembered across restarts and takeovers. Only a master knows the links' health.
func (m *Manager) Inventory() *Inventory {
	v := &Inventory{}
	v.known = m.chronicle.tracker.Update(func() inventory.Sources {
		v.snapshot = m.Snapshot()
		return m.sources(v.snapshot)
	})
	if v.snapshot.fabric == nil {
		return nil
	}
	v.members = m.chronicle.index(v.snapshot)
	if t := m.term(); t != nil {
		v.verdicts = m.verdicts.of(t.Upkeep().Links(), verdictsByPlace)
	}
	return v
}

func (m *Manager) known() *inventory.Inventory {
	return m.chronicle.tracker.Update(func() inventory.Sources { return m.sources(m.Snapshot()) })
}

func (m *Manager) sources(s *Snapshot) inventory.Sources {
	return inventory.Sources{Fabric: s.fabric, Time: s.seenAt, Names: m.chronicle.names(), Stored: m.archive.Contents().Values, Master: s.Configured()}
}

// History returns what has happened in the subnet, under this master and earlier ones. It does not wait.
//
// The history is kept in the Store, and copied to the standbys. It holds the latest 4 MiB of changes, and apart from
// them the latest 4 MiB of all else. A change is stored together with its event, and other events within a second or so.
// Cables that come or go are entered once none has for a second, so that one cause makes one event.
func (m *Manager) History(query HistoryQuery) HistoryPage {
	log := m.history()
	found := log.Find(uint64(query.After), query.matcher())
	page := HistoryPage{Total: len(found), Missed: query.After != 0 && !log.Continues(uint64(query.After))}
	if query.Limit > 0 {
		found = found[:min(len(found), query.Limit)]
	}
	for _, record := range found {
		page.Events = append(page.Events, eventOf(record))
	}
	return page
}

// FollowHistory yields what [Manager.History] would return, and then each new event that the query selects, until ctx ends
// or the manager has stopped. Where some have been missed, it first yields one of the kind [EventGap].
// A standby yields only its own new events.
func (m *Manager) FollowHistory(ctx context.Context, query HistoryQuery) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		matches := query.matcher()
		for after := uint64(query.After); ctx.Err() == nil; {
			snapshot, log := m.Snapshot(), m.history()
			last := log.Last()
			if after != 0 && after != last && !log.Continues(after) && !yield(Event{Kind: EventGap, Message: "events were missed: read the state again"}) {
				return
			}
			for _, record := range log.Find(after, matches) {
				if record.ID <= last && !yield(eventOf(record)) {
					return
				}
			}
			after = last
			if snapshot.stopped {
				return
			}
			select {
			case <-snapshot.replaced:
			case <-ctx.Done():
			}
		}
	}
}

// LastRecorded returns the ID of the latest event in the history. To miss nothing, call it, read the state, and follow from there.
func (m *Manager) LastRecorded() EventID { return EventID(m.history().Last()) }

func (m *Manager) history() *history.Log {
	m.chronicle.log.Merge(m.archive.Contents().Values)
	return m.chronicle.log
}

// Drains returns the drains with their progress, oldest first. Only the master has them.
func (m *Manager) Drains(ctx context.Context) ([]Drain, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	all, err := t.Upkeep().Drains(ctx)
	var list []Drain
	for _, d := range all {
		drain := Drain{
			Target: targetAt(d.Target), Peer: targetAt(d.Peer), Cause: DrainCause(d.Cause), Reason: d.Reason,
			Since: d.Since, Expires: d.Expires, State: DrainState(d.Progress), Routes: d.Routes, Groups: d.Groups,
		}
		if d.Obstacle != nil {
			drain.Obstacle = d.Obstacle.Error()
		}
		list = append(list, drain)
	}
	return list, m.outcome(nil, err)
}

// DisabledPorts returns the ports that the manager keeps disabled, oldest first. Only the master has them.
func (m *Manager) DisabledPorts(ctx context.Context) ([]DisabledPort, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	all, err := t.Upkeep().Disabled(ctx)
	var list []DisabledPort
	for _, d := range all {
		list = append(list, DisabledPort{Target: targetAt(d.Target), Peer: targetAt(d.Peer), Reason: d.Reason, Since: d.Since, Down: d.Down})
	}
	return list, m.outcome(nil, err)
}

// LinkHealth returns the verdicts on the links. It sends nothing, and does not wait. Only the master has them.
func (m *Manager) LinkHealth() (LinkHealth, error) {
	t := m.term()
	if t == nil {
		return LinkHealth{}, m.notMaster()
	}
	return LinkHealth(orDefault(t.Upkeep().Links(), linkwatch.Round{})), nil
}

// Drift returns the latest measurement. It does not wait. Only the master has one.
func (m *Manager) Drift() (Drift, error) {
	t := m.term()
	if t == nil {
		return Drift{}, m.notMaster()
	}
	return Drift(orDefault(t.Upkeep().Drift(), master.Drift{})), nil
}

// Examine has the doctor look the fabric over from this manager's port, with its M_Keys and its names. It reads
// every device afresh, takes some seconds, and changes nothing. A manager can do it in any role.
func (m *Manager) Examine(ctx context.Context) (*doctor.Report, error) {
	client := smp.Options{MKeys: m.archive.Keys.Current().Given()}.NewClient(m.conn)
	return doctor.Options{Names: m.config.Load().Names}.Examine(ctx, client)
}

// Keys returns the keys that the manager has now.
func (m *Manager) Keys() Keys { return Keys{m.archive.Keys.Current()} }
