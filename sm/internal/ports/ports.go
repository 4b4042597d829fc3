// Package ports tells what part a port plays in a fabric, and what state it is in.
package ports

import (
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// ErrCapacity is wrapped by the errors that say that the devices have no room for something.
var ErrCapacity = errors.New("not enough room")

const (
	// LongestTraining is for how long a link that a manager has restarted is expected back.
	LongestTraining = 30 * time.Second
	// TrainingPoll is how often such a link is looked at, since its switch may have no route for a trap yet.
	TrainingPoll = 250 * time.Millisecond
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

// CanReregister reports whether an end port may have clients, and can tell them to register again.
func CanReregister(end *topology.Port) bool {
	return end.Info.CapabilityMask.Has(mad.CapClientReregistration) && InUse(end)
}

// FacesHost reports whether port is a switch's, with an adapter or a router at the far end.
func FacesHost(port *topology.Port) bool {
	return port.Node.IsSwitch() && port.Peer != nil && !port.Peer.Node.IsSwitch()
}

// KeyCapacity returns the size of a port's P_Key table.
func KeyCapacity(port *topology.Port) int {
	if port.EndPort() == port {
		return int(port.Node.Info.PartitionCap)
	}
	return int(port.Node.Switch.PartitionEnforcementCap)
}

// HoldsKeys reports whether port has a P_Key table that the manager programs.
func HoldsKeys(port *topology.Port) bool {
	return KeyCapacity(port) > 0 && (port.EndPort() == port || FacesHost(port))
}

// HidesKey reports whether an end port has an M_Key that it did not show when it was last read.
func HidesKey(end *topology.Port) bool { return end.Info.MKey == 0 && end.Info.MKeyProtectBits == 1 }

// Gate returns the end port whose M_Key shows whether a manager can write to the subnet. That is the nearest
// switch if there is one, since the manager's own port loses its key whenever the host restarts.
func Gate(local *topology.Port) *topology.Port {
	if local.Peer != nil && local.Peer.Node.IsSwitch() {
		return local.Peer.EndPort()
	}
	return local
}

// Sender returns the end port from which a directed SMP has come to another, or nil. back is the reverse of its route.
func Sender(at *topology.Port, back mad.Path) *topology.Port {
	for i := range back.Len() {
		exit := at
		if at.Node.IsSwitch() {
			exit = at.Node.Port(back.Port(i))
		} else if i > 0 {
			return nil
		}
		if exit == nil || exit.Peer == nil {
			return nil
		}
		at = exit.Peer
	}
	return at.EndPort()
}

// ListKeys gives P_Keys for a message. It names only the first few, since a policy can leave thousands over at every port.
func ListKeys(keys []mad.PKey) string {
	const named = 16
	if len(keys) <= named {
		return fmt.Sprint(keys)
	}
	return fmt.Sprintf("%v and %d more", keys[:named], len(keys)-named)
}
