package sm_test

import (
	"context"
	"slices"
	"sync/atomic"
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

const tenantA, tenantB mad.PKey = 0x21, 0x22

// tenants gives the hosts 1 to 4 to one tenant, and the others but the first to another.
func (c *gpuCloud) tenants() sm.Batch {
	tenant := func(key mad.PKey, hosts []string) sm.PartitionEdit {
		return sm.PartitionEdit{Key: key, Settings: &partition.Partition{Exclusive: true}, Add: sm.Selection{Hosts: hosts}, Membership: partition.Full}
	}
	return sm.Batch{Edits: []sm.PartitionEdit{tenant(tenantA, c.names(1, 5)), tenant(tenantB, c.names(5, 8))}}
}

func (c *gpuCloud) move(from, to int) sm.Batch {
	hosts := sm.Selection{Hosts: c.names(from, to)}
	return sm.Batch{Edits: []sm.PartitionEdit{{Key: tenantB, Add: hosts, Membership: partition.Full}, {Key: tenantA, Remove: hosts}}}
}

// holders counts the adapters of some hosts that hold a key.
func (c *gpuCloud) holders(from, to int, key mad.PKey) (count int) {
	for _, host := range c.machines[from:to] {
		for _, adapter := range host.Adapters {
			if slices.Contains(c.PKeys(adapter.Port(1)), key.Full()) {
				count++
			}
		}
	}
	return count
}

// watchTenants fails the test if a host is ever in both. It calls onKeys at each Set of P_Keys.
func (c *gpuCloud) watchTenants(onKeys func()) {
	c.OnSet(func(p testfabric.Packet) {
		if p.AttributeID != mad.AttrPKeyTable {
			return
		}
		for host := range c.machines {
			assert.False(c.t, c.holders(host, host+1, tenantA) > 0 && c.holders(host, host+1, tenantB) > 0, "host %d is in both tenants", host)
		}
		onKeys()
	})
}

func TestAMoveIsWholeOrNothingWheneverTheMasterDies(t *testing.T) {
	outcomes := map[int]bool{}
	for _, delay := range []time.Duration{0, commitTime - time.Millisecond, commitTime + time.Microsecond, commitTime + time.Millisecond, commitTime + 3*time.Millisecond, commitTime + 8*time.Millisecond, commitTime + moment} {
		simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
			store := &meteredStore{MemoryStore: sm.MemoryStore{Shared: true}}
			first, second := c.startPair([2]sm.Store{store, store})
			require.NoError(t, first.ApplyBatch(t.Context(), c.tenants()))
			c.SetFirmware(testfabric.Firmware{Takes: func(r testfabric.Request) time.Duration {
				if r.Node.GUID() == c.port(2, 3).Node.GUID() {
					return 5 * time.Millisecond
				}
				return 0
			}})
			c.watchTenants(func() {})
			time.Sleep(4 * commitTime) // or the move may wait for a commit that is under way
			time.AfterFunc(delay, first.process.Crash)
			err := first.ApplyBatch(sm.WithActor(t.Context(), "alice"), c.move(2, 5))
			second.await((*sm.Snapshot).Up)
			moved := c.holders(2, 5, tenantB)
			assert.Contains(t, []int{0, 12}, moved, delay)
			assert.Equal(t, 12-moved, c.holders(2, 5, tenantA))
			assert.False(t, err == nil && moved == 0)
			outcomes[moved] = true

			require.NoError(t, second.ApplyBatch(sm.WithActor(t.Context(), "alice"), c.move(2, 5)))
			moves := slices.DeleteFunc(second.History(sm.HistoryQuery{}).Events, func(e sm.Event) bool { return e.Actors == nil })
			require.Len(t, moves, 1, delay)
			assert.Equal(t, c.names(2, 5), moves[0].Hosts)
		})
	}
	assert.Len(t, outcomes, 2)
}

