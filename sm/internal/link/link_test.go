package link_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/link/linktest"
	"github.com/ibkit/ibkit/smp"
)

const key mad.Key = 0x5a17

// No port has a LID yet, and no link is Active.
func TestCallsSurviveABadWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pair, random := linktest.NewPair(t), rand.NewChaCha8([32]byte{})
		var calls atomic.Int32
		pair.Listen(t, key, func(from mad.GUID, proved mad.Key, request []byte) []byte {
			assert.Equal(t, pair.Near.GUID, from)
			assert.Equal(t, key, proved)
			calls.Add(1)
			time.Sleep(50 * time.Millisecond) // so that the request is repeated
			return slices.Concat(request, request)
		})
		secret := []byte("a secret")
		pair.SetFilter(func(p testfabric.Packet) bool {
			assert.NotContains(t, string(p.Data), string(secret))
			return false
		})
		pair.SetFaults(testfabric.Faults{Loss: 0.02, Duplication: 0.1, Jitter: time.Millisecond})
		// The first route leads nowhere.
		routes := func() []smp.Route { return []smp.Route{smp.ToLID(99), pair.Route} }
		caller, err := link.Dial(t.Context(), pair.Conn, pair.Near.GUID, key, link.Peer{GUID: pair.Far.GUID, Routes: routes})
		require.NoError(t, err)
		sizes := []int{0, 26, 27, 28, 83, 84, 300, 5000}
		for _, size := range sizes {
			request := append(make([]byte, size), secret...)
			_, _ = random.Read(request[:size])
			reply, err := caller.Call(t.Context(), request)
			require.NoError(t, err, size)
			require.Equal(t, bytes.Repeat(request, 2), reply)
		}
		assert.EqualValues(t, len(sizes), calls.Load(), "each call is handled once")
	})
}

func TestOnlyAManagerWithTheKeyIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pair := linktest.NewPair(t)
		peer := link.Peer{GUID: pair.Far.GUID, Routes: func() []smp.Route { return []smp.Route{pair.Route} }}
		stop := pair.Listen(t, key, func(mad.GUID, mad.Key, []byte) []byte { t.Error("the call was handled"); return nil })
		caller, err := link.Dial(t.Context(), pair.Conn, pair.Near.GUID, key+1, peer)
		require.NoError(t, err)
		_, err = caller.Call(t.Context(), nil)
		assert.ErrorIs(t, err, link.ErrWrongKey)

		stop()
		pair.Listen(t, key, nil)
		_, err = link.Dial(t.Context(), pair.Conn, pair.Near.GUID, key, peer)
		assert.ErrorIs(t, err, link.ErrForeign)
	})
}
