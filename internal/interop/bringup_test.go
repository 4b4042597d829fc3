//go:build interop

package interop_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// requireWorking asks the C tools whether so many links are Active, and routejudge whether the routes arrive.
func requireWorking(t *testing.T, sim *interop.Sim, links int) {
	t.Helper()
	states := map[string]int{}
	for _, match := range regexp.MustCompile(`(\w+)/ *LinkUp`).FindAllStringSubmatch(sim.Run("", "iblinkinfo", "-l", "-o", "8").OK(), -1) {
		states[match[1]]++
	}
	require.Equal(t, map[string]int{"Active": 2 * links}, states)
	grades := sim.JudgeRoutes()
	for _, name := range []string{"unreachable", "unmanaged", "credit_loop"} {
		require.Contains(t, grades, name)
		assert.Zero(t, grades[name], name)
	}
}

func countLinks(t *testing.T, file string) (links int) {
	t.Helper()
	design, err := topology.ReadFile(file)
	require.NoError(t, err)
	for range design.Links() {
		links++
	}
	return links
}

func TestRefsmBringsSeleneUp(t *testing.T) {
	file := interop.Corpus(t, "topology", "selene-compute.topo")
	sim := interop.StartIBSim(t, file)
	result := sim.Run("", interop.Build(t, "refsm"), "--ibsim", "--once")
	result.OK()
	require.Contains(t, result.Stderr, "SUBNET UP")
	requireWorking(t, sim, countLinks(t, file))
}

func TestManagerKeepsIBSimRight(t *testing.T) {
	file := interop.Fabricgen(t, "ft2-64")
	sim, links := interop.StartIBSim(t, file), countLinks(t, file)
	manager, err := sm.New(sim.Dial(""), sm.Config{})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- manager.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	awaitLinks := func(want int) *topology.Fabric {
		snapshot, err := manager.Await(t.Context(), func(s *sm.Snapshot) bool {
			found := 0
			if s.Up() {
				for range s.Fabric().Links() {
					found++
				}
			}
			return found == want
		})
		require.NoError(t, err)
		requireWorking(t, sim, want)
		return snapshot.Fabric()
	}
	fabric := awaitLinks(links)

	sets := manager.Stats().Sets
	require.NoError(t, manager.Sweep(t.Context()))
	assert.Equal(t, sets, manager.Stats().Sets, "a second pass")

	spine := fabric.Local.Peer.Node.Ports[fabric.Local.Peer.Node.Info.NumPorts].Peer.Node
	id, cables := "S-"+strings.TrimPrefix(spine.GUID().String(), "0x"), 0
	for range spine.Links() {
		cables++
	}
	sim.Unlink(id, 1)
	awaitLinks(links - 1)
	sim.Relink(id, 1)
	awaitLinks(links)
	sim.Console("Clear %q", id) // resets the switch, and pulls its cables
	awaitLinks(links - cables)
	sim.Relink(id, 0)
	awaitLinks(links)
}
