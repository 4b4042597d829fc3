package flow

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

// MaxFaults is the number of faults that a Survey lists.
const MaxFaults = 16

// manyLIDs is the number from which a survey repays more memory.
const manyLIDs = 512

// Fault is a route that does not arrive, although cables join its ends.
type Fault struct {
	Switch, LID int32
	// Minor says that the route starts at a switch that has no hosts.
	Minor bool
}

// Survey is what following every route has shown.
type Survey struct {
	// These count the routes that do not arrive. Unreachable ones lead from switches with hosts to hosts,
	// Unmanaged ones from those switches to other destinations, and Stranded ones start at the other switches.
	Unreachable, Unmanaged, Stranded int
	// Looping counts those of all three kinds that circle.
	Looping int
	Faults  []Fault
	// Faulty says for each LID whether some switch has no route to it that arrives.
	Faulty []bool
	// Load counts, for each channel, the routes from a host to a host's LID.
	Load []int64
	// MaxHops is the most links between switches on such a route.
	MaxHops int

	// HostTurns are those of the routes between hosts, and AllTurns those of every route.
	HostTurns, AllTurns *Turns
	// Stale says that they also hold turns of earlier routes.
	Stale bool
	// HostLoop and AnyLoop are a cycle in each, or nil.
	HostLoop, AnyLoop []int

	// Omitted, if not nil, is the LIDs that Load leaves out. They are all Faulty. See [Damage].
	Omitted Set
	// Columns holds the old column of each of those LIDs.
	Columns map[int][]byte
	// Rewired lists the channels that those columns may use, and that are now gone or lead elsewhere.
	Rewired []int

	// hops holds the MaxHops of each LID alone.
	hops []int32
}

// Take surveys tables.
func Take(ctx context.Context, g *graph.Graph, tables []byte) (*Survey, error) {
	survey, err := follow(ctx, g, tables, slices.Repeat(Set{math.MaxUint64}, g.Stride()/graph.Block), nil)
	if err != nil {
		return nil, err
	}
	survey.MaxHops, survey.AnyLoop = int(slices.Max(survey.hops)), survey.AllTurns.Cycle()
	if survey.AnyLoop != nil {
		survey.HostLoop = survey.HostTurns.Cycle()
	}
	return survey, nil
}

// follow surveys the routes to some LIDs, but looks for no credit loop. It may
// leave out the turns that a LID also had in its column in former, whose routes must all have arrived.
func follow(ctx context.Context, g *graph.Graph, tables []byte, lids Set, former *former) (*Survey, error) {
	var parts []*surveyor
	faulty, hops := make([]bool, g.Stride()), make([]int32, g.Stride())
	// Each goroutine needs much memory of its own, which a few LIDs do not repay.
	batch, few := 2, lids.Len() < manyLIDs
	if few {
		batch = len(lids)
	}
	err := parallel.Each(ctx, len(lids), batch, func() func(int) {
		part := newSurveyor(g, tables, Survey{Faulty: faulty, hops: hops})
		part.former, part.tracker.oneClass = former, few
		parts = append(parts, part)
		return func(block int) { part.block(block, lids[block:block+1]) }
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
	}
	total.trimFaults()
	total.AllTurns.Unite(total.HostTurns)
	return &total, nil
}

func (s *Survey) merge(part *Survey) {
	s.Unreachable += part.Unreachable
	s.Unmanaged += part.Unmanaged
	s.Stranded += part.Stranded
	s.Looping += part.Looping
	s.HostTurns.Unite(part.HostTurns)
	s.AllTurns.Unite(part.AllTurns)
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
