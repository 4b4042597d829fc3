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

// Serves reports whether the Survey can spare work on one of g.
func (s Surveyed) Serves(g *graph.Graph) bool {
	return s.Survey != nil && s.Survey.AnyLoop == nil && g.SameEnds(s.Graph) && slices.Equal(g.Island, s.Graph.Island)
}

// Damage returns the old Survey, which must serve g, as far as it holds if the old tables are put on g. All LIDs
// whose routes may not arrive there are Faulty and Omitted. It is fit only for a repair, and for the Retake after that.
func Damage(ctx context.Context, g *graph.Graph, old Surveyed) (_ *Survey, err error) {
	survey := *old.Survey
	survey.Omitted, survey.Faulty = NewSet(g.Stride()), make([]bool, g.Stride())
	markSuspects(survey.Omitted, g, old)
	for lid := range survey.Omitted.All() {
		survey.Faulty[lid] = true
	}
	survey.Columns, survey.Rewired = map[int][]byte{}, rewired(g, old.Graph)
	reader, room := NewReader(g, old.Tables), make([]byte, 0, survey.Omitted.Len()*g.Width())
	for lid := range survey.Omitted.All() {
		// What did not arrive before is of no use as a former column.
		if !old.Survey.Faulty[lid] {
			room = append(room, reader.Column(int(lid))...)
			survey.Columns[int(lid)] = room[len(room)-g.Width():]
		}
	}
	survey.Load, err = loadWithout(ctx, old, survey.Omitted, survey.Columns)
	return &survey, err
}

// Retake is Take for tables that differ little from old ones. It follows only the LIDs whose routes may have changed.
// It keeps the old turns too, and so shows that there is no credit loop only if old and new routes together have none.
// Otherwise it surveys everything.
func Retake(ctx context.Context, g *graph.Graph, tables []byte, old Surveyed) (*Survey, error) {
	if !old.Serves(g) {
		return Take(ctx, g, tables)
	}
	lids := Differing(g, tables, old.Tables)
	markSuspects(lids, g, old)
	if lids.Len() > g.Stride()/3 {
		return Take(ctx, g, tables)
	}
	survey, err := follow(ctx, g, tables, lids, &former{columns: old.Survey.Columns, rewired: rewired(g, old.Graph)})
	if err != nil {
		return nil, err
	}
	rest, err := loadWithout(ctx, old, lids, nil)
	if err != nil {
		return nil, err
	}
	for channel, load := range rest {
		survey.Load[channel] += load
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

// former is the columns that some LIDs had, and the channels that led elsewhere then.
type former struct {
	columns map[int][]byte
	rewired []int
}

// rewired returns the channels of old that g lacks, or has lead elsewhere.
func rewired(g, old *graph.Graph) (channels []int) {
	for s := range int32(g.Len()) {
		if g.SameCables(s, old) {
			continue
		}
		for _, link := range old.Links(s) {
			if channel := g.Channel(s, link.Port); g.Peer[channel] != link.Peer || g.PeerPort[channel] != link.PeerPort {
				channels = append(channels, channel)
			}
		}
	}
	return channels
}

// markSuspects adds the LIDs whose old routes did not arrive, or take a port that now leads elsewhere.
func markSuspects(lids Set, g *graph.Graph, old Surveyed) {
	for lid, faulty := range old.Survey.Faulty {
		if faulty {
			lids.Add(int32(lid))
		}
	}
	for _, channel := range rewired(g, old.Graph) {
		for lid, port := range g.Row(old.Tables, int32(channel/g.Radix)) {
			if int(port) == channel%g.Radix {
				lids.Add(int32(lid))
			}
		}
	}
}

// loadWithout returns the old load less that of the routes to some LIDs. Do not modify it.
// It reads from the tables the columns that it is not given.
func loadWithout(ctx context.Context, old Surveyed, lids Set, columns map[int][]byte) ([]int64, error) {
	g, omitted := old.Graph, old.Survey.Omitted
	if slices.Equal(lids, omitted) {
		return old.Survey.Load, nil
	}
	tracker, tree, reader := NewTracker(g), NewTree(g), NewReader(g, old.Tables)
	tracker.oneClass = lids.Len() < manyLIDs
	for lid := range lids.All() {
		owner := g.Owner[lid]
		if owner == graph.None || !g.Ends[owner].Host || omitted != nil && omitted.Has(lid) {
			continue
		}
		column := columns[int(lid)]
		if column == nil {
			column = reader.Column(int(lid))
		}
		if old.Survey.Faulty[lid] {
			tree.Resolve(column, &g.Ends[owner])
			tree.Prune(column)
		}
		tracker.Carry(column, -1, nil)
	}
	rest := tracker.Load()
	for channel, load := range old.Survey.Load {
		rest[channel] += load
	}
	return rest, ctx.Err()
}
