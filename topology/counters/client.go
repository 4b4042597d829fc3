package counters

import (
	"context"
	"time"

	"github.com/ibkit/ibkit/internal/gmp"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// The defaults of [Options].
const (
	DefaultWindow      = gmp.DefaultWindow
	DefaultPerDevice   = gmp.DefaultPerDevice
	DefaultScanTimeout = 30 * time.Second
)

var (
	// ErrNoLID is the error of a port that no subnet manager has given an address.
	ErrNoLID = gmp.ErrNoLID
	// ErrSharedLID is the error of a port whose LID another has too, so that either might answer.
	ErrSharedLID = gmp.ErrSharedLID
	// ErrLimitedMember is the error of a port that a scan cannot reach, because neither it nor the local
	// port is a full member of the default partition. [Scan.Err] says what to do.
	ErrLimitedMember = gmp.ErrLimitedMember
)

// Options tunes a [Client]. The zero value suits a real fabric.
type Options struct {
	// Window is the most queries on the wire at once. 0 means [DefaultWindow], or what the port
	// reports if its transport never drops any. A scan spreads them over as many devices.
	Window int
	// PerDevice is the most queries that all calls together have at one LID; 0 means [DefaultPerDevice].
	PerDevice int
	// Timeout is the wait for each attempt; 0 means [umad.DefaultTimeout].
	Timeout time.Duration
	// Attempts is how often a query is sent; 0 means [umad.DefaultAttempts].
	// A device that says Busy is asked again for as long as all attempts would take.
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
	queries *gmp.Client
	options Options
}

// NewClient returns a client with the default [Options].
func NewClient(conn *umad.Conn) *Client { return Options{}.NewClient(conn) }

// NewClient returns a client with these options.
func (o Options) NewClient(conn *umad.Conn) *Client {
	if o.ScanTimeout <= 0 {
		o.ScanTimeout = DefaultScanTimeout
	}
	limits := gmp.Options{Window: o.Window, PerDevice: o.PerDevice, Timeout: o.Timeout, Attempts: o.Attempts, SL: o.SL}
	return &Client{queries: gmp.NewClient(conn, limits), options: o}
}

// Read reads one port. The error is also the sample's.
func (c *Client) Read(ctx context.Context, port *topology.Port) (*Sample, error) {
	sample := &Sample{Port: port}
	a, err := c.open(ctx, port)
	if err == nil {
		err = a.read(ctx, sample)
	}
	sample.Err = err
	return sample, err
}

// Reset sets all counters of a port to zero, for every program that reads them.
func (c *Client) Reset(ctx context.Context, port *topology.Port) error {
	a, err := c.open(ctx, port)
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
	if err := a.Performance(ctx, mad.MethodSet, &basic); err != nil || a.sources.extended == 0 {
		return err
	}
	extended := mad.PortCountersExtended{PortSelect: port.Number, CounterSelect: uint16(a.sources.extended >> XmitBytes)}
	if a.sources.extended.has(SymbolErrors) {
		extended.CounterSelect2 = uint32(span(SymbolErrors, VL15Dropped)) | uint32(basic.CounterSelect2)<<12
	}
	return a.Performance(ctx, mad.MethodSet, &extended)
}

func (c *Client) open(ctx context.Context, port *topology.Port) (*agent, error) {
	device, err := c.queries.NewAgent()
	if err != nil {
		return nil, err
	}
	if err := device.Turn(port.LID()); err != nil {
		return nil, err
	}
	return newAgent(ctx, device)
}

// agent is the performance agent of one device.
type agent struct {
	*gmp.Agent
	sources  sources
	basic    mad.PortCounters
	extended mad.PortCountersExtended
}

func newAgent(ctx context.Context, device *gmp.Agent) (*agent, error) {
	info, err := device.Capabilities(ctx)
	return &agent{Agent: device, sources: sourcesOf(&info)}, err
}

func (a *agent) read(ctx context.Context, sample *Sample) error {
	number := sample.Port.Number
	a.basic, a.extended = mad.PortCounters{PortSelect: number}, mad.PortCountersExtended{PortSelect: number}
	if a.sources.basic != 0 {
		if err := a.Performance(ctx, mad.MethodGet, &a.basic); err != nil {
			return err
		}
	}
	if a.sources.extended != 0 {
		if err := a.Performance(ctx, mad.MethodGet, &a.extended); err != nil {
			return err
		}
	}
	sample.Time = time.Now()
	sample.fill(a.sources, &a.basic, &a.extended)
	return nil
}
