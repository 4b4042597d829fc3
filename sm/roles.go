package sm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

// warmUp is the longest that a new standby reads the fabric before it lets itself be handed the subnet.
const warmUp = 2 * time.Minute

var errStuck = errors.New("the manager's loop is stuck")

// elector drives the election. Nothing that is done under its lock waits.
type elector struct {
	mu      turn
	machine *election.Machine // nil unless the manager runs
	ctx     context.Context
	timer   *time.Timer
	beats   uint64 // of the worker, when its progress was last reported
	peers   []election.Peer
	alarms  []election.Alarm
	keyless bool // the master hides its SM_Key, so this manager lacks the M_Key
	lapses  int  // that are being looked into, which holds back the lease

	duties    chan func() // holds the worker's next one
	endDuty   context.CancelFunc
	handovers []chan error
}

// turn is a lock whose waiters count as idle in simulated time, so that a test can freeze a manager.
type turn chan struct{}

func (t turn) Lock()   { t <- struct{}{} }
func (t turn) Unlock() { <-t }

func (m *Manager) startElection(ctx context.Context) error {
	config := m.config.Load()
	options := election.Config{
		GUID: m.port.GUID, Priority: config.Priority, MasterPriority: config.Election.MasterPriority, Key: config.Keys.SM,
		Inactive: config.Election.Inactive, PollInterval: config.Election.PollInterval, WarmUp: warmUp,
		PollRetries: config.Election.PollRetries, FailoverAfter: config.Election.FailoverAfter,
	}
	machine, err := election.New(options, time.Now())
	if err != nil {
		return err
	}
	e := &m.elector
	e.mu.Lock()
	defer e.mu.Unlock()
	e.machine, e.ctx, e.duties, e.endDuty = machine, ctx, make(chan func(), 1), func() {}
	e.timer = time.AfterFunc(0, m.tick)
	return nil
}

func (m *Manager) stopElection() {
	e := &m.elector
	e.mu.Lock()
	defer e.mu.Unlock()
	m.assign(nil)
	m.lease.grant(time.Time{})
	e.timer.Stop()
	e.machine = nil
	e.endHandovers(ErrStopped)
}

// elect gives the machine an event and carries out what follows. It reports whether the manager runs.
func (m *Manager) elect(event func(*election.Machine, time.Time)) bool {
	e := &m.elector
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.machine == nil {
		return false
	}
	event(e.machine, time.Now())
	for _, action := range e.machine.Actions() {
		m.act(action)
	}
	if e.lapses == 0 {
		m.lease.grant(e.machine.Lease())
	} else {
		m.lease.grant(time.Time{})
	}
	m.showPeers()
	e.timer.Reset(time.Until(e.machine.Deadline()))
	return true
}

// inform is elect for news from a duty, which is void once the duty has ended.
func (m *Manager) inform(duty context.Context, event func(*election.Machine, time.Time)) {
	m.elect(func(machine *election.Machine, now time.Time) {
		if duty.Err() == nil {
			event(machine, now)
		}
	})
}

func (m *Manager) tick() {
	m.elect(func(machine *election.Machine, now time.Time) {
		busy := m.meters.stage.Load() != nil
		if beats := m.meters.beats.Load(); busy && beats == m.elector.beats {
			machine.Tick(now)
		} else {
			m.elector.beats = beats
			machine.Progress(now, busy)
		}
	})
}

func (m *Manager) act(action election.Action) {
	switch a := action.(type) {
	case election.Discover:
		m.assign(func(ctx context.Context) func() { return func() { m.explore(ctx) } })
	case election.Request:
		m.tasks.Go(func() { m.poll(m.elector.ctx, a) })
	case election.Trap:
		m.tasks.Go(func() { m.remind(a.To) })
	case election.RoleChanged:
		m.changeRole(a)
	case election.Distrust:
		if t := m.term.Load(); t != nil && a.Reason == election.ReasonLeaseLapsed {
			m.elector.lapses++
			m.tasks.Go(t.examineLapse)
		} else if t != nil {
			t.distrust(a.Reason)
		}
	case election.HandoverEnded:
		m.elector.endHandovers(a.Err)
	case election.Alarm:
		m.alarm(a)
	}
}

