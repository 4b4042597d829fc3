package authority

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/store"
)

// Begin tells whom this master succeeds. The wait for the Store starts here.
func (a *Authority) Begin(s Succession) {
	a.update(func() {
		a.begun, a.succession = true, s
		a.read = a.read || s.Leased
		a.takeFormat1()
		a.expectStore()
	})
}

// Inherit names the last master that this manager's copy knows of, and the managers that were gone then. Call it before that copy counts as read.
func (a *Authority) Inherit(master mad.GUID, gone []mad.GUID) {
	a.update(func() { a.recorded, a.gone = master, gone })
}

// Disturb tells that other masters have been at work. The peers must be asked, and the Store read, again.
func (a *Authority) Disturb(masters []mad.GUID) {
	a.update(func() {
		if a.decided {
			a.disturbances++
			a.evidence, a.rivals, a.succession, a.inherited = nil, nil, Succession{}, nil
		}
		// A lease says nothing of what its master has done after it ended.
		a.succession.Leased = a.succession.Leased && !slices.Contains(masters, a.succession.Predecessor)
		a.decided, a.shown, a.suspects, a.rivals = false, false, nil, append(a.rivals, masters...)
		a.doubted++
		if a.shared && !a.isStalled() {
			a.read, a.overdue = false, false
			a.expectStore()
		}
	})
}

// Recheck has the ports shown again if no decision has been made from them yet, because another master may have changed them.
func (a *Authority) Recheck() {
	a.update(func() {
		if !a.decided && a.shown {
			a.shown, a.suspects = false, nil
			a.doubted++
			a.expectStore()
		}
	})
}

func (a *Authority) expectStore() {
	doubted := a.doubted
	time.AfterFunc(patience, func() {
		a.mu.Lock()
		current := a.doubted == doubted && !a.read
		a.mu.Unlock()
		if current {
			a.StoreFailed()
		}
	})
}

// StoreFailed ends the wait for the Store.
func (a *Authority) StoreFailed() {
	a.update(func() { a.overdue = true })
}

// Judge takes what the ports in use hold, as a View has asked.
func (a *Authority) Judge(asking *View, ports []policy.Holding) {
	a.update(func() {
		if asking.WantsEvidence == a.doubted+1 && !a.shown && !a.decided {
			a.shown, a.evidence = true, ports
		}
	})
}

// decide confirms the policy or holds it, as far as is due.
func (a *Authority) decide() {
	// What the ports held before a pause says nothing about a policy that another master has stored since.
	if a.View().Undecided && a.config.Entitled(a.ctx) != nil {
		return
	}
	a.mu.Lock()
	next, cause := a.verdict()
	if a.misfit != a.shownMisfit {
		a.show()
	}
	unchanged, doubted := next == a.stored.State && a.decided, a.doubted
	a.mu.Unlock()
	if next == nil || unchanged {
		return
	}
	// A decision takes effect whatever the Store does, and the keeper reports a failure.
	_, _ = a.commit(change{next: next, cause: cause, insists: true, enacting: func() {
		// Another master may have shown up meanwhile.
		a.decided = a.doubted == doubted
		if !a.decided || !next.Hold().Active() {
			a.inherited = nil
		}
		if a.decided && !next.Hold().Contradicted {
			a.evidence, a.differences = nil, nil
		}
	}})
	a.wake.Raise()
}

// verdict returns the policy with the hold that it needs, or nil if that cannot be told yet.
func (a *Authority) verdict() (*policy.State, Cause) {
	if !a.decided && (!a.begun || !a.read || !a.shown || a.isListening()) {
		return nil, ""
	}
	first := !a.decided && a.disturbances == 0
	if first && a.config.Drop() {
		return a.replaced(a.stored.State, a.file), CauseDrop
	}
	if first {
		a.tryFormat1()
	}
	state := a.stored.State
	if first {
		a.inherited = state
	}
	was := state.Hold()
	contradicted, differences := was.Contradicted, was.Differences
	// What an awaited master knows may explain the ports.
	answered := contradicted && len(was.Awaited) > 0 && len(a.unheard(was.Awaited)) == 0
	// What another master has written during this term is evidence too.
	missed := !a.decided && slices.ContainsFunc(a.rivals, a.mayHaveMissed)
	if a.enriched || was.Amended || answered || (first || missed) && !contradicted {
		erased := policy.Erased(state, a.evidence)
		contradicted = a.isContradicted(state) || len(erased) > 0
		differences = append(erased, a.differences...)
	} else if first {
		a.differences = policy.Judge(state, a.evidence)
	}
	if !a.decided && contradicted && a.suspects == nil && len(a.differences) > 0 {
		a.askAgain()
		return nil, ""
	}
	a.enriched = false
	hold := policy.Hold{Contradicted: contradicted, Differences: differences, Awaited: a.unheard(was.Awaited), Expected: a.unheard(was.Expected)}
	// A file has no say while it is unknown whether another has replaced it, unless the hold begins only now and so covers it too.
	if !hold.Active() {
		state = a.offered(state)
	}
	if !a.decided && state.Separates() {
		awaited, expected := a.absentees(first)
		hold.Awaited, hold.Expected = append(hold.Awaited, awaited...), append(hold.Expected, expected...)
	}
	return state.Holding(a.author, hold), CauseFile
}

