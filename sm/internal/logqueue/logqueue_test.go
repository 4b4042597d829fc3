package logqueue_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm/internal/logqueue"
)

// gate is a writer that waits until it is opened.
type gate struct {
	opened  chan struct{}
	written bytes.Buffer
}

func (g *gate) Write(p []byte) (int, error) {
	<-g.opened
	return g.written.Write(p)
}

func TestABlockedHandlerLosesTheLatestLinesAndIsToldSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &gate{opened: make(chan struct{})}
		queue := logqueue.New(slog.NewTextHandler(out, nil))
		log, began := slog.New(queue).With("port", 7), time.Now()
		log.Info("first")
		synctest.Wait()
		for n := range 5000 {
			log.Info("next", "n", n)
		}
		queue.Flush(time.Second)
		require.Equal(t, time.Second, time.Since(began), "only Flush has waited, and no longer than it was told")

		close(out.opened)
		queue.Flush(time.Second)
		lines := strings.Split(strings.TrimSpace(out.written.String()), "\n")
		require.Len(t, lines, 1+4096+1)
		assert.Contains(t, lines[0], "msg=first port=7")
		assert.Contains(t, lines[4096], "n=4095")
		assert.Contains(t, lines[4097], "has lost 904 lines")
	})
}
