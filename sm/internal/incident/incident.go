// Package incident turns the cables that come and go into one event for each cause. It does no I/O, and reads no clock.
package incident

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/status"
)

const (
	// quiet is for how long no cable must have changed, and longest is the most that a change waits for that.
	quiet, longest = time.Second, 10 * time.Second
	// training is how long the links of a switch that has returned may take to come up.
	training = 30 * time.Second
	// singly is how many cables or hosts that change together are taken to have a cause each.
	singly = 16
	// maxRemembered bounds the switches that have gone.
	maxRemembered = 4096
)

// Fabric tells how things are now.
type Fabric interface {
	// Cables returns the numbers of a switch's ports that lead to a node which is present, and how many of its ports are disabled.
	Cables(node mad.GUID) (numbers []mad.PortNumber, disabled int, present bool)
}

type change struct {
	status.Link
	time time.Time
}

// Gatherer collects changes until their causes can be told. The zero value is ready for use.
type Gatherer struct {
	// Patient has the event of a switch wait until its links have all come back.
	Patient bool

	changes []change
	// since is the time of the first change that has not been looked at, and due is zero if there is nothing to wait for.
	since, due time.Time
	// lost holds how many cables each switch had that has gone.
	lost map[mad.GUID]int
}

// Add notes a cable that has come or gone.
func (g *Gatherer) Add(link status.Link, now time.Time) {
	if g.since.IsZero() {
		g.since = now
	}
	g.changes = append(g.changes, change{link, now})
	g.due = now.Add(min(quiet, g.since.Add(longest).Sub(now)))
}

// Due returns when [Gatherer.Events] should be called, or zero.
func (g *Gatherer) Due() time.Time { return g.due }

// cause is what the changes of one event have in common.
type cause struct {
	kind status.EventKind
	// A link's event has either a host or a cable, unless it is that of many.
	host  string
	cable status.Place
}

// Events returns the events of the changes so far, in the order in which they ended.
func (g *Gatherer) Events(fabric Fabric, now time.Time) (events []status.Event) {
	fates, awaited := g.fates(fabric)
	changes := g.changes
	g.changes, g.since, g.due = nil, time.Time{}, time.Time{}
	causes, order := group(changes, fates)
	for _, c := range order {
		own := causes[c]
		switches := switchesOf(own, fates, c.kind)
		incomplete := slices.ContainsFunc(switches, func(end status.End) bool { return awaited[end.Node] })
		if until := own[0].time.Add(training); incomplete && g.Patient && now.Before(until) {
			g.changes, g.due = append(g.changes, own...), until
			continue
		}
		if c.kind != status.EventSwitchGone {
			for _, end := range switches {
				delete(g.lost, end.Node)
			}
		}
		events = append(events, describe(c, own, switches))
	}
	return events
}

// fates returns the switches that have gone, returned or restarted, and those of them that still lack cables.
func (g *Gatherer) fates(fabric Fabric) (fates map[mad.GUID]status.EventKind, awaited map[mad.GUID]bool) {
	type ports struct{ came, went map[mad.PortNumber]bool }
	touched := map[mad.GUID]ports{}
	for _, c := range g.changes {
		for _, end := range c.Ends {
			if end.Type != mad.NodeSwitch {
				continue
			}
			if touched[end.Node].came == nil {
				touched[end.Node] = ports{map[mad.PortNumber]bool{}, map[mad.PortNumber]bool{}}
			}
			if c.Up {
				touched[end.Node].came[end.Number] = true
			} else {
				touched[end.Node].went[end.Number] = true
			}
		}
	}
	if g.lost == nil || len(g.lost) > maxRemembered {
		g.lost = map[mad.GUID]int{}
	}
	fates, awaited = map[mad.GUID]status.EventKind{}, map[mad.GUID]bool{}
	for node, p := range touched {
		cables, disabled, present := fabric.Cables(node)
		switch {
		case !present:
			fates[node], g.lost[node] = status.EventSwitchGone, max(g.lost[node], len(p.went))
			continue
		case slices.ContainsFunc(cables, func(number mad.PortNumber) bool { return !p.came[number] }):
			continue
		case len(p.went) > 1 && g.lost[node] == 0:
			fates[node] = status.EventSwitchRestart
		case len(cables) > 1 || g.lost[node] > 0:
			fates[node] = status.EventSwitchBack
		}
		awaited[node] = len(cables)+disabled < max(len(p.went), g.lost[node])
	}
	return fates, awaited
}

