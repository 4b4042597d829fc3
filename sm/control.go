package sm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/master"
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
// The changes made with [Manager.UpdatePartitions] stay, and so does a hold.
func (m *Manager) Reload(ctx context.Context, config Config) error {
	next, err := newSettings(config, m.port)
	if err != nil {
		return err
	}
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
