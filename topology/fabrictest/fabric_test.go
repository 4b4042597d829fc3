package fabrictest_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

func TestANewFabricIsUpAndAnswersQueries(t *testing.T) {
	fabric := fabrictest.New(t, "ft2-16")
	from, to := fabric.Port("node00003", 1), fabric.Port("node00012 mlx5_0", 1)
	assert.Equal(t, mad.PortActive, to.Info.State)
	conn := umad.NewConn(fabric.Attach(from))
	defer conn.Close()
	path, err := sa.NewClient(conn).Path(t.Context(), sa.PathQuery{SLID: from.LID(), DLID: to.LID()})
	require.NoError(t, err)
	assert.Equal(t, mad.NewGID(mad.DefaultSubnetPrefix, to.GUID), path.DGID)
}

func TestEachChangeIsDealtWithWhenItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.New(t, "ft2-16")
		local, far, spine := fabric.Port("node00000", 1), fabric.Port("node00015", 1), fabric.Port("spine000", 1)
		for i, change := range []func(){
			func() { fabric.Cut(spine) },
			func() { fabric.Restore(spine) },
			func() { fabric.Degrade(far, mad.Width1x, mad.SDR) },
			func() { fabric.Reboot(far.Peer.Node) },
			func() { fabric.Reboot(local.Peer.Node) },
			func() { fabric.Reboot(local.Node) },
			func() { fabric.Cut(local); fabric.Restore(local) },
			func() { fabric.Cut(local); time.Sleep(time.Minute); fabric.Reboot(far.Node); fabric.Restore(local) },
			func() {
				fabric.Silence(local.Peer.Node)
				fabric.Reboot(far.Node)
				fabric.Reboot(far.Node)
				fabric.Revive(local.Peer.Node)
			},
			func() { fabric.Cable(far, fabric.Port("spine001", 8)) },
			func() { fabric.Silence(far.Node); time.Sleep(time.Minute); fabric.Revive(far.Node) },
		} {
			change()
			for host := range fabric.Topology().EndPorts() {
				require.True(t, fabric.Reaches(far, host, mad.DefaultPKey), "change %d, %v", i, host)
			}
		}
	})
}

func TestASubscriberHearsOfALostPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.New(t, "ft2-16")
		filter := sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGIDOutOfService}}
		subscription, err := sa.NewClient(fabric.Conn()).Subscribe(t.Context(), filter)
		require.NoError(t, err)
		host := fabric.Port("node00007", 1)
		fabric.Cut(host)
		notice := <-subscription.Notices()
		assert.Equal(t, host.GUID, notice.GID().GUID())
		require.NoError(t, subscription.Close(t.Context()))
	})
}

func TestAScanSeesACounterASilentNodeAndLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.New(t, "ft2-16")
		port, client := fabric.Port("leaf002", 6), counters.NewClient(fabric.Conn())
		fabric.Count(port, counters.RcvErrors, 42)
		fabric.Silence(fabric.Node("node00005"))
		scan, _ := client.Scan(t.Context(), fabric.Topology())
		assert.Len(t, slices.Collect(scan.Failed()), 1)
		sample, err := client.Read(t.Context(), port)
		require.NoError(t, err)
		errors, _ := sample.Value(counters.RcvErrors)
		assert.EqualValues(t, 42, errors)

		fabric.SetLoss(1)
		_, err = client.Read(t.Context(), port)
		require.ErrorIs(t, err, umad.ErrTimeout)
	})
}

func TestAnUnmanagedFabricWaitsForTheUsersManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
		a, b := fabric.Port("node00001", 1), fabric.Port("node00009", 1)
		fabric.Cut(fabric.Port("leaf000", 5))
		assert.False(t, fabric.Reaches(a, b, mad.DefaultPKey))

		manager, err := sm.New(fabric.Conn(), sm.Config{})
		require.NoError(t, err)
		go func() { assert.NoError(t, manager.Run(t.Context())) }()
		_, err = manager.Await(t.Context(), (*sm.Snapshot).Up)
		require.NoError(t, err)
		assert.True(t, fabric.Reaches(a, b, mad.DefaultPKey))
	})
}

func TestRealTopologiesComeUp(t *testing.T) {
	for _, name := range []string{"chassis-grouped.topo", "loginoff.topo", "plafrim.ports", "topograph.topo", "ufm-small.topo"} {
		t.Run(name, func(t *testing.T) {
			fabric := fabrictest.New(t, interop.Corpus(t, "topology", name))
			found, err := topology.Discover(t.Context(), smp.NewClient(fabric.Conn()))
			require.NoError(t, err)
			for port := range found.EndPorts() {
				require.True(t, fabric.Reaches(found.Local, port, mad.DefaultPKey), port)
			}
		})
	}
}

func TestMistakesAreExplained(t *testing.T) {
	fabric := fabrictest.New(t, "ft2-16")
	assert.PanicsWithValue(t, `fabrictest: "leaf001" has no port 9`, func() { fabric.Port("leaf001", 9) })
	assert.Panics(t, func() { fabric.Node("leef001") })

	_, err := fabrictest.Options{}.Start(t.Context(), new(topology.Fabric))
	require.ErrorContains(t, err, "no cable")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = fabrictest.Options{}.Start(ended, fabric.Topology())
	require.ErrorIs(t, err, context.Canceled)
}
