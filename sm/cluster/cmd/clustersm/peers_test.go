package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
)

// These addresses are only text.
func TestURLsOfPeers(t *testing.T) {
	here, err := os.Hostname()
	require.NoError(t, err)
	assert.Equal(t, "https://"+here+":9470", advertised(":9470", "https://[::]:9470"))
	assert.Equal(t, "https://sm1.invalid:9470", advertised("sm1.invalid:9470", "https://192.0.2.1:9470"))
	assert.Equal(t, "http://[::1]:4711", advertised("[::1]:0", "http://[::1]:4711"))

	p := &peers{known: map[mad.GUID]peer{1: {"http://127.0.0.1:9470", here}, 2: {"http://127.0.0.1:9470", here + "2"}, 3: {URL: "https://sm3.invalid"}}}
	for port, want := range map[mad.GUID]string{1: "http://127.0.0.1:9470", 2: "", 3: "https://sm3.invalid", 4: ""} {
		assert.Equal(t, want, p.locate(t.Context(), port))
	}
}

func TestNamesOfTokens(t *testing.T) {
	clients, err := readTokens(interop.TempFile(t, "tokens", "0123456789abcdef\t# night shift \r\n0123456789#abcdef\n"))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"0123456789abcdef": "night shift", "0123456789#abcdef": ""}, clients.Names)
	_, err = readTokens(interop.TempFile(t, "tokens", "0123456789abcdef and more\n"))
	assert.ErrorContains(t, err, "one word")
}
