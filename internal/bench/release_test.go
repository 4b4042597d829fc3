//go:build interop && unix

package bench_test

import (
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ibkit/ibkit/internal/interop"
)

var earlierRefsm = flag.String("earlier", "", "the refsm of an earlier release, for BenchmarkBesideEarlier")

// BenchmarkBesideEarlier runs this refsm and an earlier one on ft3-8k in stock ibsim. Their bring-ups take
// turns, so that both meet the same noise, and each figure is the median of five.
func BenchmarkBesideEarlier(b *testing.B) {
	if *earlierRefsm == "" {
		b.Skip("give -earlier")
	}
	const runs = 5
	names, programs := []string{"now", "earlier"}, []string{interop.Build(b, "refsm"), *earlierRefsm}
	b.Run("bring-up", func(b *testing.B) {
		file := interop.Fabricgen(b, "ft3-8k")
		for b.Loop() {
			figures := map[string][]float64{}
			for run := range runs * len(programs) {
				name, sim := names[run%2], interop.StartIBSim(b, file)
				began := time.Now()
				manager := sim.Start("", programs[run%2], "--ibsim")
				manager.Limit(10 * time.Minute).Await("SUBNET UP")
				for unit, figure := range map[string]float64{
					"-s": time.Since(began).Seconds(), "-cpu-s": manager.CPUTime().Seconds(), "-ibsim-cpu-s": sim.Process.CPUTime().Seconds(),
					"-MiB": float64(interop.PeakMemory(b, manager.PID())) / mebibyte,
				} {
					figures[name+unit] = append(figures[name+unit], figure)
				}
				manager.Kill()
				sim.Process.Kill()
			}
			b.ReportMetric(0, "ns/op")
			for unit, all := range figures {
				b.ReportMetric(slices.Sorted(slices.Values(all))[runs/2], unit)
			}
		}
	})
	for i, program := range programs {
		b.Run("failover/"+names[i], func(b *testing.B) {
			for b.Loop() {
				failOver(b, "ft3-8k", 8192, syscall.SIGKILL, interop.Contender{Program: program}, runs)
			}
		})
	}
}
