package ufm_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/ufm"
)

const (
	token  = "a token that is long enough"
	add    = "POST /ufmRest/resources/pkeys"
	remove = "POST /ufmRest/actions/remove_guids_from_pkey"
	list   = "GET /ufmRest/resources/pkeys/?guids_data=true"
)

// call sends a request as ib-kubernetes does, and follows no redirect, since that would turn a POST into a GET.
func call(t *testing.T, base, password, route, body string) (status int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, base+path, strings.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth("admin", password)
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestTheCallsOfIBKubernetes(t *testing.T) {
	subnet := smtest.NewSubnet(t, smtest.Small)
	config := sm.Config{Store: &sm.MemoryStore{Shared: true}, Election: sm.ElectionConfig{MasterPriority: 15, FailoverAfter: 5 * time.Second}}
	master := subnet.Start(t, 0, config).Until((*sm.Snapshot).Up)
	standby := subnet.Start(t, 9, config).Until((*sm.Snapshot).Warm)
	serve := func(m *smtest.Manager, urls map[mad.GUID]string) string {
		server := httptest.NewServer(api.NewHandler(m.Manager, api.Options{Token: token, URLs: urls, Routes: ufm.Routes(m.Manager)}))
		t.Cleanup(server.Close)
		return server.URL
	}
	masterURL := serve(master, nil)
	host := subnet.Hosts[3]
	guid := fmt.Sprintf("%016x", uint64(host.GUID))

	for _, url := range []string{masterURL, serve(standby, map[mad.GUID]string{master.Snapshot().Self(): masterURL})} {
		expect := func(status int, route, body string) string {
			t.Helper()
			got, answer := call(t, url, token, route, body)
			require.Equal(t, status, got, "%s %s: %s", route, body, answer)
			return answer
		}
		assert.Contains(t, expect(http.StatusOK, "GET /ufmRest/app/ufm_version", ""), "ufm_release_version")
		for range 2 {
			expect(http.StatusOK, add, `{"pkey": "0x001A", "index0": true, "ip_over_ib": true, "membership": "full", "guids": ["`+guid+`","0200000000000010"]}`)
			assert.Equal(t, mad.PKey(0x801a), subnet.PKeys(host)[0])
		}
		assert.Contains(t, expect(http.StatusOK, list, ""), `"0x1a":{"partition":"","ip_over_ib":true,"guids":[`)
		assert.Contains(t, expect(http.StatusOK, list, ""), `{"guid":"0200000000000010","membership":"full","index0":true}`)
		for _, key := range []string{"0x001A", "0x001A", "0x0099"} {
			expect(http.StatusOK, remove, `{"pkey": "`+key+`", "guids": ["`+guid+`"]}`)
			assert.NotContains(t, subnet.PKeys(host), mad.PKey(0x801a))
		}
		before := expect(http.StatusOK, list, "")
		assert.NotContains(t, before, guid)

		for body, cause := range map[string]string{
			`{"pkey": "26", "guids": []}`:                          "want 0x1 to 0x7fff",
			`{"pkey": "0x8000", "guids": []}`:                      "want 0x1 to 0x7fff",
			`{"guids": []}`:                                        "missing",
			`{"pkey": "0x5", "guids": [null]}`:                     "missing",
			`{"pkey": "0x5", "guids": ["0200000000000011", "12"]}`: "16 hexadecimal digits",
			`{"pkey": "0x5", "rate_limit": 10}`:                    "rate_limit",
			`{"pkey": "0x5", "membership": "ful"}`:                 "want full, limited or both",
			`{"pkey": "0x5"} {"pkey": "0x6"}`:                      "more after",
		} {
			assert.Contains(t, expect(http.StatusBadRequest, add, body), cause)
		}
		for _, route := range []string{add, remove, list} {
			status, _ := call(t, url, "wrong", route, `{"pkey": "0x1a", "guids": ["0200000000000010"]}`)
			assert.Equal(t, http.StatusUnauthorized, status)
		}
		assert.Equal(t, before, expect(http.StatusOK, list, ""))
	}
}
