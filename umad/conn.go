package umad

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
)

var (
	// ErrClosed is returned by a [Port] or a [Conn] that was closed.
	ErrClosed = errors.New("port closed")
	// ErrTimeout is returned when no attempt of a request was answered.
	ErrTimeout = errors.New("no response")
)

// Conn runs transactions over a [Port], and passes incoming requests to handlers.
// Any number of clients and goroutines may share one.
type Conn struct {
	port    Port
	done    chan struct{}
	err     error // why the port stopped; set before done is closed
	sent    atomic.Uint64
	idle    sync.Pool // of *transaction
	closing sync.Once

	mu       sync.Mutex
	nextID   uint32
	waiting  map[uint32]*transaction
	calls    map[uint32]*Call
	handlers map[handlerKey]*listener
}

// NewConn starts reading from port. The Conn owns the port from then on.
func NewConn(port Port) *Conn {
	c := &Conn{
		port: port,
		done: make(chan struct{}),
		// A random start keeps answers to an earlier process from matching.
		nextID:   rand.Uint32() &^ attemptMask,
		waiting:  map[uint32]*transaction{},
		calls:    map[uint32]*Call{},
		handlers: map[handlerKey]*listener{},
	}
	go c.receive()
	return c
}

// Info describes the local port as it is now.
func (c *Conn) Info() (PortInfo, error) { return c.port.Info() }

// ClaimSM tells the fabric that a subnet manager runs on this port, until the result is closed.
func (c *Conn) ClaimSM() (io.Closer, error) { return c.port.ClaimSM() }

// Send transmits a MAD that expects no response, such as a reply.
func (c *Conn) Send(to Address, data []byte) error {
	return c.send(&Packet{Addr: to, Data: data})
}

// Sent returns how many packets the Conn has sent, retries and replies included.
func (c *Conn) Sent() uint64 { return c.sent.Load() }

// Done is closed when the port has been closed or has failed.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err tells why Done is closed, and is nil until then.
func (c *Conn) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Close closes the port. Waiting requests fail with [ErrClosed].
func (c *Conn) Close() error {
	var err error
	c.closing.Do(func() { err = c.port.Close() })
	<-c.done
	return err
}

func (c *Conn) send(p *Packet) error {
	c.sent.Add(1)
	if err := c.port.Send(p); err != nil {
		return fmt.Errorf("sending a MAD: %w", err)
	}
	return nil
}

func (c *Conn) receive() {
	defer close(c.done)
	packet := Packet{Data: make([]byte, 0, mad.Size)}
	for {
		c.err = c.port.Receive(&packet)
		if c.err != nil {
			return
		}
		var header mad.Header
		if header.Decode(packet.Data) != nil {
			continue
		}
		switch response := header.Method.IsResponse(); {
		case packet.Lost && response: // A reply of ours has bounced. Its requester will ask again.
		case packet.Lost || response:
			if !c.answerCall(&header, &packet) {
				c.complete(&header, &packet)
			}
		default:
			c.dispatch(&header, &packet)
		}
	}
}