// group sorts the changes by cause. The causes are in the order of their last changes.
func group(changes []change, fates map[mad.GUID]status.EventKind) (causes map[cause][]change, order []cause) {
	of, distinct := make([]cause, len(changes)), map[status.EventKind]map[cause]bool{}
	for i := range changes {
		c := causeOf(&changes[i].Link, fates)
		if distinct[c.kind] == nil {
			distinct[c.kind] = map[cause]bool{}
		}
		of[i], distinct[c.kind][c] = c, true
	}
	causes, last := map[cause][]change{}, map[cause]int{}
	for i, c := range of {
		if len(distinct[c.kind]) > singly {
			c = cause{kind: c.kind}
		}
		causes[c], last[c] = append(causes[c], changes[i]), i
	}
	return causes, slices.SortedFunc(maps.Keys(causes), func(a, b cause) int { return last[a] - last[b] })
}

func causeOf(link *status.Link, fates map[mad.GUID]status.EventKind) cause {
	for _, kind := range [...]status.EventKind{status.EventSwitchGone, status.EventSwitchRestart, status.EventSwitchBack} {
		if fates[link.Ends[0].Node] == kind || fates[link.Ends[1].Node] == kind {
			return cause{kind: kind}
		}
	}
	c := cause{kind: status.EventLinkDown, host: link.Ends[0].Host() + link.Ends[1].Host()}
	if link.Up {
		c.kind = status.EventLinkUp
	}
	if c.host == "" {
		c.cable = link.Ends[0].Place
	}
	return c
}

func switchesOf(changes []change, fates map[mad.GUID]status.EventKind, kind status.EventKind) (switches []status.End) {
	seen := map[mad.GUID]bool{}
	for _, c := range changes {
		for _, end := range c.Ends {
			if fates[end.Node] == kind && !seen[end.Node] {
				seen[end.Node], switches = true, append(switches, end)
			}
		}
	}
	return switches
}

var deeds = map[status.EventKind]string{
	status.EventSwitchGone: "has gone", status.EventSwitchBack: "has come up", status.EventSwitchRestart: "has lost all its links and is back, as after a reboot",
	status.EventLinkDown: "down", status.EventLinkUp: "up",
}

// describe lists each cable once, as it was last.
func describe(c cause, changes []change, switches []status.End) status.Event {
	event := status.Event{Level: slog.LevelWarn, Kind: c.kind, Time: changes[0].time}
	if c.kind == status.EventLinkUp || c.kind == status.EventSwitchBack {
		event.Level = slog.LevelInfo
	}
	listed := map[[2]status.Place]int{}
	for _, change := range changes {
		cable := [2]status.Place{change.Ends[0].Place, change.Ends[1].Place}
		if i, again := listed[cable]; again {
			event.Links[i] = change.Link
		} else {
			listed[cable], event.Links = len(event.Links), append(event.Links, change.Link)
		}
	}
	first, count, deed := event.Links[0], len(event.Links), deeds[c.kind]
	switch {
	case len(switches) > 0:
		event.Where = status.Place{Node: switches[0].Node}
		event.Message = fmt.Sprintf("the switch %q (%v) %s; links: %d", switches[0].Name, switches[0].Node, deed, count)
		if len(switches) > 1 {
			event.Message += fmt.Sprintf("; other switches with it: %d", len(switches)-1)
		}
	case count == 1:
		event.Where, event.Message = first.Ends[0].Place, fmt.Sprintf("link %s between %v and %v", deed, first.Ends[0], first.Ends[1])
		if first.Width != 0 && first.Speed != 0 {
			event.Message += fmt.Sprintf(", at %v", first.Ability)
		}
		if len(changes) > 1 {
			event.Message += fmt.Sprintf(", %d times", len(changes))
		}
	case c.host != "":
		event.Message = fmt.Sprintf("%d links of the host %q are %s", count, c.host, deed)
	default:
		event.Message = fmt.Sprintf("%d links are %s, such as that between %v and %v", count, deed, first.Ends[0], first.Ends[1])
	}
	return event
}
