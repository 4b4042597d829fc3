// Package ledger keeps what a manager stores: the partition policy, the LIDs, the M_Keys and what hosts have registered.
// It decides what a term takes over, and acknowledges a change only once the Store and the standbys hold it.
// None of it runs on the loop's time.
//
// To store a further value, give it a key in records.go, write it with [Ledger.Put], and read it from the
// archive's contents. It is then copied to the standbys, unless isSecret names it and the SM_Key is the well-known one.
package ledger

import (
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/archive"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/store"
)

// KeptMKeys is how many M_Keys are remembered.
const KeptMKeys = 8

// UnknownMaster stands for a predecessor whose port is gone.
const UnknownMaster = ^mad.GUID(0)

// Config is the part of a manager's configuration that the stored state depends on.
type Config struct {
	File       *policy.File
	DropStored bool
	Keys       keyring.Config
	// FailoverAfter is how long a master may be silent.
	FailoverAfter time.Duration
}

// Audience is told what happens. Its methods must not wait.
type Audience interface {
	// StoreTried gives the outcome of the latest use of the Store.
	StoreTried(error)
	// ShowPolicy gives a master's policy, or else the one that a takeover would start from.
	ShowPolicy(view *authority.View, master bool)
	// ShowKeys gives the management keys whenever they have changed.
	ShowKeys(*keyring.Keys)
	Emit(status.Event)
	// Following returns the port of the master that this manager stands by for, or 0.
	Following() mad.GUID
}

// Archive is a manager's Store, and its copy of what that holds. It outlives the terms.
type Archive struct {
	*archive.Archive
	// Handler answers the masters that ask for the copy, or update it.
	Handler link.Handler
	// Keys holds the management keys.
	Keys *KeyHolder
	// These must be set before the first term. CheckPolicy and HostOf are those of [authority.Config].
	Chronicle   Chronicle
	CheckPolicy func(before, after *partition.Policy, fromFile bool) error
	HostOf      func(mad.GUID) string

	self     mad.GUID
	store    store.Store
	config   func() Config
	audience Audience
	dropped  atomic.Bool // DropStored has been carried out
}

// NewArchive returns the archive of the manager on the port self. It has not read the Store yet.
func NewArchive(self mad.GUID, s store.Store, config func() Config, audience Audience) *Archive {
	a := &Archive{self: self, store: s, config: config, audience: audience}
	a.Archive = archive.New(archive.Config{
		Store: s, File: config().File, Master: audience.Following, Changed: a.changed, StoreTried: audience.StoreTried,
		Check: func(values keeper.Values) error {
			_, err := decodeRecords(values)
			return err
		},
	})
	a.Handler = replica.NewHandler(a.Archive, isSecret, func() []byte { return a.Keys.Current().Ring.Encode() })
	a.Keys = &KeyHolder{archive: a, ring: new(keyring.Ring)}
	a.changed()
	return a
}

func (a *Archive) changed() {
	a.Keys.Refresh()
	a.audience.ShowPolicy(a.Candidate(), false)
}

// Candidate returns the policy that a takeover would start from.
func (a *Archive) Candidate() *authority.View {
	c := a.Contents()
	return authority.Candidate(c.Policy.State, a.self, c.File)
}

// decoded returns one of the values, all of which have been checked.
func (a *Archive) decoded(key string) *records {
	values := keeper.Values{}
	if value, ok := a.Contents().Values[key]; ok {
		values[key] = value
	}
	r, _ := decodeRecords(values)
	return r
}

// MasterAt returns the port that was last given a LID, or [UnknownMaster].
func (a *Archive) MasterAt(lid mad.LID) mad.GUID {
	for port, given := range a.decoded(keyLIDs).lids {
		if given == lid {
			return port
		}
	}
	return UnknownMaster
}
