package mcast_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

func numbered(fabric *topology.Fabric) *topology.Fabric {
	for port := range fabric.EndPorts() {
		port.Info.LID = mad.LID(port.Node.Index() + 1)
	}
	return fabric
}

func route(t *testing.T, request *routing.Request) *routing.Tables {
	result, err := routing.Chain{ftree.Engine{}, updn.Engine{}}.Route(t.Context(), request)
	require.NoError(t, err)
	return result.Tables()
}

// canDeadlock has every port wait for those that unicast or multicast packets take next. It
// lets those drain that wait for no blocked one, and reports whether any is left.
func (s tables) canDeadlock(unicast *routing.Tables, mlids []mad.LID) bool {
	waits := map[*topology.Port][]*topology.Port{}
	for node := range unicast.Fabric().Switches() {
		for out, in := range node.Links() {
			for lid, port := range unicast.Row(node) {
				if next := in.Node.Port(unicast.Port(in.Node, mad.LID(lid))); port == byte(out.Number) && next != nil {
					waits[out] = append(waits[out], next)
				}
			}
			for _, mlid := range mlids {
				for next := range in.Node.Links() {
					if next != in && s.forwards(out, mlid) && s.forwards(next, mlid) {
						waits[out] = append(waits[out], next)
					}
				}
			}
		}
	}
	for before := -1; before != len(waits); {
		before = len(waits)
		maps.DeleteFunc(waits, func(_ *topology.Port, nexts []*topology.Port) bool {
			return !slices.ContainsFunc(nexts, func(next *topology.Port) bool { return waits[next] != nil })
		})
	}
	return len(waits) > 0
}

func TestTreesCloseNoCreditLoop(t *testing.T) {
	loopsWithoutRoutes := 0
	for i, shape := range slices.Repeat(shapes, 6) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			random, whole := rand.New(rand.NewPCG(uint64(i), 0)), numbered(generate(t, shape, uint64(i)))
			ends, groups := slices.Collect(whole.EndPorts()), map[mad.LID][]mcast.Member{group: hostsOf(whole)}
			forest, held, blind, heldBlind := new(mcast.Forest), tables{}, new(mcast.Forest), tables{}
			var unicast *routing.Tables
			for step := range 8 {
				fabric := cut(whole, random, random.IntN(40))
				unicast = route(t, &routing.Request{Fabric: fabric, Previous: unicast})
				mlid := group + 1 + mad.LID(random.IntN(4))
				groups[mlid] = nil
				for _, i := range random.Perm(len(ends))[:random.IntN(12)] {
					groups[mlid] = append(groups[mlid], mcast.Member{Port: ends[i].GUID, Receives: true})
				}
				if step == 4 {
					// Another manager's trees are kept only if they are safe.
					forest, held = new(mcast.Forest), maps.Clone(heldBlind)
					forest.Inherit(slices.Collect(maps.Values(held)))
				}
				for _, f := range []*mcast.Forest{forest, blind} {
					f.SetFabric(fabric)
					for mlid, members := range groups {
						f.SetMembers(mlid, members)
					}
				}
				forest.SetRoutes(unicast)
				held.write(forest.Changes())
				heldBlind.write(blind.Changes())
				for mlid, members := range groups {
					held.check(t, fabric, mlid, members)
				}
				mlids := slices.Collect(maps.Keys(groups))
				require.False(t, held.canDeadlock(unicast, mlids), "step %d", step)
				if heldBlind.canDeadlock(unicast, mlids) {
					loopsWithoutRoutes++
				}
			}
		})
	}
	assert.NotZero(t, loopsWithoutRoutes, "the check can fail")
}

func TestTreesLeaveWhatIsAvoided(t *testing.T) {
	fabric, forest, held := numbered(generate(t, shapes[1], 1)), new(mcast.Forest), tables{}
	members, unicast := hostsOf(fabric), route(t, &routing.Request{Fabric: fabric})
	forest.SetFabric(fabric)
	forest.SetMembers(group, members)
	drained := 0
	for node := range fabric.Switches() {
		request := &routing.Request{Fabric: fabric, Previous: unicast, AvoidSwitches: []*topology.Node{node}}
		if len(routing.CutOff(request)) > 0 {
			continue
		}
		unicast = route(t, request)
		forest.SetRoutes(unicast)
		held.write(forest.Changes())
		held.check(t, fabric, group, members)
		for near, far := range node.Links() {
			require.False(t, held.forwards(near, group) || held.forwards(far, group), near)
		}
		drained++
	}
	assert.Equal(t, 12+9, drained, "the spines and the cores")
}
