package sm_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

func TestAHoldLastsUntilAnOperatorEndsIt(t *testing.T) {
	for name, c := range map[string]struct {
		remedy  sm.Remedy
		members []int
	}{"adopt": {sm.AdoptPorts(), []int{2, 4}}, "apply": {sm.ApplyPolicy(), []int{1, 2}}} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				ctx, config := t.Context(), r.filed(1, 2, 3)
				m, disk := r.bringUp(config), config.Store.(*disk)
				disk.backUp()
				require.NoError(t, m.UpdatePartitions(ctx, only(r.hosts[2:5]...)))
				m.stop()
				disk.restore()
				m = r.start(r.hosts[0], config)
				assert.ErrorIs(t, m.UpdatePartitions(ctx, admit(r.hosts[5])), sm.ErrPolicyUnconfirmed)
				assert.ErrorIs(t, m.Reload(ctx, config), sm.ErrPolicyUnconfirmed)
				assert.ErrorAs(t, m.UpdatePartitions(ctx, expel(r.hosts[3])), new(*sm.DegradedError))
				m.crash()
				m = r.start(r.hosts[0], config)
				proposal, err := m.Propose(ctx, c.remedy)
				require.NoError(t, err)
				assert.ErrorIs(t, m.Accept(ctx, c.remedy, "other"), sm.ErrProposalOutdated)
				assert.Equal(t, []int{2, 4}, r.members())

				require.NoError(t, m.Accept(ctx, c.remedy, proposal.ID))
				assert.Equal(t, c.members, r.members())
				assert.Equal(t, name == "adopt", len(proposal.Admitted)+len(proposal.CutOff) == 0)
				m.stop()
				r.bringUp(config)
			})
		})
	}
}

func TestARunningMasterWritesARestoredStoreBack(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := r.filed(1, 2)
		m, disk := r.bringUp(config), config.Store.(*disk)
		disk.backUp()
		require.NoError(t, m.UpdatePartitions(t.Context(), only(r.hosts[2:4]...)))
		for _, damage := range []func(){disk.restore, disk.empty} {
			damage()
			time.Sleep(7 * time.Second)
			assert.Equal(t, m.Snapshot().Partitions(), disk.policy().Policy())
		}
	})
}

func TestAManagerThatBootsFirstWaitsForTheOther(t *testing.T) {
	for name, c := range map[string]struct{ wasMaster, returns bool }{
		"the standby, and the master follows": {false, true},
		"the standby alone":                   {false, false},
		"the master, and its successor later": {true, true},
		"the master alone":                    {true, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				configs := map[*manager]sm.Config{}
				a, b := r.filed(1, 2, 3), r.filed(1, 2, 3)
				other, early := r.startPair(a, b)
				configs[other], configs[early] = a, b
				if c.wasMaster {
					other, early = early, other
				}
				early.crash()
				other.await((*sm.Snapshot).Up)
				require.NoError(t, other.UpdatePartitions(t.Context(), expel(r.hosts[1])))
				r.cutPower(other)
				m := r.start(early.port, configs[early])
				time.Sleep(10 * time.Minute)
				assert.Empty(t, r.members())
				assert.True(t, m.Snapshot().Policy().Held())
				assert.NoError(t, r.Deliver(r.hosts[5], early.port, mad.DefaultPKey))

				switch {
				case c.returns:
					r.forbidKey(r.hosts[1])
					r.start(other.port, configs[other])
					r.settle()
					assert.Equal(t, []int{2, 3}, r.members())
				default:
					proposal, err := m.Propose(t.Context(), sm.ApplyPolicy())
					require.NoError(t, err)
					require.NoError(t, m.Accept(t.Context(), sm.ApplyPolicy(), proposal.ID))
					assert.Equal(t, []int{1, 2, 3}, r.members())

					r.cutPower(m)
					m = r.start(early.port, configs[early])
					r.settle()
					assert.Equal(t, []int{1, 2, 3}, r.members(), "a manager that was given up is not waited for again")

					late := r.start(other.port, configs[other])
					r.settle()
					assert.Equal(t, []int{2, 3}, r.members())
					r.cutPower(m, late)
					r.start(early.port, configs[early])
					r.settle()
					assert.Empty(t, r.members(), "unless it has been back since")
				}
			})
		})
	}
}

func TestAManagerThatCannotReadItsStoreEndsNoWait(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		a, b, store := r.filed(1, 2, 3), r.filed(1, 2, 3), &flakyStore{Store: newDisk(false)}
		b.Store = store
		first, second := r.startPair(a, b)
		first.crash()
		second.await((*sm.Snapshot).Up)
		require.NoError(t, second.UpdatePartitions(t.Context(), expel(r.hosts[1])))
		r.cutPower(second)
		r.forbidKey(r.hosts[1])
		store.down.Store(true)
		r.start(first.port, a).await((*sm.Snapshot).Configured)
		r.start(second.port, b)
		time.Sleep(time.Minute)
		assert.Empty(t, r.members())

		store.down.Store(false)
		time.Sleep(10 * time.Second)
		assert.Equal(t, []int{2, 3}, r.members())
	})
}

