package flow

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// Surveyed is tables with their Survey.
type Surveyed struct {
	Graph  *graph.Graph
	Tables []byte
	Survey *Survey
}

// Retake is Take for tables that differ little from old ones. It follows only the LIDs whose routes may have changed.
// It keeps the old turns too, and so shows that there is no credit loop only if old and new routes together have none.
// Otherwise it surveys everything.
func Retake(ctx context.Context, g *graph.Graph, tables []byte, old Surveyed) (*Survey, error) {
	if old.Survey == nil || old.Survey.AnyLoop != nil || !g.SameEnds(old.Graph) || !slices.Equal(g.Island, old.Graph.Island) {
		return Take(ctx, g, tables)
	}
	lids := Differing(g, tables, old.Tables)
	markRewired(lids, g, old)
	for lid, faulty := range old.Survey.Faulty {
		if faulty {
			lids.Add(int32(lid))
		}
	}
	if lids.Len() > g.Stride()/3 {
		return Take(ctx, g, tables)
	}
	survey, err := follow(ctx, g, tables, lids)
	if err != nil {
		return nil, err
	}
	gone, err := carried(ctx, old, lids)
	if err != nil {
		return nil, err
	}
	for channel, load := range old.Survey.Load {
		survey.Load[channel] += load - gone[channel]
	}
	for lid, hops := range old.Survey.hops {
		if !lids.Has(int32(lid)) {
			survey.hops[lid] = hops
		}
	}
	survey.MaxHops, survey.Stale = int(slices.Max(survey.hops)), true
	survey.HostTurns.Unite(old.Survey.HostTurns)
	if survey.AllTurns.Unite(old.Survey.AllTurns).Cycle() != nil {
		return Take(ctx, g, tables)
	}
	return survey, nil
}

// Differing returns the LIDs for which two tables of one graph differ.
func Differing(g *graph.Graph, a, b []byte) Set {
	lids, row := NewSet(g.Stride()), NewSet(g.Stride())
	for s := range int32(g.Len()) {
		kernel.Differ(row, g.Row(a, s), g.Row(b, s))
		lids.Unite(row)
	}
	return lids
}

// markRewired adds the LIDs whose old routes take a port that now leads elsewhere.
func markRewired(lids Set, g *graph.Graph, old Surveyed) {
	for channel, peer := range old.Graph.Peer {
		if peer == graph.None || peer == g.Peer[channel] && old.Graph.PeerPort[channel] == g.PeerPort[channel] {
			continue
		}
		for lid, port := range g.Row(old.Tables, int32(channel/g.Radix)) {
			if int(port) == channel%g.Radix {
				lids.Add(int32(lid))
			}
		}
	}
}

// carried returns the part of the old load that the routes to some LIDs make up.
func carried(ctx context.Context, old Surveyed, lids Set) ([]int64, error) {
	g := old.Graph
	tracker, tree, reader := NewTracker(g), NewTree(g), NewReader(g, old.Tables)
	for lid := range lids.All() {
		owner := g.Owner[lid]
		if owner == graph.None || !g.Ends[owner].Host {
			continue
		}
		column := reader.Column(int(lid))
		if old.Survey.Faulty[lid] {
			tree.Resolve(column, &g.Ends[owner])
			tree.Prune(column)
		}
		tracker.Carry(column, 1, nil)
	}
	return tracker.Load(), ctx.Err()
}
