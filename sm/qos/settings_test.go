package qos_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

func portOf(t *testing.T, kind mad.NodeType, number mad.PortNumber) *topology.Port {
	t.Helper()
	node, err := new(topology.Fabric).Add(mad.NodeInfo{NodeType: kind, NumPorts: 1, NodeGUID: 1}, "")
	require.NoError(t, err)
	node.Switch.EnhancedPort0 = true
	port := node.Port(number)
	port.Info = mad.PortInfo{VLCap: mad.VLs8, VLArbitrationLowCap: 64, VLArbitrationHighCap: 2}
	port.EndPort().Info.CapabilityMask = mad.CapSLMapping
	return port
}

func TestTablesFitTheLink(t *testing.T) {
	settings := qos.Settings{Default: qos.PortSettings{
		SLToVL: &mad.SLToVLTable{VLs: [16]mad.VL{0, 1, 2, 7, 14, 15}},
		High:   []mad.VLWeight{{VL: 1, Weight: 9}, {VL: 6, Weight: 8}, {VL: 0, Weight: 7}},
		Low:    slices.Repeat([]mad.VLWeight{{VL: 3, Weight: 1}}, 64),
	}}
	port := portOf(t, mad.NodeCA, 1)
	for lanes, want := range map[mad.VLCount][16]mad.VL{
		0: {5: 15}, mad.VLs1: {5: 15}, mad.VLs4: {0, 1, 2, 3, 2, 15}, mad.VLs15: {0, 1, 2, 7, 14, 15},
	} {
		assert.Equal(t, want, settings.Tables(port, lanes).SLToVL.VLs, lanes)
	}

	tables := settings.Tables(port, mad.VLs4)
	blocks := maps.Collect(tables.Arbitration())
	require.Len(t, blocks, 3)
	assert.Equal(t, mad.VLWeight{VL: 3, Weight: 1}, blocks[mad.VLArbitrationLowUpper].Entries[31])
	high := blocks[mad.VLArbitrationHigh]
	assert.Equal(t, [32]mad.VLWeight{{VL: 1, Weight: 9}, {VL: 2, Weight: 8}}, high.Entries)

	high.Entries[2].Weight = 99
	assert.True(t, tables.Holds(mad.VLArbitrationHigh, &high), "an entry past the capacity")
	high.Entries[1].Weight = 99
	assert.False(t, tables.Holds(mad.VLArbitrationHigh, &high))

	port.Info.VLCap, port.Info.CapabilityMask = mad.VLs1, 0
	tables = settings.Tables(port, mad.VLs1)
	assert.Empty(t, maps.Collect(tables.Arbitration()))
	assert.False(t, tables.HasSLToVL)
}

func TestEachPortTypeHasItsSettings(t *testing.T) {
	limit := func(n uint8) qos.PortSettings { return qos.PortSettings{HighLimit: &n} }
	settings := qos.Settings{Default: limit(1), Router: limit(0), Switch: limit(3), SwitchPort0: limit(4)}
	for want, port := range map[uint8]*topology.Port{
		1: portOf(t, mad.NodeCA, 1), 0: portOf(t, mad.NodeRouter, 1), 3: portOf(t, mad.NodeSwitch, 1), 4: portOf(t, mad.NodeSwitch, 0),
	} {
		tables := settings.Tables(port, mad.VLs8)
		assert.Equal(t, want, tables.HighLimit)
		assert.True(t, tables.HasSLToVL)
	}
	base := portOf(t, mad.NodeSwitch, 0)
	base.Node.Switch.EnhancedPort0 = false
	assert.Zero(t, settings.Tables(base, mad.VLs8))
}

func TestValidateSettings(t *testing.T) {
	require.NoError(t, new(qos.Settings).Validate())
	for _, bad := range []qos.PortSettings{
		{SLToVL: &mad.SLToVLTable{VLs: [16]mad.VL{16}}}, {High: []mad.VLWeight{{VL: 15}}}, {Low: make([]mad.VLWeight, 65)},
	} {
		require.ErrorContains(t, (&qos.Settings{Router: bad}).Validate(), "Router ports")
	}
}
