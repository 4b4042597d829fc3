package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/topology"
)

// BenchmarkOperator has 8,192 adapters, all of them in two exclusive tenants. Each request goes through the whole handler, and a move lasts until the ports hold it.
func BenchmarkOperator(b *testing.B) {
	for _, perHost := range []int{1, 8} {
		b.Run(fmt.Sprintf("hosts=%d/adapters=%d", 8192/perHost, perHost), func(b *testing.B) { benchmarkOperator(b, perHost) })
	}
}

func benchmarkOperator(b *testing.B, perHost int) {
	subnet := smtest.NewSubnet(b, topology.ThreeLevel{Radix: 32, Pods: 32})
	policy := &partition.Policy{Partitions: []partition.Partition{{Key: 0x10, Exclusive: true}, {Key: 0x11, Exclusive: true}}}
	for i, port := range subnet.Hosts {
		subnet.Rename(port.Node, fmt.Sprintf("gpu%04d mlx5_%d", i/perHost, i%perHost))
		tenant := &policy.Partitions[i/4096]
		tenant.Members = append(tenant.Members, partition.Member{GUID: port.GUID, Membership: partition.Full})
	}
	manager := subnet.Start(b, 0, sm.Config{Partitions: policy}).Until((*sm.Snapshot).Up)
	handler := api.NewHandler(manager.Manager, api.Options{Token: token})
	ask := func(b *testing.B, method, path, body string) {
		request, recorder := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		request.RemoteAddr = "127.0.0.1:1"
		request.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(recorder, request)
		if recorder.Code != http.StatusOK {
			b.Fatal(recorder.Body)
		}
	}
	ask(b, http.MethodGet, "/v1/hosts/gpu0700", "")
	for _, read := range [][2]string{
		{"host", "/v1/hosts/gpu0700"}, {"port", "/v1/nodes/" + subnet.Hosts[5000].GUID.String()},
		{"degraded", "/v1/hosts?state=degraded"}, {"tenant", "/v1/hosts?partition=0x11"},
	} {
		b.Run(read[0], func(b *testing.B) {
			for b.Loop() {
				ask(b, http.MethodGet, read[1], "")
			}
		})
	}
	var names []string
	for host := range 32 {
		names = append(names, fmt.Sprintf(`"gpu%04d"`, 10+host))
	}
	from, to, hosts := mad.PKey(0x10), mad.PKey(0x11), strings.Join(names, ",")
	b.Run("move", func(b *testing.B) {
		for b.Loop() {
			ask(b, http.MethodPost, "/v1/batch", fmt.Sprintf(`{"edits":[{"key":"%v","remove":{"hosts":[%s]}},{"key":"%v","add":{"hosts":[%[2]s],"membership":"full"}}]}`, from, hosts, to))
			from, to = to, from
		}
		require.Contains(b, subnet.PKeys(subnet.Hosts[10*perHost]), from.Full())
	})
}
