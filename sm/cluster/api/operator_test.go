package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/client"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/topology"
)

func (r *rig) name(host int) string { return r.Hosts[host].Node.HostName() }

func (r *rig) uplink() *topology.Port {
	for port, peer := range r.Hosts[5].Peer.Node.Links() {
		if peer.Node.IsSwitch() {
			return port
		}
	}
	return nil
}

func pathOf(port *topology.Port) string { return fmt.Sprintf("%v/%d", port.Node.GUID(), port.Number) }

func TestFindingThings(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Do("PUT /v1/partitions/0x10", `{"name":"Blue","ipoib":true,"mtu":4096,"members":[{"port":"`+r.guid(5)+`"}]}`).Is(http.StatusCreated)
		r.Do("GET /v1/hosts/"+strings.ToUpper(r.name(5))+".example", "").Is(http.StatusOK,
			`"name":"leaf001"`, `"rate_gbps":100,"rate_code":16`, `"key":"0x0010","name":"Blue","membership":"limited"`, `"link":"up"`)
		r.Do("GET /v1/nodes/"+r.guid(5), "").Is(http.StatusOK, r.Hosts[5].Node.GUID().String())
		r.Do("GET /v1/partitions/0x10", "").Is(http.StatusOK, `"mtu":4096,"mtu_code":5`)

		r.Cut(r.Hosts[5])
		r.Do("PUT /v1/disabled-ports/"+r.guid(6)+"/1", `{"reason":"T-1"}`).Is(http.StatusOK)
		time.Sleep(5 * time.Second)
		r.Do("GET /v1/hosts/"+r.name(5), "").Is(http.StatusOK, `"state":"absent"`, `"link":"down"`, `"last_seen":{"time":"2000-`, `"name":"leaf001"`)
		r.Do("GET /v1/nodes/"+r.Hosts[6].Peer.Node.GUID().String(), "").Is(http.StatusOK, `"link":"disabled"`, `"link":"down"`, `"host":"`+r.name(6))
		for query, want := range map[string]int{
			"nodes?": len(r.Topology().Nodes()) - 2, "nodes?state=absent": 2, "nodes?type=switch&name=LEAF": 4, "nodes?partition=0x8010": 1, "nodes?state=degraded": 0,
			"hosts?": 16, "hosts?state=up": 14, "hosts?name=0001": 7, "hosts?partition=0x10": 1, "hosts?type=router": 0,
			"partitions?name=blu": 1, "groups?partition=0x10": 1, "disabled-ports?": 1,
		} {
			require.Len(t, smtest.List[struct{}](r.Client, "/v1/"+query+"&limit=5"), want, query)
		}
		r.Do("DELETE /v1/nodes/"+r.guid(5), "").Is(http.StatusOK)
		r.Do("GET /v1/hosts/"+r.name(5), "").Is(http.StatusNotFound)
		r.Do("DELETE /v1/disabled-ports/"+r.guid(6)+"/1", "").Is(http.StatusOK)
		r.Do("DELETE /v1/disabled-ports/"+r.guid(6)+"/1", "").Is(http.StatusNotFound)
	})
}

func TestMaintenance(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		cable, spine := r.uplink(), r.uplink().Peer.Node.GUID().String()
		r.Do("PUT /v1/drains/"+spine, `{"reason":"firmware"}`).Is(http.StatusOK)
		r.Do("PUT /v1/drains/"+pathOf(cable), `{"for_seconds":90}`).Is(http.StatusOK)
		r.Do("PUT /v1/drains/"+cable.Node.GUID().String(), "").Is(http.StatusConflict, "cut off")
		time.Sleep(time.Minute)
		r.Do("GET /v1/drains?state=drained", "").Is(http.StatusOK, `"total":2`, `"reason":"firmware"`, `"age_seconds":60`, `"expires"`, `"routes":0`)
		r.Do("DELETE /v1/drains/"+pathOf(cable.Peer), "").Is(http.StatusOK)
		r.Do("DELETE /v1/drains/"+spine, "").Is(http.StatusOK)
		r.Do("DELETE /v1/drains/"+spine, "").Is(http.StatusNotFound)

		r.Do("GET /v1/findings", "").Is(http.StatusOK, `"healthy":true`)
		r.Decay(r.Hosts[3], 1e-3, 0)
		r.Do("GET /v1/findings", "").Is(http.StatusOK, `"healthy":true`)
		time.Sleep(16 * time.Minute)
		r.Do("GET /v1/findings", "").Is(http.StatusOK, `"healthy":false`, `"check":"bit-errors"`)
		worst := smtest.List[client.Verdict](r.Client, "/v1/link-health?limit=7")
		require.Len(t, worst, 32)
		require.NotEqual(t, client.HealthStateHealthy, worst[0].State)
		require.Equal(t, worst[:1], smtest.List[client.Verdict](r.Client, "/v1/link-health?host="+r.name(3)))
		require.Equal(t, worst[1:], smtest.List[client.Verdict](r.Client, "/v1/link-health?state=healthy"))
		r.Do("GET /v1/hosts?state=degraded", "").Is(http.StatusOK, `"total":1`, r.name(3), `"symptom"`)
	})
}

