package master

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// quietPeriod is for how long what has been announced is only counted.
const quietPeriod = 5 * time.Minute

// intrusions tells of key violations, and of tables that something else has written to. The first
// few subjects in a period are announced once each, and what follows is counted and summed up at its end.
type intrusions struct {
	core *Core
	// repeats counts what has been held back, for the subjects in order. The rest counts what had no room there.
	repeats map[string]int
	order   []status.Event
	rest    map[status.EventKind]int
}

// violation takes a trap for a bad key. The issuer is nil if it is not known, and find returns the port that has a LID.
func (n *intrusions) violation(notice *mad.Notice, issuer *topology.Port, find func(mad.LID) *topology.Port) {
	c := n.core
	c.Meters.KeyViolations.Add(1)
	lid, back := notice.Sender()
	sender, from := find(lid), "LID "+lid.String()
	if lid == mad.PermissiveLID && issuer != nil {
		sender = ports.Sender(issuer, back)
	}
	switch {
	case sender != nil:
		from = sender.String()
	case !lid.IsUnicast():
		from = "an unknown port"
	}
	// Managers try the keys that a port may have while those are being changed.
	if sender != nil && notice.Trap == mad.TrapBadMKey && n.isColleague(sender) {
		return
	}
	at := "LID " + notice.IssuerLID.String()
	if issuer != nil {
		at = issuer.Node.String()
	}
	subject := status.Event{Kind: status.EventTrap, Where: status.PlaceOf(sender), Message: fmt.Sprintf("%v for packets from %s", notice.Trap, from)}
	n.note(subject, ", first raised by "+at)
}

// isColleague reports whether a port is this manager's, or that of one which has proved the keys.
func (n *intrusions) isColleague(end *topology.Port) bool {
	c := n.core
	return end == c.observer.Local() || c.Election.Admission().HasProved(end.GUID)
}

func (n *intrusions) overwritten(port *topology.Port, table string) {
	n.core.Meters.Overwrites.Add(1)
	subject := status.Event{Kind: status.EventOverwritten, Where: status.PlaceOf(port), Message: fmt.Sprintf("something else has changed the %s of %v", table, port)}
	n.note(subject, "; putting it right")
}

func (n *intrusions) note(subject status.Event, details string) {
	if n.repeats == nil {
		n.repeats, n.rest = map[string]int{}, map[status.EventKind]int{}
		n.core.loop.After(quietPeriod, n.sumUp)
	}
	_, announced := n.repeats[subject.Message]
	switch {
	case announced:
		n.repeats[subject.Message]++
	case n.announced(subject.Kind) == digestItems:
		n.rest[subject.Kind]++
	default:
		subject.Level = slog.LevelWarn
		n.repeats[subject.Message], n.order = 0, append(n.order, subject)
		subject.Message += details
		n.core.Audience.Emit(subject)
	}
}

func (n *intrusions) announced(kind status.EventKind) (count int) {
	for _, subject := range n.order {
		if subject.Kind == kind {
			count++
		}
	}
	return count
}

func (n *intrusions) sumUp() {
	emit := func(event status.Event, count int) {
		if count > 0 {
			event.Level, event.Message = slog.LevelWarn, fmt.Sprintf("%s: %d more in %v", event.Message, count, quietPeriod)
			n.core.Audience.Emit(event)
		}
	}
	for _, subject := range n.order {
		emit(subject, n.repeats[subject.Message])
	}
	emit(status.Event{Kind: status.EventTrap, Message: "key violations by other ports"}, n.rest[status.EventTrap])
	emit(status.Event{Kind: status.EventOverwritten, Message: "tables that something else has changed"}, n.rest[status.EventOverwritten])
	n.repeats, n.order, n.rest = nil, nil, nil
}