// offered returns the policy with this manager's file, unless a reload would refuse that.
func (a *Authority) offered(state *policy.State) *policy.State {
	if m := a.misfit; m != nil && m.state == state && m.file == a.file {
		return state
	}
	a.misfit = nil
	next := state.Offering(a.author, a.config.Self, a.file)
	if next.Policy() == state.Policy() {
		return next
	}
	if err := a.config.Check(state.Policy(), next.Policy(), true); err != nil {
		a.misfit = &misfit{state, a.file, fmt.Errorf("%w, and is refused with the edits on top: %w", status.ErrFileDiffers, err)}
		return state
	}
	return next
}

// askAgain has the ports that differ shown once more. One that has restarted between the reading
// of its state and that of its table seems to be in use with keys that nobody has given it.
func (a *Authority) askAgain() {
	for _, difference := range a.differences {
		a.suspects = append(a.suspects, difference.Port)
	}
	a.shown, a.suspects, a.differences = false, slices.Compact(a.suspects), nil
	a.doubted++
	a.show()
}

func (a *Authority) unheard(ports []mad.GUID) []mad.GUID {
	return slices.DeleteFunc(slices.Clone(ports), func(port mad.GUID) bool { return port == a.config.Self || a.peers[port] == heard })
}

// absentees returns the managers that may have a later policy, for the fields of a [policy.Hold].
func (a *Authority) absentees(first bool) (awaited, expected []mad.GUID) {
	s, self := a.succession, a.config.Self
	masters := append([]mad.GUID{s.Predecessor}, a.rivals...)
	// After a power cut the ports name no master. They name this one if it has been interrupted before it decided.
	if first && (s.Predecessor == 0 || s.Predecessor == self) {
		masters = append(masters, a.recorded)
	}
	awaited = slices.DeleteFunc(masters, func(master mad.GUID) bool { return !a.mayBeBehind(master) })
	alone := first && len(a.rivals) == 0
	if a.shared || alone && s.Leased {
		return awaited, nil
	}
	// If this master succeeds itself, its Store may have been restored meanwhile, and those that stood by for it have the later copy.
	restarted := alone && s.Predecessor == self && a.recorded == self
	return awaited, slices.DeleteFunc(a.stored.Managers(), func(manager mad.GUID) bool {
		return !a.mayBeBehind(manager) || restarted && slices.Contains(a.gone, manager)
	})
}

// RecordGone has the managers stored that get no copy of the policy now, so that a restart need not wait for them.
// Those that it is given count among them.
func (a *Authority) RecordGone(unanswering ...mad.GUID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, peer := range unanswering {
		a.setContact(peer, silent)
	}
	if a.decided && !a.shared && !a.isListening() {
		a.config.Recorder.SaveGone(a.unheard(a.stored.Managers()))
	}
}

func (a *Authority) isContradicted(state *policy.State) bool {
	recorded := state.Assuming(policy.NewFile(nil))
	a.differences = policy.Judge(recorded, a.evidence)
	if offered := state.Offering(a.author, a.config.Self, a.file); len(a.differences) > 0 && offered.Policy() != state.Policy() {
		// The file may have been in force while nothing could be stored.
		asOffered := policy.JudgeAs(recorded, offered, a.evidence)
		if len(asOffered) == 0 || !state.HasFile() {
			a.differences = asOffered
		}
	}
	return len(a.differences) > 0 || state.Revision().Count() < a.lost
}

// mayBeBehind reports whether an earlier master may have made a change that this one has no way to know.
func (a *Authority) mayBeBehind(last mad.GUID) bool {
	s, c := a.succession, a.peers[last]
	if last != s.Predecessor {
		s = Succession{}
	}
	if last == 0 || last == a.config.Self || s.Leased || c == heard || !s.Ours && (c == foreign || !a.stored.Knows(last)) {
		return false
	}
	// A shared Store lacks only the removals that were made while it failed, unless it has been put back.
	return !a.shared || a.putBack || a.disturbances > 0 && a.showsRemoval()
}

