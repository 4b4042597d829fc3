package inventory_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/topology"
)

// cabled returns a switch with the GUID 1, and adapters with the GUIDs first, first+1 and so on.
func cabled(t *testing.T, first mad.GUID, descriptions ...string) *topology.Fabric {
	fabric := &topology.Fabric{}
	leaf, err := fabric.Add(mad.NodeInfo{NodeType: mad.NodeSwitch, NodeGUID: 1, PortGUID: 1, NumPorts: 8}, "leaf")
	require.NoError(t, err)
	for i, description := range descriptions {
		adapter, err := fabric.Add(mad.NodeInfo{NodeType: mad.NodeCA, NodeGUID: first + mad.GUID(i), NumPorts: 1}, description)
		require.NoError(t, err)
		port := adapter.Port(1)
		port.GUID, port.Width, port.Speed = adapter.GUID()<<16, mad.Width4x, mad.NDR
		port.Connect(leaf.Port(mad.PortNumber(i + 1)))
	}
	return fabric
}

func sources(fabric *topology.Fabric, second int64, stored map[string][]byte) func() inventory.Sources {
	return func() inventory.Sources {
		return inventory.Sources{Fabric: fabric, Time: time.Unix(second, 0), Names: &topology.NameMap{}, Stored: stored, Master: true}
	}
}

func TestAReplacedAdapterIsForgotten(t *testing.T) {
	var tracker inventory.Tracker
	tracker.Update(sources(cabled(t, 0x10, "gpu1 mlx5_0", "gpu1 mlx5_1"), 1, nil))
	known := tracker.Update(sources(cabled(t, 0x20, "gpu1 mlx5_0"), 2, nil))
	assert.Equal(t, &inventory.Host{Adapters: []mad.GUID{0x20, 0x11}}, known.Host("gpu1"))
}

func TestMachinesWithOneNameAreInDoubt(t *testing.T) {
	known := new(inventory.Tracker).Update(sources(cabled(t, 0x10, "ubuntu mlx5_0", "ubuntu mlx5_0", "localhost mlx5_0"), 1, nil))
	assert.Contains(t, known.Host("ubuntu").Doubt, "both call themselves")
	assert.Equal(t, []string{"ubuntu"}, known.HostNames)
}

func TestTheAbsentAreBounded(t *testing.T) {
	stored, tracker := map[string][]byte{}, new(inventory.Tracker)
	for round := range 3 {
		fabric := &topology.Fabric{}
		for i := range 3000 {
			_, err := fabric.Add(mad.NodeInfo{NodeType: mad.NodeCA, NodeGUID: mad.GUID(1 + round*3000 + i), NumPorts: 1}, "")
			require.NoError(t, err)
		}
		tracker.Update(sources(fabric, int64(1+round), stored))
	}
	assert.Len(t, tracker.Latest().GUIDs, 3000+4096)
	assert.NotNil(t, tracker.Latest().Node(3001), "the latest stay")
}

func TestVersionOneIsRead(t *testing.T) {
	value, err := os.ReadFile("testdata/nodes-v1")
	require.NoError(t, err)
	node := new(inventory.Tracker).Update(sources(nil, 9, map[string][]byte{"nodes-28": value})).Node(0x10 << 16)
	require.NotNil(t, node)
	assert.Equal(t, "gpu1", node.Host)
	assert.Equal(t, time.Unix(2, 0), node.Gone)
	assert.Equal(t, "4x NDR", node.Ports[0].String())
	assert.Equal(t, mad.GUID(1), node.Ports[0].Peer.Node)
	for i := range value {
		assert.NotPanics(t, func() { new(inventory.Tracker).Update(sources(nil, 9, map[string][]byte{"nodes-28": value[:i]})) })
	}
}
