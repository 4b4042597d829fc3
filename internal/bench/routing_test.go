//go:build interop

package bench_test

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func medianSeconds(runs int, measure func() time.Duration) float64 {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = measure()
	}
	slices.Sort(times)
	return times[runs/2].Seconds()
}

// numberedFabric loads a fabric and gives it new LIDs, in the order of its nodes or at random.
func numberedFabric(b *testing.B, name string, shuffle bool) *topology.Fabric {
	fabric, err := topology.Load(name)
	require.NoError(b, err)
	ports := slices.Collect(fabric.EndPorts())
	if shuffle {
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
	}
	for i, port := range ports {
		port.Info.LID, port.Info.LMC = mad.LID(i+1), 0
	}
	return fabric
}

func saveFabric(b *testing.B, fabric *topology.Fabric) string {
	var text strings.Builder
	require.NoError(b, fabric.Write(&text, topology.FormatPlain))
	return interop.TempFile(b, "fabric.net", text.String())
}

// routingFabric returns the file of a fabric of directors, of the corpus, or of fabricgen.
func routingFabric(b *testing.B, name string) string {
	if design, ok := directorFabrics[name]; ok {
		fabric, err := design.build()
		require.NoError(b, err)
		return saveFabric(b, fabric)
	}
	if strings.HasSuffix(name, ".topo") {
		return interop.Corpus(b, "topology", name)
	}
	words := strings.Fields(name)
	return interop.Fabricgen(b, words[0], words[1:]...)
}

// freshRouting runs routeplan, and returns the time that it took to route and its peak memory in MiB.
func freshRouting(b *testing.B, routeplan, engine, fabric string) (time.Duration, float64) {
	result := interop.Run(b, "time", "-f", "%M", routeplan, "--json", "-R", engine, fabric)
	var grade struct {
		Engine      string
		Seconds     float64 `json:"route_seconds"`
		Unreachable int
	}
	require.NoError(b, json.Unmarshal([]byte(result.OK()), &grade))
	require.Equal(b, engine, grade.Engine)
	require.Zero(b, grade.Unreachable)
	kib, err := strconv.ParseFloat(strings.TrimSpace(result.Stderr), 64)
	require.NoError(b, err)
	return time.Duration(grade.Seconds * float64(time.Second)), kib / 1024
}

// warmRouting returns the median time that a running manager takes to route, and the tables.
func warmRouting(b *testing.B, engine routing.Engine, request routing.Request) (seconds float64, tables *routing.Tables) {
	request.Scratch = new(routing.Scratch)
	return medianSeconds(15, func() time.Duration {
		began := time.Now()
		result, err := engine.Route(b.Context(), &request)
		require.NoError(b, err)
		tables = result.Tables()
		return time.Since(began)
	}), tables
}

func verifySeconds(b *testing.B, tables *routing.Tables) float64 {
	// A copy, since an engine's own tables remember their verdict.
	held := routing.NewTables(tables.Fabric())
	for node := range tables.Fabric().Switches() {
		copy(held.Row(node), tables.Row(node))
	}
	return medianSeconds(5, func() time.Duration {
		began := time.Now()
		report, err := routing.Verify(b.Context(), held, routing.VerifyOptions{})
		require.NoError(b, err)
		require.Zero(b, report.Unreachable)
		return time.Since(began)
	})
}

// BenchmarkRouting times the route computation beside OpenSM's, which has no hint files. Ours is the
// median of five fresh processes, and of fifteen runs in a warm one, with LIDs in order and shuffled.
func BenchmarkRouting(b *testing.B) {
	routeplan := interop.Build(b, "routeplan")
	for _, c := range []struct{ engine, fabric string }{
		{"ftree", "ft3-11k"}, {"ftree", "ft3-8k"}, {"ftree", "ft3-8k --cut 1"}, {"ftree", "selene-compute.topo"}, {"minhop", "ft3-8k"},
		{"ftree", "directors-24"}, {"ftree", "directors-36"},
	} {
		b.Run(c.engine+"/"+c.fabric, func(b *testing.B) {
			file := routingFabric(b, c.fabric)
			out := interop.Start(b, interop.Command{
				Name: interop.Tool(b, "opensm-time"), Args: []string{file, c.engine}, Env: []string{"ROUTE_ONLY=1"}, Limit: 10 * time.Minute,
			}).Wait().OK()
			match := regexp.MustCompile(`route_s=(\S+)`).FindStringSubmatch(out)
			require.NotNil(b, match, out)
			theirs, err := strconv.ParseFloat(match[1], 64)
			require.NoError(b, err)
			chain, err := sm.Engines(sm.EngineOptions{Names: []string{c.engine}})
			require.NoError(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(theirs, "opensm-s")
			for label, shuffle := range map[string]bool{"": false, "-shuffled": true} {
				fabric := numberedFabric(b, file, shuffle)
				numbered := saveFabric(b, fabric)
				fresh := medianSeconds(5, func() time.Duration {
					took, _ := freshRouting(b, routeplan, c.engine, numbered)
					return took
				})
				warm, tables := warmRouting(b, chain[0], routing.Request{Fabric: fabric})
				b.ReportMetric(1000*fresh, "fresh"+label+"-ms")
				b.ReportMetric(theirs/fresh, "fresh"+label+"-speedup")
				b.ReportMetric(1000*warm, "warm"+label+"-ms")
				b.ReportMetric(theirs/warm, "warm"+label+"-speedup")
				b.ReportMetric(verifySeconds(b, tables)/warm, "verify"+label+"-x-routing")
			}
		})
	}
}

// BenchmarkLargestRouting routes ft3-44k, beside a warm scalar loop that only permutes tables of its size.
func BenchmarkLargestRouting(b *testing.B) {
	const name = "ft3-44k"
	routeplan, peak := interop.Build(b, "routeplan"), 0.0
	fresh := medianSeconds(5, func() time.Duration {
		took, mib := freshRouting(b, routeplan, "ftree", name)
		peak = max(peak, mib)
		return took
	})
	fabric := numberedFabric(b, name, true)
	warm, tables := warmRouting(b, ftree.Engine{}, routing.Request{Fabric: fabric})

	order, permuted := make([]uint16, tables.TopLID()), routing.NewTables(fabric)
	for i, lid := range rand.New(rand.NewPCG(1, 2)).Perm(len(order)) {
		order[i] = uint16(lid)
	}
	limit := medianSeconds(5, func() time.Duration {
		began := time.Now()
		for node := range fabric.Switches() {
			permute(permuted.Row(node), tables.Row(node), order)
		}
		return time.Since(began)
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(1000*fresh, "fresh-ms")
	b.ReportMetric(1000*warm, "warm-shuffled-ms")
	b.ReportMetric(1000*limit, "permute-ms")
	b.ReportMetric(fresh/limit, "x-permute")
	b.ReportMetric(verifySeconds(b, tables)/warm, "verify-x-routing")
}

//go:noinline
func permute(to, from []byte, order []uint16) {
	to = to[:len(order)]
	for i, lid := range order {
		to[i] = from[lid]
	}
}
