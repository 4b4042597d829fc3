// Package diags has the conventions of infiniband-diags, for programs that stand in
// for those tools: their text for each attribute, their flags and their files.
// The text is that of version 44. Later fields show only on ports that use them.
package diags

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

const valueColumn = 32

// dump builds lines such as "Lid:.............................5".
type dump struct {
	strings.Builder
	indent string
}

func (d *dump) text(label, value string) {
	fmt.Fprintf(d, "%s%s:%s%s\n", d.indent, label, strings.Repeat(".", max(0, valueColumn-len(label))), value)
}

func (d *dump) number(label string, value uint64) { d.text(label, fmt.Sprint(value)) }

func (d *dump) hex(label string, digits int, value uint64) {
	d.text(label, fmt.Sprintf("0x%0*x", digits, value))
}

func (d *dump) flag(label string, set bool) {
	if set {
		d.number(label, 1)
	} else {
		d.number(label, 0)
	}
}

// NodeInfo returns one line for each field.
func NodeInfo(n *mad.NodeInfo) string {
	var d dump
	d.number("BaseVers", uint64(n.BaseVersion))
	d.number("ClassVers", uint64(n.ClassVersion))
	d.text("NodeType", nodeTypes.name(uint8(n.NodeType)))
	d.number("NumPorts", uint64(n.NumPorts))
	d.text("SystemGuid", n.SystemImageGUID.String())
	d.text("Guid", n.NodeGUID.String())
	d.text("PortGuid", n.PortGUID.String())
	d.number("PartCap", uint64(n.PartitionCap))
	d.hex("DevId", 4, uint64(n.DeviceID))
	d.hex("Revision", 8, uint64(n.Revision))
	d.number("LocalPort", uint64(n.LocalPort))
	d.hex("VendorId", 6, uint64(n.VendorID))
	return d.String()
}

// SwitchInfo returns one line for each field.
func SwitchInfo(s *mad.SwitchInfo) string {
	var d dump
	d.number("LinearFdbCap", uint64(s.LinearFDBCap))
	d.number("RandomFdbCap", uint64(s.RandomFDBCap))
	d.number("McastFdbCap", uint64(s.MulticastFDBCap))
	d.number("LinearFdbTop", uint64(s.LinearFDBTop))
	d.number("DefPort", uint64(s.DefaultPort))
	d.number("DefMcastPrimPort", uint64(s.DefaultMulticastPrimaryPort))
	d.number("DefMcastNotPrimPort", uint64(s.DefaultMulticastNotPrimaryPort))
	d.number("LifeTime", uint64(s.LifeTimeValue))
	d.flag("StateChange", s.PortStateChange)
	d.number("OptSLtoVLMapping", uint64(s.OptimizedSLToVLMapping))
	d.number("LidsPerPort", uint64(s.LIDsPerPort))
	d.number("PartEnforceCap", uint64(s.PartitionEnforcementCap))
	d.flag("InboundPartEnf", s.InboundEnforcementCap)
	d.flag("OutboundPartEnf", s.OutboundEnforcementCap)
	d.flag("FilterRawInbound", s.FilterRawInboundCap)
	d.flag("FilterRawOutbound", s.FilterRawOutboundCap)
	d.flag("EnhancedPort0", s.EnhancedPort0)
	d.hex("MulticastFDBTop", 4, uint64(s.MulticastFDBTop))
	return d.String()
}

// PortInfo returns one line for each field, after indent. The M_Key shows only with showKey.
func PortInfo(p *mad.PortInfo, indent string, showKey bool) string {
	d := dump{indent: indent}
	if showKey {
		d.hex("Mkey", 16, uint64(p.MKey))
	} else {
		d.text("Mkey", "<not displayed>")
	}
	d.text("GidPrefix", p.GIDPrefix.String())
	d.number("Lid", uint64(p.LID))
	d.number("SMLid", uint64(p.MasterSMLID))
	d.text("CapMask", capabilities(uint32(p.CapabilityMask), capabilityNames))
	d.hex("DiagCode", 4, uint64(p.DiagCode))
	d.number("MkeyLeasePeriod", uint64(p.MKeyLeasePeriod))
	d.number("LocalPort", uint64(p.LocalPort))
	d.link(p)
	d.lanes(p)
	d.limits(p)
	d.extendedSpeeds(p)
	return d.String()
}

func (d *dump) link(p *mad.PortInfo) {
	d.text("LinkWidthEnabled", widths.anyOf(uint8(p.LinkWidthEnabled)))
	d.text("LinkWidthSupported", supportedWidths(p.LinkWidthSupported))
	d.text("LinkWidthActive", widths.oneOf(uint8(p.LinkWidthActive), "undefined (0)"))
	d.text("LinkSpeedSupported", baseSpeeds(p.LinkSpeedSupported))
	d.text("LinkState", portStates.name(uint8(p.State)))
	d.text("PhysLinkState", physStates.name(uint8(p.PhysState)))
	d.text("LinkDownDefState", downStates.name(uint8(p.LinkDownDefaultState)))
	d.number("ProtectBits", uint64(p.MKeyProtectBits))
	d.number("LMC", uint64(p.LMC))
	d.text("LinkSpeedActive", speeds.oneOf(p.LinkSpeedActive, "Extended speed"))
	d.text("LinkSpeedEnabled", baseSpeeds(p.LinkSpeedEnabled))
	d.text("NeighborMTU", mtus.name(uint8(p.NeighborMTU)))
	d.number("SMSL", uint64(p.MasterSMSL))
}

