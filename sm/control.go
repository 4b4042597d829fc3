package sm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// ErrNoStandby is returned by [Manager.Handover] when no other manager takes the subnet.
var ErrNoStandby = election.ErrNoStandby

// Handover gives the subnet to the standby on the port with the GUID to, or to
// the best one if that is 0 or does not accept. This manager becomes a standby, and does not
// take the subnet back until a priority changes or either of the two restarts.
func (m *Manager) Handover(ctx context.Context, to mad.GUID) error {
	if _, err := m.Await(ctx, func(s *Snapshot) bool { return !s.stopped && s.role != mad.SMDiscovering }); err != nil {
		return err
	}
	m.noteCommand(ctx, "a handover")
	m.saveHistory(ctx)
	defer m.liftKeys(ctx, to, false)()
	return m.outcome(nil, m.election.Resign(ctx, election.Resignation{To: to}))
}

// Sweep discovers the fabric afresh, reads every table back and puts right what differs.
// It returns a [*DegradedError] if problems remain.
func (m *Manager) Sweep(ctx context.Context) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	m.noteCommand(ctx, "a sweep")
	defer m.saveHistory(ctx) // what an operator has seen the sweep find outlives this master
	return m.outcome(t.Sweep(ctx))
}

// Rebalance routes the subnet from scratch, which moves traffic. Otherwise routes
// change only where they break. The places of the hosts that are away are forgotten. It
// returns a [*DegradedError] if problems remain.
func (m *Manager) Rebalance(ctx context.Context) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	m.noteCommand(ctx, "routing from scratch")
	return m.outcome(t.Rebalance(ctx))
}

// outcome turns the result of a request into the error that callers are promised.
func (m *Manager) outcome(problems []status.Problem, err error) error {
	switch {
	case errors.Is(err, ErrNotMaster):
		return m.notMaster()
	case err != nil:
		return err
	}
	return degraded(problems)
}

// awaitTerm waits for the election and, on a master, for its first verdict.
func (m *Manager) awaitTerm(ctx context.Context) (*master.Term, error) {
	_, err := m.Await(ctx, func(s *Snapshot) bool {
		return !s.stopped && (s.Configured() || s.role == mad.SMStandby || s.role == mad.SMNotActive)
	})
	if err != nil {
		return nil, err
	}
	if t := m.term(); t != nil {
		return t, nil
	}
	return nil, m.notMaster()
}

func (m *Manager) notMaster() error {
	snapshot := m.Snapshot()
	if snapshot.master == m.port.GUID {
		return &NotMasterError{}
	}
	return &NotMasterError{Master: snapshot.master}
}

// Reload replaces the configuration, apart from its Store, Logger, Election and SM_Key.
// A master applies it, and returns a [*DegradedError] if problems remain; after
// any other error nothing has changed.
//
// Config.Partitions takes effect only if it has changed, as its description says, and then even if the
// Store fails. If it has changed and may not take effect, that is a problem with the cause [ErrFileDiffers].
// The changes made with [Manager.UpdatePartitions] stay, and so does a hold. Calls that overlap take effect in the order in which they were made.
func (m *Manager) Reload(ctx context.Context, config Config) error {
	next, err := newSettings(config, m.port)
	if err != nil {
		return err
	}
	select {
	case m.reloading <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	admitNext := sync.OnceFunc(func() { <-m.reloading })
	defer admitNext()
	t := m.term()
	var filed authority.Outcome
	if t != nil {
		if err := t.Ledger().Failure(); err != nil && config.Keys.M != m.config.Load().Keys.M {
			return fmt.Errorf("changing the M_Key: %w: %w", ErrStoreUnavailable, err)
		}
		filed, err = t.Ledger().Reload(ctx, next.stored())
		if err != nil && !errors.Is(err, ErrNotMaster) {
			return err
		}
	}
	m.replaceSettings(next)
	// A term that has begun meanwhile may have the old file.
	if now := m.term(); now != t && now != nil {
		t = now
		filed, err = t.Ledger().Reload(ctx, next.stored())
	}
	admitNext()
	if t != nil && err == nil {
		t.Ledger().Keys.SaveMKeys(ctx)
		problems, failure := t.Reconfigure(ctx)
		err = m.outcome(withProblem(problems, filed.Problem), failure)
	}
	if errors.Is(err, ErrNotMaster) {
		return degraded(withProblem(nil, filed.Problem)) // a new priority can end the term
	}
	return err
}

func (m *Manager) replaceSettings(next *settings) {
	old := m.config.Load()
	if !reflect.DeepEqual(next.Election, old.Election) || orDefault(next.Keys.SM, election.DefaultKey) != orDefault(old.Keys.SM, election.DefaultKey) {
		m.log.Warn("the election's settings and the SM_Key change only at a restart")
	}
	next.Election, next.Keys.SM = old.Election, old.Keys.SM
	former := m.archive.Keys.Current().Given()
	next.Keys.OldM = slices.Concat(former[:min(len(former), ledger.KeptMKeys)], next.Keys.OldM)
	m.config.Store(next)
	m.archive.SetFile(next.file) // which also takes the keys
	m.election.SetPriority(next.Priority)
}

// UpdatePartitions changes the partition policy, and returns once the ports hold the change.
// edit gets a copy of the policy, one caller at a time; if it fails, nothing changes.
// It waits for the partitions that have changed, and for all if there are none.
//
// What edit changes is kept apart from Config.Partitions and on top of it, a removal too, until another edit
// or [DropEdits] undoes it. The order of partitions is not kept, nor that of members where it makes no difference.
// An edit that puts a host into two exclusive partitions fails with [partition.ErrExclusive], and one that gives
// index 0 of a port to two partitions with [partition.ErrIndex0].
//
// The change is first stored and copied to the standbys, with those of other callers. A [*DegradedError] means
// that it is in force, and names the ports that do not hold it yet. A change that only takes access away is in force
// even if the Store fails or the policy is held, which is then among the problems. After any other error it was refused,
// except that either may be so if ctx ends or the manager loses its role.
func (m *Manager) UpdatePartitions(ctx context.Context, edit func(*partition.Policy) error) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	m.known() // which tells the hosts of the members
	outcome, err := t.Ledger().Policy.Edit(ctx, edit)
	return m.awaitKeys(ctx, t, outcome, err)
}

