package sm

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// A pass can outlive its port by a moment, until Run ends its context. The test is the worker, to hold that moment.
func TestAPassOnAFailedPortConfirmsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Generate(topology.Named("ft2-16"), topology.GenerateOptions{})
		require.NoError(t, err)
		fabric := testfabric.New(design, testfabric.Options{})
		defer fabric.Close()
		conn := umad.NewConn(fabric.Attach(design.Local))
		manager, err := New(conn, Config{})
		require.NoError(t, err)
		ended := make(chan error)
		go func() { ended <- manager.Run(t.Context()) }()
		_, err = manager.Await(t.Context(), (*Snapshot).Up)
		require.NoError(t, err)
		term := manager.term.Load()
		require.NoError(t, conn.Close())
		require.ErrorIs(t, <-ended, umad.ErrClosed)

		closed, err := newPolicyState(&partition.Policy{Partitions: []partition.Partition{{Key: 0x10}}})
		require.NoError(t, err)
		term.noteRevocations(term.policy.Load(), closed)
		term.policy.Store(closed.asConfirmed())
		require.NotEmpty(t, term.keeper.latestValue(keyRevoking))

		waiting := &waiter{keysOnly: true, done: make(chan error, 1)}
		term.pass(t.Context(), &work{keys: true, waiters: []*waiter{waiting}})
		assert.NotEmpty(t, term.keeper.latestValue(keyRevoking), "no port has given its key up")
		require.Len(t, waiting.done, 1)
		assert.ErrorIs(t, <-waiting.done, umad.ErrClosed)
	})
}
