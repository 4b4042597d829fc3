package election

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Machine is one manager's part in the election. It is not safe for concurrent use.
type Machine struct {
	config   Config
	now      time.Time // of the latest event
	actions  []Action
	peers    []*peer // in order of GUID
	ours     map[mad.GUID]bool
	alarms   []Alarm
	serial   uint64 // of the latest Request
	activity uint32

	role mad.SMState
	term

	coldUntil  time.Time
	resumedAt  time.Time // when the latest pause ended
	progressAt time.Time
	busy       bool
	stuck      bool
}

// term is what lasts only as long as one role.
type term struct {
	// While discovering or standing by.
	walked  bool // the discovery is in, and only its managers' answers are awaited
	vacancy vacancy

	// While standing by.
	leader     *peer    // the master; nil during a vacancy
	confirming bool     // the leader has missed polls, and the others have been asked
	yieldedTo  mad.GUID // the successor that this manager chose, and does not pre-empt

	// While master.
	lapsed   bool      // the managers have yet to answer since a pause
	doubt    Reason    // of the Distrust that is due when writing resumes
	doubted  time.Time // when the latest Distrust went out
	handover *handover

	// While standing by or master.
	trapAt  time.Time
	trapGap time.Duration
}

// New returns a machine that starts at now. Its first action is [Discover], unless it is not active.
func New(config Config, now time.Time) (*Machine, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("election: %w", err)
	}
	m := &Machine{config: config.withDefaults(), now: now, ours: map[mad.GUID]bool{}}
	m.coldUntil = now.Add(config.WarmUp)
	if !config.Inactive {
		m.role = mad.SMDiscovering
		m.emit(Discover{})
	}
	return m, nil
}

// Actions returns what has become due since it was last called.
func (m *Machine) Actions() []Action {
	actions := m.actions
	m.actions = nil
	return actions
}

// Deadline returns when [Machine.Tick] is next due, if nothing happens before.
func (m *Machine) Deadline() time.Time {
	// Ticking well within the lease renews it, reveals a pause, and serves every coarse timer.
	deadline := m.now.Add(m.config.lease() / 4)
	for _, p := range m.peers {
		if m.role != mad.SMNotActive && p.due.Before(deadline) {
			deadline = p.due
		}
	}
	if m.handover != nil && m.handover.due.Before(deadline) {
		deadline = m.handover.due
	}
	return deadline
}

// Role returns the manager's role. [Machine.Info] may tell peers otherwise.
func (m *Machine) Role() mad.SMState { return m.role }

// Master returns the port GUID of the master, which may be this manager, or zero if none is known.
func (m *Machine) Master() mad.GUID {
	switch {
	case m.role == mad.SMMaster:
		return m.config.GUID
	case m.leader != nil:
		return m.leader.guid
	}
	return 0
}

// Tick tells the time.
func (m *Machine) Tick(now time.Time) {
	m.advance(now)
	m.settle()
}

// SetPriority changes [Config.Priority]. A handover follows if the ranking calls for one.
func (m *Machine) SetPriority(now time.Time, priority mad.Priority) error {
	if priority > mad.MaxPriority {
		return priorityError(priority)
	}
	m.advance(now)
	if priority != m.config.Priority {
		m.config.Priority = priority
		m.yieldedTo, m.trapAt, m.trapGap = 0, time.Time{}, 0
		for _, p := range m.peers {
			p.passedOver = false
		}
	}
	m.settle()
	return nil
}

// Warmed ends [Config.WarmUp]: the standby knows the fabric well enough to be handed it.
func (m *Machine) Warmed(now time.Time) {
	m.advance(now)
	m.coldUntil = time.Time{}
	m.settle()
}

// Progress reports that the manager's loop has moved, and whether it has more
// to do. One that stays busy for [Config.StuckAfter] with no further report
// hands over if it is master, and is not active until it reports again. Since it
// may only be slow, it gets twice as long the next time, and a master with no
// standby just raises the alarm. Time spent without the lease does not count.
func (m *Machine) Progress(now time.Time, busy bool) {
	m.advance(now)
	m.activity++
	m.progressAt, m.busy = m.now, busy
	if m.stuck && m.role == mad.SMNotActive {
		// A lower ActCount tells the successor of a fresh start, even if it misses the discovery.
		m.stuck, m.activity = false, 0
		m.config.StuckAfter = max(m.config.StuckAfter, min(2*m.config.StuckAfter, time.Hour))
		m.discover(ReasonRecovered, vacancy{})
	}
	m.stuck = m.stuck && m.handover != nil && m.handover.leave
	m.settle()
}

