package bringup

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// Settings is the part of [mad.PortInfo] that a subnet manager chooses. It is comparable.
type Settings struct {
	// These mean something on end ports only. SMLID and SMSL say how to reach the master, MKeyLease
	// is in seconds, and Protection, from 0 to 3, says what a request without the M_Key may read.
	MKey          mad.Key
	Prefix        mad.SubnetPrefix
	LID, SMLID    mad.LID
	MKeyLease     uint16
	Protection    uint8
	LMC           mad.LMC
	SMSL          mad.SL
	SubnetTimeout mad.Lifetime

	// Both ends of a cable have to agree on the MTU and the number of virtual lanes.
	MTU mad.MTU
	VLs mad.VLCount
	// HighLimit bounds how long high-priority lanes may keep the others waiting.
	HighLimit uint8
	// A port drops a packet that has waited for HeadOfQueue, and a whole queue after VLStalls such drops in a row.
	HeadOfQueue mad.Lifetime
	VLStalls    uint8
	// PhyErrors and OverrunErrors are the thresholds at which a port sends a trap.
	PhyErrors, OverrunErrors uint8
	// EnforceIn and EnforceOut have a switch port drop the packets whose P_Key is not in its table.
	EnforceIn, EnforceOut bool
}

// SettingsOf returns the settings that info holds.
func SettingsOf(info *mad.PortInfo) Settings {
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

// onto returns info with these settings.
func (s Settings) onto(info mad.PortInfo) mad.PortInfo {
	info.MKey, info.GIDPrefix, info.LID, info.MasterSMLID = s.MKey, s.Prefix, s.LID, s.SMLID
	info.MKeyLeasePeriod, info.MKeyProtectBits, info.LMC = s.MKeyLease, s.Protection, s.LMC
	info.MasterSMSL, info.SubnetTimeout = s.SMSL, s.SubnetTimeout
	info.NeighborMTU, info.OperationalVLs, info.VLHighLimit = s.MTU, s.VLs, s.HighLimit
	info.HOQLife, info.VLStallCount = s.HeadOfQueue, s.VLStalls
	info.LocalPhyErrors, info.OverrunErrors = s.PhyErrors, s.OverrunErrors
	info.PartitionEnforcementInbound, info.PartitionEnforcementOutbound = s.EnforceIn, s.EnforceOut
	return info
}

// Rules are the choices that hold for a whole subnet. Start from [DefaultRules].
type Rules struct {
	// Subnet holds the values that all ports share. Its HeadOfQueue and VLStalls are those between switches,
	// its VLs is a limit unless it is 0, and its LID, LMC, MTU and HighLimit are unused. [Address] and [Activate]
	// fill in SMLID, and replace a Prefix of 0 by that of the running fabric, or else by the default one.
	Subnet Settings
	// HostHeadOfQueue and HostVLStalls are for the switch ports in front of hosts.
	HostHeadOfQueue mad.Lifetime
	HostVLStalls    uint8
}

// DefaultRules returns OpenSM's defaults: no M_Key, and switches that enforce the partitions of their hosts.
func DefaultRules() *Rules {
	return &Rules{
		Subnet: Settings{
			SubnetTimeout: 18, HeadOfQueue: 18, VLStalls: 7, PhyErrors: 8, OverrunErrors: 8, EnforceIn: true, EnforceOut: true,
		},
		HostHeadOfQueue: 16, HostVLStalls: 7,
	}
}

// Wanted returns the settings for a port, given its address if it is an end port.
// Fields that mean nothing on this kind of port keep their value.
func (r *Rules) Wanted(port *topology.Port, lid mad.LID, lmc mad.LMC) Settings {
	s, all := SettingsOf(&port.Info), &r.Subnet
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
	case ports.FacesHost(port):
		s.HeadOfQueue, s.VLStalls = r.HostHeadOfQueue, r.HostVLStalls
		s.EnforceIn, s.EnforceOut = all.EnforceIn && ports.HoldsKeys(port), all.EnforceOut && ports.HoldsKeys(port)
	case port.Node.IsSwitch():
		s.HeadOfQueue, s.VLStalls = all.HeadOfQueue, all.VLStalls
		s.EnforceIn, s.EnforceOut = false, false
	case port.Node.Info.NodeType == mad.NodeRouter:
		s.HeadOfQueue = r.HostHeadOfQueue
	}
	return s
}
