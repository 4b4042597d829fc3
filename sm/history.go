package sm

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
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
