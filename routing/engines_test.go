package routing_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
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

func requireComplete(t *testing.T, tables *routing.Tables) *traced {
	t.Helper()
	found := traceAll(tables)
	require.Zero(t, found.Unreachable+found.Unmanaged+found.Stranded)
	return found
}

func TestEnginesOnRandomFabrics(t *testing.T) {
	trees, refused := 0, 0
	eachRandomFabric(t, 60, func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		require.Zero(t, requireComplete(t, route(t, minhop.Engine{}, fabric, nil)).detours, "minhop")

		tables := route(t, updn.Engine{}, fabric, nil)
		require.False(t, requireComplete(t, tables).deadlocks(), "updn")
		report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{AllTraffic: true})
		require.NoError(t, err)
		require.NoError(t, report.Err(), "updn, all traffic")

		result, err := ftree.Engine{}.Route(t.Context(), &routing.Request{Fabric: fabric})
		if strings.Contains(t.Name(), "/tree") {
			trees++
			if err != nil {
				refused++
			}
		}
		if errors.Is(err, routing.ErrUnsuitable) {
			// Given a root, ftree takes anything.
			switches := slices.Collect(fabric.Switches())
			roots := []mad.GUID{switches[0].GUID(), switches[random.IntN(len(switches))].GUID()}
			result, err = ftree.Engine{Roots: roots}.Route(t.Context(), &routing.Request{Fabric: fabric})
		}
		require.NoError(t, err)
		require.False(t, requireComplete(t, result.Tables()).deadlocks(), "ftree")
	})
	assert.LessOrEqual(t, refused, trees/10, "damaged trees that ftree took for something else")
}

func TestShiftsMeetNoCongestionOnWholeTrees(t *testing.T) {
	for _, shape := range []topology.Shape{
		topology.Named("ft2-64"), topology.Named("ft3-128"), topology.ThreeLevel{Radix: 8, Pods: 4}, topology.ThreeLevel{Radix: 8, Pods: 2},
	} {
		fabric := routetest.ShuffleLIDs(routetest.Generate(t, shape, topology.GenerateOptions{Shuffle: true}), 1)
		result, err := ftree.Engine{}.Route(t.Context(), &routing.Request{Fabric: fabric})
		require.NoError(t, err)
		hosts := result.HostOrder()
		require.ElementsMatch(t, hostsOf(fabric), hosts)
		for shift := range hosts {
			worst, _ := congestion(t, result.Tables(), hosts, shifted(len(hosts), shift))
			require.LessOrEqual(t, worst, 1, "%v shifted by %d", shape, shift)
		}
	}
}

func TestUnevenRatiosOfHostsToCables(t *testing.T) {
	crowded := routetest.Generate(t, topology.TwoLevel{Leaves: 6, Spines: 3, Hosts: 10, Cables: 2}, topology.GenerateOptions{})
	tables, hosts := route(t, ftree.Engine{}, crowded, nil), hostsOf(crowded)
	for shift := range hosts {
		worst, _ := congestion(t, tables, hosts, shifted(len(hosts), shift))
		require.LessOrEqual(t, worst, 2, "shifted by %d", shift)
	}

	sparse := routetest.Generate(t, topology.TwoLevel{Leaves: 8, Spines: 4, Hosts: 3, Cables: 2}, topology.GenerateOptions{CutPercent: 2})
	report := verify(t, route(t, ftree.Engine{}, sparse, nil))
	for _, trunk := range routetest.Trunks(sparse) {
		assert.NotZero(t, report.Load(trunk), "%v carries nothing up", trunk)
	}
}

func shifted(n, by int) []int {
	to := make([]int, n)
	for i := range to {
		to[i] = (i + by) % n
	}
	return to
}

func TestLoadOfALostCableIsShared(t *testing.T) {
	const leaves, spines = 16, 8
	whole := routetest.Generate(t, topology.TwoLevel{Leaves: leaves, Spines: spines, Hosts: spines}, topology.GenerateOptions{})
	fabric := routetest.Without(whole, routetest.Trunks(whole)[0])
	least := float64(spines*spines*(leaves-1)) / (spines - 1)
	for _, engine := range engines {
		assert.InEpsilon(t, least, verify(t, route(t, engine, fabric, nil)).MaxLoad, 0.07, engine.Name())
	}
}

