package testfabric

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/health"
)

// Values of PortInfo's Enabled fields that are not masks.
const (
	allWidths        = 255
	allSpeeds        = 15
	noExtendedSpeeds = 30
	allExtended      = 31
	allExtended2     = 7
)

func (r *request) portInfo() mad.Status {
	p := r.numbered(r.header.Modifier &^ mad.ExtendedSpeedsModifier)
	if p == nil {
		return r.noSuchPort()
	}
	status, reregister := mad.StatusOK, false
	if r.header.Modifier&mad.ExtendedSpeedsModifier != 0 && !p.end().info.CapabilityMask.Has(mad.CapExtendedSpeeds) {
		return r.refuse(p, "extended speeds were declared to a port that has none")
	}
	if r.set {
		var want mad.PortInfo
		_ = want.Decode(r.payload)
		status = r.checkPortInfo(p, &want)
		if status == mad.StatusOK {
			reregister = r.setPortInfo(p, &want)
		}
	} else {
		p.unseen = false
	}
	info := p.info
	info.LocalPort, info.ClientReregister = r.to.number, reregister
	if !r.trusted {
		info.MKey = 0
	}
	info.Append(r.blank())
	return status
}

// checkPortInfo refuses the whole Set if any field is wrong.
func (r *request) checkPortInfo(p *port, want *mad.PortInfo) mad.Status {
	if p.endPort != nil {
		switch {
		case !want.LID.IsUnicast():
			return r.refuse(p, "LID %v is not a unicast LID", want.LID)
		case !want.MasterSMLID.IsUnicast():
			return r.refuse(p, "MasterSMLID %v is not a unicast LID", want.MasterSMLID)
		case want.LMC != 0 && p.isBasePort0():
			return r.refuse(p, "a base port 0 has no LMC")
		case int(want.LID)%want.LMC.Count() != 0:
			return r.refuse(p, "LID %v is not aligned to LMC %d", want.LID, want.LMC)
		case want.ClientReregister && !p.info.CapabilityMask.Has(mad.CapClientReregistration):
			return r.refuse(p, "the port does not support ClientReregister")
		}
	}
	_, speedsOK := p.wantedSpeeds(want, r.header.Modifier)
	switch {
	case want.PhysState > mad.PhysDisabled:
		return r.refuse(p, "physical state %v cannot be set", want.PhysState)
	case p.isBasePort0() && want.State != 0:
		return r.refuse(p, "a base port 0 has no link state")
	case p.isBasePort0():
		return mad.StatusOK
	case want.LinkDownDefaultState > mad.PhysPolling:
		return r.refuse(p, "LinkDownDefaultState %v cannot be set", want.LinkDownDefaultState)
	case want.LinkWidthEnabled != allWidths && want.LinkWidthEnabled&^p.widths != 0:
		return r.refuse(p, "width %v is not supported", want.LinkWidthEnabled)
	case !speedsOK:
		return r.refuse(p, "an enabled speed is not supported")
	case want.NeighborMTU < mad.MTU256 || want.NeighborMTU > p.info.MTUCap:
		return r.refuse(p, "NeighborMTU %v is not within the port's %v", want.NeighborMTU, p.info.MTUCap)
	case want.OperationalVLs > p.info.VLCap:
		return r.refuse(p, "OperationalVLs %v is beyond the port's %v", want.OperationalVLs, p.info.VLCap)
	}
	return r.checkState(p, want.State)
}

func (r *request) checkState(p *port, want mad.PortState) mad.Status {
	far := cmp.Or(p.far(), p)
	switch {
	case want <= mad.PortDown:
		return mad.StatusOK
	case want == mad.PortInit || want > mad.PortActive:
		return r.refuse(p, "state %v cannot be set", want)
	case want == p.info.State+1 && far.info.State >= want-1:
		return mad.StatusOK
	case want <= p.info.State || p.unseen || far.unseen:
		return mad.StatusInvalidValue // This is a retry, or the link has changed meanwhile.
	}
	return r.refuse(p, "cannot go from %v to %v while the far end is in %v", p.info.State, want, far.info.State)
}

