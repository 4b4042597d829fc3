//go:build interop

package bench_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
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
	"github.com/ibkit/ibkit/umad/ibsim"
)

// cpuUsed returns the processor time that a running process has taken.
func cpuUsed(b *testing.B, p *interop.Process) time.Duration {
	const tick, userField = 10 * time.Millisecond, 13
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	require.NoError(b, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	require.NoError(b, err)
	return (user + system) * tick
}

// askForPaths asks for paths between random hosts for some seconds, and returns how many it got.
// It uses a bare port, so that the asking takes as little as it can of the cores that all share.
func askForPaths(b *testing.B, sim *interop.Sim, node string, hosts []mad.GID) float64 {
	const inFlight, period = 64, 3 * time.Second
	port, err := ibsim.Dial(b.Context(), ibsim.Options{Socket: sim.Socket, Node: node})
	require.NoError(b, err)
	defer port.Close()
	defer time.AfterFunc(time.Minute, func() { _ = port.Close() }).Stop() // a lost query is not repeated
	local, err := port.Info()
	require.NoError(b, err)
	request, reply := umad.Packet{Addr: umad.Address{LID: local.SMLID, QP: mad.QP1}}, umad.Packet{}
	header := mad.SAHeader{
		Header:        mad.NewHeader(mad.ClassSA, mad.MethodGet, mad.AttrPathRecord, 0),
		ComponentMask: mad.PathMaskSGID | mad.PathMaskDGID | mad.PathMaskReversible | mad.PathMaskNumPaths,
	}
	asked, answered, began := 0, 0, time.Now()
	for ; answered < asked || asked == 0; answered++ {
		for ; asked-answered < inFlight && time.Since(began) < period; asked++ {
			header.TransactionID = uint64(asked)
			query := mad.PathRecord{SGID: hosts[rand.N(len(hosts))], DGID: hosts[asked%len(hosts)], Reversible: true, NumPaths: 1}
			request.Data = mad.Pad(query.Append(header.Append(request.Data[:0])))
			require.NoError(b, port.Send(&request))
		}
		var got mad.SAHeader
		var path mad.PathRecord
		require.NoError(b, port.Receive(&reply))
		err := cmp.Or(got.Decode(reply.Data), got.Err(), path.Decode(reply.Data[mad.SAHeaderSize:]))
		if err != nil || path.DLID == 0 || path.DGID != hosts[int(uint32(got.TransactionID))%len(hosts)] {
			b.Fatalf("query %d got %+v: %v", got.TransactionID, path, err)
		}
	}
	return float64(answered)
}

// BenchmarkPathQueries asks each manager in turn from one host of ft3-8k, on stock ibsim.
// Each query passes through ibsim twice, so its own time for one bounds the speedup.
func BenchmarkPathQueries(b *testing.B) {
	file := interop.Fabricgen(b, "ft3-8k")
	fabric, err := topology.ReadFile(file)
	require.NoError(b, err)
	var hosts []mad.GID
	for _, port := range slices.DeleteFunc(slices.Collect(fabric.EndPorts()), func(p *topology.Port) bool { return p.Node.IsSwitch() }) {
		hosts = append(hosts, mad.NewGID(mad.DefaultSubnetPrefix, port.GUID))
	}
	sim := interop.StartIBSim(b, file)
	measure := func(name string, manager *interop.Process) (rate float64) {
		manager.Limit(5 * time.Minute).Await("SUBNET UP")
		defer manager.Stop()
		began, managerBefore, simBefore := time.Now(), cpuUsed(b, manager), cpuUsed(b, sim.Process)
		queries := askForPaths(b, sim, "node04000 mlx5_0", hosts)
		rate = queries / time.Since(began).Seconds()
		b.ReportMetric(rate, name+"-queries/s")
		b.ReportMetric(float64((cpuUsed(b, manager)-managerBefore).Microseconds())/queries, name+"-cpu-µs/query")
		b.ReportMetric(float64((cpuUsed(b, sim.Process)-simBefore).Microseconds())/queries, "ibsim-cpu-µs/query")
		return rate
	}
	for b.Loop() {
		theirs := measure("opensm", sim.StartOpenSM(interop.OpenSM{Args: []string{"-R", "ftree", "-s", "0"}}))
		ours := measure("refsm", sim.Start("", interop.Build(b, "refsm"), "--ibsim"))
		b.ReportMetric(ours/theirs, "speedup")
	}
	b.ReportMetric(0, "ns/op")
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
