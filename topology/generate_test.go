package topology_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
)

func TestGenerateCutsAndShuffles(t *testing.T) {
	generate := func(options topology.GenerateOptions) *topology.Fabric {
		fabric, err := topology.Generate(topology.Named("ft3-128"), options)
		require.NoError(t, err)
		return fabric
	}
	whole, options := generate(topology.GenerateOptions{}), topology.GenerateOptions{CutPercent: 25, Seed: 3}
	changes := topology.Diff(whole, generate(options))
	require.Len(t, changes, 256/4)
	for _, change := range changes {
		assert.Equal(t, topology.LinkMissing, change.Kind)
		assert.True(t, change.Before.Node.IsSwitch())
	}
	assert.Equal(t, cabling(generate(options)), cabling(generate(options)))
	assert.NotEqual(t, cabling(generate(options)), cabling(generate(topology.GenerateOptions{CutPercent: 25, Seed: 4})))

	neighbours := func(fabric *topology.Fabric) map[[2]string]int {
		counts := map[[2]string]int{}
		for a, b := range fabric.Links() {
			counts[[2]string{a.Node.Description, b.Node.Description}]++
		}
		return counts
	}
	shuffled := generate(topology.GenerateOptions{Shuffle: true})
	assert.Equal(t, neighbours(whole), neighbours(shuffled))
	assert.NotEqual(t, cabling(whole), cabling(shuffled))
}

func TestGenerateRefusesImpossibleShapes(t *testing.T) {
	for want, shape := range map[string]topology.Shape{
		"no built-in fabric":  topology.Named("ft9"),
		"1 to 254 leaves":     topology.TwoLevel{},
		"switches of 6 ports": topology.TwoLevel{Radix: 4, Leaves: 2, Spines: 2, Hosts: 4},
		"even radix":          topology.ThreeLevel{Radix: 7, Pods: 2},
		"far more hosts":      topology.ThreeLevel{Radix: 254, Pods: 254},
		"a side of 2":         topology.Torus{Side: 1},
		"no shape":            nil,
	} {
		_, err := topology.Generate(shape, topology.GenerateOptions{})
		assert.ErrorContains(t, err, want)
	}
	_, err := topology.Generate(topology.Named("ft2-16"), topology.GenerateOptions{CutPercent: math.NaN()})
	assert.ErrorContains(t, err, "want 0 to 100")
}

func TestEveryThreeLevelTreeHasCores(t *testing.T) {
	for radix := 2; radix <= 12; radix += 2 {
		for pods := 2; pods <= radix; pods++ {
			fabric, err := topology.Generate(topology.ThreeLevel{Radix: radix, Pods: pods}, topology.GenerateOptions{})
			require.NoError(t, err)
			assert.NotNil(t, described(t, fabric, "core00-00").Port(1).Peer)
		}
	}
}
