package authority

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// Outcome is a change that is in force.
type Outcome struct {
	// Keys holds the partitions that have changed.
	Keys []mad.PKey
	// Problem is set if the change may not last, or has not had its whole effect.
	Problem error
}

// batch is the edits that have arrived since the last commit began. Each has seen those before it.
type batch struct {
	state *policy.State
	edits []*queuedEdit
	done  chan struct{}
}

type queuedEdit struct {
	edit    policy.Edit
	actor   string
	narrows bool
	outcome Outcome
	refusal error
}

// within returns a context that ends with the term too, with the cause [election.ErrNotMaster].
func (a *Authority) within(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(a.ctx, func() { cancel(election.ErrNotMaster) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// begin waits until a change can be made, and takes the turn.
func (a *Authority) begin(ctx context.Context) (*View, error) {
	ctx, release := a.within(ctx)
	defer release()
	for {
		if _, err := a.AwaitDecision(ctx); err != nil {
			return nil, err
		}
		if err := a.takeTurn(ctx); err != nil {
			return nil, err
		}
		if a.config.Entitled(ctx) != nil {
			a.endTurn()
			return nil, cmp.Or(context.Cause(ctx), election.ErrNotMaster)
		}
		if v := a.View(); !v.Undecided {
			return v, nil
		}
		a.endTurn()
	}
}

// Edit calls change with a copy of the policy, and returns once the result is in force.
func (a *Authority) Edit(ctx context.Context, change func(*partition.Policy) error) (Outcome, error) {
	b, queued, err := a.enqueue(ctx, change)
	if err != nil {
		return Outcome{}, err
	}
	select {
	case <-b.done:
		// A removal does not wait for a slow Store, but its caller can.
		if errors.Is(queued.outcome.Problem, errSlow) {
			ctx, release := a.within(ctx)
			defer release()
			queued.outcome.Problem = notStored(unavailable(a.config.Recorder.Save().Wait(ctx)))
		}
		return queued.outcome, queued.refusal
	case <-a.ctx.Done():
		return Outcome{}, election.ErrNotMaster
	case <-ctx.Done():
		return Outcome{}, context.Cause(ctx)
	}
}

func (a *Authority) enqueue(ctx context.Context, change func(*partition.Policy) error) (*batch, *queuedEdit, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer a.endTurn()
	b := cmp.Or(a.batch, &batch{state: a.state(), done: make(chan struct{})})
	wanted, err := a.changed(b.state, change)
	if err != nil {
		return nil, nil, err
	}
	queued := &queuedEdit{edit: b.state.Diff(wanted), actor: status.Actor(ctx), outcome: Outcome{Problem: cmp.Or(view.Problem, awaiting(view.Hold))}}
	next := b.state.Editing(a.author, queued.edit)
	changes := policy.Changes(b.state, next)
	queued.narrows = policy.OnlyNarrows(changes)
	for _, c := range changes {
		queued.outcome.Keys = append(queued.outcome.Keys, c.Key)
	}
	switch failure := a.config.Recorder.Failure(); {
	case view.Problem != nil && (!queued.narrows || len(changes) == 0):
		// Ports may hold keys that this policy knows nothing of, so an edit that changes nothing has not removed them.
		return nil, nil, view.Problem
	case queued.narrows:
	case failure != nil:
		return nil, nil, unavailable(failure)
	default:
		if err := wanted.CheckLimits(); err != nil {
			return nil, nil, err
		}
	}
	a.batch, b.state, b.edits = b, next, append(b.edits, queued)
	a.wake.Raise()
	return b, queued, nil
}

// changed returns the valid policy that change makes of a copy.
func (a *Authority) changed(state *policy.State, change func(*partition.Policy) error) (*partition.Policy, error) {
	wanted := state.Policy().Clone()
	if err := change(wanted); err != nil {
		return nil, err
	}
	if err := wanted.Validate(); err != nil {
		return nil, err
	}
	return wanted, a.config.Check(state.Policy(), wanted, false)
}

// Try shows what [Authority.Edit] would do, given what the ports in use hold.
func (a *Authority) Try(ctx context.Context, change func(*partition.Policy) error, ports []policy.Holding) (Proposal, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return Proposal{}, err
	}
	defer a.endTurn()
	if view.Problem != nil {
		return Proposal{}, view.Problem
	}
	a.commitBatch()
	state := a.state()
	wanted, err := a.changed(state, change)
	if err != nil {
		return Proposal{}, err
	}
	next := state.Editing(a.author, state.Diff(wanted))
	if err := checkLimits(state, next); err != nil {
		return Proposal{}, err
	}
	return effect(state, next, false, ports), nil
}

// checkLimits lets a policy that is past the limits shrink, since a merge or an earlier version may have left one.
func checkLimits(state, next *policy.State) error {
	if policy.OnlyNarrows(policy.Changes(state, next)) {
		return nil
	}
	return next.Policy().CheckLimits()
}

// commitBatch commits the queued edits together. If the Store fails, those that only narrow take effect without the others.
func (a *Authority) commitBatch() {
	b := a.batch
	if b == nil {
		return
	}
	a.batch = nil
	defer close(b.done)
	var narrowing []*queuedEdit
	for _, queued := range b.edits {
		if queued.narrows {
			narrowing = append(narrowing, queued)
		}
	}
	if a.commitEdits(b.state, b.edits, len(narrowing) == len(b.edits)) || len(narrowing) == 0 || a.ctx.Err() != nil {
		return
	}
	var kept []*queuedEdit
	state := a.state()
	for _, queued := range narrowing {
		// An edit that took away part of what a refused one gave may now be a gain.
		if next := state.Editing(a.author, queued.edit); policy.OnlyNarrows(policy.Changes(state, next)) {
			state, kept = next, append(kept, queued)
		}
	}
	a.commitEdits(state, kept, true)
}

func (a *Authority) commitEdits(next *policy.State, edits []*queuedEdit, insist bool) bool {
	actors := make([]string, len(edits))
	for i, queued := range edits {
		actors[i] = queued.actor
	}
	enacted, unsaved := a.commit(change{next: next, cause: CauseEdit, actors: actors, insists: insist})
	for _, queued := range edits {
		queued.refusal = a.refusal(unsaved)
		if enacted {
			queued.refusal, queued.outcome.Problem = nil, cmp.Or(queued.outcome.Problem, notStored(unsaved))
		}
	}
	return enacted
}

func (a *Authority) refusal(unsaved error) error {
	if a.ctx.Err() != nil {
		return election.ErrNotMaster
	}
	return unsaved
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", status.ErrStoreUnavailable, err)
}

func notStored(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the change is in force, and will be stored when that works again: %w", err)
}

// Reload takes the manager's file, which has a say only if it has changed. With drop it replaces all that is stored.
func (a *Authority) Reload(ctx context.Context, file *policy.File, drop bool) (Outcome, error) {
	a.mu.Lock()
	same := a.file.Digest() == file.Digest()
	a.mu.Unlock()
	if same && !drop {
		return Outcome{}, nil
	}
	view, err := a.begin(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer a.endTurn()
	a.commitBatch()
	state, self := a.state(), a.config.Self
	outcome, next, cause := Outcome{Problem: view.Problem}, state, CauseFile
	switch {
	case drop:
		outcome.Problem, next, cause = nil, a.replaced(state, file), CauseDrop
	case state.Standing(self, file.Digest()) == policy.FileOutdated:
		outcome.Problem = errFileOutdated
	case view.Problem != nil && !state.HasFile():
		next = state.Reassuming(a.author, file)
	default:
		next = state.Offering(a.author, self, file)
	}
	changes := policy.Changes(state, next)
	// An edit of the master that is awaited may override what the file grants.
	if !policy.OnlyNarrows(changes) {
		next = next.Covering(a.author)
	}
	if err := cmp.Or(checkLimits(state, next), a.config.Check(state.Policy(), next.Policy(), true)); err != nil {
		return Outcome{}, fmt.Errorf("the file with the edits on top: %w", err)
	}
	enacted, unsaved := a.commit(change{next: next, cause: cause, actors: []string{status.Actor(ctx)}, insists: true, enacting: func() {
		a.file, a.decided = file, a.decided || drop
	}})
	if !enacted {
		return Outcome{}, election.ErrNotMaster
	}
	for _, c := range changes {
		outcome.Keys = append(outcome.Keys, c.Key)
	}
	if len(changes) > 0 {
		outcome.Problem = cmp.Or(outcome.Problem, notStored(unsaved), awaiting(next.Hold()))
	}
	return outcome, nil
}

// replaced returns a policy that is just the file's, under no hold.
func (a *Authority) replaced(state *policy.State, file *policy.File) *policy.State {
	next := state.Dropping(a.author)
	if state.HasFile() || file.Digest() != (policy.Digest{}) {
		next = next.Imposing(a.author, a.config.Self, file)
	}
	return next.Assuming(file).Holding(a.author, policy.Hold{}).Excusing(0)
}

// Propose shows what a remedy would do, given what the ports in use hold.
func (a *Authority) Propose(ctx context.Context, remedy Remedy, ports []policy.Holding) (Proposal, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return Proposal{}, err
	}
	defer a.endTurn()
	_, proposal, err := a.remedied(view, remedy, ports)
	return proposal, err
}

// Accept carries a remedy out, unless it no longer has the effect that was proposed under id.
func (a *Authority) Accept(ctx context.Context, remedy Remedy, ports []policy.Holding, id string) (Outcome, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer a.endTurn()
	a.commitBatch()
	next, proposal, err := a.remedied(view, remedy, ports)
	if err != nil {
		return Outcome{}, err
	}
	if proposal.ID != id {
		return Outcome{}, status.ErrProposalOutdated
	}
	c := change{next: next, cause: remedy.Cause, actors: []string{status.Actor(ctx)}}
	if remedy.Cause != CauseDrop {
		c.insists, c.overruled = true, view.Hold.Absent()
		c.enacting = func() { a.decided, a.lost, a.evidence, a.differences = true, 0, nil, nil }
	}
	enacted, unsaved := a.commit(c)
	if !enacted {
		return Outcome{}, a.refusal(unsaved)
	}
	return Outcome{Problem: notStored(unsaved)}, nil
}

func (a *Authority) remedied(view *View, remedy Remedy, ports []policy.Holding) (*policy.State, Proposal, error) {
	a.mu.Lock()
	state, file := a.stored.State, a.file
	a.mu.Unlock()
	next := state
	switch remedy.Cause {
	case CauseDrop:
		if view.Problem != nil {
			return nil, Proposal{}, view.Problem
		}
		next = state.Dropping(a.author, remedy.Keys...)
	case CauseAdopt:
		next = policy.Adopt(state.Offering(a.author, a.config.Self, file), a.author, ports).Holding(a.author, policy.Hold{})
	case CauseApply:
		if file.Digest() != (policy.Digest{}) {
			next = state.Imposing(a.author, a.config.Self, file)
		}
		next = next.Holding(a.author, policy.Hold{}).Excusing(0)
	default:
		return nil, Proposal{}, fmt.Errorf("unknown remedy %q", remedy.Cause)
	}
	if err := checkLimits(state, next); err != nil {
		return nil, Proposal{}, err
	}
	return next, effect(state, next, view.Hold.Active() && remedy.Cause != CauseDrop, ports), nil
}
