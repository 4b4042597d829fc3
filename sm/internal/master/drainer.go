package master

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// drainer keeps the list of drains: the operator's, and those of the cables that flap, report errors or fail.
type drainer struct {
	core *Core
	// reroute is called when the list has gained or lost a drain.
	reroute func(urgent bool)

	// actor names who has asked for the change that is being made, if that is known.
	actor string

	set           drains.Set
	nextExpiry    time.Time
	losses, traps tally
	// revision counts the changes of the operator's entries, and automaticRevision those of the others.
	revision, automaticRevision uint64
}

func (d *drainer) count(changed drains.Key) {
	if changed.IsAutomatic() {
		d.automaticRevision++
	} else {
		d.revision++
	}
}

func (d *drainer) put(drain drains.Drain) {
	_, known := d.set[drain.Key]
	d.set[drain.Key] = drain
	d.count(drain.Key)
	if !drain.Expires.IsZero() && (d.nextExpiry.IsZero() || drain.Expires.Before(d.nextExpiry)) {
		d.nextExpiry = drain.Expires
	}
	if !known {
		d.reroute(drain.Cause == drains.ErrorTraps)
	}
}

// take takes the entries that match off the list, and returns them.
func (d *drainer) take(matches func(*drains.Drain) bool) []drains.Drain {
	removed := d.set.Remove(matches)
	for _, drain := range removed {
		d.losses.forget(drain.Target)
		d.traps.forget(drain.Target)
		d.count(drain.Key)
	}
	if len(removed) > 0 {
		d.reroute(false)
	}
	return removed
}

// remove ends the drains that match, and reports whether there were any.
func (d *drainer) remove(why string, matches func(*drains.Drain) bool) bool {
	removed := d.take(func(drain *drains.Drain) bool { return drain.Cause != drains.Disabled && matches(drain) })
	for _, drain := range removed {
		d.announce(slog.LevelInfo, status.EventUndrained, &drain, "is no longer drained: "+why)
	}
	return len(removed) > 0
}

func (d *drainer) announce(level slog.Level, kind status.EventKind, drain *drains.Drain, what string) {
	name := func(place status.Place) string {
		if port := d.core.observer.Find(place); port != nil {
			return port.String()
		}
		return fmt.Sprintf("%v port %d", place.Node, place.Number)
	}
	subject := "the link at " + name(drain.Target)
	if end := d.core.observer.Find(drain.Target); drain.IsSwitch() && end != nil {
		subject = end.Node.String()
	} else if drain.IsSwitch() {
		subject = fmt.Sprintf("the switch %v", drain.Target.Node)
	} else if drain.Peer != (status.Place{}) {
		subject = fmt.Sprintf("the link between %s and %s", name(drain.Target), name(drain.Peer))
	}
	if d.actor != "" {
		what += fmt.Sprintf(" (asked by %q)", d.actor)
	}
	links := status.LinksAt(d.core.observer.Find(drain.Target))
	d.core.Audience.Emit(status.Event{Level: level, Kind: kind, Where: drain.Target, Message: subject + " " + what, Actor: d.actor, Links: links})
}

// request adds an operator's drain, or gives one that is there a new reason and expiry.
func (d *drainer) request(target status.Place, reason string, lasts time.Duration) (drains.Key, error) {
	c := d.core
	drain, known := d.set.Requested(target)
	if !known {
		port := c.observer.Find(target)
		if port == nil || !port.Node.IsSwitch() && port.Peer == nil {
			return drains.Key{}, status.ErrNoSuchTarget
		}
		drain = drains.Drain{Key: drains.Key{Target: target, Cause: drains.Requested}, Peer: status.PlaceOf(port.Peer), Since: c.loop.Now()}
		if hosts := drains.CutOff(c.observer.Copy(), d.set, drain); len(hosts) > 0 {
			return drains.Key{}, CutOffError(hosts)
		}
		d.announce(slog.LevelInfo, status.EventDrained, &drain, fmt.Sprintf("is to be drained: %q", reason))
	}
	drain.Reason, drain.Expires = reason, time.Time{}
	if lasts > 0 {
		drain.Expires = c.loop.Now().Add(lasts)
	}
	d.put(drain)
	return drain.Key, nil
}

