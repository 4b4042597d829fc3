//go:build interop

package bench_test

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

const mebibyte = 1 << 20

// BenchmarkBringUp times refsm and OpenSM from their start to SUBNET UP, each on a stock ibsim of its own.
func BenchmarkBringUp(b *testing.B) {
	refsm := interop.Build(b, "refsm")
	for _, name := range []string{"ft3-8k", "ft3-11k"} {
		b.Run(name, func(b *testing.B) {
			file := interop.Fabricgen(b, name)
			measure := func(start func(*interop.Sim) *interop.Process) (took, simBusy time.Duration, peak float64) {
				sim := interop.StartIBSim(b, file)
				defer sim.Process.Kill()
				began, busy := time.Now(), sim.Process.CPUTime()
				manager := start(sim)
				defer manager.Kill()
				manager.Limit(10 * time.Minute).Await("SUBNET UP")
				return time.Since(began), sim.Process.CPUTime() - busy, float64(interop.PeakMemory(b, manager.PID())) / mebibyte
			}
			for b.Loop() {
				ours, limit, ourPeak := measure(func(sim *interop.Sim) *interop.Process { return sim.Start("", refsm, "--ibsim") })
				theirs, _, theirPeak := measure(func(sim *interop.Sim) *interop.Process {
					return sim.StartOpenSM(interop.OpenSM{Args: []string{"-R", "ftree"}})
				})
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ours.Seconds(), "refsm-s")
				b.ReportMetric(limit.Seconds(), "ibsim-cpu-s")
				b.ReportMetric(theirs.Seconds(), "opensm-s")
				b.ReportMetric(theirs.Seconds()/ours.Seconds(), "speedup")
				b.ReportMetric(ourPeak, "refsm-MiB")
				b.ReportMetric(theirPeak, "opensm-MiB")
			}
		})
	}
}

// simulated makes a fabric in this process. run brings it up, and returns the manager and what stops it.
func simulated(b *testing.B, name string) (design *topology.Fabric, fabric *testfabric.Fabric, run func() (*sm.Manager, func())) {
	design, err := topology.Load(name)
	require.NoError(b, err)
	fabric = testfabric.New(design, testfabric.Options{})
	return design, fabric, func() (*sm.Manager, func()) {
		manager, err := sm.New(fabric.Connect(b, design.Local), sm.Config{Links: sm.LinkConfig{Flaps: -1}})
		require.NoError(b, err)
		ctx, cancel := context.WithCancel(b.Context())
		done := make(chan error)
		go func() { done <- manager.Run(ctx) }()
		_, err = manager.Await(ctx, (*sm.Snapshot).Up)
		require.NoError(b, err)
		return manager, func() { cancel(); require.NoError(b, <-done); fabric.Close() }
	}
}

// BenchmarkScale brings ever larger fabrics up in testfabric. The memory is the growth of the
// process's peak, so it includes the simulated switches' own copy of the tables.
func BenchmarkScale(b *testing.B) {
	for _, name := range []string{"ft3-8k", "ft3-11k", "ft3-32k", "ft3-44k"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _, run := simulated(b, name)
				debug.FreeOSMemory()
				require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
				before, began := interop.PeakMemory(b, os.Getpid()), time.Now()
				manager, stop := run()
				took, peak := time.Since(began), interop.PeakMemory(b, os.Getpid())
				snapshot := manager.Snapshot()
				tables := 0
				for node := range snapshot.Fabric().Switches() {
					tables += len(snapshot.Tables().Row(node))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took.Seconds(), "up-s")
				b.ReportMetric(float64(manager.Stats().Packets), "SMPs")
				b.ReportMetric(float64(tables)/mebibyte, "tables-MiB")
				b.ReportMetric(float64(peak-before)/mebibyte, "grown-MiB")
				b.ReportMetric(float64(peak)/mebibyte, "process-MiB")
				stop()
			}
		})
	}
}

// BenchmarkRepair times ft3-8k in testfabric from the loss of a cable between switches to the last
// write of a forwarding table, and to the Snapshot that shows it.
func BenchmarkRepair(b *testing.B) {
	const cuts = 21
	design, fabric, run := simulated(b, "ft3-8k")
	manager, stop := run()
	defer stop()
	var trunks []*topology.Port
	for a, z := range design.Links() {
		if a.Node.IsSwitch() && z.Node.IsSwitch() {
			trunks = append(trunks, a)
		}
	}
	var written atomic.Pointer[time.Time]
	written.Store(new(time.Time))
	fabric.OnSet(func(set testfabric.Packet) {
		if set.AttributeID == mad.AttrLinearForwardingTable {
			written.Store(new(time.Now()))
		}
	})
	unchanged := func(*partition.Policy) error { return nil }
	await := func(cable *topology.Port, cabled bool) {
		_, err := manager.Await(b.Context(), func(s *sm.Snapshot) bool {
			return s.Up() && (s.Fabric().Node(cable.Node.GUID()).Port(cable.Number).Peer != nil) == cabled
		})
		require.NoError(b, err)
	}
	for b.Loop() {
		var times, untilUp []time.Duration
		var packets uint64
		for i := range cuts {
			require.NoError(b, manager.UpdatePartitions(b.Context(), unchanged)) // waits for any pass that is due
			runtime.GC()
			cable := trunks[i*len(trunks)/cuts]
			sent, began := manager.Stats().Packets, time.Now()
			fabric.Cut(cable)
			await(cable, false)
			untilUp, packets = append(untilUp, time.Since(began)), packets+manager.Stats().Packets-sent
			require.True(b, written.Load().After(began), "the cable carried no route")
			times = append(times, written.Load().Sub(began))
			fabric.Restore(cable)
			await(cable, true)
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[cuts/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[cuts-1].Seconds()*1000, "worst-ms")
		slices.Sort(untilUp)
		b.ReportMetric(untilUp[cuts/2].Seconds()*1000, "up-median-ms")
		b.ReportMetric(float64(packets)/cuts, "SMPs")
	}
}
