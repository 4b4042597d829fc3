package sm

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// EventKind tells what an [Event] is about. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	EventRole         EventKind = "role"          // this manager's role changed
	EventAlarm        EventKind = "alarm"         // a rival manager needs an operator, or no longer does
	EventUp           EventKind = "up"            // the subnet is fully configured again
	EventDegraded     EventKind = "degraded"      // the subnet has problems, or other ones than before
	EventLinkUp       EventKind = "link-up"       // a cable appeared
	EventLinkDown     EventKind = "link-down"     // a cable was lost
	EventLinkDamped   EventKind = "link-damped"   // the manager drains a cable that flaps, reports errors or is failing
	EventDrained      EventKind = "drained"       // a switch or a cable is drained at an operator's request
	EventUndrained    EventKind = "undrained"     // a drain of any cause has ended
	EventPortDisabled EventKind = "port-disabled" // a port is disabled at an operator's request
	EventPortEnabled  EventKind = "port-enabled"  // a port is enabled again
	EventLinkRate     EventKind = "link-rate"     // a link has changed its rate, or has come up below its ability
	EventLinkHealth   EventKind = "link-health"   // a link has become degraded, failing or sound, or a host's link flaps
	EventSwitchGone   EventKind = "switch-gone"   // a switch has left the fabric
	EventSwitchBack   EventKind = "switch-back"   // a switch that had left has returned
	EventTrap         EventKind = "trap"          // a device reported something else than a link change
	EventPartitions   EventKind = "partitions"    // the partition policy changed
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
	// Policy is set for [EventPartitions].
	Policy *PolicyChange `json:"policy,omitzero"`
}

// keptEvents is how far back a reader can resume.
const keptEvents = 4096
