package sm_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// multicastTopIn returns the MulticastFDBTop that a request sets, and whether it is a Set of SwitchInfo.
func multicastTopIn(q testfabric.Request) (mad.LID, bool) {
	var info mad.SwitchInfo
	if !q.IsSMP() || !q.IsSet() || q.AttributeID != mad.AttrSwitchInfo || info.Decode(q.Payload) != nil {
		return 0, false
	}
	return info.MulticastFDBTop, true
}

// gatherBlocksOfGroups makes enough groups across the fabric to reach the second block of the multicast tables.
func (r *rig) gatherBlocksOfGroups() (groups []*audience) {
	for n := range mad.MLIDsPerBlock + 2 {
		groups = append(groups, r.gather(mad.GID{0xff, 0x12, 15: byte(n)}, r.hosts[1], r.hosts[4+n%8]))
		time.Sleep(50 * time.Millisecond)
	}
	return groups
}

func TestMulticastTopIsRaisedBeforeTheBlocksBelowIt(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		var early atomic.Int32
		tops := map[*topology.Node]mad.LID{}
		r.SetFirmware(testfabric.Firmware{Refuses: func(q testfabric.Request) mad.Status {
			if top, ok := multicastTopIn(q); ok {
				tops[q.Node] = top
			}
			first, top := mad.MinMulticastLID+mad.LID(q.Modifier&0x1ff)*mad.MLIDsPerBlock, tops[q.Node]
			if q.IsSMP() && q.AttributeID == mad.AttrMulticastForwardingTable && top != 0 && first > top {
				early.Add(1)
				return mad.StatusInvalidValue
			}
			return mad.StatusOK
		}})
		m := r.bringUp(sm.Config{})
		for _, g := range r.gatherBlocksOfGroups() {
			g.requireDelivery()
		}
		assert.Zero(t, early.Load(), "blocks above the top were asked for")
		assert.True(t, m.Snapshot().Up())
	})
}

func TestASwitchThatRefusesMulticastTopForwardsAllGroups(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		var refusals atomic.Int32
		r.SetFirmware(testfabric.Firmware{Refuses: func(q testfabric.Request) mad.Status {
			if top, _ := multicastTopIn(q); top != 0 {
				refusals.Add(1)
				return mad.StatusInvalidValue
			}
			return mad.StatusOK
		}})
		m := r.start(r.hosts[0], sm.Config{})
		require.Empty(t, m.await((*sm.Snapshot).Configured).Problems())
		for _, g := range r.gatherBlocksOfGroups() {
			g.requireDelivery()
		}
		require.NoError(t, m.Sweep(t.Context()))
		assert.EqualValues(t, 6, refusals.Load(), "each switch is asked once")
	})
}
