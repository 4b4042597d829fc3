package routing_test

import (
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

func ask(t testing.TB, engine routing.Engine, request *routing.Request) *routing.Result {
	t.Helper()
	result, err := engine.Route(t.Context(), request)
	require.NoError(t, err)
	return result
}

func requireSameRoutes(t *testing.T, want, got *routing.Tables, message ...any) {
	t.Helper()
	require.Zero(t, len(slices.Concat(routing.WriteOrder(want.RowByGUID, got)...)), message...)
}

// slowed returns a copy of fabric in which some cables run at a quarter of their rate.
func slowed(fabric *topology.Fabric, ports ...*topology.Port) *topology.Fabric {
	clone := fabric.Clone()
	for _, port := range ports {
		twin := routetest.Twin(clone, port)
		twin.Width, twin.Peer.Width = mad.Width1x, mad.Width1x
	}
	return clone
}

func TestRoutesFollowRates(t *testing.T) {
	for _, shape := range []topology.Shape{topology.TwoLevel{Leaves: 16, Spines: 4, Hosts: 16, Cables: 2}, topology.Named("ft3-128")} {
		whole := routetest.Generate(t, shape, topology.GenerateOptions{})
		trunks := routetest.Trunks(whole)
		for _, engine := range engines {
			for _, trunk := range []*topology.Port{trunks[19], trunks[len(trunks)-2]} {
				even, slow := route(t, engine, whole, nil), slowed(whole, trunk)
				before, removed := verify(t, even), verify(t, route(t, engine, routetest.Without(whole, trunk), nil))
				repaired := route(t, engine, slow, even)
				for name, tables := range map[string]*routing.Tables{"fresh": route(t, engine, slow, nil), "repaired": repaired} {
					report := verify(t, tables)
					require.NoError(t, report.Err())
					assert.LessOrEqual(t, report.MaxRatedLoad, removed.MaxLoad*11/10, "%s, %s, %v", engine.Name(), name, trunk)
					for _, port := range []*topology.Port{trunk, trunk.Peer} {
						assert.LessOrEqual(t, 4*report.Load(port), report.MaxRatedLoad)
					}
				}
				healed := verify(t, route(t, engine, whole, repaired))
				for _, port := range []*topology.Port{trunk, trunk.Peer} {
					assert.GreaterOrEqual(t, healed.Load(port), before.Load(port)*3/5, "%s, %v", engine.Name(), port)
				}
			}
		}
	}
}

func TestEqualRatesChangeNothing(t *testing.T) {
	whole := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{CutPercent: 5})
	unknown := whole.Clone()
	for _, trunk := range routetest.Trunks(unknown)[:40] {
		trunk.Width, trunk.Peer.Width = 0, 0
	}
	for _, engine := range engines {
		want := route(t, engine, whole, nil)
		for _, fabric := range []*topology.Fabric{slowed(whole, routetest.Trunks(whole)...), unknown} {
			requireSameRoutes(t, want, route(t, engine, fabric, nil), engine.Name())
			requireSameRoutes(t, want, route(t, engine, fabric, want), engine.Name())
		}
	}
}

// TestEqualCablesKeepTheirRoutes compares with the tables of the release that knew nothing of rates.
func TestEqualCablesKeepTheirRoutes(t *testing.T) {
	for _, c := range []struct {
		fabric topology.Named
		cut    float64
		digest string
	}{
		{"ft2-64", 0, "a9f0f2ebc0c0fdea"}, {"ft2-64", 5, "df6c8e4e02db349c"}, {"ft3-128", 0, "54e5674e197e2303"},
		{"ft3-128", 5, "11f0c2f0299b9561"}, {"torus-144", 0, "1302d12c7fbcd958"},
	} {
		fabric, sum := routetest.Generate(t, c.fabric, topology.GenerateOptions{CutPercent: c.cut, Shuffle: true}), sha256.New()
		for _, engine := range []routing.Engine{safeChain, engines[1], engines[2]} {
			tables := route(t, engine, fabric, nil)
			for node := range fabric.Switches() {
				sum.Write(tables.Row(node))
			}
		}
		assert.Equal(t, c.digest, hex.EncodeToString(sum.Sum(nil)[:8]), "%s with %v%% cut", c.fabric, c.cut)
	}
}

