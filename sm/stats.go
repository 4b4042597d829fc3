package sm

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/saserver"
)

// Stats counts what a [Manager] has done since it started.
type Stats struct {
	// Stage says what the manager is doing, for a progress line. It is empty while it rests.
	Stage string
	// Packets counts all that the port has sent, and Sets the changes that were asked of devices.
	Packets, Sets uint64
	RoleChanges   uint64
	Traps         uint64
	// Passes times the passes over the subnet, and Routing the part of them that computes and verifies routes.
	Passes, Routing Timing
	// StoreLag is how long the oldest change that the Store lacks has waited.
	StoreLag time.Duration
	SA       SAStats
}

// Timing sums up the runs of a task.
type Timing struct {
	Count       uint64
	Last, Total time.Duration
}

func (t *Timing) add(d time.Duration) { t.Count, t.Last, t.Total = t.Count+1, d, t.Total+d }

// SAStats counts the work of subnet administration.
type SAStats struct {
	// Answers has an entry for each attribute and status that has occurred.
	Answers []SAAnswers
	// Dropped counts the requests that got no reply.
	Dropped uint64
	// Reports counts those that a subscriber acknowledged, and ReportsLost those that were given up.
	Reports, ReportsLost uint64
	// Replies counts those sent, and ReplyTime sums the time from taking up each request to its reply.
	Replies   uint64
	ReplyTime time.Duration
	// RepliesWithin is a cumulative histogram of that time.
	RepliesWithin map[time.Duration]uint64
}

// SAAnswers counts the answers of one kind.
type SAAnswers struct {
	// Attribute is 0 for all that are not served.
	Attribute mad.AttributeID
	Status    mad.Status
	Count     uint64
}

// Stats returns the figures as they are now.
func (m *Manager) Stats() Stats {
	var stats Stats
	m.meters.update(func(s *Stats) { stats = *s })
	stats.Stage, stats.Packets, stats.Sets = orDefault(m.meters.stage.Load(), ""), m.conn.Sent(), m.meters.sets.Load()
	if t := m.term.Load(); t != nil {
		stats.StoreLag = t.keeper.lag()
	}
	counts := m.meters.sa.Snapshot()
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

// meters is where the figures are gathered, and how the election sees that the worker moves.
type meters struct {
	beats, sets atomic.Uint64
	stage       atomic.Pointer[string] // nil while the worker rests
	sa          saserver.Counters

	mu    sync.Mutex
	stats Stats
}

func (m *meters) update(edit func(*Stats)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(&m.stats)
}

func (m *meters) begin(stage string) {
	m.beats.Add(1)
	m.stage.Store(&stage)
}

func (m *meters) rest() { m.stage.Store(nil) }
