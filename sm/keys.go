package sm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ledger"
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

// isForgetful reports whether what a Store holds ends with its manager.
func isForgetful(store Store) bool {
	memory, inMemory := store.(*MemoryStore)
	return store == nil || inMemory && !memory.Shared
}
