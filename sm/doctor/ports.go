package doctor

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func (e *examination) checkAddresses() {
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

func (e *examination) checkLinks() {
	for _, node := range e.fabric.Nodes() {
		for i := range node.Ports[1:] {
			e.checkState(&node.Ports[i+1])
		}
	}
	for port, peer := range e.fabric.Links() {
		if port.Info.State > mad.PortDown && peer.Info.State > mad.PortDown {
			e.checkAbility(port, peer)
		}
	}
}

func (e *examination) checkState(port *topology.Port) {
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
func (e *examination) checkAbility(port, peer *topology.Port) {
	a, b := &port.Info, &peer.Info
	speedsA, speedsB := a.Speeds(&port.EndPort().Info), b.Speeds(&peer.EndPort().Info)
	widths, speeds := a.LinkWidthSupported&b.LinkWidthSupported, speedsA.Supported&speedsB.Supported
	// Wider links take several connectors, so a port that could join one is at its best at 4x.
	ableWidths := widths &^ (mad.Width8x | mad.Width12x)
	below := func(check Check, widths mad.Width, speeds mad.Speed) bool {
		width, speed := widths.Best(), speeds.Best()
		if port.Width.Lanes() >= width.Lanes() && port.Speed.LaneMbps() >= speed.LaneMbps() {
			return false
		}
		e.note(check, port, "%v %v to %v, and both ends can do %v %v", port.Width, port.Speed, peer, width, speed)
		return true
	}
	if !below(LinkDegraded, widths&a.LinkWidthEnabled&b.LinkWidthEnabled, speeds&speedsA.Enabled&speedsB.Enabled) {
		below(LinkLimited, ableWidths, speeds)
	}
}
