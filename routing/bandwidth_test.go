package routing_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

func TestModelBandwidth(t *testing.T) {
	model := func(shape topology.Shape) (static, adaptive float64) {
		fabric, err := topology.Generate(shape, topology.GenerateOptions{})
		require.NoError(t, err)
		result, err := ftree.Engine{}.Route(t.Context(), &routing.Request{Fabric: routetest.Number(fabric, 0)})
		require.NoError(t, err)
		groups, err := result.Tables().PortGroups(t.Context(), nil)
		require.NoError(t, err)
		static, err = result.Tables().ModelBandwidth(t.Context(), nil)
		require.NoError(t, err)
		adaptive, err = result.Tables().ModelBandwidth(t.Context(), groups)
		require.NoError(t, err)
		return static, adaptive
	}
	// A leaf's 16 flows are thrown at its 16 cables, and each cable that is hit carries one flow's worth: 1 - (15/16)^16 = 0.64, if all leave it.
	static, adaptive := model(topology.TwoLevel{Leaves: 32, Spines: 16, Hosts: 16})
	assert.InDelta(t, 0.66, static, 0.03)
	assert.Greater(t, adaptive, 0.9)

	// With a quarter of the cables that the hosts could fill, no choice helps.
	_, adaptive = model(topology.TwoLevel{Leaves: 32, Spines: 4, Hosts: 16})
	assert.InDelta(t, 0.26, adaptive, 0.02)
}
