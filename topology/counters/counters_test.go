package counters_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/umad"
)

// rig is ft2-16 brought up. All its nodes have one description.
type rig struct {
	*testfabric.Fabric
	t      *testing.T
	fabric *topology.Fabric
	conn   *umad.Conn
	port   *topology.Port // of a switch
}

const rigPorts = 16 + 8*9

func newRig(t *testing.T, caps uint16, extendedErrors bool) *rig {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	for _, node := range design.Nodes() {
		node.Description = "localhost"
	}
	sim := testfabric.New(design, testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) {
		d.PerformanceCaps, d.ExtendedErrors = caps, extendedErrors
	}})
	t.Cleanup(sim.Close)
	sim.Configure(design.Local)
	fabric := sim.Topology()
	return &rig{sim, t, fabric, sim.Connect(t, design.Local), fabric.Nodes()[5].Port(1).Peer}
}

func (r *rig) scan(options counters.Options, nodes ...*topology.Node) *counters.Scan {
	scan, err := options.NewClient(r.conn).Scan(r.t.Context(), r.fabric, nodes...)
	require.NoError(r.t, err)
	return scan
}

func TestEveryGenerationOfDevice(t *testing.T) {
	const latest = mad.PerfCapExtended | mad.PerfCapXmitWait | mad.PerfCapQP1Dropped
	for name, device := range map[string]struct {
		caps              uint16
		extendedErrors    bool
		counters, queries int
	}{
		"basic only": {0, false, 16, 1}, "no unicast and multicast": {mad.PerfCapExtendedNoIETF | mad.PerfCapXmitWait, false, 17, 2},
		"extended": {latest, false, 22, 2}, "extended errors": {latest, true, 22, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, device.caps, device.extendedErrors)
			planted := func(c counters.Counter) uint64 {
				if c < counters.XmitBytes {
					return uint64(c) + 1
				}
				return 4000 * uint64(c)
			}
			for c := range counters.All() {
				r.Count(r.port, c, planted(c))
			}
			scan := r.scan(counters.Options{})
			assert.Equal(t, 24+device.queries*rigPorts, r.Counts().Sum(mad.ClassPerformance, mad.MethodGet))
			require.Len(t, scan.Samples, rigPorts)
			for _, sample := range scan.Samples {
				require.Len(t, maps.Collect(sample.All()), device.counters, sample.Err)
				for c, value := range sample.All() {
					if sample.Port == r.port {
						assert.Equal(t, planted(c), value, c)
					} else {
						assert.Zero(t, value)
					}
				}
			}

			client := counters.NewClient(r.conn)
			require.NoError(t, client.Reset(t.Context(), r.port))
			sample, err := client.Read(t.Context(), r.port)
			require.NoError(t, err)
			assert.Zero(t, slices.Max(slices.Collect(maps.Values(maps.Collect(sample.All())))))
		})
	}
}

func TestSilentNodesSpoilOnlyTheirOwnSamples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mad.PerfCapExtended, false)
		r.Silence(r.port.Node)
		r.Silence(r.fabric.Nodes()[9])
		began := time.Now()
		failed := slices.Collect(r.scan(counters.Options{}).Failed())
		assert.Less(t, time.Since(began), time.Second)
		require.Len(t, failed, 1+9)
		for _, sample := range failed {
			assert.ErrorIs(t, sample.Err, umad.ErrTimeout)
			assert.Empty(t, maps.Collect(sample.All()))
		}

		began = time.Now()
		failed = slices.Collect(r.scan(counters.Options{Timeout: time.Hour, ScanTimeout: 3 * time.Second}).Failed())
		assert.Equal(t, 3*time.Second, time.Since(began))
		require.Len(t, failed, 1+9)
		assert.ErrorIs(t, failed[0].Err, context.DeadlineExceeded)

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		scan, err := counters.NewClient(r.conn).Scan(ctx, r.fabric)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NoError(t, scan.Sample(r.fabric.Local).Err)
	})
}

func TestASwitchThatFallsSilentIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0, false)
		r.SetFilter(func(p testfabric.Packet) bool { return p.AttributeID == mad.AttrPortCounters })
		assert.Len(t, slices.Collect(r.scan(counters.Options{}, r.port.Node).Failed()), 9)
		assert.Equal(t, 2*umad.DefaultAttempts, r.Counts().Sum(mad.ClassPerformance, mad.MethodGet, mad.AttrPortCounters))
	})
}

func TestLossCostsNoSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mad.PerfCapExtended, false)
		r.SetFaults(testfabric.Faults{Loss: 0.05, Duplication: 0.05, Jitter: time.Millisecond})
		var last [2]int
		scan := r.scan(counters.Options{Attempts: 8, Progress: func(done, total int) { last = [2]int{done, total} }})
		assert.Empty(t, slices.Collect(scan.Failed()))
		assert.Equal(t, [2]int{rigPorts, rigPorts}, last)
	})
}

func TestPortsWithoutAnAddressOfTheirOwn(t *testing.T) {
	r := newRig(t, 0, false)
	host := func(i int) *topology.Port { return r.fabric.Nodes()[i].Port(1) }
	host(1).Info.LID, host(2).Info.LID = 0, host(3).LID()
	scan := r.scan(counters.Options{}, host(1).Node, host(2).Node, host(4).Node)
	require.Len(t, scan.Samples, 3)
	assert.ErrorIs(t, scan.Sample(host(1)).Err, counters.ErrNoLID)
	assert.ErrorIs(t, scan.Sample(host(2)).Err, counters.ErrSharedLID)
	assert.NoError(t, scan.Sample(host(4)).Err)
	assert.Nil(t, scan.Sample(host(3)))
}

func TestRatesAcrossResetsAndSaturation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0, false)
		scan := r.scan(counters.Options{}, r.port.Node)
		after := func(event func()) counters.Change {
			before := scan
			event()
			time.Sleep(2 * time.Second)
			r.fabric = r.Topology() // as from a new discovery
			scan = r.scan(counters.Options{}, r.port.Node)
			return scan.Since(before)[r.port.Number]
		}
		check := func(change counters.Change, want uint64, quality counters.Quality) {
			t.Helper()
			increase, got := change.Increase(counters.XmitBytes)
			_, exact := change.Rate(counters.XmitBytes)
			assert.Equal(t, want, increase)
			assert.Equal(t, quality, got)
			assert.Equal(t, quality == counters.Exact, exact)
		}

		change := after(func() { r.Count(r.port, counters.XmitBytes, 5e9); r.Count(r.port, counters.SymbolErrors, 2) })
		check(change, 5e9, counters.Exact)
		sent, _, _ := change.Throughput()
		assert.InDelta(t, 20, sent.Gbps(), 1e-9)
		assert.Contains(t, change.String(), "port 2: sending 2.5 GB/s, receiving 0 B/s, symbol_errors +2")
		assert.Contains(t, change.After.String(), "port 2: sent 5 GB, received 0 B, symbol_errors 2")

		check(after(func() {
			require.NoError(t, counters.NewClient(r.conn).Reset(t.Context(), r.port))
			r.Count(r.port, counters.XmitBytes, 400)
		}), 400, counters.Reset)
		check(after(func() { r.Count(r.port, counters.XmitBytes, 1e12) }), 4*(1<<32-1)-400, counters.Saturated)
		change = after(func() { r.Count(r.port, counters.XmitBytes, 1e12) })
		check(change, 0, counters.Saturated)
		text, err := json.Marshal([]json.Marshaler{change, change.After})
		require.NoError(t, err)
		assert.Contains(t, string(text), `"inexact":{"xmit_bytes":"saturated"}`)
		assert.Contains(t, string(text), `"saturated":["xmit_bytes"]`)

		check(after(func() { r.Silence(r.port.Node) }), 0, counters.Unknown)
		change = after(func() { r.Revive(r.port.Node) })
		check(change, 0, counters.Unknown)
		assert.ErrorIs(t, change.Err(), umad.ErrTimeout)
	})
}

func FuzzParseCounter(f *testing.F) {
	f.Add("PortXmitData")
	f.Add("symbol_errors")
	f.Fuzz(func(t *testing.T, name string) {
		if counter, err := counters.ParseCounter(name); err == nil {
			again, err := counters.ParseCounter(counter.String())
			require.NoError(t, err)
			require.Equal(t, counter, again)
		}
	})
}
