package dispatch

import (
	"fmt"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// wire turns flights into packets, and carries the answers from the port's goroutine to the loop.
type wire struct {
	conn *umad.Conn
	wake func()

	idle    []*call
	packet  umad.Packet
	buffer  [mad.Size]byte
	request mad.DirectedSMP
	// unflushed says that the port may be holding SMPs back.
	unflushed bool

	mu             sync.Mutex
	answers, taken []answer
	// worthWaking is how many answers that are not urgent wake the loop, and woken is set once it has been for those that wait.
	worthWaking int
	woken       bool
}

// call is a reusable request of the port. Its flight changes only while it is ended.
type call struct {
	umad.Call
	flight    *flight
	attribute mad.AttributeID
	urgent    bool
}

type answer struct {
	flight *flight
	lost   bool
	err    error
	data   [64]byte
}

// send makes one attempt. An answer is welcome for the time wait.
func (w *wire) send(f *flight, key mad.Key, wait time.Duration) error {
	hops := f.path.Len()
	if hops > mad.MaxHops {
		return fmt.Errorf("a directed route has at most %d hops", mad.MaxHops)
	}
	id, request := f.job.Attribute.AttributeID(), &w.request
	*request = mad.DirectedSMP{
		Header: mad.NewHeader(mad.ClassSMPDirected, f.method(), id, f.job.Modifier),
		MKey:   key, DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID,
	}
	request.SetHops(0, uint8(hops))
	for i := range hops {
		request.InitialPath[i+1] = byte(f.path.Port(i))
	}
	if f.job.Set {
		f.job.Attribute.Append(request.Data[:0])
	}
	if f.call == nil {
		f.call = w.newCall()
		f.call.flight, f.call.attribute, f.call.urgent = f, id, f.wish.priority() < BringUp
	}
	w.packet = umad.Packet{Addr: umad.Address{LID: mad.PermissiveLID}, Data: request.Append(w.buffer[:0]), Timeout: wait}
	if to := f.job.To; to != nil {
		routed := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, f.method(), id, f.job.Modifier), MKey: key, Data: request.Data}
		w.packet.Addr.LID, w.packet.Data = to.LID(), routed.Append(w.buffer[:0])
	}
	w.unflushed = true
	return w.conn.Attempt(&f.call.Call, &w.packet)
}

// flush sends what the port has held back. An SMP that cannot be sent times out like one that is lost.
func (w *wire) flush() {
	if w.unflushed {
		w.unflushed = false
		_ = w.conn.Flush()
	}
}

func (w *wire) newCall() *call {
	if last := len(w.idle) - 1; last >= 0 {
		c := w.idle[last]
		w.idle = w.idle[:last]
		return c
	}
	c := new(call)
	c.OnResponse = func(p *umad.Packet) { w.receive(c, p) }
	return c
}

func (w *wire) end(f *flight) {
	if c := f.call; c != nil {
		w.conn.End(&c.Call)
		c.flight, f.call, w.idle = nil, nil, append(w.idle, c)
	}
}

// receive runs on the port's goroutine.
func (w *wire) receive(c *call, p *umad.Packet) {
	a := answer{flight: c.flight, lost: p.Lost}
	if !p.Lost {
		a.data, a.err = payloadOf(p, c.attribute)
	}
	w.mu.Lock()
	w.answers = append(w.answers, a)
	w.wakeIfDue(c.urgent || p.Lost)
	w.mu.Unlock()
}

// gather lets up to n answers wait for each other, since a turn of the loop costs more than several answers do.
func (w *wire) gather(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.worthWaking = n
	w.wakeIfDue(false)
}

// wakeIfDue needs mu.
func (w *wire) wakeIfDue(urgent bool) {
	if !w.woken && (urgent || len(w.answers) >= max(w.worthWaking, 1)) {
		w.woken = true
		w.wake()
	}
}

func payloadOf(p *umad.Packet, wanted mad.AttributeID) (data [64]byte, err error) {
	var response mad.SMP
	if err := response.Decode(mad.Pad(p.Data)); err != nil {
		return data, err
	}
	if err := response.Err(); err != nil {
		return data, err
	}
	if response.AttributeID != wanted {
		return data, fmt.Errorf("the answer holds %s", response.AttributeID.Name(mad.ClassSMP))
	}
	return response.Data, nil
}

// take returns the answers since the last call. They are valid until the next.
func (w *wire) take() []answer {
	clear(w.taken)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers, w.taken, w.woken = w.taken[:0], w.answers, false
	return w.taken
}