func (m *Manager) changeRole(change election.RoleChanged) {
	if t := m.term.Load(); t != nil && change.Peer != 0 && change.Reason != election.ReasonSuperseded {
		t.handedOver.Store(true)
	}
	switch change.To {
	case mad.SMMaster:
		m.assign(func(ctx context.Context) func() {
			t := newTerm(ctx, m, change.Peer)
			m.term.Store(t)
			return t.run
		})
	case mad.SMStandby:
		m.assign(func(ctx context.Context) func() { return func() { m.standBy(ctx) } })
	default:
		m.assign(nil)
	}
	m.meters.update(func(s *Stats) { s.RoleChanges++ })
	message := fmt.Sprintf("this manager is now %v (%s)", change.To, change.Reason)
	if change.Peer != 0 {
		message += fmt.Sprintf("; the other manager is on port %v", change.Peer)
	}
	m.publish(func(s *Snapshot) {
		s.role, s.reason, s.master = change.To, change.Reason, m.elector.machine.Master()
		s.configured, s.warm, s.problems, s.warnings = false, false, nil, nil
		m.record(s, slog.LevelInfo, EventRole, portName{}, message)
	})
}

// assign ends the worker's duty, and gives it the one that prepare returns, if any.
func (m *Manager) assign(prepare func(context.Context) func()) {
	e := &m.elector
	e.endDuty()
	m.term.Store(nil)
	select {
	case <-e.duties:
	default:
	}
	if prepare != nil {
		var ctx context.Context
		ctx, e.endDuty = context.WithCancel(e.ctx)
		e.duties <- prepare(ctx)
	}
}

// work is the one goroutine that reads and writes the fabric.
func (m *Manager) work(ctx context.Context) {
	for {
		select {
		case duty := <-m.elector.duties:
			duty()
			m.meters.rest()
		case <-ctx.Done():
			return
		}
	}
}

func (m *Manager) showPeers() {
	e := &m.elector
	peers := slices.DeleteFunc(e.machine.Peers(), func(peer election.Peer) bool { return !peer.Answering })
	if slices.Equal(peers, e.peers) && e.machine.Master() == m.Snapshot().master {
		return
	}
	if t := m.term.Load(); t != nil && len(peers) < len(e.peers) {
		t.order(func(w *work) { w.walk = true }) // it may have been master between two polls
	}
	e.peers = peers
	managers := make([]mad.SMInfo, len(peers))
	for i, peer := range peers {
		managers[i] = mad.SMInfo{GUID: peer.GUID, Priority: peer.Priority, State: peer.State}
	}
	m.publish(func(s *Snapshot) { s.managers, s.master = managers, e.machine.Master() })
}

func (m *Manager) alarm(alarm election.Alarm) {
	e := &m.elector
	e.alarms = slices.DeleteFunc(e.alarms, func(a election.Alarm) bool { return a.Kind == alarm.Kind && a.Peer == alarm.Peer })
	level, message := slog.LevelInfo, "no longer so: "+alarmError(alarm).Error()
	if alarm.Raised {
		e.alarms = append(e.alarms, alarm)
		level, message = slog.LevelError, alarmError(alarm).Error()
	}
	problems := make([]Problem, len(e.alarms))
	for i, a := range e.alarms {
		problems[i].Err = alarmError(a)
	}
	m.publish(func(s *Snapshot) { s.alarms = problems })
	m.emit(level, EventAlarm, portName{}, message)
}

func alarmError(alarm election.Alarm) error {
	switch alarm.Kind {
	case election.AlarmRival:
		return fmt.Errorf("%w: the master on port %v does not yield, and nothing is written until one of the two stops", ErrRival, alarm.Peer)
	case election.AlarmKeyMismatch:
		return fmt.Errorf("%w: the manager on port %v has another SM_Key, or another M_Key", ErrRival, alarm.Peer)
	}
	return errStuck
}

// Health returns nil while the manager runs and its loop is not stuck. A watchdog can call it.
func (m *Manager) Health() error {
	var err error
	running := m.elect(func(*election.Machine, time.Time) {
		if slices.ContainsFunc(m.elector.alarms, func(a election.Alarm) bool { return a.Kind == election.AlarmStuck }) {
			err = errStuck
		}
	})
	if !running {
		return ErrStopped
	}
	return err
}
