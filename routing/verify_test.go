package routing_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/routing/minhop"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/topology"
)

func TestVerifyAgreesWithTracing(t *testing.T) {
	var loops, circles, faults int
	eachRandomFabric(t, 50, func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		tables := inherit(fabric, route(t, minhop.Engine{}, fabric, nil))
		for node := range fabric.Switches() {
			for row := tables.Row(node); random.IntN(3) == 0; {
				row[random.IntN(int(tables.TopLID())+1)] = byte(random.IntN(7) * random.IntN(2) * (1 + 41*random.IntN(2)))
			}
		}
		got, want := verify(t, tables), traceAll(tables)
		figures := func(r *routing.Report) []int {
			return []int{r.Unreachable, r.Unmanaged, r.Stranded, r.ForwardingLoops, int(r.MaxLoad), r.MaxHops}
		}
		require.Equal(t, figures(&want.Report), figures(got))
		for _, trunk := range routetest.Trunks(fabric) {
			require.Equal(t, want.load[trunk], got.Load(trunk))
		}
		require.Equal(t, want.deadlocks(), got.CreditLoop != nil)
		for i, port := range got.CreditLoop {
			require.True(t, want.waitsFor[port][got.CreditLoop[(i+1)%len(got.CreditLoop)]], "hop %d of the loop", i)
		}
		for _, fault := range got.Faults {
			_, err := tables.Trace(nil, &fault.From.Ports[0], fault.LID)
			require.Error(t, err, fault)
		}
		require.Equal(t, got.Unreachable+got.Unmanaged+got.ForwardingLoops+len(got.CreditLoop) > 0, got.Err() != nil)
		loops, circles, faults = loops+len(got.CreditLoop), circles+got.ForwardingLoops, faults+len(got.Faults)
	})
	assert.NotContains(t, []int{loops, circles, faults}, 0, "every kind of fault was tried")
}

func TestChain(t *testing.T) {
	request := &routing.Request{Fabric: routetest.Named(t, "torus-144")}
	result, err := routing.Chain{ftree.Engine{}, minhop.Engine{}, updn.Engine{}}.Route(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, "updn", result.Engine())
	require.Len(t, result.Fallbacks(), 2)
	assert.ErrorIs(t, result.Fallbacks()[0].Reason, routing.ErrUnsuitable)
	assert.ErrorIs(t, result.Fallbacks()[1].Reason, routing.ErrCreditLoop)

	_, err = routing.Chain{minhop.Engine{}, ftree.Engine{}}.Route(t.Context(), request)
	assert.ErrorIs(t, err, routing.ErrCreditLoop)
	assert.ErrorIs(t, err, routing.ErrUnsuitable)
	_, err = routing.Chain{}.Route(t.Context(), request)
	assert.Error(t, err)
}

// TestWriteOrderNeverLoops applies each wave in a random order, and traces the LIDs of each block that lands.
func TestWriteOrderNeverLoops(t *testing.T) {
	staged := 0
	eachRandomFabric(t, 12, func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		switches := slices.Collect(fabric.Switches())
		rootedAt := func(node *topology.Node) *routing.Tables {
			return route(t, updn.Engine{Roots: []mad.GUID{node.GUID()}}, fabric, nil)
		}
		live, wanted := inherit(fabric, rootedAt(switches[0])), rootedAt(switches[len(switches)-1])
		waves := routing.WriteOrder(live.RowByGUID, wanted)
		staged += max(len(waves)-1, 0)
		for _, wave := range waves {
			for _, i := range random.Perm(len(wave)) {
				write := wave[i]
				block := live.Row(write.Switch)[write.Block*mad.LIDsPerBlock:][:mad.LIDsPerBlock]
				require.NotEqual(t, block, write.Ports, "a write that changes nothing")
				copy(block, write.Ports)
				for offset := range block {
					_, err := live.Trace(nil, &write.Switch.Ports[0], mad.LID(write.Block*mad.LIDsPerBlock+offset))
					require.NotErrorIs(t, err, routing.ErrForwardingLoop)
				}
			}
		}
		for _, node := range switches {
			require.Equal(t, wanted.Row(node), live.Row(node))
		}
		require.Len(t, slices.Concat(routing.WriteOrder(nil, wanted)...), len(switches)*len(wanted.Row(switches[0]))/mad.LIDsPerBlock)
	})
	assert.NotZero(t, staged, "some change needed more than one wave")
}

// TestVerifyAfterRepairs compares the survey that a repair updates with one of a copy of its tables.
func TestVerifyAfterRepairs(t *testing.T) {
	eachRandomFabric(t, 10, func(t *testing.T, whole *topology.Fabric, random *rand.Rand) {
		trunks, hosts := routetest.Trunks(whole), hostsOf(whole)
		if len(trunks) == 0 || len(hosts) == 0 {
			return
		}
		for _, engine := range []routing.Engine{safeChain, minhop.Engine{}, treeEngine{}} {
			var tables *routing.Tables
			away := hosts[:random.IntN(2)]
			for range 5 {
				fabric := routetest.Without(whole, slices.Concat(away, trunks[random.IntN(len(trunks)):][:1])...)
				tables = route(t, engine, fabric, tables)
				got, want := verify(t, tables), verify(t, inherit(fabric, tables))
				figures := func(r *routing.Report) []int {
					return []int{r.Unreachable, r.Unmanaged, r.Stranded, r.MaxHops, len(r.CreditLoop), len(r.SwitchLoop)}
				}
				require.Equal(t, figures(want), figures(got))
				for _, trunk := range trunks {
					require.Equal(t, [2]int64{want.Load(trunk), want.Load(trunk.Peer)}, [2]int64{got.Load(trunk), got.Load(trunk.Peer)})
				}
			}
		}
	})
}
