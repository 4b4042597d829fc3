//go:build linux

package main

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
)

func TestWithNoCredentialATokenIsMade(t *testing.T) {
	design, _ := smtest.Design(t, smtest.Small)
	sim, _ := interop.Serve(t, design, simserver.Options{})
	dir, env := t.TempDir(), []string{"IBSIM_SOCKNAME=" + sim.Socket}
	path := filepath.Join(dir, "default.token")
	s := serve(t, nil, env, "--ibsim", "--state-dir", dir)
	s.Do("GET /metrics", "", "Authorization: none").Is(http.StatusOK)
	s.Do("PUT /v1/partitions/0x10", "{}", "Authorization: none").Is(http.StatusUnauthorized)
	s.Insist("PUT /v1/partitions/0x10", "{}")
	s.Stop().OK()

	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	tokens, err := readTokens(path)
	require.NoError(t, err)
	require.NotContains(t, s.Log(), tokens.Tokens[0])
	require.NoError(t, makeToken(path))
	again, _ := readTokens(path)
	require.Equal(t, tokens, again)
	require.NoError(t, os.Chmod(path, 0o644))
	require.ErrorContains(t, makeToken(path), "others can use")
}

func TestSIGHUPReadsTheCredentialsAgain(t *testing.T) {
	const first, second, reader = "0123456789abcdef", "fedcba9876543210", "0000000000000000"
	old, renewed, tokens := testcert.New(t), testcert.New(t), interop.TempFile(t, "tokens", first)
	s := serve(t, &tls.Config{RootCAs: old.TLS.RootCAs}, nil, "--sim=ft2-16", "--tls-cert", old.CertFile, "--tls-key", old.KeyFile,
		"--token-file", tokens, "--read-token-file", interop.TempFile(t, "readers", reader))
	sweep := func(token string) smtest.Response { return s.Do("POST /v1/sweep", "", "Authorization: Bearer "+token) }
	reload := func(text, logged string) {
		require.NoError(t, os.WriteFile(tokens, []byte(text), 0o600))
		s.Signal(syscall.SIGHUP)
		s.Await(logged)
	}
	s.Do("GET /metrics", "", "Authorization: Bearer "+reader).Is(http.StatusOK)
	sweep(reader).Is(http.StatusForbidden)
	sweep(second).Is(http.StatusUnauthorized)

	reload("# until Monday\n"+first+"\n\n"+second+"\n", "were read again")
	sweep(first).Is(http.StatusOK)
	sweep(second).Is(http.StatusOK)
	reload(second+"\nhunter2\n", "stay as they were")
	sweep(first).Is(http.StatusOK)

	require.NoError(t, os.Rename(renewed.CertFile, old.CertFile))
	require.NoError(t, os.Rename(renewed.KeyFile, old.KeyFile))
	reload(second, "were read again")
	s.Send = (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: renewed.TLS.RootCAs}}}).Do
	sweep(first).Is(http.StatusUnauthorized)
	sweep(second).Is(http.StatusOK)
	require.NotRegexp(t, "hunter2|"+first+"|"+second, s.Log())
}