// PortDown reports that the local port has lost its link. The manager goes
// back to discovering, which the driver completes once the link is up.
func (m *Machine) PortDown(now time.Time) {
	m.advance(now)
	if m.handover != nil {
		m.abandonHandover(errPortDown)
	}
	if m.role != mad.SMNotActive && (m.role != mad.SMDiscovering || m.walked) {
		m.discover(ReasonPortDown, vacancy{})
	}
	m.settle()
}

// advance begins every event.
func (m *Machine) advance(now time.Time) {
	gap := now.Sub(m.now)
	if gap <= 0 {
		return
	}
	m.now = now
	if gap <= m.config.lease() {
		return
	}
	// The process was paused. What it heard or missed before says nothing about the present.
	m.resumedAt, m.progressAt, m.confirming = now, now, false
	for _, p := range m.peers {
		switch {
		case m.role == mad.SMMaster || m.walked || p.awaited || m.role == mad.SMStandby && m.leader == nil:
			m.await(p)
		case p == m.leader && m.ours[p.guid]:
			p.missed = min(p.missed, burstAfter)
		}
	}
	if m.role == mad.SMMaster {
		m.lapsed, m.doubt = true, cmp.Or(m.doubt, ReasonLeaseLapsed)
	}
}

// settle ends every event: it draws the conclusions and sends what is due.
func (m *Machine) settle() {
	m.checkProgress()
	m.countSilence()
	if m.role == mad.SMDiscovering {
		m.settleDiscovery()
	}
	if m.role == mad.SMStandby {
		m.settleStandby()
	}
	if m.role == mad.SMMaster {
		m.settleMaster()
	}
	m.peers = slices.DeleteFunc(m.peers, func(p *peer) bool { return p.silent && !p.listed && !p.awaited && p != m.leader })
	if m.role != mad.SMNotActive {
		m.sendPolls()
	}
	m.updateAlarms()
}

func (m *Machine) checkProgress() {
	switch {
	case !m.busy || m.role == mad.SMNotActive || m.role == mad.SMMaster && !m.mayWrite():
		m.progressAt = m.now
	case m.now.Sub(m.progressAt) >= m.config.StuckAfter:
		m.stuck = true
		if m.role != mad.SMMaster || len(m.successors(0, true)) > 0 {
			m.leave(ReasonStuck, 0)
		}
	}
}

func (m *Machine) become(role mad.SMState, reason Reason, other mad.GUID) {
	if role != m.role {
		m.emit(RoleChanged{From: m.role, To: role, Reason: reason, Peer: other})
	}
	m.role, m.term = role, term{}
	for _, p := range m.peers {
		p.awaited, p.passedOver, p.missed, p.rivalSince = false, false, 0, time.Time{}
	}
}

func (m *Machine) emit(a Action) { m.actions = append(m.actions, a) }

func (m *Machine) updateAlarms() {
	var alarms []Alarm
	if m.stuck {
		alarms = append(alarms, Alarm{AlarmStuck, m.config.GUID, true})
	}
	for _, p := range m.peers {
		switch {
		case p.wrongKey && !p.silent && m.role != mad.SMNotActive:
			alarms = append(alarms, Alarm{AlarmKeyMismatch, p.guid, true})
		case !p.rivalSince.IsZero() && m.now.Sub(p.rivalSince) >= m.config.RivalPatience:
			alarms = append(alarms, Alarm{AlarmRival, p.guid, true})
		}
	}
	for _, alarm := range m.alarms {
		if !slices.Contains(alarms, alarm) {
			m.emit(Alarm{alarm.Kind, alarm.Peer, false})
		}
	}
	for _, alarm := range alarms {
		if !slices.Contains(m.alarms, alarm) {
			m.emit(alarm)
		}
	}
	m.alarms = alarms
}

// remind sends trap 144 to worse masters, ever more rarely, since each costs OpenSM a heavy sweep.
func (m *Machine) remind(masters ...*peer) {
	if len(masters) == 0 {
		m.trapAt, m.trapGap = time.Time{}, 0
		return
	}
	if m.now.Before(m.trapAt) {
		return
	}
	for _, p := range masters {
		m.emit(Trap{To: p.guid})
	}
	m.trapGap = min(max(2*m.trapGap, time.Second), time.Minute)
	m.trapAt = m.now.Add(m.trapGap)
}
