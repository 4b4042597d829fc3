// Package gmp queries the agents that devices have on queue pair 1, such as the performance
// agent. It holds what the scans of counters and of link health share: flow control, the
// handling of Busy and Redirect, and the walk over a whole fabric.
package gmp

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// The default limits. They are those that NVIDIA's manager has for SMPs.
const (
	DefaultWindow    = 32
	DefaultPerDevice = 2
)

// ErrNoLID is the error of a port that no subnet manager has given an address.
var ErrNoLID = errors.New("the port has no LID: is a subnet manager running?")

// Options tunes a Client. Zero means the default.
type Options struct {
	Window, PerDevice int
	Timeout           time.Duration
	Attempts          int
	SL                mad.SL
	// BeforeSend is called before each query takes its place in the window. An error fails the query.
	BeforeSend func(context.Context) error
}

// Client bounds the queries of all its agents. It is safe for concurrent use.
type Client struct {
	conn    *umad.Conn
	options Options
	window  semaphore

	mu      sync.Mutex
	devices map[mad.LID]semaphore

	// keyed is set once the local port has ignored an SMP, so that scans do not go on violating its M_Key.
	keyed atomic.Bool
}

// NewClient returns a client that sends through conn.
func NewClient(conn *umad.Conn, o Options) *Client {
	if o.Window <= 0 {
		info, _ := conn.Info() // If the port fails, the first request reports that.
		o.Window = cmp.Or(info.Window, DefaultWindow)
	}
	o.PerDevice = cmp.Or(max(o.PerDevice, 0), DefaultPerDevice)
	o.Attempts = cmp.Or(max(o.Attempts, 0), umad.DefaultAttempts)
	o.Timeout = cmp.Or(max(o.Timeout, 0), umad.DefaultTimeout)
	return &Client{conn: conn, options: o, window: make(semaphore, o.Window), devices: map[mad.LID]semaphore{}}
}

func (c *Client) device(lid mad.LID) semaphore {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.devices[lid] == nil {
		c.devices[lid] = make(semaphore, c.options.PerDevice)
	}
	return c.devices[lid]
}

// semaphore is a [umad.Gate].
type semaphore chan struct{}

func (s semaphore) Enter(ctx context.Context) error {
	select {
	case s <- struct{}{}: // Trying this first avoids the lock of a context that all workers share.
		return nil
	default:
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s semaphore) Leave() { <-s }
