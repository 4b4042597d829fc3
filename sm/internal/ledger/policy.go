package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// Policy returns the partition policy. Every change, of its trust too, gives a new value.
func (l *Ledger) Policy() *isolation.Policy { return l.policy.Load() }

func (l *Ledger) adoptPolicy(stored *records, first bool) {
	for old := l.policy.Load(); l.ctx.Err() == nil; old = l.policy.Load() {
		next := l.policyAfterLoad(old, stored, first)
		l.noteRevocations(stored.policy, next, stored.revoking...)
		if l.replacePolicy(old, next, true) {
			return
		}
	}
}

// policyAfterLoad always returns a new value, so that a change that is under way notices and is stored again.
func (l *Ledger) policyAfterLoad(current *isolation.Policy, stored *records, first bool) *isolation.Policy {
	config := l.archive.config()
	switch {
	case first && config.DropStored && !l.archive.dropped.Swap(true):
		return config.Policy.AsConfirmed()
	case first && !current.Confirmed:
		s := l.succession
		if l.disturbed.Load() {
			s.Predecessor = isolation.UnknownMaster
		}
		return isolation.Choose(config.Policy, stored.aboutPolicy(), s)
	case !first && stored.shared && stored.policy != nil && (stored.master != l.archive.self || !current.Confirmed):
		return stored.policy
	case errors.Is(current.Doubt, isolation.ErrStoreUnread):
		return current.AsUnconfirmed(nil)
	}
	return new(*current)
}

// replacePolicy has next applied, and stored if save is set, unless old is no longer the policy.
func (l *Ledger) replacePolicy(old, next *isolation.Policy, save bool) (replaced bool) {
	l.keeper.Put(func() map[string][]byte {
		replaced = l.ctx.Err() == nil && l.policy.CompareAndSwap(old, next)
		if !replaced {
			return nil
		}
		l.archive.audience.ShowPolicy(next, true)
		l.notify()
		if !save {
			return nil
		}
		return map[string][]byte{keyPolicy: encodePolicy(next)}
	})
	return replaced
}

// Confirm records that the fabric holds a policy, unless that has been replaced.
func (l *Ledger) Confirm(policy *isolation.Policy) {
	l.replacePolicy(policy, policy.AsConfirmed(), true)
}

// Refute records that a port contradicts a policy, unless that has been replaced.
func (l *Ledger) Refute(policy *isolation.Policy, evidence error) {
	l.replacePolicy(policy, policy.AsRefuted(evidence), true)
}

// Doubt withdraws the trust in the policy, because another master has been at work.
func (l *Ledger) Doubt() {
	l.disturbed.Store(true)
	var doubt error
	if l.archive.stored.Load().shared {
		doubt = isolation.ErrStoreUnread
	}
	l.unconfirm(doubt)
	l.keeper.Reopen()
}

func (l *Ledger) unconfirm(doubt error) {
	for old := l.policy.Load(); l.ctx.Err() == nil; old = l.policy.Load() {
		if !old.Confirmed || l.replacePolicy(old, old.AsUnconfirmed(doubt), doubt == nil) {
			break
		}
	}
}

// noteRevocations is called before next is stored. A nil old is the open policy.
func (l *Ledger) noteRevocations(old, next *isolation.Policy, inherited ...mad.PKey) {
	before := partition.Default()
	if old != nil {
		before = old.Partitions
	}
	keys := slices.Concat(inherited, isolation.Narrowed(before, next.Partitions))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revokingTo = next.Digest
	if len(keys) > 0 {
		l.revoking = slices.Compact(slices.Sorted(slices.Values(append(keys, l.revoking...))))
		l.keeper.PutValue(keyRevoking, encodeRevocations(l.revoking))
	}
}

// Revoking returns the partitions that have lost a member who may not have been told. Do not modify them.
func (l *Ledger) Revoking() []mad.PKey {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.revoking
}

// ForgetRevocations is called when every port in use has been narrowed to a policy. It reports whether that was the latest.
func (l *Ledger) ForgetRevocations(policy *isolation.Policy) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.revokingTo != policy.Digest {
		return false
	}
	l.revoking = nil
	l.keeper.PutValue(keyRevoking, nil)
	return true
}

