//go:build interop && unix

package bench_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/smp"
)

// BenchmarkSMP keeps a client's window to stock ibsim full. The CPU time is the client's alone.
func BenchmarkSMP(b *testing.B) {
	client := smp.NewClient(interop.StartIBSim(b, interop.Fabricgen(b, "ft2-64")).Dial("node00000 mlx5_0"))
	ctx, leaf := b.Context(), smp.Directed(1)
	cpu := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	b.ResetTimer()
	before := cpu()
	require.NoError(b, client.Each(ctx, b.N, func(int) {
		if _, err := client.PortInfo(ctx, leaf, 1); err != nil {
			b.Error(err)
		}
	}))
	b.StopTimer()
	b.ReportMetric(float64(cpu()-before)/float64(b.N), "cpu-ns/op")
}
