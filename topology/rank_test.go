package topology_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestRanks(t *testing.T) {
	// attach gives every switch whose name holds part a further adapter on each of count new ports.
	attach := func(part, description string, count int) func(*topology.Fabric) *topology.Fabric {
		return func(old *topology.Fabric) *topology.Fabric {
			fabric := new(topology.Fabric)
			add := func(info mad.NodeInfo, description string) *topology.Node {
				node, err := fabric.Add(info, description)
				require.NoError(t, err)
				return node
			}
			for _, node := range old.Nodes() {
				info := node.Info
				info.NumPorts += uint8(count)
				add(info, node.Description)
			}
			for a, b := range old.Links() {
				fabric.Node(a.Node.GUID()).Port(a.Number).Connect(fabric.Node(b.Node.GUID()).Port(b.Number))
			}
			for _, node := range slices.Collect(fabric.Switches()) {
				for i := 1; i <= count && strings.Contains(node.Description, part); i++ {
					info := mad.NodeInfo{NodeType: mad.NodeCA, NumPorts: 1, NodeGUID: mad.GUID(len(fabric.Nodes()))}
					add(info, description).Ports[1].Connect(&node.Ports[len(node.Ports)-i])
				}
			}
			return fabric
		}
	}
	switchOff := func(part string) func(*topology.Fabric) *topology.Fabric {
		return func(fabric *topology.Fabric) *topology.Fabric {
			fabric.RemoveFunc(func(node *topology.Node) bool {
				return !node.IsSwitch() && strings.Contains(node.Ports[1].Peer.Node.Description, part)
			})
			return fabric
		}
	}
	for name, change := range map[string]func(*topology.Fabric) *topology.Fabric{
		"whole":               (*topology.Fabric).Clone,
		"aggregation nodes":   attach("", "Mellanox Technologies Aggregation Node", 1),
		"hosts on spines":     attach("spine", "storage", 1),
		"hosts on cores":      attach("core", "storage", 1),
		"many hosts on cores": attach("core", "storage", 6),
		"empty leaves":        switchOff("leaf01"),
		"empty pod":           switchOff("pod03"),
	} {
		fabric, err := topology.Generate(topology.Named("ft3-128"), topology.GenerateOptions{Shuffle: true, CutPercent: 1})
		require.NoError(t, err)
		fabric = change(fabric)
		ranks, tree := fabric.Ranks()
		assert.True(t, tree, name)
		for _, node := range fabric.Nodes() {
			want := slices.IndexFunc([]string{"leaf", "spine", "core"}, func(part string) bool { return strings.Contains(node.Description, part) })
			assert.Equal(t, want, ranks[node.Index()], "%s: %v", name, node)
		}
	}

	torus, err := topology.Load("torus-144")
	require.NoError(t, err)
	_, tree := torus.Ranks()
	assert.False(t, tree)
}
