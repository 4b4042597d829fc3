package sm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func forgetful(_ *topology.Node, device *testfabric.Device) { device.Forgetful = true }

func TestSecondPassSendsNoSet(t *testing.T) {
	for name, options := range map[string]testfabric.Options{
		"strict devices":             {},
		"devices that ignore fields": {Device: forgetful},
		"enhanced port 0":            {Device: func(_ *topology.Node, d *testfabric.Device) { d.EnhancedPort0 = true }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-64", options, func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{})
				r.requireHealthy()
				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				time.Sleep(16 * time.Minute) // light sweeps and a full one
				assert.NotZero(t, r.Counts().Gets())
				assert.Zero(t, r.Counts().Sets(), r.Counts())
			})
		})
	}
}

func TestBringUpWithLoss(t *testing.T) {
	for seed := range uint64(5) {
		simulate(t, "ft2-64", testfabric.Options{Seed: seed}, func(_ *testing.T, r *rig) {
			r.SetFaults(testfabric.Faults{Loss: 0.05, Duplication: 0.01, Latency: 10 * time.Microsecond, Jitter: 50 * time.Microsecond})
			r.start(r.hosts[0], sm.Config{}).await((*sm.Snapshot).Up)
			r.requireHealthy()
		})
	}
}

func TestTakeover(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		first := r.bringUp(sm.Config{Priority: 2})
		second := r.start(r.hosts[40], sm.Config{Priority: 1})
		second.await((*sm.Snapshot).Warm)
		r.settle()
		before, killed := r.state(), time.Now()
		first.crash()
		second.await((*sm.Snapshot).Up)
		assert.Less(t, time.Since(killed), 500*time.Millisecond)
		assert.Equal(t, before, r.state())
	})
}
