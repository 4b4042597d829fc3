package sm_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
)

// freezeWhileGranting freezes m as it begins to make all but the managers' hosts members.
func (r *rig) freezeWhileGranting(m *manager) (thaw func()) {
	writing := make(chan struct{}, 1)
	r.OnSet(func(testfabric.Packet) {
		select {
		case writing <- struct{}{}:
		default:
		}
	})
	go func() {
		_ = m.UpdatePartitions(r.t.Context(), only(r.hosts[1:len(r.hosts)-1]...))
	}()
	<-writing
	r.OnSet(nil)
	return m.freeze()
}

// underWay is how many Sets can still leave a master that was frozen: the one that it was sending.
const underWay = 1

type frozenCase struct{ shared, failBack, successorDies bool }

func TestFrozenMasterUndoesNothing(t *testing.T) {
	for name, c := range map[string]frozenCase{
		"shared store":                        {true, false, false},
		"shared store, fail-back":             {true, true, false},
		"shared store, the successor dies":    {true, false, true},
		"separate stores":                     {false, false, false},
		"separate stores, fail-back":          {false, true, false},
		"separate stores, the successor dies": {false, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, c.run)
		})
	}
}

func (c frozenCase) run(t *testing.T, r *rig) {
	config := sm.Config{Partitions: together()}
	if c.shared {
		config.Store = &sm.MemoryStore{Shared: true}
	}
	if !c.failBack {
		config.Election.MasterPriority = 15
	}
	first, second := r.startPair(config, config)
	thaw := r.freezeWhileGranting(first)
	second.await((*sm.Snapshot).Configured)
	require.NoError(t, second.UpdatePartitions(t.Context(), only(r.hosts[9], r.hosts[10])))
	r.Cut(r.trunks()[3])
	r.settle()
	want := r.state()
	if c.successorDies {
		second.crash()
	}

	var stale atomic.Int32
	r.OnSet(func(p testfabric.Packet) {
		if p.From == first.port && p.AttributeID == mad.AttrPKeyTable && (p.To.Node.IsSwitch() && !c.successorDies || slices.Contains(r.hosts[1:11], p.To)) {
			stale.Add(1)
		}
	})
	thaw()
	time.Sleep(5 * time.Second)
	if c.successorDies || c.failBack {
		r.requireMaster(first)
	} else {
		r.requireMaster(second)
		assert.LessOrEqual(t, int(stale.Load()), underWay)
	}
	r.requireHealthy()
	assert.Equal(t, want.LFTs, r.state().LFTs)
	if c.successorDies && !c.shared {
		// Nobody is left who knows which writes were stale.
		assert.True(t, first.Snapshot().Policy().Held())
		assert.LessOrEqual(t, int(stale.Load()), underWay)
		return
	}
	for i, host := range r.hosts {
		assert.Equal(t, i == 9 || i == 10, r.isMember(host), host)
	}
}

func TestStarvedMasterFinishes(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.start(r.hosts[0], sm.Config{Links: sm.LinkConfig{MaxVLs: mad.VLs2}}) // which restarts links
		m.await(inRole(mad.SMMaster))
		pauses := 0
		for ; !m.Snapshot().Up(); pauses++ {
			require.Less(t, pauses, 100)
			thaw := m.freeze()
			time.Sleep(250 * time.Millisecond)
			thaw()
			time.Sleep(10 * testfabric.SlowDevices().Service)
		}
		assert.Greater(t, pauses, 1, "the bring-up was not interrupted")
		r.requireHealthy()
	})
}

func TestHalvesMergeWithTheLeastChange(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		near, far := r.hosts[1], r.hosts[10]
		r.PowerOff(near.Node)
		r.PowerOff(far.Node)
		first, second := r.startPair(sm.Config{}, sm.Config{})
		heal := r.isolate(far.Peer.Node)
		second.await((*sm.Snapshot).Up)
		r.Reboot(near.Node)
		r.Reboot(far.Node)
		r.settle()
		require.Equal(t, r.LID(near), r.LID(far))
		large, small := r.gather(someGroup, r.hosts[2:5]...), r.gather(mad.GID{0xff, 0x12, 15: 2}, r.hosts[9], r.hosts[11])
		require.Equal(t, large.mlid, small.mlid)
		before, askedNear, askedFar := r.state().LIDs, r.Reregistrations(r.hosts[2]), r.Reregistrations(r.hosts[9])

		heal()
		second.await((*sm.Snapshot).Warm)
		r.settle()
		r.requireHealthy()
		r.requireMaster(first)
		assert.True(t, first.Snapshot().Up(), first.Snapshot().Problems())
		before[10] = r.LID(far)
		assert.Equal(t, before, r.state().LIDs)
		assert.NotEqual(t, r.LID(near), r.LID(far))
		assert.Equal(t, askedNear, r.Reregistrations(r.hosts[2]))
		assert.Greater(t, r.Reregistrations(r.hosts[9]), askedFar)
		small = r.gather(small.mgid, r.hosts[9], r.hosts[11])
		r.settle()
		large.requireDelivery()
		small.requireDelivery()
	})
}

