package sm_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// siteKeys are what an operator gives to all managers of a subnet.
var siteKeys = sm.KeyConfig{SM: new(mad.Key(0x5a17)), SA: new(mad.Key(0x5a18)), M: 0x5a19, Protection: 1}

// filed returns the configuration of a manager with a Store of its own, whose file puts some hosts into sharedKey.
func (r *rig) filed(hosts ...int) sm.Config {
	var members []*topology.Port
	for _, i := range hosts {
		members = append(members, r.hosts[i])
	}
	return sm.Config{Partitions: together(members...), Store: newDisk(false), Keys: siteKeys}
}

// members returns the numbers of the hosts that hold sharedKey.
func (r *rig) members() (hosts []int) {
	for i, host := range r.hosts {
		if r.isMember(host) {
			hosts = append(hosts, i)
		}
	}
	return hosts
}

func (r *rig) cutPower(managers ...*manager) {
	for _, m := range managers {
		m.crash()
	}
	for _, node := range r.design.Nodes() {
		r.Reboot(node)
	}
}

func (m *manager) warnsOf(cause error) bool {
	return slices.ContainsFunc(m.Snapshot().Warnings(), func(p sm.Problem) bool { return errors.Is(p, cause) })
}

func asFull(host *topology.Port) partition.Member {
	return partition.Member{GUID: host.GUID, Membership: partition.Full}
}

func TestEditsLieOnTopOfTheFile(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		ctx, config := t.Context(), r.filed(1, 2, 3)
		m := r.bringUp(config)
		require.NoError(t, m.UpdatePartitions(sm.WithActor(ctx, "ada"), expel(r.hosts[1])))
		require.NoError(t, m.UpdatePartitions(ctx, admit(r.hosts[4])))
		config.Partitions = r.filed(1, 2, 5).Partitions
		require.NoError(t, m.Reload(ctx, config))
		assert.Equal(t, []int{2, 4, 5}, r.members())

		policy := m.Snapshot().Policy()
		assert.Equal(t, sm.PartitionOrigin{
			InFile: true, Written: []partition.Member{asFull(r.hosts[4])}, Dropped: []partition.Member{{GUID: r.hosts[1].GUID}},
		}, policy.Origin(sharedKey))
		require.Len(t, policy.Warnings(), 1)
		assert.ErrorContains(t, policy.Warnings()[0], "the file grants "+r.hosts[1].GUID.String())

		events := m.events(sm.EventPartitions)
		require.Len(t, events, 3)
		assert.Equal(t, []string{"ada"}, events[0].Policy.Actors)
		assert.Equal(t, &sm.PolicyChange{Cause: sm.CauseFile, Revision: policy.Revision(), Partitions: []sm.PartitionChange{
			{Key: sharedKey, Written: []string{asFull(r.hosts[5]).String()}, Dropped: []string{asFull(r.hosts[3]).String()}},
		}}, events[2].Policy)

		proposal, err := m.Propose(ctx, sm.DropEdits(sharedKey))
		require.NoError(t, err)
		assert.Equal(t, []sm.Access{{Partition: sharedKey, Member: asFull(r.hosts[1])}}, proposal.Admitted)
		require.NoError(t, m.Accept(ctx, sm.DropEdits(sharedKey), proposal.ID))
		assert.Equal(t, []int{1, 2, 5}, r.members())
	})
}

func TestATrialChangesNothing(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(r.filed(1, 2))
		proposal, err := m.TryPartitions(t.Context(), only(r.hosts[2], r.hosts[3]))
		require.NoError(t, err)
		assert.Equal(t, []sm.Access{{Partition: sharedKey, Member: asFull(r.hosts[3])}}, proposal.Admitted)
		assert.Equal(t, []sm.Access{{Partition: sharedKey, Member: asFull(r.hosts[1])}}, proposal.CutOff)
		r.settle()
		assert.Equal(t, []int{1, 2}, r.members())
	})
}

func TestAnOldFileUndoesNothing(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		newer, older := r.filed(1, 2, 3), r.filed(1, 2, 3)
		first, second := r.startPair(newer, older)
		newer.Priority, newer.Partitions = 9, r.filed(2, 3).Partitions
		require.NoError(t, first.Reload(t.Context(), newer))
		assert.True(t, second.warnsOf(sm.ErrFileDiffers))
		r.forbidKey(r.hosts[1])
		first.stop()
		second.await((*sm.Snapshot).Up)
		require.NoError(t, second.Reload(t.Context(), older))

		older.Partitions = r.filed(1, 2, 3, 4).Partitions
		assert.ErrorIs(t, second.Reload(t.Context(), older), sm.ErrFileDiffers, "it was not made from the file in force")
		for _, hosts := range [][]int{{2, 3}, {2, 3, 4}} {
			older.Partitions = r.filed(hosts...).Partitions
			require.NoError(t, second.Reload(t.Context(), older))
			assert.Equal(t, hosts, r.members())
		}
		assert.False(t, second.warnsOf(sm.ErrFileDiffers))
	})
}

