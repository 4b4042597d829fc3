package testfabric_test

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func TestDeliverTellsWhyAPacketIsLost(t *testing.T) {
	for want, spoil := range map[error]func(r *rig){
		testfabric.ErrNoRoute:   func(r *rig) { _ = r.set(toLeaf, 0, &mad.SwitchInfo{LinearFDBTop: r.LID(r.far) - 1}) },
		testfabric.ErrLoop:      func(r *rig) { r.SetRoute(r.far.Peer.Node, r.LID(r.far), 5) },
		testfabric.ErrWrongPort: func(r *rig) { r.SetRoute(r.leaf, r.LID(r.far), 2) },
		testfabric.ErrLinkDown:  func(r *rig) { r.Cut(r.leaf.Port(5)) },
		testfabric.ErrNotActive: func(r *rig) { r.Degrade(r.leaf.Port(5), mad.Width1x, 0) },
		testfabric.ErrNoLane:    func(r *rig) { _ = r.set(toLeaf, mad.SLToVLModifier(1, 5), &mad.SLToVLTable{VLs: [16]mad.VL{15}}) },
		testfabric.ErrPartition: func(r *rig) { r.SetPKeys(r.far, 0x8001) },
	} {
		simulateUp(t, func(t *testing.T, r *rig) {
			require.NoError(t, r.CheckReachability())
			require.NoError(t, r.Deliver(r.local, r.far, mad.DefaultPKey))
			spoil(r)
			require.ErrorIs(t, r.Deliver(r.local, r.far, mad.DefaultPKey), want)
			if want != testfabric.ErrNoLane && want != testfabric.ErrPartition { //nolint:errorlint // these are the keys themselves
				require.ErrorIs(t, r.CheckReachability(), want)
			}
		})
	}
}

func TestPartitionsHoldOnlyWhereASwitchEnforcesThem(t *testing.T) {
	const tenant = mad.PKey(1)
	simulateUp(t, func(t *testing.T, r *rig) {
		r.SetPKeys(r.local, tenant)
		r.SetPKeys(r.near, tenant)
		r.SetPKeys(r.far, tenant.Full())
		assert.True(t, r.Reaches(r.local, r.far, tenant))
		assert.False(t, r.Reaches(r.local, r.near, tenant), "both are limited members")
		require.NoError(t, r.Forge(r.local, r.near, tenant.Full()))

		r.SetPKeys(r.local.Peer, tenant)
		require.NoError(t, r.editPort(toLeaf, 1, func(p *mad.PortInfo) { p.PartitionEnforcementInbound = true }))
		require.ErrorIs(t, r.Forge(r.local, r.near, tenant.Full()), testfabric.ErrPartition)
		assert.True(t, r.Reaches(r.local, r.far, tenant))
	})
}

func TestMulticastFollowsTheTablesAndShowsLoops(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		program := func(route smp.Route, ports ...int) {
			var table mad.MulticastForwardingTable
			for _, port := range ports {
				table.Masks[0] |= 1 << port
			}
			require.NoError(t, r.set(route, 0, &table))
		}
		send := func() map[*topology.Port]int { return r.Multicast(r.local, mad.MinMulticastLID, mad.DefaultPKey) }
		program(toLeaf, 1, 2, 5)
		program(smp.Directed(1, 5), 1, 4)
		program(smp.Directed(1, 5, 4), 4, 5)
		assert.Equal(t, map[*topology.Port]int{r.near: 1, r.far: 1}, send())

		program(toLeaf, 1, 2, 5, 6)
		program(smp.Directed(1, 6), 1, 4)
		program(smp.Directed(1, 5, 4), 4, 5, 6)
		assert.Greater(t, send()[r.far], 1)
		require.NoError(t, r.set(toLeaf, 0, &mad.SwitchInfo{MulticastFDBTop: mad.MaxUnicastLID}))
		assert.Empty(t, send())
	})
}

func TestSMPsGoByPathByLIDAndByBoth(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.ping(smp.ToLID(16)), umad.ErrTimeout, "there are no routes yet")
		require.ErrorIs(t, r.ping(smp.Directed(1, 2, 1)), umad.ErrTimeout, "a host forwards nothing")
		r.Configure(r.local)
		for _, route := range []smp.Route{smp.Directed(1, 5, 4, 4), smp.ToLID(r.LID(r.far)), smp.ToLID(r.LID(r.far.Peer)).Then(4)} {
			info, err := r.client.NodeInfo(t.Context(), route)
			require.NoError(t, err)
			assert.Equal(t, r.far.GUID, info.PortGUID, route)
		}
		r.SetRoute(r.far.Peer.Node, r.LID(r.local), mad.NoPort)
		require.ErrorIs(t, r.ping(smp.ToLID(r.LID(r.far))), umad.ErrTimeout, "the answer has no route")
	})
}

func TestALongMessageArrivesWholeUnlessRMPPIsOff(t *testing.T) {
	const rmppFlags = 26
	header := mad.NewHeader(mad.ClassSA, mad.MethodGetMulti, mad.AttrMultiPathRecord, 0)
	message := append(header.Append(nil), bytes.Repeat([]byte{1}, 5000)...)
	for noRMPP, want := range map[bool]int{false: len(message), true: mad.Size} {
		simulate(t, testfabric.Options{NoRMPP: noRMPP}, func(t *testing.T, r *rig) {
			r.Configure(r.local)
			r.SetPKeys(r.far, 0x8001, mad.DefaultPKey)
			arrived := r.listen(r.Connect(t, r.far), mad.ClassSA, mad.MethodGetMulti)
			to := umad.Address{LID: r.LID(r.far), QP: mad.QP1}
			require.NoError(t, r.conn.Send(to, message))
			got := <-arrived
			assert.Equal(t, message[16:want], got.Data[16:])
			assert.Equal(t, umad.Address{LID: r.LID(r.local), QP: mad.QP1, PKeyIndex: 1}, got.Addr)

			plain := bytes.Clone(message)
			plain[rmppFlags] = 0
			require.ErrorContains(t, r.conn.Send(to, plain), "need RMPP")
			r.SetPKeys(r.far, 0x8001)
			require.NoError(t, r.conn.Send(to, message))
			synctest.Wait()
			assert.Empty(t, arrived)
			assert.EqualValues(t, 1, r.PortInfo(r.far).PKeyViolations)
		})
	}
}

func TestAKernelGetsPacketsAsTheyAreOnTheWire(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		const hopPointer = 6
		wire, state := make(chan umad.Packet, 1), mad.PortState(0)
		kernel := r.AttachKernel(r.near, testfabric.Driver{
			Receive:     func(p umad.Packet) { wire <- p },
			PortChanged: func(info mad.PortInfo, _ []mad.PKey) { state = info.State },
		})
		go func() {
			p := <-wire
			assert.EqualValues(t, 2, p.Data[hopPointer])
			assert.Equal(t, testfabric.Answered, kernel.Process(p.Addr.LID, (*[mad.Size]byte)(p.Data)))
			assert.NoError(t, kernel.Transmit(&p))
		}()
		description, err := r.client.NodeDescription(t.Context(), toNear)
		require.NoError(t, err)
		assert.Equal(t, r.near.Node.Description, description)
		r.Cut(r.near)
		assert.Equal(t, mad.PortDown, state)
	})
}