func TestBatchesAndTheirHistory(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		credentials := api.Credentials{Full: api.Clients{Tokens: []string{token, "unnamed"}, Names: map[string]string{token: "scheduler"}}}
		c := r.serve(r.master, api.Options{Credentials: func() api.Credentials { return credentials }})
		host := `{"hosts":["` + r.name(3) + `"]`
		add := func(key string) string {
			return `{"key":"` + key + `","settings":{"exclusive":true},"add":` + host + `,"membership":"full"}}`
		}
		c.Do("POST /v1/batch", `{"edits":[`+add("0x10")+`]}`, "Authorization: Bearer unnamed").Is(http.StatusOK)
		c.Do("POST /v1/batch/try", `{"edits":[`+add("0x11")+`]}`, bearer).Is(http.StatusConflict, "only one exclusive")
		c.Do("PUT /v1/partitions/0x11", `{"exclusive":true,"members":[{"port":"`+r.guid(3)+`"}]}`, bearer).Is(http.StatusConflict, r.name(3))
		c.Do("PUT /v1/partitions/0x12", `{"members":[{"port":"ALL","index0":true}]}`, bearer).Is(http.StatusCreated)
		c.Do("PUT /v1/partitions/0x10/members/"+r.guid(3), `{"index0":true}`, bearer).Is(http.StatusConflict, "index 0")

		time.Sleep(time.Hour)
		edits := `"edits":[` + add("0x11") + `,{"key":"0x10","remove":` + host + `},"delete":true}]`
		proposal := smtest.Decode[client.Proposal](c.Do("POST /v1/batch/try", "{"+edits+"}", bearer))
		require.Equal(t, []client.Access{{Partition: "0x0011", Port: r.guid(3), Host: r.name(3), Membership: client.MembershipFull}}, proposal.Admitted)
		c.Do("POST /v1/batch", `{"expect":"other",`+edits+"}", bearer).Is(http.StatusPreconditionFailed)
		c.Do("POST /v1/batch", `{"expect":"`+proposal.ID+`",`+edits+"}", bearer).Is(http.StatusOK)
		require.True(t, strings.Contains(fmt.Sprint(r.PKeys(r.Hosts[3])), "0x8011"))
		c.Do("POST /v1/sweep", "", bearer).Is(http.StatusOK)

		for query, want := range map[string]string{
			"kind=partitions,command": "partitions:token e882bcaa partitions:token scheduler partitions:token scheduler command:token scheduler",
			"since=30m":               "partitions:token scheduler command:token scheduler",
			"until=2000-01-01T01:30:00+01:00&kind=role,up": "role up",
			"host=" + r.name(3) + "&partition=0x11":        "partitions:token scheduler",
		} {
			var got []string
			for after := "&limit=2&after=0"; after != ""; {
				page := smtest.Decode[client.EventPage](r.Do("GET /v1/history?"+query+after, ""))
				for _, event := range page.Items {
					got = append(got, strings.Join(append([]string{event.Kind}, event.Actors...), ":"))
				}
				after = ""
				if page.Next != "" {
					after = "&limit=2&after=" + page.Next
				}
			}
			require.Equal(t, want, strings.Join(got, " "), query)
		}
	})
}
