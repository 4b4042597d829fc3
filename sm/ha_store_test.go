package sm_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

var someGroup = mad.GID{0xff, 0x12, 15: 1}

func TestSharedStoreCarriesPolicyAndAbsentLIDs(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		store, absent := &sm.MemoryStore{Shared: true}, r.hosts[2]
		first := r.bringUp(sm.Config{Priority: 9, Store: store, Partitions: together(r.hosts[1:4]...)})
		lid := r.LID(absent)
		r.PowerOff(absent.Node)
		second := r.start(r.hosts[11], sm.Config{Store: store})
		r.settle()
		require.NoError(t, first.UpdatePartitions(t.Context(), expel(absent)))
		r.forbidKey(absent)
		first.crash()
		second.await((*sm.Snapshot).Up)
		r.Reboot(absent.Node)
		r.Reboot(r.hosts[1].Node)
		r.settle()
		r.requireHealthy()
		assert.Equal(t, lid, r.LID(absent))
		assert.True(t, r.Reaches(r.hosts[1], r.hosts[3], sharedKey))
	})
}

func TestPairWithSeparateStoresSharesItsState(t *testing.T) {
	for name, hasFile := range map[string]bool{"an old file": true, "no file": false} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{NoRMPP: true}, func(t *testing.T, r *rig) {
				config, other, absent := sm.Config{Partitions: together(r.hosts[1:4]...)}, sm.Config{}, r.hosts[2]
				if hasFile {
					other = config
				}
				first := r.bringUp(r.withStandby(sm.Config{Priority: 9, Partitions: config.Partitions}))
				lid := r.LID(absent)
				r.PowerOff(absent.Node)
				second := r.start(r.hosts[11], other)
				r.settle()
				r.gather(someGroup, r.hosts[5])
				groups, _ := first.Groups()
				require.NoError(t, first.UpdatePartitions(t.Context(), expel(absent)))
				r.forbidKey(absent)
				first.crash()
				assert.False(t, second.await((*sm.Snapshot).Up).Policy().Held())
				r.Reboot(absent.Node)
				r.Reboot(r.hosts[1].Node)
				r.settle()
				r.requireHealthy()
				assert.Equal(t, lid, r.LID(absent))
				assert.True(t, r.Reaches(r.hosts[1], r.hosts[3], sharedKey))
				assert.False(t, r.Reaches(absent, r.hosts[3], mad.DefaultPKey))
				kept, _ := second.Groups()
				assert.Equal(t, groups, kept)
				assert.NoError(t, second.UpdatePartitions(t.Context(), expel(r.hosts[1])))
			})
		})
	}
}

func TestStoreTroubleDelaysNoTakeover(t *testing.T) {
	for name, set := range map[string]func(*flakyStore, bool){
		"down":    func(s *flakyStore, on bool) { s.down.Store(on) },
		"stalled": func(s *flakyStore, on bool) { s.stalled.Store(on) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				store := &flakyStore{Store: &sm.MemoryStore{Shared: true}}
				config := sm.Config{Store: store, Partitions: together(r.hosts[1:4]...)}
				first, second := r.startPair(config, config)
				require.NoError(t, first.UpdatePartitions(t.Context(), expel(r.hosts[2])))
				r.forbidKey(r.hosts[2])
				set(store, true)
				asked, longestGap := r.Reregistrations(r.hosts[5]), r.askOften()
				first.crash()
				second.await((*sm.Snapshot).Up)
				assert.Less(t, longestGap(), 300*time.Millisecond)
				assert.Greater(t, r.Reregistrations(r.hosts[5]), asked)
				r.gather(someGroup, r.hosts[11])
				r.Cut(r.trunks()[0])
				time.Sleep(200 * time.Millisecond)
				r.requireHealthy()
				assert.ErrorIs(t, second.UpdatePartitions(t.Context(), admit(r.hosts[4])), sm.ErrStoreUnavailable)
				assert.False(t, r.isMember(r.hosts[4]))
				err := second.UpdatePartitions(t.Context(), expel(r.hosts[1]))
				assert.ErrorIs(t, err, sm.ErrStoreUnavailable)
				assert.ErrorAs(t, err, new(*sm.DegradedError))
				assert.False(t, r.isMember(r.hosts[1]), "a removal needs no Store")

				set(store, false)
				second.await(func(s *sm.Snapshot) bool {
					return !slices.ContainsFunc(s.Warnings(), func(p sm.Problem) bool { return errors.Is(p, sm.ErrStoreUnavailable) })
				})
				assert.NoError(t, second.UpdatePartitions(t.Context(), expel(r.hosts[1])))
				assert.False(t, r.isMember(r.hosts[4]))
			})
		})
	}
}

func TestJoinThatWasNotStoredIsAskedForAgain(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		shared, host := &sm.MemoryStore{Shared: true}, r.hosts[5]
		store := &flakyStore{Store: shared}
		first, second := r.startPair(sm.Config{Store: store}, sm.Config{Store: shared})
		store.down.Store(true)
		r.gather(someGroup, host)
		asked := r.Reregistrations(host)
		first.crash()
		second.await((*sm.Snapshot).Up)
		assert.Greater(t, r.Reregistrations(host), asked)
	})
}

func TestFencedMasterAcknowledgesOnlyWhatIsStored(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Store: &sm.MemoryStore{Shared: true}}
		first, second := r.startPair(config, config)
		_, err := config.Store.Acquire(t.Context())
		require.NoError(t, err)
		r.gather(someGroup, r.hosts[5])
		want, _ := first.Groups()
		first.crash()
		second.await((*sm.Snapshot).Up)
		got, _ := second.Groups()
		assert.Equal(t, want, got)
	})
}

func TestHostThatWasCutOffIsAskedToRegisterAgain(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config, away, present := sm.Config{Store: &sm.MemoryStore{Shared: true}}, r.hosts[4], r.hosts[7]
		first := r.bringUp(config)
		heal := r.isolate(away.Peer.Node)
		r.settle()
		askedAway, askedPresent := r.Reregistrations(away), r.Reregistrations(present)
		first.crash()
		heal()
		r.bringUp(config) // on the same LID, since a new one has every host asked
		assert.Greater(t, r.Reregistrations(away), askedAway)
		assert.Equal(t, askedPresent, r.Reregistrations(present))
	})
}
