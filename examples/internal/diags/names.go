package diags

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

// enum names the values of a field. Its format shows the others.
type enum struct {
	format string
	names  []string
}

var (
	nodeTypes  = enum{"?(%d)?", []string{"", "Channel Adapter", "Switch", "Router"}}
	portStates = enum{"?(%d)", []string{"NoChange", "Down", "Initialize", "Armed", "Active"}}
	physStates = enum{"?(%d)", []string{"NoChange", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp", "LinkErrorRecovery", "PhyTest"}}
	downStates = enum{"?(%d)", []string{"NoChange", "Sleep", "Polling"}}
	mtus       = enum{"?(%d)", []string{"", "256", "512", "1024", "2048", "4096"}}
	laneCaps   = enum{"?(%d)", []string{"", "VL0", "VL0-1", "VL0-3", "VL0-7", "VL0-14"}}
)

func (e enum) name(value uint8) string {
	if int(value) < len(e.names) && e.names[value] != "" {
		return e.names[value]
	}
	return fmt.Sprintf(e.format, value)
}

// bitNames names the bits of a field, from the lowest on.
type bitNames []string

var (
	widths          = bitNames{"1X", "4X", "8X", "12X", "2X"}
	speeds          = bitNames{"2.5 Gbps", "5.0 Gbps", "10.0 Gbps"}
	extendedSpeeds  = bitNames{"14.0625 Gbps", "25.78125 Gbps", "53.125 Gbps", "106.25 Gbps"}
	extendedSpeeds2 = bitNames{"212.5 Gbps"}

	capabilityNames = bitNames{
		1: "IsSM", "IsNoticeSupported", "IsTrapSupported", "IsOptionalIPDSupported", "IsAutomaticMigrationSupported",
		"IsSLMappingSupported", "IsMKeyNVRAM", "IsPKeyNVRAM", "IsLedInfoSupported", "IsSMdisabled",
		"IsSystemImageGUIDsupported", "IsPkeySwitchExternalPortTrapSupported",
		14: "IsExtendedSpeedsSupported", "IsCapabilityMask2Supported", "IsCommunicatonManagementSupported",
		"IsSNMPTunnelingSupported", "IsReinitSupported", "IsDeviceManagementSupported", "IsVendorClassSupported",
		"IsDRNoticeSupported", "IsCapabilityMaskNoticeSupported", "IsBootManagementSupported",
		"IsLinkRoundTripLatencySupported", "IsClientRegistrationSupported", "IsOtherLocalChangesNoticeSupported",
		"IsLinkSpeedWidthPairsTableSupported", "IsVendorSpecificMadsTableSupported",
		"IsMcastPkeyTrapSuppressionSupported", "IsMulticastFDBTopSupported", "IsHierarchyInfoSupported",
	}
	capability2Names = bitNames{
		"IsSetNodeDescriptionSupported", "IsPortInfoExtendedSupported", "IsVirtualizationSupported",
		"IsSwitchPortStateTableSupported", "IsLinkWidth2xSupported", "IsLinkSpeedHDRSupported",
		"IsMKeyProtectBitsExtSupported", "IsEnhancedTrap128Supported", "IsPartitionTopSupported",
		"IsEnhancedQoSArbiterSupported", "IsLinkSpeedNDRSupported",
	}
)

func (b bitNames) in(set uint32) []string {
	var names []string
	for bit, name := range b {
		if set&(1<<bit) != 0 && name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (b bitNames) covers(set uint8) bool { return bits.Len8(set) <= len(b) }

func undefined(value uint8) string { return fmt.Sprintf("undefined (%d)", value) }

// oneOf shows a field that has one bit set.
func (b bitNames) oneOf(set uint8, zero string) string {
	switch {
	case set == 0:
		return zero
	case bits.OnesCount8(set) == 1 && b.covers(set):
		return b[bits.TrailingZeros8(set)]
	}
	return undefined(set)
}

// anyOf shows a field that has at least one bit set.
func (b bitNames) anyOf(set uint8) string {
	names := b.in(uint32(set))
	if set == 0 || !b.covers(set) {
		names = append(names, undefined(set))
	}
	return strings.Join(names, " or ")
}

func (b bitNames) anyOrZero(set uint8) string {
	if set == 0 {
		return "0"
	}
	return b.anyOf(set)
}

const notStandard = " (IBA extension)"

// supportedWidths marks the sets that lack 1X, or have 8X or 12X without 4X.
func supportedWidths(set mad.Width) string {
	text := widths.anyOf(uint8(set))
	standard := set&mad.Width1x != 0 && (set&mad.Width4x != 0 || set&(mad.Width8x|mad.Width12x) == 0)
	if widths.covers(uint8(set)) && !standard {
		text += notStandard
	}
	return text
}

// baseSpeeds marks the sets that lack SDR.
func baseSpeeds(set uint8) string {
	text := speeds.anyOf(set)
	if speeds.covers(set) && mad.Speed(set)&mad.SDR == 0 {
		text += notStandard
	}
	return text
}

func capabilities(mask uint32, names bitNames) string {
	return strings.Join(append([]string{fmt.Sprintf("0x%x", mask)}, names.in(mask)...), "\n\t\t\t\t")
}
