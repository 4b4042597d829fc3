// Package authority holds the partition policy of one term as master.
//
// A term begins undecided, and ports keep their keys. It decides once it has read the Store,
// asked every other manager for its copy, and been shown what the ports in use hold. If there
// may be a later policy that it cannot get, it holds. Every change is stored and copied to the
// standbys before it takes effect, except that a failing Store stops no removal and no file.
package authority

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/replica"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// patience is how long a decision, a file or a removal waits for the Store.
const patience = time.Second

// Recorder keeps the policy. Its methods do not wait, and do not call the [Authority].
type Recorder interface {
	// Propose has a policy stored, and nothing else.
	Propose(*policy.Stored) *keeper.Commit
	// Enact has the policy in force stored. If it is decided it is copied to the standbys too.
	Enact(stored *policy.Stored, decided bool) replica.Copying
	// SaveGone has the managers stored that are known and do not answer.
	SaveGone([]mad.GUID)
	// Save returns the next commit, which holds the policy in force.
	Save() *keeper.Commit
	// Failure and Lag are those of the Store's keeper.
	Failure() error
	Lag() time.Duration
}

// Config sets an [Authority] up.
type Config struct {
	Self     mad.GUID
	Recorder Recorder
	File     *policy.File
	// Stored is this manager's copy. Known is set if its Store can hold nothing later, and Shared if all managers use that Store.
	Stored        *policy.Stored
	Known, Shared bool
	// Drop reports whether all that is stored is to give way to the file. It is asked once.
	Drop func() bool
	// Entitled returns once this manager may act as master.
	Entitled func(context.Context) error
	// Changed gets each new View, and Announce each change of the policy in force. Neither may wait or call the Authority.
	Changed  func(*View)
	Announce func(*status.PolicyChange)
	// Intend gets a change before it is stored, and nil if it is then refused. It may not wait either.
	Intend func(*status.PolicyChange)
	// Check may refuse an edit or a reload, given the policies before and after it.
	Check func(before, after *partition.Policy, fromFile bool) error
	// HostOf names the host of a port, or returns "". Neither it nor Check may wait or call the Authority.
	HostOf func(mad.GUID) string
}

// Cause tells why the policy in force has changed.
type Cause string

// The causes.
const (
	CauseEdit  Cause = "edit"
	CauseFile  Cause = "file"
	CauseMerge Cause = "merge"
	CauseAdopt Cause = "adopt"
	CauseApply Cause = "apply"
	CauseDrop  Cause = "drop"
)

// Authority is safe for concurrent use.
type Authority struct {
	ctx    context.Context // ends with the term
	config Config
	view   atomic.Pointer[View]
	wake   loop.Signal

	// turn is held by whoever makes a change, for as long as that takes. It guards the next two.
	turn   chan struct{}
	author policy.Author
	batch  *batch

	mu     sync.Mutex
	stored *policy.Stored
	file   *policy.File
	// files holds what the other managers have said of theirs.
	files map[mad.GUID]policy.Digest
	// refused is the latest change that failed, which may have reached the Store all the same.
	refused policy.Revision
	settled *settlement
	// withheld holds ports that have yet to be recorded as left without keys.
	withheld []mad.GUID
	// copying is set while a change waits for the standbys, and shownFile is the file of the View.
	copying   bool
	shownFile *policy.File
	// misfit is set while the manager's new file conflicts with the edits.
	misfit, shownMisfit *misfit
	doubts
}

// misfit is the reason why a file cannot be offered to a policy.
type misfit struct {
	state *policy.State
	file  *policy.File
	err   error
}

type settlement struct {
	held  *policy.State
	ports policy.Attendance
}

// New returns an undecided authority for a term that lasts as long as ctx.
func New(ctx context.Context, config Config) *Authority {
	a := &Authority{
		ctx: ctx, config: config, wake: loop.NewSignal(), turn: make(chan struct{}, 1), author: newAuthor(),
		stored: config.Stored, file: config.File, files: map[mad.GUID]policy.Digest{},
		doubts: doubts{read: config.Known, shared: config.Shared, peers: map[mad.GUID]contact{}, lost: config.Stored.Lost()},
	}
	if config.Stored.Migrated() {
		a.stored, a.format1 = policy.Encode(policy.New()), config.Stored.State
	}
	a.stored, a.saved = a.stored.Next(a.stored.Assuming(a.file)), a.stored.Revision()
	a.view.Store(a.newView())
	return a
}

