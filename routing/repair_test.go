package routing_test

import (
	"context"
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

// churn counts the entries that differ, and those of them whose old routes still arrive.
func churn(before, after *routing.Tables) (changed, needless int) {
	fabric := after.Fabric()
	old := inherit(fabric, before)
	for node := range fabric.Switches() {
		oldRow := old.Row(node)
		for lid, port := range after.Row(node) {
			if port == oldRow[lid] {
				continue
			}
			changed++
			if _, err := old.Trace(nil, &node.Ports[0], mad.LID(lid)); err == nil {
				needless++
			}
		}
	}
	return changed, needless
}

// reordered reports whether some cable has another upper end than it had.
func reordered(t *testing.T, before, after *routing.Tables) bool {
	old, err := before.Hierarchy(t.Context())
	require.NoError(t, err)
	now, err := after.Hierarchy(t.Context())
	require.NoError(t, err)
	return slices.ContainsFunc(routetest.Trunks(after.Fabric()), func(port *topology.Port) bool { return old.Slope(port) != now.Slope(port) })
}

func TestRepairChangesOnlyWhatBroke(t *testing.T) {
	for _, cut := range []float64{0, 5} {
		whole := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{CutPercent: cut, Shuffle: true})
		for _, engine := range append([]routing.Engine{treeEngine{}}, engines...) {
			before := route(t, engine, whole, nil)
			for i, trunk := range routetest.Trunks(whole) {
				if i%(23 / *effort + 1) != 0 {
					continue
				}
				fabric, previous := routetest.Without(whole, trunk), before
				if i%5 == 0 {
					previous = inherit(whole, before)
				}
				after := route(t, engine, fabric, previous)
				report := verify(t, after)
				require.Zero(t, report.Unreachable+report.Unmanaged+report.Stranded)
				if engine == (treeEngine{}) {
					continue // its new tree need not fit the old
				}
				_, needless := churn(before, after)
				if reordered(t, before, after) {
					assert.LessOrEqual(t, needless, 8, "%s without %v", engine.Name(), trunk)
				} else {
					assert.Zero(t, needless, "%s without %v", engine.Name(), trunk)
				}
				assert.LessOrEqual(t, report.MaxLoad, verify(t, route(t, engine, fabric, nil)).MaxLoad*5/4, "%s without %v", engine.Name(), trunk)
			}
		}
	}
}

func TestRepairOfAnUnchangedFabric(t *testing.T) {
	fabric := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{CutPercent: 5})
	before := route(t, ftree.Engine{}, fabric, nil)
	for _, engine := range append([]routing.Engine{treeEngine{}}, engines...) {
		for _, previous := range []*routing.Tables{before, inherit(fabric, before)} {
			assert.Empty(t, routing.WriteOrder(before.RowByGUID, route(t, engine, fabric.Clone(), previous)), engine.Name())
		}
	}
}

func TestReturnedCableIsUsedAgain(t *testing.T) {
	whole := routetest.Named(t, "ft3-128")
	trunks := routetest.Trunks(whole)
	for _, engine := range engines {
		fresh := route(t, engine, whole, nil)
		for _, trunk := range []*topology.Port{trunks[21], trunks[len(trunks)-3]} {
			damaged := route(t, engine, routetest.Without(whole, trunk), fresh)
			for _, previous := range []*routing.Tables{damaged, inherit(damaged.Fabric(), damaged)} {
				healed := route(t, engine, whole, previous)
				report, want := verify(t, healed), verify(t, fresh)
				assert.GreaterOrEqual(t, report.Load(trunk), want.Load(trunk)*3/4, engine.Name())
				assert.GreaterOrEqual(t, report.Load(trunk.Peer), want.Load(trunk.Peer)*3/4, engine.Name())
				assert.LessOrEqual(t, report.MaxLoad, want.MaxLoad*5/4, engine.Name())
				changed, _ := churn(damaged, healed)
				assert.Less(t, changed, 80*208/10, "%s: a tenth of all entries", engine.Name())
			}
		}
	}
}

func TestBandwidthSurvivesFailuresAndRecoveries(t *testing.T) {
	whole := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{Shuffle: true})
	trunks := routetest.Trunks(whole)
	for engine, ways := range map[routing.Engine][]bool{&ftree.Engine{}: {false, true}, &updn.Engine{}: {false}} {
		for _, throughFiles := range ways {
			random, fresh := rand.New(rand.NewPCG(3, 3)), route(t, engine, whole, nil)
			tables, down := fresh, []*topology.Port(nil)
			step := func() {
				if throughFiles {
					tables = inherit(tables.Fabric(), tables)
				}
				tables = route(t, engine, routetest.Without(whole, down...), tables)
				require.NoError(t, verify(t, tables).Err())
			}
			for failures := 0; failures < 100 || len(down) > 0; step() {
				if failures < 100 && len(down) <= random.IntN(6) {
					down, failures = append(down, trunks[random.IntN(len(trunks))]), failures+1
				} else {
					i := random.IntN(len(down))
					down = slices.Delete(down, i, i+1)
				}
			}
			assert.Greater(t, bandwidth(t, tables), 0.9*bandwidth(t, fresh), engine.Name())
		}
	}
}

