package sm

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/saserver"
)

const (
	// holdLimit is the longest that the reply to a join waits for the Store. Hosts ask again after about a second.
	holdLimit = 750 * time.Millisecond
	// behindAfter is the lag of which a master tells its standbys, who ask twice before holdLimit is up.
	behindAfter = holdLimit - 2*ownMasterPoll
	keptMKeys   = 8
)

// adopt takes in what the Store holds under a new epoch, and queues the whole of this master's state.
func (t *term) adopt(state StoredState) error {
	stored, err := decodeRecords(state)
	if err != nil {
		return err
	}
	first := !t.adopted
	if err := t.restore(state, stored, first); err != nil {
		return err
	}
	t.adopted = true
	t.stored.Store(stored)
	for old := t.policy.Load(); t.ctx.Err() == nil; old = t.policy.Load() {
		next := t.policyAfterLoad(old, stored, first)
		if t.noteRevocations(stored.policy, next, stored.revoking...); t.replacePolicy(old, next, true) {
			break
		}
	}
	t.saveMKeys()
	if t.keeper.latestValue(keyCoverage) == nil {
		t.keeper.putValue(keyCoverage, encodeCoverage(orDefault(t.inherited.Load(), nil)))
	}
	t.keeper.put(func() map[string][]byte {
		values, _ := t.sa.Export(true)
		values[keyMaster] = encodeMaster(t.port.GUID)
		return values
	})
	t.order(func(w *work) { w.configure, w.storedLIDs = true, stored.lids })
	return nil
}

// restore brings back the memberships, services and subscriptions that hosts still count on.
func (t *term) restore(state StoredState, stored *records, first bool) error {
	s := t.succession
	wanted := stored.shared && stored.master != s.self
	if first {
		foreign := s.said != nil && !s.said.ours
		wanted = s.predecessor != 0 && !foreign && (stored.shared || stored.master == s.predecessor)
	}
	if !wanted || stored.master == 0 {
		return nil
	}
	moved, err := t.sa.Restore(state.Values)
	if err != nil {
		return errors.Join(ErrStoreCorrupt, err)
	}
	if first && stored.master == s.predecessor && (s.predecessor == s.self || s.vouched) {
		t.inherited.Store(&stored.covered)
	}
	if len(moved) > 0 {
		t.keeper.putValue(keyCoverage, encodeCoverage(nil))
	}
	t.order(func(w *work) { w.reregister = append(w.reregister, moved...) })
	return nil
}

// policyAfterLoad always returns a new value, so that a change that is under way notices and is stored again.
func (t *term) policyAfterLoad(current *policyState, stored *records, first bool) *policyState {
	config := t.config.Load()
	switch {
	case first && config.Isolation.DropStored && !t.dropped.Swap(true):
		return config.policy.asConfirmed()
	case first && !current.confirmed:
		s := t.succession
		if t.disturbed.Load() {
			s.predecessor = unknownMaster
		}
		return choosePolicy(config.policy, stored, s)
	case !first && stored.shared && stored.policy != nil && (stored.master != t.port.GUID || !current.confirmed):
		return stored.policy
	case errors.Is(current.doubt, errStoreUnread):
		return current.asUnconfirmed(nil)
	}
	return new(*current)
}

// saveMKeys stores the wanted M_Key and the latest ones before it.
func (t *term) saveMKeys() *commit {
	keys := slices.DeleteFunc(t.mkeys(), func(key mad.Key) bool { return key == 0 })
	if len(keys) == 0 {
		return t.keeper.putValue(keyMKeys, nil)
	}
	return t.keeper.putValue(keyMKeys, encodeMKeys(keys[:min(len(keys), keptMKeys)]))
}

// isStored reports whether a restart would know an M_Key.
func (t *term) isStored(key mad.Key) bool {
	return key == 0 || t.dry != nil || bytes.HasPrefix(t.keeper.savedValue(keyMKeys), encodeMKeys([]mad.Key{key}))
}

// storeTried follows each try of the keeper.
func (t *term) storeTried(err error) {
	if errors.Is(err, ErrStaleEpoch) {
		t.unconfirmPolicy(errStoreUnread) // the master that took the epoch may have changed it
	}
	if err == nil && t.Snapshot().storeErr != nil {
		t.order(func(w *work) { w.configure = true }) // an M_Key may have been waiting
	}
	if t.noteStore(err); err == nil && t.keeper.lag() == 0 {
		t.ahead.Store(false)
	}
}

// saveRegistrations stores what hosts register before they are told that it holds. If
// the Store fails or is slow they are told all the same, and a successor asks them to register again.
func (t *term) saveRegistrations() {
	for {
		select {
		case <-t.sa.Unsaved():
		case <-t.ctx.Done():
			return
		}
		var mark saserver.Mark
		saved := t.keeper.put(func() (values map[string][]byte) {
			values, mark = t.sa.Export(false)
			return values
		})
		if !t.awaitSaved(saved) || t.lease.wait(t.ctx) != nil {
			return
		}
		t.sa.Release(mark)
	}
}

// awaitSaved waits for a commit, or until the standbys have had time to hear that the Store
// is behind. A master that is fenced off waits on, for its successor has read the Store already.
func (t *term) awaitSaved(saved *commit) bool {
	for t.ctx.Err() == nil {
		left := holdLimit - t.keeper.lag()
		if errors.Is(t.keeper.failure(), ErrStaleEpoch) {
			left = storeRetry
		}
		if left <= 0 {
			return true
		}
		limited, cancel := context.WithTimeout(t.ctx, left)
		err := saved.wait(limited)
		if cancel(); err == nil {
			return true
		}
		saved = t.keeper.put(func() map[string][]byte { return nil })
	}
	return false
}
