package sm_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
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

var podFabric = flag.String("pods.fabric", "ft2-16", "the fabric on which TestEightPodsOnEachHostComeUp runs, such as ft3-1k")

const podRed, podBlue mad.PKey = 0x10, 0x20

var (
	withPods          = sm.VendorConfig{VirtualPorts: true}
	virtualAttributes = []mad.AttributeID{mad.AttrVPortInfo, mad.AttrVPortPKeyTable}
)

func virtualDevices(model testfabric.Virtual) testfabric.Options {
	model.Ports = 16
	return testfabric.Options{Device: func(n *topology.Node, d *testfabric.Device) {
		if !n.IsSwitch() {
			d.Vendor.Virtual = model
		}
	}}
}

// pod is a virtual port of one of the rig's hosts. Index 0 is the host itself.
type pod struct {
	testfabric.VirtualPort
	guid mad.GUID
}

func (r *rig) pod(host int, index mad.VPortIndex) pod {
	p := pod{testfabric.VirtualPort{Port: r.hosts[host], Index: index}, 0x0200_0000_0000_0000 | mad.GUID(host)<<8 | mad.GUID(index)}
	if index == 0 {
		p.guid = p.Port.GUID
	}
	return p
}

func (r *rig) talk(a, b pod, key mad.PKey) error {
	return r.DeliverVirtual(a.VirtualPort, b.VirtualPort, key)
}

func (r *rig) podInfo(p pod) mad.VPortInfo {
	info, _ := r.Virtual(p.VirtualPort)
	return info
}

// podPolicy closes the default partition.
func podPolicy(tenants map[mad.PKey][]pod) *partition.Policy {
	policy := &partition.Policy{Partitions: []partition.Partition{{Key: mad.DefaultPKey, Members: []partition.Member{{Ports: partition.All}}}}}
	for key, pods := range tenants {
		part := partition.Partition{Key: key, IPoIB: true}
		for _, p := range pods {
			part.Members = append(part.Members, partition.Member{GUID: p.guid, Membership: partition.Full})
		}
		policy.Partitions = append(policy.Partitions, part)
	}
	slices.SortFunc(policy.Partitions, func(a, b partition.Partition) int { return int(a.Key) - int(b.Key) })
	return policy
}

func (m *manager) admit(key mad.PKey, guid mad.GUID) error {
	return m.UpdatePartitions(m.t.Context(), func(p *partition.Policy) error {
		return p.AddMember(key, partition.Member{GUID: guid, Membership: partition.Full})
	})
}

func (m *manager) expel(key mad.PKey, guid mad.GUID) error {
	return m.UpdatePartitions(m.t.Context(), func(p *partition.Policy) error { return p.RemoveMember(key, guid) })
}

func TestEightPodsOnEachHostComeUp(t *testing.T) {
	simulate(t, *podFabric, virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		tenants := map[mad.PKey][]pod{}
		for host := range r.hosts {
			for index := range mad.VPortIndex(8) {
				p := r.pod(host, index+1)
				tenants[mad.PKey(index+1)] = append(tenants[mad.PKey(index+1)], p)
				r.StartVirtual(p.VirtualPort, p.guid, index%2 == 0)
			}
		}
		began := time.Now()
		m := r.start(r.hosts[0], sm.Config{Vendor: withPods, Partitions: podPolicy(tenants)})
		m.await((*sm.Snapshot).Up)
		t.Logf("%d pods are up after %v of simulated time", 8*len(r.hosts), time.Since(began))
		last := len(r.hosts) - 1
		for key, pods := range tenants {
			for host, p := range pods {
				require.NoError(t, r.talk(pods[last-host], p, key))
				for _, outsider := range []pod{r.pod(host, 0), r.pod(host, p.Index%8+1)} {
					require.ErrorIs(t, r.talk(outsider, p, key), testfabric.ErrPartition)
					require.ErrorIs(t, r.talk(p, outsider, key), testfabric.ErrPartition)
				}
			}
		}
		r.settle()

		for index, needsLID := range []bool{false, true} {
			late := r.pod(last, mad.VPortIndex(10+index))
			require.NoError(t, m.admit(1, late.guid))
			r.StartVirtual(late.VirtualPort, late.guid, needsLID)
			began = time.Now()
			for r.talk(tenants[1][0], late, 1) != nil {
				require.Less(t, time.Since(began), 100*time.Millisecond)
				time.Sleep(time.Millisecond)
			}
			t.Logf("a pod (with a LID of its own: %t) talks %v after its trap", needsLID, time.Since(began))
		}

		r.settle()
		r.ResetCounts()
		require.NoError(t, m.Sweep(t.Context()))
		assert.Zero(t, r.Counts().Sets(), "a fabric that is right gets no Set")
	})
}

