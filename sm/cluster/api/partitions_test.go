package api_test

import (
	"fmt"
	"net/http"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
)

const blue = "/v1/partitions/0x0010"

func (r *rig) talk(a, b int) bool { return r.Reaches(r.Hosts[a], r.Hosts[b], 0x10) }

func TestTenant(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		body := fmt.Sprintf("\ufeff"+`{"name":"blue","ipoib":true,"mtu":4096,"rate_gbps":100,"members":[{"port":%q,"membership":"full"},{"port":%q},{"port":"0x99"}]}`, r.guid(1), r.guid(2))
		created := r.Do("PUT "+blue, body).Is(http.StatusCreated, `"confirmed":true`, `"absent":["0x0000000000000099"]`)
		require.True(t, r.talk(1, 2), "the answer comes once the ports hold the change")
		require.False(t, r.talk(1, 3))
		r.Do("GET /v1/groups", "").Is(http.StatusOK, `"pkey":"0x8010","sl":0,"mtu":4096,"rate_gbps":100`)
		r.Do("GET /v1/partitions?limit=1", "").Is(http.StatusOK, `"name":"blue"`, `"member_count":3`, `"total":2`, `"next":"0x0010"`)

		read := r.Do("GET /v1/partitions/0x8010", "").Is(http.StatusOK)
		tag := read.Header.Get("ETag")
		require.Equal(t, created.Header.Get("ETag"), tag)
		require.Equal(t, tag, r.Do("PUT "+blue, read.Body, "If-Match: "+tag).Is(http.StatusOK).Header.Get("ETag"))

		r.Do("PUT "+blue+"/members/"+r.guid(3), "{}").Is(http.StatusOK)
		require.True(t, r.talk(1, 3))
		require.False(t, r.talk(2, 3), "a member is limited by default")
		r.Do("DELETE "+blue+"/members/"+r.guid(2), "").Is(http.StatusOK)
		r.Do("DELETE "+blue+"/members/"+r.guid(2), "").Is(http.StatusOK)
		require.False(t, r.talk(1, 2))
		require.Len(t, smtest.List[struct{}](r.Client, blue+"/members?limit=2"), 3)

		r.Do("PUT "+blue+"/members/ALL", "{}").Is(http.StatusOK)
		r.Do("DELETE "+blue+"/members/"+r.guid(3), "").Is(http.StatusConflict, "cannot leave")
		r.Do("DELETE "+blue+"/members/ALL", "").Is(http.StatusOK)
		require.False(t, r.talk(1, 4))

		r.Do("DELETE "+blue, "", "If-Match: *").Is(http.StatusOK)
		require.NotContains(t, r.PKeys(r.Hosts[1]), mad.PKey(0x8010))
	})
}

func TestConditions(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Do("PUT "+blue, "{}", "If-Match: *").Is(http.StatusPreconditionFailed)
		stale := "If-Match: " + r.Do("PUT "+blue, "{}", "If-None-Match: *").Is(http.StatusCreated).Header.Get("ETag")
		r.Do("PUT "+blue, "{}", "If-None-Match: *").Is(http.StatusPreconditionFailed)
		r.Do("PUT "+blue, "{}").Is(http.StatusOK)
		tag := r.Do("PUT "+blue+"/members/0x7", "{}", stale).Is(http.StatusOK).Header.Get("ETag")
		for _, route := range []string{"PUT " + blue, "DELETE " + blue} {
			r.Do(route, "{}").Is(http.StatusPreconditionRequired)
			for _, path := range []string{"", "/members/0x7"} {
				r.Do(route+path, "{}", stale).Is(http.StatusPreconditionFailed)
				r.Do(route+path, "{}", "If-Match: ").Is(http.StatusPreconditionFailed)
			}
		}
		require.Equal(t, tag, r.Do("GET "+blue, "").Header.Get("ETag"))
		r.Do("DELETE "+blue, "", stale+", "+tag).Is(http.StatusOK)
	})
}

