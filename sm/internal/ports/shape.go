package ports

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// IsEnd reports whether port holds addresses: it is an adapter's, or port 0 of a switch.
func IsEnd(port *topology.Port) bool { return port.Number == 0 || !port.Node.IsSwitch() }

// IsTrunk reports whether port is an end of a cable between switches.
func IsTrunk(port *topology.Port) bool {
	return port.Node.IsSwitch() && port.Peer != nil && port.Peer.Node.IsSwitch()
}

// HasLink reports whether a port has a link state that the manager moves.
func HasLink(port *topology.Port) bool {
	return port.Peer != nil || port.Number == 0 && port.Node.Switch.EnhancedPort0 && port.Info.State > mad.PortDown
}

// IsActive reports whether port has a cable that is Active at both ends.
func IsActive(port *topology.Port) bool {
	return port.Peer != nil && port.Info.State == mad.PortActive && port.Peer.Info.State == mad.PortActive
}

// InUse reports whether traffic may be flowing to or through an end port.
func InUse(end *topology.Port) bool {
	if !end.Node.IsSwitch() {
		return end.Info.State >= mad.PortArmed
	}
	cabled := false
	for port := range end.Node.Links() {
		if port.Info.State >= mad.PortArmed {
			return true
		}
		cabled = true
	}
	return !cabled && end.Info.MasterSMLID != 0
}

// Served returns the ports that an end port answers for: all those of a switch, or else only itself.
func Served(end *topology.Port) []topology.Port {
	if end.Node.IsSwitch() {
		return end.Node.Ports
	}
	return end.Node.Ports[end.Number:][:1]
}

// Modifier returns the modifier of a port's PortInfo. A port may hide its extended speeds
// from a request that does not declare them, and may refuse one that declares what it lacks.
func Modifier(port *topology.Port) uint32 {
	if port.EndPort().Info.CapabilityMask.Has(mad.CapExtendedSpeeds) {
		return uint32(port.Number) | mad.ExtendedSpeedsModifier
	}
	return uint32(port.Number)
}
