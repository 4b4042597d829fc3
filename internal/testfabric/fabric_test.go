package testfabric_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

func TestAConfiguredFabricWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo, err := topology.Load("ft3-128")
		require.NoError(t, err)
		fabric := testfabric.New(topo, testfabric.Options{})
		conn := fabric.Connect(t, topo.Local)
		fabric.Configure(topo.Local)
		require.NoError(t, fabric.CheckReachability())

		found, err := topology.Discover(t.Context(), smp.NewClient(conn))
		require.NoError(t, err)
		assert.Empty(t, topology.Diff(topo, found))

		far := &found.Nodes()[len(found.Nodes())-1].Ports[1]
		info, err := smp.NewClient(conn).NodeInfo(t.Context(), smp.ToLID(far.LID()))
		require.NoError(t, err)
		assert.Equal(t, far.GUID, info.PortGUID)
		assert.True(t, fabric.Reaches(topo.Local, far, mad.DefaultPKey))
		fabric.Count(far, counters.SymbolErrors, 7)
		sample, err := counters.NewClient(conn).Read(t.Context(), far)
		require.NoError(t, err)
		symbols, _ := sample.Value(counters.SymbolErrors)
		assert.Equal(t, uint64(7), symbols)
		assert.Empty(t, fabric.Violations())
	})
}