func newAuthor() policy.Author { return policy.Author(rand.Uint64()) }

// View returns the present state of the policy.
func (a *Authority) View() *View { return a.view.Load() }

// Run makes the decisions and commits the edits, until the term ends.
func (a *Authority) Run() {
	ctx := a.ctx
	for {
		select {
		case <-a.wake:
		case <-ctx.Done():
			return
		}
		if a.takeTurn(ctx) != nil {
			return
		}
		a.commitBatch()
		a.recordWithheld()
		a.decide()
		a.settle()
		a.RecordGone()
		a.endTurn()
	}
}

func (a *Authority) takeTurn(ctx context.Context) error {
	select {
	case a.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (a *Authority) endTurn() { <-a.turn }

// update changes what mu guards, and has the consequences drawn.
func (a *Authority) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.show()
	a.wake.Raise()
}

func (a *Authority) state() *policy.State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stored.State
}

// install makes next the policy in force. The caller holds mu.
func (a *Authority) install(next *policy.State) {
	if next != a.stored.State {
		a.stored = a.stored.Next(next)
		a.config.Recorder.Enact(a.stored, a.decided)
	}
}

// change is a new policy on its way to the Store.
type change struct {
	next  *policy.State
	cause Cause
	// actors names those who have asked for it, with "" for one that has no name.
	actors []string
	// insists is set if it is to take effect even if it cannot be stored.
	insists bool
	// overruled names the managers that an operator has declined to wait for. No later term waits for them, unless they are heard again.
	overruled []mad.GUID
	// enacting, if set, runs under mu when it takes effect.
	enacting func()
}

// commit stores a change, copies it to the standbys and puts it in force. If the Store fails, the change is
// refused unless it insists, and unsaved tells why. The caller has the turn.
func (a *Authority) commit(c change) (enacted bool, unsaved error) {
	ctx := a.ctx
	a.mu.Lock()
	var proposed *policy.Stored
	// Another copy may be merged at any time, and then what was proposed is no longer what the Store is to hold.
	for base := (*policy.Stored)(nil); base != a.stored && unsaved == nil; {
		base = a.stored
		proposed = a.after(c)
		a.config.Intend(describe(proposed, c.cause, policy.Changes(base.State, proposed.State), c.actors))
		saving := a.config.Recorder.Propose(proposed)
		a.mu.Unlock()
		unsaved = a.awaitSaved(ctx, saving, c.insists)
		a.mu.Lock()
	}
	if unsaved != nil {
		unsaved = unavailable(unsaved)
		proposed = a.after(c)
	} else {
		a.saved = proposed.Revision()
	}
	if ctx.Err() != nil || unsaved != nil && !c.insists {
		// The stamps of a refused change must never be used again.
		a.refused, a.author = c.next.Revision(), newAuthor()
		a.config.Intend(nil)
		a.config.Recorder.Enact(a.stored, a.decided)
		a.mu.Unlock()
		return false, unsaved
	}
	changes := policy.Changes(a.stored.State, proposed.State)
	a.stored = proposed
	for _, manager := range c.overruled {
		delete(a.files, manager)
	}
	if c.enacting != nil {
		c.enacting()
	}
	copying := a.config.Recorder.Enact(proposed, a.decided)
	a.copying = true
	a.mu.Unlock()

	err := copying.Wait(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.copying = false
	a.show()
	a.announce(c.cause, changes, c.actors...)
	return err == nil, unsaved
}

// after returns the policy in force with a change made. The caller holds mu.
func (a *Authority) after(c change) *policy.Stored {
	return a.stored.Next(a.noting(c.next.Merge(a.stored.State)).Forgetting(c.overruled))
}

func (a *Authority) announce(cause Cause, changes []policy.Change, actors ...string) {
	if change := describe(a.stored, cause, changes, actors); change != nil {
		a.config.Announce(change)
	}
}

// describe returns nil if nothing has changed.
func describe(after *policy.Stored, cause Cause, changes []policy.Change, actors []string) *status.PolicyChange {
	if len(changes) == 0 {
		return nil
	}
	actors = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(actors))), func(name string) bool { return name == "" })
	return &status.PolicyChange{Cause: string(cause), Actors: actors, Revision: after.Revision().Count(), Partitions: changes}
}

