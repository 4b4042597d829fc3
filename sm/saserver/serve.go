package saserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/umad"
)

const (
	// tableWorkers is how many long answers are built at once, which bounds their memory.
	tableWorkers = 2
	// backlog bounds the long requests that wait, and the replies that are held, for all requesters together.
	backlog = 1 << 16
)

// transport is a server's use of a port. Short requests are answered as they
// come. Long ones wait for a worker, and their requesters take turns.
type transport struct {
	server   *Server
	conn     *umad.Conn
	port     umad.PortInfo
	listener *Listener
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	reporter reporter
	// Only handle uses buffer.
	buffer []byte
	wake   loop.Signal

	mu sync.Mutex
	// queues has an entry for a requester while one of its requests waits or is being answered.
	queues  map[mad.LID][]pending
	turns   []mad.LID
	waiting int
	held    []heldReply
	// holding has the transactions of the replies in held.
	holding map[transaction]bool
}

// transaction is what a request, its repeats and its reply have in common.
type transaction struct {
	lid mad.LID
	qp  mad.QPN
	id  uint64
}

func transactionOf(p *umad.Packet) transaction {
	var header mad.Header
	_ = header.Decode(p.Data)
	return transaction{p.Addr.LID, p.Addr.QP, header.TransactionID}
}

// pending is a request, or its reply, that has to wait.
type pending struct {
	umad.Packet
	arrived time.Time
}

type heldReply struct {
	pending
	until Mark
}

func (t *transport) close() {
	t.listener.attached.CompareAndSwap(t, nil)
	t.cancel()
	t.workers.Wait()
}

func (t *transport) handle(request *umad.Packet) {
	arrived, holds := time.Now(), t.server.config.HoldReplies && isChange(request.Data)
	// Linux repeats a join every 300 ms, and one that names no group would create another each time.
	if holds && t.isHeld(request) {
		return
	}
	reply, status := t.server.answer(request.Data, request.Addr, t.buffer[:0], answerMode{quick: true, cut: t.port.NoRMPP})
	switch {
	case status == statusDropped:
		return
	case status == statusDeferred:
		queued := t.enqueue(request, arrived)
		if !queued {
			t.server.config.Counters.dropped.Add(1)
		}
		return
	case status == mad.StatusOK && holds:
		held := t.hold(request.Addr, reply, arrived)
		if held {
			return
		}
	}
	t.buffer = reply
	t.send(pending{umad.Packet{Addr: request.Addr, Data: reply}, arrived})
}

func isChange(request []byte) bool {
	var header mad.Header
	return header.Decode(request) == nil && (header.Method == mad.MethodSet || header.Method == mad.MethodDelete)
}

func (t *transport) send(reply pending) {
	if err := t.conn.Send(reply.Addr, reply.Data); err != nil {
		t.server.config.Logger.Debug("a reply of subnet administration was not sent", "lid", reply.Addr.LID, "error", err)
	}
	t.server.config.Counters.observe(time.Since(reply.arrived))
}

func (t *transport) isHeld(request *umad.Packet) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.holding[transactionOf(request)]
}

// hold keeps a reply back if any change is not stored yet. So it also holds the
// reply to a second request for the same, which changes nothing but promises as much as the first.
func (t *transport) hold(to umad.Address, reply []byte, arrived time.Time) bool {
	s := t.server
	t.mu.Lock()
	defer t.mu.Unlock()
	latest := Mark(s.journal.changes.Load())
	if latest <= Mark(s.journal.released.Load()) {
		return false
	}
	if len(t.held) < backlog { // otherwise the requester asks again
		packet := umad.Packet{Addr: to, Data: slices.Clone(reply)}
		t.held, t.holding[transactionOf(&packet)] = append(t.held, heldReply{pending{packet, arrived}, latest}), true
	}
	return true
}

func (t *transport) release(mark Mark) {
	t.mu.Lock()
	n := 0
	for n < len(t.held) && t.held[n].until <= mark {
		delete(t.holding, transactionOf(&t.held[n].Packet))
		n++
	}
	ready := t.held[:n]
	t.held = slices.Clone(t.held[n:])
	t.mu.Unlock()
	for _, reply := range ready {
		t.send(reply.pending)
	}
}

func (t *transport) enqueue(request *umad.Packet, arrived time.Time) bool {
	// A port's LIDs share one queue.
	lid := request.Addr.LID
	if e := t.server.view.Load().at(lid); e != nil {
		lid = e.lid
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	queue, known := t.queues[lid]
	if len(queue) >= t.server.config.Limits.Tables || t.waiting >= backlog {
		return false
	}
	t.queues[lid] = append(queue, pending{umad.Packet{Addr: request.Addr, Data: slices.Clone(request.Data)}, arrived})
	t.waiting++
	if !known {
		t.turns = append(t.turns, lid)
		t.wake.Raise()
	}
	return true
}

func (t *transport) answerTables(ctx context.Context) {
	for ctx.Err() == nil {
		lid, request, ok := t.takeTurn()
		if !ok {
			select {
			case <-t.wake:
			case <-ctx.Done():
			}
			continue
		}
		request.Data, _ = t.server.answer(request.Data, request.Addr, nil, answerMode{cut: t.port.NoRMPP})
		if len(request.Data) > 0 && ctx.Err() == nil {
			t.send(request)
		}
		t.endTurn(lid)
	}
}

func (t *transport) takeTurn() (lid mad.LID, request pending, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.turns) == 0 {
		return 0, pending{}, false
	}
	lid, t.turns = t.turns[0], t.turns[1:]
	if len(t.turns) > 0 {
		t.wake.Raise()
	}
	return lid, t.queues[lid][0], true
}

func (t *transport) endTurn(lid mad.LID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting--
	t.queues[lid] = t.queues[lid][1:]
	if len(t.queues[lid]) == 0 {
		delete(t.queues, lid)
	} else {
		t.turns = append(t.turns, lid)
	}
}