func TestRepairAfterAnyChange(t *testing.T) {
	eachRandomFabric(t, 25, func(t *testing.T, whole *topology.Fabric, random *rand.Rand) {
		for _, engine := range []routing.Engine{routing.Chain{ftree.Engine{}, updn.Engine{}}, updn.Engine{}} {
			tables := route(t, engine, whole, nil)
			for range 3 {
				fabric := whole.Clone()
				fabric.RemoveFunc(func(*topology.Node) bool { return random.IntN(25) == 0 })
				for _, trunk := range routetest.Trunks(fabric) {
					if random.IntN(15) == 0 {
						trunk.Disconnect()
					}
				}
				if hosts := hostsOf(fabric); len(hosts) > 1 && random.IntN(2) == 0 {
					a, b := hosts[0], hosts[len(hosts)-1]
					a.Info.LID, b.Info.LID = b.Info.LID, a.Info.LID
				}
				tables = route(t, engine, fabric, tables)
				found := requireComplete(t, tables)
				require.False(t, found.deadlocks(), engine.Name())
				require.Equal(t, found.MaxLoad, verify(t, tables).MaxLoad)
			}
		}
	})
}

func TestInheritedCreditLoopIsKept(t *testing.T) {
	fabric := routetest.Named(t, "torus-144")
	theirs := route(t, minhop.Engine{}, fabric, nil)
	require.NotNil(t, verify(t, theirs).CreditLoop)
	held, rebooted := inherit(fabric, theirs), hostsOf(fabric)[0].Peer.Node
	clear(held.Row(rebooted)[:20])

	chain := routing.Chain{updn.Engine{}, minhop.Engine{}}
	result, err := chain.Route(t.Context(), &routing.Request{Fabric: fabric, Previous: held})
	require.NoError(t, err)
	assert.Equal(t, "updn", result.Engine())
	assert.True(t, requireComplete(t, result.Tables()).deadlocks())
	changed, needless := churn(held, result.Tables())
	assert.NotZero(t, changed)
	assert.Zero(t, needless)

	later := route(t, chain, routetest.Without(fabric, routetest.Trunks(fabric)[0]), result.Tables())
	_, needless = churn(result.Tables(), later)
	assert.Zero(t, needless)
	assert.NoError(t, verify(t, route(t, chain, fabric, nil)).Err(), "a rebalance ends it")
}

// firstFit is an outside engine for two levels. It spreads LIDs over the spines, and takes the first spine that works if its own does not.
type firstFit struct{ exact bool }

func (firstFit) Name() string { return "first fit" }

func (e firstFit) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	if e.exact {
		builder.Exact()
	}
	for _, destination := range builder.Switches() {
		hops := hopsFrom(destination)
		for node, distance := range hops {
			closer := slices.DeleteFunc(slices.Collect(builder.Links(node)), func(port *topology.Port) bool { return hops[port.Peer.Node] >= distance })
			for i, lid := range builder.LIDs(destination) {
				if len(closer) > 0 {
					own := slices.IndexFunc(closer, func(port *topology.Port) bool { return int(port.Number)%8 == i%8 })
					builder.Row(node)[lid] = byte(closer[max(own, 0)].Number)
				}
			}
		}
	}
	return builder.Finish(ctx, e.Name())
}

func TestOutsideEnginesGetBalancedRepairs(t *testing.T) {
	whole := routetest.Generate(t, topology.TwoLevel{Leaves: 16, Spines: 8, Hosts: 8}, topology.GenerateOptions{})
	fabric, before := routetest.Without(whole, routetest.Trunks(whole)[20]), route(t, firstFit{}, whole, nil)
	even := verify(t, before).MaxLoad

	balanced := route(t, firstFit{}, fabric, before)
	require.NoError(t, verify(t, balanced).Err())
	assert.LessOrEqual(t, verify(t, balanced).MaxLoad, even*5/4)
	_, needless := churn(before, balanced)
	assert.Zero(t, needless)

	assert.Equal(t, 2*even, verify(t, route(t, firstFit{exact: true}, fabric, before)).MaxLoad)
}
