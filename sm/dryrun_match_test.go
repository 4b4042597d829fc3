package sm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func TestADryRunListsJustWhatTheRealRunWrites(t *testing.T) {
	plain := func(*rig) sm.Config { return sm.Config{} }
	rich := func(r *rig) sm.Config {
		return sm.Config{QoS: laneSettings(20), Partitions: oneTenant(r.hosts[1], r.hosts[9]), Addresses: sm.AddressConfig{LMC: 1}}
	}
	for name, c := range map[string]struct {
		// before, if set, is the configuration under which the fabric ran, and change is what has happened to it since.
		before, now func(*rig) sm.Config
		change      func(*rig)
		host        int
	}{
		"a cold fabric":                          {now: plain},
		"a cold fabric, with QoS and partitions": {now: rich},
		"a takeover from another port":           {before: rich, now: rich, host: 7},
		"a cable is gone":                        {before: plain, now: plain, change: func(r *rig) { r.Cut(uplinksOf(r.hosts[4])[0]) }},
		"a host has rebooted":                    {before: rich, now: rich, change: func(r *rig) { r.Reboot(r.hosts[9].Node) }},
		"a leaf has rebooted":                    {before: rich, now: rich, change: func(r *rig) { r.Reboot(r.hosts[9].Peer.Node) }},
		"new QoS and new partitions": {before: rich, now: func(r *rig) sm.Config {
			config := rich(r)
			config.QoS, config.Partitions = laneSettings(30), oneTenant(r.hosts[1], r.hosts[12])
			return config
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				store := new(sm.MemoryStore)
				if c.before != nil {
					config := c.before(r)
					config.Store = store
					r.bringUp(config).stop()
				}
				if c.change != nil {
					c.change(r)
				}
				config := c.now(r)
				config.Store = store
				// Each Set adds 1 to its line if it is listed, and takes 1 away if it is sent.
				balance := map[string]int{}
				count := func(node *topology.Node, attribute mad.AttributeID, modifier uint32, n int) {
					line := fmt.Sprintf("%s %s %#x", node.Description, attribute.Name(mad.ClassSMP), modifier)
					balance[line] += n
					if balance[line] == 0 {
						delete(balance, line)
					}
				}

				r.ResetCounts()
				preview, err := sm.DryRun(t.Context(), r.Connect(t, r.hosts[c.host]), config)
				require.NoError(t, err)
				require.Zero(t, r.Counts().Sets())
				require.Empty(t, preview.Problems)
				require.NotEmpty(t, preview.Writes)
				for _, write := range preview.Writes {
					count(write.Port.Node, write.Attribute, write.Modifier, 1)
				}

				r.SetFirmware(testfabric.Firmware{Sees: func(q testfabric.Request) {
					if q.IsSMP() && q.IsSet() {
						count(q.Node, q.AttributeID, q.Modifier, -1)
					}
				}})
				r.start(r.hosts[c.host], config).await((*sm.Snapshot).Up)
				r.settle()
				r.SetFirmware(testfabric.Firmware{})
				assert.Empty(t, balance, "positive if only listed, negative if only sent")
			})
		})
	}
}
