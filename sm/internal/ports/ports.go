// Package ports decides what each port's PortInfo should hold.
package ports

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Settings is the part of PortInfo that a subnet manager chooses. It is comparable.
type Settings struct {
	MKey          mad.Key
	Prefix        mad.SubnetPrefix
	LID, SMLID    mad.LID
	MKeyLease     uint16
	Protection    uint8
	LMC           mad.LMC
	SMSL          mad.SL
	SubnetTimeout mad.Lifetime

	MTU                      mad.MTU
	VLs                      mad.VLCount
	HighLimit                uint8
	HeadOfQueue              mad.Lifetime
	VLStalls                 uint8
	PhyErrors, OverrunErrors uint8
	EnforceIn, EnforceOut    bool
}

// Of returns the settings that info holds.
func Of(info *mad.PortInfo) Settings {
	return Settings{
		MKey: info.MKey, Prefix: info.GIDPrefix, LID: info.LID, SMLID: info.MasterSMLID,
		MKeyLease: info.MKeyLeasePeriod, Protection: info.MKeyProtectBits, LMC: info.LMC,
		SMSL: info.MasterSMSL, SubnetTimeout: info.SubnetTimeout,
		MTU: info.NeighborMTU, VLs: info.OperationalVLs, HighLimit: info.VLHighLimit,
		HeadOfQueue: info.HOQLife, VLStalls: info.VLStallCount,
		PhyErrors: info.LocalPhyErrors, OverrunErrors: info.OverrunErrors,
		EnforceIn: info.PartitionEnforcementInbound, EnforceOut: info.PartitionEnforcementOutbound,
	}
}

// Onto returns info with these settings.
func (s Settings) Onto(info mad.PortInfo) mad.PortInfo {
	info.MKey, info.GIDPrefix, info.LID, info.MasterSMLID = s.MKey, s.Prefix, s.LID, s.SMLID
	info.MKeyLeasePeriod, info.MKeyProtectBits, info.LMC = s.MKeyLease, s.Protection, s.LMC
	info.MasterSMSL, info.SubnetTimeout = s.SMSL, s.SubnetTimeout
	info.NeighborMTU, info.OperationalVLs, info.VLHighLimit = s.MTU, s.VLs, s.HighLimit
	info.HOQLife, info.VLStallCount = s.HeadOfQueue, s.VLStalls
	info.LocalPhyErrors, info.OverrunErrors = s.PhyErrors, s.OverrunErrors
	info.PartitionEnforcementInbound, info.PartitionEnforcementOutbound = s.EnforceIn, s.EnforceOut
	return info
}

// Rules are the choices that hold for a whole subnet.
type Rules struct {
	// Subnet holds the values that all ports share. Its HeadOfQueue and VLStalls are
	// those between switches, its VLs is a limit, and its LID, LMC and MTU are unused.
	Subnet          Settings
	HostHeadOfQueue mad.Lifetime
	HostVLStalls    uint8
}

// Wanted returns the settings for a port, given its address if it is an end port.
// Fields that mean nothing on this kind of port keep their value.
func (r *Rules) Wanted(port *topology.Port, lid mad.LID, lmc mad.LMC) Settings {
	s, all := Of(&port.Info), &r.Subnet
	if port.EndPort() == port {
		s.LID, s.LMC = lid, lmc
		s.MKey, s.MKeyLease, s.Protection = all.MKey, all.MKeyLease, all.Protection
		s.Prefix, s.SMLID, s.SMSL, s.SubnetTimeout = all.Prefix, all.SMLID, all.SMSL, all.SubnetTimeout
	}
	if port.Number == 0 && port.Node.Switch.EnhancedPort0 {
		s.MTU = port.Info.MTUCap
	}
	if port.Peer == nil {
		return s
	}
	s.PhyErrors, s.OverrunErrors = all.PhyErrors, all.OverrunErrors
	// Changing these restarts a link, so one that carries traffic keeps what it has.
	if peer := &port.Peer.Info; port.Info.State == mad.PortInit && peer.State == mad.PortInit {
		s.MTU = max(min(port.Info.MTUCap, peer.MTUCap), mad.MTU256)
		s.VLs = max(min(port.Info.VLCap, peer.VLCap, cmp.Or(all.VLs, mad.VLs15)), mad.VLs1)
	} else if port.Info.State == mad.PortInit && peer.State > mad.PortInit {
		s.MTU, s.VLs = min(port.Info.MTUCap, peer.NeighborMTU), min(port.Info.VLCap, peer.OperationalVLs)
	}
	switch {
	case FacesHost(port):
		s.HeadOfQueue, s.VLStalls = r.HostHeadOfQueue, r.HostVLStalls
		s.EnforceIn, s.EnforceOut = all.EnforceIn && HoldsKeys(port), all.EnforceOut && HoldsKeys(port)
	case port.Node.IsSwitch():
		s.HeadOfQueue, s.VLStalls = all.HeadOfQueue, all.VLStalls
		s.EnforceIn, s.EnforceOut = false, false
	case port.Node.Info.NodeType == mad.NodeRouter:
		s.HeadOfQueue = r.HostHeadOfQueue
	}
	return s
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
