package etcdstore

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRecord(f *testing.F) {
	f.Add(encodeRecord(map[string][]byte{"a": {1, 2}, "empty": {}, "deleted": nil}))
	f.Add([]byte("\x02a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, record []byte) {
		first, second := map[string][]byte{}, map[string][]byte{}
		applyRecord(first, record)
		require.True(t, applyRecord(second, encodeRecord(first)))
		require.Equal(t, first, second)
	})
}

func TestBadOptions(t *testing.T) {
	_, err := New(nil, Options{Prefix: "/a/@log"})
	require.ErrorContains(t, err, `contains "@"`)
	_, err = Dial([]string{"http://127.0.0.1:0"}, &tls.Config{})
	require.ErrorContains(t, err, "does not use TLS")
}
