package umad_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// wire is a Port whose far end is the test.
type wire struct {
	sent, arriving chan umad.Packet
	failed         chan error
	sendErr        error
	listenErr      error
	listening      int
}

// withConn runs a test in simulated time.
func withConn(t *testing.T, test func(*testing.T, *umad.Conn, *wire)) {
	synctest.Test(t, func(t *testing.T) {
		w := &wire{sent: make(chan umad.Packet, 1000), arriving: make(chan umad.Packet), failed: make(chan error, 2)}
		conn := umad.NewConn(w)
		defer conn.Close()
		test(t, conn, w)
	})
}

func (w *wire) Info() (umad.PortInfo, error) { return umad.PortInfo{}, nil }
func (w *wire) ClaimSM() (io.Closer, error)  { return nil, errors.ErrUnsupported }
func (w *wire) Close() error                 { w.failed <- umad.ErrClosed; return nil }

func (w *wire) Send(p *umad.Packet) error {
	w.sent <- umad.Packet{Addr: p.Addr, Data: append([]byte(nil), p.Data...), Timeout: p.Timeout}
	return w.sendErr
}

func (w *wire) Receive(p *umad.Packet) error {
	select {
	case next := <-w.arriving:
		next.Data = append(p.Data[:0], next.Data...)
		*p = next
		return nil
	case err := <-w.failed:
		return err
	}
}

type registration struct{ *wire }

func (r registration) Close() error { r.listening--; return nil }

func (w *wire) Listen(umad.Service) (io.Closer, error) {
	if w.listenErr == nil {
		w.listening++
	}
	return registration{w}, w.listenErr
}

func (w *wire) deliver(p umad.Packet) {
	w.arriving <- p
	synctest.Wait()
}

func message(class mad.Class, method mad.Method, modifier uint32) []byte {
	header := mad.NewHeader(class, method, mad.AttrNodeInfo, modifier)
	return mad.Pad(header.Append(nil))
}

func headerOf(data []byte) (header mad.Header) {
	_ = header.Decode(data)
	return header
}

// answer replies as through Linux, which takes the upper half of the ID. The mark tells answers apart.
func answer(request umad.Packet, mark uint32) umad.Packet {
	header := headerOf(request.Data).Reply(mad.StatusOK)
	header.TransactionID |= 0xabc << 32
	header.Modifier = mark
	return umad.Packet{Data: mad.Pad(header.Append(nil))}
}

type outcome struct {
	mark uint32
	err  error
	took time.Duration
}

func start(ctx context.Context, conn *umad.Conn, request umad.Request) <-chan outcome {
	result := make(chan outcome, 1)
	request.Data = message(mad.ClassSMP, mad.MethodGet, 0)
	go func() {
		began := time.Now()
		data, err := conn.Do(ctx, &request, nil)
		result <- outcome{headerOf(data).Modifier, err, time.Since(began)}
	}()
	synctest.Wait()
	return result
}

func TestAnswersFindTheirRequestsInAnyOrder(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		first, second := start(t.Context(), conn, umad.Request{To: umad.Address{LID: 7}}), start(t.Context(), conn, umad.Request{})
		a, b := <-w.sent, <-w.sent
		assert.Equal(t, umad.Address{LID: 7}, a.Addr)
		w.deliver(answer(b, 2))
		w.deliver(answer(a, 1))
		assert.Equal(t, outcome{mark: 1}, <-first)
		assert.Equal(t, outcome{mark: 2}, <-second)
	})
}

func TestSilenceIsRetriedAndThenATimeout(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		result := <-start(t.Context(), conn, umad.Request{})
		require.ErrorIs(t, result.err, umad.ErrTimeout)
		assert.EqualError(t, result.err, "no response to 4 attempts of 200ms")
		assert.Equal(t, 800*time.Millisecond, result.took)
		assert.EqualValues(t, 4, conn.Sent())
		ids := map[uint64]bool{}
		for left := range 4 {
			attempt := <-w.sent
			ids[headerOf(attempt.Data).TransactionID] = true
			assert.Equal(t, time.Duration(4-left)*umad.DefaultTimeout, attempt.Timeout, "the kernel must keep a late answer")
		}
		assert.Len(t, ids, 4, "the kernel refuses an ID that it still waits on")
	})
}

func TestLateAnswerToAnEarlierAttemptCounts(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		result := start(t.Context(), conn, umad.Request{Timeout: time.Second})
		first, _, third := <-w.sent, <-w.sent, <-w.sent
		w.deliver(answer(first, 1))
		w.deliver(answer(third, 3))
		assert.Equal(t, outcome{mark: 1, took: 2 * time.Second}, <-result)
	})
}

