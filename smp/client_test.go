package smp_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// lab is a working fabric, seen from a host that has a neighbour on its leaf.
type lab struct {
	*testfabric.Fabric
	conn                *umad.Conn
	client              *smp.Client
	local, neighbour    *topology.Port
	toLeaf, toNeighbour smp.Route
}

func newLab(t testing.TB, options testfabric.Options) *lab {
	design, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	require.NoError(t, err)
	l := &lab{Fabric: testfabric.New(design, options), local: design.Local, neighbour: design.Nodes()[1].Port(1)}
	l.Configure(l.local)
	l.conn = l.Connect(t, l.local)
	l.client = smp.NewClient(l.conn)
	l.toLeaf, l.toNeighbour = smp.Directed(1), smp.Directed(1, l.neighbour.Peer.Number)
	return l
}

// inLab runs a test in simulated time.
func inLab(t *testing.T, test func(*testing.T, *lab)) {
	synctest.Test(t, func(t *testing.T) { test(t, newLab(t, testfabric.Options{})) })
}

func TestEachKindOfRouteArrives(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leaf := l.local.Peer.EndPort()
		for route, want := range map[smp.Route]*topology.Port{
			{}: l.local, l.toLeaf: leaf, l.toNeighbour: l.neighbour, smp.ToLID(l.LID(l.neighbour)): l.neighbour,
			smp.ToLID(l.LID(leaf)).Then(l.neighbour.Peer.Number): l.neighbour,
		} {
			info, err := l.client.NodeInfo(t.Context(), route)
			require.NoError(t, err)
			assert.Equal(t, want.GUID, info.PortGUID, route)
			name, err := l.client.NodeDescription(t.Context(), route)
			require.NoError(t, err)
			assert.Equal(t, want.Node.Description, name)
		}
	})
	assert.Equal(t, smp.Directed(1, 5), smp.Directed(1).WithKey(7).Then(5), "the next node has a key of its own")
	assert.Equal(t, "LID 3 then path 0,5", smp.ToLID(3).Then(5).WithKey(7).String())
}

func TestErrorsNameTheAttributeTheRouteAndTheCause(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		ctx := t.Context()
		_, err := l.client.PortInfo(ctx, l.toLeaf, 99)
		require.ErrorIs(t, err, mad.StatusInvalidValue)
		assert.EqualError(t, err, "Get PortInfo (modifier 0x63) at path 0,1: status 0x001c (invalid value in attribute or modifier)")
		failure, _ := errors.AsType[*smp.Error](err)
		assert.Equal(t, l.toLeaf, failure.Route)

		_, err = l.client.NodeInfo(ctx, smp.ToLID(999))
		require.ErrorIs(t, err, umad.ErrTimeout)
		assert.EqualError(t, err, "Get NodeInfo at LID 999: no response to 4 attempts of 200ms")

		l.Tamper(l.neighbour.Node, func(p testfabric.Packet) { p.Data[17] = byte(mad.AttrPortInfo) })
		_, err = l.client.NodeInfo(ctx, l.toNeighbour)
		assert.ErrorContains(t, err, "the answer holds PortInfo")

		sent := l.conn.Sent()
		_, err = l.client.NodeInfo(ctx, smp.ToLID(0))
		assert.ErrorContains(t, err, "LID 0 is no address")
		_, err = l.client.NodeInfo(ctx, smp.Directed(make([]mad.PortNumber, 64)...))
		assert.ErrorContains(t, err, "at most 63 hops")
		assert.ErrorContains(t, l.client.Set(ctx, l.toLeaf, 0, &mad.Raw{ID: 0xff00, Data: make([]byte, 65)}), "holds 64 bytes, not 65")
		assert.Equal(t, sent, l.conn.Sent())
	})
}

func TestSetReturnsWhatTheDeviceHolds(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		info, err := l.client.PortInfo(t.Context(), l.toNeighbour, 0)
		require.NoError(t, err)
		info = info.Unchanged()
		info.MasterSMSL = 3
		info, err = l.client.SetPortInfo(t.Context(), l.toNeighbour, 1, info)
		require.NoError(t, err)
		assert.Equal(t, mad.PortActive, info.State)
		assert.Equal(t, mad.SL(3), l.PortInfo(l.neighbour).MasterSMSL)

		settings, err := l.client.SwitchInfo(t.Context(), l.toLeaf)
		require.NoError(t, err)
		settings.LifeTimeValue, settings.LinearFDBCap = 17, 1
		settings, err = l.client.SetSwitchInfo(t.Context(), l.toLeaf, settings)
		require.NoError(t, err)
		assert.Equal(t, l.SwitchInfo(l.local.Peer.Node), settings)
		assert.Equal(t, mad.Lifetime(17), settings.LifeTimeValue)
		assert.Empty(t, l.Violations())
	})
}

