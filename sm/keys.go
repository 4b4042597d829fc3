package sm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// liftLimit is how long a handover or a stop waits for the ports' keys to be removed.
const liftLimit = 10 * time.Second

var (
	// ErrUnprotected is the cause of a warning that the policy separates hosts, and that any of them could undo that.
	ErrUnprotected = status.ErrUnprotected
	// ErrLockedOut means that the fabric has M_Keys that this manager lacks.
	ErrLockedOut = status.ErrLockedOut
	// ErrNoSecret is returned by [Manager.RotateSecret] if the fabric is not protected with one.
	ErrNoSecret = errors.New("the fabric is not protected with a secret")
	// ErrNotDismissible is returned by [Manager.RotateSecret] for a port that it cannot dismiss.
	ErrNotDismissible = errors.New("the manager cannot be dismissed")
)

// Keys is the management keys at one moment: those that the operator has set, and those that are derived from the secret.
type Keys struct{ keys *keyring.Keys }

// ReadKeys returns the keys that a manager with this Store would use, for a tool that has to write to a
// protected fabric or to be trusted by subnet administration. It only reads the Store, which may be in use.
func ReadKeys(ctx context.Context, store Store, config KeyConfig) (Keys, error) {
	state, err := store.Load(ctx)
	if err != nil {
		return Keys{}, err
	}
	keys, err := ledger.ReadKeys(config.resolved(), state.Values)
	return Keys{keys}, err
}

// Keys returns the keys that the manager has now.
func (m *Manager) Keys() Keys { return Keys{m.archive.Keys.Current()} }

// MKeys returns the M_Keys that an end port may have, for [smp.Options]. The first is the one that it should have.
func (k Keys) MKeys(port mad.GUID) []mad.Key { return slices.Clone(k.keys.Candidates(port)) }

// Fill puts the M_Keys into a fabric that was discovered without them, so that its ports' routes carry them.
func (k Keys) Fill(fabric *topology.Fabric) {
	for end := range fabric.EndPorts() {
		if ports.HidesKey(end) {
			end.Info.MKey = k.keys.M(end.GUID)
		}
	}
}

// SM returns the SM_Key.
func (k Keys) SM() mad.Key { return k.keys.SM() }

// SA returns the SA_Key.
func (k Keys) SA() mad.Key { return k.keys.SA() }

// String tells no key.
func (k Keys) String() string { return "redacted" }

// Protected reports whether this manager has a secret with which the fabric is protected. A warning
// with the cause [ErrUnprotected] tells if the ports do not have their keys all the same.
func (s *Snapshot) Protected() bool { return s.protected }

// AdmittedManagers returns the ports that may run a manager of a protected fabric without proving the secret.
func (s *Snapshot) AdmittedManagers() []mad.GUID { return s.admitted }

func (b *board) ShowKeys(keys *keyring.Keys) {
	b.always(func(s *Snapshot) {
		s.protected, s.admitted = keys.Ring.Active(), nil
		if s.protected {
			s.admitted = keys.Ring.Admitting(keys.Config.Allowed...).Managers()
		}
	})
}

// RotateSecret replaces the secret, and with it every derived key. The new one is stored and copied to the standbys before
// any port gets its key. The managers on the dismissed ports do not get it, and are no longer admitted.
//
// It returns a [*DegradedError] if problems remain. Ports that are away get their keys when they return.
func (m *Manager) RotateSecret(ctx context.Context, dismiss ...mad.GUID) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	keys := m.archive.Keys.Current()
	if !keys.Ring.Active() {
		return ErrNoSecret
	}
	for _, port := range dismiss {
		switch {
		case port == m.port.GUID:
			return fmt.Errorf("%w: port %v is the master's own: hand over first", ErrNotDismissible, port)
		case slices.Contains(keys.Config.Allowed, port):
			return fmt.Errorf("%w: port %v is among the allowed managers of the configuration: remove it there first", ErrNotDismissible, port)
		case !slices.Contains(keys.Ring.Managers(), port):
			return fmt.Errorf("%w: port %v is not among the admitted managers", ErrNotDismissible, port)
		}
	}
	if err := t.Ledger().Failure(); err != nil {
		return fmt.Errorf("replacing the secret: %w: %w", ErrStoreUnavailable, err)
	}
	m.noteCommand(ctx, "a new secret")
	return m.outcome(t.RotateSecret(ctx, dismiss))
}

// liftKeys removes the derived M_Keys from the ports if whoever follows this master will lack the secret. That is so for a standby
// of another make, and with forgotten for a restart of this manager. to is the wanted successor, or 0. The keys return after restore.
func (m *Manager) liftKeys(ctx context.Context, to mad.GUID, forgotten bool) (restore func()) {
	able, foreign := m.awaitSuccessors(ctx, to)
	needed := slices.Contains(foreign, to) || to == 0 && len(able) == 0 && (len(foreign) > 0 || forgotten)
	t := m.term()
	if t == nil || !needed || !m.archive.Keys.Current().PerPort() {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, liftLimit)
	defer cancel()
	return t.LiftKeys(ctx)
}

// awaitSuccessors gives a standby that is about to get the secret a moment, unless another will do.
func (m *Manager) awaitSuccessors(ctx context.Context, to mad.GUID) (able, foreign []mad.GUID) {
	const patience, pause = 1500 * time.Millisecond, 5 * time.Millisecond // the patience covers a poll of the election
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		able, foreign, pending := m.election.Admission().Successors()
		awaited := slices.Contains(pending, to) || to == 0 && len(able) == 0 && len(pending) > 0
		if !awaited || m.term() == nil || !m.archive.Keys.Current().PerPort() || !loop.Sleep(ctx, pause) {
			return able, foreign
		}
	}
}

// isForgetful reports whether what a Store holds ends with its manager.
func isForgetful(store Store) bool {
	memory, inMemory := store.(*MemoryStore)
	return store == nil || inMemory && !memory.Shared
}