// Half of the clients count in the name by reading and writing back, and half add a member each.
func TestHundredClientsLoseNoUpdate(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Do("PUT "+blue, `{"name":"n0"}`).Is(http.StatusCreated)
		var clients sync.WaitGroup
		for n := range 50 {
			clients.Go(func() {
				assert.Equal(t, http.StatusOK, r.Do(fmt.Sprintf("PUT %s/members/0x%x", blue, n+1), "{}").Status)
			})
			clients.Go(func() {
				for status := 0; status != http.StatusOK; {
					read := r.Do("GET "+blue, "")
					runtime.Gosched()
					count := counter.FindStringSubmatch(read.Body)[1]
					next, _ := strconv.Atoi(count)
					status = r.Do("PUT "+blue, counter.ReplaceAllString(read.Body, fmt.Sprintf(`"n%d"`, next+1)), "If-Match: "+read.Header.Get("ETag")).Status
					if !assert.Contains(t, []int{http.StatusOK, http.StatusPreconditionFailed}, status) {
						return
					}
				}
			})
		}
		clients.Wait()
		r.Do("GET /v1/partitions", "").Is(http.StatusOK, `"name":"n50"`, `"member_count":50`)
	})
}

var counter = regexp.MustCompile(`"n(\d+)"`)

func TestChangeThatAPortDoesNotTake(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.SetFilter(func(p testfabric.Packet) bool { return p.To == r.Hosts[2] && p.Method == mad.MethodSet })
		body := fmt.Sprintf(`{"members":[{"port":%q,"membership":"full"},{"port":%q}]}`, r.guid(1), r.guid(2))
		r.Do("PUT "+blue, body).Is(http.StatusAccepted, `"confirmed":false`, r.Hosts[2].Node.GUID().String())
		r.SetFilter(nil)
		time.Sleep(time.Minute)
		require.True(t, r.talk(1, 2))
		r.Do("PUT "+blue, body).Is(http.StatusOK, `"confirmed":true`)
	})
}

func TestStoreFaults(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.store.down.Store(true)
		refused := r.Do("PUT "+blue, "{}").Is(http.StatusServiceUnavailable, "store-unavailable", "no member answers")
		require.Empty(t, refused.Header.Get("ETag"))
		r.Do("GET "+blue, "").Is(http.StatusNotFound)
		r.Do("GET /v1/problems?kind=warning", "").Is(http.StatusOK, "no member answers")
		r.Do("GET /readyz", "").Is(http.StatusOK)

		r.store.down.Store(false)
		r.store.slow.Store(true)
		time.Sleep(10 * time.Second)
		r.serve(r.master, api.Options{Timeout: time.Second}).Do("PUT "+blue, "{}").Is(http.StatusGatewayTimeout, "within 1s")
		r.Do("PUT "+blue, "{}").Is(http.StatusOK, `"confirmed":true`)
		r.store.slow.Store(false)
		time.Sleep(10 * time.Second)
	})
}

// The store is about to take the addition that timed out, so the removal is confirmed only once that is stored too.
func TestRemovalAfterAnAbandonedAdditionSurvivesACrash(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Do("PUT "+blue, "{}").Is(http.StatusCreated)
		r.store.slow.Store(true)
		start := time.Now()
		r.serve(r.master, api.Options{Timeout: time.Second}).Do("PUT "+blue+"/members/ALL", "{}").Is(http.StatusGatewayTimeout)
		r.Do("DELETE "+blue+"/members/ALL", "").Is(http.StatusOK)
		time.Sleep(time.Until(start.Add(3 * time.Second)))
		r.store.slow.Store(false)
		r.master.Crash()
		successor := r.Start(t, 9, sm.Config{Store: r.store}).Until((*sm.Snapshot).Up)
		require.Empty(t, successor.Snapshot().Partitions().Partition(0x10).Members)
	})
}
