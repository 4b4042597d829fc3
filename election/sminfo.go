package election

import (
	"time"

	"github.com/ibkit/ibkit/mad"
)

// self describes the manager as it is.
func (m *Machine) self() mad.SMInfo {
	info := mad.SMInfo{GUID: m.config.GUID, Key: *m.config.Key, ActCount: m.activity, Priority: m.config.Priority, State: m.role}
	if m.role == mad.SMMaster {
		info.Priority = max(info.Priority, m.config.MasterPriority)
	}
	return info
}

// Info describes the manager as its peers see it. The state differs from
// [Machine.Role] while it hands over or warms up, and as [Machine.Resign] describes.
func (m *Machine) Info() mad.SMInfo {
	info := m.self()
	switch {
	case m.handover != nil:
		// The successor must not take it for a rival.
		info.State, info.Priority = mad.SMStandby, m.config.Priority
		if m.handover.leave || m.handover.reason == ReasonResigned && m.hidesFrom(m.handover.candidates[0]) {
			info.State = mad.SMNotActive
		}
	case m.role == mad.SMStandby && m.cold():
		info.State = mad.SMDiscovering
	case m.leader != nil && m.yieldedTo != 0 && m.hidesFrom(m.leader):
		info.State = mad.SMNotActive
	}
	return info
}

// hidesFrom reports whether a successor would hand the subnet straight back.
func (m *Machine) hidesFrom(p *peer) bool {
	return !m.ours[p.guid] && byRank(mad.SMInfo{GUID: m.config.GUID, Priority: m.config.Priority}, p.info) < 0
}

// Get returns the reply to a Get(SMInfo). Checking the M_Key is up to the driver.
func (m *Machine) Get(now time.Time) mad.SMInfo {
	m.Tick(now)
	m.activity++
	return m.Info()
}

// Set handles a Set(SMInfo), whose payload describes the sender. The reply
// describes this manager before the command took effect. A command that does not
// fit the sender's state or this manager's gets [mad.StatusInvalidValue].
func (m *Machine) Set(now time.Time, control mad.SMControl, sender mad.SMInfo) (mad.SMInfo, mad.Status) {
	m.advance(now)
	defer m.settle()
	m.activity++
	reply := m.Info()
	// The sminfo tool sends no key, and a default that everyone knows guards nothing.
	if key := *m.config.Key; key > DefaultKey && sender.Key != key {
		reply.Key = 0
		return reply, mad.StatusInvalidValue
	}
	if !m.obey(control, sender) {
		return reply, mad.StatusInvalidValue
	}
	return reply, mad.StatusOK
}

func (m *Machine) obey(control mad.SMControl, sender mad.SMInfo) bool {
	if control == mad.ControlAcknowledge {
		return sender.State == mad.SMStandby && (m.role == mad.SMStandby || m.handover != nil)
	}
	switch {
	case sender.State != mad.SMMaster || m.handover != nil:
		return false
	case control == mad.ControlHandover && m.role != mad.SMNotActive:
		m.handedOver(sender)
	case control == mad.ControlDisable && m.role == mad.SMStandby:
		m.become(mad.SMNotActive, ReasonCommanded, sender.GUID)
	case control == mad.ControlStandby && m.role == mad.SMNotActive && !m.stuck:
		m.become(mad.SMStandby, ReasonCommanded, sender.GUID)
		m.vacate(neverKnown, 0)
	case control == mad.ControlDiscover && m.role == mad.SMStandby:
		m.discover(ReasonCommanded, vacancy{})
	default:
		return false
	}
	return true
}