func TestPodsFollowThePolicyAndTheirHosts(t *testing.T) {
	simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		a, b, c := r.pod(3, 1), r.pod(9, 1), r.pod(9, 2)
		m := r.bringUp(sm.Config{Vendor: withPods, Partitions: podPolicy(map[mad.PKey][]pod{podRed: {a, b}, podBlue: {c}})})
		for _, p := range []pod{a, b, c} {
			r.StartVirtual(p.VirtualPort, p.guid, p == b)
		}
		r.settle()
		require.NoError(t, r.talk(a, b, podRed))
		require.Error(t, r.talk(c, b, podRed))
		assert.ElementsMatch(t, []mad.PKey{mad.DefaultPKey, podRed.Full(), podBlue.Full()}, slices.DeleteFunc(r.PKeys(b.Port.Peer), func(k mad.PKey) bool { return !k.IsValid() }))

		require.NoError(t, m.admit(podRed, c.guid))
		require.NoError(t, r.talk(c, a, podRed))
		require.NoError(t, m.expel(podRed, b.guid))
		require.Error(t, r.talk(a, b, podRed))
		require.NoError(t, r.talk(c, a, podRed))

		r.Reboot(c.Port.Node)
		r.settle()
		require.NoError(t, r.talk(c, a, podRed))
		require.Error(t, r.talk(r.pod(9, 0), a, podRed))

		// The next pod on the same function belongs to no tenant, and one that shows a GUID in use stays down.
		thief, next := r.pod(5, 1), pod{c.VirtualPort, 0x77}
		r.StartVirtual(next.VirtualPort, next.guid, false)
		r.StartVirtual(thief.VirtualPort, a.guid, false)
		r.StartVirtual(r.pod(5, 2).VirtualPort, r.hosts[0].GUID, false)
		r.settle()
		assert.Equal(t, mad.PortActive, r.podInfo(next).State)
		require.ErrorIs(t, r.talk(next, a, podRed), testfabric.ErrPartition)
		assert.NotContains(t, r.PKeys(c.Port.Peer), podRed.Full())
		assert.Equal(t, mad.PortInit, r.podInfo(thief).State)
		assert.Equal(t, mad.PortInit, r.podInfo(r.pod(5, 2)).State)
		assert.Contains(t, fmt.Sprint(m.Snapshot().Warnings()), "of another port")

		r.StopVirtual(a.VirtualPort)
		r.settle()
		assert.Equal(t, mad.PortActive, r.podInfo(thief).State, "a GUID may move")
	})
}

func TestOurManagersTakePodsOverWithoutASet(t *testing.T) {
	for _, vendor := range []sm.VendorConfig{withPods, {}} {
		simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
			a, b := r.pod(3, 1), r.pod(9, 1)
			policy := podPolicy(map[mad.PKey][]pod{podRed: {a, b}})
			r.StartVirtual(a.VirtualPort, a.guid, true)
			r.StartVirtual(b.VirtualPort, b.guid, false)
			first := r.bringUp(r.withStandby(sm.Config{Priority: 9, Vendor: withPods, Partitions: policy}))
			second := r.start(r.hosts[15], sm.Config{Vendor: vendor, Partitions: policy})
			second.await((*sm.Snapshot).Warm)
			r.OnSet(func(testfabric.Packet) { assert.NoError(t, r.talk(b, a, podRed)) })
			first.crash()
			r.ResetCounts()
			second.await((*sm.Snapshot).Up)
			r.settle()
			assert.Zero(t, r.Counts().Sets(mad.AttrVPortInfo, mad.AttrLinearForwardingTable))
			assert.LessOrEqual(t, r.Counts().Sets(mad.AttrVPortPKeyTable), 2, "the managers' own default keys")
		})
	}
}

