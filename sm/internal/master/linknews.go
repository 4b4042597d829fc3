package master

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/incident"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// linkNews announces the cables that come and go. Those who watch are told as soon as the routes have followed.
// The history is told once the cables are quiet, when it is clearer what has had one cause.
type linkNews struct {
	core             *Core
	verdict          *verdict
	prompt, recorded incident.Gatherer
}

func newLinkNews(c *Core, v *verdict) *linkNews {
	return &linkNews{core: c, verdict: v, recorded: incident.Gatherer{Patient: true}}
}

func (n *linkNews) add(port, peer *topology.Port, up bool) {
	if !n.verdict.configured {
		return
	}
	link := status.LinkOf(port, peer).Named(n.core.Settings().Names)
	link.Up = up
	// A port that is down no longer tells at which rate it ran.
	if routes := n.verdict.routes; !up && routes != nil {
		if was := status.PlaceOf(port).In(routes.Tables.Fabric()); was != nil && was.Peer != nil {
			link.Ability = status.LinkOf(was, was.Peer).Ability
		}
	}
	n.prompt.Add(link, n.core.loop.Now())
	n.recorded.Add(link, n.core.loop.Now())
}

func (n *linkNews) advance() {
	if due := n.prompt.Due(); !due.IsZero() && n.core.loop.Reached(due) {
		n.tell()
	}
	if due := n.recorded.Due(); !due.IsZero() && n.core.loop.Reached(due) {
		n.emit(&n.recorded, status.HistoryOnly)
		n.core.loop.Wake()
	}
}

// tell announces what has changed so far to those who watch.
func (n *linkNews) tell() {
	if !n.prompt.Due().IsZero() {
		n.emit(&n.prompt, status.WatchersOnly)
	}
}

func (n *linkNews) emit(from *incident.Gatherer, reach status.Reach) {
	for _, event := range from.Events(n, n.core.loop.Now()) {
		event.Reach = reach
		n.core.Audience.Emit(event)
	}
}

// Cables implements [incident.Fabric].
func (n *linkNews) Cables(node mad.GUID) (numbers []mad.PortNumber, disabled int, present bool) {
	observer := n.core.observer
	end := observer.Find(status.Place{Node: node})
	if end == nil || !observer.Present(end) {
		return nil, 0, false
	}
	for _, port := range end.Node.Ports[1:] {
		if port.Peer != nil && observer.Present(port.Peer) {
			numbers = append(numbers, port.Number)
		} else if port.Info.PhysState == mad.PhysDisabled {
			disabled++
		}
	}
	return numbers, disabled, true
}
