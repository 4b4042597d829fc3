package etcdstore

import (
	"bytes"
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRecord(f *testing.F) {
	f.Add([]byte("aaa"), []byte("aaaa"))
	f.Add([]byte("abcd"), []byte("ad"))
	f.Add([]byte("a"), []byte{})
	f.Add([]byte("a"), []byte("\x01\x01\x01\x01k"))
	f.Fuzz(func(t *testing.T, old, value []byte) {
		old, value = append([]byte{}, old...), append([]byte{}, value...)
		values := map[string][]byte{"k": bytes.Clone(old), "gone": {1}}
		require.True(t, applyRecord(values, encodeRecord(values, map[string][]byte{"k": value, "new": old, "gone": nil})))
		require.Equal(t, map[string][]byte{"k": value, "new": old}, values)
		applyRecord(map[string][]byte{"k": old}, value) // any bytes, without a panic
	})
}

func TestBadOptions(t *testing.T) {
	_, err := New(nil, Options{Prefix: "/a/@log"})
	require.ErrorContains(t, err, `contains "@"`)
	_, err = Dial([]string{"http://127.0.0.1:0"}, &tls.Config{})
	require.ErrorContains(t, err, "does not use TLS")
}