func TestTablesAreJoinedFromTheirBlocks(t *testing.T) {
	l := newLab(t, testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) { d.ArbitrationCap = 40 }})
	want := append(slices.Repeat([]mad.PKey{0x8001}, 33), 0xffff)
	l.SetPKeys(l.neighbour, want...)
	keys, err := l.client.PKeys(t.Context(), l.toNeighbour, 0, len(want))
	require.NoError(t, err)
	assert.Equal(t, want, keys)
	_, err = l.client.PKeys(t.Context(), l.toNeighbour, 0, 1000)
	require.ErrorIs(t, err, mad.StatusInvalidValue)

	guids, err := l.client.GUIDs(t.Context(), l.toNeighbour, 9)
	require.NoError(t, err)
	assert.Equal(t, []mad.GUID{0: l.neighbour.GUID, 8: 0}, guids)

	upper := mad.VLArbitrationTable{Entries: [32]mad.VLWeight{7: {VL: 3, Weight: 9}}}
	require.NoError(t, l.client.Set(t.Context(), l.toLeaf, mad.VLArbitrationModifier(2, mad.VLArbitrationHighUpper), &upper))
	weights, err := l.client.VLArbitration(t.Context(), l.toLeaf, 2, mad.VLArbitrationHigh, 40)
	require.NoError(t, err)
	assert.Equal(t, upper.Entries[:8], weights[32:])
}

func TestMKeysAreTriedInTurn(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.EditPortInfo(l.neighbour, func(p *mad.PortInfo) { p.MKey, p.MKeyProtectBits = 0xbeef, 2 })
		sends := func(client *smp.Client, route smp.Route) (uint64, error) {
			before := l.conn.Sent()
			_, err := client.NodeInfo(t.Context(), route)
			return l.conn.Sent() - before, err
		}
		client := smp.Options{MKeys: []mad.Key{1, 2, 0xbeef}}.NewClient(l.conn)
		for _, want := range []uint64{3, 1} {
			count, err := sends(client, l.toNeighbour)
			require.NoError(t, err)
			assert.Equal(t, want, count)
		}
		count, err := sends(l.client, l.toNeighbour.WithKey(0xbeef))
		require.NoError(t, err)
		assert.EqualValues(t, 1, count)

		count, err = sends(smp.Options{MKeys: []mad.Key{1, 0xdead}, Attempts: 2}.NewClient(l.conn), l.toNeighbour.WithKey(0xdead))
		require.ErrorIs(t, err, umad.ErrTimeout)
		assert.EqualValues(t, 4, count)
		assert.NotContains(t, err.Error(), "dead")
	})
}

func TestEachStopsEarly(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		var calls atomic.Int32
		require.NoError(t, l.client.Each(t.Context(), 0, func(int) { calls.Add(1) }))
		assert.Zero(t, calls.Load())
		ctx, cancel := context.WithCancel(t.Context())
		assert.ErrorIs(t, l.client.Each(ctx, 1000, func(int) { calls.Add(1); cancel() }), context.Canceled)
		assert.ErrorIs(t, l.client.Each(t.Context(), 1000, func(int) { calls.Add(1); _ = l.conn.Close() }), umad.ErrClosed)
		assert.Less(t, calls.Load(), int32(100))
	})
}

func TestBeforeSendVetoesRetriesToo(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		lapsed, lease := errors.New("the lease has lapsed"), time.Now().Add(300*time.Millisecond)
		client := smp.Options{Window: 1, BeforeSend: func(context.Context) error {
			if time.Now().After(lease) {
				return lapsed
			}
			return nil
		}}.NewClient(l.conn)
		for range 2 {
			_, err := client.NodeInfo(t.Context(), smp.ToLID(999))
			assert.ErrorIs(t, err, lapsed)
		}
		assert.EqualValues(t, 2, l.conn.Sent())
	})
}
