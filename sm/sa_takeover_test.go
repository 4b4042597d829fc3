package sm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func upAsMaster(s *sm.Snapshot) bool { return s.Role() == mad.SMMaster && s.Up() }

func TestRegistrationsCarryOver(t *testing.T) {
	for name, end := range map[string]func(*manager){"crash": (*manager).crash, "stop": (*manager).stop} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
				ctx, store, host := t.Context(), &sm.MemoryStore{Shared: true}, r.hosts[5]
				first := r.bringUp(sm.Config{Priority: 9, Store: store})
				second := r.start(r.hosts[15], sm.Config{Store: store})
				second.await((*sm.Snapshot).Warm)
				groups := []*audience{r.gather(defaultBroadcast, r.hosts[1:]...), r.gather(mad.GID{0xff, 0x12, 15: 1}, r.hosts[2], r.hosts[9])}
				// These requests are made once, so only the Store can tell the successor.
				client := r.saClient(host)
				_, err := client.SetService(ctx, mad.ServiceRecord{ID: 7})
				require.NoError(t, err)
				alias, err := client.SetAlias(ctx, r.LID(host), 1, 0)
				require.NoError(t, err)
				_, err = client.Do(ctx, sa.Request{Method: mad.MethodSet, Attribute: &mad.InformInfo{
					LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Subscribe: 1, Type: mad.AnyNoticeType, Trap: mad.TrapGroupCreated, Producer: mad.AnyProducer,
				}})
				require.NoError(t, err)
				r.settle()
				before, _ := first.Groups()
				asked := r.Reregistrations(host)
				r.ResetCounts()

				end(first)
				second.await(upAsMaster)
				time.Sleep(time.Minute)
				after, _ := second.Groups()
				assert.Equal(t, before, after)
				assert.Zero(t, r.Counts().Sets(mad.AttrMulticastForwardingTable, mad.AttrGUIDInfo))
				assert.Equal(t, asked+1, r.Reregistrations(host))
				assert.Equal(t, alias, r.GUIDs(host)[1])
				_, err = client.Service(ctx, sa.ServiceQuery{ID: new(mad.ServiceID(7))})
				assert.NoError(t, err)
				groups[1].join(r.hosts[12], mad.JoinFull)
				groups = append(groups, r.gather(mad.GID{0xff, 0x12, 15: 2}, r.hosts[3], r.hosts[14]))
				r.settle()
				assert.NotZero(t, r.Counts().From(second.port).Sum(mad.ClassSA, mad.MethodReport))
				for _, g := range groups {
					g.requireDelivery()
				}
			})
		})
	}
}

func TestMulticastFlowsUntilHostsRegisterAgain(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFilter(isCopying)
		first, second := r.bringUp(sm.Config{Priority: 9}), r.start(r.hosts[15], sm.Config{})
		second.await((*sm.Snapshot).Warm)
		old := r.gather(defaultBroadcast, r.hosts[1:]...)
		r.settle()
		asked := r.Reregistrations(r.hosts[5])
		first.crash()
		second.await(upAsMaster)
		r.settle()
		assert.Greater(t, r.Reregistrations(r.hosts[5]), asked)
		old.requireDelivery()
		renewed := r.gather(defaultBroadcast, r.hosts[3:]...)
		time.Sleep(time.Minute)
		renewed.requireDelivery()
		assert.NotContains(t, r.Multicast(r.hosts[3], old.mlid, mad.DefaultPKey), r.hosts[1])
	})
}

func TestMergeResolvesMLIDClashes(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		store, far := &sm.MemoryStore{Shared: true}, r.hosts[15]
		first := r.bringUp(sm.Config{Priority: 9, Store: store})
		farStore := &flakyStore{Store: store}
		second := r.start(far, sm.Config{Store: farStore})
		second.await((*sm.Snapshot).Warm)
		uplinks := slices.DeleteFunc(r.trunks(), func(p *topology.Port) bool { return p.Node != far.Peer.Node && p.Peer.Node != far.Peer.Node })
		for _, port := range uplinks {
			r.Cut(port)
		}
		second.await(upAsMaster)
		time.Sleep(time.Minute)
		farStore.down.Store(true) // or it would learn of the other half's group in time
		large := r.gather(mad.GID{0xff, 0x12, 15: 1}, r.hosts[1:5]...)
		small := r.gather(mad.GID{0xff, 0x12, 15: 2}, r.hosts[13:15]...)
		require.Equal(t, large.mlid, small.mlid)
		farStore.down.Store(false)
		time.Sleep(10 * time.Second)
		askedLarge, askedSmall := r.Reregistrations(r.hosts[1]), r.Reregistrations(r.hosts[13])

		for _, port := range uplinks {
			r.Restore(port)
		}
		second.await(func(s *sm.Snapshot) bool { return s.Role() == mad.SMStandby })
		first.await(upAsMaster)
		time.Sleep(time.Minute)
		assert.Equal(t, askedLarge, r.Reregistrations(r.hosts[1]))
		assert.Greater(t, r.Reregistrations(r.hosts[13]), askedSmall)
		small = r.gather(small.mgid, r.hosts[13:15]...)
		assert.NotEqual(t, large.mlid, small.mlid)
		r.settle()
		large.requireDelivery()
		small.requireDelivery()
	})
}
