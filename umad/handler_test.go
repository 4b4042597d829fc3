package umad_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

func service(class mad.Class, methods ...mad.Method) umad.Service {
	return umad.Service{Class: class, Methods: methods}
}

func query(class mad.Class, modifier uint32) umad.Packet {
	return umad.Packet{Addr: umad.Address{LID: 9, QP: class.QP(), PKeyIndex: 3}, Data: message(class, mad.MethodGet, modifier)}
}

func TestHandlerGetsOnlyItsOwnRequests(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		_, err := conn.Handle(service(mad.ClassSA, mad.MethodGet), func(request *umad.Packet) {
			assert.NoError(t, conn.Send(request.Addr, answer(*request, 1).Data))
		})
		require.NoError(t, err)
		oldVersion, lost := query(mad.ClassSA, 0), query(mad.ClassSA, 0)
		oldVersion.Data[2], lost.Lost = 1, true
		for _, other := range []umad.Packet{oldVersion, lost, query(mad.ClassSMP, 0), {Data: message(mad.ClassSA, mad.MethodSet, 0)}} {
			w.deliver(other)
		}
		assert.Empty(t, w.sent)

		request := query(mad.ClassSA, 0)
		w.deliver(request)
		assert.Equal(t, umad.Packet{Addr: request.Addr, Data: answer(request, 1).Data}, <-w.sent)
	})
}

func TestSlowHandlerDelaysNothingElse(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		slow, quick := make(chan uint32), make(chan uint32, 1)
		for class, handled := range map[mad.Class]chan uint32{mad.ClassSA: slow, mad.ClassSMP: quick} {
			_, err := conn.Handle(service(class, mad.MethodGet), func(p *umad.Packet) { handled <- headerOf(p.Data).Modifier })
			require.NoError(t, err)
		}
		for i := range uint32(100) {
			w.deliver(query(mad.ClassSA, i))
		}
		w.deliver(query(mad.ClassSMP, 7))
		assert.EqualValues(t, 7, <-quick)
		result := start(t.Context(), conn, umad.Request{})
		w.deliver(answer(<-w.sent, 1))
		assert.Equal(t, outcome{mark: 1}, <-result)
		for i := range uint32(100) {
			assert.Equal(t, i, <-slow)
		}
	})
}

func TestBacklogIsBoundedInBytes(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		handled, resume := 0, make(chan struct{})
		_, err := conn.Handle(service(mad.ClassSA, mad.MethodGet), func(*umad.Packet) { <-resume; handled++ })
		require.NoError(t, err)
		huge := query(mad.ClassSA, 0)
		huge.Data = append(huge.Data, make([]byte, 1<<20-mad.Size)...)
		for range 30 {
			w.deliver(huge)
		}
		close(resume)
		synctest.Wait()
		assert.Equal(t, 1+16, handled, "one in progress, and 16 MiB that wait")
		w.deliver(huge)
		assert.Equal(t, 1+16+1, handled)
	})
}

func TestClosingAHandlerWaitsForOneCallOnly(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		handled, step := 0, make(chan struct{})
		handler, err := conn.Handle(service(mad.ClassSA, mad.MethodGet), func(*umad.Packet) { <-step; handled++ })
		require.NoError(t, err)
		for range 10 {
			w.deliver(query(mad.ClassSA, 0))
		}
		step <- struct{}{}
		synctest.Wait()
		closed := make(chan error, 1)
		go func() { closed <- handler.Close() }()
		synctest.Wait()
		assert.Empty(t, closed)
		close(step)
		require.NoError(t, <-closed)
		w.deliver(query(mad.ClassSA, 0))
		assert.Equal(t, 2, handled)
		assert.NoError(t, handler.Close())
		assert.Zero(t, w.listening)
	})
}

func TestAMethodHasOneHandler(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		handle := func(methods ...mad.Method) error {
			_, err := conn.Handle(service(mad.ClassSA, methods...), func(*umad.Packet) {})
			return err
		}
		w.listenErr = errors.New("taken")
		require.ErrorIs(t, handle(mad.MethodGet), w.listenErr)
		w.listenErr = nil
		require.NoError(t, handle(mad.MethodGet))
		require.EqualError(t, handle(mad.MethodSet, mad.MethodGet), "SubnAdm Get already has a handler on this port")
		assert.NoError(t, handle(mad.MethodSet))
	})
}
