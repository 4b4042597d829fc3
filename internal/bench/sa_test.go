//go:build interop

package bench_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// pathRate returns how many paths between random hosts the master resolves in a second.
func pathRate(b *testing.B, conn *umad.Conn, hosts []mad.GID) float64 {
	const inFlight, period = 8, 3 * time.Second
	client, began := sa.NewClient(conn), time.Now()
	var answered atomic.Int64
	var askers sync.WaitGroup
	for range inFlight {
		askers.Go(func() {
			for time.Since(began) < period {
				query := sa.PathQuery{SGID: hosts[rand.N(len(hosts))], DGID: hosts[rand.N(len(hosts))], Reversible: true}
				path, err := client.Path(b.Context(), query)
				if err != nil || path.DGID != query.DGID {
					assert.Fail(b, "no path", "%+v: %v", query, err)
					return
				}
				answered.Add(1)
			}
		})
	}
	askers.Wait()
	return float64(answered.Load()) / time.Since(began).Seconds()
}

// BenchmarkPathQueries asks each manager in turn from one host of ft3-8k, on stock ibsim.
func BenchmarkPathQueries(b *testing.B) {
	file := interop.Fabricgen(b, "ft3-8k")
	fabric, err := topology.ReadFile(file)
	require.NoError(b, err)
	var hosts []mad.GID
	for _, port := range slices.DeleteFunc(slices.Collect(fabric.EndPorts()), func(p *topology.Port) bool { return p.Node.IsSwitch() }) {
		hosts = append(hosts, mad.NewGID(mad.DefaultSubnetPrefix, port.GUID))
	}
	sim := interop.StartIBSim(b, file)
	conn := sim.Dial("node04000 mlx5_0")
	var theirs, ours float64
	for b.Loop() {
		opensm := sim.StartOpenSM(interop.OpenSM{Args: []string{"-R", "ftree", "-s", "0"}})
		opensm.Await("SUBNET UP")
		theirs += pathRate(b, conn, hosts)
		opensm.Stop()
		refsm := sim.Start("", interop.Build(b, "refsm"), "--ibsim")
		refsm.Await("SUBNET UP")
		ours += pathRate(b, conn, hosts)
		refsm.Stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours/float64(b.N), "queries/s")
	b.ReportMetric(theirs/float64(b.N), "opensm-queries/s")
	b.ReportMetric(ours/theirs, "speedup")
}

// BenchmarkJoinStorm has all hosts of ft3-8k join at once in the simulator, and
// stops the clock when the switches hold the tables. The hosts' work is in the time too.
func BenchmarkJoinStorm(b *testing.B) {
	design, err := topology.Load("ft3-8k")
	require.NoError(b, err)
	fabric := testfabric.New(design, testfabric.Options{})
	defer fabric.Close()
	manager, err := sm.New(fabric.Connect(b, design.Local), sm.Config{})
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(b, manager.Run(ctx)) })
	defer running.Wait()
	defer stop()
	_, err = manager.Await(ctx, (*sm.Snapshot).Up)
	require.NoError(b, err)
	var clients []*sa.Client
	for port := range design.EndPorts() {
		if !port.Node.IsSwitch() {
			clients = append(clients, sa.NewClient(fabric.Connect(b, port)))
		}
	}
	idle := func() bool { return manager.Stats().Stage == "" }
	require.Eventually(b, func() bool { return fabric.PendingTraps() == 0 && idle() }, time.Minute, time.Second)
	fabric.ResetCounts()
	for round := byte(1); b.Loop(); round++ {
		var joins sync.WaitGroup
		var mlid atomic.Uint32
		for _, client := range clients {
			joins.Go(func() {
				group, err := client.Join(ctx, sa.JoinRequest{MGID: mad.GID{0xff, 0x12, 15: round}, Create: &sa.GroupSettings{}})
				assert.NoError(b, err)
				mlid.Store(uint32(group.MLID))
			})
		}
		joins.Wait()
		require.Eventually(b, func() bool {
			return idle() && len(fabric.Multicast(design.Local, mad.LID(mlid.Load()), mad.DefaultPKey)) == len(clients)-1
		}, time.Minute, time.Millisecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/storm")
	b.ReportMetric(float64(fabric.Counts().Sets(mad.AttrMulticastForwardingTable))/float64(b.N), "Sets/storm")
}