// leavePods has the fabric run with two pods of one tenant, by a manager that is then gone with all that it knew.
func (r *rig) leavePods() (a, b pod, policy *partition.Policy) {
	a, b = r.pod(3, 1), r.pod(9, 5)
	policy = podPolicy(map[mad.PKey][]pod{podRed: {a, b, r.pod(1, 0)}})
	r.StartVirtual(a.VirtualPort, a.guid, true)
	r.StartVirtual(b.VirtualPort, b.guid, false)
	r.Cut(r.hosts[15])
	r.bringUp(sm.Config{Vendor: withPods, Partitions: policy}).stop()
	r.ResetCounts()
	return a, b, policy
}

func TestVirtualPortsInUseKeepTheirLIDsByDefault(t *testing.T) {
	simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		a, b, policy := r.leavePods()
		lid := r.podInfo(a).LID
		r.Restore(r.hosts[15]) // the lowest LID that no physical port has is the pod's
		m := r.bringUp(sm.Config{Partitions: policy})
		assert.NotEqual(t, lid, r.LID(r.hosts[15]))
		assert.Contains(t, fmt.Sprint(m.Snapshot().Warnings()), "2 virtual ports in use")
		way, err := r.Trace(b.Port, lid)
		require.NoError(t, err)
		r.Cut(way[1])
		r.settle()
		require.NoError(t, r.talk(b, a, podRed))

		client, gid := sa.NewClient(r.Connect(t, r.hosts[1])), func(p pod) mad.GID { return mad.NewGID(mad.DefaultSubnetPrefix, p.guid) }
		for p, lid := range map[pod]mad.LID{a: lid, b: r.LID(b.Port)} {
			path, err := client.Path(t.Context(), sa.PathQuery{SGID: gid(r.pod(1, 0)), DGID: gid(p)})
			require.NoError(t, err)
			assert.Equal(t, []int{int(lid), int(podRed.Full()), 2}, []int{int(path.DLID), int(path.PKey), int(path.HopLimit)})
		}
		_, err = client.Path(t.Context(), sa.PathQuery{SGID: gid(r.pod(1, 0)), DGID: gid(r.pod(9, 0))})
		require.Error(t, err, "the pod's host is no member")

		require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error { return p.Add(partition.Partition{Key: podBlue}) }))
		require.ErrorContains(t, m.admit(podBlue, a.guid), "cannot be given [0x8020]")
		require.NoError(t, m.expel(podRed, b.guid))
		require.Error(t, r.talk(b, a, podRed), "the physical port has lost the key")
		assert.Zero(t, r.Counts().Sets(virtualAttributes...))
	})
}

// Linux learns of a new SM LID only by being told to register again, and that goes for each virtual function too.
func TestPodsAreToldOfANewMasterByDefault(t *testing.T) {
	simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		a, b, policy := r.leavePods()
		var told []*topology.Port
		r.OnSet(func(p testfabric.Packet) {
			if p.AttributeID == mad.AttrVirtualizationInfo {
				told = append(told, p.To)
			}
		})
		before := r.Reregistrations(a.Port)
		r.start(r.hosts[7], sm.Config{Partitions: policy}).await((*sm.Snapshot).Up)
		r.settle()
		assert.Subset(t, told, []*topology.Port{a.Port, b.Port})
		assert.Equal(t, before+2, r.Reregistrations(a.Port), "once for the host, and once for its virtual ports")
		assert.Zero(t, r.Counts().Sets(virtualAttributes...))
		assert.NoError(t, r.talk(b, a, podRed))
	})
}

