package bringup

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// Step is one Set of a port's PortInfo.
type Step struct {
	Settings Settings
	// State is the state to move the link to. Zero leaves it as it is, and [mad.PortDown] restarts it.
	State mad.PortState
	// Reregister tells the programs on a host to repeat their joins and other registrations.
	Reregister bool
}

// NextStep returns the Set that takes a port's link one step toward Active, or false if none is due now.
// What one end of a cable may do depends on the other, so ask again for both whenever either has changed.
//
// wanted returns the settings of the port or of its peer. ready reports whether the cable may
// go to Armed or to Active, which is where a manager makes it wait for its routes and P_Keys.
func NextStep(port *topology.Port, wanted func(*topology.Port) Settings, ready func(mad.PortState) bool) (Step, bool) {
	step, state, peer := Step{Settings: wanted(port)}, port.Info.State, port.Peer
	differs := step.Settings != SettingsOf(&port.Info)
	switch {
	case !ports.HasLink(port):
		return step, false
	case state >= mad.PortActive, state == mad.PortArmed && differs:
		return step, differs
	case !ready(state + 1):
		return step, false
	case state == mad.PortArmed:
		step.State = mad.PortActive
		return step, peer == nil || peer.Info.State >= mad.PortArmed
	case step.Settings.changesLink(port):
		// Flow control depends on the lanes, so both ends get them while they are in Init.
		return step, true
	}
	step.State = mad.PortArmed
	return step, peer == nil || peer.Info.State > mad.PortInit || !wanted(peer).changesLink(peer)
}

// NeedsRestart reports whether an end port's link has to be restarted for it to take the wanted
// settings. An adapter takes a new MTU or number of lanes only as its link comes up.
func NeedsRestart(end *topology.Port, wanted Settings) bool {
	return end.Peer != nil && wanted.changesLink(end)
}

func (s Settings) changesLink(port *topology.Port) bool {
	return s.MTU != port.Info.NeighborMTU || s.VLs != port.Info.OperationalVLs
}

// Request returns the attribute to send to a port, and its modifier.
func (s Step) Request(port *topology.Port) (info mad.PortInfo, modifier uint32) {
	info = s.Settings.onto(port.Info.Unchanged())
	info.State, info.ClientReregister = s.State, s.Reregister
	if port.Peer != nil {
		info.LinkDownDefaultState = mad.PhysPolling
	}
	return info, ports.Modifier(port)
}

// Check returns an error if the answer to the step shows that the port has not taken its address or its
// new state. Call it while port.Info is still as it was before, and then put the answer in its place.
//
// Only the states count in the answer of a port that is Down, so Check fills the rest of such an answer in.
func (s Step) Check(port *topology.Port, answer *mad.PortInfo) error {
	if port.Peer != nil && answer.State == mad.PortDown {
		kept := s.Settings.onto(port.Info)
		kept.State, kept.PhysState = answer.State, answer.PhysState
		*answer = kept
	}
	switch asked := &s.Settings; {
	case ports.IsEnd(port) && (answer.LID != asked.LID || answer.MasterSMLID != asked.SMLID):
		return fmt.Errorf("the port was given LID %v and SM LID %v, and has %v and %v", asked.LID, asked.SMLID, answer.LID, answer.MasterSMLID)
	case s.State > mad.PortDown && answer.State < s.State && answer.State >= port.Info.State:
		return fmt.Errorf("the port was told to be %v, and is %v", s.State, answer.State)
	case s.State == mad.PortDown && answer.State >= mad.PortArmed:
		return errors.New("the port was told to go down, and has not")
	}
	return nil
}
