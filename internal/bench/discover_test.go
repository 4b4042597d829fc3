//go:build interop

package bench_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// BenchmarkDiscovery walks ft3-8k on stock ibsim, beside ibnetdiscover as it comes and with eight SMPs
// in flight. ibsim has one thread, so the CPU time that it spends on our SMPs is the least that the walk could take.
func BenchmarkDiscovery(b *testing.B) {
	const nodes = 8192 + 640
	sim := interop.StartIBSim(b, interop.Fabricgen(b, "ft3-8k"))
	conn := sim.Dial("")
	theirs := func(flags ...string) time.Duration {
		result := sim.Run("", "ibnetdiscover", flags...)
		require.Equal(b, nodes, strings.Count(result.OK(), "\nvendid="))
		return result.Took
	}
	var ours, limit, plain, tuned time.Duration
	for b.Loop() {
		began, busy := time.Now(), sim.Process.CPUTime()
		fabric, err := topology.Discover(b.Context(), smp.NewClient(conn))
		ours, limit = ours+time.Since(began), limit+sim.Process.CPUTime()-busy
		require.NoError(b, err)
		require.Len(b, fabric.Nodes(), nodes)
		plain, tuned = plain+theirs(), tuned+theirs("-o", "8")
	}
	runs := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(conn.Sent())/runs, "SMPs")
	b.ReportMetric(ours.Seconds()/runs, "discover-s")
	b.ReportMetric(plain.Seconds()/runs, "ibnetdiscover-s")
	b.ReportMetric(tuned.Seconds()/runs, "ibnetdiscover-o8-s")
	b.ReportMetric(plain.Seconds()/ours.Seconds(), "speedup")
	b.ReportMetric(ours.Seconds()/limit.Seconds(), "x-ibsim-limit")
}
