package sm

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// EventID identifies an event in the history, on every manager of the subnet. IDs rise with time, and not by one.
type EventID uint64

// HistoryQuery selects the events that meet all its conditions. The zero value selects all.
type HistoryQuery struct {
	// After leaves out the events up to one that the caller has.
	After EventID
	// Since is the first moment of a period, and Until the first after it.
	Since, Until time.Time
	Kinds        []EventKind
	// Host is a name in any letter case, with or without its domain. See [Event.Hosts].
	Host string
	// Partition is among the [Event.Partitions].
	Partition mad.PKey
	// Limit, unless it is 0, is the most events that [Manager.History] returns.
	Limit int
}

// HistoryPage is the answer to a [HistoryQuery].
type HistoryPage struct {
	// Events is in order of ID. Total also counts those that the Limit has left out.
	Events []Event
	Total  int
	// Missed is set if events since After may have been dropped, or were lost with a master.
	Missed bool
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

func (q *HistoryQuery) matcher() func(*history.Record) bool {
	var kinds, required [][]byte
	for _, kind := range q.Kinds {
		kinds = append(kinds, tag(tagKind, string(kind)))
	}
	if q.Host != "" {
		required = append(required, tag(tagHost, inventory.HostKey(q.Host)))
	}
	if q.Partition != 0 {
		required = append(required, tag(tagPartition, q.Partition.Base().String()))
	}
	return func(record *history.Record) bool {
		has := func(tag []byte) bool { return bytes.Contains(record.Tags, tag) }
		inPeriod := !record.Time.Before(q.Since) && (q.Until.IsZero() || record.Time.Before(q.Until))
		return inPeriod && (kinds == nil || slices.ContainsFunc(kinds, has)) && !slices.ContainsFunc(required, func(tag []byte) bool { return !has(tag) })
	}
}

func eventOf(record *history.Record) Event {
	var event Event
	if json.Unmarshal(record.Data, &event) != nil {
		event = Event{Time: record.Time, Kind: EventGap, Message: "this event cannot be read"}
	}
	event.ID = EventID(record.ID)
	return event
}

// noteCommand records who has asked for something that has no event of its own, if ctx names anyone.
func (m *Manager) noteCommand(ctx context.Context, what string) {
	if actor := status.Actor(ctx); actor != "" && m.term() != nil {
		m.board.Emit(status.Event{Kind: status.EventCommand, Actor: actor, Message: what + " was asked for"})
	}
}

// saveHistory gives the latest events a moment to reach the successor.
func (m *Manager) saveHistory(ctx context.Context) {
	if t := m.term(); t != nil {
		t.Ledger().Flush(ctx)
	}
}
