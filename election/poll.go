package election

import (
	"errors"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

const (
	heartbeatTries = 9 // rounds that a recognized master may miss
	burstAfter     = 4 // missed rounds after which it is polled over several paths at once
	burstPaths     = 3
	refusalTries   = 3 // rounds that confirm a port's word that no manager runs there

	// Each false alarm doubles the rounds that a master may miss, until it has been steady for falseAlarmMemory.
	maxFalseAlarms   = 5
	falseAlarmMemory = 10 * time.Minute

	// A manager that is not being watched is asked this often, and given as
	// long to answer as OpenSM gives any port.
	surveyInterval = time.Second
	surveyTimeout  = 800 * time.Millisecond
	surveyTries    = 8
)

// cadence is how a peer is polled.
type cadence struct {
	interval time.Duration // after a poll that was answered
	retry    time.Duration // after one that was not
	tries    int           // unanswered rounds that make it silent
	burst    int           // unanswered rounds after which several paths are tried; 0 for never
}

func (m *Machine) cadence(p *peer) cadence {
	beat, slow, slowTries := m.config.heartbeat(), m.config.PollInterval, *m.config.PollRetries+1
	survey := cadence{interval: surveyInterval, retry: surveyTimeout / surveyTries, tries: surveyTries}
	switch {
	case p.silent && !p.awaited:
		return cadence{interval: surveyInterval, retry: surveyInterval, tries: 1}
	case m.watches(p) && m.ours[p.guid]:
		return cadence{beat, beat, m.tolerance(p), burstAfter}
	case p == m.leader:
		return cadence{slow, slow, slowTries, 1}
	case m.watches(p) && p.listed:
		// Nothing is written until the other master has gone, so it is polled often. It still gets the full time to answer.
		n := int(min(max(slow/surveyInterval, 1), 1<<10))
		return cadence{slow / time.Duration(n), slow / time.Duration(n), slowTries * n, 1}
	case m.confirming || m.role == mad.SMStandby && m.vacancy.cause == masterDied:
		return cadence{interval: beat, retry: beat, tries: heartbeatTries - burstAfter}
	case m.role == mad.SMStandby && m.leader == nil:
		// Someone is about to be master. Look less often the longer that takes.
		survey.interval = min(max(m.now.Sub(m.vacancy.since)/4, beat), surveyInterval)
	}
	return survey
}

// tolerance returns how many rounds a recognized master may miss.
func (m *Machine) tolerance(p *peer) int {
	if m.now.Sub(p.lostAt) >= falseAlarmMemory {
		p.falseAlarms = 0
	}
	return heartbeatTries << p.falseAlarms
}

// watches reports whether p is a master whose silence would change something.
func (m *Machine) watches(p *peer) bool { return p == m.leader || !p.rivalSince.IsZero() }

// await asks p afresh, and holds decisions until it has answered or fallen silent.
func (m *Machine) await(p *peer) {
	p.awaited, p.fresh = true, m.serial+1
	p.missed, p.refused, p.due = 0, 0, m.now
	if p.unproven && m.role == mad.SMMaster && (p.silent || p.info.GUID == 0) {
		p.awaited, p.silent = false, true
	}
}

func (m *Machine) awaitAll() {
	for _, p := range m.peers {
		if p != m.leader {
			m.await(p)
		}
	}
}

func (m *Machine) awaiting() bool {
	return slices.ContainsFunc(m.peers, func(p *peer) bool { return p.awaited })
}

func (m *Machine) countSilence() {
	for _, p := range m.peers {
		if !m.now.Before(p.due) && p.missed >= m.cadence(p).tries {
			m.silence(p)
		}
	}
}

func (m *Machine) silence(p *peer) {
	if !p.silent {
		p.due = m.now.Add(surveyInterval)
		if p == m.leader {
			p.lostAt = m.now
		}
		if m.role == mad.SMMaster && p.info.State == mad.SMMaster {
			m.doubt = ReasonRivalGone
		}
	}
	p.silent, p.awaited, p.missed, p.refused = true, false, 0, 0
}

func (m *Machine) sendPolls() {
	for _, p := range m.peers {
		if m.now.Before(p.due) {
			continue
		}
		c, width := m.cadence(p), 1
		if c.burst > 0 && p.missed >= c.burst {
			width = min(p.paths, burstPaths)
		}
		for range width {
			m.send(p, Request{})
		}
		p.missed++
		p.polledAt, p.due, p.recheck = m.now, m.now.Add(c.retry), false
	}
}

// send uses another path for each poll, and stays on a path once an answer has come by it.
func (m *Machine) send(p *peer, r Request) {
	m.serial++
	m.activity++
	r.Peer, r.Path, r.Timeout, r.serial = p.guid, p.path%p.paths, surveyTimeout, m.serial
	p.path = r.Path + 1
	m.emit(r)
}

// Responded reports the outcome of a Request: the peer's SMInfo, or an error.
// An error status must come as a [mad.Status], which may be wrapped. Timeouts
// and other errors need not be reported at all.
func (m *Machine) Responded(now time.Time, r Request, info mad.SMInfo, err error) {
	m.advance(now)
	status, refused := errors.AsType[mad.Status](err)
	refused = refused && status&mad.StatusBusy == 0
	answered := err == nil && info.GUID == r.Peer
	switch p := m.peer(r.Peer); {
	case r.Control == mad.ControlHandover:
		m.handoverResponded(r, answered, err)
	case r.Control != 0 || p == nil || r.serial < p.fresh:
	case answered:
		p.fresh, p.path = r.serial+1, r.Path
		m.heard(p, info)
	case refused:
		m.refusedBy(p)
	}
	m.settle()
}

func (m *Machine) heard(p *peer, info mad.SMInfo) {
	before, woken := p.info, p.silent && p.info.GUID == 0 && !p.unproven
	if p.silent && before.State == mad.SMMaster && info.ActCount >= before.ActCount && m.now.Sub(p.lostAt) < time.Minute {
		p.falseAlarms = min(p.falseAlarms+1, maxFalseAlarms)
	}
	if info.State != before.State || p.silent {
		p.since = m.now
	}
	p.info, p.wrongKey = info, *m.config.Key != 0 && info.Key != *m.config.Key
	p.silent, p.awaited, p.missed, p.refused = false, false, 0, 0

	restarted := info.ActCount < before.ActCount || info.State == mad.SMDiscovering
	if restarted || info.Priority > before.Priority {
		p.passedOver = false
	}
	switch m.role {
	case mad.SMMaster:
		// This also catches a frozen predecessor, which may have sent a last window of writes on waking.
		if (before.State == mad.SMMaster || woken) && info.State != mad.SMMaster {
			m.doubt = ReasonRivalGone
		}
		m.noteRival(p)
	case mad.SMStandby:
		m.standbyHeard(p)
	}
	interval := m.cadence(p).interval
	if p.recheck {
		interval = min(interval, m.config.heartbeat())
	}
	p.due = p.polledAt.Add(interval)
}

// refusedBy handles an error status, by which a live port says that its manager's process is gone.
func (m *Machine) refusedBy(p *peer) {
	p.refused++
	switch {
	case p.silent && !p.awaited:
	case m.watches(p) && m.ours[p.guid]:
		if nearly := m.tolerance(p) - refusalTries; p.missed < nearly {
			p.missed, p.due = nearly, m.now
		}
	case p == m.leader: // This counts only as a missed poll.
	case p.refused >= refusalTries:
		m.silence(p)
	default:
		p.due = m.now
	}
}
