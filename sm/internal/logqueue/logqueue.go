// Package logqueue passes log records to a handler on a goroutine of its own, so that a handler which blocks stalls nobody.
package logqueue

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// limit is how many records wait at most. Later ones are counted and dropped.
const limit = 4096

// Queue is a [slog.Handler].
type Queue struct {
	handler slog.Handler
	backlog *backlog
}

type backlog struct {
	mu      sync.Mutex
	entries []entry
	dropped int
	drained chan struct{} // nil unless a goroutine is at work, and closed when that has finished
}

type entry struct {
	handler slog.Handler
	record  slog.Record
}

// New returns a queue in front of handler.
func New(handler slog.Handler) *Queue { return &Queue{handler, new(backlog)} }

// Enabled implements [slog.Handler].
func (q *Queue) Enabled(ctx context.Context, level slog.Level) bool {
	return q.handler.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (q *Queue) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Queue{q.handler.WithAttrs(attrs), q.backlog}
}

// WithGroup implements [slog.Handler].
func (q *Queue) WithGroup(name string) slog.Handler {
	return &Queue{q.handler.WithGroup(name), q.backlog}
}

// Handle implements [slog.Handler]. It never waits.
func (q *Queue) Handle(_ context.Context, record slog.Record) error {
	b := q.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) >= limit {
		b.dropped++
		return nil
	}
	b.entries = append(b.entries, entry{q.handler, record.Clone()})
	if b.drained == nil {
		b.drained = make(chan struct{})
		go b.drain()
	}
	return nil
}

func (b *backlog) drain() {
	for entries := b.take(); len(entries) > 0; entries = b.take() {
		for _, e := range entries {
			_ = e.handler.Handle(context.Background(), e.record) // a logger has nobody to tell
		}
	}
}

func (b *backlog) take() []entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries := b.entries
	if b.dropped > 0 {
		message := fmt.Sprintf("the log was too slow, and has lost %d lines", b.dropped)
		entries = append(entries, entry{entries[0].handler, slog.NewRecord(time.Now(), slog.LevelWarn, message, 0)})
	}
	if len(entries) == 0 {
		close(b.drained)
		b.drained = nil
	}
	b.entries, b.dropped = nil, 0
	return entries
}

// Flush waits until the handler has taken all records, or until patience has run out.
func (q *Queue) Flush(patience time.Duration) {
	q.backlog.mu.Lock()
	drained := q.backlog.drained
	q.backlog.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(patience):
		}
	}
}
