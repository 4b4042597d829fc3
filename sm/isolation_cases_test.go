package sm_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const tenantKey mad.PKey = 0x10

// oneTenant makes the hosts full members of tenantKey, and all hosts limited members of the default partition.
func oneTenant(hosts ...*topology.Port) *partition.Policy {
	part := partition.Partition{Key: tenantKey}
	for _, host := range hosts {
		part.Members = append(part.Members, partition.Member{GUID: host.GUID, Membership: partition.Full})
	}
	return &partition.Policy{Partitions: []partition.Partition{part}}
}

func replaceWith(policy *partition.Policy) func(*partition.Policy) error {
	return func(p *partition.Policy) error { *p = *policy; return nil }
}

func TestAnUpdateWritesOnlyWhatChangesAndMovesNoKey(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		ctx, host := t.Context(), r.hosts[5]
		m := r.bringUp(sm.Config{Partitions: oneTenant(host)})
		r.ResetCounts()
		require.NoError(t, m.UpdatePartitions(ctx, func(p *partition.Policy) error {
			return p.Add(partition.Partition{Key: 1, Members: []partition.Member{{GUID: host.GUID}}})
		}))
		assert.Equal(t, 2, r.Counts().Sets(), "the host and its switch port")
		assert.Equal(t, []mad.PKey{0x7fff, 0x8010, 0x0001}, r.PKeys(host)[:3])

		require.NoError(t, m.UpdatePartitions(ctx, func(p *partition.Policy) error { return p.Remove(tenantKey) }))
		assert.Equal(t, []mad.PKey{0x7fff, 0, 0x0001}, r.PKeys(host)[:3])

		before, refused := r.state(), errors.New("refused")
		assert.ErrorIs(t, m.UpdatePartitions(ctx, func(p *partition.Policy) error { *p = *partition.Default(); return refused }), refused)
		assert.Error(t, m.UpdatePartitions(ctx, replaceWith(&partition.Policy{Partitions: []partition.Partition{{Key: 0}}})))
		require.NoError(t, m.Sweep(ctx))
		assert.Equal(t, before, r.state())
	})
}

func TestBothMembershipsNeedTheOption(t *testing.T) {
	for allow, want := range map[bool][]mad.PKey{false: {0x7fff, 0x8010, 0}, true: {0x7fff, 0x0010, 0x8010}} {
		simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
			policy := oneTenant(r.hosts[5])
			policy.Partitions[0].Members[0].Membership = partition.Both
			r.bringUp(sm.Config{Partitions: policy, Isolation: sm.IsolationConfig{AllowBoth: allow}})
			assert.Equal(t, want, r.PKeys(r.hosts[5])[:3])
		})
	}
}

func TestAHostThatKeepsARevokedKeyIsNamedAndContained(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		stays, leaves, joins := r.hosts[1], r.hosts[5], r.hosts[9]
		m := r.bringUp(sm.Config{Partitions: oneTenant(stays, leaves)})
		r.SetFilter(func(p testfabric.Packet) bool { return p.To == leaves && p.AttributeID == mad.AttrPKeyTable })
		degraded, ok := errors.AsType[*sm.DegradedError](m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays, joins))))
		require.True(t, ok)
		assert.True(t, slices.ContainsFunc(degraded.Problems, func(p sm.Problem) bool { return p.Port.GUID == leaves.GUID }))
		assert.Error(t, r.Forge(leaves, stays, tenantKey.Full()))
		assert.NoError(t, r.Deliver(joins, stays, tenantKey), "the others do not wait for ever")

		r.SetFilter(nil)
		m.await((*sm.Snapshot).Up)
		assert.NotContains(t, r.PKeys(leaves), tenantKey.Full())
	})
}

func TestARebootJustBeforeArmingOpensNothing(t *testing.T) {
	for _, ofSwitch := range []bool{false, true} {
		design, err := topology.Load("ft2-16")
		require.NoError(t, err)
		simulateRacing(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
			host, other, rebooted := r.hosts[5], r.hosts[9], false
			node := host.Node
			if ofSwitch {
				node = host.Peer.Node
			}
			r.OnSet(func(set testfabric.Packet) {
				if !rebooted && r.PKeys(host)[0] == mad.DefaultPKey && r.PKeys(host.Peer)[0] == mad.DefaultPKey {
					rebooted = true
					r.Reboot(node)
				}
				assert.Error(t, r.Forge(host, other, mad.DefaultPKey.Full()), "after a Set at %v", set.To)
			})
			r.bringUp(sm.Config{Partitions: oneTenant()})
			time.Sleep(time.Minute)
			assert.True(t, rebooted)
			r.requireHealthy()
		})
	}
}