func TestLIDsOfAPortTakeDifferentPaths(t *testing.T) {
	for _, c := range []struct {
		fabric string
		cut    float64
		want   float64 // paths for four LIDs, on average
	}{{"ft3-128", 0, 3.9}, {"ft3-128", 5, 3.2}, {"ft2-64", 0, 3.9}, {"torus-144", 0, 1.5}} {
		fabric := routetest.Generate(t, topology.Named(c.fabric), topology.GenerateOptions{CutPercent: c.cut})
		for _, engine := range []routing.Engine{routing.Chain{ftree.Engine{}, updn.Engine{}}, updn.Engine{}, minhop.Engine{}} {
			single := verify(t, route(t, engine, routetest.Number(fabric.Clone(), 0), nil)).MaxLoad
			tables, hosts := route(t, engine, routetest.Number(fabric, 2), nil), hostsOf(fabric)
			distinct := 0
			for i, from := range hosts {
				paths := map[string]bool{}
				for offset := range mad.LID(4) {
					path, err := tables.Trace(nil, from, hosts[(i+len(hosts)*3/8)%len(hosts)].LID()+offset)
					require.NoError(t, err)
					paths[fmt.Sprint(path)] = true
				}
				distinct += len(paths)
			}
			assert.GreaterOrEqual(t, float64(distinct)/float64(len(hosts)), c.want*0.95, "%s on %v", engine.Name(), c)
			assert.LessOrEqual(t, verify(t, tables).MaxLoad, 4*single*11/10, "%s on %v", engine.Name(), c)
		}
	}
}

func TestHints(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	hosts, switches := hostsOf(fabric), slices.Collect(fabric.Switches())
	root := switches[len(switches)-1]
	for _, engine := range []routing.Engine{ftree.Engine{Roots: []mad.GUID{1, root.GUID()}}, updn.Engine{Roots: []mad.GUID{root.GUID()}}} {
		tables := route(t, engine, fabric, nil)
		for port := range requireComplete(t, tables).load {
			assert.Contains(t, []*topology.Node{port.Node, port.Peer.Node}, root, "only the root carries traffic")
		}
	}

	result, err := ftree.Engine{ComputeNodes: []mad.GUID{hosts[5].GUID, hosts[9].Node.GUID()}}.Route(t.Context(), &routing.Request{Fabric: fabric})
	require.NoError(t, err)
	assert.ElementsMatch(t, []*topology.Port{hosts[5], hosts[9]}, result.HostOrder()[:2])
	requireComplete(t, result.Tables())

	for _, engine := range []routing.Engine{ftree.Engine{Roots: []mad.GUID{7}}, ftree.Engine{ComputeNodes: []mad.GUID{7}}} {
		_, err = engine.Route(t.Context(), &routing.Request{Fabric: fabric})
		assert.ErrorIs(t, err, routing.ErrUnsuitable)
		assert.ErrorContains(t, err, mad.GUID(7).String())
	}
}

func TestAvoid(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	trunks := routetest.Trunks(fabric)
	for _, engine := range engines {
		loads := func(avoid ...*topology.Port) (loaded int) {
			result, err := engine.Route(t.Context(), &routing.Request{Fabric: fabric, Avoid: avoid, Previous: route(t, engine, fabric, nil)})
			require.NoError(t, err)
			load := requireComplete(t, result.Tables()).load
			for _, port := range avoid {
				if load[port]+load[port.Peer] > 0 {
					loaded++
				}
			}
			return loaded
		}
		assert.Zero(t, loads(trunks[0], trunks[5].Peer), engine.Name())
		assert.Equal(t, 1, loads(trunks[:4]...), "%s: a leaf keeps one of its cables", engine.Name())
	}
}

