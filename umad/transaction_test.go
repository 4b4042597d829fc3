package umad_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ibkit/ibkit/umad"
)

func TestARequestSetsItsTimeInTheGateAndRevisesEachAttempt(t *testing.T) {
	withConn(t, func(t *testing.T, conn *umad.Conn, w *wire) {
		const marked = 100
		gate := &turnstile{left: 2}
		result := <-start(t.Context(), conn, umad.Request{
			Gate: gate, Timeout: time.Minute, Overdue: time.Second,
			Revise: func(attempt int, data []byte) { data[marked] = byte(10 + attempt) },
		})
		assert.Equal(t, outcome{err: errShut, took: 2 * time.Minute}, result)
		assert.Equal(t, []time.Duration{time.Second, time.Second}, gate.held)
		assert.EqualValues(t, 10, (<-w.sent).Data[marked])
		assert.EqualValues(t, 11, (<-w.sent).Data[marked])
	})
}
