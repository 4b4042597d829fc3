package partition_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

func TestFit(t *testing.T) {
	type keys = []mad.PKey
	for name, c := range map[string]struct{ current, wanted, narrowed, final, overflow keys }{
		"after a reset":              {keys{0xffff}, keys{0x7fff, 0x8001}, keys{0x7fff, 0, 0}, keys{0x7fff, 0x8001, 0}, nil},
		"a key keeps its index":      {keys{0x7fff, 1, 2}, keys{0x7fff, 2}, keys{0x7fff, 0, 2}, keys{0x7fff, 0, 2}, nil},
		"an upgrade waits":           {keys{0x7fff, 0, 2}, keys{0x7fff, 0x8002}, keys{0x7fff, 0, 2}, keys{0x7fff, 0, 0x8002}, nil},
		"a freed index is used last": {keys{0x7fff, 0, 2}, keys{0x7fff, 3}, keys{0x7fff, 0, 0}, keys{0x7fff, 3, 0}, nil},
		"but it is used":             {keys{0x7fff, 2}, keys{0x7fff, 3}, keys{0x7fff, 0}, keys{0x7fff, 3}, nil},
		"index 0 is taken over":      {keys{0x7fff, 2}, keys{2, 0x7fff}, keys{0x7fff, 2, 0}, keys{2, 0, 0x7fff}, nil},
		"old keys beat new ones":     {keys{0x7fff, 2}, keys{0x7fff, 1, 2}, keys{0x7fff, 2}, keys{0x7fff, 2}, keys{1}},
		"the default beats them":     {keys{0x7fff, 2}, keys{1, 2, 0x7fff}, keys{0x7fff, 2}, keys{1, 0x7fff}, keys{2}},
		"both":                       {keys{0x7fff, 1}, keys{0x7fff, 1, 0x8001}, keys{0x7fff, 1, 0}, keys{0x7fff, 1, 0x8001}, nil},
		"empty as 0x8000":            {keys{0xffff, 0x8000}, keys{0, 0xffff}, keys{0xffff, 0x8000}, keys{0xffff, 0x8000}, nil},
		"no table":                   {keys{0xffff}, keys{0x7fff}, keys{}, keys{}, keys{0x7fff}},
	} {
		want := partition.Change{Narrowed: c.narrowed, Final: c.final, Overflow: c.overflow}
		assert.Equal(t, want, partition.Fit(c.current, c.wanted, len(c.final)), name)
	}
}

func TestFitNeverWidens(t *testing.T) {
	key := rapid.SampledFrom([]mad.PKey{0, 0x8000, 1, 0x8001, 2, 0x8002, 3, 0x8004, 0x7fff, 0xffff})
	grants := func(table []mad.PKey, key mad.PKey) bool {
		return !key.IsValid() || slices.Contains(table, key) || slices.Contains(table, key.Full())
	}
	rapid.Check(t, func(t *rapid.T) {
		current, wanted := rapid.SliceOfN(key, 0, 7).Draw(t, "current"), rapid.SliceOfN(key, 0, 7).Draw(t, "wanted")
		capacity := rapid.IntRange(1, 7).Draw(t, "capacity")
		change := partition.Fit(current, wanted, capacity)
		for i := range capacity {
			require.True(t, grants(current, change.Narrowed[i]) && grants(wanted, change.Narrowed[i]))
			require.True(t, !change.Final[i].IsValid() || slices.Contains(wanted, change.Final[i]))
			require.True(t, change.Final[i].IsValid() || change.Overflow == nil, "overflow with room to spare")
		}
		for _, key := range wanted {
			require.True(t, !key.IsValid() || slices.Contains(change.Final, key) != slices.Contains(change.Overflow, key))
		}
		again := partition.Fit(change.Final, wanted, capacity)
		require.Equal(t, change.Final, again.Narrowed, "a table that is right needs no write")
		require.Equal(t, change.Final, again.Final, "a table that is right needs no write")
	})
}
