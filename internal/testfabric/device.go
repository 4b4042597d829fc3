package testfabric

import (
	"cmp"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Device is the model of a node. [Options.Device] gets it filled in from the
// topology where that has the value, and otherwise with the default in brackets.
type Device struct {
	// LinearFDBCap [49152] and MulticastFDBCap [1024] size a switch's forwarding tables.
	LinearFDBCap, MulticastFDBCap uint16
	// PartitionCap sizes the P_Key table of an end port [128, and 8 on a switch].
	PartitionCap uint16
	// EnforcementCap sizes those of a switch's outer ports [32]. With 0 it cannot enforce partitions.
	EnforcementCap uint16
	// GUIDCap is the number of GUIDs of an end port [32, and 1 on a switch].
	GUIDCap uint8
	// ArbitrationCap is the length of each VL arbitration table, up to 64 [8].
	ArbitrationCap uint8
	// MTU [4096] and VLs [8] are each port's capability.
	MTU mad.MTU
	VLs mad.VLCount
	// Speed is each port's fastest. If it is 0 [0], that is the speed of its link in the topology, or else EDR.
	Speed mad.Speed
	// Capabilities are those of an end port, apart from IsSM and what follows from Speed.
	Capabilities mad.Capabilities
	// EnhancedPort0 gives a switch's port 0 a link state, an MTU and an LMC.
	EnhancedPort0 bool
	// OptimizedSLToVL lets one Set write many of a switch's SL-to-VL maps [true].
	OptimizedSLToVL bool
	// PerformanceCaps is the performance agent's CapabilityMask [all ports, extended counters, XmitWait, RS-FEC].
	PerformanceCaps uint16
	// ExtendedErrors gives the error counters 64 bits in PortCountersExtended.
	ExtendedErrors bool
	// Forgetful has the node accept and ignore the fields that ibsim ignores: the M_Key and its settings,
	// NeighborMTU, MasterSMSL, VLHighLimit, VLStallCount, enforcement, SubnetTimeout, the error
	// thresholds, ClientReregister and MulticastFDBTop.
	Forgetful bool
	Vendor    Vendor
}

const (
	commonCapabilities = mad.CapTrap | mad.CapSLMapping | mad.CapSystemImageGUID | mad.CapLEDInfo |
		mad.CapCapabilityMask2 | mad.CapCapabilityMaskNotice | mad.CapOtherLocalChangesNotice
	// Managers ask only devices of the FDR generation or later about FDR10.
	switchXDevice, connectX3Device = 0xc738, 0x1003
)

func defaultDevice(n *topology.Node) Device {
	d := Device{
		PartitionCap: cmp.Or(n.Info.PartitionCap, 128), GUIDCap: 32, ArbitrationCap: 8, MTU: mad.MTU4096, VLs: mad.VLs8,
		Capabilities:    commonCapabilities | mad.CapClientReregistration,
		PerformanceCaps: mad.PerfCapAllPortSelect | mad.PerfCapExtended | mad.PerfCapXmitWait | mad.PerfCapRSFEC,
		Vendor:          defaultVendor(n),
	}
	if n.IsSwitch() {
		d.PartitionCap, d.GUIDCap = cmp.Or(n.Info.PartitionCap, 8), 1
		d.LinearFDBCap = cmp.Or(n.Switch.LinearFDBCap, uint16(mad.MinMulticastLID))
		d.MulticastFDBCap = cmp.Or(n.Switch.MulticastFDBCap, 1024)
		d.EnforcementCap = cmp.Or(n.Switch.PartitionEnforcementCap, 32)
		d.EnhancedPort0, d.OptimizedSLToVL = n.Switch.EnhancedPort0, true
		d.Capabilities = commonCapabilities | mad.CapMulticastFDBTop
	}
	return d
}

func (n *node) build(source *topology.Node, adjust func(*topology.Node, *Device)) {
	*n = node{source: source, device: defaultDevice(source), info: source.Info, description: mad.NewNodeDescription(source.Description)}
	if adjust != nil {
		adjust(source, &n.device)
	}
	n.info.BaseVersion, n.info.ClassVersion, n.info.PartitionCap = mad.BaseVersion, 1, n.device.PartitionCap
	n.info.DeviceID = cmp.Or(n.info.DeviceID, n.device.Vendor.leastDevice(n.isSwitch()))
	var fastest mad.Speed
	for i := range source.Ports {
		fastest = max(fastest, source.Ports[i].Speed)
	}
	n.ports = make([]port, len(source.Ports))
	for i := range n.ports {
		from, p := &source.Ports[i], &n.ports[i]
		*p = port{node: n, number: from.Number}
		p.equip(from.Width, cmp.Or(n.device.Speed, from.Speed, fastest, mad.EDR))
		if n.isSwitch() == (i == 0) {
			p.endPort = &endPort{guid: cmp.Or(from.GUID, source.GUID()+mad.GUID(i))}
		}
		if p.speeds&mad.FDR10 != 0 && n.info.DeviceID == 0 {
			n.info.DeviceID = connectX3Device
			if n.isSwitch() {
				n.info.DeviceID = switchXDevice
			}
		}
	}
	n.reset()
}

// reset gives a node whose links are down its power-on state.
func (n *node) reset() {
	d := &n.device
	n.lft, n.mft, n.led, n.adaptive = nil, nil, mad.LEDInfo{}, newAdaptiveState(d.Vendor.Adaptive)
	n.processor, n.booted = processor{boots: n.processor.boots + 1}, time.Now()
	n.switchInfo = mad.SwitchInfo{
		LinearFDBCap: d.LinearFDBCap, MulticastFDBCap: d.MulticastFDBCap, EnhancedPort0: d.EnhancedPort0,
		PartitionEnforcementCap: d.EnforcementCap, InboundEnforcementCap: d.EnforcementCap > 0, OutboundEnforcementCap: d.EnforcementCap > 0,
	}
	if d.OptimizedSLToVL {
		n.switchInfo.OptimizedSLToVLMapping = 1
	}
	var speeds mad.Speed
	for i := range n.ports {
		speeds |= n.ports[i].speeds
	}
	for i := range n.ports {
		n.ports[i].reset(speeds)
	}
}

func (p *port) reset(nodeSpeeds mad.Speed) {
	d := &p.node.device
	isSM := p.info.CapabilityMask & mad.CapIsSM
	p.pkeys, p.arbitration, p.lanes, p.counters = nil, nil, laneMap{}, nil
	p.receiver.clear()
	p.info = mad.PortInfo{
		State: mad.PortDown, PhysState: mad.PhysPolling, LinkDownDefaultState: mad.PhysPolling,
		LinkWidthSupported: p.widths, LinkWidthEnabled: p.widths,
		MTUCap: d.MTU, NeighborMTU: d.MTU, VLCap: d.VLs, OperationalVLs: d.VLs,
		VLArbitrationHighCap: d.ArbitrationCap, VLArbitrationLowCap: d.ArbitrationCap,
	}
	p.info.LinkSpeedSupported, p.info.LinkSpeedExtSupported, p.info.LinkSpeedExt2Supported = splitSpeeds(p.speeds)
	p.enable(p.speeds)
	p.run(p.widths.Best(), p.speeds.Best())
	if p.endPort == nil {
		return
	}
	p.aliases, p.leaseEnd = nil, noLease
	p.forgetTraps()
	p.info.GIDPrefix, p.info.GUIDCap, p.info.RespTimeValue = mad.DefaultSubnetPrefix, d.GUIDCap, 16
	p.info.CapabilityMask = d.Capabilities | isSM
	if nodeSpeeds >= mad.FDR {
		p.info.CapabilityMask |= mad.CapExtendedSpeeds
	}
	if d.Capabilities.Has(mad.CapCapabilityMask2) {
		p.info.CapabilityMask2 = capabilities2(nodeSpeeds)
	}
	p.outOfOrderSLs = 0
	p.resetVirtual()
	if p.number == 0 {
		p.info.State, p.info.PhysState = mad.PortActive, mad.PhysLinkUp
		if d.EnhancedPort0 {
			p.info.State = mad.PortInit
		}
	}
}

func capabilities2(speeds mad.Speed) mad.Capabilities2 {
	mask := mad.Cap2Width2x
	if speeds >= mad.FDR {
		mask |= mad.Cap2PortInfoExtended
	}
	if speeds >= mad.HDR {
		mask |= mad.Cap2HDR
	}
	if speeds >= mad.NDR {
		mask |= mad.Cap2NDR
	}
	if speeds >= mad.XDR {
		mask |= mad.Cap2ExtendedSpeeds2 | mad.Cap2XDR
	}
	return mask
}

func (p *port) isBasePort0() bool { return p.number == 0 && !p.node.device.EnhancedPort0 }
