package history_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm/internal/history"
)

func record(text string) history.Record {
	return history.Record{Time: time.Unix(1e9, 0), Tags: []byte("tag"), Data: []byte(text)}
}

func texts(log *history.Log) (all []string) {
	for _, found := range log.Find(0, func(*history.Record) bool { return true }) {
		all = append(all, string(found.Data))
	}
	return all
}

func apply(held, changes map[string][]byte) {
	maps.Copy(held, changes)
	maps.DeleteFunc(held, func(_ string, value []byte) bool { return value == nil })
}

func TestTheHistoriesOfASplitFabricAreMerged(t *testing.T) {
	a, b, held := history.New(1), history.New(2), map[string][]byte{}
	a.Append(history.Changes, record("before"))
	apply(held, a.Unsaved(held, history.MaxSize))
	b.Merge(held)
	a.Append(history.Changes, record("left"))
	b.Append(history.Observations, record("right"))
	for _, log := range []*history.Log{b, a, b} {
		apply(held, log.Unsaved(held, history.MaxSize))
	}
	assert.ElementsMatch(t, []string{"before", "left", "right"}, texts(a))
	assert.Equal(t, texts(a), texts(b))
	assert.Empty(t, a.Unsaved(held, history.MaxSize))
}

func TestManyRestartsLeaveFewValues(t *testing.T) {
	held := map[string][]byte{}
	var log *history.Log
	for i := range 200 {
		log = history.New(1)
		log.Merge(held)
		log.Append(history.Observations, record(fmt.Sprint(i)))
		apply(held, log.Unsaved(held, history.MaxSize))
	}
	assert.Len(t, held, 128)
	assert.Equal(t, "199", texts(log)[127])
}

func versionOne(t *testing.T) map[string][]byte {
	paths, err := filepath.Glob("testdata/v1/*")
	require.NoError(t, err)
	values := map[string][]byte{}
	for _, path := range paths {
		values[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return values
}

func TestVersionOneIsRead(t *testing.T) {
	for revision, want := range map[uint64]string{6: "trap drain edit", 7: "trap drain edit move"} {
		log := history.New(1)
		log.Inherit(versionOne(t), revision)
		assert.Equal(t, want, strings.Join(texts(log), " "))
	}
}

func TestDamageCostsOnlyItsOwnValue(t *testing.T) {
	for key, value := range versionOne(t) {
		for i := range 2 * len(value) {
			values := versionOne(t)
			if i < len(value) {
				values[key] = value[:i]
			} else {
				values[key][i-len(value)] ^= 0x55
			}
			log := history.New(1)
			log.Inherit(values, 7)
			log.Append(history.Changes, record("next"))
			require.Contains(t, texts(log), "next")
			require.GreaterOrEqual(t, len(texts(log)), 3)
		}
	}
}
