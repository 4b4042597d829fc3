package sm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

func TestARevocationThatAFailedPortCutShortIsNotConfirmedAndIsFinishedLater(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		stays, leaves := r.hosts[1], r.hosts[5]
		config := sm.Config{Partitions: oneTenant(stays, leaves), Store: new(sm.MemoryStore)}
		m := r.bringUp(config)
		r.SetFilter(func(p testfabric.Packet) bool {
			if p.AttributeID == mad.AttrPKeyTable {
				go m.process.Crash()
			}
			return p.AttributeID == mad.AttrPKeyTable
		})
		require.Error(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays))))
		<-m.done
		require.ErrorIs(t, m.err, umad.ErrClosed)
		require.NoError(t, r.Deliver(leaves, stays, tenantKey), "no port has given its key up")

		r.SetFilter(nil)
		r.bringUp(config)
		assert.Error(t, r.Deliver(leaves, stays, tenantKey))
	})
}
