package sm_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/topology"
)

// exclusively is filed with sharedKey made exclusive, and with tenantA and tenantB as empty exclusive partitions.
func (r *rig) exclusively(hosts ...int) sm.Config {
	config := r.filed(hosts...)
	config.Partitions.Partitions[0].Exclusive = true
	config.Partitions.Partitions = append(config.Partitions.Partitions,
		partition.Partition{Key: tenantA, Exclusive: true}, partition.Partition{Key: tenantB, Exclusive: true})
	return config
}

func moveTo(key mad.PKey, host *topology.Port) func(*partition.Policy) error {
	return func(p *partition.Policy) error { return errors.Join(expel(host)(p), p.AddMember(key, asFull(host))) }
}

func TestAHostThatTwoMastersGiveToDifferentTenantsIsInNeither(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second := r.startPair(r.exclusively(1, 2, 3), r.exclusively(1, 2, 3))
		heal := r.isolate(second.port.Peer.Node)
		second.await((*sm.Snapshot).Up)
		r.settle()
		for m, moves := range map[*manager]map[int]mad.PKey{first: {1: tenantA, 2: tenantA}, second: {1: tenantB, 2: tenantA, 3: tenantB}} {
			for host, key := range moves {
				require.NoError(t, m.UpdatePartitions(t.Context(), moveTo(key, r.hosts[host])))
			}
		}
		r.OnSet(func(testfabric.Packet) { assert.NotContains(t, r.PKeys(r.hosts[1]), tenantB.Full()) })
		heal()
		second.await((*sm.Snapshot).Warm)
		r.settle()
		for host, keys := range map[int][]mad.PKey{1: nil, 2: {tenantA.Full()}, 3: {tenantB.Full()}} {
			assert.ElementsMatch(t, append(keys, mad.DefaultPKey), isolation.Valid(r.PKeys(r.hosts[host])), host)
		}
	})
}

func TestARestartRefusesTheFileThatAReloadRefuses(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config, host := r.exclusively(1), r.hosts[2]
		m := r.bringUp(config)
		require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error { return p.AddMember(tenantA, asFull(host)) }))
		config.Partitions = r.exclusively(1, 2, 3).Partitions
		require.ErrorIs(t, m.Reload(t.Context(), config), partition.ErrExclusive)
		m.stop()

		m = r.bringUp(config)
		assert.Equal(t, []int{1}, r.members())
		assert.True(t, m.warnsOf(partition.ErrExclusive))

		require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error { return p.RemoveMember(tenantA, host.GUID) }))
		r.settle()
		assert.Equal(t, []int{1, 2, 3}, r.members())
		assert.False(t, m.warnsOf(sm.ErrFileDiffers))
	})
}
