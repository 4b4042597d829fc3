package election

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// vacancy is a time in which no master is known.
type vacancy struct {
	cause       cause
	since       time.Time
	predecessor mad.GUID
}

type cause uint8

const (
	neverKnown     cause = iota // no master has been seen
	masterDied                  // a recognized master, so the standby may take over as it is
	masterTimedOut              // any other master
	masterLeft                  // it still answers, so it has probably handed over
	deferred                    // a discovery found a better manager, which is to be master
)

func (m *Machine) discover(reason Reason, v vacancy) {
	m.become(mad.SMDiscovering, reason, v.predecessor)
	m.vacancy = v
	m.emit(Discover{})
}

func (m *Machine) settleDiscovery() {
	if !m.walked || m.awaiting() {
		return
	}
	v, masters, better := m.vacancy, m.masters(), m.betterCandidates()
	if v.cause == masterDied {
		// The better managers have had their time to take over. One with OpenSM's timing would need a
		// minute more, and gets the subnet sooner by a handover from this one.
		better = slices.DeleteFunc(better, func(p *peer) bool { return !m.ours[p.guid] })
	}
	switch {
	case len(masters) > 0:
		m.become(mad.SMStandby, ReasonMasterFound, masters[0].guid)
		m.follow(masters[0])
	case len(better) > 0:
		m.become(mad.SMStandby, ReasonOutranked, better[0].guid)
		m.vacate(deferred, v.predecessor)
	case v.cause == masterDied || v.cause == masterTimedOut:
		m.promote(ReasonMasterLost, v.predecessor)
	default:
		m.promote(ReasonNoMaster, v.predecessor)
	}
}

// betterCandidates returns the managers that should fill a vacancy before this one.
func (m *Machine) betterCandidates() []*peer {
	// No discovery takes this long, unless the manager has hung.
	const longestDiscovery = time.Minute
	return withoutBarred(m.ranked(func(p *peer) bool {
		return m.outrankedBy(p) && (p.is(mad.SMStandby) || p.is(mad.SMDiscovering) && m.now.Sub(p.since) < longestDiscovery)
	}))
}

func (m *Machine) follow(p *peer) {
	if p.guid != m.yieldedTo {
		m.yieldedTo = 0
	}
	m.leader, m.vacancy, m.confirming = p, vacancy{}, false
	p.awaited, p.missed, p.due = false, 0, m.now.Add(m.cadence(p).interval)
	m.remind()
	m.emit(MasterChanged{Master: p.guid})
}

// vacate starts a vacancy, and asks who else is there unless that is under way.
func (m *Machine) vacate(why cause, predecessor mad.GUID) {
	if !m.confirming {
		m.awaitAll()
	}
	m.leader, m.confirming = nil, false
	m.vacancy = vacancy{cause: why, since: m.now, predecessor: predecessor}
}

func (m *Machine) standbyHeard(p *peer) {
	switch {
	case p == m.leader && p.is(mad.SMMaster):
		m.confirming = false
	case p == m.leader && p.is(mad.SMDiscovering) && m.ours[p.guid]:
		m.vacate(masterDied, p.guid)
	case p == m.leader:
		m.confirming = false
		m.vacate(masterLeft, p.guid)
	case p.is(mad.SMMaster) && (m.leader == nil || m.confirming || m.leader.missed > 1 || byRank(p.info, m.leader.info) < 0):
		m.follow(p)
	}
}

func (m *Machine) settleStandby() {
	switch p := m.leader; {
	case p == nil:
	case p.silent && m.ours[p.guid]:
		m.vacate(masterDied, p.guid)
	case p.silent:
		m.discover(ReasonMasterLost, vacancy{cause: masterTimedOut, predecessor: p.guid})
		return
	case m.ours[p.guid] && p.missed >= burstAfter && !m.confirming:
		m.confirming = true
		m.awaitAll()
	case !m.outrankedBy(p) && m.yieldedTo == 0 && !m.cold():
		m.remind(p)
	}
	if m.leader == nil && !m.awaiting() {
		m.settleVacancy()
	}
}

func (m *Machine) settleVacancy() {
	if masters := m.masters(); len(masters) > 0 {
		m.follow(masters[0])
		return
	}
	v, better := m.vacancy, m.betterCandidates()
	waited := m.now.Sub(v.since)
	switch v.cause {
	case masterDied:
		// A predecessor that has restarted is cold, and can pre-empt once it is warm.
		better = slices.DeleteFunc(better, func(p *peer) bool { return p.guid == v.predecessor })
		if len(better) == 0 {
			m.promote(ReasonMasterLost, v.predecessor)
		} else if waited >= m.config.patience() {
			// They may still reach a master to which this standby has lost its paths.
			m.discover(ReasonMasterLost, v)
		}
	case deferred:
		if len(better) == 0 {
			m.discover(ReasonVacant, v)
		}
	default:
		if waited >= m.config.patience() {
			m.discover(ReasonVacant, v)
		}
	}
}

func (m *Machine) cold() bool { return m.now.Before(m.coldUntil) }
