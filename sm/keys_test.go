package sm_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	firstMKey mad.Key = 0x5ec4e75ec4e701 + iota
	secondMKey
	thirdMKey
)

func keyed(store sm.Store, key mad.Key, protection uint8) sm.Config {
	return sm.Config{Store: store, Keys: sm.KeyConfig{M: key, Protection: protection}}
}

func (r *rig) requireMKey(key mad.Key, protection uint8) {
	r.t.Helper()
	for end := range r.design.EndPorts() {
		info := r.PortInfo(end)
		require.Equal(r.t, []uint64{uint64(key), uint64(protection)}, []uint64{uint64(info.MKey), uint64(info.MKeyProtectBits)}, end)
	}
	r.requireHealthy()
}

func TestAnMKeyOutlivesRestartsAndChanges(t *testing.T) {
	for protection := range uint8(4) {
		t.Run(fmt.Sprint("level ", protection), func(t *testing.T) {
			simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
				store := new(sm.MemoryStore)
				m := r.bringUp(keyed(store, firstMKey, protection))
				r.requireMKey(firstMKey, protection)
				before := r.state()

				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				assert.Zero(t, r.Counts().Sets(), "a key that reads as hidden is not written again")

				m.crash()
				m = r.bringUp(keyed(store, firstMKey, protection))
				r.requireMKey(firstMKey, protection)

				require.NoError(t, m.Reload(t.Context(), keyed(store, secondMKey, protection)))
				r.requireMKey(secondMKey, protection)

				m.stop()
				m = r.bringUp(keyed(store, thirdMKey, protection))
				r.requireMKey(thirdMKey, protection)

				r.Reboot(r.hosts[5].Node)
				r.settle()
				r.requireMKey(thirdMKey, protection)

				m.stop()
				r.bringUp(keyed(store, 0, 0))
				r.requireMKey(0, 0)
				assert.Equal(t, before.LIDs, r.state().LIDs)
			})
		})
	}
}

func TestACrashDuringAKeyChangeLocksNobodyOut(t *testing.T) {
	for _, sets := range []int32{1, 2, 9, 18} {
		simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
			store := new(sm.MemoryStore)
			m := r.bringUp(keyed(store, firstMKey, 2))
			var sent atomic.Int32
			ctx, cut := context.WithCancel(t.Context())
			defer cut()
			r.SetFilter(func(p testfabric.Packet) bool {
				if p.Method == mad.MethodSet && p.AttributeID == mad.AttrPortInfo && sent.Add(1) > sets {
					cut()
				}
				return ctx.Err() != nil
			})
			require.ErrorIs(t, m.Reload(ctx, keyed(store, secondMKey, 2)), context.Canceled)
			m.crash()
			r.SetFilter(nil)

			// Neither key that the ports now have is in the configuration.
			r.bringUp(keyed(store, thirdMKey, 2))
			r.requireMKey(thirdMKey, 2)
		})
	}
}

func TestAKeyChangeSurvivesLoss(t *testing.T) {
	for seed := range uint64(3) {
		simulate(t, "ft2-16", testfabric.Options{Seed: seed}, func(t *testing.T, r *rig) {
			m := r.bringUp(keyed(nil, firstMKey, 2))
			r.SetFaults(testfabric.Faults{Loss: 0.1})
			if err := m.Reload(t.Context(), keyed(nil, secondMKey, 2)); err != nil {
				require.ErrorAs(t, err, new(*sm.DegradedError))
			}
			m.await((*sm.Snapshot).Up)
			r.requireMKey(secondMKey, 2)
		})
	}
}

func TestAHostThatMissedAKeyChangeIsNotLockedAway(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		store, absent := new(sm.MemoryStore), r.hosts[7]
		m := r.bringUp(keyed(store, firstMKey, 2))
		r.Cut(absent)
		r.settle()
		for range 12 { // reloads that change no key must not push the first out of the store
			require.NoError(t, m.Reload(t.Context(), keyed(store, secondMKey, 2)))
		}
		m.stop()
		m = r.bringUp(keyed(store, thirdMKey, 2))
		r.Restore(absent)
		time.Sleep(time.Minute)
		m.await((*sm.Snapshot).Up)
		r.requireMKey(thirdMKey, 2)
	})
}

func TestAnotherManagersKeyMustBeGiven(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(_ *testing.T, r *rig) {
		r.bringUp(keyed(nil, firstMKey, 2)).stop()
		config := keyed(nil, secondMKey, 2)
		m := r.start(r.hosts[0], config)
		time.Sleep(time.Minute)
		assert.False(r.t, m.Snapshot().Up())
		r.requireMKey(firstMKey, 2)
		m.crash()

		config.Keys.OldM = []mad.Key{firstMKey}
		r.bringUp(config)
		r.requireMKey(secondMKey, 2)
	})
}

func TestTheLeaseRunsOutOnlyWithoutAManager(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		var log strings.Builder
		config := keyed(nil, firstMKey, 2)
		config.Keys.Lease, config.Keys.SA = 3*time.Second, new(secondMKey)
		config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		m := r.bringUp(config)
		// A tool that has a key of the past asks the switch beside it.
		tool := smp.Options{Attempts: 1, MKeys: []mad.Key{thirdMKey}}.NewClient(r.Connect(t, r.hosts[9]))
		ask := func() error {
			_, err := tool.NodeInfo(t.Context(), smp.Directed(1))
			return err
		}
		for range 200 {
			require.ErrorIs(t, ask(), umad.ErrTimeout)
		}
		r.requireMKey(firstMKey, 2)
		traps := m.events(sm.EventTrap)
		assert.NotEmpty(t, traps)

		m.stop()
		require.Error(t, ask())
		time.Sleep(config.Keys.Lease + time.Second)
		assert.NoError(t, ask())

		told := strings.ToLower(fmt.Sprintf("%s %+v %#v %+v", log.String(), traps, config.Keys, m.Snapshot().Fabric().Local.Info))
		for _, key := range []mad.Key{firstMKey, secondMKey, thirdMKey} {
			assert.NotContains(t, told, fmt.Sprintf("%x", uint64(key)))
			assert.NotContains(t, told, fmt.Sprint(uint64(key)))
		}
	})
}
