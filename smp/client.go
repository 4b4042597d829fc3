package smp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// The defaults of [Options] on a real fabric, which are those of NVIDIA's subnet manager.
const (
	DefaultWindow       = 32
	DefaultDeviceWindow = 2
	DefaultLongTimeout  = time.Second
)

// Options tunes a [Client]. The zero value suits real switches with no M_Key.
type Options struct {
	// Window is the most SMPs on the wire at once. 0 means [DefaultWindow], or what
	// the port reports if its transport never drops any. An SMP that is unanswered
	// after an eighth of Timeout counts no longer, so that dead nodes hold nobody up.
	Window int
	// DeviceWindow is the most requests that one device is sent at once, overdue ones included.
	// 0 means [DefaultDeviceWindow], or no limit if the transport never drops an SMP. The client
	// tells devices apart by their routes, so reach each one by a single route.
	//
	// Once more requests than that have timed out in a row at a device, those for the
	// same attribute that waited behind them fail with [umad.ErrTimeout] and are not sent.
	DeviceWindow int
	// Timeout is the wait for each attempt; 0 means [umad.DefaultTimeout].
	Timeout time.Duration
	// LongTimeout takes the place of a shorter Timeout for the Sets with which switches are known to
	// be slow: PortInfo of port 0, and optimized SL-to-VL maps. Such a Set has its device to
	// itself. 0 means [DefaultLongTimeout].
	LongTimeout time.Duration
	// Attempts is how often an SMP is sent with each key; 0 means [umad.DefaultAttempts].
	// A device that answers Busy is asked again for as long as these attempts would have taken.
	Attempts int
	// MKeys are the M_Keys that the ports may have. A port with another key stays
	// silent, so each is tried in turn, starting with the one that worked last.
	MKeys []mad.Key
	// BeforeSend, if set, is called before every attempt. It may wait, and an
	// error from it fails the request.
	BeforeSend func(ctx context.Context) error
}

// Client sends SMPs. It is safe for concurrent use.
type Client struct {
	shared *shared
	// starts is the further limit of a client that [Client.Paced] has made, and otherwise nil.
	starts semaphore
}

// shared is what a client has in common with those that [Client.Paced] makes of it.
type shared struct {
	conn     *umad.Conn
	options  Options
	window   semaphore
	devices  *devices // nil if there is no limit for each device
	workers  workerPool
	lastKey  atomic.Int32 // index in options.MKeys
	requests sync.Pool    // of *request
}

// payload is the room for an attribute in an SMP.
type payload = [64]byte

// NewClient returns a client with the default [Options].
func NewClient(conn *umad.Conn) *Client { return Options{}.NewClient(conn) }

// NewClient returns a client with these options.
func (o Options) NewClient(conn *umad.Conn) *Client {
	info, _ := conn.Info() // If the port fails, the first request reports that.
	o.Window = cmp.Or(max(o.Window, 0), info.Window, DefaultWindow)
	o.Timeout = cmp.Or(max(o.Timeout, 0), umad.DefaultTimeout)
	o.LongTimeout = max(o.Timeout, cmp.Or(max(o.LongTimeout, 0), DefaultLongTimeout))
	o.Attempts = cmp.Or(max(o.Attempts, 0), umad.DefaultAttempts)
	if len(o.MKeys) == 0 {
		o.MKeys = []mad.Key{0}
	}
	o.MKeys = slices.Clone(o.MKeys)
	s := &shared{conn: conn, options: o, window: make(semaphore, o.Window)}
	s.workers.window = o.Window
	s.requests.New = func() any { return &request{shared: s} }
	if o.DeviceWindow > 0 || info.Window == 0 {
		s.devices = newDevices(cmp.Or(max(o.DeviceWindow, 0), DefaultDeviceWindow), &s.workers)
	}
	return &Client{shared: s}
}

// Conn returns the connection that the client uses.
func (c *Client) Conn() *umad.Conn { return c.shared.conn }

// Windows returns how many SMPs the client keeps on the wire at most: in all, and for one device.
func (c *Client) Windows() (all, device int) {
	all = c.shared.options.Window
	if c.shared.devices == nil {
		return all, all
	}
	return all, min(all, c.shared.devices.window)
}

