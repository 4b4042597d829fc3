package ledger

import (
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/archive"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/store"
)

// recordsVersion1 reads a fixture that every later release must open.
func recordsVersion1(t testing.TB) map[string][]byte {
	text, err := os.ReadFile("testdata/records-v1.txt")
	require.NoError(t, err)
	values := map[string][]byte{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		values[fields[0]], err = hex.DecodeString(fields[1])
		require.NoError(t, err)
	}
	return values
}

func TestRecordsOfVersion1(t *testing.T) {
	values := recordsVersion1(t)
	r, err := decodeRecords(values)
	require.NoError(t, err)
	assert.Equal(t, mad.GUID(0x0002c90300000005), r.master)
	assert.Equal(t, lids.Memory{0x0002c90300000005: 1, 0x0002c90300000009: 0xbfff}, r.lids)
	assert.Equal(t, []mad.Key{0xbb, 0xaa}, r.mkeys)
	stored, err := policy.Decode(values, policy.NewFile(nil))
	require.NoError(t, err)
	assert.Equal(t, []mad.PKey{0x10, 0x7fff}, stored.Revoking())
	assert.Equal(t, Coverage(nil).With(1).With(8), r.covered)
	assert.False(t, stored.Hold().Active())
	assert.Equal(t, []partition.Member{{GUID: 0x0002c90300000009, Membership: partition.Full}}, stored.Policy().Partition(0x10).Members)
	assert.Equal(t, archive.With(nil, values), map[string][]byte{
		keyMaster: encodeMaster(r.master), keyLIDs: encodeLIDs(r.lids), keyMKeys: encodeMKeys(r.mkeys),
		keyCoverage: encodeCoverage(r.covered),
	})
}

func TestNewerRecordIsRefusedByName(t *testing.T) {
	for key, value := range archive.With(nil, recordsVersion1(t)) {
		value[0] = recordFormat + 1
		_, err := decodeRecords(map[string][]byte{key: value})
		assert.ErrorIs(t, err, store.ErrTooNew)
		assert.ErrorContains(t, err, key)
	}
}

func FuzzRecords(f *testing.F) {
	for key, value := range recordsVersion1(f) {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		_, err := decodeRecords(map[string][]byte{key: value})
		assert.True(t, err == nil || errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrTooNew), err)
	})
}