// wantedSpeeds returns the speeds that a Set leaves enabled, and whether the port supports them.
func (p *port) wantedSpeeds(want *mad.PortInfo, modifier uint32) (mad.Speed, bool) {
	speeds := p.enabled
	change := func(field, all uint8, lowest, group mad.Speed) {
		if field == all {
			speeds = speeds&^group | p.speeds&group
		} else if field != 0 {
			speeds = speeds&^group | mad.Speed(field)*lowest
		}
	}
	const extended = mad.FDR | mad.EDR | mad.HDR | mad.NDR
	change(want.LinkSpeedEnabled, allSpeeds, mad.SDR, mad.SDR|mad.DDR|mad.QDR)
	switch {
	case modifier&mad.ExtendedSpeedsModifier == 0:
	case want.LinkSpeedExtEnabled == noExtendedSpeeds:
		speeds &^= extended | mad.XDR
	default:
		change(want.LinkSpeedExtEnabled, allExtended, mad.FDR, extended)
		change(want.LinkSpeedExt2Enabled, allExtended2, mad.XDR, mad.XDR)
	}
	return speeds, speeds&^p.speeds == 0
}

// setPortInfo applies a Set that was checked, and reports whether it asked the clients to register again.
func (r *request) setPortInfo(p *port, want *mad.PortInfo) (reregister bool) {
	if p.node.device.Forgetful {
		forget(want, &p.info)
	}
	if p.endPort != nil {
		p.setAddresses(want)
	}
	if !p.isBasePort0() {
		p.setLinkParameters(want, r.header.Modifier)
		r.setStates(p, want)
	}
	reregister = want.ClientReregister && p.endPort != nil
	p.tellKernel(reregister)
	return reregister
}

// forget puts back the fields that ibsim ignores.
func forget(want, have *mad.PortInfo) {
	want.MKey, want.MKeyLeasePeriod, want.MKeyProtectBits = have.MKey, have.MKeyLeasePeriod, have.MKeyProtectBits
	want.NeighborMTU, want.MasterSMSL, want.SubnetTimeout = have.NeighborMTU, have.MasterSMSL, have.SubnetTimeout
	want.VLHighLimit, want.VLStallCount = have.VLHighLimit, have.VLStallCount
	want.LocalPhyErrors, want.OverrunErrors = have.LocalPhyErrors, have.OverrunErrors
	want.PartitionEnforcementInbound, want.PartitionEnforcementOutbound, want.ClientReregister = false, false, false
}

func (p *port) setAddresses(want *mad.PortInfo) {
	have := &p.info
	have.LID, have.LMC, have.GIDPrefix = want.LID, want.LMC, want.GIDPrefix
	have.MasterSMLID, have.MasterSMSL, have.SubnetTimeout = want.MasterSMLID, want.MasterSMSL, want.SubnetTimeout
	have.MKey, have.MKeyLeasePeriod, have.MKeyProtectBits = want.MKey, want.MKeyLeasePeriod, want.MKeyProtectBits
	have.MKeyViolations, have.PKeyViolations, have.QKeyViolations = want.MKeyViolations, want.PKeyViolations, want.QKeyViolations
	if want.ClientReregister {
		p.reregistrations++
	}
}

