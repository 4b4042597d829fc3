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

// DefaultWindow is the number of SMPs that a client keeps on a real fabric at once. It is OpenSM's.
const DefaultWindow = 4

// Options tunes a [Client]. The zero value suits real switches with no M_Key.
type Options struct {
	// Window is the most SMPs on the wire at once. 0 means [DefaultWindow], or what
	// the port reports if its transport never drops any. An SMP that is unanswered
	// after an eighth of Timeout counts no longer, so that dead nodes hold nobody up.
	Window int
	// Timeout is the wait for each attempt; 0 means [umad.DefaultTimeout].
	Timeout time.Duration
	// Attempts is how often an SMP is sent with each key; 0 means [umad.DefaultAttempts].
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
	conn    *umad.Conn
	options Options
	window  *window
	lastKey atomic.Int32 // index in options.MKeys
	buffers sync.Pool    // of *buffer
}

// payload is the room for an attribute in an SMP.
type payload = [64]byte

// buffer holds all that one request needs, so that it costs no allocation.
type buffer struct {
	request umad.Request
	out, in [mad.Size]byte
	data    payload
}

// NewClient returns a client with the default [Options].
func NewClient(conn *umad.Conn) *Client { return Options{}.NewClient(conn) }

// NewClient returns a client with these options.
func (o Options) NewClient(conn *umad.Conn) *Client {
	if o.Window <= 0 {
		info, _ := conn.Info() // a failing port shows in the first request
		o.Window = cmp.Or(info.Window, DefaultWindow)
	}
	if o.Attempts <= 0 {
		o.Attempts = umad.DefaultAttempts
	}
	if o.MKeys = slices.Clone(o.MKeys); len(o.MKeys) == 0 {
		o.MKeys = []mad.Key{0}
	}
	return &Client{
		conn: conn, options: o, window: newWindow(o.Window, o.BeforeSend),
		buffers: sync.Pool{New: func() any { return new(buffer) }},
	}
}

// Conn returns the connection that the client uses.
func (c *Client) Conn() *umad.Conn { return c.conn }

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
	buf := c.buffers.Get().(*buffer)
	defer c.buffers.Put(buf)
	op := operation{method, attr.AttributeID(), modifier, route}
	var data []byte
	if method == mad.MethodSet {
		data = attr.Append(buf.data[:0])
	}
	err := c.perform(ctx, buf, op, data)
	if err == nil {
		err = attr.Decode(buf.data[:])
	}
	return op.wrap(err)
}

// do is for the typed methods. Their attributes stay on the stack, since they go through no interface.
func (c *Client) do(ctx context.Context, op operation, data []byte) (payload, error) {
	buf := c.buffers.Get().(*buffer)
	defer c.buffers.Put(buf)
	if err := c.perform(ctx, buf, op, data); err != nil {
		return payload{}, op.wrap(err)
	}
	return buf.data, nil
}

// perform leaves the answer in buf.data.
func (c *Client) perform(ctx context.Context, buf *buffer, op operation, data []byte) error {
	packet, err := c.build(op, data)
	if err != nil {
		return err
	}
	return c.exchange(ctx, buf, op.route, &packet)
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
		info, err := c.conn.Info()
		packet.DrSLID = info.LID
		return packet, err
	}
	return packet, nil
}

// exchange sends packet with each candidate key.
func (c *Client) exchange(ctx context.Context, buf *buffer, route Route, packet *mad.DirectedSMP) error {
	keys := c.options.MKeys
	if len(keys) == 1 && (route.key == 0 || route.key == keys[0]) {
		packet.MKey = keys[0]
		return c.send(ctx, buf, route, packet, c.options.Attempts)
	}
	first := int(c.lastKey.Load())
	for range c.options.Attempts {
		if packet.MKey = route.key; route.key != 0 {
			if err := c.send(ctx, buf, route, packet, 1); !errors.Is(err, umad.ErrTimeout) {
				return err
			}
		}
		for i := range keys {
			index := (first + i) % len(keys)
			if packet.MKey = keys[index]; route.key != 0 && packet.MKey == route.key {
				continue
			}
			if err := c.send(ctx, buf, route, packet, 1); !errors.Is(err, umad.ErrTimeout) {
				if err == nil {
					c.lastKey.Store(int32(index))
				}
				return err
			}
		}
	}
	return fmt.Errorf("%w with any M_Key", umad.ErrTimeout)
}

func (c *Client) send(ctx context.Context, buf *buffer, route Route, packet *mad.DirectedSMP, attempts int) error {
	buf.request = umad.Request{
		To: route.address(), Data: packet.Append(buf.out[:0]),
		Timeout: c.options.Timeout, Attempts: attempts, Gate: c.window,
	}
	answer, err := c.conn.Do(ctx, &buf.request, buf.in[:0])
	if err != nil {
		return err
	}
	var response mad.SMP
	if err := response.Decode(mad.Pad(answer)); err != nil {
		return err
	}
	if err := response.Err(); err != nil {
		return err
	}
	if response.AttributeID != packet.AttributeID {
		return fmt.Errorf("the answer holds %s", response.AttributeID.Name(mad.ClassSMP))
	}
	buf.data = response.Data
	return nil
}
