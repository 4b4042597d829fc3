package sm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// unprotected is for a manager that crashes with no Store, and whose successor is not to wait for a lease.
var unprotected = sm.KeyConfig{Unprotected: true}

// smallSwitchTables gives each switch port room for eight P_Keys, and each host room for 32.
var smallSwitchTables = testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) {
	d.PartitionCap, d.EnforcementCap = min(d.PartitionCap, 32), 8
}}

// serverOfMany returns a policy in which hosts[5] shares each of some partitions with one of hosts[6:12].
func (r *rig) serverOfMany(partitions int, membership partition.Membership) *partition.Policy {
	policy := &partition.Policy{}
	for _, key := range keyRange(partitions) {
		policy.Partitions = append(policy.Partitions, partition.Partition{Key: key, Members: []partition.Member{
			{GUID: r.hosts[5].GUID, Membership: membership}, {GUID: r.clientIn(key).GUID, Membership: partition.Full},
		}})
	}
	return policy
}

func (r *rig) clientIn(key mad.PKey) *topology.Port { return r.hosts[6+key%6] }

// servedPartitions counts the partitions in which hosts[5] and its client reach each other.
func (r *rig) servedPartitions(partitions int) (served int) {
	for _, key := range keyRange(partitions) {
		if r.Reaches(r.hosts[5], r.clientIn(key), key) && r.Reaches(r.clientIn(key), r.hosts[5], key) {
			served++
		}
	}
	return served
}

func (r *rig) isEnforced(host *topology.Port) bool {
	info := r.PortInfo(host.Peer)
	return info.PartitionEnforcementInbound && info.PartitionEnforcementOutbound
}

// runUnenforced leaves the fabric running without enforcement, which is how OpenSM leaves a port that overflows.
func (r *rig) runUnenforced(policy *partition.Policy) {
	m := r.start(r.hosts[0], sm.Config{Keys: unprotected, Partitions: policy, Isolation: sm.IsolationConfig{Enforcement: sm.EnforceOff}})
	m.await((*sm.Snapshot).Configured)
	r.settle()
	m.crash()
}

func TestATakeoverCutsNoPartitionOfAHostThatOverflowsItsSwitchPort(t *testing.T) {
	simulate(t, "ft2-16", smallSwitchTables, func(t *testing.T, r *rig) {
		policy := r.serverOfMany(12, partition.Full)
		r.runUnenforced(policy)
		r.OnSet(func(testfabric.Packet) { assert.Equal(t, 12, r.servedPartitions(12)) })
		m := r.start(r.hosts[0], sm.Config{Partitions: policy})
		m.await(suffers(sm.ErrCapacity))
		time.Sleep(time.Minute)
		r.OnSet(nil)
		assert.Equal(t, 12, r.servedPartitions(12))
		for _, host := range r.hosts {
			assert.Equal(t, host != r.hosts[5], r.isEnforced(host), host)
		}
		require.Len(t, m.Snapshot().Warnings(), 1)
		assert.ErrorIs(t, m.Snapshot().Warnings()[0], sm.ErrNoEnforcement)

		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(r.serverOfMany(7, partition.Full))))
		r.settle()
		assert.True(t, r.isEnforced(r.hosts[5]), "now all its keys fit")
		assert.Equal(t, 7, r.servedPartitions(12))
		assert.True(t, m.Snapshot().Up())
		assert.Len(t, m.Snapshot().Warnings(), len(m.Snapshot().Policy().Warnings()))
	})
}

func TestAnOverflowNeverOpensAPort(t *testing.T) {
	const stolen mad.PKey = 12
	for name, overflow := range map[string]func(*rig, *partition.Policy) *manager{
		"at a cold start": func(r *rig, policy *partition.Policy) *manager {
			return r.start(r.hosts[0], sm.Config{Partitions: policy})
		},
		"by a change of policy": func(r *rig, policy *partition.Policy) *manager {
			m := r.bringUp(sm.Config{Partitions: r.serverOfMany(2, partition.Full)})
			require.ErrorIs(r.t, m.UpdatePartitions(r.t.Context(), replaceWith(policy)), sm.ErrCapacity)
			return m
		},
		"at a takeover of a port that enforces": func(r *rig, policy *partition.Policy) *manager {
			first := r.start(r.hosts[0], sm.Config{Keys: unprotected, Partitions: policy})
			first.await((*sm.Snapshot).Configured)
			first.crash()
			return r.start(r.hosts[1], sm.Config{Partitions: policy})
		},
		"at a takeover that requires enforcement": func(r *rig, policy *partition.Policy) *manager {
			r.runUnenforced(policy)
			return r.start(r.hosts[0], sm.Config{Partitions: policy, Isolation: sm.IsolationConfig{RequireEnforcement: true}})
		},
		"on a link that comes up anew": func(r *rig, policy *partition.Policy) *manager {
			r.runUnenforced(policy)
			r.Cut(r.hosts[5])
			r.Restore(r.hosts[5])
			return r.start(r.hosts[0], sm.Config{Partitions: policy})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-16", smallSwitchTables, func(t *testing.T, r *rig) {
				policy := r.serverOfMany(int(stolen), partition.Full)
				require.NoError(t, policy.RemoveMember(stolen, r.hosts[5].GUID))
				overflow(r, policy).await(suffers(sm.ErrCapacity))
				time.Sleep(time.Minute)
				assert.True(t, r.isEnforced(r.hosts[5]))
				assert.ErrorIs(t, r.Forge(r.hosts[5], r.clientIn(stolen), stolen.Full()), testfabric.ErrPartition)
				assert.Equal(t, 7, r.servedPartitions(int(stolen)), "those that fit")
			})
		})
	}
}

func TestASwitchPortNeedsNoRoomForTheLimitedTwinOfAFullKey(t *testing.T) {
	simulate(t, "ft2-16", smallSwitchTables, func(t *testing.T, r *rig) {
		m := r.start(r.hosts[0], sm.Config{Partitions: r.serverOfMany(7, partition.Both), Isolation: sm.IsolationConfig{AllowBoth: true}})
		require.Empty(t, m.await((*sm.Snapshot).Configured).Problems())
		assert.Subset(t, r.PKeys(r.hosts[5]), []mad.PKey{7, mad.PKey(7).Full()})
		assert.True(t, r.isEnforced(r.hosts[5]))
		assert.Equal(t, 7, r.servedPartitions(7))
		r.settle()
		r.ResetCounts()
		require.NoError(t, m.Sweep(t.Context()))
		assert.Zero(t, r.Counts().Sets())
	})
}
