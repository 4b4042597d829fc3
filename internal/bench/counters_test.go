//go:build interop

package bench_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// BenchmarkCounters reads every counter of every port of ft3-8k on stock ibsim. ibqueryerrors
// does less: by default it reads a switch's sum and skips the ports if that shows no error, and with
// --counters it reads each port's traffic alone. It also discovers, which a scan does not, so
// "speedup-with-discovery" adds ours. ibsim's CPU time is the least that the scan could take.
func BenchmarkCounters(b *testing.B) {
	sim := interop.StartIBSim(b, interop.Fabricgen(b, "ft3-8k"))
	sim.StartOpenSM(interop.OpenSM{Args: []string{"-s", "0", "-R", "ftree"}}).Await("SUBNET UP")
	conn := sim.Dial("")
	theirs := func(flags ...string) time.Duration {
		// Its exit status tells of errors above a threshold, so the summary is what shows that it ran.
		result := sim.Run("", "ibqueryerrors", flags...)
		require.Contains(b, result.Stdout[max(0, len(result.Stdout)-500):], "8832 nodes checked", "%v: status %d, %s", flags, result.Code, result.Stderr)
		return result.Took
	}
	var discovery, ours, limit, plain, everyPort time.Duration
	for b.Loop() {
		began := time.Now()
		fabric, err := topology.Discover(b.Context(), smp.NewClient(conn))
		require.NoError(b, err)
		discovery += time.Since(began)
		began, busy := time.Now(), sim.Process.CPUTime()
		scan, err := counters.NewClient(conn).Scan(b.Context(), fabric)
		ours, limit = ours+time.Since(began), limit+sim.Process.CPUTime()-busy
		require.NoError(b, err)
		require.Empty(b, slices.Collect(scan.Failed()))
		require.Len(b, scan.Samples, 8192+640*65)
		plain, everyPort = plain+theirs(), everyPort+theirs("--counters")
	}
	runs := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()/runs, "scan-s")
	b.ReportMetric(plain.Seconds()/runs, "ibqueryerrors-s")
	b.ReportMetric(everyPort.Seconds()/runs, "ibqueryerrors-counters-s")
	b.ReportMetric(plain.Seconds()/ours.Seconds(), "speedup")
	b.ReportMetric(plain.Seconds()/(discovery+ours).Seconds(), "speedup-with-discovery")
	b.ReportMetric(everyPort.Seconds()/ours.Seconds(), "speedup-every-port")
	b.ReportMetric(ours.Seconds()/limit.Seconds(), "x-ibsim-limit")
}