func (d *dump) lanes(p *mad.PortInfo) {
	d.text("VLCap", laneCaps.name(uint8(p.VLCap)))
	d.hex("InitType", 2, uint64(p.InitType))
	d.number("VLHighLimit", uint64(p.VLHighLimit))
	d.number("VLArbHighCap", uint64(p.VLArbitrationHighCap))
	d.number("VLArbLowCap", uint64(p.VLArbitrationLowCap))
	d.hex("InitReply", 2, uint64(p.InitTypeReply))
	d.text("MtuCap", mtus.name(uint8(p.MTUCap)))
	d.number("VLStallCount", uint64(p.VLStallCount))
	d.number("HoqLife", uint64(p.HOQLife))
	if p.OperationalVLs == 0 {
		d.text("OperVLs", "No change")
	} else {
		d.text("OperVLs", laneCaps.name(uint8(p.OperationalVLs)))
	}
}

func (d *dump) limits(p *mad.PortInfo) {
	d.flag("PartEnforceInb", p.PartitionEnforcementInbound)
	d.flag("PartEnforceOutb", p.PartitionEnforcementOutbound)
	d.flag("FilterRawInb", p.FilterRawInbound)
	d.flag("FilterRawOutb", p.FilterRawOutbound)
	d.number("MkeyViolations", uint64(p.MKeyViolations))
	d.number("PkeyViolations", uint64(p.PKeyViolations))
	d.number("QkeyViolations", uint64(p.QKeyViolations))
	d.number("GuidCap", uint64(p.GUIDCap))
	d.flag("ClientReregister", p.ClientReregister)
	d.number("McastPkeyTrapSuppressionEnabled", uint64(p.MulticastPKeyTrapSuppression))
	d.number("SubnetTimeout", uint64(p.SubnetTimeout))
	d.number("RespTimeVal", uint64(p.RespTimeValue))
	d.number("LocalPhysErr", uint64(p.LocalPhyErrors))
	d.number("OverrunErr", uint64(p.OverrunErrors))
	d.number("MaxCreditHint", uint64(p.MaxCreditHint))
	d.number("RoundTrip", uint64(p.LinkRoundTripLatency))
}

func (d *dump) extendedSpeeds(p *mad.PortInfo) {
	const extendedSpeedsOff = 30
	d.text("CapabilityMask2", capabilities(uint32(p.CapabilityMask2), capability2Names))
	d.text("LinkSpeedExtActive", extendedSpeeds.oneOf(p.LinkSpeedExtActive, "No Extended Speed"))
	d.text("LinkSpeedExtSupported", extendedSpeeds.anyOrZero(p.LinkSpeedExtSupported))
	if p.LinkSpeedExtEnabled == extendedSpeedsOff {
		d.text("LinkSpeedExtEnabled", "Extended link speeds disabled")
	} else {
		d.text("LinkSpeedExtEnabled", extendedSpeeds.anyOrZero(p.LinkSpeedExtEnabled))
	}
	if p.LinkSpeedExt2Supported != 0 {
		d.text("LinkSpeedExtActive2", extendedSpeeds2.oneOf(p.LinkSpeedExt2Active, "No Extended Speed 2"))
		d.text("LinkSpeedExtSupported2", extendedSpeeds2.anyOrZero(p.LinkSpeedExt2Supported))
		d.text("LinkSpeedExtEnabled2", extendedSpeeds2.anyOrZero(p.LinkSpeedExt2Enabled))
	}
}

// PortInfoExtended returns one line for each field. Like the C tool's, those of HDR and NDR hold other fields' values.
func PortInfoExtended(p *mad.PortInfoExtended) string {
	var d dump
	d.hex("CapMask", 8, uint64(p.CapabilityMask))
	d.number("FECModeActive", uint64(p.FECModeActive))
	modes := func(speed string, supported, enabled uint16) {
		d.hex(speed+"FECModeSupported", 4, uint64(supported))
		d.hex(speed+"FECModeEnabled", 4, uint64(enabled))
	}
	modes("FDR", p.FDRFECModeSupported, p.FDRFECModeEnabled)
	modes("EDR", p.EDRFECModeSupported, p.EDRFECModeEnabled)
	// libibmad reads each of these four from the other half of its 32-bit word.
	const afterNDR = 22
	modes("HDR", p.EDRFECModeEnabled, p.NDRFECModeSupported)
	modes("NDR", p.HDRFECModeEnabled, binary.BigEndian.Uint16(p.Append(nil)[afterNDR:]))
	return d.String()
}

// MellanoxPortInfo returns one line for each field.
func MellanoxPortInfo(p *mad.MellanoxPortInfo) string {
	var d dump
	d.hex("StateChangeEnable", 2, uint64(p.StateChangeEnable))
	d.hex("LinkSpeedSupported", 2, uint64(p.LinkSpeedSupported))
	d.hex("LinkSpeedEnabled", 2, uint64(p.LinkSpeedEnabled))
	d.hex("LinkSpeedActive", 2, uint64(p.LinkSpeedActive))
	return d.String()
}

// Description returns a node's description with a space for each byte that is not printable ASCII.
func Description(text string) string {
	clean := []byte(text)
	for i, c := range clean {
		if c < ' ' || c > '~' {
			clean[i] = ' '
		}
	}
	return string(clean)
}
