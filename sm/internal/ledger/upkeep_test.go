package ledger

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/store"
)

func TestFormatOneOfDrainsAndSeats(t *testing.T) {
	list := []drains.Drain{{
		Key:  drains.Key{Target: status.Place{Node: 0x11, Number: 2}, Cause: drains.Failing},
		Peer: status.Place{Node: 0x33, Number: 4}, Reason: "\xff", Since: time.Unix(5, 6), Serials: [2]string{"A", ""},
	}}
	seats := []routing.Seat{{Switch: 0x11, Port: 1, Host: 0x20, HostPort: 0x21, LID: 7}, {Switch: 0x11, Port: 2, Host: 0x22, HostPort: 0x23, LID: 200, LMC: 3}}
	const (
		places = "0000000000000011" + "02" + "0000000000000033" + "04"
		times  = "0000000000000005" + "06" + "fffffff1886e0900" + "00"
		texts  = "076661696c696e67" + "01ff" + "0141" + "00"
	)
	values := keeper.Values{keyDrains: encodeDrains(nil), keyDamped: encodeDrains(list), keySeats: encodeSeats([]routing.Seat{seats[1], seats[0]})}
	assert.Equal(t, "0101"+places+times+texts, hex.EncodeToString(values[keyDamped]))
	assert.Equal(t, "0102"+"110120210700"+"00020202c80103", hex.EncodeToString(values[keySeats]))
	r, err := decodeRecords(values)
	require.NoError(t, err)
	assert.Equal(t, Upkeep{Automatic: list, Seats: seats}, r.upkeep)

	for key, value := range values {
		for n := range value {
			_, err := decodeRecords(keeper.Values{key: value[:n]})
			assert.ErrorIs(t, err, store.ErrCorrupt, "%s cut after %d bytes", key, n)
		}
		_, err := decodeRecords(keeper.Values{key: append([]byte{2}, value[1:]...)})
		assert.ErrorIs(t, err, store.ErrTooNew)
	}
}
