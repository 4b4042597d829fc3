package plan

import (
	"math"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// improve offers another way to each flow of a column that meets a channel over its limit.
// Flows that have merged go first, because moving them together keeps them out of others' lanes.
func (b *balancer) improve(c *Column) {
	sources := b.findHot(c.Ports)
	if len(sources) == 0 {
		return
	}
	l, end := b.find(c.LID)
	reach := b.row(l.reach, b.Graph.Ends[end].Switch)
	transit := b.sumFlows(c.Ports)
	for _, switches := range [...][]int32{transit, sources} {
		for _, s := range switches {
			free := c.Free == nil || c.Free[s]
			if !free && !c.Loose {
				continue
			}
			steered := l.steered(end, s)
			if steered && (b.strays || !free) || !b.overLimit(c.Ports, s) {
				continue
			}
			if b.move(c.Ports, s, reach) && steered && c.Free != nil {
				b.Memo.displaced[c.LID] = true
			}
		}
	}
	clear(b.flow)
}

// findHot returns the switches with hosts whose routes meet a channel that is over its limit.
// If there are any, it leaves in flow what arrives by a first link at each switch of met.
func (b *balancer) findHot(ports []byte) []int32 {
	g, flow, met, sources := b.Graph, b.flow, b.met[:0], b.busy[:0]
	for _, s := range g.Sources {
		c := b.out(s, ports[s])
		if c.peer == graph.None {
			continue
		}
		if flow[c.peer] == 0 {
			met, b.hot[c.peer] = append(met, c.peer), b.overLimit(ports, c.peer)
		}
		if flow[c.peer] += g.Hosts[s]; c.load > c.limit || b.hot[c.peer] {
			sources = append(sources, s)
		}
	}
	if b.met, b.busy = met, sources; len(sources) == 0 {
		for _, s := range met {
			flow[s] = 0
		}
	}
	return sources
}

// sumFlows carries on from findHot, so that flow holds all that other switches send through each.
// It returns the switches that get any, those nearer to the destination first.
func (b *balancer) sumFlows(ports []byte) []int32 {
	firsts := len(b.met)
	for _, s := range b.met[:firsts] {
		b.met = append(b.met, b.flow[s])
	}
	for k, s := range b.met[:firsts] {
		for s = b.out(s, ports[s]).peer; s != graph.None; s = b.out(s, ports[s]).peer {
			if b.flow[s] == 0 {
				b.met = append(b.met, s)
			}
			b.flow[s] += b.met[firsts+k]
		}
	}
	b.met = slices.Delete(b.met, firsts, 2*firsts)
	slices.Reverse(b.met)
	return b.met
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

// move sends all that s forwards along the first route that has room for it, or else along the cheapest.
// It reports whether that is another route than before.
func (b *balancer) move(ports []byte, s int32, reach []byte) (moved bool) {
	flow, links := b.flow[s]+b.Graph.Hosts[s], b.choices(s, ports[s], reach[s])
	if flow == 0 || len(links) < 2 {
		return false
	}
	b.send(ports, s, -flow)
	least, _ := b.cost(ports, s, ports[s], flow, math.MaxFloat64)
	if !b.strays {
		least *= 0.97 // a lane is worth keeping to
	}
	best := ports[s]
	b.turn++
	for k, at := 0, b.turn%len(links); k < len(links); k, at = k+1, at+1 {
		if at == len(links) {
			at = 0
		}
		link := links[at]
		if link.Port == ports[s] || !b.allowed(reach[s], reach[link.Peer]) {
			continue
		}
		if cost, fits := b.cost(ports, s, link.Port, flow, least); cost < least {
			if best, least = link.Port, cost; fits {
				break
			}
		}
	}
	moved, ports[s] = best != ports[s], best
	b.send(ports, s, flow)
	return moved
}

// choices returns the links among which a switch may choose, given its port and its distance.
func (b *balancer) choices(s int32, port, distance byte) []graph.Link {
	switch {
	case b.Rule.Kind == Shortest:
		return b.Graph.Links(s)
	case distance&kernel.Mark != 0:
		return b.order.down(s)
	case distance != kernel.Far:
		return b.order.up(s)
	case b.rooted.place[b.Graph.Next(s, port)] < b.rooted.place[s]:
		return b.rooted.up(s)
	}
	return nil
}

// allowed reports whether one of a switch's choices leads on, given the distances of both its ends.
func (b *balancer) allowed(from, to byte) bool {
	switch {
	case b.Rule.Kind == Shortest || from&kernel.Mark != 0:
		return to == from-kernel.Hop
	case from == kernel.Far:
		return true
	}
	return to < from || b.detours && to != kernel.Far
}

// cost prices a flow from s by port. It rises steeply with load, so that the busiest channel counts most.
// It gives up at bound. fits says that the route stays within every limit.
func (b *balancer) cost(ports []byte, s int32, port byte, flow int32, bound float64) (cost float64, fits bool) {
	fits = true
	for c := b.out(s, port); c.peer != graph.None; c = b.out(c.peer, ports[c.peer]) {
		load := float64(c.load + flow/2 + 1)
		load *= load
		load *= load
		// The conversion forbids a fused multiply and add, which would round differently.
		if cost += float64(load * load); cost >= bound || c.peer == s {
			return math.MaxFloat64, false
		}
		fits = fits && c.load+flow <= c.limit
	}
	return cost, fits
}
