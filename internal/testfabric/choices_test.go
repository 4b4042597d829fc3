package testfabric_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestCheckChoicesFindsEachFault(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	find := func(name string) *topology.Port {
		port, err := design.Find(name)
		require.NoError(t, err)
		return port
	}
	towards := func(from, to string) mad.PortNumber {
		for port, peer := range find(from).Node.Links() {
			if peer.Node == find(to).Node {
				return port.Number
			}
		}
		panic(from + " has no cable to " + to)
	}
	// steer gives the host on leaf003 a group at one switch.
	steer := func(at string, next ...string) error {
		f := testfabric.New(design, testfabric.Options{Device: func(n *topology.Node, d *testfabric.Device) {
			if n.IsSwitch() {
				d.Vendor.Adaptive.Groups = 8
			}
		}})
		f.Configure(design.Local)
		target := f.LID(find("node00015"))
		f.EnableAdaptive(find(at).Node, func(lid mad.LID) (ports []mad.PortNumber) {
			for i := 0; lid == target && i < len(next); i++ {
				ports = append(ports, towards(at, next[i]))
			}
			return ports
		})
		return f.CheckChoices()
	}
	assert.NoError(t, steer("leaf000", "spine001"))
	assert.ErrorIs(t, steer("leaf000", "spine000", "spine001"), testfabric.ErrOutOfOrder)
	assert.ErrorIs(t, steer("leaf000", "node00001"), testfabric.ErrWrongPort)
	assert.ErrorIs(t, steer("spine000", "leaf003", "leaf001"), testfabric.ErrLoop)

	ring, err := topology.Load("torus-144")
	require.NoError(t, err)
	f := testfabric.New(ring, testfabric.Options{})
	f.Configure(ring.Local)
	assert.ErrorIs(t, f.CheckChoices(), testfabric.ErrCreditLoop, "shortest paths on a torus")
}
