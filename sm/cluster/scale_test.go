//go:build interop && !race

package cluster_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// twinStore keeps in memory too what it is given for etcd.
type twinStore struct {
	sm.Store
	twin sm.MemoryStore
}

func (s *twinStore) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	if err := s.Store.Commit(ctx, epoch, changes); err != nil {
		return err
	}
	epoch, _ = s.twin.Acquire(context.WithoutCancel(ctx))
	return s.twin.Commit(context.WithoutCancel(ctx), epoch, changes)
}

// A manager runs the whole fabric, whose switches are few and large since they add little state.
// Each host is named in two partitions, and joins the group of each.
func TestStateOf32768Hosts(t *testing.T) {
	etcd, subnet := etcdtest.Start(t, 1, nil).Client(), smtest.NewSubnet(t, topology.TwoLevel{Leaves: 136, Hosts: 241, Spines: 1})
	require.GreaterOrEqual(t, len(subnet.Hosts), 32768)
	policy, keysOf := partition.Default(), func(host int) []mad.PKey { return []mad.PKey{1, mad.PKey(2 + host/512)} }
	for key := range mad.PKey(66) {
		require.NoError(t, policy.Add(partition.Partition{Key: key + 1, IPoIB: true}))
	}
	for i, host := range subnet.Hosts {
		for _, key := range keysOf(i) {
			tenant := policy.Partition(key)
			tenant.Members = append(tenant.Members, partition.Member{GUID: host.GUID, Membership: partition.Full})
		}
	}
	store := &twinStore{Store: storeAt(t, etcd, "")}
	manager := subnet.Start(t, 0, sm.Config{Store: store, Partitions: policy}).Until((*sm.Snapshot).Up)
	groups, err := manager.Groups()
	require.NoError(t, err)
	broadcast := map[mad.PKey]mad.GID{}
	for _, group := range groups {
		broadcast[group.Record.PKey.Base()] = group.Record.MGID
	}
	var hosts sync.WaitGroup
	const atOnce = 2048
	for first := range atOnce {
		hosts.Go(func() {
			for i := first; i < len(subnet.Hosts) && !t.Failed(); i += atOnce {
				conn := umad.NewConn(subnet.Attach(subnet.Hosts[i]))
				for _, key := range keysOf(i) {
					_, err := sa.Options{Attempts: 300}.NewClient(conn).Join(t.Context(), sa.JoinRequest{MGID: broadcast[key]})
					assert.NoError(t, err)
				}
				_ = conn.Close()
			}
		})
	}
	hosts.Wait()

	var got sm.StoredState
	reader := storeAt(t, etcd, "")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Zero(c, manager.Stats().StoreLag)
		want, err := store.twin.Load(t.Context())
		require.NoError(c, err)
		got, err = reader.Load(t.Context())
		require.NoError(c, err)
		require.True(c, assert.ObjectsAreEqual(want.Values, got.Values))
	}, smtest.Patience, 10*time.Millisecond)
	size := 0
	for _, value := range got.Values {
		size += len(value)
	}
	t.Logf("%d bytes in %d values", size, len(got.Values))
	require.Greater(t, size, 3<<19, "which is more than etcd takes in one request")
}
