package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/store"
)

func manyTenants(n int) *State {
	policy := new(partition.Policy)
	for i := range n {
		policy.Partitions = append(policy.Partitions, partition.Partition{Key: mad.PKey(1 + i), Members: []partition.Member{{GUID: 1}, {GUID: 2}}})
	}
	s := New().Offering(1, first, NewFile(policy))
	return s.Settling(s, attendance())
}

func TestCommitHoldsTheChange(t *testing.T) {
	stored, written := Encode(manyTenants(500)), 0
	whole := len(stored.segments[0])
	const edits = 200
	for i := range edits {
		next := stored.Next(edit(t, stored.State, 1, admit(mad.PKey(1+i), 3)))
		before := stored.Values()
		for key, value := range next.Values() {
			if !bytes.Equal(value, before[key]) {
				written += len(value)
			}
		}
		stored = next
		require.Less(t, len(stored.segments), 12)
	}
	assert.Less(t, written/edits, whole/30)
}

func version1(origin Digest, text string) map[string][]byte {
	return map[string][]byte{
		keyIndex:      slices.Concat([]byte{1, 1}, origin[:], make([]byte, 16), []byte(text)),
		keyMasterV1:   {1, 0, 0, 0, 0, 0, 0, 0, byte(first)},
		keyRevokingV1: {1, 0, byte(red)},
	}
}

func TestFormat1(t *testing.T) {
	const edited = closed + "red=0x10 : 2=full, 3=full, 4=full; blue=0x11 : 5=full;\n"
	old, next := file(t, "red=0x10 : 1=full, 2=full, 3=full;"), file(t, "red=0x10 : 1=full, 2=full, 6=full;")
	for name, atFirst := range map[string]*File{"with its file": old, "with no file at first": NewFile(nil)} {
		stored, err := Decode(version1(Digest{1}, edited), atFirst)
		require.NoError(t, err, name)
		assert.True(t, stored.Migrated())
		assert.Equal(t, []mad.PKey{red}, stored.Revoking())
		stored, err = Decode(stored.Values(), atFirst)
		require.NoError(t, err, name)

		s := stored.Offering(1, first, old)
		assert.Equal(t, holdings(conf(t, edited)), holdings(s.Policy()), name)
		s = s.Offering(1, first, next)
		assert.Equal(t, []mad.GUID{2, 4, 6}, members(s, red), name)
		assert.Equal(t, []mad.GUID{5}, members(s, blue), name)
	}

	sum := sha256.Sum256([]byte(edited))
	stored, err := Decode(version1(Digest(sum[:]), edited), next)
	require.NoError(t, err)
	assert.Equal(t, holdings(conf(t, closed+"red=0x10 : 1=full, 2=full, 6=full;")), holdings(stored.Offering(1, first, next).Policy()),
		"a policy that was never edited follows a file that changed with the upgrade")

	stored, err = Decode(version1(Digest{}, edited), NewFile(nil))
	require.NoError(t, err)
	assert.Equal(t, []mad.GUID{5}, members(stored.Offering(1, first, old), blue), "it was made by edits alone")
}

func TestFormat1WithMoreGroupsThanAFileMayHave(t *testing.T) {
	var text strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&text, "=0x0011 :\n\tmgid=ff12:1234::%x, sl=0\n\tNONE;\n", i)
	}
	stored, err := Decode(version1(Digest{}, text.String()+"=0x0011, ipoib :\n\t0x5=full;\n"+closed), NewFile(nil))
	require.NoError(t, err)
	assert.Equal(t, []mad.GUID{5}, members(stored.State, blue))
	assert.True(t, stored.Policy().Partition(blue).IPoIB)
	assert.Len(t, stored.Policy().Partition(blue).Groups, maxGroups)
}

func TestDamageIsNoticed(t *testing.T) {
	stored := Encode(manyTenants(20))
	values := stored.Next(edit(t, stored.State, 1, revoke(1, 1))).Values()
	require.Len(t, values, 3)
	for key, value := range values {
		damaged := maps.Clone(values)
		damaged[key] = value[:len(value)-1]
		_, err := Decode(damaged, noFile())
		assert.ErrorIs(t, err, store.ErrCorrupt, key)
	}
	for name, segment := range map[string][]byte{"missing": nil, "from a backup": Encode(manyTenants(19)).segments[0]} {
		mixed := maps.Clone(values)
		mixed[segmentKey(0)] = segment
		read, err := Decode(mixed, noFile())
		require.NoError(t, err, name)
		assert.Empty(t, Edited(read.State), name)
		assert.EqualValues(t, 2, read.Lost(), name)
	}
	_, err := Decode(map[string][]byte{keyIndex: {format + 1}}, noFile())
	assert.ErrorIs(t, err, store.ErrTooNew)
}

func FuzzDecode(f *testing.F) {
	s := edit(f, edit(f, started(f, "red=0x10 : 1=full;"), 1, admit(red, 2)), 1, create(blue, 3)).Holding(1, Hold{
		Contradicted: true, Differences: []Difference{{2, mad.NodeCA, red, 0, red.Full()}}, Awaited: []mad.GUID{peer},
	})
	f.Add([]byte{format, 1, 1}, Encode(s).segments[0])
	f.Add(version1(Digest{1}, closed)[keyIndex], []byte{})
	f.Fuzz(func(t *testing.T, index, segment []byte) {
		stored, err := Decode(map[string][]byte{keyIndex: index, segmentKey(0): segment}, noFile())
		if err != nil {
			require.True(t, errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrTooNew), err)
			return
		}
		merged := stored.Merge(s)
		Overrides(merged, noFile())
		Judge(merged, holdings(s.Policy()))
		Erased(merged, nil)
	})
}

func BenchmarkEditAmong4000Partitions(b *testing.B) {
	stored := Encode(manyTenants(4000))
	for i := 0; b.Loop(); i++ {
		stored = stored.Next(edit(b, stored.State, 1, admit(mad.PKey(1+i%4000), mad.GUID(3+i))))
	}
}

// The fixture has a file, edits, pending changes, a manager and a hold. It must stay as it is, since Stores hold such values.
func TestFormat2(t *testing.T) {
	text, err := os.ReadFile("testdata/format-2.json")
	require.NoError(t, err)
	var values map[string][]byte
	require.NoError(t, json.Unmarshal(text, &values))
	stored, err := Decode(values, noFile())
	require.NoError(t, err)
	assert.Equal(t, []mad.GUID{2, 3}, members(stored.State, red))
	assert.Equal(t, []mad.GUID{4}, members(stored.State, blue))
	assert.Equal(t, []mad.GUID{peer}, stored.Hold().Awaited)
	assert.Equal(t, FileInForce, stored.Standing(first, NewFile(conf(t, closed+"red=0x10, ipoib : 1=full, 2=full;")).Digest()))
}
