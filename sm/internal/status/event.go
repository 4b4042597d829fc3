package status

import "log/slog"

// EventKind tells what an event is about. Package sm describes the kinds.
type EventKind string

// The kinds of event.
const (
	EventRole         EventKind = "role"
	EventAlarm        EventKind = "alarm"
	EventUp           EventKind = "up"
	EventDegraded     EventKind = "degraded"
	EventLinkUp       EventKind = "link-up"
	EventLinkDown     EventKind = "link-down"
	EventLinkDamped   EventKind = "link-damped"
	EventDrained      EventKind = "drained"
	EventUndrained    EventKind = "undrained"
	EventPortDisabled EventKind = "port-disabled"
	EventPortEnabled  EventKind = "port-enabled"
	EventLinkRate     EventKind = "link-rate"
	EventLinkHealth   EventKind = "link-health"
	EventSwitchGone   EventKind = "switch-gone"
	EventSwitchBack   EventKind = "switch-back"
	EventTrap         EventKind = "trap"
	EventPartitions   EventKind = "partitions"
)

// Event is something that happened. It is recorded, and logged at its level.
type Event struct {
	Level   slog.Level
	Kind    EventKind
	Where   Place
	Message string
	// Policy is set for [EventPartitions].
	Policy *PolicyChange
}