func TestResumedMasterAcknowledgesNothing(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config, host := sm.Config{Election: sm.ElectionConfig{MasterPriority: 15}}, r.hosts[5]
		first, second := r.startPair(config, config)
		r.gather(someGroup, host)
		thaw := first.freeze()
		second.await((*sm.Snapshot).Up)
		time.AfterFunc(time.Millisecond, thaw)
		_, err := sa.Options{LID: r.LID(first.port), Attempts: 1}.NewClient(r.Connect(t, host)).Join(t.Context(), sa.JoinRequest{MGID: someGroup})
		assert.Error(t, err)
	})
}

func TestStarvedPairStopsFlapping(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second := r.startPair(sm.Config{}, sm.Config{})
		starve := func(rounds int) (roleChanges uint64) {
			before := first.Stats().RoleChanges
			for i := range rounds {
				thaw := []*manager{first, second}[i%2].freeze()
				time.Sleep(900 * time.Millisecond)
				thaw()
				time.Sleep(700 * time.Millisecond)
			}
			return first.Stats().RoleChanges - before
		}
		assert.NotZero(t, starve(12))
		assert.Zero(t, starve(8))
		assert.True(t, first.Snapshot().Up())
	})
}

func TestMasterThatCameAndWentIsNoticed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(_ *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		other := r.LID(r.hosts[7])
		for end := range r.design.EndPorts() {
			r.EditPortInfo(end, func(info *mad.PortInfo) { info.MasterSMLID = other })
		}
		time.Sleep(10 * time.Second)
		r.requireMaster(m)
	})
}

// Another master's Sets that are under way can get through a cable that is back for only a moment.
func TestStrayWritesThroughABriefLinkAreUndone(t *testing.T) {
	for name, stay := range map[string]time.Duration{"unseen": 0, "seen": time.Second} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				host := r.hosts[1]
				heal := r.isolate(host.Peer.Node)
				m := r.bringUp(sm.Config{Partitions: together(r.hosts[2])})
				heal()
				if stay > 0 {
					time.Sleep(stay)
				}
				r.EditPortInfo(host, func(info *mad.PortInfo) { info.MasterSMLID = 99 })
				r.SetPKeys(host, mad.DefaultPKey, sharedKey.Full())
				r.isolate(host.Peer.Node)
				time.Sleep(12 * time.Second)
				assert.Equal(t, r.LID(m.port), r.PortInfo(host).MasterSMLID)
				assert.False(t, r.isMember(host))
			})
		})
	}
}

func TestAFormerMasterRepeatsNoUnansweredSet(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Election: sm.ElectionConfig{MasterPriority: 15}}
		first, second := r.startPair(config, config)
		var lost atomic.Int32
		r.SetFilter(func(p testfabric.Packet) bool {
			isBlock := p.From == first.port && p.AttributeID == mad.AttrLinearForwardingTable && p.Method == mad.MethodSet
			return isBlock && lost.Add(1) > 0
		})
		r.Cut(r.trunks()[3])
		time.Sleep(moment)
		require.Positive(t, lost.Load())
		r.Cut(first.port)
		first.await(inRole(mad.SMDiscovering))
		second.await((*sm.Snapshot).Up)
		r.SetFilter(nil)
		r.OnSet(func(p testfabric.Packet) {
			assert.False(t, p.From == first.port && p.AttributeID != mad.AttrSMInfo, "%v at %v", p.AttributeID, p.To)
		})
		r.Restore(first.port)
		first.await((*sm.Snapshot).Warm)
		r.settle()
		r.OnSet(nil)
		r.requireHealthy()
	})
}