// TryPartitions shows who would gain and lose a key if [Manager.UpdatePartitions] were called with edit. It changes nothing.
func (m *Manager) TryPartitions(ctx context.Context, edit func(*partition.Policy) error) (*Proposal, error) {
	return m.propose(ctx, func(a *authority.Authority, ports []policy.Holding) (authority.Proposal, error) {
		m.known()
		return a.Try(ctx, edit, ports)
	})
}

func (m *Manager) awaitKeys(ctx context.Context, t *master.Term, outcome authority.Outcome, refusal error) error {
	if refusal != nil {
		return m.outcome(nil, refusal)
	}
	changed := pkey.Partitions{}
	for _, key := range outcome.Keys {
		changed[key] = true
	}
	problems, err := t.AwaitKeys(ctx, changed)
	return m.outcome(withProblem(problems, outcome.Problem), err)
}

// ApplyBatch makes the changes with [Manager.UpdatePartitions], and so in one commit, and returns once the ports hold them.
// A port that leaves a partition gets no new key until all that leave it have lost theirs, so no host is ever in both.
//
// Apart from the errors of that method and of [Inventory.Ports], it fails with [partition.ErrNotFound] and [ErrInvalidBatch].
func (m *Manager) ApplyBatch(ctx context.Context, batch Batch) error {
	edit, err := m.editOf(ctx, batch)
	if err == nil && batch.Expect != "" {
		_, err = m.tryBatch(ctx, edit, batch.Expect)
	}
	if err != nil {
		return err
	}
	return m.UpdatePartitions(ctx, edit)
}

// TryBatch shows who would gain and lose a key through [Manager.ApplyBatch], or why that would be refused. It changes nothing.
func (m *Manager) TryBatch(ctx context.Context, batch Batch) (*Proposal, error) {
	edit, err := m.editOf(ctx, batch)
	if err != nil {
		return nil, err
	}
	return m.tryBatch(ctx, edit, batch.Expect)
}

func (m *Manager) tryBatch(ctx context.Context, edit func(*partition.Policy) error, expect string) (*Proposal, error) {
	proposal, err := m.TryPartitions(ctx, edit)
	if err != nil {
		return nil, err
	}
	// One with no effect left has been applied already.
	if expect != "" && expect != proposal.ID && len(proposal.Admitted)+len(proposal.CutOff) > 0 {
		return nil, ErrProposalOutdated
	}
	return proposal, nil
}

// editOf looks the hosts up.
func (m *Manager) editOf(ctx context.Context, batch Batch) (func(*partition.Policy) error, error) {
	if _, err := m.awaitTerm(ctx); err != nil {
		return nil, err
	}
	known, edits := &Inventory{known: m.known()}, slices.Clone(batch.Edits)
	for i := range edits {
		for _, selection := range [...]*Selection{&edits[i].Remove, &edits[i].Add} {
			ports, err := known.resolve(*selection)
			if err != nil {
				return nil, err
			}
			*selection = Selection{Ports: ports}
		}
	}
	return func(policy *partition.Policy) error {
		for i := range edits {
			if err := edits[i].apply(policy); err != nil {
				return err
			}
		}
		if err := policy.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidBatch, err)
		}
		return nil
	}, nil
}

// checkPolicy refuses a change that makes two partitions conflict. A file may give index 0 twice, as it may for OpenSM.
func (m *Manager) checkPolicy(before, after *partition.Policy, fromFile bool) error {
	err := after.CheckExclusive(before, m.chronicle.tracker.Latest().HostOf)
	if err != nil || fromFile {
		return err
	}
	return after.CheckIndex0(before)
}

func (m *Manager) hostOf(port mad.GUID) string { return m.chronicle.tracker.Latest().HostOf(port) }

