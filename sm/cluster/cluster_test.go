//go:build interop

package cluster_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
)

func storeAt(t *testing.T, etcd *clientv3.Client, prefix string) sm.Store {
	store, err := etcdstore.New(etcd, etcdstore.Options{Prefix: prefix, Timeout: time.Minute})
	require.NoError(t, err)
	return store
}

func clientOf(t *testing.T, m *smtest.Manager, options api.Options) *smtest.Client {
	options.LocalChanges = true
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
			client.Insist(fmt.Sprintf("PUT /v1/partitions/0x%d%d", i+1, n), `{"members":[{"port":"ALL_CAS","membership":"full"}]}`)
		}
	}
	client.Do("GET /metrics", "").Is(http.StatusOK, `ibkit_sm_partitions{subnet="a"} 2`, `ibkit_sm_partitions{subnet="a/b"} 3`)
	for i, subnet := range subnets {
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
	client.Insist("PUT /v1/partitions/0x10", "{}")
	var clients sync.WaitGroup
	for n := range 100 {
		clients.Go(func() {
			for k := range 3 {
				client.Insist(fmt.Sprintf("PUT /v1/partitions/0x10/members/0x%x", 1+3*n+k), "{}")
			}
		})
	}
	clients.Wait()
	first.Crash()
	second := subnet.Start(t, 9, sm.Config{Store: storeAt(t, etcd, "")}).Until((*sm.Snapshot).Up)
	require.Len(t, second.Snapshot().Partitions().Partition(0x10).Members, 300)
}

func TestRestoredEtcdBringsNoTenantBack(t *testing.T) {
	cluster, subnet := etcdtest.Start(t, 1, nil), smtest.NewSubnet(t, smtest.Small)
	etcd := cluster.Client()
	first := subnet.Start(t, 0, sm.Config{Store: storeAt(t, etcd, "")})
	client := clientOf(t, first, api.Options{})
	client.Insist("PUT /v1/partitions/0x10", `{"members":[{"port":"ALL_CAS","membership":"full"}]}`)
	restore := cluster.Backup()
	client.Insist("DELETE /v1/partitions/0x10/members/ALL_CAS", "")
	reader := sm.Config{Store: storeAt(t, etcd, "")}
	want, err := sm.ReadPolicy(t.Context(), reader, 0)
	require.NoError(t, err)
	restore()
	require.Eventually(t, func() bool {
		got, err := sm.ReadPolicy(t.Context(), reader, 0)
		return err == nil && got.Revision() >= want.Revision()
	}, time.Minute, 10*time.Millisecond)
	first.Crash()
	subnet.Start(t, 9, sm.Config{Store: storeAt(t, etcd, "")}).Until((*sm.Snapshot).Up)
	require.False(t, subnet.Reaches(subnet.Hosts[1], subnet.Hosts[2], 0x10))
}
