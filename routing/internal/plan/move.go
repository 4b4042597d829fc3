package plan

import (
	"math"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// improve offers another way to each flow of a column that meets a channel over its limit.
// Flows that have merged go first, because moving them together keeps them out of others' main paths.
func (b *balancer) improve(c *Column) {
	b.begin(c)
	l, end := b.layer, b.end
	fan := b.tracker.Fan(c.Ports)
	b.transit, b.sources = b.transit[:0], b.sources[:0]
	for s := range fan.Changed.All() {
		if first := b.out(s, c.Ports[s]); first.load <= first.limit {
			fan.Changed.Remove(s)
		} else if b.mayMove(c, l.steered(end, s), s) {
			b.sources = append(b.sources, s)
		}
	}
	for _, s := range fan.Met {
		// What joins a main path is steered too.
		if b.overLimit(c.Ports, s) && (b.stage != offPathOnly || !l.steered(end, s)) {
			b.transit = append(b.transit, s)
		}
	}
	if len(b.transit)+len(b.sources) == 0 {
		return
	}
	b.sumFlows(c.Ports, fan)
	for _, s := range b.transit {
		for next := s; next != graph.None; next = b.out(next, c.Ports[next]).peer {
			b.try(next)
		}
	}
	for _, s := range b.sources {
		b.try(s)
	}
	for _, s := range b.transit {
		for inlet := range b.tracker.Inlets(fan, s).All() {
			if !b.overLimit(c.Ports, s) {
				break
			}
			b.try(b.out(s, inlet).peer)
		}
	}
	clear(b.flow)
}

// begin makes c the current column.
func (b *balancer) begin(c *Column) {
	b.column, b.failures = c, 0
	b.layer, b.end = b.find(c.LID)
	d := b.Graph.Ends[b.end].Switch
	b.reach, b.pinned = b.row(b.layer.reach, d), b.layer.pins[d].switches
}

// try moves what s forwards, if that meets a channel over its limit and may move.
func (b *balancer) try(s int32) {
	c := b.column
	if !b.overLimit(c.Ports, s) {
		return
	}
	steered := (b.stage == offPathOnly || c.Free != nil) && b.layer.steered(b.end, s)
	if !b.mayMove(c, steered, s) {
		return
	}
	moved := b.move(c.Ports, s, b.reach)
	if !moved {
		b.failures++
		return
	}
	b.failures = 0
	if steered && c.Free != nil {
		b.Memo.displaced[c.LID] = true
	}
	for next := b.out(s, c.Ports[s]).peer; next != graph.None && c.Transit != nil; next = b.out(next, c.Ports[next]).peer {
		c.Transit.Add(next)
	}
}

func (b *balancer) mayMove(c *Column, steered bool, s int32) bool {
	if c.Free == nil || c.Free[s] {
		return !steered || b.stage != offPathOnly
	}
	return c.Loose && !steered
}

// sumFlows works out what the other switches send through each switch.
func (b *balancer) sumFlows(ports []byte, fan *flow.Fan) {
	for _, first := range fan.Met {
		for s := first; s != graph.None; s = b.out(s, ports[s]).peer {
			b.flow[s] += fan.Flow[first]
		}
	}
}

func (b *balancer) overLimit(ports []byte, s int32) bool {
	for c := b.out(s, ports[s]); c.peer != graph.None; c = b.out(c.peer, ports[c.peer]) {
		if c.load > c.limit {
			return true
		}
	}
	return false
}

// send adds a flow to the route from s.
func (b *balancer) send(ports []byte, s, flow int32) {
	for c := b.out(s, ports[s]); c.peer != graph.None; c = b.out(c.peer, ports[c.peer]) {
		c.load += flow
		b.flow[c.peer] += flow
	}
}

// usualTries is the number of routes that a flow looks at. More would gain little.
const usualTries = 6

// move sends all that s forwards along the first route that has room for it, or else along the cheapest.
// It reports whether that is another route than before.
func (b *balancer) move(ports []byte, s int32, reach []byte) (moved bool) {
	flow, links := b.flow[s]+b.Graph.Hosts[s], b.choices(s, ports[s], reach[s], b.pinned)
	if flow == 0 || len(links) < 2 {
		return false
	}
	b.send(ports, s, -flow)
	least, _ := b.cost(ports, s, ports[s], flow, math.MaxFloat64)
	if b.stage != offPathOnly {
		// A flow leaves its main path only for a clear gain.
		least *= 0.97
	}
	best := ports[s]
	b.rotation++
	tries := usualTries
	if b.stage == worstOnly {
		tries = len(links)
	}
	for k, at := 0, b.rotation%len(links); k < len(links) && tries > 0; k, at = k+1, at+1 {
		if at == len(links) {
			at = 0
		}
		link := links[at]
		if link.Port == ports[s] || !b.allowed(reach[s], reach[link.Peer]) {
			continue
		}
		tries--
		if cost, fits := b.cost(ports, s, link.Port, flow, least); cost < least && !b.passesCeiling(ports, s, link.Port, flow) {
			best, least = link.Port, cost
			if fits {
				break
			}
		}
	}
	moved, ports[s] = best != ports[s], best
	b.send(ports, s, flow)
	return moved
}

// passesCeiling reports whether a flow from s by port would take a channel above the ceiling. The route must not loop.
func (b *balancer) passesCeiling(ports []byte, s int32, port byte, flow int32) bool {
	for c := b.out(s, port); b.ceiling != 0 && c.peer != graph.None; c = b.out(c.peer, ports[c.peer]) {
		if scale(c.load+flow, float64(c.slowness)) > b.ceiling {
			return true
		}
	}
	return false
}

// allowed reports whether one of a switch's choices leads on, given the distances of both its ends.
func (b *balancer) allowed(from, to byte) bool {
	switch {
	case b.Rule.Kind == Shortest || from&kernel.Mark != 0:
		return to == from-kernel.Hop
	case from == kernel.Far:
		return true
	}
	return to < from || b.stage == worstOnly && to != kernel.Far
}

// cost prices a flow from s by port. It rises steeply with load, so that the busiest channel counts most.
// It gives up at bound. fits says that the route stays within every limit.
func (b *balancer) cost(ports []byte, s int32, port byte, flow int32, bound float64) (cost float64, fits bool) {
	fits = true
	channels, radix := b.channels, b.radix
	for at := s; ; port = ports[at] {
		c := &channels[int(at)*radix+min(int(port), radix-1)]
		if c.peer == graph.None {
			return cost, fits
		}
		load := float64(c.load + flow/2 + 1)
		if c.slowness != 1 {
			// One flow fills much of a slow cable, so the price must count more of it.
			load = float64(float64(c.load+flow)*float64(c.slowness)) - float64(flow-flow/2-1)
			load = max(load, 1)
		}
		load *= load
		load *= load
		// The conversion forbids a fused multiply and add, which would round differently.
		cost += float64(load * load)
		if cost >= bound || c.peer == s {
			return math.MaxFloat64, false
		}
		fits = fits && c.load+flow <= c.limit
		at = c.peer
	}
}