// Propose shows what a remedy would do. It changes nothing.
func (m *Manager) Propose(ctx context.Context, remedy Remedy) (*Proposal, error) {
	return m.propose(ctx, func(a *authority.Authority, ports []policy.Holding) (authority.Proposal, error) {
		return a.Propose(ctx, remedy.remedy, ports)
	})
}

func (m *Manager) propose(ctx context.Context, ask func(*authority.Authority, []policy.Holding) (authority.Proposal, error)) (*Proposal, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	ports, err := t.Evidence(ctx)
	if err != nil {
		return nil, m.outcome(nil, err)
	}
	proposal, err := exportedProposal(ask(t.Ledger().Policy, ports))
	return proposal, m.outcome(nil, err)
}

// Accept carries out a remedy whose [Proposal] had the given ID, and returns once the ports hold the result,
// as [Manager.UpdatePartitions] does. If the remedy would now have another effect, it fails with [ErrProposalOutdated].
func (m *Manager) Accept(ctx context.Context, remedy Remedy, id string) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	ports, err := t.Evidence(ctx)
	if err != nil {
		return m.outcome(nil, err)
	}
	outcome, err := t.Ledger().Policy.Accept(ctx, remedy.remedy, ports, id)
	return m.awaitKeys(ctx, t, outcome, err)
}

// Drain moves all traffic between hosts off a switch or a cable, unicast and multicast, and returns when it has.
// The links stay Active, and a switch stays within reach. The drain lasts through reboots of the
// switch, and is stored. To drain a target again replaces its reason and its expiry.
//
// It is refused with a [*CutOffError] if hosts depend on the target. After a [*DegradedError] the drain is in
// force and some traffic has not moved, and after [ErrStoreUnavailable] it is in force and not stored yet.
// The manager keeps trying in both cases. If ctx ends or the manager loses its role, ask [Manager.Drains].
func (m *Manager) Drain(ctx context.Context, target DrainTarget, options DrainOptions) error {
	if err := options.check(); err != nil {
		return err
	}
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.drainOutcome(t.Upkeep().Drain(ctx, target.place(), options.Reason, options.For))
}

func (m *Manager) drainOutcome(problems []status.Problem, err error) error {
	if hosts, refused := errors.AsType[master.CutOffError](err); refused {
		return &CutOffError{hosts}
	}
	return m.outcome(problems, err)
}

// Undrain ends every drain of a switch or a cable, whatever its cause, and returns when the routes have followed.
// The manager drains a cable again if its trouble goes on. Undraining a switch leaves the drains of its cables.
// After [ErrStoreUnavailable] the drain has ended, and that is not stored yet.
func (m *Manager) Undrain(ctx context.Context, target DrainTarget) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.outcome(nil, t.Upkeep().Undrain(ctx, target.place()))
}

// DisablePort takes a link down, and keeps it down through reboots of its switch and through restarts and takeovers of
// the manager. node is a node GUID. A host's port stands for the switch's port to which it is cabled. The traffic first moves
// off a cable between switches. To disable a port again replaces the reason, which may have [MaxDrainReason] bytes.
//
// It is refused with a [*CutOffError] for the manager's own link, and for a cable between switches on
// which hosts depend. The other errors are those of [Manager.Drain].
func (m *Manager) DisablePort(ctx context.Context, node mad.GUID, port mad.PortNumber, reason string) error {
	if err := (DrainOptions{Reason: reason}).check(); err != nil {
		return err
	}
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.drainOutcome(t.Upkeep().Disable(ctx, status.Place{Node: node, Number: port}, reason))
}

// EnablePort undoes [Manager.DisablePort] at either end of the cable, and also enables a port that another tool has disabled.
// It returns once the port looks for its peer again. The link comes up when it has trained, which takes some seconds.
// After a [*DegradedError] the port is off the list, and the manager goes on trying to enable it while it is master.
func (m *Manager) EnablePort(ctx context.Context, node mad.GUID, port mad.PortNumber) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.outcome(t.Upkeep().Enable(ctx, status.Place{Node: node, Number: port}))
}

// ForgetNode drops what is remembered of a node, by its node GUID or a port GUID: an absent one altogether, and of one that
// is present its lost cables and its earlier names. It changes no partition.
func (m *Manager) ForgetNode(ctx context.Context, guid mad.GUID) error {
	if _, err := m.awaitTerm(ctx); err != nil {
		return err
	}
	node := m.known().Node(guid)
	if node == nil {
		return fmt.Errorf("node %v: %w", guid, ErrUnknown)
	}
	m.chronicle.tracker.Forget(node.GUID)
	m.noteCommand(ctx, fmt.Sprintf("forgetting %q (%v)", node.Name, node.GUID))
	m.saveHistory(ctx)
	return nil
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

// noteCommand records who has asked for something that has no event of its own, if ctx names anyone.
func (m *Manager) noteCommand(ctx context.Context, what string) {
	if actor := status.Actor(ctx); actor != "" && m.term() != nil {
		m.board.Emit(status.Event{Kind: status.EventCommand, Actor: actor, Message: what + " was asked for"})
	}
}