// Edit stores the policy that edit makes of a copy of the present one, and then puts it in force.
// It returns the partitions whose members have changed.
func (l *Ledger) Edit(ctx context.Context, edit func(*partition.Policy) error) (changed map[mad.PKey]bool, err error) {
	err = l.change(ctx, func(old *isolation.Policy) (*isolation.Policy, error) {
		if err := l.keeper.Failure(); err != nil {
			return nil, fmt.Errorf("%w: %w", status.ErrStoreUnavailable, err)
		}
		if errors.Is(old.Doubt, isolation.ErrStoreUnread) {
			return nil, fmt.Errorf("%w: %w", status.ErrStoreUnavailable, old.Doubt)
		}
		if !old.Confirmed {
			return nil, status.ErrPolicyUnconfirmed
		}
		partitions := old.Partitions.Clone()
		if err := edit(partitions); err != nil {
			return nil, err
		}
		next, err := isolation.New(partitions)
		switch {
		case err != nil || next.Digest == old.Digest && l.keeper.Lag() == 0:
			return old, err
		case next.Digest == old.Digest:
			return new(*old), nil // stored again, since the Store may hold a change that its caller gave up
		}
		next.Origin, next.Confirmed, changed = old.Origin, true, isolation.Changed(old.Partitions, partitions)
		return next, nil
	})
	return changed, err
}

// Reload puts in force the policy that follows from a new configuration. Call it before the archive is given that.
func (l *Ledger) Reload(ctx context.Context, next Config) error {
	return l.change(ctx, func(old *isolation.Policy) (*isolation.Policy, error) {
		switch configured := next.Policy; {
		case next.DropStored && !l.archive.config().DropStored:
			l.archive.dropped.Store(true)
			return configured.AsConfirmed(), nil
		case !configured.Implicit && configured.Origin != old.Origin:
			return configured.AsConfirmed(), nil
		case old.Confirmed || old.Implicit:
			return old, nil
		}
		return old.AsConfirmed(), nil
	})
}

// change replaces the policy with what decide returns, once that is stored. It fails with [election.ErrNotMaster] if the term ends.
func (l *Ledger) change(ctx context.Context, decide func(*isolation.Policy) (*isolation.Policy, error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.ctx, func() { cancel(election.ErrNotMaster) })()
	select {
	case l.editing <- struct{}{}:
		defer func() { <-l.editing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if l.awaitLease(ctx) != nil {
		return context.Cause(ctx)
	}
	opened, since := l.keeper.Opening()
	select {
	case <-opened:
	case <-time.After(time.Until(since.Add(keeper.Limit))):
	case <-ctx.Done():
	}
	old := l.policy.Load()
	next, err := decide(old)
	if err != nil || next == old {
		return err
	}
	err = l.commit(ctx, old, next)
	if err == nil && next.Digest != old.Digest {
		message := fmt.Sprintf("the partition policy has changed, partitions: %d", len(next.Partitions.Partitions))
		l.archive.audience.Emit(status.Event{Kind: status.EventPartitions, Message: message})
	}
	return err
}

func (l *Ledger) commit(ctx context.Context, old, next *isolation.Policy) (err error) {
	l.noteRevocations(old, next)
	// A word from the operator ends a hold even without the Store.
	for !old.Confirmed && ctx.Err() == nil {
		if l.replacePolicy(old, next, true) {
			l.ahead.Store(true)
			return nil
		}
		old = l.policy.Load()
	}
	for err == nil {
		err = l.keeper.PutValue(keyPolicy, encodePolicy(next)).Wait(ctx)
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case err != nil:
			err = fmt.Errorf("%w: %w", status.ErrStoreUnavailable, err)
		case l.replacePolicy(old, next, false):
			return nil
		default:
			// The Store was opened again meanwhile.
			now := l.policy.Load()
			if now.Digest != old.Digest || !now.Confirmed {
				err = status.ErrPolicyUnconfirmed
			}
			old = now
		}
	}
	l.keeper.Put(func() map[string][]byte { return map[string][]byte{keyPolicy: encodePolicy(l.policy.Load())} })
	return err
}
