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
	"github.com/ibkit/ibkit/topology"
)

func portsFor(groups *routing.PortGroups, node *topology.Node, lid mad.LID) []mad.PortNumber {
	if id, ok := groups.Group(node, lid); ok {
		return groups.Ports(node, id)
	}
	return nil
}

// requireSafeGroups follows every choice from every switch, and adds its turns to those of the tables.
func requireSafeGroups(t *testing.T, tables *routing.Tables, groups *routing.PortGroups) {
	waits := allWaits(tables)
	for target := range tables.Fabric().Switches() {
		lid, finished := target.Ports[0].LID(), map[*topology.Node]bool{target: true}
		var visit func(*topology.Node)
		visit = func(node *topology.Node) {
			if done, seen := finished[node]; seen {
				require.True(t, done, "packets can circle")
				return
			}
			finished[node] = false
			ports := portsFor(groups, node, lid)
			require.NotEmpty(t, ports, "packets can be dropped")
			for _, number := range ports {
				out := node.Port(number)
				visit(out.Peer.Node)
				for _, onward := range portsFor(groups, out.Peer.Node, lid) {
					waits.carry([]*topology.Port{out, out.Peer.Node.Port(onward)}, 0, 0)
				}
			}
			finished[node] = true
		}
		for node := range hopsFrom(target) {
			visit(node)
		}
	}
	require.False(t, waits.deadlocks())
}

func TestAnyChoiceInAGroupIsSafe(t *testing.T) {
	test := func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		var (
			tables *routing.Tables
			groups *routing.PortGroups
		)
		for range 2 {
			var err error
			tables = route(t, safeChain, fabric, tables)
			groups, err = tables.PortGroups(t.Context(), groups)
			require.NoError(t, err)
			requireSafeGroups(t, tables, groups)
			fabric = routetest.Without(fabric, slices.DeleteFunc(routetest.Trunks(fabric), func(*topology.Port) bool { return random.IntN(15) > 0 })...)
		}
	}
	eachRandomFabric(t, 8, test)
	for seed := range uint64(12 * *effort) {
		t.Run(fmt.Sprint("directors", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			test(t, directorTree(t, random), random)
		})
	}
}

func TestGroupsAreSharedAndKeepTheirNumbers(t *testing.T) {
	whole := routetest.Named(t, "ft3-128")
	hosts, tables := hostsOf(whole), route(t, ftree.Engine{}, whole, nil)
	before, err := tables.PortGroups(t.Context(), nil)
	require.NoError(t, err)
	slices.Reverse(hosts) // away from the root of the backbone
	leaf := hosts[0].Peer.Node
	for node := range whole.Switches() {
		for _, host := range hosts {
			if ports := portsFor(before, node, host.LID()); host.Peer.Node != node {
				require.Contains(t, ports, tables.Port(node, host.LID()))
			} else {
				require.Empty(t, ports)
			}
		}
	}
	assert.Equal(t, []mad.PortNumber{5, 6, 7, 8}, portsFor(before, leaf, hosts[127].LID()))
	assert.Equal(t, 1+4, before.Len(leaf), "all ways up, and the way to each plane's switches")

	after, err := route(t, ftree.Engine{}, routetest.Without(whole, leaf.Port(5)), tables).PortGroups(t.Context(), before)
	require.NoError(t, err)
	assert.Equal(t, []mad.PortNumber{6, 7, 8}, portsFor(after, leaf, hosts[127].LID()))
	for node := range whole.Switches() {
		for _, host := range hosts[4:] {
			old, _ := before.Group(node, host.LID())
			now, _ := after.Group(node, host.LID())
			require.Equal(t, old, now, "only the hosts below the lost cable change groups")
		}
	}

	_, err = route(t, minhop.Engine{}, routetest.Named(t, "torus-144"), nil).PortGroups(t.Context(), nil)
	assert.ErrorIs(t, err, routing.ErrNoHierarchy)
}