func TestATakeoverWithoutThePodsPolicyCutsNoPodOff(t *testing.T) {
	simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		a, b, _ := r.leavePods()
		m := r.start(r.hosts[0], sm.Config{Vendor: withPods, Partitions: podPolicy(map[mad.PKey][]pod{podRed: {r.pod(1, 0)}})})
		problems := m.await((*sm.Snapshot).Configured).Problems()
		require.Len(t, problems, 1)
		require.ErrorIs(t, problems[0], sm.ErrPolicyUnconfirmed)
		require.NoError(t, r.talk(b, a, podRed))

		proposal, err := m.Propose(t.Context(), sm.AdoptPorts())
		require.NoError(t, err)
		require.NoError(t, m.Accept(t.Context(), sm.AdoptPorts(), proposal.ID))
		m.await((*sm.Snapshot).Up)
		require.NoError(t, r.talk(b, a, podRed))
		require.Error(t, r.talk(r.pod(9, 0), a, podRed), "the host does not inherit its pod's key")
	})
}

// The physical port carries its pods' keys. Once a reboot has ended the pods, the host has that table to itself.
func TestAHostInheritsNoKeyFromItsPods(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	simulateRacing(t, design, virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		guest, host, revoked := r.pod(3, 1), r.pod(3, 0), r.pod(9, 0)
		r.StartVirtual(guest.VirtualPort, guest.guid, false)
		m := r.bringUp(sm.Config{Vendor: withPods, Partitions: podPolicy(map[mad.PKey][]pod{podRed: {guest, revoked}})})
		r.Silence(revoked.Port.Peer.Node)
		r.Silence(revoked.Port.Node)
		require.ErrorAs(t, m.expel(podRed, revoked.guid), new(*sm.DegradedError))

		r.SetFaults(testfabric.Faults{LoseTraps: true})
		r.Reboot(host.Port.Node)
		_ = m.UpdatePartitions(t.Context(), func(p *partition.Policy) error { // it is degraded for as long as the revoked host hangs
			return errors.Join(p.RemoveMember(podRed, guest.guid), p.AddMember(podRed, partition.Member{GUID: host.guid, Membership: partition.Full}))
		})
		time.Sleep(time.Minute)
		require.Equal(t, mad.PortActive, r.PortInfo(host.Port).State)
		assert.Contains(t, r.PKeys(revoked.Port), podRed.Full())
		assert.NotContains(t, r.PKeys(host.Port), podRed.Full())
	})
}

func TestAnAdapterThatReadsModifiersDifferentlyIsLeftAlone(t *testing.T) {
	for _, model := range []testfabric.Virtual{{OtherModifier: true}, {OtherKeyModifier: true}} {
		simulate(t, "ft2-16", virtualDevices(model), func(t *testing.T, r *rig) {
			running, starting := r.pod(3, 1), r.pod(3, 2)
			r.ActivateVirtual(running.VirtualPort, running.guid, 200, mad.DefaultPKey.Full())
			r.StartVirtual(starting.VirtualPort, starting.guid, false)
			m := r.bringUp(sm.Config{Vendor: withPods})
			assert.Contains(t, fmt.Sprint(m.Snapshot().Warnings()), "reads the modifiers of virtual ports in another way")
			assert.Zero(t, r.Counts().Sets(virtualAttributes...))
			require.NoError(t, r.talk(r.pod(9, 0), running, mad.DefaultPKey))
			r.requireHealthy()
		})
	}
}

func TestAnAliasGUIDIsNotConfirmedAsAMember(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		const alias mad.GUID = 0x77
		m := r.bringUp(sm.Config{Partitions: podPolicy(map[mad.PKey][]pod{podRed: {r.pod(1, 0)}})})
		_, err := sa.NewClient(r.Connect(t, r.hosts[3])).SetAlias(t.Context(), r.LID(r.hosts[3]), 1, alias)
		require.NoError(t, err)
		require.ErrorContains(t, m.admit(podRed, alias), "it is an alias GUID")
		require.NoError(t, m.admit(podRed, r.hosts[3].GUID))
	})
}

