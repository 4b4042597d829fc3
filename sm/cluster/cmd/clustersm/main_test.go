package main

import (
	"crypto/tls"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
	"github.com/ibkit/ibkit/sm/daemon"
)

const asProgram = "CLUSTERSM_TEST_MAIN"

// TestMain lets the tests run their own binary as clustersm.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

func start(t *testing.T, env []string, args ...string) *interop.Process {
	self, err := os.Executable()
	require.NoError(t, err)
	return interop.Start(t, interop.Command{Name: self, Env: append(env, asProgram+"=1", "XDG_CONFIG_HOME="+t.TempDir()), Args: append([]string{"--listen=127.0.0.1:0"}, args...)})
}

// server is a running clustersm and a client of its API.
type server struct {
	*interop.Process
	*smtest.Client
}

func serve(t *testing.T, security *tls.Config, env []string, args ...string) *server {
	process := start(t, env, args...)
	process.Await(`serving the API" url=`)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: security}, Timeout: time.Minute}
	t.Cleanup(client.CloseIdleConnections)
	url := strings.TrimSpace(process.Await("\n"))
	send := client.Do
	if made := regexp.MustCompile(`need the token" file=(.*)`).FindStringSubmatch(process.Log()); made != nil {
		tokens, err := readTokens(strings.Trim(made[1], `"`))
		require.NoError(t, err)
		send = func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("Authorization") == "" {
				r.Header.Set("Authorization", "Bearer "+tokens.Tokens[0])
			}
			return client.Do(r)
		}
	}
	return &server{process, &smtest.Client{T: t, Description: smtest.Describe(t), URL: url, Send: send}}
}

// until repeats a request until it succeeds with a body that matches the pattern.
func (s *server) until(route, pattern string) {
	s.T.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		response := s.Do(route, "{}")
		if response.Status/100 == 2 && regexp.MustCompile(pattern).MatchString(response.Body) {
			return
		}
		if time.Now().After(deadline) {
			s.T.Fatalf("%s never gave %s, but %s\n%s", route, pattern, response.Body, s.Log())
		}
	}
}

func TestSimulatedFabricWithADirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs SIGTERM")
	}
	args := []string{"--sim=ft2-16", "--state-dir", t.TempDir(), "--subnet=lab", "--port-counters=1s", "--counters=all"}
	first := serve(t, nil, nil, args...)
	first.Insist("PUT /v1/partitions/0x10", `{"name":"blue"}`)
	first.until("GET /metrics", `(?s)ibkit_port_rcv_packets_total.*ibkit_port_xmit_bytes_total.*ibkit_sm_partitions{subnet="lab"} 2`)
	first.Kill()

	second := serve(t, nil, nil, args...)
	second.until("GET /readyz", "master")
	second.until("GET /v1/partitions/0x10", "blue")
	second.Stop().OK()
	start(t, nil, "--sim=ft2-16", "--once").Wait().OK()
}

func TestCredentialFlags(t *testing.T) {
	const token = "0123456789abcdef"
	own, clients := testcert.New(t), testcert.New(t)
	args := []string{
		"--sim=ft2-16", "--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--client-ca", clients.CertFile,
		"--token-file", interop.TempFile(t, "token", "\ufeff"+token+"\r\n"),
	}
	s := serve(t, &tls.Config{RootCAs: own.TLS.RootCAs}, nil, args...)
	s.Do("GET /metrics", "").Is(http.StatusUnauthorized)
	s.Do("GET /metrics", "", "Authorization: Bearer "+token).Is(http.StatusOK)
	s.Send = (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.TLS.RootCAs, Certificates: clients.TLS.Certificates}}}).Do
	s.Do("GET /metrics", "").Is(http.StatusOK)
	require.NotContains(t, s.Log(), token)
}

func TestPrefix(t *testing.T) {
	for given, want := range map[string]string{"/ibkit": "/ibkit/a", "/ibkit/": "/ibkit/a", "/": "/a"} {
		require.Equal(t, want, (&flags{etcdPrefix: given, subnet: "a"}).prefix())
	}
}

func TestBadFlags(t *testing.T) {
	const etcd = "--etcd=http://127.0.0.1:0"
	short := interop.TempFile(t, "short", "secret\n")
	for _, c := range []struct {
		code int
		text string
		args []string
	}{
		{daemon.ExitUsage, "--token-file is empty", []string{"--token-file="}},
		{daemon.ExitUsage, "--etcd is empty", []string{"--etcd="}},
		{daemon.ExitUsage, "--etcd-ca needs --etcd", []string{"--etcd-ca", short}},
		{daemon.ExitUsage, "--etcd or --state-dir", []string{etcd, "--state-dir", t.TempDir()}},
		{daemon.ExitUsage, "--subnet wants", []string{"--subnet=a/b"}},
		{daemon.ExitUsage, "go together", []string{"--tls-cert", short}},
		{daemon.ExitUsage, "--client-ca needs --tls-cert", []string{"--client-ca", short}},
		{daemon.ExitUsage, "needs --port-counters", []string{"--counters=all"}},
		{daemon.ExitUsage, "xmit_bites", []string{"--port-counters=1m", "--counters=link_downed,xmit_bites"}},
		{daemon.ExitUsage, "--peer wants", []string{"--peer=sm2"}},
		{daemon.ExitFailure, short + ":1: a token must", []string{"--token-file", short}},
		{daemon.ExitFailure, short + " holds no PEM", []string{etcd, "--etcd-ca", short}},
		{daemon.ExitFailure, "needs TLS", []string{"--listen=:0"}},
	} {
		result := start(t, nil, append(c.args, "--sim=ft2-16")...).Wait()
		require.Equal(t, c.code, result.Code, result.Stderr)
		require.Contains(t, result.Stderr, c.text)
	}
	require.Contains(t, start(t, nil, etcd, "--check").Wait().Stderr, "--etcd needs --subnet")
}
