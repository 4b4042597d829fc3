package main

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

// start runs minism on a host until the function that it returns is called, or the test ends.
func start(t *testing.T, sim *fabrictest.Fabric, host string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, run(ctx, sim.Attach(sim.Port(host, 1)), partition.Default(), slog.New(slog.NewTextHandler(t.Output(), nil))))
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	time.Sleep(2 * time.Second)
	return stop
}

func requireAllReach(t *testing.T, sim *fabrictest.Fabric) {
	t.Helper()
	hosts := slices.DeleteFunc(slices.Collect(sim.Topology().EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() })
	require.Len(t, hosts, 16)
	for _, from := range hosts {
		for _, to := range hosts {
			require.True(t, from == to || sim.Reaches(from, to, mad.DefaultPKey), "%v to %v", from, to)
		}
	}
}

func clientAt(t *testing.T, sim *fabrictest.Fabric, host string) *sa.Client {
	conn := umad.NewConn(sim.Attach(sim.Port(host, 1)))
	t.Cleanup(func() { _ = conn.Close() })
	return sa.NewClient(conn)
}

func newFabric(t *testing.T) *fabrictest.Fabric {
	return fabrictest.Options{Unmanaged: true, Timing: fabrictest.SlowDevices()}.New(t, "ft2-16")
}

func TestItBringsUpRepairsAndLeavesAGoodFabricAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := newFabric(t)
		start(t, sim, "node00000")
		requireAllReach(t, sim)
		for _, fault := range []func(){
			func() { sim.Cut(sim.Port("leaf001", 5)) },
			func() { sim.Restore(sim.Port("leaf001", 5)) },
			func() { sim.Reboot(sim.Node("leaf002")) },
			func() { sim.Reboot(sim.Node("node00007")) },
		} {
			fault()
			time.Sleep(2 * time.Second)
			requireAllReach(t, sim)
		}
		time.Sleep(11 * time.Second)
		sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
			assert.NotEqual(t, mad.MethodSet, r.Method, "%v at %v", r.AttributeID, r.Node)
			return 0
		}})
		time.Sleep(11 * time.Second)
	})
}

func TestHostsGetPathsAndTrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := newFabric(t)
		start(t, sim, "node00000")
		var group mad.MCMemberRecord
		for _, name := range []string{"node00003", "node00012"} {
			client := clientAt(t, sim, name)
			_, err := client.Path(t.Context(), sa.PathQuery{SLID: sim.Port(name, 1).LID(), DLID: sim.Port("node00005", 1).LID()})
			require.NoError(t, err)
			group, err = client.Join(t.Context(), sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)})
			require.NoError(t, err)
		}
		time.Sleep(time.Second)
		client := smp.NewClient(sim.Conn())
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err)
		onTree := 0
		for node := range fabric.Switches() {
			blocks, err := mcast.Read(t.Context(), client, node, group.MLID)
			require.NoError(t, err)
			onTree += len(blocks)
		}
		assert.Equal(t, 3, onTree, "two leaves and a spine")
	})
}

func TestItTakesOverFromPackageSMAndHandsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := newFabric(t)
		manage := func() (stop func()) {
			manager, err := sm.New(sim.Conn(), sm.Config{Priority: 9})
			require.NoError(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { assert.NoError(t, manager.Run(ctx)) })
			time.Sleep(15 * time.Second)
			return func() {
				cancel()
				running.Wait()
			}
		}
		host := func() *topology.Port { return sim.Port("node00004", 1) }
		stop := manage()
		lid := host().LID()
		start(t, sim, "node00009")
		assert.Equal(t, sim.Port("node00000", 1).LID(), host().Info.MasterSMLID)
		stop()
		time.Sleep(2 * time.Second)
		assert.Equal(t, sim.Port("node00009", 1).LID(), host().Info.MasterSMLID)
		assert.Equal(t, lid, host().LID())
		requireAllReach(t, sim)
		defer manage()()
		assert.Equal(t, sim.Port("node00000", 1).LID(), host().Info.MasterSMLID)
	})
}
