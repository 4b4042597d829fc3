package testfabric_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// modest is a fabric of old, small devices.
var modest = testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) {
	d.MTU, d.VLs, d.LinearFDBCap, d.MulticastFDBCap = mad.MTU2048, mad.VLs2, 128, 32
	d.EnhancedPort0, d.OptimizedSLToVL = false, false
}}

func TestAWrongPortInfoIsRefusedWhole(t *testing.T) {
	for problem, c := range map[string]struct {
		route smp.Route
		edit  func(*mad.PortInfo)
	}{
		"physical state":          {toNear, func(p *mad.PortInfo) { p.PhysState = mad.PhysLinkUp }},
		"LID 0 is not":            {toNear, func(p *mad.PortInfo) { p.LID = 0 }},
		"MasterSMLID 0":           {toNear, func(p *mad.PortInfo) { p.MasterSMLID = 0 }},
		"not aligned":             {toNear, func(p *mad.PortInfo) { p.LID, p.LMC = 6, 2 }},
		"cannot be set":           {toNear, func(p *mad.PortInfo) { p.State = mad.PortInit }},
		"cannot go from":          {toNear, func(p *mad.PortInfo) { p.State = mad.PortActive }},
		"NeighborMTU":             {toNear, func(p *mad.PortInfo) { p.NeighborMTU = mad.MTU4096 }},
		"OperationalVLs":          {toNear, func(p *mad.PortInfo) { p.OperationalVLs = mad.VLs8 }},
		"width":                   {toNear, func(p *mad.PortInfo) { p.LinkWidthEnabled = mad.Width12x }},
		"port 0 has no LMC":       {toLeaf, func(p *mad.PortInfo) { p.LID, p.LMC = 4, 1 }},
		"port 0 has no link":      {toLeaf, func(p *mad.PortInfo) { p.State = mad.PortArmed }},
		"support ClientReregiste": {toLeaf, func(p *mad.PortInfo) { p.ClientReregister = true }},
	} {
		simulate(t, modest, func(t *testing.T, r *rig) {
			_, _ = r.client.PortInfo(t.Context(), toLeaf, 2) // the manager has seen both ends
			err := r.editPort(c.route, 0, func(p *mad.PortInfo) {
				p.SubnetTimeout = 9
				c.edit(p)
			})
			require.ErrorIs(t, err, mad.StatusInvalidValue, problem)
			require.Len(t, r.Violations(), 1, problem)
			assert.Contains(t, r.Violations()[0].String(), problem)
			assert.Zero(t, r.PortInfo(r.Violations()[0].Port).SubnetTimeout, problem)
		})
	}
}

func TestASetBeyondATableIsRefused(t *testing.T) {
	for _, c := range []struct {
		modifier  uint32
		attribute mad.Attribute
	}{
		{0, &mad.SwitchInfo{LinearFDBTop: 128}},
		{0, &mad.SwitchInfo{MulticastFDBTop: mad.MinMulticastLID + 32}},
		{2, &mad.LinearForwardingTable{}},
		{0, &mad.LinearForwardingTable{Ports: [64]byte{5: 9}}},
		{mad.MulticastTableModifier(0, 1), &mad.MulticastForwardingTable{}},
		{mad.MulticastTableModifier(1, 0), &mad.MulticastForwardingTable{}},
		{mad.PKeyTableModifier(1, 1), &mad.PKeyTable{}},
		{mad.PKeyTableModifier(9, 0), &mad.PKeyTable{}},
		{1, &mad.GUIDInfo{}},
		{mad.SLToVLAllInputs | 1, &mad.SLToVLTable{}},
		{mad.VLArbitrationModifier(1, mad.VLArbitrationLowUpper), &mad.VLArbitrationTable{}},
	} {
		simulate(t, modest, func(t *testing.T, r *rig) {
			require.ErrorIs(t, r.set(toLeaf, c.modifier, c.attribute), mad.StatusInvalidValue, c)
			assert.Len(t, r.Violations(), 1, c)
		})
	}
}

func TestALinkComesUpStepByStep(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		move := func(route smp.Route, number mad.PortNumber, state mad.PortState) error {
			return r.editPort(route, number, func(p *mad.PortInfo) { p.State = state })
		}
		require.NoError(t, move(toNear, 1, mad.PortArmed))
		require.Error(t, move(toNear, 1, mad.PortArmed), "it is Armed already")
		require.Error(t, move(toNear, 1, mad.PortActive), "the far end is in Init")
		require.NoError(t, move(toLeaf, 2, mad.PortArmed))
		require.NoError(t, move(toNear, 1, mad.PortActive))
		assert.Empty(t, r.Violations(), "a retry and a race are not mistakes")

		require.NoError(t, r.editPort(toLeaf, 2, func(p *mad.PortInfo) { p.State, p.NeighborMTU = mad.PortActive, mad.MTU1024 }))
		assert.Len(t, r.Violations(), 1, "the ends disagree")
		require.NoError(t, move(toLeaf, 2, mad.PortDown))
		assert.Equal(t, mad.PortInit, r.PortInfo(r.near).State)

		require.NoError(t, r.client.DisablePort(t.Context(), toLeaf, 2))
		require.ErrorIs(t, r.ping(toNear), umad.ErrTimeout)
		require.NoError(t, r.client.EnablePort(t.Context(), toLeaf, 2))
		require.NoError(t, r.ping(toNear))
	})
}

func TestOnlyAOneClearsPortStateChange(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.set(toLeaf, 0, &mad.SwitchInfo{}))
		assert.True(t, r.SwitchInfo(r.leaf).PortStateChange)
		require.NoError(t, r.set(toLeaf, 0, &mad.SwitchInfo{PortStateChange: true}))
		assert.False(t, r.SwitchInfo(r.leaf).PortStateChange)
		r.Cut(r.near)
		assert.True(t, r.SwitchInfo(r.leaf).PortStateChange)
	})
}

func TestAnMKeyProtectsAPortUntilItsLeaseEnds(t *testing.T) {
	const key = mad.Key(0x5ec2e7)
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		read := func(protection uint8) (mad.Key, error) {
			require.NoError(t, r.editPort(toNear.WithKey(key), 1, func(p *mad.PortInfo) {
				p.MKey, p.MKeyProtectBits, p.MKeyLeasePeriod = key, protection, 60
			}))
			info, err := r.client.PortInfo(t.Context(), toNear, 1)
			return info.MKey, err
		}
		for protection, want := range []mad.Key{key, 0} {
			seen, err := read(uint8(protection))
			require.NoError(t, err)
			assert.Equal(t, want, seen)
			require.ErrorIs(t, r.set(toNear, 0, &mad.PKeyTable{}), umad.ErrTimeout)
		}
		_, err := read(2)
		require.ErrorIs(t, err, umad.ErrTimeout)
		assert.EqualValues(t, 3*umad.DefaultAttempts, r.PortInfo(r.near).MKeyViolations)
		time.Sleep(time.Minute)
		require.NoError(t, r.ping(toNear))
	})
}

func TestAForgetfulDeviceIgnoresWhatIbsimIgnores(t *testing.T) {
	forgetful := testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) { d.Forgetful = true }}
	simulate(t, forgetful, func(t *testing.T, r *rig) {
		require.NoError(t, r.editPort(toNear, 1, func(p *mad.PortInfo) { p.LID, p.MKey, p.NeighborMTU = 7, 1, mad.MTU256 }))
		info := r.PortInfo(r.near)
		assert.Equal(t, mad.LID(7), info.LID)
		assert.Zero(t, info.MKey)
		assert.Equal(t, mad.MTU4096, info.NeighborMTU)
	})
}
