//go:build interop

package interop_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// requireSameAsIbnetdiscover compares the text that found gives with the C tool's, apart from comments and the order of nodes.
func requireSameAsIbnetdiscover(t *testing.T, sim *interop.Sim, found *topology.Fabric) {
	t.Helper()
	records := func(text string) []string {
		all := strings.Split(strings.TrimSpace(text[strings.Index(text, "vendid="):]), "\n\n")
		slices.Sort(all)
		return all
	}
	var ours strings.Builder
	require.NoError(t, found.Write(&ours, topology.FormatPlain))
	require.Empty(t, cmp.Diff(records(sim.Run("", "ibnetdiscover", "-o", "8").OK()), records(ours.String())))
}

func TestDiscoveryFindsWhatIbnetdiscoverFindsOnSelene(t *testing.T) {
	sim := interop.StartIBSim(t, interop.Corpus(t, "topology", "selene-compute.topo"))
	found, err := topology.Discover(t.Context(), smp.NewClient(sim.Dial("")))
	require.NoError(t, err)
	require.Equal(t, 666, len(slices.Collect(found.Switches())))
	require.Equal(t, 2*666+3675, len(found.Nodes()), "each switch holds an aggregation node")
	requireSameAsIbnetdiscover(t, sim, found)
}

func TestRefreshFindsWhatIbnetdiscoverFinds(t *testing.T) {
	sim := interop.StartIBSim(t, interop.TempFile(t, "oddities.net", oddities))
	sim.StartOpenSM(interop.OpenSM{Args: []string{"-o"}}).Wait().OK()
	client := smp.NewClient(sim.Dial(""))
	found, err := topology.Discover(t.Context(), client)
	require.NoError(t, err)
	requireSameAsIbnetdiscover(t, sim, found)

	const x = "S-0000000000002000"
	for _, change := range []func(){
		func() { sim.Unlink(x, 4) }, func() { sim.Unlink(x, 20) }, func() { sim.Relink(x, 4) },
	} {
		change()
		found, err = topology.Refresh(t.Context(), client, found)
		require.NoError(t, err)
		requireSameAsIbnetdiscover(t, sim, found)
	}
}

// A real adapter's port has the GUID of its node, which ibsim cannot simulate.
func TestOpenSMBringsARealTopologyUpOnSimfabric(t *testing.T) {
	design, err := topology.ReadFile(interop.Corpus(t, "topology", "ufm-small.topo"))
	require.NoError(t, err)
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	sim.StartOpenSM(interop.OpenSM{}).Await("SUBNET UP")
	require.NoError(t, fabric.CheckReachability())
	require.Empty(t, fabric.Violations())
	found, err := topology.Discover(t.Context(), smp.NewClient(sim.Dial("")))
	require.NoError(t, err)
	require.Empty(t, topology.Diff(design, found))
	requireSameAsIbnetdiscover(t, sim, found)
}
