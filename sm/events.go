package sm

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// EventKind tells what an [Event] is about. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	EventRole       EventKind = "role"        // this manager's role changed
	EventAlarm      EventKind = "alarm"       // a rival manager needs an operator, or no longer does
	EventUp         EventKind = "up"          // the subnet is fully configured again
	EventDegraded   EventKind = "degraded"    // the subnet has problems, or other ones than before
	EventLinkUp     EventKind = "link-up"     // a cable appeared
	EventLinkDown   EventKind = "link-down"   // a cable was lost
	EventLinkDamped EventKind = "link-damped" // a cable that flaps or reports errors is kept out of the routes
	EventTrap       EventKind = "trap"        // a device reported something else than a link change
	EventPartitions EventKind = "partitions"  // the partition policy changed
)

// Event is one thing that happened.
type Event struct {
	// Sequence counts a Manager's events from 1.
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Kind     EventKind `json:"kind"`
	// Message says what happened and why. It is safe to print.
	Message string `json:"message"`
	// Role is the manager's role at the time.
	Role mad.SMState `json:"role"`
	// Node and Port say where, if the event has a place.
	Node mad.GUID       `json:"node,omitzero"`
	Port mad.PortNumber `json:"port,omitzero"`
}

// keptEvents is how far back a reader can resume.
const keptEvents = 4096

// Events yields the events whose Sequence is above after, waiting for new ones until ctx
// ends or the manager has stopped. Pass 0 for all that are kept, or [Snapshot.LastEvent]
// for those since a snapshot. The last 4,096 are kept: a reader that falls further
// behind sees a gap in Sequence, and never holds the manager up.
func (m *Manager) Events(ctx context.Context, after uint64) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for next := after + 1; ctx.Err() == nil; {
			m.mu.Lock()
			snapshot := m.snapshot.Load()
			if snapshot.lastEvent >= keptEvents {
				next = max(next, snapshot.lastEvent-keptEvents+1)
			}
			event := m.events[next%keptEvents]
			m.mu.Unlock()
			switch {
			case next <= snapshot.lastEvent:
				if next++; !yield(event) {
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

// emit records and logs an event.
func (m *Manager) emit(level slog.Level, kind EventKind, where portName, message string) {
	m.publish(func(s *Snapshot) { m.record(s, level, kind, where, message) })
}

// record is emit for use while s is being published.
func (m *Manager) record(s *Snapshot, level slog.Level, kind EventKind, where portName, message string) {
	s.lastEvent++
	m.events[s.lastEvent%keptEvents] = Event{
		Sequence: s.lastEvent, Time: time.Now(), Kind: kind, Message: message,
		Role: s.role, Node: where.node, Port: where.number,
	}
	m.log.Log(context.Background(), level, message)
}
