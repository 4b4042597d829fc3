package keyring

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/store"
)

var unset = Config{SM: 1, SA: 1}

// The expected keys are the first halves of what `openssl enc -aes-256-ecb` makes of the same blocks.
func TestDerivedKeysNeverChange(t *testing.T) {
	var counting secret
	for i := range counting {
		counting[i] = byte(i)
	}
	keys := New(unset, &Ring{generation: 1, active: true, secrets: []secret{counting}}, nil)
	assert.Equal(t, []uint64{0x6fa9e0614aba6998, 0x8f1ba155ae45fb4b, 0xb833c993bebcd528, 0xb78e23da7dfee6af},
		[]uint64{uint64(keys.M(0x0002c90300000001)), uint64(keys.SM()), uint64(keys.SA()), uint64(keys.Link())})
}

func TestTheOperatorsKeysAreUsedAsTheyAre(t *testing.T) {
	ring := new(Ring).Renewed()
	keys := New(Config{SM: 5, SA: 6, M: 7}, ring, []mad.Key{8})
	assert.Equal(t, []mad.Key{5, 5, 6, 7}, []mad.Key{keys.SM(), keys.Link(), keys.SA(), keys.M(1)})
	assert.Equal(t, []mad.Key{7, 8, New(unset, ring, nil).M(1)}, keys.Candidates(1))
	assert.Zero(t, keys.Lease())
	assert.Zero(t, New(Config{}, ring, nil).SA())
}

func TestAnEarlierSecretOpensPortsAndNothingElse(t *testing.T) {
	first := new(Ring).Renewed().Admitting(3, 4)
	before, after := New(unset, first, nil), New(unset, first.Renewed(4), nil)
	assert.Equal(t, []mad.Key{after.M(1), before.M(1)}, after.Candidates(1))
	assert.Equal(t, []mad.Key{0}, after.Candidates(0))
	assert.NotContains(t, after.LinkKeys(), before.Link())
	shown, _ := after.SMFor(1, before.M(1))
	assert.Equal(t, before.SM(), shown)
	_, trusted := after.SMFor(1, after.M(2))
	assert.False(t, trusted)
	assert.True(t, after.Admits(3))
	assert.False(t, after.Admits(4))

	retired := New(unset, after.Ring.Retired(), nil)
	assert.Equal(t, []mad.Key{0, after.M(1), before.M(1)}, retired.Candidates(1))
	assert.Equal(t, []mad.Key{1, 1}, []mad.Key{retired.SM(), retired.SA()})
}

func TestAnOldCopyUndoesNothing(t *testing.T) {
	old := new(Ring).Renewed()
	later := old.Renewed().Admitting(9)
	assert.Equal(t, later, later.Merge(old))
	assert.Equal(t, later, old.Merge(later))
	assert.Equal(t, later, later.Merge(new(Ring)))

	unrelated := new(Ring).Renewed()
	assert.True(t, later.Merge(unrelated).Knows(unrelated))
	for range 2 * KeptSecrets {
		later = later.Renewed()
	}
	assert.Len(t, later.secrets, KeptSecrets)
}

func TestTheStoredForm(t *testing.T) {
	ring := new(Ring).Renewed().Renewed().Admitting(7, 2)
	value := ring.Encode()
	read, err := Decode(value)
	require.NoError(t, err)
	assert.Equal(t, ring, read)
	for size := range value {
		_, err = Decode(value[:size])
		require.ErrorIs(t, err, store.ErrCorrupt, size)
	}
	value[0]++
	_, err = Decode(value)
	require.ErrorIs(t, err, store.ErrTooNew)
	assert.Equal(t, "[redacted redacted]", fmt.Sprintf("%x", ring.secrets))
}
