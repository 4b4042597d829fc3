package master

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// goneFor is how long a switch that has gone is a warning.
const goneFor = 24 * time.Hour

// census notices what takes no query to see: links that change their rate or run
// below their ability, hosts' links that flap, and switches that have gone.
type census struct {
	core    *Core
	drainer *drainer
	verdict *verdict

	// fabric is the last that was looked over.
	fabric *topology.Fabric
	// unrated holds the ports whose links may have another rate than is on record.
	unrated observe.Backlog
	// slow holds the lower ends of the links that run below their ability.
	slow []*topology.Port
	// rates holds the last rate of each cable, by its lower end, also while it is down.
	rates map[*topology.Port]cableRate
	gone  map[mad.GUID]goneSwitch

	losses tally
	// flapping holds until when each host's port counts as flapping.
	flapping map[status.Place]time.Time
	// dueAt is when the first warning may run out, or zero.
	dueAt time.Time
}

type cableRate struct {
	topology.Ability
	peer *topology.Port
}

type goneSwitch struct {
	name  string
	until time.Time
	// neighbours holds the ports to which it was cabled.
	neighbours []status.Place
}

// changed follows what the observer learns of a port. Both ends of a link have a say in
// its ability, and so has port 0 of their switches, which tells whether extended speeds count.
func (c *census) changed(port *topology.Port) {
	if port.Number == 0 {
		for exit := range port.Node.Links() {
			c.changed(exit)
		}
	}
	if port.Peer != nil {
		c.unrated.Add(port)
		c.unrated.Add(port.Peer)
	}
}

// lookOver compares the switches of a fabric that is about to be published with those of the one before.
func (c *census) lookOver(fabric *topology.Fabric) {
	if c.fabric != nil && c.fabric != fabric {
		c.compareSwitches(fabric)
	}
	c.fabric = fabric
}

// compareRates tells of the links whose rate has changed since the last call, and lists the slow ones.
func (c *census) compareRates() {
	observer, news := c.core.observer, digest{what: "links whose rate has changed or is too low"}
	for _, port := range c.slow {
		c.unrated.Add(port)
	}
	c.slow = nil
	for port := range observer.Drain(&c.unrated) {
		peer := port.Peer
		if peer != nil && port.Width != 0 && port.Speed != 0 && status.CableOf(port, peer) == status.PlaceOf(port) && observer.Present(peer) {
			c.compareRate(port, &news)
		}
	}
	if len(c.rates) > 8*len(observer.Fabric().Nodes())+1<<16 {
		maps.DeleteFunc(c.rates, func(port *topology.Port, _ cableRate) bool { return observer.Remembered(status.PlaceOf(port)) != port })
	}
	news.emit(c.core.Audience, status.EventLinkRate)
}

func (c *census) compareRate(port *topology.Port, news *digest) {
	peer := port.Peer
	level, now := slog.LevelInfo, cableRate{topology.Ability{Width: port.Width, Speed: port.Speed}, peer}
	enabled, _ := port.Ability()
	if enabled.Exceeds(port) {
		level, c.slow = slog.LevelWarn, append(c.slow, port)
	}
	switch was := c.rates[port]; {
	case was == now:
		return
	case was.peer == now.peer:
		news.add(level, port, fmt.Sprintf("the link between %v and %v has gone from %v to %v", port, peer, was.Ability, now.Ability))
	case level == slog.LevelWarn:
		news.add(level, port, fmt.Sprintf("the link between %v and %v runs at %v, and both ends can do %v", port, peer, now.Ability, enabled))
	}
	c.rates[port] = now
}

func (c *census) compareSwitches(fabric *topology.Fabric) {
	for node := range c.fabric.Switches() {
		if fabric.Node(node.GUID()) != nil {
			continue
		}
		gone := goneSwitch{name: node.String(), until: c.lasting(goneFor)}
		for _, peer := range node.Links() {
			gone.neighbours = append(gone.neighbours, status.PlaceOf(peer))
		}
		c.gone[node.GUID()] = gone
	}
	for _, guid := range slices.Sorted(maps.Keys(c.gone)) {
		if fabric.Node(guid) != nil {
			delete(c.gone, guid)
		} else if slices.ContainsFunc(c.gone[guid].neighbours, func(place status.Place) bool { return c.leadsToNewSwitch(place.In(fabric)) }) {
			delete(c.gone, guid) // it has been replaced
		}
	}
}

func (c *census) leadsToNewSwitch(port *topology.Port) bool {
	return port != nil && port.Peer != nil && port.Peer.Node.IsSwitch() && c.fabric.Node(port.Peer.Node.GUID()) == nil
}

// lasting returns the end of a warning that begins now.
func (c *census) lasting(d time.Duration) time.Time {
	until := c.core.loop.Now().Add(d)
	c.wakeAt(until)
	return until
}

func (c *census) wakeAt(t time.Time) {
	if c.dueAt.IsZero() || t.Before(c.dueAt) {
		c.dueAt = t
	}
}

// noteLoss counts the loss of a host's cable.
func (c *census) noteLoss(port, peer *topology.Port) {
	if ports.IsEnd(peer) {
		port, peer = peer, port
	}
	config, host := c.core.Settings().Damping, status.PlaceOf(port)
	_, known := c.flapping[host]
	if config.isOff() || !known && !c.losses.flaps(host, c.core.loop.Now(), config) {
		return
	}
	c.flapping[host] = c.lasting(config.period())
	if !known && len(c.flapping) <= digestItems {
		message := fmt.Sprintf("the link between %v and %v flaps", port, peer)
		c.core.Audience.Emit(status.Event{Level: slog.LevelWarn, Kind: status.EventLinkHealth, Where: host, Message: message})
	}
}

// expire ends the warnings whose time is up.
func (c *census) expire() {
	if c.dueAt.IsZero() || !c.core.loop.Reached(c.dueAt) {
		return
	}
	c.dueAt = time.Time{}
	isOver := func(until time.Time) bool {
		if until.After(c.core.loop.Now()) {
			c.wakeAt(until)
			return false
		}
		c.verdict.reopen()
		return true
	}
	maps.DeleteFunc(c.flapping, func(_ status.Place, until time.Time) bool { return isOver(until) })
	maps.DeleteFunc(c.gone, func(_ mad.GUID, gone goneSwitch) bool { return isOver(gone.until) })
	c.core.loop.Wake()
}

func (c *census) report(report *status.Report) {
	slow, flapping, gone := digest{what: "links below their ability"}, digest{what: "links that flap"}, digest{what: "switches that have gone"}
	for _, port := range c.slow {
		enabled, _ := port.Ability()
		text := fmt.Sprintf("the link to %v runs at %v %v, and both ends can do %v", port.Peer, port.Width, port.Speed, enabled)
		slow.add(slog.LevelWarn, port, text)
	}
	for _, host := range slices.SortedFunc(maps.Keys(c.flapping), status.Place.Compare) {
		flapping.add(slog.LevelWarn, c.core.observer.Find(host), fmt.Sprintf("the link of adapter %v port %d flaps", host.Node, host.Number))
	}
	for _, guid := range slices.Sorted(maps.Keys(c.gone)) {
		if _, inService := c.drainer.set.Requested(status.Place{Node: guid}); !inService {
			gone.add(slog.LevelWarn, nil, c.gone[guid].name)
		}
	}
	slow.warn(report, status.ErrBadLink)
	flapping.warn(report, status.ErrBadLink)
	gone.warn(report, status.ErrSwitchGone)
}