func TestStraysAnswerNoRequest(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		finished := start(t.Context(), conn, umad.Request{})
		duplicate := answer(<-w.sent, 1)
		w.deliver(duplicate)
		require.NoError(t, (<-finished).err)
		<-start(t.Context(), conn, umad.Request{Attempts: 1})
		tooLate := answer(<-w.sent, 2)

		result := start(t.Context(), conn, umad.Request{})
		request := <-w.sent
		otherClass, lostReply := answer(request, 3), answer(request, 4)
		otherClass.Data[1], lostReply.Lost = byte(mad.ClassSA), true
		for _, stray := range []umad.Packet{duplicate, tooLate, otherClass, lostReply, request, {Data: []byte{1, 2, 3}}} {
			w.deliver(stray)
		}
		assert.Empty(t, result)
		assert.Empty(t, w.sent)
		w.deliver(answer(request, 5))
		assert.Equal(t, outcome{mark: 5}, <-result)
	})
}

func TestWordOfALossRetriesAtOnce(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		result := start(t.Context(), conn, umad.Request{Attempts: 2})
		bounce := umad.Packet{Data: (<-w.sent).Data[:24], Lost: true}
		w.deliver(bounce)
		w.deliver(bounce)
		assert.Empty(t, result, "the first attempt's loss says nothing of the second")
		w.deliver(umad.Packet{Data: (<-w.sent).Data, Lost: true})
		got := <-result
		assert.ErrorIs(t, got.err, umad.ErrTimeout)
		assert.Zero(t, got.took)
	})
}

func TestCancellationGivesItsCause(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		cause := errors.New("no longer master")
		ctx, cancel := context.WithCancelCause(t.Context())
		result := start(ctx, conn, umad.Request{})
		cancel(cause)
		assert.Equal(t, outcome{err: cause}, <-result)
		assert.Equal(t, outcome{err: cause}, <-start(ctx, conn, umad.Request{}))
		assert.Len(t, w.sent, 1, "a cancelled request is not sent")
	})
}

func TestPortFailuresReachEveryRequest(t *testing.T) {
	broken := errors.New("broken")
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		waiting := start(t.Context(), conn, umad.Request{})
		w.sendErr = broken
		assert.ErrorIs(t, (<-start(t.Context(), conn, umad.Request{})).err, broken)
		require.NoError(t, conn.Err())
		w.failed <- broken
		<-conn.Done()
		assert.Equal(t, outcome{err: broken}, <-waiting)
		assert.Equal(t, broken, conn.Err())
	})
	withConn(t, func(t *testing.T, conn *umad.Conn, _ *wire) {
		waiting := start(t.Context(), conn, umad.Request{})
		require.NoError(t, conn.Close())
		assert.Equal(t, outcome{err: umad.ErrClosed}, <-waiting)
		assert.Equal(t, outcome{err: umad.ErrClosed}, <-start(t.Context(), conn, umad.Request{}))
		_, err := conn.Do(t.Context(), &umad.Request{Data: []byte{1}}, nil)
		assert.ErrorIs(t, err, mad.ErrShort)
	})
}

// turnstile is a Gate that lets a number of attempts through, and notes for how long each held it.
type turnstile struct {
	left    int
	pause   time.Duration
	entered time.Time
	held    []time.Duration
}

var errShut = errors.New("shut")

func (g *turnstile) Leave() { g.held = append(g.held, time.Since(g.entered)) }

func (g *turnstile) Enter(context.Context) error {
	time.Sleep(g.pause)
	g.left--
	if g.left < 0 {
		return errShut
	}
	g.entered = time.Now()
	return nil
}

func TestGateIsAskedBeforeEachAttemptAndLeftEarly(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		gate := &turnstile{left: 2}
		result := <-start(t.Context(), conn, umad.Request{Gate: gate, Timeout: 8 * time.Second})
		assert.Equal(t, outcome{err: errShut, took: 16 * time.Second}, result)
		assert.Equal(t, []time.Duration{time.Second, time.Second}, gate.held)
		assert.Len(t, w.sent, 2)
	})
}

func TestAnswerAtTheGateSparesTheRetry(t *testing.T) {
	for _, entries := range []int{1, 2} {
		withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
			gate := &turnstile{left: entries, pause: time.Minute}
			result := start(t.Context(), conn, umad.Request{Gate: gate})
			first := <-w.sent
			time.Sleep(time.Second)
			w.deliver(answer(first, 1))
			got := <-result
			assert.NoError(t, got.err)
			assert.Empty(t, w.sent, "a Set that is known to be applied must not be repeated")
			assert.Len(t, gate.held, entries)
		})
	}
}

func TestManyRequestsShareAConn(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		const count = 300
		var requests sync.WaitGroup
		for i := range uint32(count) {
			requests.Go(func() {
				data, err := conn.Do(t.Context(), &umad.Request{Data: message(mad.ClassSMP, mad.MethodGet, i), Attempts: 20}, []byte("kept"))
				if assert.NoError(t, err) {
					assert.Equal(t, "kept", string(data[:4]))
					assert.Equal(t, i, headerOf(data[4:]).Modifier)
				}
			})
		}
		attempts := map[uint32]uint32{}
		for answered := 0; answered < count; {
			request := <-w.sent
			i := binary.BigEndian.Uint32(request.Data[20:])
			attempts[i]++
			if attempts[i] == 1+i%12 {
				w.arriving <- answer(request, i)
				w.deliver(answer(request, count))
				answered++
			}
		}
		requests.Wait()
	})
}