func TestHostsGetTheirRoutesBack(t *testing.T) {
	for _, cut := range []float64{0, 5} {
		whole := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{CutPercent: cut, Shuffle: true})
		for _, engine := range append([]routing.Engine{treeEngine{}}, engines...) {
			away, first := hostsOf(whole)[1:], route(t, engine, whole, nil)
			rand.New(rand.NewPCG(1, 1)).Shuffle(len(away), func(i, j int) { away[i], away[j] = away[j], away[i] })
			tables := first
			for ; len(away) > 0; away = away[min(len(away), 30):] {
				result := ask(t, engine, &routing.Request{Fabric: routetest.Without(whole, away...), Previous: tables})
				tables = result.Tables()
				require.Equal(t, requireComplete(t, tables).MaxLoad, verify(t, tables).MaxLoad)
				require.Len(t, tables.Seats(), 128)
				require.Subset(t, hostsOf(tables.Fabric()), result.HostOrder())
				require.Equal(t, mad.NoPort, tables.Port(away[0].Peer.Node, away[0].LID()), "a host that is away has no route")
			}
			requireSameRoutes(t, first, route(t, engine, whole, tables), engine.Name())
		}
	}
}

func TestSeats(t *testing.T) {
	whole := routetest.Named(t, "ft2-64")
	hosts, first := hostsOf(whole), route(t, ftree.Engine{}, whole, nil)
	few := routetest.Without(whole, hosts[3:]...)

	restarted := ask(t, ftree.Engine{}, &routing.Request{Fabric: few, Seats: first.Seats()}).Tables()
	requireSameRoutes(t, first, route(t, ftree.Engine{}, whole, restarted), "seats stand in for the tables")

	forgotten := ask(t, ftree.Engine{}, &routing.Request{Fabric: few, Previous: restarted, Seats: []routing.Seat{}}).Tables()
	assert.Len(t, forgotten.Seats(), 3)

	good := first.Seats()[63]
	bad := slices.Repeat([]routing.Seat{good}, 8)
	bad[0].Port, bad[1].Port, bad[2].Port = 0, 200, routetest.Trunks(whole)[0].Number
	bad[3].LID, bad[4].LID, bad[5].LID, bad[6].LMC = 0, hosts[0].LID(), mad.MinMulticastLID, 200
	tables := ask(t, ftree.Engine{}, &routing.Request{Fabric: few, Seats: append(bad, good)}).Tables()
	assert.Equal(t, []routing.Seat{good}, tables.Seats()[3:], "seats that cannot be, and a second claim, are ignored")

	// A leaf loses power with its hosts, and they come back one by one.
	leaf := hosts[20].Peer.Node
	dark := whole.Clone()
	dark.RemoveFunc(func(node *topology.Node) bool { return node.GUID() == leaf.GUID() })
	tables = route(t, ftree.Engine{}, dark, first)
	for away := hosts[16:24]; len(away) > 0; away = away[:len(away)-1] {
		tables = route(t, ftree.Engine{}, routetest.Without(whole, away[:len(away)-1]...), tables)
	}
	for shift := range hosts {
		worst, _ := congestion(t, tables, hosts, shifted(len(hosts), shift))
		require.LessOrEqual(t, worst, 1, "shifted by %d", shift)
	}
}

