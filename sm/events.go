package sm

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// EventKind tells what an [Event] is about. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	EventRole          EventKind = "role"           // this manager's role changed
	EventAlarm         EventKind = "alarm"          // a rival manager needs an operator, or no longer does
	EventUp            EventKind = "up"             // the subnet is fully configured again
	EventDegraded      EventKind = "degraded"       // the subnet has problems, or other ones than before
	EventLinkUp        EventKind = "link-up"        // a cable appeared, or those of one host, or many at once
	EventLinkDown      EventKind = "link-down"      // the same were lost
	EventLinkDamped    EventKind = "link-damped"    // the manager drains a cable that flaps, reports errors or is failing
	EventDrained       EventKind = "drained"        // a switch or a cable is drained at an operator's request
	EventUndrained     EventKind = "undrained"      // a drain of any cause has ended
	EventPortDisabled  EventKind = "port-disabled"  // a port is disabled at an operator's request
	EventPortEnabled   EventKind = "port-enabled"   // a port is enabled again
	EventLinkRate      EventKind = "link-rate"      // a link has changed its rate, or has come up below its ability
	EventLinkHealth    EventKind = "link-health"    // a link has become degraded, failing or sound, or a host's link flaps
	EventSwitchGone    EventKind = "switch-gone"    // a switch has left the fabric
	EventSwitchBack    EventKind = "switch-back"    // a switch has joined the fabric, or has returned
	EventSwitchRestart EventKind = "switch-restart" // a switch has lost all its links, and was back at once
	EventCommand       EventKind = "command"        // an actor has asked for a sweep, a handover or the like
	EventGap           EventKind = "gap"            // a reader of the history has missed events
	EventTrap          EventKind = "trap"           // a device reported something else than a link change
	EventPartitions    EventKind = "partitions"     // the partition policy changed

	EventProtection     EventKind = "protection"      // the secret, or the list of admitted managers, changed
	EventManagerIgnored EventKind = "manager-ignored" // a manager runs on a port that has no right to one
	EventOverwritten    EventKind = "overwritten"     // something else has changed a table of a port
)

// EventKinds returns all the kinds.
func EventKinds() []EventKind {
	return []EventKind{
		EventRole, EventAlarm, EventUp, EventDegraded, EventLinkUp, EventLinkDown, EventLinkDamped,
		EventDrained, EventUndrained, EventPortDisabled, EventPortEnabled, EventLinkRate, EventLinkHealth, EventSwitchGone,
		EventSwitchBack, EventSwitchRestart, EventCommand, EventGap, EventTrap, EventPartitions,
		EventProtection, EventManagerIgnored, EventOverwritten,
	}
}

// Event is one thing that happened. What has had one cause is one event: a switch that goes has all its cables among the Links.
type Event struct {
	// Sequence counts the events of [Manager.Events] from 1. It is 0 in the history.
	Sequence uint64 `json:"sequence,omitzero"`
	// ID is 0 if the history has this event in another form, or not at all.
	ID   EventID   `json:"id,omitzero,string"`
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	// Message says what happened and why. It is safe to print.
	Message string `json:"message"`
	// Manager is the port of the manager that saw it, and Role that manager's role at the time.
	Manager mad.GUID    `json:"manager"`
	Role    mad.SMState `json:"role"`
	// Actors holds the names that [WithActor] has given to those who asked for it.
	Actors []string `json:"actors,omitempty"`
	// Node and Port say where, if the event has a place.
	Node mad.GUID       `json:"node,omitzero"`
	Port mad.PortNumber `json:"port,omitzero"`
	// Links holds the cables that it is about.
	Links []Link `json:"links,omitempty"`
	// Hosts holds those with one of the Links or with a changed membership, in lower case.
	Hosts []string `json:"hosts,omitempty"`
	// Partitions holds those that have changed, or that have a port of the Links, apart from the default one.
	Partitions []mad.PKey `json:"partitions,omitempty"`
	// Shortened is set if one of the lists was too long to be kept whole.
	Shortened bool `json:"shortened,omitzero"`
	// Policy is set for [EventPartitions].
	Policy *PolicyChange `json:"policy,omitzero"`
}

// keptEvents is how far back a reader can resume.
const keptEvents = 4096
