package umad_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// batchingPort holds what is queued until it is flushed, and receives what the test gives it.
type batchingPort struct {
	umad.Port
	queued, flushed [][]byte
	incoming        chan umad.Packet
}

func (p *batchingPort) Queue(packet *umad.Packet) {
	p.queued = append(p.queued, slices.Clone(packet.Data))
}

func (p *batchingPort) Flush() error {
	p.queued, p.flushed = nil, append(p.flushed, p.queued...)
	return nil
}

func (p *batchingPort) Receive(packet *umad.Packet) error {
	next, open := <-p.incoming
	if !open {
		return umad.ErrClosed
	}
	*packet = next
	return nil
}

func (p *batchingPort) Close() error {
	close(p.incoming)
	return nil
}

func TestACallHearsOfAnyAnswerButOnlyOfTheLatestLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := &batchingPort{incoming: make(chan umad.Packet)}
		conn := umad.NewConn(port)
		defer conn.Close()
		var lost []bool
		call := umad.Call{OnResponse: func(p *umad.Packet) { lost = append(lost, p.Lost) }}
		request := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodGet, mad.AttrNodeInfo, 0)}
		for range 2 {
			require.NoError(t, conn.Attempt(&call, &umad.Packet{Data: request.Append(nil)}))
		}
		require.Empty(t, port.flushed)
		require.NoError(t, conn.Flush())
		require.Len(t, port.flushed, 2)

		require.NoError(t, request.Decode(port.flushed[0]))
		request.Header = request.Reply(0)
		answer := umad.Packet{Data: request.Append(nil)}
		port.incoming <- umad.Packet{Data: port.flushed[0], Lost: true}
		port.incoming <- umad.Packet{Data: port.flushed[1], Lost: true}
		port.incoming <- answer
		synctest.Wait()
		assert.Equal(t, []bool{true, false}, lost)

		conn.End(&call)
		port.incoming <- answer
		synctest.Wait()
		assert.Len(t, lost, 2)
	})
}
