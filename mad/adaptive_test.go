package mad_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ibkit/ibkit/mad"
)

// No outside program decodes these attributes, so the bytes are written out from the vendor's open headers.
func TestVendorLayoutsPutFieldsWhereTheHeadersDo(t *testing.T) {
	var capabilities mad.MellanoxCapabilities
	capabilities.Add(mad.MellanoxCapAdaptiveRouting, mad.MellanoxCapOutOfOrder, 64)
	for _, c := range []struct {
		attribute mad.Attribute
		bytes     map[int]byte
	}{
		{&capabilities, map[int]byte{0: 0x40, 3: 0x02, 11: 0x01}},
		{&mad.AdaptiveRoutingInfo{PerSLEnabled: true, Enabled: true, Subgroups: 3}, map[int]byte{0: 0x10, 2: 0x03, 3: 0x01}},
		{&mad.AdaptiveRoutingInfo{PerTransportCapable: true, Recovery: true, NoFallback: true}, map[int]byte{0: 0x21, 3: 0x10}},
		{&mad.AdaptiveRoutingInfo{GroupTop: 0xabc, GroupCap: 0xdef, RecoveryCapable: true}, map[int]byte{3: 0x08, 5: 0xab, 6: 0xcd, 7: 0xef}},
		{
			&mad.AdaptiveRoutingInfo{SLs: 0x0102, StaticTransports: mad.TransportUD | mad.TransportUC, HashFeatures: 0x80, HashedSLs: 1},
			map[int]byte{8: 1, 9: 2, 15: 0x05, 22: 0x80, 27: 1},
		},
		{&mad.AdaptiveGroupTable{Sets: [2]mad.PortSet{mad.NewPortSet(1, 8), mad.NewPortSet(255)}}, map[int]byte{30: 0x01, 31: 0x02, 32: 0x80}},
		{
			&mad.AdaptiveForwardingTable{Routes: [16]mad.AdaptiveRoute{1: {Mode: mad.AdaptiveStatic, Table: 1, Port: 7, Group: 0x0203}}},
			map[int]byte{4: 0x81, 5: 7, 6: 2, 7: 3},
		},
		{&mad.MellanoxPortInfo{AdaptiveTimeoutSLs: 1, OutOfOrderSLs: 0x0203}, map[int]byte{53: 1, 54: 2, 55: 3}},
		{&mad.VirtualizationInfo{Capacity: 8, Top: 3, Enabled: true, StateChanged: true, Revision: 1}, map[int]byte{1: 8, 3: 3, 4: 0xa0, 6: 1}},
		{&mad.VPortInfo{State: mad.PortActive, LIDRequired: true, LID: 5, LIDFrom: 6, GUID: 7}, map[int]byte{0: 0x44, 9: 5, 11: 6, 19: 7}},
		{&mad.VNodeInfo{PartitionCap: 128, LocalPort: 1, NumPorts: 2, NodeGUID: 3}, map[int]byte{1: 128, 2: 1, 3: 2, 11: 3}},
		{&mad.VPortStateTable{States: [128]mad.PortState{2: mad.PortActive, 3: mad.PortInit}}, map[int]byte{1: 0x42}},
		{new(mad.NewVirtualNotice(mad.TrapVPortStateChanged, 0, 9)), map[int]byte{0: 4, 2: 0x02, 3: 0xc9, 7: 9, 13: 9, 62: 0x04, 63: 0x7a}},
	} {
		got := map[int]byte{}
		for at, b := range c.attribute.Append(nil) {
			if b != 0 {
				got[at] = b
			}
		}
		assert.Equal(t, c.bytes, got, "%T", c.attribute)
	}
}

func TestVirtualTrapsAreTakenInBothForms(t *testing.T) {
	notice := mad.NewVirtualNotice(mad.TrapVPortLocalChanges, 0x101b, 9)
	assert.Equal(t, mad.TrapVPortLocalChanges, notice.VirtualTrap())
	notice.Producer++
	assert.Zero(t, notice.VirtualTrap(), "another vendor's")
	assert.Equal(t, mad.TrapVPortStateChanged, (&mad.Notice{Generic: true, Trap: 1146}).VirtualTrap())
	assert.Zero(t, new(mad.NewLinkStateNotice(9)).VirtualTrap())
}
