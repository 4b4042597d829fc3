package sm

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// listen has SMInfo and traps answered, and then tells the fabric that a manager runs here.
func (m *Manager) listen() (release func(), err error) {
	var held []io.Closer
	release = func() {
		for _, closer := range slices.Backward(held) {
			_ = closer.Close() // the port may have failed
		}
	}
	for _, service := range []umad.Service{
		{Class: mad.ClassSMP, Methods: []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodTrap}},
		{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet, mad.MethodSet}},
	} {
		listener, err := m.conn.Handle(service, m.handleSMP)
		if err != nil {
			release()
			return nil, fmt.Errorf("listening for SMPs, which another subnet manager on this port prevents: %w", err)
		}
		held = append(held, listener)
	}
	claim, err := m.conn.ClaimSM()
	if err != nil {
		release()
		return nil, fmt.Errorf("claiming the port: %w", err)
	}
	held = append(held, claim)
	return release, nil
}

// handleSMP answers in either class: a directed SMP keeps its paths in what is reserved in the other.
func (m *Manager) handleSMP(request *umad.Packet) {
	var packet mad.SMP
	if packet.Decode(mad.Pad(request.Data)) != nil {
		return
	}
	answer := true
	switch {
	case packet.Method == mad.MethodTrap:
		answer = m.takeTrap(&packet)
	case packet.AttributeID == mad.AttrSMInfo:
		answer = m.answerSMInfo(&packet)
	default:
		packet.Header = packet.Reply(mad.StatusUnsupportedAttribute)
	}
	if !answer {
		return
	}
	to := request.Addr
	// A trap of the local port can come with no source.
	if packet.Method == mad.MethodTrapRepress && to.LID == 0 {
		if port, err := m.conn.Info(); err == nil {
			to.LID = port.LID
		}
	}
	_ = m.conn.Send(to, packet.Append(nil)) // the requester asks again
}

// answerSMInfo turns a request into its response, and reports whether to send that.
func (m *Manager) answerSMInfo(packet *mad.SMP) bool {
	keys := &m.config.Load().Keys
	// An earlier key lets a standby that has yet to be given the new one see that the master lives.
	// Peers send the key that the port has, which is none until a master has given it one.
	trusted := keys.M == 0 || m.peers.open.Load() || slices.Contains(m.mkeys(), packet.MKey)
	if !trusted && (packet.Method == mad.MethodSet || keys.Protection >= 2) {
		return false
	}
	var info, sender mad.SMInfo
	status := mad.StatusOK
	if sender.Decode(packet.Data[:]) != nil {
		return false
	}
	running := m.elect(func(machine *election.Machine, now time.Time) {
		if packet.Method == mad.MethodSet {
			info, status = machine.Set(now, mad.SMControl(packet.Modifier), sender)
		} else {
			info = machine.Get(now)
		}
		if m.elector.keyless && machine.Role() != mad.SMMaster {
			info.Key = 0 // so as not to be handed a subnet that it cannot write to
		}
	})
	// A successor that looks around while this manager lingers must not have to wait for a timeout.
	if !running {
		info = mad.SMInfo{GUID: m.port.GUID, Key: orDefault(keys.SM, election.DefaultKey), State: mad.SMNotActive}
		if packet.Method == mad.MethodSet {
			status = mad.StatusInvalidValue
		}
	}
	if !trusted && keys.Protection == 1 {
		info.Key = 0
	}
	packet.Header, packet.Data = packet.Reply(status), [64]byte{}
	info.Append(packet.Data[:0])
	return true
}

// takeTrap turns a trap into its repression, and reports whether to send that. A
// standby lets a device repeat its trap, which may then reach the master.
func (m *Manager) takeTrap(packet *mad.SMP) bool {
	var notice mad.Notice
	if packet.AttributeID != mad.AttrNotice || notice.Decode(packet.Data[:]) != nil {
		return false
	}
	m.meters.update(func(s *Stats) { s.Traps++ })
	changes := notice.Generic && notice.Trap == mad.TrapLocalChanges
	if changes {
		m.elect((*election.Machine).Trapped)
	}
	t := m.term.Load()
	if t != nil {
		t.order(func(w *work) { w.addNotice(notice) })
	}
	packet.Header, packet.MKey = packet.Reply(mad.StatusOK), m.config.Load().Keys.M
	return t != nil || changes
}