func TestARevocationOutlivesARestart(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		stays, leaves, joins := r.hosts[1], r.hosts[5], r.hosts[9]
		config := sm.Config{Partitions: oneTenant(stays, leaves), Store: new(sm.MemoryStore)}
		m := r.bringUp(config)
		r.Silence(leaves.Peer.Node) // it forwards all the same
		require.ErrorAs(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays, joins))), new(*sm.DegradedError))
		m.crash()

		m = r.start(r.hosts[0], config)
		m.await((*sm.Snapshot).Configured)
		assert.NotContains(t, r.PKeys(joins), tenantKey.Full())
		assert.NoError(t, r.Deliver(joins, r.hosts[0], mad.DefaultPKey))

		r.Revive(leaves.Peer.Node)
		m.await((*sm.Snapshot).Up)
		assert.NotContains(t, r.PKeys(leaves), tenantKey.Full())
		assert.NoError(t, r.Deliver(joins, stays, tenantKey))
	})
}

func TestAPartThatMissedAChangeIsNarrowedBeforeItIsJoined(t *testing.T) {
	for _, mishap := range []string{"none", "P_Key packets are lost", "the host is silent"} {
		simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
			stays, leaves, joins := r.hosts[1], r.hosts[5], r.hosts[9]
			m := r.bringUp(sm.Config{Partitions: oneTenant(stays, leaves)})
			leaf := leaves.Peer.Node
			uplinks := slices.DeleteFunc(r.trunks(), func(p *topology.Port) bool { return p.Node != leaf && p.Peer.Node != leaf })
			for _, port := range uplinks {
				r.Cut(port)
			}
			r.settle()
			require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays, joins))))

			r.OnSet(func(testfabric.Packet) { assert.Error(t, r.Forge(leaves, joins, tenantKey.Full()), mishap) })
			switch mishap {
			case "P_Key packets are lost":
				r.SetFilter(func(p testfabric.Packet) bool {
					return p.AttributeID == mad.AttrPKeyTable && (p.To == leaves || p.To.Node == leaf && p.Modifier == mad.PKeyTableModifier(leaves.Peer.Number, 0))
				})
			case "the host is silent":
				r.Silence(leaves.Node)
			}
			for _, port := range uplinks {
				r.Restore(port)
			}
			time.Sleep(2 * time.Minute)
			r.SetFilter(nil)
			r.Revive(leaves.Node)
			time.Sleep(2 * time.Minute)
			r.requireHealthy()
		})
	}
}

func TestAReturningPartGainsNothingThatItsHungHostMayHold(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		stays, leaves, joins := r.hosts[1], r.hosts[5], r.hosts[4]
		require.Same(t, leaves.Peer.Node, joins.Peer.Node)
		config := sm.Config{Partitions: oneTenant(stays, leaves), Store: new(sm.MemoryStore)}
		m := r.bringUp(config)
		heal := r.isolate(leaves.Peer.Node)
		r.settle()
		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays, joins))))
		r.settle()
		m.crash()
		r.bringUp(config)

		r.Silence(leaves.Node)
		r.OnSet(func(testfabric.Packet) { assert.Error(t, r.Forge(leaves, joins, tenantKey.Full())) })
		heal()
		time.Sleep(time.Minute)
		assert.NoError(t, r.Deliver(joins, stays, tenantKey))
	})
}

func TestARevocationReachesAHostThatTheMasterHasNeverSeen(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		stays, leaves := r.hosts[1], r.hosts[5]
		config := sm.Config{Partitions: oneTenant(stays, leaves), Store: new(sm.MemoryStore), Keys: siteKeys}
		r.bringUp(config).crash()
		heal := r.isolate(leaves.Peer.Node)
		config.Store = new(sm.MemoryStore)
		m := r.bringUp(config)
		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(stays))))
		r.settle()
		m.stop()

		heal()
		r.OnSet(func(testfabric.Packet) { assert.Error(t, r.Forge(leaves, stays, tenantKey.Full())) })
		assert.False(t, r.bringUp(config).Snapshot().Policy().Held())
	})
}

