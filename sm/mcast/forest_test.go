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
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

const group mad.LID = 0xc021

func generate(t testing.TB, shape topology.Shape, seed uint64) *topology.Fabric {
	fabric, err := topology.Generate(shape, topology.GenerateOptions{Shuffle: true, Seed: seed})
	require.NoError(t, err)
	for node := range fabric.Switches() {
		node.Switch.MulticastFDBCap = 1024
	}
	return fabric
}

func hostsOf(fabric *topology.Fabric) (members []mcast.Member) {
	for port := range fabric.EndPorts() {
		if !port.Node.IsSwitch() {
			members = append(members, mcast.Member{Port: port.GUID, Receives: true})
		}
	}
	return members
}

type place struct {
	node            mad.GUID
	block, position int
}

// tables is what the switches hold.
type tables map[place]mcast.Block

func (s tables) write(blocks []mcast.Block) {
	for _, b := range blocks {
		s[place{b.Switch, b.Block, b.Position}] = b
	}
}

func (s tables) forwards(port *topology.Port, mlid mad.LID) bool {
	n := int(mlid - mad.MinMulticastLID)
	return s[place{port.Node.GUID(), n / mad.MLIDsPerBlock, int(port.Number / 16)}].Table.Masks[n%mad.MLIDsPerBlock]&(1<<(port.Number%16)) != 0
}

// flood returns how many copies of a packet each port gets, and the most switches that one passes.
func (s tables) flood(from *topology.Port, mlid mad.LID) (copies map[mad.GUID]int, depth int) {
	copies = map[mad.GUID]int{}
	arrivals := []*topology.Port{from.Peer}
	if from.Node.IsSwitch() {
		arrivals[0] = from
	}
	for ; len(arrivals) > 0 && depth < 32; depth++ {
		var next []*topology.Port
		for _, in := range arrivals[:min(len(arrivals), 1000)] {
			for i := range in.Node.Ports {
				switch out := &in.Node.Ports[i]; {
				case out == in || !s.forwards(out, mlid):
				case i == 0:
					copies[out.GUID]++
				case out.Peer != nil && out.Peer.Node.IsSwitch():
					next = append(next, out.Peer)
				case out.Peer != nil:
					copies[out.Peer.GUID]++
				}
			}
		}
		arrivals = next
	}
	return copies, depth
}

func (s tables) check(t *testing.T, fabric *topology.Fabric, mlid mad.LID, members []mcast.Member) {
	t.Helper()
	index := fabric.Index()
	for _, sender := range members[:min(len(members), 4)] {
		want := map[mad.GUID]int{}
		for _, member := range members {
			if member.Receives && member != sender {
				want[member.Port] = 1
			}
		}
		got, _ := s.flood(index.ByGUID(sender.Port), mlid)
		require.Equal(t, want, got)
	}
}

// cut returns a copy of fabric without some cables between switches, in which all switches are still joined.
func cut(fabric *topology.Fabric, random *rand.Rand, cables int) *topology.Fabric {
	fabric = fabric.Clone()
	switches := slices.Collect(fabric.Switches())
	for range cables {
		node := switches[random.IntN(len(switches))]
		port := &node.Ports[1+random.IntN(len(node.Ports)-1)]
		if peer := port.Peer; peer != nil && peer.Node.IsSwitch() {
			port.Disconnect()
			if !joined(node, peer.Node, map[*topology.Node]bool{}) {
				port.Connect(peer)
			}
		}
	}
	return fabric
}

func joined(from, to *topology.Node, seen map[*topology.Node]bool) bool {
	seen[from] = true
	for _, peer := range from.Links() {
		if peer.Node == to || !seen[peer.Node] && joined(peer.Node, to, seen) {
			return true
		}
	}
	return false
}

var shapes = []topology.Shape{
	topology.TwoLevel{Leaves: 4, Spines: 2, Hosts: 14, Cables: 2}, topology.ThreeLevel{Radix: 6, Pods: 4}, topology.Torus{Side: 4, Hosts: 2},
}

func TestEachReceiverGetsOneCopy(t *testing.T) {
	for i, shape := range slices.Repeat(shapes, 4) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			random, whole := rand.New(rand.NewPCG(uint64(i), 0)), generate(t, shape, uint64(i))
			fabric, ends := whole, slices.Collect(whole.EndPorts())
			forest, held, groups := new(mcast.Forest), tables{}, map[mad.LID][]mcast.Member{}
			for range 40 {
				if mlid := group + mad.LID(random.IntN(3)*20); random.IntN(2) == 0 {
					groups[mlid] = nil
					for _, i := range random.Perm(len(ends))[:random.IntN(12)] {
						groups[mlid] = append(groups[mlid], mcast.Member{Port: ends[i].GUID, Receives: random.IntN(4) > 0})
					}
					forest.SetMembers(mlid, groups[mlid])
				} else {
					fabric = cut(whole, random, random.IntN(30))
				}
				forest.SetFabric(fabric)
				held.write(forest.Changes())
				for mlid, members := range groups {
					held.check(t, fabric, mlid, members)
				}
			}
			for node := range fabric.Switches() {
				for _, b := range forest.Switch(node.GUID()) {
					require.Equal(t, b.Table, held[place{b.Switch, b.Block, b.Position}].Table)
				}
			}
		})
	}
}

