package routing_test

import (
	"fmt"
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
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

var safeChain = routing.Chain{ftree.Engine{}, updn.Engine{}}

// directorTree returns leaves below some directors, each of which is line cards and spines. In a third of
// the fabrics there is a level of switches in between. Hosts are on every level, and cables are missing.
func directorTree(_ testing.TB, random *rand.Rand) *topology.Fabric {
	fabric := new(topology.Fabric)
	add := func(count int, role string) (nodes []*topology.Node) {
		for range count {
			node, err := fabric.Add(mad.NodeInfo{NodeType: mad.NodeSwitch, NumPorts: 48, NodeGUID: mad.GUID(random.Uint32()) + 1}, role)
			if err == nil {
				nodes = append(nodes, node)
			}
		}
		return nodes
	}
	cut := random.IntN(4) * 5
	cable := func(a, b *topology.Node) {
		if random.IntN(100) >= cut {
			routetest.Cable(a, b)
		}
	}
	leaves, directors, cables := add(6+random.IntN(12), "leaf"), 1+random.IntN(3), 1+random.IntN(3)
	for _, leaf := range leaves {
		routetest.AddHosts(fabric, leaf, 3+random.IntN(4))
	}
	clients := slices.Repeat([][]*topology.Node{leaves}, directors)
	if random.IntN(3) == 0 {
		clients = make([][]*topology.Node, directors)
		for pod := range slices.Chunk(leaves, 3) {
			for d, middle := range add(directors, "middle") {
				clients[d] = append(clients[d], middle)
				for _, leaf := range pod {
					cable(leaf, middle)
				}
			}
		}
	}
	for _, below := range clients {
		cards, spines := add(3+random.IntN(5), "line card"), add(2+random.IntN(3), "spine")
		for i := range len(below) * cables {
			cable(below[i/cables], cards[i%len(cards)])
		}
		for i := range len(cards) * len(spines) {
			cable(cards[i/len(spines)], spines[i%len(spines)])
		}
	}
	switches := slices.Collect(fabric.Switches())
	for range random.IntN(5) {
		routetest.AddHosts(fabric, switches[random.IntN(len(switches))], 1)
	}
	return routetest.Number(fabric, 0)
}

// allWaits traces every route, from and to switches too.
func allWaits(tables *routing.Tables) *traced {
	r := &traced{load: map[*topology.Port]int64{}, waitsFor: map[*topology.Port]map[*topology.Port]bool{}}
	var path []*topology.Port
	for node := range tables.Fabric().Switches() {
		for lid := range tables.TopLID() + 1 {
			var err error
			path, err = tables.Trace(path[:0], &node.Ports[0], lid)
			if err == nil {
				r.carry(path, 1, 0)
			}
		}
	}
	return r
}

func TestNoTrafficCanDeadlock(t *testing.T) {
	test := func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		tables := route(t, safeChain, fabric, nil)
		for range 3 {
			requireComplete(t, tables)
			require.False(t, allWaits(tables).deadlocks())
			report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{AllTraffic: true})
			require.NoError(t, err)
			require.NoError(t, report.Err())
			hierarchy, err := tables.Hierarchy(t.Context())
			require.NoError(t, err)
			require.True(t, hierarchy.Fits())

			gone := slices.DeleteFunc(routetest.Trunks(fabric), func(*topology.Port) bool { return random.IntN(25) > 0 })
			tables = route(t, safeChain, routetest.Without(fabric, gone...), tables)
		}
	}
	eachRandomFabric(t, 15, test)
	for seed := range uint64(40 * *effort) {
		t.Run(fmt.Sprint("directors", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			test(t, directorTree(t, random), random)
		})
	}
}

// addTrees adds the turns of all trees of a forest. It returns the same trees for Verify.
func (r *traced) addTrees(fabric *topology.Fabric, forest *mcast.Forest) *routing.Multicast {
	type entry struct {
		node *topology.Node
		mlid mad.LID
	}
	trees, ports := new(routing.Multicast), map[entry][]*topology.Port{}
	for node := range fabric.Switches() {
		for _, block := range forest.Switch(node.GUID()) {
			for mlid, mask := range block.MLIDs {
				for port := range node.Links() {
					if int(port.Number/16) == block.Position && mask>>(port.Number%16)&1 != 0 {
						ports[entry{node, mlid}] = append(ports[entry{node, mlid}], port)
						trees.Add(mlid, port)
					}
				}
			}
		}
	}
	for at, outs := range ports {
		for _, out := range outs {
			for _, onward := range ports[entry{out.Peer.Node, at.mlid}] {
				if onward != out.Peer {
					r.carry([]*topology.Port{out, onward}, 0, 0)
				}
			}
		}
	}
	return trees
}

