package ledger

import (
	"bytes"
	"maps"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/archive"
	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/store"
)

// valueSet holds the values of a term, and passes each change on to the Store, the standbys and the archive.
// It implements [authority.Recorder].
type valueSet struct {
	keeper    *keeper.Keeper
	publisher *replica.Publisher
	term      archive.Term
	self      mad.GUID

	mu       sync.Mutex
	contents archive.Contents
	// written holds the keys that this term has put.
	written map[string]bool
	// proposed is a policy that is being stored, and is not in force yet.
	proposed *policy.Stored
	// Until the policy is first decided, the Store keeps the one that it was found with and the standbys get nothing.
	decided bool
	found   keeper.Values
	// unsaved is set while the Store lacks something that has been acknowledged.
	unsaved bool
	// history is asked for its latest changes at each commit.
	history          *history.Log
	inheritedHistory bool
}

// Saving is a change on its way to the Store and the standbys.
type Saving struct {
	Stored *keeper.Commit
	Copied replica.Copying
}

// pass needs mu.
func (v *valueSet) pass() Saving { return v.passWith(v.keeper.Want) }

func (v *valueSet) passWith(want func(keeper.Values) *keeper.Commit) (saving Saving) {
	v.change(v.recentChanges())
	v.term.Set(v.contents)
	forStore := v.contents
	if v.proposed != nil {
		forStore.Policy = v.proposed
	}
	wanted := forStore.All()
	if !v.decided && v.proposed == nil {
		wanted = maps.Clone(forStore.Values)
		maps.Copy(wanted, v.found)
	}
	saving.Stored = want(wanted)
	if v.decided {
		all := v.contents.All()
		if v.unsaved {
			all[archive.KeyUnsaved] = []byte{}
		}
		saving.Copied = v.publisher.Publish(all)
	}
	return saving
}

// put takes what produce returns, in which nil deletes. That runs under a lock, so that the values of two callers stay in order.
func (v *valueSet) put(produce func() map[string][]byte) Saving {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.change(produce())
	return v.pass()
}

// change needs mu.
func (v *valueSet) change(changes map[string][]byte) {
	for key := range changes {
		v.written[key] = true
	}
	if len(changes) > 0 {
		v.contents.Values = archive.With(v.contents.Values, changes)
	}
}

// putIdly drops changes while another is on its way to a Store that works. Otherwise their commit gives way to the next.
func (v *valueSet) putIdly(changes map[string][]byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.proposed == nil && (v.keeper.Lag() == 0 || v.keeper.Failure() != nil) {
		v.change(changes)
		v.passWith(v.keeper.WantIdly)
	}
}

func (v *valueSet) latest() archive.Contents {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.contents
}

// load takes in the values of a Store that this term has not written. They replace those that it has inherited if later is set.
func (v *valueSet) load(state store.State, later bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	taken := map[string][]byte{}
	v.found = keeper.Values{}
	for key, value := range state.Values {
		switch {
		case policy.IsKey(key):
			v.found[key] = value
		case !v.written[key] && (later || v.contents.Values[key] == nil):
			taken[key] = value
		}
	}
	v.contents.Values, v.contents.Read, v.contents.Shared = archive.With(v.contents.Values, taken), true, state.Shared
	v.pass()
}

// markUnsaved tells the standbys that the Store lacks something.
func (v *valueSet) markUnsaved() replica.Copying {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unsaved = true
	return v.pass().Copied
}

// markSaved takes that back, if the Store has caught up.
func (v *valueSet) markSaved() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.unsaved && v.keeper.Lag() == 0 {
		v.unsaved = false
		v.pass()
	}
}

func (v *valueSet) Propose(stored *policy.Stored) *keeper.Commit {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.proposed = stored
	return v.pass().Stored
}

func (v *valueSet) Enact(stored *policy.Stored, decided bool) replica.Copying {
	v.mu.Lock()
	defer v.mu.Unlock()
	if decided && !v.decided {
		v.contents.Values = archive.With(v.contents.Values, map[string][]byte{keyMaster: encodeMaster(v.self)})
		v.written[keyMaster] = true
	}
	v.proposed, v.decided = nil, v.decided || decided
	// A copy in format 1 stays until it is known whether it counts.
	if v.decided || len(stored.Revision()) > 0 {
		v.contents.Policy = stored
	}
	return v.pass().Copied
}

func (v *valueSet) SaveGone(managers []mad.GUID) {
	if value := encodeWords(managers); !bytes.Equal(value, v.latest().Values[keyGone]) {
		v.put(func() map[string][]byte { return map[string][]byte{keyGone: value} })
	}
}

func (v *valueSet) Save() *keeper.Commit {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pass().Stored
}

func (v *valueSet) Failure() error     { return v.keeper.Failure() }
func (v *valueSet) Lag() time.Duration { return v.keeper.Lag() }
