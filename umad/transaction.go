package umad

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// The defaults of a [Request], which are OpenSM's.
const (
	DefaultTimeout  = 200 * time.Millisecond
	DefaultAttempts = 4
)

const (
	// Each attempt has an ID of its own, because the kernel refuses one that it still
	// waits on. They differ in these bits only, so that a late answer still matches.
	attemptMask = 7
	// lateAttempts is for how many attempts an answer is wanted: well before its ID is used again.
	lateAttempts = 4
	idOffset     = 8 // of the transaction ID in a MAD
	// A request counts as overdue after this share of its timeout.
	overdueShare = 8
)

// Request is a MAD that expects a response.
type Request struct {
	To Address
	// Data is the whole MAD. The [Conn] writes the transaction ID into it.
	Data []byte
	// Timeout is the wait for each attempt; 0 means [DefaultTimeout].
	Timeout time.Duration
	// Attempts is how many times the MAD is sent at most; 0 means [DefaultAttempts].
	Attempts int
	// Gate, if set, paces the attempts.
	Gate Gate
	// Overdue is for how long an unanswered attempt stays in the Gate; 0 means an eighth of Timeout.
	Overdue time.Duration
	// Revise, if set, may change the MAD just before each attempt is sent, counting from 0.
	// It lets a request try several keys, and still accept a late answer to any of them.
	Revise func(attempt int, data []byte)
}

func (r *Request) revise(attempt int) {
	if r.Revise != nil {
		r.Revise(attempt, r.Data)
	}
}

// Gate decides when a request may be sent.
type Gate interface {
	// Enter is called before each attempt, and may wait. An error ends the request.
	Enter(ctx context.Context) error
	// Leave follows each successful Enter, once the attempt is answered, lost or
	// overdue. A silent node thus holds up others for only a part of the timeout.
	Leave()
}

// transaction is a request in progress. Its second group of fields is guarded by Conn.mu.
type transaction struct {
	timer  *time.Timer
	signal chan struct{}
	packet Packet

	header   mad.Header
	id       uint32 // of the current attempt
	response []byte
	answered bool
	lost     bool
}

// Do sends a request and returns its response, appended to buf. It does not look
// at the response's status. If no attempt is answered the error is [ErrTimeout].
// The first answer to any attempt counts; later ones are dropped.
func (c *Conn) Do(ctx context.Context, req *Request, buf []byte) ([]byte, error) {
	var header mad.Header
	if err := header.Decode(req.Data); err != nil {
		return nil, err
	}
	t := c.begin(header, buf)
	defer c.end(t)
	attempts, timeout := cmp.Or(max(req.Attempts, 0), DefaultAttempts), cmp.Or(max(req.Timeout, 0), DefaultTimeout)
	t.packet = Packet{Addr: req.To, Data: req.Data}
	for attempt := range attempts {
		// The kernel drops an answer that comes after this, so it covers the next attempts too.
		t.packet.Timeout = max(timeout, timeout*time.Duration(min(attempts-attempt, lateAttempts)))
		err := c.attempt(ctx, t, req, attempt, timeout)
		if c.prepareRetry(t) {
			return t.response, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w to %d attempts of %v", ErrTimeout, attempts, timeout)
}

func (c *Conn) begin(header mad.Header, buf []byte) *transaction {
	t, _ := c.idle.Get().(*transaction)
	if t == nil {
		t = &transaction{timer: time.NewTimer(time.Hour), signal: make(chan struct{}, 1)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextID += attemptMask + 1
	t.header, t.id, t.response, t.answered, t.lost = header, c.nextID, buf, false, false
	c.waiting[t.id] = t
	return t
}

func (c *Conn) end(t *transaction) {
	c.mu.Lock()
	delete(c.waiting, t.id&^attemptMask)
	t.clearSignal()
	c.mu.Unlock()
	t.timer.Stop()
	t.packet, t.response = Packet{}, nil
	c.idle.Put(t)
}

// prepareRetry reports whether t was answered, and otherwise moves it on to its next ID.
func (c *Conn) prepareRetry(t *transaction) (answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.answered {
		t.id = t.id&^attemptMask | (t.id+1)&attemptMask
		t.lost = false
		t.clearSignal()
	}
	return t.answered
}

func (t *transaction) clearSignal() {
	select {
	case <-t.signal:
	default:
	}
}

// attempt sends once, and returns when there is an answer or no hope of one.
func (c *Conn) attempt(ctx context.Context, t *transaction, req *Request, attempt int, timeout time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	gate := req.Gate
	if gate == nil {
		req.revise(attempt)
		_, err := c.sendAndWait(ctx, t, timeout)
		return err
	}
	if err := gate.Enter(ctx); err != nil {
		return err
	}
	if len(t.signal) > 0 { // An earlier attempt was answered meanwhile.
		gate.Leave()
		return nil
	}
	req.revise(attempt)
	overdue := min(cmp.Or(max(req.Overdue, 0), timeout/overdueShare), timeout)
	expired, err := c.sendAndWait(ctx, t, overdue)
	gate.Leave()
	if expired {
		_, err = c.wait(ctx, t, timeout-overdue)
	}
	return err
}

func (c *Conn) sendAndWait(ctx context.Context, t *transaction, limit time.Duration) (expired bool, err error) {
	binary.BigEndian.PutUint64(t.packet.Data[idOffset:], uint64(t.id))
	if err := c.send(&t.packet); err != nil {
		return false, err
	}
	return c.wait(ctx, t, limit)
}

func (c *Conn) wait(ctx context.Context, t *transaction, limit time.Duration) (expired bool, err error) {
	t.timer.Reset(limit)
	select {
	case <-t.signal:
		return false, nil
	case <-t.timer.C:
		return true, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case <-c.done:
		return false, c.err
	}
}

// complete passes a response, or word of a loss, to the request that waits for it.
func (c *Conn) complete(header *mad.Header, p *Packet) {
	id := uint32(header.TransactionID)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.waiting[id&^attemptMask]
	switch {
	case t == nil || t.answered || header.Class != t.header.Class:
		return
	case !p.Lost:
		t.response, t.answered = append(t.response, p.Data...), true
	case id == t.id && !t.lost:
		t.lost = true
	default:
		return
	}
	select {
	case t.signal <- struct{}{}:
	default:
	}
}