func TestARevocationWaitsForTheSetOfAnAdmission(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, host := r.bringUp(r.filed(1)), r.hosts[5]
		var admitting sync.WaitGroup
		defer admitting.Wait()
		admitting.Go(func() { assert.NoError(t, m.UpdatePartitions(t.Context(), admit(host))) })
		time.Sleep(testfabric.SlowDevices().Service / 2)
		require.NoError(t, m.UpdatePartitions(t.Context(), expel(host)))
		r.forbidKey(host)
		r.settle()
	})
}

func TestAnAdmissionWaitsForTheSetOfARevocation(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, host := r.bringUp(r.filed(1, 5)), r.hosts[5]
		var revoking sync.WaitGroup
		defer revoking.Wait()
		revoking.Go(func() { assert.NoError(t, m.UpdatePartitions(t.Context(), expel(host))) })
		time.Sleep(testfabric.SlowDevices().Service / 2)
		require.NoError(t, m.UpdatePartitions(t.Context(), admit(host)))
		r.OnSet(func(testfabric.Packet) { assert.True(t, r.isMember(host)) })
		r.settle()
	})
}

func TestANewMemberKeepsItsRegistrationsThroughATakeover(t *testing.T) {
	simulateSmall(t, testfabric.Options{NoRMPP: true}, func(t *testing.T, r *rig) {
		first, second := r.startPair(r.filed(1), r.filed(1))
		require.NoError(t, first.UpdatePartitions(t.Context(), admit(r.hosts[5])))
		_, err := r.saClient(r.hosts[5]).Join(t.Context(), sa.JoinRequest{MGID: someGroup, Create: &sa.GroupSettings{QKey: 1, PKey: sharedKey.Full()}})
		require.NoError(t, err)
		want, _ := first.Groups()
		first.crash()
		second.await((*sm.Snapshot).Up)
		got, _ := second.Groups()
		assert.Equal(t, want, got)
	})
}

func TestAWarmStandbyHasTheState(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := r.filed(1, 2)
		config.Priority = 9
		for key := range mad.PKey(1000) {
			config.Partitions.Partitions = append(config.Partitions.Partitions, partition.Partition{Key: 0x100 + key, Name: "t" + rand.Text()})
		}
		first := r.bringUp(config)
		second := r.start(r.hosts[11], sm.Config{Keys: siteKeys})
		second.await((*sm.Snapshot).Warm)
		first.crash()
		assert.True(t, second.await((*sm.Snapshot).Configured).Up())
	})
}

func TestADeadStandbyDelaysOneEditBriefly(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second := r.startPair(r.filed(1, 2, 3), r.filed(1, 2, 3))
		r.PowerOff(r.hosts[1].Node)
		r.settle()
		r.SetFilter(isCopying)
		for i, limit := range []time.Duration{time.Second + moment, 125*time.Millisecond + moment} { // the last lease is one beat younger
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			require.NoError(t, first.UpdatePartitions(ctx, []func(*partition.Policy) error{expel(r.hosts[1]), func(p *partition.Policy) error {
				return p.Add(partition.Partition{Key: 0x20})
			}}[i]))
		}
		first.crash()
		assert.True(t, second.await((*sm.Snapshot).Configured).Policy().Held())
		r.forbidKey(r.hosts[1])
		r.Reboot(r.hosts[1].Node)
		r.Reboot(r.hosts[2].Node)
		r.settle()
		assert.Equal(t, []int{2, 3}, r.members())

		for _, config := range []sm.Config{r.filed(2, 3), r.filed(1, 2, 3)} {
			assert.ErrorIs(t, second.Reload(t.Context(), config), sm.ErrPolicyUnconfirmed)
			assert.Equal(t, []int{2, 3}, r.members(), "a file does not overrule the edits of the master that is awaited")
		}
	})
}

// Release 5f940d6 wrote the directory. Its file put the hosts 1 and 2 into red. Through its API, 1 was revoked, and blue made of 3 and 4.
func TestStateOfTheFirstRelease(t *testing.T) {
	const red, blue mad.PKey = sharedKey, 0x11
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/release-1/state")))
	file, err := partition.ReadFile("testdata/release-1/partitions.conf")
	require.NoError(t, err)
	store, err := sm.OpenDirStore(dir)
	require.NoError(t, err)
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Partitions: file, Store: store}
		r.bringUp(config).stop()
		assert.Equal(t, []int{2}, r.members())
		assert.True(t, r.Reaches(r.hosts[3], r.hosts[4], blue))

		config.Partitions = file.Clone()
		require.NoError(t, config.Partitions.AddMember(red, asFull(r.hosts[5])))
		r.bringUp(config)
		assert.Equal(t, []int{2, 5}, r.members())
		assert.True(t, r.Reaches(r.hosts[3], r.hosts[4], blue))
	})
}

func TestOfTwoReloadsThatOverlapTheLaterCounts(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		store := ownStore()
		narrow, wide := r.tenants(store), r.tenants(store)
		wide.Partitions = together(r.hosts[1], r.hosts[2], r.hosts[3])
		m := r.bringUp(narrow)
		store.delay.Store(int64(100 * time.Millisecond))
		first := make(chan error)
		go func() { first <- m.Reload(t.Context(), wide) }()
		time.Sleep(time.Millisecond)
		require.NoError(t, m.Reload(t.Context(), narrow))
		require.NoError(t, <-first)
		r.settle()
		assert.NotContains(t, r.PKeys(r.hosts[3]), sharedKey.Full())
	})
}
