package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
)

type proposal struct {
	ID       string
	Admitted []struct{ Port string }
	CutOff   []struct{ Port string } `json:"cut_off"`
}

func (r *rig) createTenant() {
	r.Do("PUT "+blue, fmt.Sprintf(`{"members":[{"port":%q,"membership":"full"},{"port":%q}]}`, r.guid(1), r.guid(2))).Is(http.StatusCreated)
}

func TestWaysOutOfAHold(t *testing.T) {
	for remedy, cutOff := range map[string]int{"adopt": 0, "apply": 2} {
		simulate(t, func(t *testing.T, r *rig) {
			// The successor has no secret, and is not to depend on whether the ports had got their keys.
			require.NoError(t, r.master.Reload(t.Context(), sm.Config{Partitions: r.master.Snapshot().Partitions(), Keys: sm.KeyConfig{Unprotected: true}}))
			r.createTenant()
			r.master.Crash()
			r.Client = r.serve(r.Start(t, 0, sm.Config{}).Until((*sm.Snapshot).Configured), api.Options{})
			r.Do("GET /v1/status", "").Is(http.StatusOK, `"up":false`, `"held":true`)
			r.Do("PUT /v1/partitions/0x11", "{}").Is(http.StatusServiceUnavailable, "adopt what the ports hold")

			route := "/v1/policy/remedies/" + remedy
			shown := smtest.Decode[proposal](r.Do("GET "+route, ""))
			require.Equal(t, []struct{ Port string }{{"ALL"}}, shown.Admitted, "hosts that come later join the open default partition")
			require.Len(t, shown.CutOff, cutOff)
			r.Do("POST "+route, "").Is(http.StatusBadRequest, "GET this path")
			r.Do("POST "+route+"?id=0", "").Is(http.StatusPreconditionFailed)
			require.True(t, r.talk(1, 2))

			r.Do("POST "+route+"?id="+shown.ID, "").Is(http.StatusOK, `"confirmed":true`)
			require.Equal(t, cutOff == 0, r.talk(1, 2))
			r.Do("GET /v1/policy", "").Is(http.StatusOK, `"held":false`)
		})
	}
}

func TestEditsAreShownAndDropped(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.createTenant()
		r.Do("PUT /v1/partitions/0x11", "{}").Is(http.StatusCreated)
		r.Do("DELETE "+blue+"/members/"+r.guid(2), "").Is(http.StatusOK)
		r.Do("GET /v1/policy/edits", "").Is(http.StatusOK, `"total":2`, fmt.Sprintf(
			`{"key":"0x0010","in_file":false,"created":true,"removed":false,"changed":false,"written":[{"port":%q,"membership":"full"}],"dropped":[%q]}`, r.guid(1), r.guid(2)))

		r.Do("GET /v1/policy/remedies/adopt?key=0x10", "").Is(http.StatusBadRequest)
		r.Do("GET /v1/policy/remedies/other", "").Is(http.StatusNotFound)
		const route = "/v1/policy/remedies/drop?key=0x10"
		shown := smtest.Decode[proposal](r.Do("GET "+route, ""))
		require.Equal(t, []struct{ Port string }{{r.guid(1)}}, shown.CutOff)
		r.Do("POST "+route+"&id="+shown.ID, "").Is(http.StatusOK)
		r.Do("GET "+blue, "").Is(http.StatusNotFound)
		r.Do("GET /v1/policy", "").Is(http.StatusOK, `"edited":1`)
	})
}

func TestAPolicyPastTheLimitsIsRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		groups := make([]string, 50000)
		for i := range groups {
			groups[i] = fmt.Sprintf(`{"mgid":"ff12:1234::%x"}`, i)
		}
		r.Do("PUT "+blue, `{"groups":[`+strings.Join(groups, ",")+`]}`).Is(http.StatusBadRequest, "limit")
	})
}
