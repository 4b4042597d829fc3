package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// MaxFaults is the number of faults that a Survey lists.
const MaxFaults = 16

// Fault is a route that does not arrive, although cables join its ends.
type Fault struct {
	Switch, LID int32
	Minor       bool // it starts at a switch that has no hosts
}

// Survey is what following every route has shown.
type Survey struct {
	// Routes that do not arrive: from switches with hosts to hosts, from those to
	// other destinations, and from the other switches.
	Unreachable, Unmanaged, Stranded int
	Looping                          int // those of the three that circle
	Faults                           []Fault
	Faulty                           []bool  // by LID: some switch has no route that arrives
	Load                             []int64 // by channel: routes from a host to a host's LID
	MaxHops                          int     // the most links between switches on such a route
	CreditLoop                       []int   // channels that each wait for the next, or nil
}

// Take surveys tables. CreditLoop covers the routes between hosts, or with all set, every route.
func Take(ctx context.Context, g *graph.Graph, tables []byte, all bool) (*Survey, error) {
	var parts []*surveyor
	faulty := make([]bool, g.Stride())
	err := parallel.Each(ctx, g.Stride()/graph.Block, 2, func() func(int) {
		part := newSurveyor(g, faulty, all)
		parts = append(parts, part)
		return func(block int) { part.block(tables, block) }
	})
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		part.Load = part.tracker.Load()
	}
	total := parts[0].Survey
	for _, part := range parts[1:] {
		total.merge(&part.Survey)
		parts[0].turns.merge(part.turns)
	}
	total.trimFaults()
	total.CreditLoop = parts[0].turns.cycle()
	return &total, nil
}

func (s *Survey) merge(part *Survey) {
	s.Unreachable += part.Unreachable
	s.Unmanaged += part.Unmanaged
	s.Stranded += part.Stranded
	s.Looping += part.Looping
	s.MaxHops = max(s.MaxHops, part.MaxHops)
	s.Faults = append(s.Faults, part.Faults...)
	for channel, load := range part.Load {
		s.Load[channel] += load
	}
}

// trimFaults keeps the same faults, those of hosts first, however the work was shared.
func (s *Survey) trimFaults() {
	slices.SortFunc(s.Faults, func(a, b Fault) int {
		if a.Minor != b.Minor {
			if a.Minor {
				return 1
			}
			return -1
		}
		return cmp.Or(cmp.Compare(a.LID, b.LID), cmp.Compare(a.Switch, b.Switch))
	})
	s.Faults = s.Faults[:min(len(s.Faults), MaxFaults)]
}
