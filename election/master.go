package election

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Lease returns the time until which the manager may write to the fabric. Check
// it before every send and every retry. It is the zero time in any role but
// master, and for a master that is handing over, has a rival, or has managers
// to ask: new ones, or all of them after a gap in ticks longer than the lease.
// Such a master should wait, for either the lease or a [RoleChanged] follows.
func (m *Machine) Lease() time.Time {
	if m.role != mad.SMMaster || !m.mayWrite() {
		return time.Time{}
	}
	return m.now.Add(m.config.lease())
}

func (m *Machine) mayWrite() bool {
	return m.handover == nil && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.awaited || p.is(mad.SMMaster) })
}

func (m *Machine) promote(reason Reason, predecessor mad.GUID) {
	m.become(mad.SMMaster, reason, predecessor)
	m.coldUntil = time.Time{}
	for _, p := range m.peers {
		if p.is(mad.SMMaster) || p.is(mad.SMStandby) && m.outrankedBy(p) {
			m.await(p)
		}
	}
}

func (m *Machine) noteRival(p *peer) {
	switch {
	case !p.is(mad.SMMaster):
		p.rivalSince = time.Time{}
	case p.rivalSince.IsZero() && !p.awaited:
		p.rivalSince, m.doubt = m.now, ReasonRivalGone
	}
}

func (m *Machine) settleMaster() {
	for _, p := range m.peers {
		m.noteRival(p)
	}
	if m.handover != nil {
		m.settleHandover()
		return
	}
	rivals := m.ranked(func(p *peer) bool { return !p.rivalSince.IsZero() && !p.awaited })
	for _, p := range rivals {
		// A manager that took over during this one's pause knows the subnet better, so its rank does not matter.
		if m.lapsed && !p.rivalSince.Before(m.resumedAt) {
			m.become(mad.SMStandby, ReasonSuperseded, p.guid)
			m.coldUntil = m.now.Add(m.config.WarmUp)
			m.follow(p)
			return
		}
	}
	if m.awaiting() {
		return
	}
	m.lapsed = false
	if m.doubt != "" && m.mayWrite() {
		m.emit(Distrust{Reason: m.doubt})
		m.doubt, m.doubted = "", m.now
	}
	if heirs := withoutBarred(m.ranked(m.preempts)); len(heirs) > 0 {
		m.startHandover(&handover{candidates: heirs, reason: ReasonOutranked})
		return
	}
	m.remind(slices.DeleteFunc(rivals, m.outrankedBy)...)
}

// repairing reports whether the master is still putting right what another has written.
// Only it knows what is right, so a handover has to wait.
func (m *Machine) repairing() bool {
	const longestRepair = 30 * time.Second
	since := m.now.Sub(m.doubted)
	return since < m.config.FailoverAfter || m.busy && since < longestRepair
}

// preempts reports whether p should be handed the subnet now. One that is
// discovering is left to finish, and to warm up.
func (m *Machine) preempts(p *peer) bool {
	if p.is(mad.SMMaster) {
		// A predecessor that has just woken needs a moment to step down by itself.
		return m.outrankedBy(p) && m.now.Sub(p.rivalSince) >= m.config.FailoverAfter/2
	}
	return p.is(mad.SMStandby) && m.outrankedBy(p) && !p.passedOver && !m.now.Before(p.spareUntil) && !m.repairing()
}

// handedOver makes the manager master on the word of sender.
func (m *Machine) handedOver(sender mad.SMInfo) {
	from := m.peer(sender.GUID)
	repeated := from != nil && m.now.Sub(from.handedAt) < surveyTimeout
	if from != nil {
		from.info, from.since, from.handedAt, from.fresh = sender, m.now, m.now, m.serial+1
		from.info.State, from.silent, from.awaited, from.missed = mad.SMStandby, false, false, 0
		if !m.ours[from.guid] {
			// OpenSM does not need this, but the protocol lets a master wait for it.
			ack := m.self()
			ack.State = mad.SMStandby
			m.send(from, Request{Control: mad.ControlAcknowledge, Info: ack})
		}
	}
	if m.role == mad.SMMaster {
		if !repeated {
			m.doubt = ReasonRivalGone
		}
		if m.lapsed && from != nil {
			m.await(from) // A repeat from the same queue proves no more than the first.
		}
		return
	}
	chosen := from != nil && m.outrankedBy(from)
	m.promote(ReasonHandover, sender.GUID)
	for _, p := range m.peers {
		// A handover to a manager of lower rank is deliberate, so the subnet is not handed straight back.
		if chosen && m.outrankedBy(p) && !p.is(mad.SMMaster) {
			p.passedOver, p.awaited = true, false
		}
	}
	if m.now.Sub(m.resumedAt) < m.config.FailoverAfter {
		// The command may have lain in a queue until its sender gave up.
		m.lapsed = true
		m.awaitAll()
	}
}
