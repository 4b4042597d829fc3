package counters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// The defaults of [Options].
const (
	DefaultWindow      = 32
	DefaultScanTimeout = 30 * time.Second
)

var (
	// ErrNoLID is the error of a port that no subnet manager has given an address.
	ErrNoLID = errors.New("the port has no LID: is a subnet manager running?")
	// ErrSharedLID is the error of a port whose LID another has too, so that either might answer.
	ErrSharedLID = errors.New("another port has the same LID")
)

// Options tunes a [Client]. The zero value suits a real fabric.
type Options struct {
	// Window is the most queries on the wire at once; a scan sends each switch one at a
	// time. 0 means [DefaultWindow], or what the port reports if its transport never drops any.
	Window int
	// Timeout is the wait for each attempt; 0 means [umad.DefaultTimeout].
	Timeout time.Duration
	// Attempts is how often a query is sent; 0 means [umad.DefaultAttempts].
	Attempts int
	// ScanTimeout bounds a whole scan; 0 means [DefaultScanTimeout].
	ScanTimeout time.Duration
	// SL is the service level of the queries.
	SL mad.SL
	// Progress is called now and then during a scan, from one goroutine at a time.
	Progress func(done, total int)
}

// Client queries the performance agents of ports. It is safe for concurrent use.
type Client struct {
	conn    *umad.Conn
	options Options
	window  window
}

// NewClient returns a client with the default [Options].
func NewClient(conn *umad.Conn) *Client { return Options{}.NewClient(conn) }

// NewClient returns a client with these options.
func (o Options) NewClient(conn *umad.Conn) *Client {
	if o.Window <= 0 {
		info, _ := conn.Info() // a failing port shows in the first request
		o.Window = cmp.Or(info.Window, DefaultWindow)
	}
	if o.ScanTimeout <= 0 {
		o.ScanTimeout = DefaultScanTimeout
	}
	o.Attempts, o.Timeout = max(o.Attempts, 0), max(o.Timeout, 0)
	return &Client{conn: conn, options: o, window: make(window, o.Window)}
}

// Read reads one port. The error is also the sample's.
func (c *Client) Read(ctx context.Context, port *topology.Port) (*Sample, error) {
	sample := &Sample{Port: port}
	a, err := c.newAgent()
	if err == nil {
		err = a.open(ctx, port.LID())
	}
	if err == nil {
		err = a.read(ctx, sample)
	}
	sample.Err = err
	return sample, err
}

// Reset sets all counters of a port to zero, for every program that reads them.
func (c *Client) Reset(ctx context.Context, port *topology.Port) error {
	a, err := c.newAgent()
	if err == nil {
		err = a.open(ctx, port.LID())
	}
	if err != nil {
		return err
	}
	has := a.sources.basic | a.sources.extended
	basic := mad.PortCounters{PortSelect: port.Number, CounterSelect: 0xffff}
	if has.has(XmitWait) {
		basic.CounterSelect2 |= 1
	}
	if has.has(QP1Dropped) {
		basic.CounterSelect2 |= 2
	}
	if err := a.exchange(ctx, mad.MethodSet, &basic); err != nil || a.sources.extended == 0 {
		return err
	}
	extended := mad.PortCountersExtended{PortSelect: port.Number, CounterSelect: uint16(a.sources.extended >> XmitBytes)}
	if a.sources.extended.has(SymbolErrors) {
		extended.CounterSelect2 = uint32(span(SymbolErrors, VL15Dropped)) | uint32(basic.CounterSelect2)<<12
	}
	return a.exchange(ctx, mad.MethodSet, &extended)
}

// window is the [umad.Gate] that bounds the queries on the wire.
type window chan struct{}

func (w window) Enter(ctx context.Context) error {
	select {
	case w <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w window) Leave() { <-w }

// agent talks to one performance agent at a time, and reuses its buffers for the next.
type agent struct {
	conn     *umad.Conn
	request  umad.Request
	sources  sources
	basic    mad.PortCounters
	extended mad.PortCountersExtended
	packet   mad.Performance
	out, in  [mad.Size]byte
}

func (c *Client) newAgent() (*agent, error) {
	info, err := c.conn.Info()
	if err != nil {
		return nil, err
	}
	return &agent{conn: c.conn, request: umad.Request{
		To:      umad.Address{QP: mad.QP1, SL: c.options.SL, PKeyIndex: info.DefaultPKeyIndex},
		Timeout: c.options.Timeout, Attempts: c.options.Attempts, Gate: c.window,
	}}, nil
}

// open turns to the agent at lid, and asks what it can do.
func (a *agent) open(ctx context.Context, lid mad.LID) error {
	if !lid.IsUnicast() {
		return ErrNoLID
	}
	a.request.To.LID = lid
	var info mad.ClassPortInfo
	err := a.exchange(ctx, mad.MethodGet, &info)
	if _, refused := errors.AsType[mad.Status](err); refused {
		info, err = mad.ClassPortInfo{}, nil // the attribute is optional; PortCounters is not
	}
	a.sources = sourcesOf(&info)
	return err
}

func (a *agent) read(ctx context.Context, sample *Sample) error {
	number := sample.Port.Number
	a.basic, a.extended = mad.PortCounters{PortSelect: number}, mad.PortCountersExtended{PortSelect: number}
	if a.sources.basic != 0 {
		if err := a.exchange(ctx, mad.MethodGet, &a.basic); err != nil {
			return err
		}
	}
	if a.sources.extended != 0 {
		if err := a.exchange(ctx, mad.MethodGet, &a.extended); err != nil {
			return err
		}
	}
	sample.Time = time.Now()
	sample.fill(a.sources, &a.basic, &a.extended)
	return nil
}

// exchange sends attr and replaces it with the answer.
func (a *agent) exchange(ctx context.Context, method mad.Method, attr mad.Attribute) error {
	id := attr.AttributeID()
	a.packet = mad.Performance{Header: mad.NewHeader(mad.ClassPerformance, method, id, 0)}
	attr.Append(a.packet.Data[:0])
	a.request.Data = a.packet.Append(a.out[:0])
	answer, err := a.conn.Do(ctx, &a.request, a.in[:0])
	if err == nil {
		err = cmp.Or(a.packet.Decode(mad.Pad(answer)), a.packet.Err())
	}
	if err == nil && a.packet.AttributeID != id {
		err = fmt.Errorf("the answer holds %s", a.packet.AttributeID.Name(mad.ClassPerformance))
	}
	if err != nil {
		return fmt.Errorf("%v %s at LID %v: %w", method, id.Name(mad.ClassPerformance), a.request.To.LID, err)
	}
	return attr.Decode(a.packet.Data[:])
}
