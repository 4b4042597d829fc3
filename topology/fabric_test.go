package topology_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
)

func TestCloneSharesNothing(t *testing.T) {
	fabric := load(t, mixedFile)
	want, clone := cabling(fabric), fabric.Clone()
	assert.Equal(t, fabric, clone)
	clone.RemoveFunc(func(node *topology.Node) bool { return node.GUID() == 0x100 })
	assert.Equal(t, want, cabling(fabric))
	assert.Nil(t, clone.Local)
	assert.Nil(t, clone.Node(0x100))
	assert.Nil(t, clone.Node(0x10).Port(1).Peer)
	assert.Equal(t, 3, clone.Node(0x200).Index())
}

func TestFind(t *testing.T) {
	fabric := load(t, mixedFile)
	fabric.Node(0x10).Description = "MF0;rack1:MQM8700/U1"
	beta := fabric.Node(0x200).Port(1)
	for name, want := range map[string]*topology.Port{
		"16": beta, "19": beta, "0x201": beta, "0x0000000000000200": beta, "beta": beta, "beta mlx4_0": beta,
		"0x102": fabric.Node(0x100).Port(2), "leaf two": fabric.Node(0x20).Port(0), "rack1": fabric.Node(0x10).Port(0),
	} {
		port, err := fabric.Find(name)
		require.NoError(t, err, name)
		assert.Same(t, want, port, name)
	}
	for name, want := range map[string]string{"alpha": "fits 2 ports", "0x100": "0x0000000000000102", "leaf": "no port", "201": "no port", "": "no port"} {
		_, err := fabric.Find(name)
		assert.ErrorContains(t, err, want, name)
	}
}
