package sm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Sweep discovers the fabric afresh, reads every table back and puts right what differs.
// It returns a [*DegradedError] if problems remain.
func (m *Manager) Sweep(ctx context.Context) error {
	return m.request(ctx, work{walk: true, doubt: true, configure: true})
}

// Rebalance routes the subnet from scratch, which moves traffic. Otherwise routes
// change only where they break. It returns a [*DegradedError] if problems remain.
func (m *Manager) Rebalance(ctx context.Context) error {
	return m.request(ctx, work{rebalance: true, configure: true})
}

func (m *Manager) request(ctx context.Context, w work) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return t.request(ctx, w)
}

// awaitRole waits for the election.
func (m *Manager) awaitRole(ctx context.Context) (*Snapshot, error) {
	return m.Await(ctx, func(s *Snapshot) bool { return !s.stopped && s.role != mad.SMDiscovering })
}

// awaitTerm waits for the election and, on a master, for the first pass.
func (m *Manager) awaitTerm(ctx context.Context) (*term, error) {
	_, err := m.Await(ctx, func(s *Snapshot) bool {
		return !s.stopped && (s.Configured() || s.role == mad.SMStandby || s.role == mad.SMNotActive)
	})
	if err != nil {
		return nil, err
	}
	if t := m.term.Load(); t != nil {
		return t, nil
	}
	return nil, m.notMaster()
}

func (m *Manager) notMaster() error {
	snapshot := m.Snapshot()
	if snapshot.master == m.port.GUID {
		return &NotMasterError{}
	}
	return &NotMasterError{Master: snapshot.master}
}

// UpdatePartitions changes the partition policy, and returns once the ports hold the change.
// edit gets a copy of the policy, one caller at a time; if it fails, nothing changes.
//
// The new policy is stored first, so a [*DegradedError] means that it is in force, and names
// the ports that do not hold it yet. With [ErrStoreUnavailable] or [ErrPolicyUnconfirmed] it
// was refused. If ctx ends or the manager loses its role meanwhile, either may be so.
func (m *Manager) UpdatePartitions(ctx context.Context, edit func(*partition.Policy) error) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	err = t.edit(ctx, func(old *policyState) (*policyState, error) {
		if err := t.keeper.failure(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrStoreUnavailable, err)
		}
		if errors.Is(old.doubt, errStoreUnread) {
			return nil, fmt.Errorf("%w: %w", ErrStoreUnavailable, old.doubt)
		}
		if !old.confirmed {
			return nil, ErrPolicyUnconfirmed
		}
		policy := old.policy.Clone()
		if err := edit(policy); err != nil {
			return nil, err
		}
		next, err := newPolicyState(policy)
		switch {
		case err != nil || next.digest == old.digest && t.keeper.lag() == 0:
			return old, err
		case next.digest == old.digest:
			return new(*old), nil // stored again, since the Store may hold a change that its caller gave up
		}
		next.origin, next.confirmed = old.origin, true
		return next, nil
	})
	if err != nil {
		return err
	}
	return t.request(ctx, work{keys: true})
}

// edit replaces the policy with what change returns, once that is stored.
func (t *term) edit(ctx context.Context, change func(*policyState) (*policyState, error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(&NotMasterError{}) })()
	select {
	case t.editing <- struct{}{}:
		defer func() { <-t.editing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if t.lease.wait(ctx) != nil {
		return context.Cause(ctx)
	}
	t.keeper.awaitOpen(ctx, storeLimit)
	old := t.policy.Load()
	next, err := change(old)
	if err != nil || next == old {
		return err
	}
	if err = t.commitPolicy(ctx, old, next); err == nil && next.digest != old.digest {
		t.emit(slog.LevelInfo, EventPartitions, portName{}, fmt.Sprintf("the partition policy has changed, partitions: %d", len(next.policy.Partitions)))
	}
	return err
}

func (t *term) commitPolicy(ctx context.Context, old, next *policyState) (err error) {
	t.noteRevocations(old, next)
	// A word from the operator ends a hold even without the Store.
	for !old.confirmed && ctx.Err() == nil {
		if t.replacePolicy(old, next, true) {
			t.ahead.Store(true)
			return nil
		}
		old = t.policy.Load()
	}
	for err == nil {
		if err = t.keeper.putValue(keyPolicy, encodePolicy(next)).wait(ctx); ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if err != nil {
			err = fmt.Errorf("%w: %w", ErrStoreUnavailable, err)
		} else if t.replacePolicy(old, next, false) {
			return nil
		} else if now := t.policy.Load(); now.digest == old.digest && now.confirmed {
			old = now // the Store was opened again meanwhile
		} else {
			err = ErrPolicyUnconfirmed
		}
	}
	t.keeper.put(func() map[string][]byte { return map[string][]byte{keyPolicy: encodePolicy(t.policy.Load())} })
	return err
}

// Reload replaces the configuration, apart from its Store, Logger, Election and SM_Key.
// A master applies it, and returns a [*DegradedError] if problems remain; after
// any other error nothing has changed.
//
// The partition policy is replaced if Config.Partitions is not the one that it descends
// from. Otherwise the changes made with [Manager.UpdatePartitions] stay. Either way
// it is confirmed as the latest, unless the manager has never been given one.
func (m *Manager) Reload(ctx context.Context, config Config) error {
	next, err := newSettings(config)
	if err != nil {
		return err
	}
	t := m.term.Load()
	if t == nil {
		m.replaceSettings(next)
		m.showCandidate()
		return nil
	}
	if err := t.keeper.failure(); err != nil && config.Keys.M != m.config.Load().Keys.M {
		return fmt.Errorf("changing the M_Key: %w: %w", ErrStoreUnavailable, err)
	}
	err = t.edit(ctx, func(old *policyState) (*policyState, error) { return t.policyAfterReload(old, next), nil })
	if err != nil && !errors.Is(err, ErrNotMaster) {
		return err
	}
	m.replaceSettings(next)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, storeLimit)
		_ = t.saveMKeys().wait(limited) // the pass warns of a key that is not stored
		cancel()
		err = t.request(ctx, work{configure: true})
		t.order(func(w *work) { w.audit = true })
	}
	if errors.Is(err, ErrNotMaster) {
		return nil // a new priority can end the term
	}
	return err
}

func (t *term) policyAfterReload(old *policyState, next *settings) *policyState {
	switch configured := next.policy; {
	case next.Isolation.DropStored && !t.config.Load().Isolation.DropStored:
		t.dropped.Store(true)
		return configured.asConfirmed()
	case !configured.implicit && configured.origin != old.origin:
		return configured.asConfirmed()
	case old.confirmed || old.implicit:
		return old
	}
	return old.asConfirmed()
}

func (m *Manager) replaceSettings(next *settings) {
	old := m.config.Load()
	if !reflect.DeepEqual(next.Election, old.Election) || orDefault(next.Keys.SM, election.DefaultKey) != orDefault(old.Keys.SM, election.DefaultKey) {
		m.log.Warn("the election's settings and the SM_Key change only at a restart")
	}
	next.Election, next.Keys.SM = old.Election, old.Keys.SM
	former := m.mkeys()
	next.Keys.OldM = slices.Concat(former[:min(len(former), keptMKeys)], next.Keys.OldM)
	m.config.Store(next)
	m.elect(func(machine *election.Machine, now time.Time) {
		_ = machine.SetPriority(now, next.Priority) // validated
	})
}
