// Package ledger keeps what a manager stores: the partition policy, the LIDs, the M_Keys and what hosts have registered.
// It decides what to take from a Store, and acknowledges a change only once that holds it. None of it runs on the loop's time.
package ledger

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/store"
)

// KeptMKeys is how many M_Keys are remembered.
const KeptMKeys = 8

// Config is the part of a manager's configuration that the stored state competes with.
type Config struct {
	Policy     *isolation.Policy
	DropStored bool
	// M is the wanted M_Key, and OldM lists others that ports may have.
	M    mad.Key
	OldM []mad.Key
}

// Audience is told what happens. Its methods must not wait.
type Audience interface {
	// StoreTried gives the outcome of the latest use of the Store.
	StoreTried(error)
	// ShowPolicy gives a master's policy, or else the one that a takeover would start from.
	ShowPolicy(policy *isolation.Policy, master bool)
	Emit(status.Event)
}

// Archive is a manager's Store, and what it held when it was last read. It outlives the terms.
type Archive struct {
	self     mad.GUID
	store    store.Store
	config   func() Config
	audience Audience
	stored   atomic.Pointer[records]
	dropped  atomic.Bool // DropStored has been carried out
}

// NewArchive returns the archive of the manager on the port self. It has not read the Store yet.
func NewArchive(self mad.GUID, s store.Store, config func() Config, audience Audience) *Archive {
	a := &Archive{self: self, store: s, config: config, audience: audience}
	a.stored.Store(&records{})
	return a
}

// Load reads the Store, for a manager that is not master. It returns nil if ctx ends.
func (a *Archive) Load(ctx context.Context, limit time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	state, err := a.store.Load(limited)
	var stored *records
	if err == nil {
		stored, err = decodeRecords(state)
	}
	if ctx.Err() != nil {
		return nil
	}
	a.audience.StoreTried(err)
	if err == nil {
		a.stored.Store(stored)
		a.ShowCandidate()
	}
	return err
}

// candidate returns the policy that a takeover would start from, going by the Store as it was last read.
func (a *Archive) candidate() *isolation.Policy {
	return isolation.Choose(a.config().Policy, a.stored.Load().aboutPolicy(), isolation.Succession{Self: a.self, Predecessor: isolation.UnknownMaster})
}

// ShowCandidate tells the audience which policy a takeover would start from.
func (a *Archive) ShowCandidate() { a.audience.ShowPolicy(a.candidate(), false) }

// MKeys returns the M_Keys that ports may have, the wanted one first.
func (a *Archive) MKeys() []mad.Key {
	config := a.config()
	keys := []mad.Key{config.M}
	for _, key := range slices.Concat(a.stored.Load().mkeys, config.OldM) {
		if key != 0 && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// MasterAt returns the master that wrote to the Store last if it had the LID, and otherwise [isolation.UnknownMaster].
func (a *Archive) MasterAt(lid mad.LID) mad.GUID {
	if stored := a.stored.Load(); stored.lids[stored.master] == lid {
		return stored.master
	}
	return isolation.UnknownMaster
}

func (r *records) aboutPolicy() isolation.Stored {
	return isolation.Stored{Policy: r.policy, Master: r.master, Shared: r.shared}
}
