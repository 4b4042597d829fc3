package routing_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

func byRule(t *testing.T, fabric *topology.Fabric, rule routing.Rule) (*routing.Result, error) {
	builder, err := routing.NewBuilder(&routing.Request{Fabric: fabric})
	require.NoError(t, err)
	return builder.FinishByRule(t.Context(), "rule", rule)
}

func TestRulesWithAnyHints(t *testing.T) {
	eachRandomFabric(t, 8, func(t *testing.T, fabric *topology.Fabric, random *rand.Rand) {
		switches := slices.Collect(fabric.Switches())
		rule := routing.Rule{Roots: []mad.GUID{switches[0].GUID(), switches[random.IntN(len(switches))].GUID()}}
		for _, host := range hostsOf(fabric) {
			if host.Peer != nil && random.IntN(2) == 0 {
				rule.ComputeNodes = append(rule.ComputeNodes, host.Node.GUID())
			}
		}
		for _, rule.Paths = range []routing.Paths{routing.UpDownPaths, routing.TreePaths, routing.ShortestPaths} {
			result, err := byRule(t, fabric, rule)
			require.NoError(t, err)
			found := requireComplete(t, result.Tables())
			if rule.Paths == routing.ShortestPaths {
				require.Zero(t, found.detours)
			} else {
				require.False(t, allWaits(result.Tables()).deadlocks())
			}
		}
	})
}

func TestUnknownPathsAreRefused(t *testing.T) {
	_, err := byRule(t, routetest.Named(t, "ft2-16"), routing.Rule{Paths: 9})
	assert.ErrorContains(t, err, "unknown Paths 9")
}