func TestAHostWhoseAdapterKeepsItsKeyDoesNotHoldOthersBack(t *testing.T) {
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		m := c.bringUp(sm.Config{})
		require.NoError(t, m.ApplyBatch(t.Context(), c.tenants()))
		stubborn := c.port(2, 3)
		var refusing atomic.Bool
		refusing.Store(true)
		c.SetFirmware(testfabric.Firmware{Refuses: func(r testfabric.Request) mad.Status {
			concerned := r.Node.GUID() == stubborn.Node.GUID() || r.Node.GUID() == stubborn.Peer.Node.GUID() && r.AttributeID == mad.AttrPortInfo
			if refusing.Load() && concerned && r.Method == mad.MethodSet {
				return mad.StatusInvalidValue
			}
			return 0
		}})
		c.excuse = func(testfabric.Violation) bool { return true }
		c.watchTenants(func() {})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var degraded *sm.DegradedError
		require.ErrorAs(t, m.ApplyBatch(ctx, c.move(2, 4)), &degraded)
		assert.Equal(t, []int{0, 4}, []int{c.holders(2, 3, tenantB), c.holders(3, 4, tenantB)})
		refusing.Store(false)
		time.Sleep(time.Minute)
		m.await((*sm.Snapshot).Up)
		assert.Equal(t, 8, c.holders(2, 4, tenantB))
	})
}

func TestBatchesAreTriedAndRefused(t *testing.T) {
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		m, ctx := c.bringUp(sm.Config{}), t.Context()
		require.NoError(t, m.ApplyBatch(ctx, c.tenants()))
		revision, one := m.Snapshot().Policy().Revision(), sm.Selection{Ports: []mad.GUID{c.port(2, 0).GUID}}
		create := sm.PartitionEdit{Key: 0x30, Settings: &partition.Partition{}, Add: one, Index0: true}
		for _, refused := range []struct {
			edits []sm.PartitionEdit
			cause error
		}{
			{c.move(2, 3).Edits[:1], partition.ErrExclusive},
			{[]sm.PartitionEdit{{Key: tenantA, Remove: one}, {Key: tenantB, Add: one}}, partition.ErrExclusive},
			{[]sm.PartitionEdit{create, {Key: tenantA, Add: one, Index0: true}}, partition.ErrIndex0},
			{[]sm.PartitionEdit{create, {Key: 0x31, Add: one}}, partition.ErrNotFound},
			{[]sm.PartitionEdit{create, {Key: tenantA, Remove: sm.Selection{Hosts: []string{"nobody"}}}}, sm.ErrUnknown},
			{[]sm.PartitionEdit{{Key: tenantA, Remove: sm.Selection{Ports: []mad.GUID{c.port(2, 0).Node.GUID()}}}}, sm.ErrInvalidBatch},
			{[]sm.PartitionEdit{{Key: tenantA, Delete: true}}, sm.ErrInvalidBatch},
			{[]sm.PartitionEdit{{Key: mad.DefaultPKey, Remove: one}}, sm.ErrInvalidBatch},
		} {
			_, err := m.TryBatch(ctx, sm.Batch{Edits: refused.edits})
			assert.ErrorIs(t, err, refused.cause)
			assert.ErrorIs(t, m.ApplyBatch(ctx, sm.Batch{Edits: refused.edits}), refused.cause)
		}
		move := c.move(2, 4)
		proposal, err := m.TryBatch(ctx, move)
		require.NoError(t, err)
		assert.Len(t, proposal.Admitted, 8)
		assert.Len(t, proposal.CutOff, 8)
		assert.Equal(t, revision, m.Snapshot().Policy().Revision())

		other := c.move(2, 5)
		move.Expect, other.Expect = proposal.ID, proposal.ID
		assert.ErrorIs(t, m.ApplyBatch(ctx, other), sm.ErrProposalOutdated)
		require.NoError(t, m.ApplyBatch(ctx, move))
		require.NoError(t, m.ApplyBatch(ctx, move))
		assert.Equal(t, 8, c.holders(2, 4, tenantB))
	})
}

