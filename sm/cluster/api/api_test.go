package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
)

// faultyStore can be down, or slow.
type faultyStore struct {
	sm.MemoryStore
	down, slow atomic.Bool
}

func (s *faultyStore) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	if s.down.Load() {
		return errors.New("no member answers")
	}
	if s.slow.Load() {
		time.Sleep(2 * time.Second)
	}
	return s.MemoryStore.Commit(ctx, epoch, changes)
}

// rig is a master and its API, in simulated time.
type rig struct {
	*smtest.Subnet
	*smtest.Client
	master *smtest.Manager
	store  *faultyStore
}

func simulate(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Subnet: smtest.NewSubnet(t, smtest.Small), Client: &smtest.Client{T: t, Description: smtest.Describe(t)}, store: &faultyStore{}}
		r.store.Shared = true
		r.master = r.Start(t, 0, sm.Config{Store: r.store, Priority: 1}).Until((*sm.Snapshot).Up)
		r.Client = r.serve(r.master, api.Options{})
		time.Sleep(5 * time.Second) // for the traps of the links that came up
		test(t, r)
	})
}

func (r *rig) serve(m *smtest.Manager, options api.Options) *smtest.Client {
	options.LocalChanges = options.Token == "" && options.Credentials == nil
	return &smtest.Client{T: r.T, Description: r.Description, URL: "http://localhost", Send: smtest.Direct(api.NewHandler(m.Manager, options), "127.0.0.1:1")}
}

func (r *rig) guid(host int) string { return r.Hosts[host].GUID.String() }

type status struct {
	Role, Master string
	Up           bool
	Nodes        int
	LastEvent    string `json:"last_event"`
}

func TestStatusAndProblems(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		got := smtest.Decode[status](r.Do("GET /v1/status", ""))
		require.Equal(t, status{"master", r.guid(0), true, len(r.Topology().Nodes()), got.LastEvent}, got)
		for _, route := range []string{"GET /healthz", "GET /readyz", "GET /readyz?role=master", "POST /v1/sweep", "POST /v1/rebalance"} {
			r.Do(route, "").Is(http.StatusOK)
		}
		r.Do("GET /v1/problems", "").Is(http.StatusOK, `"items":[]`)
		r.Do("POST /v1/handover", "").Is(http.StatusConflict, "no standby")

		r.Silence(r.Hosts[5].Node)
		r.Do("POST /v1/sweep", "").Is(http.StatusAccepted, `"confirmed":false`, `"port":{"node"`)
		r.Do("GET /v1/problems", "").Is(http.StatusOK, `"port":{"node"`)
		r.Do("GET /v1/status", "").Is(http.StatusOK, `"up":false`)
		r.Do("GET /readyz", "").Is(http.StatusOK)

		r.master.Crash()
		r.Do("GET /healthz", "").Is(http.StatusServiceUnavailable)
		r.Do("GET /readyz", "").Is(http.StatusServiceUnavailable)
		r.Do("POST /v1/sweep", "").Is(http.StatusServiceUnavailable, "stopped")
	})
}

func TestTopology(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		type end struct {
			Node   mad.GUID
			Number mad.PortNumber
		}
		r.Rename(r.Hosts[1].Node, "evil\x1b[2J\xff")
		r.Do("POST /v1/sweep", "").Is(http.StatusOK)
		cables, want := map[end]end{}, map[end]end{}
		for _, node := range smtest.List[struct {
			GUID  mad.GUID
			Ports []struct {
				Number mad.PortNumber
				Peer   *end
			}
		}](r.Client, "/v1/nodes?limit=3") {
			for _, port := range node.Ports {
				if port.Peer != nil {
					require.NotContains(t, cables, end{node.GUID, port.Number})
					cables[end{node.GUID, port.Number}] = *port.Peer
				}
			}
		}
		for a, b := range r.Topology().Links() {
			x, y := end{a.Node.GUID(), a.Number}, end{b.Node.GUID(), b.Number}
			want[x], want[y] = y, x
		}
		require.Equal(t, want, cables)
		r.Do("GET /v1/nodes/"+r.Hosts[1].Node.GUID().String(), "").Is(http.StatusOK, `evil\\x1b[2J\\xff`, fmt.Sprintf(`"lid":%d`, r.LID(r.Hosts[1])))

		paths := smtest.List[struct {
			DLID mad.LID
			Hops []end
		}](r.Client, "/v1/paths?from="+r.guid(1)+"&to="+r.guid(15))
		require.Equal(t, r.LID(r.Hosts[15]), paths[0].DLID)
		require.Len(t, paths[0].Hops, 4)
		require.Equal(t, r.Hosts[15].Node.GUID(), want[paths[0].Hops[3]].Node)
	})
}