func TestASilentNodeHoldsBackNoAdditionAfterARestart(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		silent, joins := r.hosts[5], r.hosts[9]
		config := sm.Config{Partitions: oneTenant(r.hosts[1], silent), Store: new(sm.MemoryStore)}
		r.bringUp(config).crash()
		r.Silence(silent.Peer.Node)
		m := r.start(r.hosts[0], config)
		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(r.hosts[1], silent, joins))))
		assert.NoError(t, r.Deliver(joins, r.hosts[1], tenantKey))
	})
}

func TestASwitchThatCannotEnforce(t *testing.T) {
	options := testfabric.Options{Device: func(node *topology.Node, d *testfabric.Device) {
		if node.Description == "leaf001" {
			d.EnforcementCap = 0
		}
	}}
	for _, required := range []bool{false, true} {
		simulate(t, "ft2-16", options, func(t *testing.T, r *rig) {
			m := r.start(r.hosts[0], sm.Config{Partitions: oneTenant(), Isolation: sm.IsolationConfig{RequireEnforcement: required}})
			snapshot := m.await((*sm.Snapshot).Configured)
			named := slices.Concat(snapshot.Problems(), snapshot.Warnings())
			require.Len(t, named, 1)
			assert.ErrorIs(t, named[0], sm.ErrNoEnforcement)
			assert.Equal(t, "leaf001", named[0].Port.Node.Description)
			assert.Equal(t, !required, snapshot.Up())
			assert.Equal(t, !required, r.Reaches(r.hosts[5], r.hosts[0], mad.DefaultPKey))
			assert.Error(t, r.Forge(r.hosts[9], r.hosts[10], mad.DefaultPKey.Full()))
		})
	}
}

// Each turn adds one host to one of 1,000 partitions, and waits until its ports hold the key.
func BenchmarkAddAHost(b *testing.B) {
	for _, name := range []string{"ft2-1k", "ft3-8k"} {
		b.Run(name, func(b *testing.B) {
			design, err := topology.Load(name)
			require.NoError(b, err)
			hosts := slices.DeleteFunc(slices.Collect(design.EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() })
			policy := &partition.Policy{}
			for _, key := range keyRange(1000) {
				policy.Partitions = append(policy.Partitions, partition.Partition{Key: key, IPoIB: true})
			}
			for i, host := range hosts {
				require.NoError(b, policy.AddMember(mad.PKey(i%1000+1), partition.Member{GUID: host.GUID, Membership: partition.Full}))
			}
			fabric := testfabric.New(design, testfabric.Options{})
			defer fabric.Close()
			m, err := sm.New(umad.NewConn(fabric.Attach(design.Local)), sm.Config{Partitions: policy})
			require.NoError(b, err)
			ctx, stop := context.WithCancel(b.Context())
			stopped := make(chan error)
			go func() { stopped <- m.Run(ctx) }()
			defer func() { stop(); <-stopped }()
			_, err = m.Await(ctx, (*sm.Snapshot).Up)
			require.NoError(b, err)
			for i := 0; b.Loop(); i++ {
				host, key := hosts[i%len(hosts)], mad.PKey((i%len(hosts)+1+i/len(hosts))%1000+1)
				require.NoError(b, m.UpdatePartitions(ctx, func(p *partition.Policy) error {
					return p.AddMember(key, partition.Member{GUID: host.GUID, Membership: partition.Full})
				}))
				require.True(b, slices.Contains(fabric.PKeys(host), key.Full()))
			}
		})
	}
}

func TestAChangeOfPolicyActivatesALinkThatWaitedForItsKeys(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		host := r.hosts[5]
		m := r.bringUp(sm.Config{Partitions: oneTenant(r.hosts[1], host)})
		r.SetFilter(func(p testfabric.Packet) bool { return p.AttributeID == mad.AttrPKeyTable && p.To == host })
		r.Reboot(host.Node)
		time.Sleep(25 * time.Second) // until the retries are far apart
		require.False(t, m.Snapshot().Up())

		r.SetFilter(nil)
		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(r.hosts[2], host))))
		m.await((*sm.Snapshot).Up)
		r.requireHealthy()
	})
}
