package role_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/role"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

// contender is a manager that does nothing as master but look for other managers.
type contender struct {
	term atomic.Pointer[role.Term]
	stop func()
}

func contend(t *testing.T, sim *fabrictest.Fabric, host string, priority mad.Priority) *contender {
	conn := umad.NewConn(sim.Attach(sim.Port(host, 1)))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &contender{stop: func() {
		cancel()
		running.Wait()
		_ = conn.Close()
	}}
	t.Cleanup(c.stop)
	running.Go(func() {
		assert.NoError(t, role.Run(ctx, conn, role.Config{Election: election.Config{Priority: priority}}, c.lead))
	})
	time.Sleep(30 * time.Second)
	return c
}

func (c *contender) lead(ctx context.Context, term *role.Term) error {
	c.term.Store(term)
	for {
		_, _ = term.Discover(ctx)
		select {
		case <-time.After(10 * time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *contender) isMaster() bool { return c.term.Load() != nil && c.term.Load().MayWrite() }

func TestTheBestManagerIsMasterAndAnEndedTermSendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
		first := contend(t, sim, "node00000", 1)
		require.True(t, first.isMaster())
		ended := first.term.Load()
		_, err := ended.Client().NodeInfo(t.Context(), smp.Directed(1))
		require.NoError(t, err)

		better := contend(t, sim, "node00009", 2)
		require.True(t, better.isMaster())
		require.False(t, first.isMaster())

		better.stop()
		time.Sleep(time.Second)
		require.True(t, first.isMaster(), "a master that stops hands over")
		_, err = ended.Client().NodeInfo(t.Context(), smp.Directed(1))
		require.ErrorIs(t, err, context.Canceled, "the lease of a later term does not revive it")

		sim.Cut(sim.Port("node00000", 1))
		time.Sleep(30 * time.Second)
		require.False(t, first.isMaster())
		sim.Restore(sim.Port("node00000", 1))
		time.Sleep(30 * time.Second)
		require.True(t, first.isMaster())
	})
}

func TestRunReturnsTheErrorOfLead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim, failure := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16"), errors.New("no")
		require.ErrorIs(t, role.Run(t.Context(), sim.Conn(), role.Config{}, func(context.Context, *role.Term) error { return failure }), failure)
	})
}
