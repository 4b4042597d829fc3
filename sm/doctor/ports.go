package doctor

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func checkAddresses(e *examination) {
	index := e.fabric.Index()
	for port := range e.fabric.EndPorts() {
		if first := index.ByGUID(port.GUID); first != port {
			e.note(DuplicateGUID, port, "port GUID %v also belongs to %v", port.GUID, first)
		}
		if !port.LID().IsUnicast() {
			e.note(Unreachable, port, "it has no LID")
			continue
		}
		for offset := range mad.LID(port.LMC().Count()) {
			if first := index.ByLID(port.LID() + offset); first != port && first != nil {
				e.note(DuplicateLID, port, "LID %v also belongs to %v", port.LID()+offset, first)
				break
			}
		}
	}
}

func checkLinks(e *examination) {
	for _, node := range e.fabric.Nodes() {
		for i := range node.Ports[1:] {
			checkState(e, &node.Ports[i+1])
		}
	}
	for port := range e.fabric.Links() {
		checkAbility(e, port)
	}
}

func checkState(e *examination, port *topology.Port) {
	switch state, physical := port.Info.State, port.Info.PhysState; {
	case state == mad.PortInit || state == mad.PortArmed:
		e.note(PortNotActive, port, "%v", state)
	case state != mad.PortDown:
	case physical == mad.PhysDisabled:
		e.note(PortDisabled, port, "%v", physical)
	case physical == mad.PhysTraining || physical == mad.PhysErrorRecovery:
		e.note(PortNotActive, port, "%v, physically %v", state, physical)
	}
}

// checkAbility tells a link that failed to reach what both ends allow from one that was told not to.
func checkAbility(e *examination, port *topology.Port) {
	const format = "%v %v to %v, and both ends can do %v"
	switch enabled, supported := port.Ability(); {
	case enabled.Exceeds(port):
		e.note(LinkDegraded, port, format, port.Width, port.Speed, port.Peer, enabled)
	case supported.Exceeds(port):
		e.note(LinkLimited, port, format, port.Width, port.Speed, port.Peer, supported)
	}
}
