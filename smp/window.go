package smp

import (
	"context"
	"sync"
	"sync/atomic"
)

// spareWorkers keep the window full while others wait for silent nodes.
const spareWorkers = 28

// window is the [umad.Gate] that bounds the SMPs on the wire.
type window struct {
	slots      chan struct{}
	beforeSend func(context.Context) error
}

func newWindow(size int, beforeSend func(context.Context) error) *window {
	return &window{slots: make(chan struct{}, size), beforeSend: beforeSend}
}

func (w *window) Enter(ctx context.Context) error {
	select {
	case w.slots <- struct{}{}: // spares the lock of a context that all workers share
	default:
		select {
		case w.slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if w.beforeSend == nil {
		return nil
	}
	err := w.beforeSend(ctx)
	if err != nil {
		w.Leave()
	}
	return err
}

func (w *window) Leave() { <-w.slots }

// Each calls do for every i from 0 to n-1, from enough goroutines to keep the
// client's window full, and returns when all calls have. Calls start in order.
// If ctx ends or the port fails, the rest are skipped and Each returns the cause.
func (c *Client) Each(ctx context.Context, n int, do func(i int)) error {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(n) && ctx.Err() == nil && c.conn.Err() == nil; i = next.Add(1) - 1 {
			do(int(i))
		}
	}
	var workers sync.WaitGroup
	for range min(n, c.options.Window+spareWorkers) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return c.conn.Err()
}
