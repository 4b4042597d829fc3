package plan

import (
	"context"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
)

// largeTables is the number of entries for hosts above which a pass no longer follows the flows of every column. It then
// looks only at the overloaded channels, and leaves those that it cannot relieve. That is several times faster,
// and costs a few percent of the highest load.
const largeTables = 1 << 20

// maxFailures is the number of columns in a row that may fail to relieve a channel before a pass leaves it, and
// the number of flows in a row that may find no better way before it leaves a column.
const maxFailures = 16

func (p *Plan) isLarge() bool { return p.tree && len(p.Memo.HostOrder)*p.Graph.Len() > largeTables }

// hotspots holds the channels that a pass has yet to relieve.
type hotspots struct {
	*balancer
	exits []egress
	// switches holds the switches of exits, and maybe some that have been relieved since.
	switches flow.Set
	sources  flow.Set
	// fruitless counts, for each channel, the columns in a row that have not relieved it.
	fruitless []uint8
	hits      []hit
	walker    *flow.Walker
}

// hit is an overloaded channel that a column sends a flow along.
type hit struct {
	s, load int32
	channel int
}

// relieveHotspots is a pass for large tables. The columns must have their Transit.
func (b *balancer) relieveHotspots(ctx context.Context, columns []Column, hot []egress) error {
	g := b.Graph
	h := &hotspots{balancer: b, exits: hot, switches: flow.NewSet(g.Len()), sources: flow.NewSet(g.Len()), fruitless: make([]uint8, len(b.channels))}
	h.walker = flow.NewWalker(g)
	for _, s := range g.Sources {
		h.sources.Add(s)
	}
	for i := range columns {
		if i%64 == 0 {
			h.prune()
			if len(h.exits) == 0 || ctx.Err() != nil {
				break
			}
		}
		h.visit(&columns[i])
	}
	return ctx.Err()
}

func (h *hotspots) prune() {
	h.exits = slices.DeleteFunc(h.exits, func(e egress) bool { return !h.out(e.s, e.port).isOver() })
	clear(h.switches)
	for _, e := range h.exits {
		h.switches.Add(e.s)
	}
}

// findHits lists the overloaded channels by which a column sends traffic.
func (h *hotspots) findHits(c *Column) {
	channels, ports, radix := h.channels, c.Ports, h.radix
	h.hits = h.hits[:0]
	for i, word := range h.switches {
		for word &= h.sources[i] | c.Transit[i]; word != 0; word &= word - 1 {
			s := i*64 + bits.TrailingZeros64(word)
			channel := s*radix + min(int(ports[s]), radix-1)
			if out := &channels[channel]; out.isOver() {
				h.hits = append(h.hits, hit{int32(s), out.load, channel})
			}
		}
	}
}

func (h *hotspots) visit(c *Column) {
	h.findHits(c)
	switch {
	case len(h.hits) == 0:
		return
	case slices.ContainsFunc(h.hits, func(hit hit) bool { return c.Transit.Has(hit.s) }):
		h.moveShared(c)
	default:
		h.begin(c)
		for _, hit := range h.hits {
			h.try(hit.s)
		}
		clear(h.flow)
	}
	for _, hit := range h.hits {
		out, failures := &h.channels[hit.channel], &h.fruitless[hit.channel]
		if out.load < hit.load {
			*failures = 0
		} else if *failures < maxFailures {
			*failures++
		} else {
			out.limit = out.load
		}
	}
}

// moveShared is improve for large tables. It tries the flows that have merged, then those whose first link
// is overloaded, and then the single flows that feed the merged ones, for as long as that has some success.
func (h *hotspots) moveShared(c *Column) {
	h.begin(c)
	h.transit = h.transit[:0]
	for _, stream := range h.walker.Walk(c.Ports) {
		s := stream.Switch
		if h.flow[s] == 0 && h.overLimit(c.Ports, s) {
			h.transit = append(h.transit, s)
		}
		h.flow[s] += stream.Hosts
	}
	for _, s := range h.transit {
		h.try(s)
	}
	for _, hit := range h.hits {
		if h.flow[hit.s] == 0 {
			h.try(hit.s)
		}
	}
	h.failures = 0
	for _, s := range h.transit {
		if h.failures <= maxFailures && h.overLimit(c.Ports, s) {
			h.tryFeeders(c.Ports, s)
		}
	}
	clear(h.flow)
}

// tryFeeders tries the switches with hosts that forward to s, until the route from s is within its limits.
func (h *hotspots) tryFeeders(ports []byte, s int32) {
	hosts := h.Graph.Hosts
	for _, link := range h.Graph.Links(s) {
		if ports[link.Peer] != link.PeerPort || hosts[link.Peer] == 0 {
			continue
		}
		h.try(link.Peer)
		if h.failures > maxFailures || !h.overLimit(ports, s) {
			return
		}
	}
}