func TestOddRequests(t *testing.T) {
	pair := new(topology.Fabric)
	routetest.Cable(routetest.Add(pair, mad.NodeCA, 1, "a"), routetest.Add(pair, mad.NodeCA, 1, "b"))
	unnumbered, err := topology.Load("ft2-16")
	require.NoError(t, err)
	widest := routetest.Generate(t, topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 127, Cables: 127}, topology.GenerateOptions{})
	hostsOf(widest)[0].Info.LID = mad.MaxUnicastLID
	clash := routetest.Named(t, "ft2-16")
	hostsOf(clash)[3].Info.LID = hostsOf(clash)[8].LID()
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	for _, engine := range engines {
		for _, fabric := range []*topology.Fabric{new(topology.Fabric), routetest.Number(pair, 0), unnumbered, widest} {
			tables := route(t, engine, fabric, nil)
			assert.NoError(t, verify(t, tables).Err())
			assert.NoError(t, verify(t, route(t, engine, fabric, routing.NewTables(fabric))).Err())
			assert.NoError(t, verify(t, route(t, engine, routetest.Named(t, "ft2-16"), tables)).Err())
		}
		_, err := engine.Route(t.Context(), &routing.Request{Fabric: clash})
		assert.ErrorIs(t, err, routing.ErrDuplicateLID)
		_, err = engine.Route(t.Context(), nil)
		assert.ErrorContains(t, err, "no fabric")
		_, err = engine.Route(ended, &routing.Request{Fabric: widest})
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestRoutesTooLongToCount(t *testing.T) {
	fabric := new(topology.Fabric)
	for i := range 128 {
		if node := routetest.Add(fabric, mad.NodeSwitch, 2, "link in a chain"); i > 0 {
			routetest.Cable(node, fabric.Nodes()[i-1])
		}
	}
	for _, engine := range engines {
		_, err := engine.Route(t.Context(), &routing.Request{Fabric: routetest.Number(fabric, 0)})
		assert.ErrorContains(t, err, "more than 126 hops")
		requireComplete(t, route(t, engine, routetest.Without(fabric, routetest.Trunks(fabric)[0]), nil))
	}
}

// rediscovered returns the same fabric with its nodes in another order.
func rediscovered(t *testing.T, fabric *topology.Fabric) *topology.Fabric {
	other := new(topology.Fabric)
	for _, i := range rand.New(rand.NewPCG(2, 2)).Perm(len(fabric.Nodes())) {
		node := fabric.Nodes()[i]
		twin, err := other.Add(node.Info, node.Description)
		require.NoError(t, err)
		for number := range node.Ports {
			twin.Ports[number].Info = node.Ports[number].Info
		}
	}
	for a, b := range fabric.Links() {
		routetest.Twin(other, a).Connect(routetest.Twin(other, b))
	}
	return other
}

// digest sums up fresh and repaired tables of every engine.
func digest(t *testing.T, prepare func(*topology.Fabric) *topology.Fabric, scratch *routing.Scratch) string {
	sum := sha256.New()
	whole := routetest.ShuffleLIDs(routetest.Generate(t, topology.ThreeLevel{Radix: 12, Pods: 10}, topology.GenerateOptions{CutPercent: 3, Shuffle: true}), 1)
	for _, engine := range engines {
		var previous *routing.Tables
		for _, fabric := range []*topology.Fabric{whole, routetest.Without(whole, routetest.Trunks(whole)[:3]...), whole} {
			result, err := engine.Route(t.Context(), &routing.Request{Fabric: prepare(fabric), Previous: previous, Scratch: scratch})
			require.NoError(t, err)
			previous = result.Tables()
			err = previous.Write(sum)
			require.NoError(t, err)
		}
	}
	return fmt.Sprintf("digest %x", sum.Sum(nil))
}

func TestSameInputGivesSameBytes(t *testing.T) {
	want := digest(t, (*topology.Fabric).Clone, nil)
	if os.Getenv("PRINT_DIGEST") != "" {
		fmt.Println(want)
		return
	}
	assert.Equal(t, want, digest(t, func(f *topology.Fabric) *topology.Fabric { return rediscovered(t, f) }, new(routing.Scratch)))
	for _, env := range [][]string{{"GOMAXPROCS=1", "GODEBUG=cpu.avx2=off"}, {"GOMAXPROCS=7", "GODEBUG=cpu.avx512bw=off"}} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = slices.Concat(os.Environ(), env, []string{"PRINT_DIGEST=1"})
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), want, env)
	}
}

// TestLargeTablesAreBalanced has enough entries for the balancer to look at the overloaded cables only.
func TestLargeTablesAreBalanced(t *testing.T) {
	whole := routetest.Generate(t, topology.ThreeLevel{Radix: 22, Pods: 22}, topology.GenerateOptions{})
	even, hosts := route(t, ftree.Engine{}, whole, nil), int64(len(hostsOf(whole)))
	require.Greater(t, hosts*int64(len(slices.Collect(whole.Switches()))), int64(1<<20))
	var some []*topology.Port
	for i, trunk := range routetest.Trunks(whole) {
		if i%211 == 0 {
			some = append(some, trunk)
		}
	}
	for name, fabric := range map[string]*topology.Fabric{"cut": routetest.Without(whole, some...), "slow": slowed(whole, some...)} {
		for _, previous := range []*routing.Tables{nil, even} {
			report := verify(t, route(t, ftree.Engine{}, fabric, previous))
			require.NoError(t, report.Err())
			assert.Empty(t, report.SwitchLoop)
			assert.LessOrEqual(t, report.MaxRatedLoad, hosts*5/4, "%s, repaired: %v", name, previous != nil)
		}
	}
}
