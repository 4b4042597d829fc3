//go:build interop

package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func storeAt(t *testing.T, etcd *clientv3.Client, prefix string) sm.Store {
	store, err := etcdstore.New(etcd, etcdstore.Options{Prefix: prefix})
	require.NoError(t, err)
	return store
}

func clientOf(t *testing.T, m *smtest.Manager, options api.Options) *smtest.Client {
	return &smtest.Client{T: t, Description: smtest.Describe(t), URL: "http://localhost", Send: smtest.Direct(api.NewHandler(m.Manager, options), "127.0.0.1:1")}
}

// The subnets have the same GUIDs, and one's prefix starts with the other's.
func TestTwoSubnetsInOneProcess(t *testing.T) {
	etcd, registry := etcdtest.Start(t, 1, nil).Client(), prometheus.NewPedanticRegistry()
	names, subnets, managers := []string{"a", "a/b"}, []*smtest.Subnet{}, []*smtest.Manager{}
	var client *smtest.Client
	for i, name := range names {
		subnets = append(subnets, smtest.NewSubnet(t, smtest.Small))
		managers = append(managers, subnets[i].Start(t, 0, sm.Config{Store: storeAt(t, etcd, name)}).Until((*sm.Snapshot).Up))
		require.NoError(t, registry.Register(metrics.NewCollector(managers[i].Manager, name)))
	}
	for i := range names {
		client = clientOf(t, managers[i], api.Options{Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})})
		for n := range i + 1 {
			client.Do(fmt.Sprintf("PUT /v1/partitions/0x%d%d", i+1, n), `{"members":[{"port":"ALL_CAS","membership":"full"}]}`).Is(http.StatusCreated)
		}
	}
	client.Do("GET /metrics", "").Is(http.StatusOK, `ibkit_sm_partitions{subnet="a"} 2`, `ibkit_sm_partitions{subnet="a/b"} 3`)
	for i, subnet := range subnets {
		state, err := storeAt(t, etcd, names[i]).Load(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 1, state.Epoch)
		managers[i].Crash()
		policy := subnet.Start(t, 9, sm.Config{Store: storeAt(t, etcd, names[i])}).Until((*sm.Snapshot).Up).Snapshot().Partitions()
		for owner, key := range []mad.PKey{0x10, 0x20} {
			require.Equal(t, owner == i, policy.Partition(key) != nil)
			require.Equal(t, owner == i, subnet.Reaches(subnet.Hosts[1], subnet.Hosts[2], key))
		}
	}
}

func TestHundredClientsOnEtcd(t *testing.T) {
	etcd, subnet := etcdtest.Start(t, 1, nil).Client(), smtest.NewSubnet(t, smtest.Small)
	first := subnet.Start(t, 0, sm.Config{Store: storeAt(t, etcd, "")})
	client := clientOf(t, first, api.Options{})
	client.Do("PUT /v1/partitions/0x10", "{}").Is(http.StatusCreated)
	var clients sync.WaitGroup
	for n := range 100 {
		clients.Go(func() {
			for k := range 3 {
				response := client.Do(fmt.Sprintf("PUT /v1/partitions/0x10/members/0x%x", 1+3*n+k), "{}")
				assert.Equal(t, http.StatusOK, response.Status, response.Body)
			}
		})
	}
	clients.Wait()
	first.Crash()
	second := subnet.Start(t, 9, sm.Config{Store: storeAt(t, etcd, "")}).Until((*sm.Snapshot).Up)
	require.Len(t, second.Snapshot().Partitions().Partition(0x10).Members, 300)
}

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
					_, err := sa.Options{Attempts: 30}.NewClient(conn).Join(t.Context(), sa.JoinRequest{MGID: broadcast[key]})
					assert.NoError(t, err)
				}
				_ = conn.Close()
			}
		})
	}
	hosts.Wait()
	require.Eventually(t, func() bool { return manager.Stats().StoreLag == 0 }, smtest.Patience, 10*time.Millisecond)

	want, err := store.twin.Load(t.Context())
	require.NoError(t, err)
	got, err := storeAt(t, etcd, "").Load(t.Context())
	require.NoError(t, err)
	require.True(t, assert.ObjectsAreEqual(want.Values, got.Values))
	size := 0
	for _, value := range got.Values {
		size += len(value)
	}
	t.Logf("%d bytes in %d values", size, len(got.Values))
	require.Greater(t, size, 3<<19, "which is more than etcd takes in one request")
}
