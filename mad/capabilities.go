package mad

// Capabilities is the CapabilityMask of a [PortInfo].
type Capabilities uint32

// The capabilities of a port.
const (
	CapIsSM Capabilities = 2 << iota
	CapNotice
	CapTrap
	CapOptionalIPD
	CapAutomaticMigration
	CapSLMapping
	CapMKeyNVRAM
	CapPKeyNVRAM
	CapLEDInfo
	CapSMDisabled
	CapSystemImageGUID
	CapPKeySwitchExternalPortTrap
	CapCableInfo
	CapExtendedSpeeds
	CapCapabilityMask2
	CapCommunicationManagement
	CapSNMPTunneling
	CapReinit
	CapDeviceManagement
	CapVendorClass
	CapDirectedNotice
	CapCapabilityMaskNotice
	CapBootManagement
	CapLinkRoundTripLatency
	CapClientReregistration
	CapOtherLocalChangesNotice
	CapLinkSpeedWidthPairs
	CapVendorMADsTable
	CapMulticastPKeyTrapSuppression
	CapMulticastFDBTop
	CapHierarchyInfo
)

// Has reports whether c holds all of want.
func (c Capabilities) Has(want Capabilities) bool { return c&want == want }

// Capabilities2 is the CapabilityMask2 of a [PortInfo]. It counts only with [CapCapabilityMask2].
type Capabilities2 uint16

// The further capabilities of a port.
const (
	Cap2SetNodeDescription   Capabilities2 = 0x0001
	Cap2PortInfoExtended     Capabilities2 = 0x0002
	Cap2Virtualization       Capabilities2 = 0x0004
	Cap2SwitchPortStateTable Capabilities2 = 0x0008
	Cap2Width2x              Capabilities2 = 0x0010
	Cap2HDR                  Capabilities2 = 0x0020
	Cap2NDR                  Capabilities2 = 0x0400
	Cap2ExtendedSpeeds2      Capabilities2 = 0x0800
	Cap2XDR                  Capabilities2 = 0x1000
)

// Has reports whether c holds all of want.
func (c Capabilities2) Has(want Capabilities2) bool { return c&want == want }
