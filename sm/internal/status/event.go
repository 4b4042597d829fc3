package status

import (
	"log/slog"
	"time"
)

// EventKind tells what an event is about. Package sm describes the kinds.
type EventKind string

// The kinds of event.
const (
	EventRole          EventKind = "role"
	EventAlarm         EventKind = "alarm"
	EventUp            EventKind = "up"
	EventDegraded      EventKind = "degraded"
	EventLinkUp        EventKind = "link-up"
	EventLinkDown      EventKind = "link-down"
	EventLinkDamped    EventKind = "link-damped"
	EventDrained       EventKind = "drained"
	EventUndrained     EventKind = "undrained"
	EventPortDisabled  EventKind = "port-disabled"
	EventPortEnabled   EventKind = "port-enabled"
	EventLinkRate      EventKind = "link-rate"
	EventLinkHealth    EventKind = "link-health"
	EventSwitchGone    EventKind = "switch-gone"
	EventSwitchBack    EventKind = "switch-back"
	EventSwitchRestart EventKind = "switch-restart"
	EventCommand       EventKind = "command"
	EventTrap          EventKind = "trap"
	EventPartitions    EventKind = "partitions"

	EventProtection     EventKind = "protection"
	EventManagerIgnored EventKind = "manager-ignored"
	EventOverwritten    EventKind = "overwritten"
)

// Event is something that happened. It is recorded, and logged at its level.
type Event struct {
	Level   slog.Level
	Kind    EventKind
	Where   Place
	Message string
	// Policy is set for [EventPartitions].
	Policy *PolicyChange
	// Actor is who has asked for it. Links is left out if it is just the cable that Where has, or had last.
	Actor string
	Links []Link
	// Time is when it began, or zero for now.
	Time  time.Time
	Reach Reach
}

// Reach tells who gets an event.
type Reach uint8

// The watchers are the log, and the readers of this manager's events.
const (
	Everyone Reach = iota
	WatchersOnly
	HistoryOnly
)
