package master

import (
	"fmt"
	"log/slog"
	"maps"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// disabler keeps ports of switches disabled. Each is on the drainer's list, so that the
// traffic leaves its cable before the link goes down, and so that it is stored.
type disabler struct {
	core    *Core
	drainer *drainer
	verdict *verdict

	wishes map[status.Place]desired.Physical
	// wanted is what the kinds were last told, and revision the drainer's when wishes followed it.
	wanted   *desired.PhysicalStates
	revision uint64
	// unfinished is set while a wish is Emptying or Enabled.
	unfinished bool
}

// DisabledPort is a port that is kept disabled. Down tells whether its link has been seen to be.
type DisabledPort struct {
	drains.Drain
	Down bool
}

// switchPort returns the present port of a switch that a place stands for, or nil. A host's port stands for the far end of its cable.
func (d *disabler) switchPort(place status.Place) *topology.Port {
	port := d.core.observer.Find(place)
	if port != nil && !port.Node.IsSwitch() {
		port = port.Peer
	}
	if port == nil || ports.IsEnd(port) {
		return nil
	}
	return port
}

// names returns a test for the entries that a place stands for. One that has a cable stands for that cable, and
// one that has none also for the cable that it had when that was disabled.
func (d *disabler) names(place status.Place) func(*drains.Drain) bool {
	port := d.core.observer.Find(place)
	return func(entry *drains.Drain) bool {
		switch {
		case entry.Cause != drains.Disabled:
			return false
		case port != nil && port.Peer != nil:
			return entry.Target == place || entry.Target == status.PlaceOf(port.Peer)
		}
		return entry.Names(place)
	}
}

// disable puts a port on the list, or gives it a new reason.
func (d *disabler) disable(place status.Place, reason string) (drains.Key, error) {
	c := d.core
	entry, known := d.drainer.set.Find(d.names(place))
	if !known {
		port := d.switchPort(place)
		if port == nil {
			return drains.Key{}, status.ErrNoSuchTarget
		}
		entry = drains.Drain{Key: drains.Key{Target: status.PlaceOf(port), Cause: drains.Disabled}, Peer: status.PlaceOf(port.Peer), Since: c.loop.Now()}
		fabric := c.observer.Copy()
		if port.Peer == c.observer.Local() {
			return drains.Key{}, CutOffError{fabric.Local}
		}
		if hosts := drains.CutOff(fabric, d.drainer.set, entry); len(hosts) > 0 {
			return drains.Key{}, CutOffError(hosts)
		}
		d.drainer.announce(slog.LevelInfo, status.EventPortDisabled, &entry, fmt.Sprintf("is to be disabled: %q", reason))
	}
	entry.Reason = reason
	d.drainer.put(entry)
	return entry.Key, nil
}

// enable takes a port off the list, and returns the ports that are to be enabled. One that another tool has disabled will do too.
func (d *disabler) enable(place status.Place) (enabled []status.Place, err error) {
	entries := d.drainer.take(d.names(place))
	if len(entries) == 0 {
		port := d.switchPort(place)
		if port == nil || port.Info.PhysState != mad.PhysDisabled {
			return nil, status.ErrNotDisabled
		}
		entries = []drains.Drain{{Key: drains.Key{Target: status.PlaceOf(port)}}}
	}
	for _, entry := range entries {
		d.drainer.announce(slog.LevelInfo, status.EventPortEnabled, &entry, "is to be enabled")
		enabled = append(enabled, d.release(&entry)...)
	}
	d.want()
	return enabled, nil
}

// release has both ends of an entry's cable enabled, since the far one may have been disabled in the place of the other.
func (d *disabler) release(entry *drains.Drain) (enabled []status.Place) {
	for _, end := range [...]status.Place{entry.Target, entry.Peer} {
		_, stays := d.drainer.set[drains.Key{Target: end, Cause: drains.Disabled}]
		if !stays && end != (status.Place{}) {
			d.wishes[end], enabled = desired.Enabled, append(enabled, end)
		}
	}
	return enabled
}

// noteCable keeps the far end of a disabled port up to date.
func (d *disabler) noteCable(port, peer *topology.Port) {
	entry, known := d.drainer.set[drains.Key{Target: status.PlaceOf(port), Cause: drains.Disabled}]
	if known && entry.Peer != status.PlaceOf(peer) {
		entry.Peer = status.PlaceOf(peer)
		d.drainer.put(entry)
	}
}

func (d *disabler) advance() {
	changed := d.revision != d.drainer.revision && d.followList()
	if d.unfinished && !d.verdict.open {
		changed = d.proceed() || changed
	}
	// All that is wanted is dropped when the manager has to read the fabric again.
	if changed || d.core.all.State().Physical != d.wanted {
		d.want()
	}
}

// followList reports whether the list has gained or lost a port.
func (d *disabler) followList() (changed bool) {
	d.revision = d.drainer.revision
	for key := range d.drainer.set {
		if key.Cause == drains.Disabled && !d.wishes[key.Target].Disables() {
			d.wishes[key.Target], changed = desired.Emptying, true
		}
	}
	for place, wish := range d.wishes {
		_, listed := d.drainer.set[drains.Key{Target: place, Cause: drains.Disabled}]
		if wish.Disables() && !listed {
			d.wishes[place], changed = desired.Enabled, true
		}
	}
	return changed
}

// proceed takes the steps that wait for all other work to end, and reports whether there were any.
func (d *disabler) proceed() (changed bool) {
	var routed map[drains.Key]error
	if routes := d.core.kinds.Routes.InPlace(); routes != nil {
		routed = routes.Drains
	}
	for place, wish := range d.wishes {
		_, avoided := routed[drains.Key{Target: place, Cause: drains.Disabled}]
		switch {
		case wish == desired.Emptying && avoided:
			d.wishes[place], changed = desired.Disabled, true
			d.verdict.reopen()
		case wish == desired.Enabled && !d.isSeenDisabled(place):
			delete(d.wishes, place)
			changed = true
		}
	}
	return changed
}

func (d *disabler) want() {
	d.wanted, d.unfinished = nil, false
	if len(d.wishes) > 0 {
		d.wanted = &desired.PhysicalStates{Ports: maps.Clone(d.wishes)}
	}
	for _, wish := range d.wishes {
		d.unfinished = d.unfinished || wish != desired.Disabled
	}
	d.core.all.Want(func(s *desired.State) { s.Physical = d.wanted })
	d.core.loop.Wake()
}

// isSeenDisabled goes by what was last read, also of a switch that is out of reach.
func (d *disabler) isSeenDisabled(place status.Place) bool {
	port := d.core.observer.Remembered(place)
	return port != nil && port.Info.PhysState == mad.PhysDisabled
}

// list returns the ports, oldest first.
func (d *disabler) list() (all []DisabledPort) {
	for _, entry := range d.drainer.set.List() {
		if entry.Cause == drains.Disabled {
			all = append(all, DisabledPort{entry, d.isSeenDisabled(entry.Target) || d.isSeenDisabled(entry.Peer)})
		}
	}
	return all
}
