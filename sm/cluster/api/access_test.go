package api_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
)

const token = "0123456789abcdef"

// eachRoute visits every described route, and says whether it is to need a credential.
func eachRoute(d *smtest.Description, visit func(route string, guarded bool)) {
	for path, item := range d.Paths.Map() {
		for method, operation := range item.Operations() {
			visit(method+" "+regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "0x1"), operation.Security == nil)
		}
	}
}

func TestEveryRouteNeedsACredential(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("up 1\n")) })
		client := r.serve(r.master, api.Options{Token: token, Metrics: metrics})
		var open []string
		eachRoute(r.Description, func(route string, guarded bool) {
			if !guarded {
				open = append(open, route)
				client.Do(route, "").Is(http.StatusOK)
				return
			}
			for _, header := range []string{"Accept: */*", "Authorization: Bearer", "Authorization: Bearer " + token + "0", "Authorization: Basic " + token} {
				require.Equal(t, "Bearer", client.Do(route, "{}", header).Is(http.StatusUnauthorized).Header.Get("WWW-Authenticate"))
			}
			admitted := client.Do(route, "", "Authorization: Bearer "+token)
			require.NotContains(t, []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed}, admitted.Status, route)
			require.NotContains(t, admitted.Body, "there is no route", "%s is described and not served", route)
		})
		require.ElementsMatch(t, []string{"GET /healthz", "GET /readyz"}, open)
		client.Do("GET /v2", "").Is(http.StatusUnauthorized)
	})
}

func TestReadersChangeNothing(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		credentials := api.Credentials{Full: api.Clients{Tokens: []string{token}}, ReadOnly: api.Clients{Tokens: []string{"", "first", "second"}}}
		client := r.serve(r.master, api.Options{Credentials: func() api.Credentials { return credentials }})
		eachRoute(r.Description, func(route string, guarded bool) {
			changes := !strings.HasPrefix(route, "GET ")
			require.Equal(t, changes, client.Do(route, "{}", "Authorization: Bearer second").Status == http.StatusForbidden, route)
			credentials.LocalReads = false
			require.Equal(t, guarded, client.Do(route, "{}", "Authorization: Bearer ").Status == http.StatusUnauthorized, route)
			credentials.LocalReads = true
			require.Equal(t, changes, client.Do(route, "{}").Status == http.StatusUnauthorized, route)
		})
	})
}

// The handler is called directly, so these addresses are only text.
func TestHandlerFailsClosed(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		ask := func(options api.Options, from, url string, headers ...string) smtest.Response {
			direct := smtest.Direct(api.NewHandler(r.master.Manager, options), from)
			client := &smtest.Client{T: r.T, Description: r.Description, URL: url, Send: func(request *http.Request) (*http.Response, error) {
				if request.URL.Scheme == "https" {
					request.TLS = &tls.ConnectionState{}
				}
				return direct(request)
			}}
			return client.Do("POST /v1/sweep", "", headers...)
		}
		const local, remote = "[::1]:1", "192.0.2.1:1"
		open := api.Options{LocalChanges: true}
		ask(api.Options{}, local, "http://[::1]:9470").Is(http.StatusForbidden, "needs a credential")
		ask(open, local, "http://[::1]:9470").Is(http.StatusOK)
		ask(open, remote, "https://localhost").Is(http.StatusForbidden, "another host")
		ask(open, local, "http://rebound.invalid").Is(http.StatusForbidden, "addressed as localhost")
		ask(open, local, "http://localhost", "Origin: http://page.invalid").Is(http.StatusForbidden, "cross-origin")
		ask(api.Options{Token: token}, remote, "http://sm.invalid", bearer).Is(http.StatusForbidden, "needs TLS")
		ask(api.Options{Token: token}, remote, "https://sm.invalid", bearer).Is(http.StatusOK)
		ask(api.Options{Authorize: func(*http.Request) error { return nil }}, remote, "http://sm.invalid").Is(http.StatusOK)
		ask(api.Options{Authorize: func(*http.Request) error { return errors.New("read-only") }}, local, "http://localhost").Is(http.StatusForbidden, "read-only")
	})
}

func TestListenRefusesAnOpenAddress(t *testing.T) {
	for _, options := range []api.Options{{}, {Token: token}, {TLS: testcert.New(t).TLS}} {
		for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
			_, err := api.Listen(address, options)
			require.ErrorContains(t, err, "needs TLS, and a token or client certificates")
		}
	}
}

func TestClientCertificates(t *testing.T) {
	own, trusted, stranger := testcert.New(t), testcert.New(t), testcert.New(t)
	server, err := api.Listen("127.0.0.1:0", api.Options{TLS: &tls.Config{Certificates: own.TLS.Certificates, ClientCAs: trusted.TLS.RootCAs}})
	require.NoError(t, err)
	manager, description := smtest.NewSubnet(t, smtest.Small).Start(t, 0, sm.Config{}).Until((*sm.Snapshot).Up), smtest.Describe(t)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, manager.Manager) }()

	with := func(certificate *tls.Certificate) *smtest.Client {
		present := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.TLS.RootCAs, GetClientCertificate: present}}}
		return &smtest.Client{T: t, Description: description, URL: server.URL(), Send: client.Do}
	}
	for _, client := range []*smtest.Client{with(&tls.Certificate{}), with(&stranger.TLS.Certificates[0])} {
		eachRoute(description, func(route string, guarded bool) {
			require.Equal(t, guarded, client.Do(route, "", "Authorization: Bearer ").Status == http.StatusUnauthorized, route)
		})
	}
	admitted := with(&trusted.TLS.Certificates[0])
	admitted.Do("GET /v1/status", "").Is(http.StatusOK)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL()+"/v1/events", nil)
	require.NoError(t, err)
	stream, err := admitted.Send(request)
	require.NoError(t, err)
	defer stream.Body.Close()
	stop()
	require.NoError(t, <-served, "an open stream does not hold the server up")
}

func TestRoutesTakeTheDescribedParametersOnly(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		for path, item := range r.Description.Paths.Map() {
			for method, operation := range item.Operations() {
				var names []string
				for _, parameter := range slices.Concat(item.Parameters, operation.Parameters) {
					if parameter.Value.In == "query" {
						names = append(names, parameter.Value.Name)
					}
				}
				slices.Sort(names)
				route := method + " " + regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "0x1") + "?unheard=of"
				r.Do(route, "{}").Is(http.StatusBadRequest, "this route takes "+cmp.Or(strings.Join(names, ", "), "none")+`"`)
			}
		}
	})
}
