package umad

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
)

// backlog is how many bytes of requests can wait for one handler: enough for every host
// of the largest subnet to ask at once. Further ones are dropped, as an adapter would.
const backlog = 1 << 16 * mad.Size

// Handler answers one incoming request, with [Conn.Send] to request.Addr. It must
// not keep request or its Data.
type Handler func(request *Packet)

type handlerKey struct {
	class   mad.Class
	version uint8
	method  mad.Method
}

func (s Service) keys() []handlerKey {
	var keys []handlerKey
	for _, method := range s.Methods {
		keys = append(keys, handlerKey{s.Class, s.Version, method})
	}
	return keys
}

// listener queues the requests of one service, so that a slow handler delays neither responses nor other services.
type listener struct {
	conn         *Conn
	keys         []handlerKey
	registration io.Closer
	wake, stop   chan struct{}
	stopped      chan struct{}
	closing      sync.Once

	// These are guarded by Conn.mu.
	queue  []Packet
	queued int // bytes
}

// Handle calls h for each request of a service, one at a time, on a goroutine of
// its own. Closing the result ends that, and waits for a call in progress, so h must not do it.
func (c *Conn) Handle(s Service, h Handler) (io.Closer, error) {
	s.Version = cmp.Or(s.Version, s.Class.Version())
	l := &listener{conn: c, keys: s.keys(), wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	if err := l.attach(); err != nil {
		return nil, err
	}
	var err error
	l.registration, err = c.port.Listen(s)
	if err != nil {
		l.detach()
		return nil, err
	}
	go l.serve(h)
	return l, nil
}

func (c *Conn) dispatch(header *mad.Header, p *Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.handlers[handlerKey{header.Class, header.ClassVersion, header.Method}]
	if l == nil || l.queued >= backlog {
		return
	}
	l.queued += max(len(p.Data), mad.Size)
	// Reuse the buffer that an earlier request left in this slot.
	l.queue = slices.Grow(l.queue, 1)[:len(l.queue)+1]
	slot := &l.queue[len(l.queue)-1]
	*slot = Packet{Addr: p.Addr, Data: append(slot.Data[:0], p.Data...)}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *listener) attach() error {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	for _, key := range l.keys {
		if l.conn.handlers[key] != nil {
			return fmt.Errorf("%v %v already has a handler on this port", key.class, key.method)
		}
	}
	for _, key := range l.keys {
		l.conn.handlers[key] = l
	}
	return nil
}

func (l *listener) detach() {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	for _, key := range l.keys {
		delete(l.conn.handlers, key)
	}
}

func (l *listener) serve(h Handler) {
	defer close(l.stopped)
	var batch []Packet
	for {
		select {
		case <-l.wake:
		case <-l.stop:
			return
		case <-l.conn.done:
			return
		}
		l.conn.mu.Lock()
		batch, l.queue, l.queued = l.queue, batch[:0], 0
		l.conn.mu.Unlock()
		for i := range batch {
			if l.isClosing() {
				return
			}
			h(&batch[i])
			if cap(batch[i].Data) > mad.Size {
				batch[i].Data = nil // Only the small buffers are kept for reuse.
			}
		}
	}
}

func (l *listener) isClosing() bool {
	select {
	case <-l.stop:
		return true
	default:
		return false
	}
}

// Close stops the handler and gives up the service.
func (l *listener) Close() error {
	var err error
	l.closing.Do(func() {
		l.detach()
		close(l.stop)
		<-l.stopped
		err = l.registration.Close()
	})
	return err
}
