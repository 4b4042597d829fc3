package sm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// furnished is a fabric that holds QoS tables from laneSettings, a multicast tree and an alias GUID.
type furnished struct {
	*rig
	group *audience
	host  *topology.Port // has the alias, and is a member of the group
	alias mad.GUID
}

func (r *rig) furnish() *furnished {
	r.t.Helper()
	f := &furnished{rig: r, host: r.hosts[9], group: r.gather(defaultBroadcast, r.hosts[1], r.hosts[9], r.hosts[14])}
	var err error
	f.alias, err = r.saClient(f.host).SetAlias(r.t.Context(), r.LID(f.host), 1, 0)
	require.NoError(r.t, err)
	r.settle()
	f.requireIntact()
	return f
}

func (f *furnished) requireIntact() {
	f.t.Helper()
	f.requireLanes(20, nil)
	f.group.requireDelivery()
	require.Equal(f.t, f.alias, f.GUIDs(f.host)[1])
}

// overwrite sets an attribute from another host, as a tool or another manager might.
func (f *furnished) overwrite(port *topology.Port, modifier uint32, attribute mad.Attribute) {
	f.t.Helper()
	client := smp.NewClient(f.Connect(f.t, f.hosts[2]))
	require.NoError(f.t, client.Set(f.t.Context(), smp.ToLID(f.LID(port)), modifier, attribute))
}

// vandalisms each spoil one kind of table in a way that raises no trap.
var vandalisms = map[string]func(*furnished){
	"a host's SL-to-VL map": func(f *furnished) { f.overwrite(f.host, 0, new(mad.SLToVLTable)) },
	"a switch's SL-to-VL maps": func(f *furnished) {
		f.overwrite(f.host.Peer, mad.SLToVLAllInputs|uint32(f.host.Peer.Number), new(mad.SLToVLTable))
	},
	"a host's arbitration": func(f *furnished) {
		f.overwrite(f.host, uint32(mad.VLArbitrationHigh)<<16, new(mad.VLArbitrationTable))
	},
	"a switch's arbitration": func(f *furnished) {
		f.overwrite(f.host.Peer, uint32(mad.VLArbitrationHigh)<<16|uint32(f.host.Peer.Number), new(mad.VLArbitrationTable))
	},
	"an alias GUID": func(f *furnished) {
		f.overwrite(f.host, 0, &mad.GUIDInfo{GUIDs: [mad.GUIDsPerBlock]mad.GUID{f.host.GUID}})
	},
	"a multicast entry that is cleared": func(f *furnished) {
		f.overwrite(f.host.Peer, mad.MulticastTableModifier(0, 0), new(mad.MulticastForwardingTable))
	},
	"a multicast entry that lets a stranger listen": func(f *furnished) {
		var table mad.MulticastForwardingTable
		for _, port := range append(f.MFT(f.host.Peer.Node, f.group.mlid), f.hosts[10].Peer.Number) {
			table.Masks[f.group.mlid-mad.MinMulticastLID] |= 1 << port
		}
		f.overwrite(f.host.Peer, mad.MulticastTableModifier(0, 0), &table)
	},
}

var auditedTables = []mad.AttributeID{mad.AttrSLToVLTable, mad.AttrVLArbitrationTable, mad.AttrGUIDInfo, mad.AttrMulticastForwardingTable}

func TestThePeriodicAuditCoversEveryKindOfTable(t *testing.T) {
	const fullInterval = 20 * time.Second
	for name, spoil := range vandalisms {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{QoS: laneSettings(20), Sweep: sm.SweepConfig{FullInterval: fullInterval}})
				f := r.furnish()
				spoil(f)
				time.Sleep(fullInterval + time.Second)
				f.requireIntact()

				r.ResetCounts()
				time.Sleep(fullInterval + time.Second)
				assert.Zero(t, r.Counts().From(m.port).Sets(), "a fabric that is right gets no Set")
			})
		})
	}
}

// furnishPair starts a master, furnishes the fabric, and then lets a standby read all of it.
func (r *rig) furnishPair() (f *furnished, master, standby *manager) {
	config := sm.Config{QoS: laneSettings(20), Store: &sm.MemoryStore{Shared: true}, Priority: 9}
	master, f = r.bringUp(config), r.furnish()
	config.Priority = 1
	standby = r.start(r.hosts[15], config)
	standby.await((*sm.Snapshot).Warm)
	r.settle()
	return f, master, standby
}

func TestAStandbyReadsEveryKindOfTable(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		f, master, standby := r.furnishPair()
		for _, attribute := range auditedTables {
			assert.NotZero(t, r.Counts().From(standby.port).Gets(attribute), attribute.Name(mad.ClassSMP))
		}
		assert.Zero(t, r.Counts().From(standby.port).Sets())

		master.crash()
		standby.await(upAsMaster)
		time.Sleep(10 * time.Second)
		assert.Zero(t, r.Counts().From(standby.port).Sets(auditedTables...))
		f.requireIntact()
	})
}

func TestASuccessorPutsRightWhatChangedSinceItLastLooked(t *testing.T) {
	for name, spoil := range vandalisms {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(_ *testing.T, r *rig) {
				f, master, standby := r.furnishPair()
				spoil(f)
				master.crash()
				standby.await(upAsMaster)
				time.Sleep(10 * time.Second)
				f.requireIntact()
			})
		})
	}
}