// joinAtRandom gives the forests a fabric, a group of all its hosts, and some smaller ones.
func joinAtRandom(fabric *topology.Fabric, random *rand.Rand, forests ...*mcast.Forest) {
	for _, forest := range forests {
		forest.SetFabric(fabric)
	}
	for group := range mad.LID(4) {
		var members []mcast.Member
		for _, host := range hostsOf(fabric) {
			if random.IntN(1+5*int(group)) == 0 {
				members = append(members, mcast.Member{Port: host.GUID, Receives: true})
			}
		}
		for _, forest := range forests {
			forest.SetMembers(mad.MinMulticastLID+group, members)
		}
	}
}

func TestMulticastOnDirectorsCannotDeadlock(t *testing.T) {
	loopsWithoutRoutes := 0
	for seed := range uint64(10 * *effort) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			whole, forest, blind := directorTree(t, random), new(mcast.Forest), new(mcast.Forest)
			for port := range whole.EndPorts() {
				port.GUID, port.Node.Switch.MulticastFDBCap = port.Node.GUID(), 1024
			}
			var tables *routing.Tables
			for range 3 {
				fabric := routetest.Without(whole, slices.DeleteFunc(routetest.Trunks(whole), func(*topology.Port) bool { return random.IntN(25) > 0 })...)
				tables = route(t, safeChain, fabric, tables)
				joinAtRandom(fabric, random, forest, blind)
				forest.SetRoutes(tables)
				for _, f := range []*mcast.Forest{forest, blind} {
					f.Changes()
					waits := allWaits(tables)
					report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{AllTraffic: true, Multicast: waits.addTrees(fabric, f)})
					require.NoError(t, err)
					require.Equal(t, waits.deadlocks(), report.CreditLoop != nil)
					if report.CreditLoop != nil {
						require.Same(t, blind, f, "trees that keep to the routes close a loop")
						loopsWithoutRoutes++
					}
				}
			}
		})
	}
	assert.NotZero(t, loopsWithoutRoutes, "the check can fail")
}

func TestVerifyFindsLoopsOfSwitchRoutes(t *testing.T) {
	found := 0
	eachRandomFabric(t, 15, func(t *testing.T, fabric *topology.Fabric, _ *rand.Rand) {
		tables := route(t, minhop.Engine{}, fabric, nil)
		report, waits := verify(t, tables), allWaits(tables)
		require.Equal(t, waits.deadlocks() && !traceAll(tables).deadlocks(), report.SwitchLoop != nil)
		for i, port := range report.SwitchLoop {
			require.True(t, waits.waitsFor[port][report.SwitchLoop[(i+1)%len(report.SwitchLoop)]], "hop %d of the loop", i)
			require.NoError(t, report.Err())
			found++
		}
		all, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{AllTraffic: true})
		require.NoError(t, err)
		require.Equal(t, waits.deadlocks(), all.Err() != nil)
	})
	assert.NotZero(t, found)
}

func TestVerifyFindsLoopsThroughMulticast(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	tables, trunks := route(t, ftree.Engine{}, fabric, nil), routetest.Trunks(fabric)
	check := func(trees ...[]*topology.Port) *routing.Report {
		multicast := new(routing.Multicast)
		for i, cables := range trees {
			for _, port := range cables {
				multicast.Add(mad.MinMulticastLID+mad.LID(i), port)
				multicast.Add(mad.MinMulticastLID+mad.LID(i), port.Peer)
			}
		}
		report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{Multicast: multicast})
		require.NoError(t, err)
		return report
	}
	// Each leaf has four cables in a row, one to each spine.
	star := check([]*topology.Port{trunks[0], trunks[4], trunks[8]}, []*topology.Port{trunks[1], trunks[5], trunks[9]})
	assert.Empty(t, append(star.CreditLoop, star.SwitchLoop...), "trees with one spine each")
	assert.ErrorIs(t, check(trunks[4:6], trunks[8:10]).Err(), routing.ErrCreditLoop, "two trees that each turn upward at a leaf")
}
