package sm

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/ibkit/ibkit/mad"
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
