package mcast_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func TestWriteRemovesEverywhereBeforeItAdds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := fabrictest.Options{Unmanaged: true, Timing: fabrictest.SlowDevices()}.New(t, "ft2-16")
		client := smp.NewClient(sim.Conn())
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err)
		everywhere := func(mask uint16) (blocks []mcast.Block) {
			for node := range fabric.Switches() {
				blocks = append(blocks, mcast.Block{Switch: node.GUID(), Block: 1, Table: mad.MulticastForwardingTable{Masks: [32]uint16{mask}}})
			}
			return blocks
		}
		require.NoError(t, mcast.Write(t.Context(), client, fabric, everywhere(0b0110)))
		var written []uint16
		sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
			var table mad.MulticastForwardingTable
			if r.Method == mad.MethodSet && table.Decode(r.Payload) == nil {
				written = append(written, table.Masks[0])
			}
			return 0
		}})
		for range 2 {
			require.NoError(t, mcast.Write(t.Context(), client, fabric, everywhere(0b1100)))
		}
		switches := len(everywhere(0))
		assert.Equal(t, slices.Concat(slices.Repeat([]uint16{0b0100}, switches), slices.Repeat([]uint16{0b1100}, switches)), written)
	})
}
