package lft_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// loops reports whether a packet to some LID would circle.
func loops(tables *routing.Tables) bool {
	switches := slices.Collect(tables.Fabric().Switches())
	for lid := range tables.TopLID() + 1 {
		for _, node := range switches {
			for hops := 0; node.IsSwitch(); hops++ {
				exit := node.Port(tables.Port(node, lid))
				if exit == nil || exit.Peer == nil {
					break
				}
				if hops > len(switches) {
					return true
				}
				node = exit.Peer.Node
			}
		}
	}
	return false
}

func TestNoPacketLoopsWhileRoutesAreReplaced(t *testing.T) {
	for name, stuck := range map[string]int{"all switches answer": -1, "one refuses": 3} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { replaceRoutes(t, stuck) })
		})
	}
}

// replaceRoutes moves the root of up/down routes, which turns many of them round.
func replaceRoutes(t *testing.T, stuck int) {
	ctx := t.Context()
	design, err := topology.Generate(topology.Torus{Side: 5, Hosts: 1}, topology.GenerateOptions{})
	require.NoError(t, err)
	sim, err := fabrictest.Options{Unmanaged: true, Timing: fabrictest.SlowDevices()}.Start(ctx, design)
	require.NoError(t, err)
	defer sim.Close()
	client := smp.NewClient(sim.Conn())
	fabric, err := topology.Discover(ctx, client)
	require.NoError(t, err)
	require.NoError(t, bringup.Address(ctx, client, fabric, lids.Assign(fabric, lids.Options{}), nil))
	switches := slices.Collect(fabric.Switches())
	rootedAt := func(root int) *routing.Tables {
		routed, err := updn.Engine{Roots: []mad.GUID{switches[root].GUID()}}.Route(ctx, &routing.Request{Fabric: fabric})
		require.NoError(t, err)
		return routed.Tables()
	}
	before, after, held := rootedAt(0), rootedAt(24), routing.NewTables(fabric)
	require.NoError(t, lft.Fill(ctx, client, before, lft.Options{}))
	require.NoError(t, bringup.Activate(ctx, client, fabric, nil))
	for _, node := range switches {
		copy(held.Row(node), before.Row(node))
	}
	require.Greater(t, len(routing.WriteOrder(before.RowByGUID, after)), 1)

	sets := 0
	sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
		if r.Method != mad.MethodSet {
			return 0
		}
		if stuck >= 0 && r.Node.GUID() == switches[stuck].GUID() {
			return mad.StatusInvalidValue
		}
		sets++
		copy(held.RowByGUID(r.Node.GUID())[r.Modifier*mad.LIDsPerBlock:], r.Payload[:mad.LIDsPerBlock])
		assert.False(t, loops(held))
		return 0
	}})
	require.NoError(t, lft.Fill(ctx, client, after, lft.Options{}))
	require.Zero(t, sets, "Fill leaves the switches in use alone")
	err = lft.Write(ctx, client, after, lft.Options{})
	if stuck >= 0 {
		require.ErrorIs(t, err, mad.StatusInvalidValue)
		return
	}
	require.NoError(t, err)
	for _, node := range switches {
		table, err := lft.Read(ctx, client, node)
		require.NoError(t, err)
		assert.Equal(t, after.Row(node), table)
	}
}
