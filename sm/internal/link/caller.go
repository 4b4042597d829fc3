package link

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// window leaves room in a device's queue for the election's polls, since SMPs have no flow control.
const window = 2

// timeouts holds the wait for each attempt at a packet. Each attempt takes the next route.
var timeouts = []time.Duration{40 * time.Millisecond, 40 * time.Millisecond, 40 * time.Millisecond, 60 * time.Millisecond, 120 * time.Millisecond, 200 * time.Millisecond}

// Peer is the manager to call.
type Peer struct {
	GUID mad.GUID
	// Routes returns the present ways to it, the fastest first.
	Routes func() []smp.Route
}

// Caller is a session with a peer. It makes one call at a time, and is of no use after an error.
type Caller struct {
	peer     Peer
	attempts []*smp.Client
	route    atomic.Uint32 // counts those that have failed
	sealer   sealer
	session  uint32
	calls    uint32
}

// Dial opens a session. Only the first call shows whether the peer has the key, and its request must be a few bytes.
func Dial(ctx context.Context, conn *umad.Conn, self mad.GUID, key mad.Key, peer Peer) (*Caller, error) {
	c := &Caller{peer: peer}
	for _, timeout := range timeouts {
		c.attempts = append(c.attempts, smp.Options{Window: window, Attempts: 1, Timeout: timeout}.NewClient(conn))
	}
	hello := newHello(self)
	answer, err := c.send(ctx, kindHello, hello, func(answer *packet) bool { return answer.guid() == peer.GUID })
	if err != nil {
		return nil, err
	}
	if !answer.isHello() {
		return nil, ErrForeign
	}
	c.session = binary.BigEndian.Uint32(answer[helloSession:])
	c.sealer, err = newSealer(key, &hello, &answer)
	return c, err
}

func newHello(self mad.GUID) (p packet) {
	binary.BigEndian.PutUint64(p[:], uint64(self))
	copy(p[helloMagic:], magic)
	_, _ = rand.Read(p[helloSession:]) // which never fails
	return p
}

// send tries routes until an answer is the peer's. A route can lead to another manager while two parts of a fabric use the same LIDs.
func (c *Caller) send(ctx context.Context, modifier uint32, request packet, isPeers func(*packet) bool) (packet, error) {
	err := umad.ErrTimeout
	for _, client := range c.attempts {
		routes, failed, answer := c.peer.Routes(), c.route.Load(), request
		if len(routes) == 0 {
			break
		}
		err = client.Query(ctx, routes[int(failed%uint32(len(routes)))], mark|modifier, &answer)
		if _, refuses := errors.AsType[mad.Status](err); refuses && modifier == kindHello {
			return packet{}, ErrForeign
		}
		switch {
		case ctx.Err() != nil:
			return packet{}, ctx.Err()
		case err == nil && isPeers(&answer):
			return answer, nil
		case err == nil:
			err = errReset
		}
		c.route.CompareAndSwap(failed, failed+1)
	}
	return packet{}, err
}

// Call sends a request, and returns the reply of the peer's [Handler].
func (c *Caller) Call(ctx context.Context, request []byte) ([]byte, error) {
	c.calls++
	if c.calls == refused {
		return nil, errReset
	}
	message := c.sealer.seal(toCallee, c.calls, request)
	if len(message) > maxMessage {
		return nil, fmt.Errorf("a message of %d bytes is too long to send to another manager", len(message))
	}
	err := eachAfterFirst(ctx, len(message), func(ctx context.Context, i int) error {
		_, err := c.exchange(ctx, kindPiece, message, i)
		return err
	})
	if err != nil {
		return nil, err
	}
	first, err := c.exchange(ctx, kindFirst, message, 0)
	if err != nil {
		return nil, err
	}
	size := sizeOf(first)
	reply := make([]byte, max(1, pieces(size))*pieceSize)
	copy(reply, first)
	err = eachAfterFirst(ctx, size, func(ctx context.Context, i int) error {
		piece, err := c.exchange(ctx, kindFetch, nil, i)
		copy(reply[i*pieceSize:], piece)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.sealer.open(toCaller, c.calls, reply)
}

// exchange sends a piece of the present call, and returns the piece in its answer.
func (c *Caller) exchange(ctx context.Context, kind uint32, message []byte, index int) ([]byte, error) {
	request := newPiece(c.session, c.calls, message, index)
	answer, err := c.send(ctx, kind|uint32(index), request, func(answer *packet) bool { return answer.session() == c.session })
	switch {
	case err != nil:
		return nil, err
	case answer.call() != c.calls:
		return nil, ErrWrongKey
	}
	return answer[pieceOffset:], nil
}

// eachAfterFirst calls do for all pieces of a message but the first, a window of them at a time.
func eachAfterFirst(ctx context.Context, size int, do func(context.Context, int) error) error {
	if size <= pieceSize {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range window {
		group.Go(func() (err error) {
			for i := int(taken.Add(1)); err == nil && i < pieces(size); i = int(taken.Add(1)) {
				err = do(ctx, i)
			}
			return err
		})
	}
	return group.Wait()
}