// CutOffError holds the hosts that a drain would cut off.
type CutOffError []*topology.Port

func (e CutOffError) Error() string { return fmt.Sprintf("the drain would cut off %d hosts", len(e)) }

// undo ends all drains of a switch or a cable, whatever their cause.
func (d *drainer) undo(target status.Place) error {
	far := target
	if port := d.core.observer.Find(target); port != nil && port.Peer != nil {
		far = status.PlaceOf(port.Peer)
	}
	if !d.remove("the drain was undone", func(drain *drains.Drain) bool { return drain.Names(target) || drain.Names(far) }) {
		return status.ErrNotDrained
	}
	return nil
}

// isInService reports whether an operator has drained a cable or its switch. It may then go down as often as it likes.
func (d *drainer) isInService(port *topology.Port) bool {
	for _, drain := range d.set {
		if !drain.IsAutomatic() && drain.Covers(port) {
			return true
		}
	}
	return false
}

// automatic returns the drain that the cable between two ports has for a cause, or else a new one.
func (d *drainer) automatic(port, peer *topology.Port, cause drains.Cause) (drain drains.Drain, known bool) {
	key, far := drains.Key{Target: status.CableOf(port, peer), Cause: cause}, status.PlaceOf(peer)
	if key.Target == far {
		far = status.PlaceOf(port)
	}
	if drain, known = d.set[key]; known && drain.Peer == far {
		return drain, true
	}
	if known {
		d.remove("its ports have other cables", func(old *drains.Drain) bool { return old.Key == key })
	}
	return drains.Drain{Key: key, Peer: far, Since: d.core.loop.Now()}, false
}

// impose puts an automatic drain on the list, or prolongs it.
func (d *drainer) impose(drain drains.Drain, known bool, reason string, lasts time.Duration) {
	drain.Reason, drain.Expires = reason, d.core.loop.Now().Add(lasts)
	if !known {
		d.announce(slog.LevelWarn, status.EventLinkDamped, &drain, "is kept out of the routes if the fabric can spare it: "+reason)
	}
	d.put(drain)
}

// noteLoss counts the loss of a cable between switches.
func (d *drainer) noteLoss(port, peer *topology.Port) {
	config := d.core.Settings().Damping
	if config.isOff() || d.isInService(port) || d.isInService(peer) {
		return
	}
	drain, known := d.automatic(port, peer, drains.Flapping)
	if known || d.losses.flaps(drain.Target, d.core.loop.Now(), config) {
		d.impose(drain, known, "the link flaps", config.period())
	}
}

// noteErrors counts a trap that reports errors on a cable between switches.
func (d *drainer) noteErrors(port *topology.Port) {
	if d.core.Settings().Damping.isOff() {
		return
	}
	drain, known := d.automatic(port, port.Peer, drains.ErrorTraps)
	if known || d.traps.reportsErrors(drain.Target, d.core.loop.Now()) {
		d.impose(drain, known, "the link reports errors", errorQuiet)
	}
}

// reconfigure ends the automatic drains that the Settings have turned off.
func (d *drainer) reconfigure() {
	settings := d.core.Settings()
	d.remove("such drains are turned off", func(drain *drains.Drain) bool {
		if drain.Cause == drains.Failing {
			return !settings.Health.drains()
		}
		return drain.IsAutomatic() && settings.Damping.isOff()
	})
}

// expire ends the drains whose time is up.
func (d *drainer) expire() {
	if d.nextExpiry.IsZero() || !d.core.loop.Reached(d.nextExpiry) {
		return
	}
	now := d.core.loop.Now()
	d.remove("its time is up", func(drain *drains.Drain) bool { return !drain.Expires.IsZero() && !now.Before(drain.Expires) })
	d.nextExpiry = d.set.NextExpiry()
	d.core.loop.Wake()
}
