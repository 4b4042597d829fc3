package flow

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

// redraw gives some switches a random entry. Each leads to a switch with a higher number or to none, so no route loops.
func redraw(g *graph.Graph, column []byte, percent int, random *rand.Rand) {
	for s := range int32(g.Len()) {
		if port := byte(random.IntN(g.Radix + 1)); random.IntN(100) < percent {
			column[s] = port
			if next := g.Next(s, port); next != graph.None && next < s {
				column[s] = graph.NoPort
			}
		}
	}
}

func TestTrackerAgreesWithFollowingEachRoute(t *testing.T) {
	fabric := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{CutPercent: 5, Shuffle: true})
	g := graph.New(fabric, graph.Avoided{Cables: routetest.Trunks(fabric)[:3]})
	for percent, walks := range map[int]bool{1: false, 100: true} {
		t.Run(fmt.Sprint(percent, "% of the entries change"), func(t *testing.T) {
			random, tracker := rand.New(rand.NewPCG(1, 1)), NewTracker(g)
			column, want := make([]byte, g.Width()), make([]int64, len(g.Peer))
			redraw(g, column, 100, random)
			for range 400 {
				redraw(g, column, percent, random)
				weight, transit, wantTransit := int32(random.IntN(2)*2-1), NewSet(g.Len()), NewSet(g.Len())
				for _, source := range g.Sources {
					for s := source; g.Next(s, column[s]) != graph.None; s = g.Next(s, column[s]) {
						want[g.Channel(s, column[s])] += int64(weight * g.Hosts[source])
						wantTransit.Add(g.Next(s, column[s]))
					}
				}
				tracker.Carry(column, weight, transit)
				require.Equal(t, wantTransit, transit)
			}
			require.Equal(t, want, tracker.Load())
			require.Equal(t, walks, tracker.walker != nil, "it walks only the columns that are not alike")
		})
	}
}
