package master

import (
	"context"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// Each of these requests returns the problems that remain, or an error if ctx or the term ends first.

// Sweep reads the whole fabric and all tables again, and puts right what differs.
func (t *Term) Sweep(ctx context.Context) ([]status.Problem, error) {
	return t.request(ctx, func(w *waiter) {
		w.sweep = true
		t.core.dispatcher.RetryAll()
		t.sweeps.requestAudit()
	})
}

// Rebalance routes the subnet from scratch.
func (t *Term) Rebalance(ctx context.Context) ([]status.Problem, error) {
	return t.request(ctx, func(*waiter) { t.router.rebalance() })
}

// Reconfigure applies new Settings, those of the kinds, and the ledger's policy. A full sweep follows.
func (t *Term) Reconfigure(ctx context.Context) ([]status.Problem, error) {
	problems, err := t.request(ctx, func(*waiter) {
		t.protection.due.Store(true)
		t.core.all.Want(func(s *desired.State) { s.Settings++ })
		t.core.dispatcher.RetryAll()
		t.planner.reconfigure()
		t.router.reconfigure()
		t.upkeep.reconfigure()
	})
	t.post(t.sweeps.requestAudit)
	return problems, err
}

// RotateSecret replaces the secret, which some managers are not to get.
func (t *Term) RotateSecret(ctx context.Context, dismissed []mad.GUID) ([]status.Problem, error) {
	return t.request(ctx, func(*waiter) {
		p := t.protection
		p.renew, p.dismissed = true, append(p.dismissed, dismissed...)
		p.due.Store(true)
		t.tellManagers()
		t.core.dispatcher.RetryAll()
	})
}

// LiftKeys removes the derived M_Keys from the ports, until restore is called. It waits for that until ctx ends.
func (t *Term) LiftKeys(ctx context.Context) (restore func()) {
	const pause = 5 * time.Millisecond
	t.post(func() { t.protection.lifts++ })
	for t.ctx.Err() == nil && !t.core.Election.Admission().IsLifted() && loop.Sleep(ctx, pause) {
		t.core.loop.Wake()
	}
	return func() { t.post(func() { t.protection.lifts-- }) }
}

// AwaitKeys waits until the ports hold some partitions as the ledger's policy now has them. With none it waits for all.
func (t *Term) AwaitKeys(ctx context.Context, partitions pkey.Partitions) ([]status.Problem, error) {
	return t.request(ctx, func(w *waiter) {
		t.planner.followPolicy()
		w.keysOnly, w.serial = true, t.planner.wantedSerial
		if len(partitions) > 0 {
			w.partitions = partitions
		} else {
			t.core.dispatcher.RetryAll()
		}
	})
}

// Evidence returns what the ports in use hold.
func (t *Term) Evidence(ctx context.Context) ([]policy.Holding, error) {
	const pause = 20 * time.Millisecond
	for {
		var holdings []policy.Holding
		read := make(chan bool, 1)
		t.post(func() {
			found, ok := t.planner.evidence()
			holdings = found
			read <- ok
		})
		select {
		case ok := <-read:
			if ok {
				return holdings, nil
			}
			loop.Sleep(ctx, pause)
		case <-t.ctx.Done():
			return nil, election.ErrNotMaster
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t *Term) request(ctx context.Context, start func(*waiter)) ([]status.Problem, error) {
	w := &waiter{ctx: ctx, done: make(chan []status.Problem, 1)}
	t.post(func() {
		start(w)
		t.verdict.await(w)
	})
	select {
	case problems := <-w.done:
		return problems, nil
	case <-t.ctx.Done():
		return nil, election.ErrNotMaster
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