func TestPodsAreRoutedAdaptively(t *testing.T) {
	options := adaptiveDevices(nil)
	adaptive := options.Device
	options.Device = func(n *topology.Node, d *testfabric.Device) {
		adaptive(n, d)
		virtualDevices(testfabric.Virtual{}).Device(n, d)
	}
	simulate(t, "ft2-16", options, func(t *testing.T, r *rig) {
		config := sm.Config{Vendor: sm.VendorConfig{AdaptiveRouting: true, VirtualPorts: true}}
		p := r.pod(slices.Index(r.hosts, r.lastCapableHost()), 1)
		r.StartVirtual(p.VirtualPort, p.guid, true)
		r.bringUp(sm.Config{}).stop()
		r.ResetCounts()
		preview, err := sm.DryRun(t.Context(), r.Connect(t, r.hosts[0]), config)
		require.NoError(t, err)
		assert.Empty(t, slices.Concat(preview.Problems, preview.Warnings))
		assert.True(t, slices.ContainsFunc(preview.Writes, func(w sm.Write) bool { return w.Attribute == mad.AttrVirtualizationInfo }))
		require.Zero(t, r.Counts().Sets())

		require.Empty(t, r.bringUp(config).Snapshot().Warnings())
		require.NoError(t, r.talk(r.pod(0, 0), p, mad.DefaultPKey))
		require.NoError(t, r.CheckChoices())
		assert.Greater(t, len(r.Choices(r.hosts[0].Peer.Node, r.podInfo(p).LID)), 1)
	})
}

func TestOnlyNVIDIAsAdaptersAreAskedForVirtualPorts(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	for _, node := range design.Nodes() {
		node.Info.VendorID = 0x1175
	}
	simulateOn(t, design, virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		r.SetFilter(func(p testfabric.Packet) bool {
			assert.NotEqual(t, mad.AttrVirtualizationInfo, p.AttributeID)
			return false
		})
		m := r.bringUp(sm.Config{Vendor: withPods})
		require.NotZero(t, r.PortInfo(r.hosts[3]).CapabilityMask2&mad.Cap2Virtualization)
		require.NoError(t, m.Sweep(t.Context()))
	})
}

// The host's own table shows the physical port's here, as it does until a manager has written it.
func TestAKeyThatAPodCannotBeMadeToGiveUpIsReported(t *testing.T) {
	simulate(t, "ft2-16", virtualDevices(testfabric.Virtual{}), func(t *testing.T, r *rig) {
		a, b, other := r.pod(3, 1), r.pod(5, 1), r.pod(9, 0)
		config := sm.Config{Store: new(sm.MemoryStore), Partitions: podPolicy(map[mad.PKey][]pod{podRed: {a, r.pod(3, 0), b, r.pod(5, 0), other}})}
		r.bringUp(config).stop()
		for _, p := range []pod{a, b} {
			r.ActivateVirtual(p.VirtualPort, p.guid, 0, podRed.Full(), mad.DefaultPKey)
		}
		m := r.bringUp(config)
		require.NoError(t, r.talk(a, b, podRed))

		require.ErrorContains(t, m.expel(podRed, b.Port.GUID), "cannot be given [0x8010]")
		require.Error(t, r.talk(r.pod(5, 0), other, podRed), "the host must not keep the key for its pod's sake")

		require.ErrorContains(t, m.expel(podRed, a.guid), "cannot be made to give up [0x8010]")
		require.ErrorContains(t, m.admit(podRed, r.hosts[12].GUID), "waits until another port")
		require.Error(t, r.talk(a, r.pod(12, 0), podRed))

		config.Vendor = withPods
		require.NoError(t, m.Reload(t.Context(), config))
		require.Error(t, r.talk(a, other, podRed))
		require.NoError(t, r.talk(b, r.pod(12, 0), podRed))
	})
}