func (a *Authority) awaitSaved(ctx context.Context, saving *keeper.Commit, insists bool) error {
	recorder := a.config.Recorder
	if err := recorder.Failure(); err != nil {
		return err
	}
	if insists {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience-recorder.Lag(), errSlow)
		defer cancel()
	}
	return saving.Wait(ctx)
}

// noting records which managers have the file in force.
func (a *Authority) noting(s *policy.State) *policy.State {
	for manager, file := range a.files {
		s = s.Noting(manager, file)
	}
	return s.Noting(a.config.Self, a.file.Digest())
}

// Settle tells that every port in the fabric holds the policy of a View, and which of the known ports are not in it.
func (a *Authority) Settle(held *View, ports policy.Attendance) {
	if held.Confirmed() {
		a.update(func() { a.settled = &settlement{held.State, ports} })
	}
}

// Withhold names the ports that came up without the keys that the policy gives them, so that a successor does not take that for evidence.
func (a *Authority) Withhold(ports []mad.GUID) {
	a.update(func() { a.withheld = append(a.withheld, ports...) })
}

func (a *Authority) recordWithheld() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.withheld) > 0 {
		a.install(a.stored.Withholding(a.author, a.withheld))
		a.withheld = nil
		a.show()
	}
}

func (a *Authority) settle() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.settled; s != nil && a.decided && !a.stored.Hold().Active() {
		a.install(a.stored.Settling(s.held, s.ports))
		a.show()
	}
	a.settled = nil
}

// newView needs mu.
func (a *Authority) newView() *View {
	state, self, file := a.stored.State, a.config.Self, a.file
	v := &View{State: state, Hold: state.Hold(), Listening: a.isListening(), replaced: make(chan struct{})}
	var doubt error
	switch {
	case a.isStalled():
		v.Hold, doubt = policy.Hold{Contradicted: true}, fmt.Errorf("%w: %w; restore it, %s", status.ErrStoreUnavailable, errUnread, remedies)
	case !a.decided:
		v.Hold, v.Undecided = policy.Hold{Contradicted: true}, true
	case v.Hold.Contradicted:
		doubt = fmt.Errorf("%s; start a manager that has the later policy, %s", a.contradiction(), remedies)
	}
	if doubt != nil {
		v.Problem = fmt.Errorf("%w, so ports keep their P_Keys and get no more: %w", status.ErrPolicyUnconfirmed, doubt)
	}
	if !a.decided && !a.shown {
		v.WantsEvidence, v.Suspects = a.doubted+1, a.suspects
	}
	misfit := a.misfit
	v.Warnings = sync.OnceValue(func() []error {
		if v.Undecided {
			return nil
		}
		if misfit != nil && misfit.file == file {
			return append(warnings(state, self, file), misfit.err)
		}
		return warnings(state, self, file)
	})
	return v
}

// show replaces the View if it is out of date. The caller holds mu.
func (a *Authority) show() {
	old, v := a.View(), a.newView()
	if a.copying {
		// The ports must not get ahead of the standbys, but what restrains them must not wait.
		if (old.Listening || !v.Listening) && (old.Undecided || !v.Undecided) {
			return
		}
		v.State, v.Listening = old.State, v.Listening || old.Listening
		if !v.Undecided {
			v.Hold, v.Undecided, v.Problem = old.Hold, old.Undecided, old.Problem
		}
	}
	same := v.State == old.State && v.Undecided == old.Undecided && v.WantsEvidence == old.WantsEvidence &&
		v.Listening == old.Listening && (v.Problem == nil) == (old.Problem == nil) && v.Hold.Contradicted == old.Hold.Contradicted &&
		a.file == a.shownFile && a.misfit == a.shownMisfit
	if same {
		return
	}
	a.shownFile, a.shownMisfit = a.file, a.misfit
	a.view.Store(v)
	close(old.replaced)
	a.config.Changed(v)
}

// AwaitDecision returns the first View that is not undecided.
func (a *Authority) AwaitDecision(ctx context.Context) (*View, error) {
	for {
		v := a.View()
		if !v.Undecided {
			return v, nil
		}
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
