package umad

import (
	"encoding/binary"

	"github.com/ibkit/ibkit/mad"
)

// Call is a request for a program that runs its own event loop, and so keeps its own timers and
// decides on its own retries. Others use [Conn.Do]. A Call can be used again after [Conn.End].
type Call struct {
	// OnResponse is given each response to any attempt, or a packet with Lost set if the latest attempt
	// will get none. It must not wait, call the Conn or keep the packet.
	OnResponse func(*Packet)

	// Conn.mu guards the rest.
	open  bool
	class mad.Class
	id    uint32 // of the latest attempt
}

// Attempt sends request for call and returns at once. The first attempt begins the call. It writes the
// transaction ID into the request, whose Timeout says for how long a response is still wanted.
// That should end before the eighth attempt from now, which has the same ID.
//
// The request may be held back until [Conn.Flush], which the program calls before it waits.
func (c *Conn) Attempt(call *Call, request *Packet) error {
	var header mad.Header
	if err := header.Decode(request.Data); err != nil {
		return err
	}
	c.mu.Lock()
	if call.open {
		call.id = call.id&^attemptMask | (call.id+1)&attemptMask
	} else {
		c.nextID += attemptMask + 1
		call.open, call.id = true, c.nextID
		c.calls[call.id] = call
	}
	call.class = header.Class
	binary.BigEndian.PutUint64(request.Data[idOffset:], uint64(call.id))
	c.mu.Unlock()
	if batcher, ok := c.port.(Batcher); ok {
		c.sent.Add(1)
		batcher.Queue(request)
		return nil
	}
	return c.send(request)
}

// Flush sends the requests that [Conn.Attempt] has held back.
func (c *Conn) Flush() error {
	if batcher, ok := c.port.(Batcher); ok {
		return batcher.Flush()
	}
	return nil
}

// End ends a call. Its OnResponse is not called after End has returned.
func (c *Conn) End(call *Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.open {
		delete(c.calls, call.id&^attemptMask)
		call.open = false
	}
}

// answerCall passes a response to the Call that it belongs to, and reports whether there is one.
func (c *Conn) answerCall(header *mad.Header, p *Packet) bool {
	id := uint32(header.TransactionID)
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.calls[id&^attemptMask]
	if call != nil && header.Class == call.class && (!p.Lost || id == call.id) {
		call.OnResponse(p)
	}
	return call != nil
}
