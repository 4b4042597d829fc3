package sm

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// board gathers what the manager's parts tell into Snapshots and Events. None of its methods waits for a reader.
type board struct {
	log       *slog.Logger
	chronicle *chronicle
	snapshot  atomic.Pointer[Snapshot]

	mu     sync.Mutex // serializes the writers of snapshot, and guards events
	events []Event
}

func newBoard(log *slog.Logger, self mad.GUID, config *settings, chronicle *chronicle) *board {
	b := &board{log: log, chronicle: chronicle, events: make([]Event, keptEvents)}
	first := &Snapshot{role: mad.SMDiscovering, self: self, replaced: make(chan struct{})}
	if config.Election.Inactive {
		first.role = mad.SMNotActive
	}
	b.snapshot.Store(first)
	return b
}

// edit replaces the Snapshot with an edited copy and records the events, unless the duty has ended.
func (b *board) edit(duty context.Context, edit func(*Snapshot), events ...status.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if duty.Err() != nil {
		return
	}
	old := b.snapshot.Load()
	next := *old
	next.replaced = make(chan struct{})
	edit(&next)
	for i := range events {
		b.announce(duty, &events[i], &next)
	}
	b.snapshot.Store(&next)
	close(old.replaced)
}

// announce needs mu.
func (b *board) announce(duty context.Context, from *status.Event, next *Snapshot) {
	event := b.chronicle.describe(from, next)
	if from.Reach != status.WatchersOnly {
		event.ID = b.chronicle.record(event)
	}
	if from.Reach != status.HistoryOnly {
		next.lastEvent++
		event.Sequence, event.Links = next.lastEvent, slices.Clone(cut(event.Links, recordedLinks, &event))
		b.events[next.lastEvent%keptEvents] = event
		b.log.Log(duty, from.Level, event.Message)
	}
}

// intend gives the history the change of the policy that is about to be stored, or nil.
func (b *board) intend(change *status.PolicyChange) {
	if change == nil {
		b.chronicle.log.Intend(0, history.Record{})
	} else {
		b.chronicle.log.Intend(change.Revision, recordOf(b.chronicle.describe(new(change.Event()), b.snapshot.Load())))
	}
}

func (b *board) always(edit func(*Snapshot), events ...status.Event) {
	b.edit(context.Background(), edit, events...)
}

// eventFrom returns the first event that is kept from a Sequence on, if the Snapshot has one.
func (b *board) eventFrom(sequence uint64) (event Event, snapshot *Snapshot, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	snapshot = b.snapshot.Load()
	if snapshot.lastEvent >= keptEvents {
		sequence = max(sequence, snapshot.lastEvent-keptEvents+1)
	}
	return b.events[sequence%keptEvents], snapshot, sequence <= snapshot.lastEvent
}

func (b *board) stop() {
	b.always(func(s *Snapshot) { s.role, s.master, s.stopped = mad.SMNotActive, 0, true })
}

func (b *board) Emit(event status.Event) { b.always(func(*Snapshot) {}, event) }

func (b *board) RoleChanged(change election.RoleChanged, master mad.GUID, event status.Event) {
	b.always(func(s *Snapshot) {
		s.role, s.reason, s.master = change.To, change.Reason, master
		s.configured, s.warm, s.problems, s.warnings = false, false, nil, nil
	}, event)
}

func (b *board) PeersChanged(peers []mad.SMInfo, master mad.GUID) {
	b.always(func(s *Snapshot) { s.managers, s.master = peers, master })
}

func (b *board) AlarmsChanged(alarms []status.Problem, event status.Event) {
	b.always(func(s *Snapshot) { s.alarms = exported(alarms) }, event)
}

func (b *board) Publish(duty context.Context, o master.Outcome, events ...status.Event) {
	b.edit(duty, func(s *Snapshot) {
		s.outcome = outcome{
			fabric: o.Fabric, seenAt: time.Now(), tables: o.Tables, engine: o.Engine, configured: o.Configured, warm: o.Warm,
			problems: exported(o.Report.Problems), warnings: exported(o.Report.Warnings),
		}
	}, events...)
}

func (b *board) CannotRead(duty context.Context, cause error) {
	err := fmt.Errorf("cannot read the fabric: %w", cause)
	if was := b.snapshot.Load().problems; duty.Err() == nil && (len(was) != 1 || was[0].Error() != err.Error()) {
		b.log.Warn(err.Error())
		b.edit(duty, func(s *Snapshot) { s.problems = []Problem{{Err: err}} })
	}
}

func (b *board) StoreTried(err error) {
	switch was := b.snapshot.Load().storeErr; {
	case (was == nil) == (err == nil):
		return
	case err == nil:
		b.log.Info("the store works again")
	default:
		err = fmt.Errorf("%w: %w", ErrStoreUnavailable, err)
		b.log.Warn(err.Error())
	}
	b.always(func(s *Snapshot) { s.storeErr = err })
}

func (b *board) ShowPolicy(view *authority.View, asMaster bool) {
	b.always(func(s *Snapshot) {
		if asMaster || s.role != mad.SMMaster {
			s.policy = &PolicyStatus{view}
		}
	})
}

func (b *board) Following() mad.GUID {
	if s := b.snapshot.Load(); s.role == mad.SMStandby {
		return s.master
	}
	return 0
}
