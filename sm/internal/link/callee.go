package link

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// keptSessions bounds the sessions that have proved the key, and apart from them those that have not.
const keptSessions = 32

// Handler answers a call from the manager on a port, which has proved that it has key. It may wait a little.
type Handler func(from mad.GUID, key mad.Key, request []byte) (reply []byte)

// Callee answers the calls of other managers.
type Callee struct {
	self    mad.GUID
	keys    func() []mad.Key
	handler Handler
	running sync.WaitGroup

	mu               sync.Mutex
	proved, unproved []*session // the latest last
}

type session struct {
	id   uint32
	from mad.GUID
	// hello and answer began it. key and sealer are set once a request has been opened.
	hello, answer packet
	key           mad.Key
	sealer        sealer

	call    uint32
	request []byte // as far as it has arrived
	started bool
	reply   []byte // nil until the handler has returned
	// respond answers the latest copy of the packet that started the handler.
	respond func(packet)
}

// NewCallee returns a callee for the manager on the port self. It asks for the keys that a caller may use when a session begins.
func NewCallee(self mad.GUID, keys func() []mad.Key, handler Handler) *Callee {
	return &Callee{self: self, keys: keys, handler: handler}
}

// Wait returns once no handler runs. Call it after the last [Callee.Serve].
func (c *Callee) Wait() { c.running.Wait() }

// Serve answers an SMP for which [Carries] is true, and does not wait for the handler. The SMP
// may be of either class, since a directed one keeps its paths in what is reserved in the other.
func (c *Callee) Serve(conn *umad.Conn, from umad.Address, request mad.SMP) {
	respond := func(answer packet) {
		response := request
		response.Header, response.Data = request.Reply(mad.StatusOK), answer
		_ = conn.Send(from, response.Append(nil)) // the caller asks again
	}
	answer, now := c.answer(request.Modifier&kindMask, int(request.Modifier&indexMask), (*packet)(&request.Data), respond)
	if now {
		respond(answer)
	}
}

func (c *Callee) answer(kind uint32, index int, request *packet, later func(packet)) (answer packet, now bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind == kindHello {
		return c.greet(request)
	}
	s, proved := c.find(request.session())
	switch {
	case s == nil:
		return newPiece(^request.session(), 0, nil, 0), true
	case request.call() < s.call, !proved && kind != kindFirst, index >= pieces(maxMessage):
		return answer, false
	case request.call() > s.call:
		s.call, s.request, s.started, s.reply = request.call(), nil, false, nil
	}
	if !s.started && kind != kindFetch {
		s.request = append(s.request, make([]byte, max(0, (index+1)*pieceSize-len(s.request)))...)
		copy(s.request[index*pieceSize:], request[pieceOffset:])
	}
	if kind != kindFirst || s.reply != nil {
		return newPiece(s.id, s.call, s.reply, index), true
	}
	s.respond = later
	if !s.started && (index != 0 || !c.start(s, proved)) {
		return newPiece(s.id, refused, nil, 0), true
	}
	return answer, false
}

func (c *Callee) greet(hello *packet) (packet, bool) {
	answer := newHello(c.self)
	s := &session{id: binary.BigEndian.Uint32(answer[helloSession:]), from: hello.guid(), hello: *hello, answer: answer}
	if !hello.isHello() {
		return packet{}, false
	}
	c.unproved = keep(c.unproved, s)
	return answer, true
}

func keep(sessions []*session, s *session) []*session {
	return append(slices.Delete(sessions, 0, max(0, len(sessions)+1-keptSessions)), s)
}

func (c *Callee) find(id uint32) (s *session, proved bool) {
	has := func(s *session) bool { return s.id == id }
	if at := slices.IndexFunc(c.proved, has); at >= 0 {
		return c.proved[at], true
	}
	if at := slices.IndexFunc(c.unproved, has); at >= 0 {
		return c.unproved[at], false
	}
	return nil, false
}

// start has a whole request handled, and reports whether it was sealed with the session's key.
func (c *Callee) start(s *session, proved bool) bool {
	call := s.call
	request, err := c.open(s, proved)
	if err != nil {
		return false
	}
	s.started, s.request = true, nil
	if !proved {
		sameCaller := func(other *session) bool { return other.from == s.from }
		c.unproved = slices.DeleteFunc(c.unproved, func(other *session) bool { return other == s })
		c.proved = keep(slices.DeleteFunc(c.proved, sameCaller), s)
	}
	c.running.Go(func() {
		reply := s.sealer.seal(toCaller, call, c.handler(s.from, s.key, request))
		c.mu.Lock()
		current, respond := s.call == call, s.respond
		if current {
			s.reply = reply
		}
		c.mu.Unlock()
		if current {
			respond(newPiece(s.id, call, reply, 0))
		}
	})
	return true
}

// open opens a session's request. The first one settles which key the session has.
func (c *Callee) open(s *session, proved bool) ([]byte, error) {
	if proved {
		return s.sealer.open(toCallee, s.call, s.request)
	}
	for _, key := range c.keys() {
		sealer, err := newSealer(key, &s.hello, &s.answer)
		if err != nil {
			return nil, err
		}
		if request, err := sealer.open(toCallee, s.call, s.request); err == nil {
			s.key, s.sealer = key, sealer
			return request, nil
		}
	}
	return nil, ErrWrongKey
}