func TestGroups(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		groups := smtest.List[struct{ MGID mad.GID }](r.Client, "/v1/groups?limit=1")
		require.Len(t, groups, 1)
		var want []struct{ Port mad.GUID }
		for _, host := range r.Hosts[1:4] {
			_, err := sa.NewClient(r.Connect(t, host)).Join(t.Context(), sa.JoinRequest{MGID: groups[0].MGID})
			require.NoError(t, err)
			want = append(want, struct{ Port mad.GUID }{host.GUID})
		}
		r.Do("GET /v1/groups", "").Is(http.StatusOK, `"member_count":3`, `"mtu":2048`, `"rate_gbps":10,`)
		require.ElementsMatch(t, want, smtest.List[struct{ Port mad.GUID }](r.Client, fmt.Sprintf("/v1/groups/%v/members?limit=2", groups[0].MGID)))
	})
}

func TestStandby(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const tenant = `{"name":"blue","ipoib":true,"sl":1,"members":[{"port":"ALL_CAS"},{"port":"0x0000000000000007","membership":"both","index0":true}],
			"groups":[{"mgid":"ff12::1","mtu":4096,"rate_gbps":2.5,"qkey":7}]}`
		tag := r.Do("PUT /v1/partitions/0x10", tenant).Is(http.StatusCreated).Header.Get("ETag")
		second := r.Start(t, 9, sm.Config{Store: r.store})
		standby := r.serve(second, api.Options{URLs: map[mad.GUID]string{r.Hosts[0].GUID: "http://first.invalid"}})
		time.Sleep(10 * time.Second)
		standby.Do("GET /readyz", "").Is(http.StatusOK, "standby")
		standby.Do("GET /readyz?role=master", "").Is(http.StatusServiceUnavailable)
		standby.Do("GET /v1/nodes", "").Is(http.StatusOK)
		for _, route := range []string{
			"PUT /v1/partitions/0x11", "DELETE /v1/partitions/0x10", "PUT /v1/partitions/0x10/members/ALL", "DELETE /v1/partitions/0x10/members/ALL",
			"POST /v1/handover", "POST /v1/sweep", "POST /v1/rebalance", "GET /v1/groups", "GET /v1/paths",
		} {
			standby.Do(route, "{}").Is(http.StatusMisdirectedRequest, `"master":"`+r.guid(0), `"master_url":"http://first.invalid"`, "does not use TLS")
		}

		r.Do("POST /v1/handover?to=0x99", "").Is(http.StatusConflict, "not a known standby")
		r.Do("POST /v1/handover?to="+r.guid(9), "").Is(http.StatusOK)
		r.Do("POST /v1/sweep", "").Is(http.StatusMisdirectedRequest, r.guid(9))
		standby.Do("PUT /v1/partitions/0x10", tenant).Is(http.StatusOK)
		standby.Do("DELETE /v1/partitions/0x10", "", "If-Match: "+tag).Is(http.StatusOK)
	})
}

// stream returns the kinds of the events of one simulated minute, but for "up", and the last ID.
func (r *rig) stream(query string, headers ...string) (kinds []string, last string) {
	body := r.Do("GET /v1/events"+query, "", headers...).Is(http.StatusOK, ": alive\n").Body
	for _, field := range regexp.MustCompile(`(?m)^(id|event|data): (.*)$`).FindAllStringSubmatch(body, -1) {
		switch field[1] {
		case "id":
			last = field[2]
		case "event":
			if field[2] != "up" {
				kinds = append(kinds, field[2])
			}
		default:
			var event map[string]any
			require.NoError(r.T, json.Unmarshal([]byte(field[2]), &event))
			require.NoError(r.T, r.Description.Components.Schemas["Event"].Value.VisitJSON(event))
		}
	}
	return kinds, last
}

func TestEventsResume(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		start := smtest.Decode[status](r.Do("GET /v1/status", "")).LastEvent
		time.AfterFunc(20*time.Second, func() { r.Cut(r.Hosts[3]) })
		kinds, last := r.stream("")
		require.Equal(t, []string{"link-down"}, kinds)

		r.Do("PUT /v1/partitions/0x10", "{}").Is(http.StatusCreated)
		kinds, _ = r.stream("?after="+start, "Last-Event-ID: "+last)
		require.Equal(t, []string{"partitions"}, kinds)
		kinds, _ = r.stream("?after=" + start)
		require.Equal(t, []string{"link-down", "partitions"}, kinds)
		kinds, _ = r.stream("?after=another-1")
		require.Equal(t, []string{"gap", "role"}, kinds[:2])

		kinds, _ = r.stream("?after=0&kind=partitions,role")
		require.Equal(t, []string{"role", "partitions"}, kinds)
		kinds, _ = r.stream("?after=" + last + "0")
		require.Equal(t, []string{"gap"}, kinds)
	})
}

func TestStreamsAreLimited(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		for range 256 {
			go r.Do("GET /v1/events", "")
		}
		synctest.Wait()
		r.Do("GET /v1/events", "").Is(http.StatusServiceUnavailable, "256 streams")
		time.Sleep(2 * time.Minute)
		r.Do("GET /v1/events", "").Is(http.StatusOK)
	})
}