func (p *port) setLinkParameters(want *mad.PortInfo, modifier uint32) {
	have := &p.info
	have.NeighborMTU, have.VLHighLimit = want.NeighborMTU, want.VLHighLimit
	have.LocalPhyErrors, have.OverrunErrors = want.LocalPhyErrors, want.OverrunErrors
	have.OperationalVLs = cmp.Or(want.OperationalVLs, have.OperationalVLs)
	have.LinkDownDefaultState = cmp.Or(want.LinkDownDefaultState, have.LinkDownDefaultState)
	have.LinkWidthEnabled = cmp.Or(want.LinkWidthEnabled&p.widths, have.LinkWidthEnabled)
	speeds, _ := p.wantedSpeeds(want, modifier)
	p.enable(speeds)
	if p.node.info.NodeType != mad.NodeCA {
		have.HOQLife, have.VLStallCount = want.HOQLife, want.VLStallCount
	}
	if p.endPort == nil && p.node.device.EnforcementCap > 0 {
		have.PartitionEnforcementInbound, have.PartitionEnforcementOutbound = want.PartitionEnforcementInbound, want.PartitionEnforcementOutbound
	}
}

func (r *request) setStates(p *port, want *mad.PortInfo) {
	switch {
	case p.number == 0 && want.State == mad.PortDown:
		p.info.State = mad.PortInit
	case p.number != 0 && (want.PhysState != 0 || want.State == mad.PortDown):
		p.info.PhysState = cmp.Or(want.PhysState, p.info.PhysState)
		r.fabric.train(p)
	case want.State != 0:
		p.info.State = want.State
	}
	far := p.far()
	if want.State != mad.PortActive || far == nil || p.node.device.Forgetful || far.node.device.Forgetful {
		return
	}
	if a, b := &p.info, &far.info; a.NeighborMTU != b.NeighborMTU || a.OperationalVLs != b.OperationalVLs {
		r.fabric.violate(p, r.flight, "activated with MTU %v and %v, but the far end has MTU %v and %v",
			a.NeighborMTU, a.OperationalVLs, b.NeighborMTU, b.OperationalVLs)
	}
}

func (r *request) portInfoExtended() mad.Status {
	const fecSupported = 1
	p := r.numbered(r.header.Modifier)
	switch {
	case !r.to.end().info.CapabilityMask2.Has(mad.Cap2PortInfoExtended):
		return mad.StatusUnsupportedAttribute
	case p == nil:
		return r.noSuchPort()
	}
	// The one mode that each speed supports is always enabled, so a Set changes nothing.
	const twoLevels, fourLevels = 1 << health.RS528, 1 << health.RS544
	info := mad.PortInfoExtended{CapabilityMask: fecSupported, FDRFECModeSupported: 1, FDRFECModeEnabled: 1}
	if p.speeds >= mad.EDR {
		info.EDRFECModeSupported, info.EDRFECModeEnabled = twoLevels, twoLevels
	}
	if p.speeds >= mad.HDR {
		info.HDRFECModeSupported, info.HDRFECModeEnabled = fourLevels, fourLevels
	}
	if p.speeds >= mad.NDR {
		info.NDRFECModeSupported, info.NDRFECModeEnabled = fourLevels, fourLevels
	}
	info.FECModeActive = uint16(p.fec())
	info.Append(r.blank())
	return mad.StatusOK
}

func (r *request) mellanoxPortInfo() mad.Status {
	p := r.numbered(r.header.Modifier)
	if p == nil {
		return r.noSuchPort()
	}
	var info mad.MellanoxPortInfo
	_ = info.Decode(r.payload)
	if r.set && info.StateChangeEnable&1 != 0 {
		p.enable(p.enabled&^mad.FDR10 | mad.Speed(info.LinkSpeedEnabled&1)*mad.FDR10&p.speeds)
	}
	if r.set && p.endPort != nil && p.node.device.Vendor.OutOfOrder {
		p.outOfOrderSLs = info.OutOfOrderSLs
	}
	fdr10 := func(s mad.Speed) uint8 { return uint8(s / mad.FDR10 & 1) }
	info = mad.MellanoxPortInfo{LinkSpeedSupported: fdr10(p.speeds), LinkSpeedEnabled: fdr10(p.enabled), LinkSpeedActive: fdr10(p.speed)}
	info.OutOfOrderSLs = p.end().outOfOrderSLs
	info.Append(r.blank())
	return mad.StatusOK
}