func TestSettlingEndsAtFreshRoutes(t *testing.T) {
	whole := routetest.Generate(t, topology.Named("ft3-128"), topology.GenerateOptions{Shuffle: true})
	trunks, random := routetest.Trunks(whole), rand.New(rand.NewPCG(2, 2))
	for _, engine := range append([]routing.Engine{treeEngine{}}, engines...) {
		// The first routes know few hosts, and then cables come and go.
		tables := route(t, engine, routetest.Without(whole, slices.DeleteFunc(hostsOf(whole), func(*topology.Port) bool { return random.IntN(2) == 0 })...), nil)
		for range 10 {
			tables = route(t, engine, routetest.Without(whole, trunks[random.IntN(len(trunks))], trunks[random.IntN(len(trunks))]), tables)
		}
		measured := ask(t, engine, &routing.Request{Fabric: whole, Previous: tables, Settle: -1})
		requireSameRoutes(t, route(t, engine, whole, tables), measured.Tables(), "measuring moves nothing")
		tables, drift := measured.Tables(), measured.Drift()
		if engine.Name() != "updn" {
			entries, _ := churn(tables, route(t, engine, whole, nil))
			assert.Equal(t, entries, drift.Entries, engine.Name())
		}
		for drift.LIDs > 0 {
			result := ask(t, engine, &routing.Request{Fabric: whole, Previous: tables, Settle: 24})
			require.False(t, result.Drift().Stuck, engine.Name())
			require.Less(t, result.Drift().LIDs, drift.LIDs, engine.Name())
			moved := slices.DeleteFunc(hostsOf(whole), func(to *topology.Port) bool {
				return !slices.ContainsFunc(hostsOf(whole), func(from *topology.Port) bool {
					return tables.Port(from.Peer.Node, to.LID()) != result.Tables().Port(from.Peer.Node, to.LID())
				})
			})
			require.LessOrEqual(t, len(moved), 2*24, engine.Name())
			tables, drift = result.Tables(), result.Drift()
			require.Equal(t, requireComplete(t, tables).MaxLoad, drift.MaxLoad)
			if engine.Name() == "ftree" || engine.Name() == "updn" {
				require.False(t, allWaits(tables).deadlocks(), engine.Name())
			}
		}
		assert.Equal(t, drift.FreshMaxLoad, drift.MaxLoad)
		if engine.Name() != "updn" { // which keeps its order
			requireSameRoutes(t, route(t, engine, whole, nil), tables, engine.Name())
		}
	}
}

func TestDrainsLoseNoPacket(t *testing.T) {
	fabric := routetest.Generate(t, topology.ThreeLevel{Radix: 6, Pods: 4}, topology.GenerateOptions{Shuffle: true})
	ends, random := slices.Collect(fabric.EndPorts()), rand.New(rand.NewPCG(1, 1))
	for _, engine := range engines {
		tables := route(t, engine, fabric, nil)
		live := inherit(fabric, tables)
		apply := func(drained ...*topology.Node) {
			tables = ask(t, engine, &routing.Request{Fabric: fabric, Previous: tables, AvoidSwitches: drained}).Tables()
			for _, wave := range routing.WriteOrder(live.RowByGUID, tables) {
				for _, i := range random.Perm(len(wave)) {
					copy(live.Row(wave[i].Switch)[wave[i].Block*mad.LIDsPerBlock:], wave[i].Ports)
					for _, to := range ends {
						_, err := live.Trace(nil, &wave[i].Switch.Ports[0], to.LID())
						require.NoError(t, err, engine.Name())
					}
				}
			}
		}
		for node := range fabric.Switches() {
			if len(routing.CutOff(&routing.Request{Fabric: fabric, AvoidSwitches: []*topology.Node{node}})) > 0 {
				continue
			}
			apply(node)
			for port := range requireComplete(t, tables).load {
				require.NotContains(t, []*topology.Node{port.Node, port.Peer.Node}, node, engine.Name())
			}
			apply()
		}
	}
}

func TestCutOff(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	hosts, trunks, switches := hostsOf(fabric), routetest.Trunks(fabric), slices.Collect(fabric.Switches())
	leaves, spines := switches[:4], switches[4:]
	for name, c := range map[string]struct {
		request routing.Request
		want    []*topology.Port
	}{
		"nothing":               {},
		"all spines but one":    {routing.Request{AvoidSwitches: spines[1:]}, nil},
		"a leaf":                {routing.Request{AvoidSwitches: leaves[1:2]}, hosts[4:8]},
		"the cables of a leaf":  {routing.Request{Avoid: trunks[:4]}, hosts[:4]},
		"a host's cable":        {routing.Request{Avoid: []*topology.Port{hosts[9].Peer, nil}}, hosts[9:10]},
		"a leaf's last way out": {routing.Request{Avoid: trunks[:1], AvoidSwitches: spines[1:]}, hosts[:4]},
		"all spines":            {routing.Request{AvoidSwitches: spines}, hosts[4:]},
	} {
		c.request.Fabric = fabric
		assert.ElementsMatch(t, c.want, routing.CutOff(&c.request), name)
		requireComplete(t, ask(t, safeChain, &c.request).Tables())
	}
}