func TestKeysThatAHoldWithheldAreNoEvidence(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config, store := r.filed(1, 2), &flakyStore{Store: newDisk(true)}
		config.Store = store
		r.cutPower(r.bringUp(config))
		store.down.Store(true)
		r.start(r.hosts[0], config).await(suffers(sm.ErrPolicyUnconfirmed))
		config.Priority = 9
		better := r.start(r.hosts[11], config)
		better.await((*sm.Snapshot).Configured)
		store.down.Store(false)
		r.settle()
		assert.Equal(t, []int{1, 2}, r.members())
	})
}

func TestAHostThatRebootsWhileItIsReadIsNoEvidence(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config, host := r.filed(1, 2, 5), r.hosts[5]
		config.Isolation.Enforcement = sm.EnforceOff // or the switch port shows what the host was given
		r.bringUp(config).crash()
		r.SetFaults(testfabric.Faults{LoseTraps: true})
		asked := make(chan struct{}, 1)
		r.SetFilter(func(p testfabric.Packet) bool {
			lost := p.To == host && p.AttributeID == mad.AttrPKeyTable
			if lost {
				asked <- struct{}{}
			}
			return lost
		})
		m := r.start(r.hosts[0], config)
		<-asked
		r.SetFilter(nil)
		time.Sleep(100 * time.Millisecond) // until the cables on the way have been checked
		r.Reboot(host.Node)
		time.Sleep(time.Minute)
		assert.False(t, m.Snapshot().Policy().Held())
		assert.Equal(t, []int{1, 2, 5}, r.members())
	})
}

func TestAMasterOnARestoredStoreWaitsForItsStandby(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		a, b := r.filed(1, 2, 3), r.filed(1, 2, 3)
		first, second := r.startPair(a, b)
		a.Store.(*disk).backUp()
		r.PowerOff(r.hosts[1].Node)
		r.settle()
		require.NoError(t, first.UpdatePartitions(t.Context(), expel(r.hosts[1])))
		second.crash()
		first.crash()
		a.Store.(*disk).restore()

		m := r.bringUp(a)
		r.forbidKey(r.hosts[1])
		r.Reboot(r.hosts[1].Node)
		r.Reboot(r.hosts[2].Node)
		r.settle()
		assert.Equal(t, []int{2, 3}, r.members())

		r.start(second.port, b)
		r.settle()
		assert.False(t, m.Snapshot().Policy().Held())
		assert.False(t, lists(m.Snapshot().Partitions(), sharedKey, r.hosts[1]))
	})
}

func TestARestartDoesNotWaitForAStandbyThatHadGoneBefore(t *testing.T) {
	for name, leave := range map[string]func(*rig, *manager){
		"stopped just before": func(_ *rig, standby *manager) { standby.stop() },
		"killed":              func(r *rig, standby *manager) { standby.crash(); r.settle() },
		"hung":                func(_ *rig, standby *manager) { standby.freeze(); time.Sleep(5 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				config := r.filed(1, 2)
				first, second := r.startPair(config, r.filed(1, 2))
				r.PowerOff(r.hosts[1].Node)
				leave(r, second)
				first.stop()
				m := r.bringUp(config)
				r.Reboot(r.hosts[1].Node)
				r.settle()
				require.NoError(t, m.UpdatePartitions(t.Context(), admit(r.hosts[3])))
				assert.Equal(t, []int{1, 2, 3}, r.members())
			})
		})
	}
}

func TestAPowerCutErasesNoEvidence(t *testing.T) {
	for name, c := range map[string]struct{ restored, otherFirst bool }{
		"the other copy is old too":            {true, false},
		"that old copy is the first to return": {true, true},
		"the other copy explains the ports":    {false, false},
		"that copy is the first to return":     {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				a, b := r.filed(1, 2, 3), r.filed(1, 2, 3)
				first, second := r.startPair(a, b)
				second.crash()
				require.NoError(t, first.UpdatePartitions(t.Context(), admit(r.hosts[4])))
				r.settle()
				a.Store.(*disk).backUp()
				require.NoError(t, first.UpdatePartitions(t.Context(), expel(r.hosts[1])))
				r.settle()
				first.crash()
				r.forbidKey(r.hosts[1])
				held := r.start(second.port, b)
				held.await(suffers(sm.ErrPolicyUnconfirmed))
				r.settle()

				r.cutPower(held)
				if c.restored {
					a.Store.(*disk).restore()
				}
				startSecond := sync.OnceFunc(func() {
					r.start(second.port, b)
					r.settle()
				})
				if !c.otherFirst {
					startSecond()
				}
				a.Priority = 9
				m := r.start(first.port, a)
				r.settle()
				startSecond()
				problems := m.await((*sm.Snapshot).Configured).Problems()
				if !c.restored {
					assert.Equal(t, []int{2, 3, 4}, r.members())
					return
				}
				assert.Empty(t, r.members())
				require.NotEmpty(t, problems)
				assert.ErrorContains(t, problems[0], r.hosts[1].GUID.String()+" lacks the P_Key")
			})
		})
	}
}