func TestBadRequests(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const put = "PUT /v1/partitions/0x10"
		before := r.Do("GET /v1/partitions", "").Body
		for _, c := range []struct {
			route, body string
			status      int
			text        string
		}{
			{"GET /v2", "", 404, "no route"},
			{"GET /metrics", "", 404, "no route"},
			{"POST /v1/partitions/0x10", "", 405, "DELETE, GET, PUT"},
			{"GET /readyz?role=boss", "", 400, "role"},
			{"GET /v1/problems?kind=all", "", 400, "kind"},
			{"GET /v1/events?after=seven", "", 400, "not the ID"},
			{"GET /v1/history?kind=linkdown", "", 400, "link-down"},
			{"GET /v1/history?since=yesterday", "", 400, "12h"},
			{"GET /v1/history?host=", "", 400, "is missing"},
			{"GET /v1/hosts?state=dead", "", 400, "absent"},
			{"GET /v1/hosts?partition=0x0", "", 400, "0x0001"},
			{"GET /v1/nodes?type=toaster", "", 400, "type"},
			{"GET /v1/link-health?host=nobody", "", 404, "nobody"},
			{"PUT /v1/drains/0x99", "", 404, "no such"},
			{"PUT /v1/drains/" + r.guid(3) + "/0", "", 400, "from 1 to 255"},
			{"PUT /v1/drains/0x99", `{"for_seconds":-1}`, 400, "for_seconds"},
			{"POST /v1/batch", "{}", 400, "edits"},
			{"POST /v1/batch", `{"edits":[{"key":"10"}]}`, 400, "hexadecimal"},
			{"POST /v1/batch", `{"edits":[{"key":"0x10"}]}`, 404, "0x0010"},
			{"POST /v1/batch", `{"edits":[{"key":"0x10","settings":{"sl":16}}]}`, 400, "16"},
			{"POST /v1/batch", `{"edits":[{"key":"0x10","settings":{},"add":{"hosts":["node00001"]}}]}`, 400, "membership"},
			{"POST /v1/batch", `{"edits":[{"key":"0x10","settings":{}},{"key":"0x10","remove":{"hosts":["nobody"]}}]}`, 404, "nobody"},
			{put, `{"mtu_code":5}`, 400, "in bytes"},
			{"GET /v1/nodes?limit=1001", "", 400, "from 1 to 1000"},
			{"GET /v1/nodes?limit=few", "", 400, "from 1 to 1000"},
			{"GET /v1/nodes?limt=3", "", 400, "unknown parameter"},
			{"GET /v1/nodes?limit=3&limit=4", "", 400, "twice"},
			{"GET /v1/nodes?limit=3;after=4", "", 400, "semicolon"},
			{"GET /v1/status?of=both", "", 400, "master"},
			{"GET /v1/nodes/leaf", "", 400, "guid"},
			{"GET /v1/nodes/0x99", "", 404, "no node"},
			{"GET /v1/paths?from=" + r.guid(1), "", 400, "is missing"},
			{"GET /v1/paths?from=0x99&to=0x98", "", 404, "no port"},
			{"GET /v1/groups/ff12::99/members", "", 404, "no group"},
			{"GET /v1/partitions/0x10", "", 404, "no partition"},
			{"DELETE /v1/partitions/0x10", "", 404, "0x0010"},
			{"PUT /v1/partitions/0x10/members/ALL", "{}", 404, "no partition"},
			{"PUT /v1/partitions/0x7fff/members/node7", "{}", 400, "port"},
			{"PUT /v1/partitions/0x7fff/members/0x7", `{"port":"0x8"}`, 400, "the body has the port"},
			{"POST /v1/handover?to=", "", 400, "is missing"},
			{"PUT /v1/partitions/0x8000", "{}", 400, "key"},
			{"PUT /v1/partitions/blue", "{}", 400, "key"},
			{"PUT /v1/partitions/8010", "{}", 400, "hexadecimal"},
			{put, `{"members":[{"port":"0x7"},{"port":"0x8","Port":"ALL"}]}`, 400, "twice"},
			{put, `{"members":[{"":1e999,"":[1e999]}],"sl":1e999}`, 400, "body"},
			{put, "", 400, "JSON object"},
			{put, "null", 400, "JSON object"},
			{put, "{}{}", 400, "line 1"},
			{put, "{\n\"name\": \"a\",\n}", 400, "line 3"},
			{put, "{\"name\":\"\xe9\"}", 400, "UTF-8"},
			{put, `{"member":[]}`, 400, "unknown field"},
			{put, `{"sl":"1"}`, 400, "cannot take this string"},
			{put, `{"sl":16}`, 400, "16"},
			{put, `{"key":"0x11"}`, 400, "the body has the key"},
			{put, `{"mtu":5}`, 400, "4096"},
			{put, `{"rate_gbps":3}`, 400, "rate of a link"},
			{put, `{"name":"a : ALL=full; b"}`, 400, "none of"},
			{put, `{"members":[{}]}`, 400, "member"},
			{put, `{"members":[{"port":"ALL","membership":"ful"}]}`, 400, "ful"},
			{put, `{"name":"` + strings.Repeat("a", 4<<20) + `"}`, 413, "4 MiB"},
		} {
			r.Do(c.route, c.body).Is(c.status, c.text)
		}
		require.Equal(t, before, r.Do("GET /v1/partitions", "").Body)
	})
}