func TestJoinsOnlyAdd(t *testing.T) {
	fabric, forest, held := generate(t, shapes[1], 1), new(mcast.Forest), tables{}
	forest.SetFabric(fabric)
	members := hostsOf(fabric)
	for n := range members {
		forest.SetMembers(group, members[:n+1])
		blocks := forest.Changes()
		assert.LessOrEqual(t, len(blocks), 5, "no more than the switches of one path")
		for _, b := range blocks {
			assert.Zero(t, held[place{b.Switch, b.Block, b.Position}].Table.Masks[1]&^b.Table.Masks[1])
		}
		held.write(blocks)
	}
	_, depth := held.flood(fabric.Local, group)
	assert.Equal(t, 5, depth, "up to a core and down again")
}

func TestOnlyTheBrokenBranchMoves(t *testing.T) {
	fabric, forest, held := generate(t, shapes[0], 1), new(mcast.Forest), tables{}
	forest.SetFabric(fabric)
	forest.SetMembers(group, hostsOf(fabric))
	held.write(forest.Changes())
	// moved cuts a leaf's cable to a spine, and returns the switches whose tables change.
	moved := func(inUse bool) map[mad.GUID]bool {
		broken := fabric.Clone()
		for port, peer := range broken.Local.Peer.Node.Links() {
			if peer.Node.IsSwitch() && held.forwards(port, group) == inUse {
				port.Disconnect()
				break
			}
		}
		forest.SetFabric(broken)
		switches := map[mad.GUID]bool{}
		for _, b := range forest.Changes() {
			switches[b.Switch] = true
		}
		return switches
	}
	assert.Empty(t, moved(false))
	assert.Len(t, moved(true), 2, "the two ends of the parallel cable")
}

func TestInheritedTreesAreKept(t *testing.T) {
	for i, shape := range shapes {
		fabric, first, held := generate(t, shape, 2), new(mcast.Forest), tables{}
		members := hostsOf(fabric)
		first.SetFabric(cut(fabric, rand.New(rand.NewPCG(uint64(i), 1)), 10)) // so that the tree is not the one that a successor would grow
		first.SetMembers(group, members)
		held.write(first.Changes())

		second := new(mcast.Forest)
		second.Inherit(slices.Collect(maps.Values(held)))
		second.SetFabric(fabric)
		assert.Empty(t, second.Changes(), "while the members are unknown")
		second.SetMembers(group, members)
		assert.Empty(t, second.Changes())
		second.SetMembers(group, members[3:9])
		held.write(second.Changes())
		held.check(t, fabric, group, members[3:9])
	}
}

func TestTopAndLimit(t *testing.T) {
	fabric, forest := generate(t, shapes[0], 1), new(mcast.Forest)
	fabric.Local.Peer.Node.Switch.MulticastFDBCap = 40
	forest.SetFabric(fabric)
	assert.Equal(t, mad.LID(0xc027), mcast.Limit(fabric))
	assert.Equal(t, mad.MaxUnicastLID, forest.Top())
	forest.SetMembers(0xc001, hostsOf(fabric))
	assert.Equal(t, mad.LID(0xc01f), forest.Top())
	forest.SetMembers(0xc020, hostsOf(fabric))
	assert.Equal(t, mad.LID(0xc027), forest.Top())
}

// BenchmarkForest has the groups of IPoIB with IPv6 in 1,000 tenants: a broadcast group
// for each of those and one for all, and a solicited-node group for each host.
func BenchmarkForest(b *testing.B) {
	fabric, forest := generate(b, topology.Named("ft3-8k"), 1), new(mcast.Forest)
	for node := range fabric.Switches() {
		node.Switch.MulticastFDBCap = 0x3fff
	}
	hosts, random := hostsOf(fabric), rand.New(rand.NewPCG(1, 1))
	random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	forest.SetFabric(fabric)
	for i, members := range slices.Concat([][]mcast.Member{hosts}, slices.Collect(slices.Chunk(hosts, 8))[:1000], slices.Collect(slices.Chunk(hosts, 1))) {
		forest.SetMembers(mad.MinMulticastLID+mad.LID(i), members)
	}
	forest.Changes()
	b.Run("repair", func(b *testing.B) {
		fabrics := []*topology.Fabric{cut(fabric, random, 4), fabric}
		for i := 0; b.Loop(); i++ {
			forest.SetFabric(fabrics[i%2])
			forest.Changes()
		}
	})
	b.Run("all tables", func(b *testing.B) {
		for b.Loop() {
			for node := range fabric.Switches() {
				forest.Switch(node.GUID())
			}
		}
	})
}
