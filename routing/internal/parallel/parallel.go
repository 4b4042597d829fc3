// Package parallel shares independent pieces of work among the processors.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Each does the pieces 0 to n-1, in no particular order, and stops early if ctx ends.
// It calls newWorker once for each goroutine, one call at a time, so that the function
// returned can own scratch space. A worker takes batch consecutive pieces at once.
func Each(ctx context.Context, n, batch int, newWorker func() func(piece int)) error {
	var (
		next  atomic.Int64
		group sync.WaitGroup
	)
	run := func(work func(int)) {
		for ctx.Err() == nil {
			first := int(next.Add(int64(batch))) - batch
			if first >= n {
				return
			}
			for piece := first; piece < min(first+batch, n); piece++ {
				work(piece)
			}
		}
	}
	for range min(runtime.GOMAXPROCS(0), n/batch) - 1 {
		work := newWorker()
		group.Go(func() { run(work) })
	}
	run(newWorker())
	group.Wait()
	return ctx.Err()
}
