package main

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
)

func TestHostsSeeAShortGap(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	for _, o := range []options{{}, {stop: true}, {separate: true}} {
		synctest.Test(t, func(t *testing.T) {
			o.log = slog.New(slog.DiscardHandler)
			result, err := o.run(t.Context(), design)
			require.NoError(t, err)
			require.Len(t, result.Hosts, 7)
			for _, h := range result.Hosts {
				assert.Len(t, h.Masters, 2)
				assert.True(t, h.Member)
				assert.Equal(t, o.stop, h.Failed == 0)
				assert.Less(t, h.LongestWait, 150*time.Millisecond)
			}
			var text strings.Builder
			require.NoError(t, result.print(&text))
			assert.Contains(t, text.String(), "LIDs changed: 0. Routes changed: 0.")
		})
	}
}
