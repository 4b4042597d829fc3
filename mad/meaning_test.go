package mad_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ibkit/ibkit/mad"
)

func TestReplies(t *testing.T) {
	for request, want := range map[mad.Method]string{
		mad.MethodGet: "GetResp", mad.MethodSet: "GetResp", mad.MethodTrap: "TrapRepress", mad.MethodReport: "ReportResp",
		mad.MethodGetTraceTable: "GetTableResp", mad.MethodDelete: "DeleteResp",
	} {
		assert.False(t, request.IsResponse())
		assert.True(t, request.Response().IsResponse())
		assert.Equal(t, want, request.Response().String())
	}
	directed := mad.NewHeader(mad.ClassSMPDirected, mad.MethodGet, mad.AttrNodeInfo, 0)
	assert.Equal(t, mad.StatusReturning, directed.Reply(mad.StatusOK).Status)
	assert.NoError(t, directed.Reply(mad.StatusOK).Err())
	assert.ErrorIs(t, directed.Reply(mad.StatusInvalidValue).Err(), mad.StatusInvalidValue)
	assert.EqualError(t, mad.StatusNoRecords|mad.StatusBusy, "status 0x0301 (busy, no records)")
	assert.EqualError(t, mad.Status(0x4000), "status 0x4000")
}

func TestAttributeNamesDependOnTheClass(t *testing.T) {
	for class, want := range map[mad.Class]string{mad.ClassSMPDirected: "SwitchInfo", mad.ClassSA: "PortInfoRecord", mad.ClassPerformance: "PortCounters"} {
		assert.Equal(t, want, mad.AttributeID(0x12).Name(class))
		assert.Equal(t, "ClassPortInfo", mad.AttrClassPortInfo.Name(class))
	}
}

func TestPKeysMatchUnlessBothAreLimited(t *testing.T) {
	for pair, want := range map[[2]mad.PKey]bool{{0x8005, 0x8005}: true, {5, 0x8005}: true, {5, 5}: false, {0x8005, 0x8006}: false, {0x8000, 0x8000}: false} {
		assert.Equal(t, want, pair[0].Matches(pair[1]), pair)
		assert.Equal(t, want, pair[1].Matches(pair[0]), pair)
	}
}

func TestUnits(t *testing.T) {
	for link, want := range map[[2]uint16]mad.Rate{
		{uint16(mad.Width1x), uint16(mad.SDR)}: mad.Rate2_5, {uint16(mad.Width4x), uint16(mad.FDR10)}: mad.Rate40,
		{uint16(mad.Width4x), uint16(mad.FDR)}: mad.Rate56, {uint16(mad.Width2x), uint16(mad.HDR)}: mad.Rate100,
		{uint16(mad.Width4x), uint16(mad.XDR)}: mad.Rate800, {uint16(mad.Width12x), uint16(mad.XDR)}: mad.Rate1200, {0, uint16(mad.XDR)}: 0,
	} {
		assert.Equal(t, want, mad.LinkRate(mad.Width(link[0]), mad.Speed(link[1])), link)
	}
	assert.Equal(t, mad.Width4x, (mad.Width1x | mad.Width2x | mad.Width4x).Best())
	assert.Equal(t, 1073741824*time.Nanosecond, mad.Lifetime(18).Duration())
	assert.Equal(t, mad.Lifetime(31).Duration(), mad.Lifetime(255).Duration())
	assert.Equal(t, "VL0-14", mad.VLs15.String())
	assert.Zero(t, mad.MTU(6).Bytes()+mad.Rate(63).Mbps()+mad.VLCount(0).Lanes())
}

func TestSpeedsCountOnlyWithTheirCapability(t *testing.T) {
	port := mad.PortInfo{LinkSpeedActive: 4, LinkSpeedExtActive: 4, LinkSpeedExt2Active: 1, LinkSpeedEnabled: 1, LinkSpeedExtEnabled: 6}
	var owner mad.PortInfo
	assert.Equal(t, mad.Speeds{Enabled: mad.SDR, Active: mad.QDR}, port.Speeds(&owner))
	owner.CapabilityMask, owner.CapabilityMask2 = mad.CapExtendedSpeeds, mad.Cap2ExtendedSpeeds2
	assert.Equal(t, mad.Speeds{Enabled: mad.SDR | mad.EDR | mad.HDR, Active: mad.HDR}, port.Speeds(&owner))
	owner.CapabilityMask |= mad.CapCapabilityMask2
	assert.Equal(t, mad.XDR, port.Speeds(&owner).Active)

	port.LinkSpeedExtEnabled = 30
	assert.Equal(t, mad.SDR, port.Speeds(&owner).Enabled, "30 turns the extended speeds off")
}

func TestNoticesNameTheirSubject(t *testing.T) {
	link := mad.NewLinkStateNotice(7)
	assert.Equal(t, mad.LID(7), link.LID())
	changes := mad.LocalChanges{LID: 9, CapabilityMask: mad.CapIsSM, Other: true, SMPriorityChanged: true}
	local := mad.NewLocalChangesNotice(mad.NodeCA, changes)
	assert.Equal(t, mad.LID(9), local.LID())
	assert.Equal(t, changes, local.LocalChanges())
	gid := mad.NewGID(mad.DefaultSubnetPrefix, 5)
	joined := mad.NewGIDNotice(mad.TrapGIDInService, 1, gid)
	assert.Equal(t, gid, joined.GID())
	assert.Zero(t, joined.LID())
}
