package topology_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestDiff(t *testing.T) {
	before := load(t, "ft2-16")
	type kinds = []topology.ChangeKind
	check := func(name string, forward, backward kinds, edit func(f *topology.Fabric, leaf, other *topology.Node)) {
		t.Run(name, func(t *testing.T) {
			after := before.Clone()
			edit(after, described(t, after, "leaf000"), described(t, after, "leaf001"))
			assert.Equal(t, forward, kindsOf(t, topology.Diff(before, after)))
			assert.Equal(t, backward, kindsOf(t, topology.Diff(after, before)))
		})
	}
	check("new LID and unknown speed", nil, nil, func(_ *topology.Fabric, leaf, _ *topology.Node) {
		leaf.Port(0).Info.LID, leaf.Port(1).Speed = 9, 0
	})
	check("pulled", kinds{topology.LinkMissing}, kinds{topology.LinkAdded}, func(_ *topology.Fabric, leaf, _ *topology.Node) {
		leaf.Port(5).Disconnect()
	})
	check("degraded", kinds{topology.LinkNarrower, topology.LinkSlower}, kinds{topology.LinkWider, topology.LinkFaster},
		func(_ *topology.Fabric, leaf, _ *topology.Node) {
			leaf.Port(1).Width, leaf.Port(1).Speed = mad.Width2x, mad.FDR
		})
	check("renamed", kinds{topology.NodeRenamed}, kinds{topology.NodeRenamed}, func(_ *topology.Fabric, leaf, _ *topology.Node) {
		leaf.Description = "\x1b[31m\u009b"
	})
	check("host gone", kinds{topology.NodeMissing, topology.LinkMissing}, kinds{topology.NodeAdded, topology.LinkAdded},
		func(f *topology.Fabric, leaf, _ *topology.Node) {
			host := leaf.Port(2).Peer.Node
			f.RemoveFunc(func(node *topology.Node) bool { return node == host })
		})
	moved := kinds{topology.LinkMoved, topology.LinkMoved}
	for name, number := range map[string]mad.PortNumber{"hosts swapped": 1, "uplinks swapped": 5} {
		check(name, moved, moved, func(_ *topology.Fabric, leaf, other *topology.Node) {
			a, b := leaf.Port(number).Peer, other.Port(number+1).Peer
			leaf.Port(number).Connect(b)
			other.Port(number + 1).Connect(a)
		})
	}
	check("uplink replugged onto another's port", kinds{topology.LinkMissing, topology.LinkMoved}, kinds{topology.LinkMoved, topology.LinkAdded},
		func(_ *topology.Fabric, leaf, _ *topology.Node) { leaf.Port(1).Connect(leaf.Port(5).Peer) })
}

func kindsOf(t *testing.T, changes []topology.Change) (kinds []topology.ChangeKind) {
	for _, change := range changes {
		text, err := json.Marshal(change)
		require.NoError(t, err)
		assertPrintable(t, string(text)+change.String())
		kinds = append(kinds, change.Kind)
	}
	return kinds
}

func TestDiffTellsHostsOfOneDescriptionApart(t *testing.T) {
	before := oddlyDescribed(t, "localhost mlx5_0")
	after := before.Clone()
	after.Nodes()[7].Port(1).Disconnect()
	changes := topology.Diff(before, after)
	require.Len(t, changes, 1)
	assert.Same(t, before.Nodes()[7], changes[0].Before.Node)
}
