package sa

import (
	"context"
	"sync"
	"time"

	"github.com/ibkit/ibkit/umad"
)

// checkInterval is how often a keeper looks for a change of manager, and retries a failure.
const checkInterval = 500 * time.Millisecond

// keeper asserts something at the SA again and again, until it is stopped.
type keeper struct {
	client *Client
	assert func(context.Context) error
	period time.Duration
	cancel context.CancelFunc
	done   chan struct{}

	mu     sync.Mutex
	err    error
	closed bool
}

// keep calls assert once, and if that works again every period and after each change of manager or of the local LID.
// The later calls outlive ctx.
func (c *Client) keep(ctx context.Context, period time.Duration, assert func(context.Context) error) (*keeper, error) {
	port, _ := c.localPort(0) // If the port fails, assert reports that.
	began := time.Now()
	if err := assert(ctx); err != nil {
		return nil, err
	}
	k := &keeper{client: c, assert: assert, period: period, done: make(chan struct{})}
	ctx, k.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go k.run(ctx, port, began.Add(period))
	return k, nil
}

func (k *keeper) run(ctx context.Context, asserted umad.PortInfo, due time.Time) {
	defer close(k.done)
	ticker := time.NewTicker(min(checkInterval, k.period))
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		case <-k.client.conn.Done():
			k.setErr(k.client.conn.Err())
			return
		}
		port, err := k.client.localPort(checkInterval / 2)
		if err == nil && (failing || port != asserted || !time.Now().Before(due)) {
			asserted, due = port, time.Now().Add(k.period)
			// An assertion that was cancelled in flight could undo the withdrawal that follows it.
			err = k.assert(context.WithoutCancel(ctx))
		}
		failing = err != nil
		k.setErr(err)
	}
}

func (k *keeper) setErr(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
}

func (k *keeper) lastErr() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// stop ends the assertions and calls withdraw, unless that was done before.
func (k *keeper) stop(ctx context.Context, withdraw func() error) error {
	k.mu.Lock()
	again := k.closed
	k.closed = true
	k.mu.Unlock()
	if again {
		return nil
	}
	k.cancel()
	select {
	case <-k.done:
	case <-ctx.Done():
	}
	return withdraw()
}
