package sm_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/store"
	"github.com/ibkit/ibkit/topology"
)

// successions holds the ways in which one master follows another. Each returns the first, and the function that replaces it.
var successions = map[string]func(*rig) (*manager, func() *manager){
	"a restart": func(r *rig) (*manager, func() *manager) {
		config := sm.Config{Store: new(store.Memory)}
		m := r.bringUp(config)
		return m, func() *manager { m.crash(); return r.bringUp(config) }
	},
	"a takeover with a shared Store": func(r *rig) (*manager, func() *manager) {
		config := sm.Config{Store: &store.Memory{Shared: true}}
		m, standby := r.startPair(config, config)
		return m, func() *manager { m.crash(); standby.await((*sm.Snapshot).Up); return standby }
	},
	"a takeover without one": func(r *rig) (*manager, func() *manager) {
		m, standby := r.startPair(sm.Config{}, sm.Config{})
		return m, func() *manager { m.crash(); standby.await((*sm.Snapshot).Up); return standby }
	},
}

func TestDrainsAndDisabledPortsOutliveTheirMaster(t *testing.T) {
	for name, begin := range successions {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
				first, succeed := begin(r)
				spine, cables := r.spines()[0], uplinksOf(r.hosts[20])
				flapping, disabled, undone := cables[len(cables)-1], cables[len(cables)-2], cables[len(cables)-3]
				r.flap(flapping)
				require.NoError(t, first.Drain(t.Context(), cableAt(undone), sm.DrainOptions{}))
				require.NoError(t, first.Drain(sm.WithActor(t.Context(), "alice"), wholeSwitch(spine), sm.DrainOptions{Reason: "fan", For: time.Hour}))
				assert.Contains(t, first.events(sm.EventDrained)[1].Message, `"alice"`)
				require.NoError(t, first.disable(disabled))
				before := first.drains()
				require.NoError(t, first.Undrain(t.Context(), cableAt(undone)))

				r.forbidTraffic(disabled)
				second := succeed()
				r.Reboot(disabled.Node)
				r.Reboot(spine)
				time.Sleep(15 * time.Second)
				assert.True(t, r.isDisabled(disabled))
				assert.False(t, r.usesSwitch(spine) || r.usesCable(flapping))
				assert.True(t, r.usesCable(undone))
				after := second.drains()
				require.Len(t, after, 2)
				assert.Equal(t, sm.DrainFlapping, after[0].Cause)
				assert.True(t, after[1].Since.Equal(before[2].Since) && after[1].Expires.Equal(before[2].Expires))
				after[1].Since, after[1].Expires = before[2].Since, before[2].Expires
				assert.Equal(t, before[2], after[1])

				r.OnSet(nil)
				require.NoError(t, second.enable(disabled))
				time.Sleep(6 * time.Minute)
				assert.Len(t, second.drains(), 1)
				assert.True(t, r.usesCable(flapping) && r.usesCable(disabled))
			})
		})
	}
}

func TestADrainIsInForceWithoutTheStoreAndOverwritesNothing(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		disk := &flakyStore{Store: new(store.Memory)}
		config := sm.Config{Store: disk}
		cables := []*topology.Port{uplinksOf(r.hosts[1])[0], uplinksOf(r.hosts[4])[0], uplinksOf(r.hosts[7])[0]}
		m := r.bringUp(config)
		disk.down.Store(true)
		require.ErrorIs(t, m.Drain(t.Context(), cableAt(cables[0]), sm.DrainOptions{}), sm.ErrStoreUnavailable)
		assert.False(t, r.usesCable(cables[0]))
		disk.down.Store(false)
		time.Sleep(2 * time.Second)
		m.crash()

		disk.down.Store(true)
		m = r.start(r.hosts[0], config)
		require.ErrorIs(t, m.Drain(t.Context(), cableAt(cables[1]), sm.DrainOptions{}), sm.ErrStoreUnavailable)
		disk.down.Store(false)
		time.Sleep(2 * time.Second)
		m.crash()

		m = r.bringUp(config)
		assert.Len(t, m.drains(), 2)
		for i, cable := range cables {
			assert.Equal(t, i == 2, r.usesCable(cable), i)
		}
	})
}

func TestHostsThatReturnUnderAnotherMasterGetTheirRoutes(t *testing.T) {
	for name, begin := range successions {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
				_, succeed := begin(r)
				time.Sleep(6 * time.Second) // a standby learns the LIDs by reading them
				before, away := r.state().LFTs, slices.Clone(r.hosts[1:len(r.hosts)-1])
				rand.New(rand.NewPCG(1, 2)).Shuffle(len(away), func(i, j int) { away[i], away[j] = away[j], away[i] })
				away = away[:40]
				for _, host := range away {
					r.Cut(host)
				}
				time.Sleep(40 * time.Second)
				succeed()
				for _, host := range away {
					r.Reboot(host.Node)
					r.Restore(host)
					time.Sleep(100 * time.Millisecond)
				}
				r.settle()
				assert.True(t, slices.EqualFunc(before, r.state().LFTs, slices.Equal))
				assert.True(t, r.Reaches(away[0], away[1], mad.DefaultPKey))
			})
		})
	}
}