// Paced returns a client that shares the windows of c, and starts at most n requests at once. Each
// counts until its first attempt is answered or overdue. Use it for routes that
// may lead to the same device, such as those along cables whose far end is not known yet.
func (c *Client) Paced(n int) *Client {
	return &Client{shared: c.shared, starts: make(semaphore, max(n, 1))}
}

// Each calls do for every i from 0 to n-1, from enough goroutines to keep the
// client's window full, and returns when all calls have. Calls start in order.
// While some wait for a slow or silent device, up to 4,096 further ones start in their place.
// If ctx ends or the port fails, the rest are skipped and Each returns the cause.
func (c *Client) Each(ctx context.Context, n int, do func(i int)) error {
	conn := c.Conn()
	c.shared.workers.run(n, func(i int) bool {
		if ctx.Err() != nil || conn.Err() != nil {
			return false
		}
		do(i)
		return true
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return conn.Err()
}

// Get reads any attribute into attr. Failures are an [*Error].
func (c *Client) Get(ctx context.Context, route Route, modifier uint32, attr mad.Attribute) error {
	return c.doAny(ctx, mad.MethodGet, route, modifier, attr)
}

// Set writes any attribute, and replaces attr with what the device then holds,
// which can differ from what was asked. Failures are an [*Error].
func (c *Client) Set(ctx context.Context, route Route, modifier uint32, attr mad.Attribute) error {
	return c.doAny(ctx, mad.MethodSet, route, modifier, attr)
}

func (c *Client) doAny(ctx context.Context, method mad.Method, route Route, modifier uint32, attr mad.Attribute) error {
	r := c.shared.requests.Get().(*request)
	defer c.shared.requests.Put(r)
	op := operation{method, attr.AttributeID(), modifier, route}
	var data []byte
	if method == mad.MethodSet {
		data = attr.Append(r.data[:0])
	}
	err := c.perform(ctx, r, op, data)
	if err == nil {
		err = attr.Decode(r.data[:])
	}
	return op.wrap(err)
}

// do is for the typed methods. Their attributes stay on the stack, since they go through no interface.
func (c *Client) do(ctx context.Context, op operation, data []byte) (payload, error) {
	r := c.shared.requests.Get().(*request)
	defer c.shared.requests.Put(r)
	if err := c.perform(ctx, r, op, data); err != nil {
		return payload{}, op.wrap(err)
	}
	return r.data, nil
}

// perform leaves the answer in r.data.
func (c *Client) perform(ctx context.Context, r *request, op operation, data []byte) error {
	packet, err := c.build(op, data)
	if err != nil {
		return err
	}
	r.op, r.starts = op, c.starts
	return r.perform(ctx, &packet)
}

// build returns the request. A LID-routed SMP is a directed one with its directed fields at zero.
func (c *Client) build(op operation, data []byte) (mad.DirectedSMP, error) {
	route := op.route
	packet := mad.DirectedSMP{Header: mad.NewHeader(route.class(), op.method, op.attribute, op.modifier)}
	if copy(packet.Data[:], data) < len(data) {
		return packet, fmt.Errorf("an SMP holds %d bytes, not %d", len(packet.Data), len(data))
	}
	if route.viaLID && route.lid == 0 {
		return packet, errors.New("LID 0 is no address: the port has not been given one")
	}
	if packet.Class == mad.ClassSMP {
		return packet, nil
	}
	hops := route.path.Len()
	if hops > mad.MaxHops {
		return packet, fmt.Errorf("a directed route has at most %d hops", mad.MaxHops)
	}
	packet.SetHops(0, uint8(hops))
	for i := range hops {
		packet.InitialPath[i+1] = byte(route.path.Port(i))
	}
	packet.DrSLID, packet.DrDLID = mad.PermissiveLID, mad.PermissiveLID
	if route.viaLID {
		info, err := c.Conn().Info()
		packet.DrSLID = info.LID
		return packet, err
	}
	return packet, nil
}
