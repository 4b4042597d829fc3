//go:build interop && unix

package bench_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

const longestOutage = 5 * time.Minute

var openSMFailovers = flag.Int("failover.opensm", 1, "how many failovers of OpenSM to time, up to 10")

// BenchmarkFailover ends the master of a pair on stock ibsim, ten times over. After SIGKILL it times
// how long it is until all hosts have the new SM LID and get paths. After SIGTERM it reports the
// longest time for which one of four hosts had no answer. Changes counts LIDs, P_Key tables and routes.
func BenchmarkFailover(b *testing.B) {
	for _, c := range []struct {
		fabric string
		hosts  int
		signal syscall.Signal
	}{{"ft2-1k", 1024, syscall.SIGKILL}, {"ft2-1k", 1024, syscall.SIGTERM}, {"ft3-8k", 8192, syscall.SIGKILL}} {
		for _, kind := range []struct {
			name string
			interop.Contender
			runs int
		}{
			{"refsm", interop.Contender{}, 10},
			{"opensm", interop.Contender{OpenSM: true}, *openSMFailovers},
			{"opensm-tuned", interop.Contender{OpenSM: true, Config: []string{"sminfo_polling_timeout 100", "polling_retry_number 1"}}, *openSMFailovers},
		} {
			b.Run(fmt.Sprintf("%s/%v/%s", c.fabric, c.signal, kind.name), func(b *testing.B) {
				for b.Loop() {
					failOver(b, c.fabric, c.hosts, c.signal, kind.Contender, kind.runs)
				}
			})
		}
	}
}

func failOver(b *testing.B, fabric string, hosts int, signal syscall.Signal, kind interop.Contender, runs int) {
	sim, ctx := interop.StartIBSim(b, interop.Fabricgen(b, fabric)), b.Context()
	var nodes []string
	var conns []*umad.Conn
	for _, host := range []int{0, hosts - 1, hosts / 3, hosts * 2 / 3} {
		nodes = append(nodes, fmt.Sprintf("node%05d mlx5_0", host))
		conns = append(conns, sim.Dial(nodes[len(nodes)-1]))
	}
	start := func(run int) *interop.Manager {
		kind.Node, kind.Priority, kind.Limit = nodes[run%2], 15-run, 5*time.Minute
		return sim.StartManager(kind)
	}
	master := start(0)
	master.AwaitUp()
	var times []time.Duration
	changes := 0
	for run := range runs {
		standby := start(run + 1)
		standby.AwaitStandby()
		before, err := interop.ReadSubnet(ctx, conns[2])
		require.NoError(b, err)
		time.Sleep(time.Second + time.Duration(run)*613*time.Millisecond) // to meet the standby in each phase of its work
		require.NotRegexp(b, "now master|MASTER state", standby.Log(), "a false takeover")

		took, successor, err := timeOutage(b, conns, func() { master.Signal(signal) }, signal == syscall.SIGKILL)
		if kind.OpenSM && errors.Is(err, context.DeadlineExceeded) {
			b.Skipf("hosts had no answer from OpenSM for %v", longestOutage)
		}
		require.NoError(b, err)
		// Frozen, the new master cannot make up for ports that it had not reached in that time.
		standby.Signal(syscall.SIGSTOP)
		masters, err := interop.Masters(ctx, conns[2])
		standby.Signal(syscall.SIGCONT)
		require.NoError(b, err)
		require.Equal(b, []mad.LID{successor}, slices.Collect(maps.Keys(masters)))

		master.Wait()
		standby.AwaitUp()
		after, err := interop.ReadSubnet(ctx, conns[2])
		require.NoError(b, err)
		master, times, changes = standby, append(times, took), changes+before.Changes(after)
	}
	b.ReportMetric(float64(interop.PeakMemory(b, master.PID()))/mebibyte, "successor-MiB")
	master.Kill()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((times[(runs-1)/2]+times[runs/2]).Seconds()/2, "median-s")
	b.ReportMetric(times[runs-1].Seconds(), "worst-s")
	b.ReportMetric(float64(changes), "changes")
	b.ReportMetric(float64(runs), "runs")
}

// timeOutage returns the time until all the hosts have a new master, or else the longest that one had no answer.
func timeOutage(b *testing.B, hosts []*umad.Conn, end func(), whole bool) (took time.Duration, successor mad.LID, err error) {
	ctx, cancel := context.WithTimeout(b.Context(), longestOutage)
	defer cancel()
	port, err := hosts[0].Info()
	require.NoError(b, err)
	var asking sync.WaitGroup
	masters, gaps, errs := make([]mad.LID, len(hosts)), make([]time.Duration, len(hosts)), make([]error, len(hosts))
	for i, host := range hosts {
		asking.Go(func() { masters[i], gaps[i], errs[i] = interop.AwaitAnswers(ctx, host, port.SMLID) })
	}
	ended := time.Now()
	end()
	asking.Wait()
	took = time.Since(ended)
	if !whole {
		took = slices.Max(gaps)
	}
	return took, masters[0], errors.Join(errs...)
}
