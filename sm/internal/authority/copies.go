package authority

import (
	"errors"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/store"
)

// Loaded merges what the Store holds.
func (a *Authority) Loaded(state store.State, changed bool) error {
	a.mu.Lock()
	file := a.file
	a.mu.Unlock()
	var loaded *policy.Stored
	if changed {
		var err error
		if loaded, err = policy.Decode(state.Values, file); err != nil {
			return err
		}
	}
	a.update(func() {
		a.read, a.shared = true, state.Shared
		switch {
		case loaded == nil, a.refused != nil && maps.Equal(loaded.Revision(), a.refused):
		case !loaded.Migrated():
			a.lost = max(a.lost, loaded.Lost())
			a.merge(loaded.State)
		case len(a.stored.Revision()) == 0 || a.isUnrecorded():
			a.format1 = loaded.State
			a.takeFormat1()
		}
	})
	return nil
}

// isUnrecorded reports whether the policy is only what has been removed from a file while the Store could not be read.
func (a *Authority) isUnrecorded() bool {
	return !a.decided && !a.migrated && !a.stored.HasFile() && a.overdue
}

// merge takes in the changes of another copy. The caller holds mu.
func (a *Authority) merge(other *policy.State) {
	before := a.stored.State
	merged := before.Merge(other)
	if merged == before {
		return
	}
	changes := policy.Changes(before, merged)
	// What contradicted one copy says nothing against a policy that differs from it.
	a.enriched = a.enriched || before.Hold().Contradicted && len(changes) > 0 ||
		!before.Hold().Contradicted && other.Hold().Contradicted && len(policy.Changes(other.Assuming(a.file), merged)) > 0
	if a.decided || a.disturbances > 0 {
		merged = merged.Succeeding(before)
		defer a.announce(CauseMerge, changes)
	}
	a.install(merged)
}

// SetPeers names the other managers in the fabric. Those that are new to it have yet to be asked.
func (a *Authority) SetPeers(ports []mad.GUID) {
	a.update(func() {
		maps.DeleteFunc(a.peers, func(port mad.GUID, _ contact) bool { return !slices.Contains(ports, port) })
		for _, port := range ports {
			a.peers[port] = max(a.peers[port], unasked)
		}
	})
}

// Heard merges the policy of a peer, if that has changes which this one lacks.
func (a *Authority) Heard(peer mad.GUID, said replica.Description, fetch func() (map[string][]byte, error)) error {
	a.mu.Lock()
	wanted, file := !a.stored.Revision().Covers(said.Revision) && (!said.Migrated || a.wantsFormat1(peer)), a.file
	a.mu.Unlock()
	var theirs *policy.Stored
	if wanted {
		values, err := fetch()
		if err == nil {
			theirs, err = policy.Decode(values, file)
		}
		if err != nil {
			return err
		}
	}
	a.update(func() {
		if theirs != nil {
			a.merge(theirs.State)
		}
		a.files[peer] = said.File
		a.install(a.stored.Noting(peer, said.File))
		a.setContact(peer, heard)
	})
	return nil
}

// wantsFormat1 reports whether a peer's copy in format 1 may be the latest. A stale one would bring revoked members back.
func (a *Authority) wantsFormat1(peer mad.GUID) bool {
	wasLast := peer == a.succession.Predecessor || slices.Contains(a.stored.Hold().Awaited, peer)
	return !a.shared && (wasLast || !a.migrated && len(a.stored.Edited()) == 0)
}

// Failed tells that a peer could not be heard.
func (a *Authority) Failed(peer mad.GUID, err error) {
	c := silent
	if errors.Is(err, link.ErrForeign) {
		c = foreign
	}
	a.update(func() { a.setContact(peer, c) })
}

func (a *Authority) setContact(peer mad.GUID, c contact) {
	if _, present := a.peers[peer]; present {
		a.peers[peer] = c
	}
}
