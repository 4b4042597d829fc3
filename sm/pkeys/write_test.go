package pkeys_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/pkeys"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func TestNoKeyIsAddedWhileAnotherPortKeepsARevokedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const red mad.PKey = 0x8010
		sim := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
		client := smp.NewClient(sim.Conn())
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err)
		leaves, _ := fabric.Find("node00002")
		joins, _ := fabric.Find("node00009")
		giveTo := func(host *topology.Port) error {
			policy := partition.Policy{Partitions: []partition.Partition{{Key: red, Members: []partition.Member{{GUID: host.GUID, Membership: partition.Full}}}}}
			plan, err := policy.Plan(fabric, partition.Options{})
			require.NoError(t, err)
			return pkeys.Write(t.Context(), client, fabric, plan)
		}
		holders := func() (found []*topology.Port) {
			for _, port := range []*topology.Port{leaves, leaves.Peer, joins, joins.Peer} {
				table, err := pkeys.Read(t.Context(), client, port)
				require.NoError(t, err)
				if slices.Contains(table, red) {
					found = append(found, port)
				}
			}
			return found
		}
		require.NoError(t, bringup.Address(t.Context(), client, fabric, lids.Assign(fabric, lids.Options{}), nil))
		require.NoError(t, giveTo(leaves))
		require.NoError(t, bringup.Activate(t.Context(), client, fabric, nil))

		sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
			if r.Method == mad.MethodSet && r.Node.GUID() == leaves.Node.GUID() {
				return mad.StatusInvalidValue
			}
			return 0
		}})
		require.ErrorIs(t, giveTo(joins), mad.StatusInvalidValue)
		assert.True(t, slices.Equal([]*topology.Port{leaves}, holders()), "its switch port has lost the key, and nobody has gained it")

		sim.SetFirmware(fabrictest.Firmware{})
		require.NoError(t, giveTo(joins))
		assert.True(t, slices.Equal([]*topology.Port{joins, joins.Peer}, holders()))
	})
}

func TestStepsReachTheTargetBlockByBlock(t *testing.T) {
	table, target := make(pkeys.Table, 70), make(pkeys.Table, 70)
	table[1] = 0x8000 // this is an empty entry too
	target[40], target[69] = 0x8010, 0x20
	var blocks []int
	for step, due := table.NextStep(target); due; step, due = step.After.NextStep(target) {
		blocks = append(blocks, step.Block)
		require.NoError(t, step.Check(step.Request()))
		require.Error(t, step.Check(new(mad.PKeyTable)))
	}
	assert.Equal(t, []int{1, 2}, blocks)
}
