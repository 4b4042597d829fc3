package api_test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
)

const bearer = "Authorization: Bearer " + token

// duo is a master and a standby in real time, since requests are passed on over real connections.
type duo struct {
	t               *testing.T
	master, standby *smtest.Manager
	identity        *testcert.Identity
	description     *smtest.Description
}

func startDuo(t *testing.T) *duo {
	subnet, store := smtest.NewSubnet(t, smtest.Small), &sm.MemoryStore{Shared: true}
	config := sm.Config{Store: store, Election: sm.ElectionConfig{MasterPriority: 15, FailoverAfter: 2 * time.Second}}
	d := &duo{t: t, identity: testcert.New(t), description: smtest.Describe(t)}
	d.master = subnet.Start(t, 0, config).Until((*sm.Snapshot).Up)
	d.standby = subnet.Start(t, 9, config).Until((*sm.Snapshot).Warm)
	return d
}

func (d *duo) listen(handler http.Handler, identity *testcert.Identity) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: identity.TLS.Certificates, ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	d.t.Cleanup(server.Close)
	return server.URL
}

func (d *duo) options() api.Options {
	whoAnswers := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	return api.Options{Token: token, TLS: &tls.Config{ClientCAs: d.identity.TLS.RootCAs}, PeerTLS: d.identity.TLS, Routes: map[string]http.Handler{"GET /mine": whoAnswers}}
}

// viaStandby returns a client of a standby that takes a URL for the master's.
func (d *duo) viaStandby(url string, certificates ...tls.Certificate) *smtest.Client {
	options := d.options()
	options.URLs = map[mad.GUID]string{d.master.Snapshot().Self(): url}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: d.identity.TLS.RootCAs, Certificates: certificates}}}
	return &smtest.Client{T: d.t, Description: d.description, URL: d.listen(api.NewHandler(d.standby.Manager, options), d.identity), Send: client.Do}
}

func (d *duo) open(client *smtest.Client, path, authorization string) *bufio.Scanner {
	request, err := http.NewRequestWithContext(d.t.Context(), http.MethodGet, client.URL+path, nil)
	require.NoError(d.t, err)
	request.Header.Set("Authorization", authorization)
	response, err := client.Send(request)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { response.Body.Close() })
	require.Equal(d.t, http.StatusOK, response.StatusCode)
	return bufio.NewScanner(response.Body)
}

func TestStandbyPassesRequestsOn(t *testing.T) {
	t.Parallel()
	d := startDuo(t)
	url := d.listen(api.NewHandler(d.master.Manager, d.options()), d.identity)
	client := d.viaStandby(url)
	stream := d.open(client, "/v1/events", "Bearer "+token)
	tag := client.Do("PUT /v1/partitions/0x10", `{"name":"blue"}`, bearer).Is(http.StatusCreated).Header.Get("ETag")
	for stream.Scan() && !strings.Contains(stream.Text(), "blue") {
	}
	require.Contains(t, stream.Text(), "blue")
	client.Do("GET /v1/groups", "", bearer).Is(http.StatusOK)
	client.Do("GET /v1/status", "", bearer).Is(http.StatusOK, `"role":"standby","reason"`)
	client.Do("GET /v1/status?of=master", "", bearer).Is(http.StatusOK, `"up":true`)
	mine := d.open(client, "/mine", "Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+token)))
	require.True(t, mine.Scan())
	require.Equal(t, url, "https://"+mine.Text())

	d.viaStandby(url, d.identity.TLS.Certificates...).Do("DELETE /v1/partitions/0x10", "", "If-Match: "+tag).Is(http.StatusOK)
	client.Do("GET /v1/history?partition=0x10", "", bearer).Is(http.StatusOK, `"actors":["certificate test through certificate test"]`)
	client.Do("POST /v1/handover", "", bearer).Is(http.StatusOK)
	client.Do("GET /v1/groups", "", bearer).Is(http.StatusOK)
}

func TestCredentialsGoOnlyToTheMaster(t *testing.T) {
	t.Parallel()
	d := startDuo(t)
	var reached atomic.Int32
	elsewhere := d.listen(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }), d.identity)
	untrusted := d.listen(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }), testcert.New(t))
	d.viaStandby(untrusted).Do("POST /v1/sweep", "", bearer).Is(http.StatusMisdirectedRequest, "certificate")
	d.viaStandby(elsewhere).Do("POST /v1/sweep", "").Is(http.StatusUnauthorized)

	redirecting := d.viaStandby(d.listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.TLS.PeerCertificates, "the standby vouches only for certificates")
		w.Header().Set("Location", elsewhere)
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusTemporaryRedirect)
		fmt.Fprint(w, `{"status":307,"code":"internal","title":"","detail":""}`)
	}), d.identity))
	redirecting.Send = (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: d.identity.TLS.RootCAs}}).RoundTrip
	redirecting.Do("POST /v1/sweep", "", bearer).Is(http.StatusTemporaryRedirect)
	require.Zero(t, reached.Load())

	otherToken := d.listen(api.NewHandler(d.master.Manager, api.Options{Token: token + "0"}), d.identity)
	d.viaStandby(otherToken).Do("POST /v1/sweep", "", bearer).Is(http.StatusMisdirectedRequest, "the same ones")
	d.viaStandby(elsewhere).Do("POST /v1/sweep", "", bearer, "Ibkit-Master: 0x1").Is(http.StatusMisdirectedRequest)
	require.Zero(t, reached.Load(), "a request is passed on once")
}

func TestRequestsOutliveAFrozenMaster(t *testing.T) {
	t.Parallel()
	d := startDuo(t)
	arrived := make(chan struct{}, 2)
	client := d.viaStandby(d.listen(http.HandlerFunc(func(_ http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-t.Context().Done()
	}), d.identity))
	once, repeated := make(chan smtest.Response), make(chan smtest.Response)
	go func() { once <- client.Do("DELETE /v1/partitions/0x11", "", bearer, "If-Match: *") }()
	go func() { repeated <- client.Do("PUT /v1/partitions/0x10", `{"name":"blue"}`, bearer) }()
	<-arrived
	<-arrived
	d.master.Crash()
	(<-once).Is(http.StatusServiceUnavailable, "may or may not")
	(<-repeated).Is(http.StatusCreated)
}
