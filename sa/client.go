package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// The defaults of [Options].
const (
	DefaultTimeout  = time.Second
	DefaultAttempts = 4
	DefaultRefresh  = time.Minute
)

const (
	firstBusyPause = 10 * time.Millisecond
	// maxMoves bounds how often one request follows the manager to another LID.
	maxMoves = 4
	// Linux resends the segments of a request only if its timeout is over 2 s.
	segmentedTimeout = 2500 * time.Millisecond
)

var (
	// ErrNoManager is returned while no subnet manager has configured the local port.
	ErrNoManager = errors.New("the local port has no SM LID: is a subnet manager running?")
	// ErrIncomplete comes with the records of a table that filled a whole MAD, on a
	// transport that carries no more than that. They are right, but others may be missing.
	ErrIncomplete = errors.New("the table may be incomplete: this transport has no RMPP")

	errMoved = errors.New("the manager keeps moving")
)

// Options tunes a [Client]. The zero value makes untrusted requests to the port's master manager.
type Options struct {
	// Key is the SA_Key that makes requests trusted. The SA does not answer a wrong one.
	Key mad.Key
	// Timeout is the wait for each attempt, which must cover the transfer of a
	// whole table; 0 means [DefaultTimeout].
	Timeout time.Duration
	// Attempts is how often a request is sent to a silent SA; 0 means
	// [DefaultAttempts]. A busy SA is asked again for Attempts × Timeout.
	Attempts int
	// LID, if not zero, is where all requests go, whatever the port's SM LID is.
	LID mad.LID
	// Refresh is how often memberships, services and subscriptions are asserted
	// again, in case the manager restarted on the same LID; 0 means [DefaultRefresh].
	// A change of the SM LID is noticed within a second.
	Refresh time.Duration
}

// Client sends requests to subnet administration. It is safe for concurrent use.
type Client struct {
	conn    *umad.Conn
	options Options
	reports reports

	mu     sync.Mutex
	port   umad.PortInfo
	readAt time.Time // of port; zero until it has an SA to ask
}

// NewClient returns a client with the default [Options].
func NewClient(conn *umad.Conn) *Client { return Options{}.NewClient(conn) }

// NewClient returns a client with these options.
func (o Options) NewClient(conn *umad.Conn) *Client {
	o.Timeout = cmp.Or(max(o.Timeout, 0), DefaultTimeout)
	o.Attempts = cmp.Or(max(o.Attempts, 0), DefaultAttempts)
	o.Refresh = cmp.Or(max(o.Refresh, 0), DefaultRefresh)
	return &Client{conn: conn, options: o}
}

// Conn returns the connection that the client uses.
func (c *Client) Conn() *umad.Conn { return c.conn }

// Error is the failure of one request. It wraps [umad.ErrTimeout], a [mad.Status] or another cause.
type Error struct {
	Method    mad.Method
	Attribute mad.AttributeID
	// LID is the SA's, or 0 if nothing was sent.
	LID mad.LID
	Err error
}

// Error names the operation, the SA and the cause.
func (e *Error) Error() string {
	where := ""
	if e.LID != 0 {
		where = fmt.Sprintf(" at LID %v", e.LID)
	}
	return fmt.Sprintf("%v %s%s: %v", e.Method, e.Attribute.Name(mad.ClassSA), where, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Request is any request to subnet administration.
type Request struct {
	Method    mad.Method
	Attribute mad.Attribute
	// Mask tells which fields of Attribute count.
	Mask     mad.ComponentMask
	Modifier uint32
}

func (r Request) failed(lid mad.LID, err error) error {
	return &Error{Method: r.Method, Attribute: r.Attribute.AttributeID(), LID: lid, Err: err}
}

// Do sends a request and returns its answer. Failures are an [*Error], and a status
// other than success is one. Read the answer with [Records].
func (c *Client) Do(ctx context.Context, req Request) (*Response, error) {
	if req.Attribute == nil {
		return nil, &Error{Method: req.Method, Err: errors.New("the request has no attribute")}
	}
	port, err := c.localPort(forever)
	if err != nil {
		return nil, req.failed(0, err)
	}
	data := c.encode(req)
	if port.NoRMPP && len(data) > mad.Size {
		return nil, req.failed(0, fmt.Errorf("%d bytes need RMPP, which this transport lacks", len(data)))
	}
	for moves := 0; ; moves++ {
		response, err := c.askUntilFree(ctx, port, req, data)
		if err == nil {
			return response, nil
		}
		// A former master is silent or refuses, and so does the kernel of one that has exited.
		now, moved := c.movedFrom(port)
		if !moved || moves == maxMoves || ctx.Err() != nil {
			return nil, req.failed(port.SMLID, err)
		}
		port = now
	}
}

func (c *Client) encode(req Request) []byte {
	header := mad.SAHeader{
		Header: mad.NewHeader(mad.ClassSA, req.Method, req.Attribute.AttributeID(), req.Modifier),
		Key:    c.options.Key, ComponentMask: req.Mask,
	}
	data := req.Attribute.Append(make([]byte, mad.SAHeaderSize, mad.Size))
	header.AttributeOffset = uint16(mad.RecordStride(len(data)-mad.SAHeaderSize) / 8)
	if req.Method == mad.MethodGetMulti || len(data) > mad.Size {
		const rmppHeadersSize = 36
		header.RMPP = mad.RMPPHeader{
			Version: 1, Type: mad.RMPPData, Active: true, First: true, Last: true,
			Segment: 1, Length: uint32(len(data) - rmppHeadersSize),
		}
	} else {
		data = mad.Pad(data)
	}
	header.Append(data[:0])
	return data
}

// askUntilFree repeats a request while the SA is busy. The pauses vary, so that a job's hosts do not return together.
func (c *Client) askUntilFree(ctx context.Context, port umad.PortInfo, req Request, data []byte) (*Response, error) {
	deadline := time.Now().Add(c.options.Timeout * time.Duration(c.options.Attempts))
	for pause := firstBusyPause; ; pause = min(2*pause, max(c.options.Timeout/2, firstBusyPause)) {
		response, err := c.ask(ctx, port, req, data)
		status, _ := errors.AsType[mad.Status](err)
		if status&mad.StatusBusy == 0 || !time.Now().Before(deadline) {
			return response, err
		}
		if _, moved := c.movedFrom(port); moved {
			return nil, err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) ask(ctx context.Context, port umad.PortInfo, req Request, data []byte) (*Response, error) {
	request := umad.Request{
		To: address(port), Data: data, Timeout: c.options.Timeout, Attempts: c.options.Attempts,
		Gate: &follower{client: c, port: port},
	}
	if len(data) > mad.Size {
		request.Timeout = max(request.Timeout, segmentedTimeout)
	}
	answer, err := c.conn.Do(ctx, &request, nil)
	if err != nil {
		return nil, err
	}
	return parseResponse(req, port, answer)
}
