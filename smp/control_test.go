package smp_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func TestPortControl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft2-16")
		require.NoError(t, err)
		sim := testfabric.New(design, testfabric.Options{})
		defer sim.Close()
		sim.Configure(design.Local)
		ctx, client := t.Context(), smp.NewClient(sim.Connect(t, design.Local))
		route, leaf := smp.Directed(1), design.Local.Peer.Node
		state := func(port *topology.Port) mad.PortState { return sim.PortInfo(port).State }

		require.NoError(t, client.EnablePort(ctx, route, 2))
		assert.Zero(t, sim.Counts().Sets(), "enabling a working port must not bounce it")
		assert.ErrorIs(t, client.DisablePort(ctx, route, 1), smp.ErrOwnLink)
		assert.ErrorContains(t, client.DisablePort(ctx, route, 0), "port 0 has no link")
		assert.ErrorIs(t, client.DisablePort(ctx, route, 99), mad.StatusInvalidValue)

		require.NoError(t, client.DisablePort(ctx, route, 2))
		assert.Equal(t, mad.PhysDisabled, sim.PortInfo(leaf.Port(2)).PhysState)
		assert.Equal(t, mad.PortDown, state(leaf.Port(2).Peer))
		assert.ErrorIs(t, client.ResetPort(ctx, route, 2), smp.ErrPortDisabled)
		require.NoError(t, client.EnablePort(ctx, route, 2))
		assert.Equal(t, mad.PortInit, state(leaf.Port(2).Peer))

		for _, number := range []mad.PortNumber{3, 1} {
			require.NoError(t, client.ResetPort(ctx, route, number))
			assert.Equal(t, mad.PortInit, state(leaf.Port(number).Peer))
		}
		assert.Equal(t, mad.PortActive, state(leaf.Port(4)))
		assert.Empty(t, sim.Violations())
	})
}

func TestAResetOfTheLocalPortMustBeAnswered(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.EditPortInfo(l.local, func(p *mad.PortInfo) { p.MKey = 0xbeef }) // guards Sets only
		assert.ErrorIs(t, l.client.ResetPort(t.Context(), smp.Directed(), 1), umad.ErrTimeout)
		assert.NoError(t, l.client.ResetPort(t.Context(), smp.Directed().WithKey(0xbeef), 1))
	})
}