func TestWhatHasGoneIsRemembered(t *testing.T) {
	eachKindOfPair(t, func(t *testing.T, c *gpuCloud, stores [2]sm.Store) {
		first, second := c.startPair(stores)
		require.NoError(t, first.ApplyBatch(t.Context(), c.tenants()))
		dead, disabled, died := c.port(2, 1), c.port(2, 2), time.Now()
		first.during(func() { c.PowerOff(dead.Node) })
		require.NoError(t, first.DisablePort(t.Context(), disabled.Node.GUID(), 1, ""))
		time.Sleep(3 * time.Second)
		first.crash()
		second.await((*sm.Snapshot).Up)

		host, err := second.Inventory().Host(c.machines[2].Name)
		require.NoError(t, err)
		var links []sm.LinkState
		for _, adapter := range host.Adapters {
			links = append(links, adapter.Ports[0].Link)
		}
		assert.Equal(t, []sm.LinkState{sm.LinkUp, sm.LinkDown, sm.LinkDisabled, sm.LinkUp}, links)
		node, err := second.Inventory().Node(dead.GUID)
		require.NoError(t, err)
		assert.WithinDuration(t, died, node.LastSeen, time.Second)
		assert.Equal(t, []any{dead.Peer.Node.GUID(), dead.Peer.Number, tenantA}, []any{node.Ports[0].Peer.Node, node.Ports[0].Peer.Number, node.Ports[0].Partitions[0].Key})
		assert.Equal(t, c.names(2, 3), second.Inventory().Hosts(sm.Filter{Condition: sm.ConditionDegraded}))
		assert.Equal(t, c.names(5, 8), second.Inventory().Hosts(sm.Filter{Partition: tenantB}))

		// This one goes while no manager runs.
		time.Sleep(3 * time.Second)
		second.stop()
		c.PowerOff(c.port(2, 3).Node)
		third := c.start(c.port(0, 1), sm.Config{Store: stores[1]})
		third.await((*sm.Snapshot).Up)
		assert.Len(t, third.Inventory().Nodes(sm.Filter{Condition: sm.ConditionAbsent}), 3)
		require.NoError(t, third.ApplyBatch(t.Context(), c.move(2, 3)))
		third.during(func() { c.Reboot(dead.Node) })
		assert.Equal(t, 2, c.holders(2, 3, tenantB), "an adapter that was dead has moved with its host")

		require.NoError(t, third.ForgetNode(t.Context(), c.port(2, 3).GUID))
		time.Sleep(3 * time.Second)
		_, err = third.Inventory().Node(c.port(2, 3).GUID)
		assert.ErrorIs(t, err, sm.ErrUnknown)
	})
}

func TestATenantGainsNothingByRenamingItsAdapters(t *testing.T) {
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		m := c.bringUp(sm.Config{})
		rename := func(host int, name string, rails ...int) {
			m.Inventory()
			for _, rail := range rails {
				c.Rename(c.port(host, rail).Node, name+string(rune('0'+rail)))
			}
			require.NoError(t, m.Sweep(t.Context()))
		}
		ports := func(name string) (int, error) {
			guids, err := m.Inventory().Ports(name)
			return len(guids), err
		}
		whole := func(name string) {
			t.Helper()
			count, err := ports(name)
			assert.NoError(t, err)
			assert.Equal(t, 4, count)
		}
		doubted := func(host int) {
			t.Helper()
			_, err := ports(c.machines[host].Name)
			assert.ErrorIs(t, err, sm.ErrHostInDoubt)
		}
		rename(1, "MT4129 ConnectX7 Mellanox Technologies ", 0, 1)
		whole(c.machines[1].Name)
		rename(2, "fresh mlx5_", 0)
		doubted(2)
		rename(2, "fresh mlx5_", 1, 2, 3)
		whole("fresh")
		rename(3, c.machines[4].Name+" mlx5_1", 0, 1, 2, 3)
		doubted(4)

		names := topology.NameMap{}
		for _, host := range c.machines {
			for _, adapter := range host.Adapters {
				names[adapter.GUID()] = adapter.Description
			}
		}
		require.NoError(t, m.Reload(t.Context(), sm.Config{Names: names}))
		whole(c.machines[3].Name)
		whole(c.machines[4].Name)
	})
}
