package role

import (
	"context"
	"sync/atomic"
	"time"
)

// Lease is the election's permission to write. InfiniBand has no fencing, so this
// check before each SMP is all that holds back a master that has been paused.
type Lease struct{ current atomic.Pointer[grant] }

type grant struct {
	until    time.Time
	replaced chan struct{}
}

func (l *Lease) grant(until time.Time) {
	if old := l.current.Swap(&grant{until, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// Held reports whether this manager may write now.
func (l *Lease) Held() bool { return time.Now().Before(l.current.Load().until) }

// Wait returns once the lease is held. It looks at ctx last, because the election
// cancels the work that a lapse has outdated before it renews the lease.
func (l *Lease) Wait(ctx context.Context) error {
	for {
		g := l.current.Load()
		if time.Now().Before(g.until) {
			return ctx.Err()
		}
		select {
		case <-g.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
