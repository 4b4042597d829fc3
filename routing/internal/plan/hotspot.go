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

// patience is the number of columns in a row that may fail to relieve a channel before a pass leaves it, and
// the number of flows in a row that may find no better way before it leaves a column.
const patience = 16

func (p *Plan) isLarge() bool { return p.tree && len(p.Memo.HostOrder)*p.Graph.Len() > largeTables }

// hotspots is the channels that a pass has yet to relieve.
type hotspots struct {
	*balancer
	exits    []exit
	switches flow.Set // those of exits, and maybe some that have been relieved since
	sources  flow.Set
	failures []uint8 // by channel
	hits     []hit
}

// hit is an overloaded channel that a column sends a flow along.
type hit struct {
	s, load int32
	channel int
}

// relieveHotspots is a pass for large tables. The columns must have their Transit.
func (b *balancer) relieveHotspots(ctx context.Context, columns []Column, hot []exit) error {
	g := b.Graph
	h := &hotspots{balancer: b, exits: hot, switches: flow.NewSet(g.Len()), sources: flow.NewSet(g.Len()), failures: make([]uint8, len(b.channels))}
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
	h.exits = slices.DeleteFunc(h.exits, func(e exit) bool { return !h.out(e.s, e.port).isOver() })
	clear(h.switches)
	for _, e := range h.exits {
		h.switches.Add(e.s)
	}
}

func (h *hotspots) visit(c *Column) {
	h.hits = h.hits[:0]
	shared := false // some hit carries the flows of several switches
	for i, word := range h.switches {
		for word &= h.sources[i] | c.Transit[i]; word != 0; word &= word - 1 {
			s := int32(i*64 + bits.TrailingZeros64(word))
			channel := h.Graph.Channel(s, c.Ports[s])
			if out := &h.channels[channel]; out.isOver() {
				h.hits, shared = append(h.hits, hit{s, out.load, channel}), shared || c.Transit.Has(s)
			}
		}
	}
	switch {
	case len(h.hits) == 0:
		return
	case shared:
		h.improve(c)
	default:
		h.begin(c)
		for _, hit := range h.hits {
			h.try(hit.s)
		}
		clear(h.flow)
	}
	for _, hit := range h.hits {
		out, failures := &h.channels[hit.channel], &h.failures[hit.channel]
		if out.load < hit.load {
			*failures = 0
		} else if *failures < patience {
			*failures++
		} else {
			out.limit = out.load
		}
	}
}