// mayHaveMissed is mayBeBehind for a rival. One that has been heard may have lost its Store, and with it a removal.
func (a *Authority) mayHaveMissed(rival mad.GUID) bool {
	return a.mayBeBehind(rival) || a.peers[rival] == heard && a.showsRemoval()
}

// showsRemoval reports whether a port lacks a key of the policy, and no recorded change explains that.
func (a *Authority) showsRemoval() bool {
	return slices.ContainsFunc(policy.Judge(a.stored.State, a.evidence), func(d policy.Difference) bool { return d.Held < d.Planned })
}

func (a *Authority) contradiction() string {
	differences := a.differences
	if len(differences) == 0 {
		differences = a.stored.Hold().Differences
	}
	switch len(differences) {
	case 0:
		return "the store has lost changes"
	case 1:
		return differences[0].String()
	}
	return fmt.Sprintf("%v, and there are %d more differences", differences[0], len(differences)-1)
}

// takeFormat1 accepts a copy in format 1 if no other master has come after the one that wrote it.
func (a *Authority) takeFormat1() {
	last := a.succession.Predecessor
	if a.format1 != nil && a.begun && (a.shared || last == 0 || last == a.config.Self) {
		a.install(a.stored.Merge(a.format1))
		a.format1, a.migrated = nil, true
	}
}

// tryFormat1 accepts one that another master may have outdated, if there is no other and the ports agree with it.
func (a *Authority) tryFormat1() {
	if a.format1 != nil && len(a.stored.Revision()) == 0 && len(policy.Judge(a.format1, a.evidence)) == 0 {
		a.install(a.stored.Merge(a.format1))
	}
	a.format1 = nil
}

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
			a.lost, a.putBack = max(a.lost, loaded.Lost()), a.putBack || !loaded.Revision().Covers(a.saved)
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
	merged = policy.Separating(merged, before, other, newAuthor(), a.config.HostOf)
	changes := policy.Changes(before, merged)
	// What contradicted one copy says nothing against a policy that differs from it.
	amended := before.Hold().Contradicted && len(changes) > 0 ||
		!before.Hold().Contradicted && other.Hold().Contradicted && len(policy.Changes(other.Assuming(a.file), merged)) > 0
	hold := merged.Hold()
	if unexplained := a.predating(other); hold.Contradicted && len(unexplained) > 0 {
		hold.Differences = slices.Concat(hold.Differences, unexplained)
		merged = merged.Holding(newAuthor(), hold)
		hold = merged.Hold()
	}
	explained := hold.Contradicted && len(hold.Differences) < max(len(before.Hold().Differences), len(other.Hold().Differences))
	a.enriched = a.enriched || amended || explained
	if (amended || explained) && hold.Contradicted {
		// The term may end before it has compared the ports again. Its own author may be in the middle of a change.
		hold.Amended = true
		if a.decided && !before.Hold().Active() {
			hold.Differences = nil // the ports have been given this policy since
		}
		merged = merged.Holding(newAuthor(), hold)
	}
	if a.decided || a.disturbances > 0 {
		merged = merged.Replacing(before)
		defer a.announce(CauseMerge, changes)
	}
	a.install(merged)
}

// predating returns the differences of another copy that only this term's withholding of keys would explain, which came after them.
func (a *Authority) predating(other *policy.State) []policy.Difference {
	if a.inherited == nil {
		return nil
	}
	a.inherited = a.inherited.Merge(other)
	return slices.DeleteFunc(slices.Clone(other.Hold().Differences), func(d policy.Difference) bool {
		return !slices.Contains(a.inherited.Hold().Differences, d)
	})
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
		// What the peer knows, or that it is a manager, may explain the ports.
		a.enriched = a.enriched || len(a.differences) > 0 && (theirs != nil || !a.stored.Knows(peer))
		a.install(a.stored.Noting(peer, said.File))
		if said.Unread && !a.shared {
			a.setContact(peer, silent)
		} else {
			a.setContact(peer, heard)
		}
	})
	return nil
}

// wantsFormat1 reports whether a peer's copy in format 1 may be the latest. A stale one would bring revoked members back.
func (a *Authority) wantsFormat1(peer mad.GUID) bool {
	wasLast := peer == a.succession.Predecessor || slices.Contains(a.stored.Hold().Awaited, peer)
	return !a.shared && (wasLast || !a.migrated && len(policy.Edited(a.stored.State)) == 0)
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
