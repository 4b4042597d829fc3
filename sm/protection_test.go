package sm_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

var thorough = flag.Bool("protection.all", false, "kill the manager at every point of a change of keys, and replace the secret at 1,024 hosts")

func TestAHostsOwnKeyOpensNoOtherPort(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, tenant := r.bringUp(r.tenants(nil)), r.hosts[5]
		r.requireProtected(m)
		assert.Empty(t, m.Snapshot().Warnings())
		before := r.state()

		client := r.tool(tenant, r.PortInfo(tenant).MKey)
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err, "anybody can read")
		tries := 0
		for end := range fabric.EndPorts() {
			if end.GUID != tenant.GUID {
				assert.Zero(t, end.Info.MKey, end)
				require.ErrorIs(t, r.grab(client, end.Route(), 0), umad.ErrTimeout, end)
				tries++
			}
		}
		r.settle()
		assert.Equal(t, before, r.state())
		assert.Zero(t, r.PendingTraps())
		assert.EqualValues(t, tries, m.Stats().KeyViolations)
		events := m.events(sm.EventTrap)
		require.Len(t, events, 1)
		assert.Equal(t, tenant.Node.GUID(), events[0].Node, events[0].Message)

		time.Sleep(5 * time.Minute)
		events = m.events(sm.EventTrap)
		require.Len(t, events, 2)
		assert.Contains(t, events[1].Message, fmt.Sprint(tries-1, " more"))
		assert.True(t, m.Snapshot().Up())
	})
}

func TestProtectionFollowsThePolicy(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		disk := ownStore()
		m := r.bringUp(sm.Config{Store: disk})
		r.requireMKey(0, 0)
		require.ErrorIs(t, m.RotateSecret(t.Context()), sm.ErrNoSecret)

		require.NoError(t, m.Reload(t.Context(), r.tenants(disk)))
		r.requireProtected(m)
		stored, err := sm.ReadKeys(t.Context(), disk, sm.KeyConfig{})
		require.NoError(t, err)
		require.NoError(t, r.grab(r.tool(r.hosts[5], stored.MKeys(r.hosts[5].GUID)...), smp.Directed(), 0))
		assert.Equal(t, m.Keys().SA(), stored.SA())

		require.NoError(t, m.Sweep(t.Context()))
		events := m.events(sm.EventOverwritten)
		require.Len(t, events, 1)
		assert.Equal(t, r.hosts[5].Node.GUID(), events[0].Node)
		assert.False(t, r.isMember(r.hosts[5]))

		m.stop()
		r.requireProtected(m)
		r.ResetCounts()
		m = r.bringUp(r.tenants(disk))
		assert.Zero(t, r.Counts().Sets(mad.AttrPortInfo), "a restart knows the keys")

		off := r.tenants(disk)
		off.Keys.Unprotected = true
		require.NoError(t, m.Reload(t.Context(), off))
		r.requireMKey(0, 0)
		assert.True(t, warnsOf(sm.ErrUnprotected)(m.Snapshot()))

		require.NoError(t, m.Reload(t.Context(), r.tenants(disk)))
		r.requireProtected(m)
		open := &partition.Policy{Partitions: []partition.Partition{{Key: mad.DefaultPKey, Members: []partition.Member{{Ports: partition.All, Membership: partition.Full}}}}}
		require.NoError(t, m.Reload(t.Context(), sm.Config{Partitions: open}))
		r.requireMKey(0, 0)
		assert.False(t, m.Snapshot().Protected())
	})
}

func TestASecretThatIsNotStoredIsNotUsed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		disk := &hookedStore{Store: new(sm.MemoryStore)}
		disk.full.Store(true)
		m := r.bringUp(r.tenants(disk))
		r.requireMKey(0, 0)
		assert.True(t, r.isMember(r.hosts[1]))
		assert.True(t, warnsOf(sm.ErrUnprotected)(m.Snapshot()))

		disk.full.Store(false)
		time.Sleep(5 * time.Second)
		r.requireProtected(m)
		assert.Empty(t, m.Snapshot().Warnings())

		disk.full.Store(true)
		before := r.PortInfo(r.hosts[3]).MKey
		require.ErrorIs(t, m.RotateSecret(t.Context()), sm.ErrStoreUnavailable)
		assert.Equal(t, before, r.PortInfo(r.hosts[3]).MKey)

		m.crash()
		r.Reboot(r.hosts[3].Node)
		m = r.bringUp(r.tenants(disk))
		r.requireProtected(m)
	})
}

func TestKeysInMemoryLeaveWithTheLastManager(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(_ *testing.T, r *rig) {
		a, b := r.startPair(r.tenants(nil), r.tenants(nil))
		a.stop()
		b.await((*sm.Snapshot).Up)
		r.requireProtected(a)
		b.stop()
		r.requireMKey(0, 0)
	})
}

func TestAManagerWithoutTheSecretIsIgnoredUntilItIsAllowed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second, host := r.tenants(ownStore()), r.tenants(ownStore()), r.hosts[len(r.hosts)-1]
		second.Priority = 15
		a := r.bringUp(first)
		before := r.state()
		b := r.start(host, second)
		b.await(warnsOf(sm.ErrLockedOut))
		assert.Contains(t, fmt.Sprint(b.Snapshot().Warnings()), "add "+host.GUID.String()+" to allowed_sm_guids")
		assert.Contains(t, b.events(sm.EventRole)[0].Message, "priority 0 against this one's 15")
		time.Sleep(2 * lease)
		assert.True(t, a.Snapshot().Up())
		assert.Empty(t, a.Snapshot().Managers())
		assert.Len(t, a.events(sm.EventManagerIgnored), 1)
		assert.Zero(t, a.Stats().KeyViolations)
		assert.Equal(t, before, r.state())
		r.Cut(r.trunks()[0])
		time.Sleep(moment)
		require.NoError(t, r.CheckReachability())

		_ = a.Reload(t.Context(), r.withStandby(first))
		b.within(10*time.Second, (*sm.Snapshot).Up)
		r.requireProtected(a)

		// Each is known to the other from now on.
		a.crash()
		require.NoError(t, b.RotateSecret(t.Context()))
		a = r.start(r.hosts[0], first)
		time.Sleep(10 * time.Second)
		assert.Empty(t, a.Snapshot().Warnings())
		require.NoError(t, b.Handover(t.Context(), 0))
		a.within(time.Second, (*sm.Snapshot).Up)

		require.NoError(t, a.RotateSecret(t.Context(), host.GUID))
		b.within(10*time.Second, warnsOf(sm.ErrLockedOut))
		assert.NotEqual(t, a.Keys().SA(), b.Keys().SA())
		assert.Equal(t, []mad.GUID{r.hosts[0].GUID}, a.Snapshot().AdmittedManagers())
		r.requireProtected(a)
	})
}

func TestManagersThatNeedNoListing(t *testing.T) {
	shared, own := &sm.MemoryStore{Shared: true}, sm.KeyConfig{SM: new(firstMKey)}
	for name, configure := range map[string]func(*sm.Config){
		"a shared store": func(c *sm.Config) { c.Store = shared },
		"an SM_Key":      func(c *sm.Config) { c.Keys = own },
		"an M_Key":       func(c *sm.Config) { c.Keys = sm.KeyConfig{M: firstMKey, Protection: 1} },
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				first, second := r.tenants(ownStore()), r.tenants(ownStore())
				configure(&first)
				configure(&second)
				a, b := r.startUnlistedPair(first, second)
				tenant := r.start(r.hosts[5], sm.Config{Priority: 15})
				require.NoError(t, a.UpdatePartitions(t.Context(), expel(r.hosts[1])))
				time.Sleep(10 * time.Second)
				assert.True(t, a.Snapshot().Up())
				a.crash()
				b.within(3*time.Second, (*sm.Snapshot).Up)
				time.Sleep(2 * lease)
				r.requireMaster(b)
				assert.Equal(t, a.Keys().SA(), b.Keys().SA())
				assert.Equal(t, mad.SMStandby, tenant.Snapshot().Role())
				assert.False(t, r.isMember(r.hosts[1]))
			})
		})
	}
}

func TestATenantCannotCommandAStandby(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		a, b := r.startPair(r.tenants(ownStore()), r.tenants(ownStore()))
		client, route := r.tool(r.hosts[5], r.PortInfo(r.hosts[5]).MKey), smp.ToLID(r.LID(b.port))
		for _, control := range []mad.SMControl{mad.ControlHandover, mad.ControlDisable} {
			_, err := client.SetSMInfo(t.Context(), route, control, mad.SMInfo{GUID: a.port.GUID, Key: 1, State: mad.SMMaster})
			require.ErrorIs(t, err, umad.ErrTimeout)
		}
		assert.True(t, b.Snapshot().Warm())
	})
}

func TestWithAllStateLostAManagerGetsInAfterTheLease(t *testing.T) {
	for name, sameFile := range map[string]bool{"with the file": true, "with none": false} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				m := r.bringUp(r.tenants(ownStore()))
				require.NoError(t, m.UpdatePartitions(t.Context(), expel(r.hosts[1])))
				m.crash()
				before, config := r.state(), sm.Config{Store: ownStore()}
				if sameFile {
					config = r.tenants(ownStore())
				}
				r.forbidKey(r.hosts[1])
				m = r.start(r.hosts[7], config)
				m.within(15*time.Second, suffers(sm.ErrLockedOut))
				time.Sleep(lease + 5*time.Second)
				r.requireProtected(m)
				r.requireMaster(m)
				r.requireHealthy()
				assert.False(t, suffers(sm.ErrLockedOut)(m.Snapshot()))
				after := r.state()
				own := slices.Index(slices.Collect(r.design.EndPorts()), r.hosts[7])
				after.PKeys[own] = before.PKeys[own] // a manager needs the full default key
				assert.Equal(t, before, after)
			})
		})
	}
}

func TestAMasterWithANewSecretIsToldTheOldOneByItsStandby(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(_ *testing.T, r *rig) {
		old, fresh, away := r.tenants(ownStore()), r.tenants(ownStore()), r.hosts[5]
		fresh.Priority, fresh.Keys.AllowedManagers = 14, []mad.GUID{r.hosts[0].GUID}
		r.bringUp(old).crash()
		r.Cut(away)
		m := r.start(r.hosts[7], fresh)
		time.Sleep(lease + 20*time.Second)
		r.requireProtected(m, away)

		r.start(r.hosts[0], old).await((*sm.Snapshot).Warm)
		r.Restore(away)
		time.Sleep(lease / 4)
		r.requireProtected(m)
		r.requireHealthy()
	})
}

func TestALeaseRunsOutOnlyWithoutAManagerAndThenCostsTheSecret(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := r.tenants(ownStore())
		m, client, route := r.bringUp(config), r.tool(r.hosts[5]), smp.ToLID(r.LID(r.hosts[1]))
		peek := func() mad.Key {
			require.Error(t, r.grab(client, route, 0))
			time.Sleep(lease)
			info, err := client.PortInfo(t.Context(), route, 0)
			require.NoError(t, err)
			return info.MKey
		}
		r.SetFaults(testfabric.Faults{LoseTraps: true})
		assert.Zero(t, peek())

		m.crash()
		stolen := peek()
		require.NotZero(t, stolen)
		m = r.bringUp(config)
		r.requireProtected(m)
		require.Error(t, r.grab(r.tool(r.hosts[5], stolen), route, 0))
	})
}

// syncedLog can be read while a manager writes to it.
type syncedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *syncedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *syncedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestReplacingTheSecretRaisesNoAlarmAndShowsNoKey(t *testing.T) {
	fabric := "ft2-16"
	if *thorough {
		fabric = "ft2-1k"
	}
	simulate(t, fabric, testfabric.Options{}, func(t *testing.T, r *rig) {
		log, first, second := new(syncedLog), r.tenants(ownStore()), r.tenants(ownStore())
		first.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		second.Logger = first.Logger
		a, b := r.startPair(first, second)
		since, tenant := len(log.String()), r.hosts[5]
		var keys []mad.Key
		for i := range 4 {
			began := time.Now()
			require.NoError(t, a.RotateSecret(t.Context()))
			t.Log("replaced in", time.Since(began))
			r.requireProtected(b)
			keys = append(keys, a.Keys().SM(), a.Keys().SA(), a.Keys().MKeys(a.port.GUID)[0], a.Keys().MKeys(tenant.Peer.EndPort().GUID)[0])
			time.Sleep(time.Duration(i) * 1700 * time.Millisecond) // so that it meets the standby's reading at different points
		}
		for end := range r.design.EndPorts() {
			require.Zero(t, r.PortInfo(end).MKeyViolations, end)
		}
		assert.NotRegexp(t, "WARN|ERROR", log.String()[since:])
		assert.Len(t, b.events(sm.EventRole), 1)

		var heard bytes.Buffer
		r.SetFilter(func(p testfabric.Packet) bool {
			if p.To != nil && p.To.GUID == tenant.GUID || p.Method.IsResponse() && p.Class == mad.ClassSA {
				heard.Write(p.Data)
			}
			return false
		})
		conn := r.Connect(t, tenant)
		for _, m := range []*manager{a, b} {
			info, err := r.tool(tenant, r.PortInfo(tenant).MKey).SMInfo(t.Context(), smp.ToLID(r.LID(m.port)))
			require.NoError(t, err)
			assert.Equal(t, mad.Key(1), info.Key)
		}
		for _, key := range []mad.Key{0, 1} {
			client := sa.Options{Key: key}.NewClient(conn)
			_, err := client.Ports(t.Context(), sa.PortQuery{})
			require.NoError(t, err)
			_, err = client.Managers(t.Context(), sa.ManagerQuery{})
			require.NoError(t, err)
		}
		require.Error(t, r.grab(r.tool(tenant), smp.Directed(1), 0))
		require.NoError(t, a.Sweep(t.Context()))
		r.SetFilter(nil)
		require.NotZero(t, heard.Len())

		told := strings.ToLower(fmt.Sprintf("%s %+v %+v %+v %#v", log, a.events(sm.EventProtection), a.Stats(), a.Keys(), a.Snapshot().Fabric().Local.Info))
		for _, key := range keys {
			assert.NotContains(t, told, fmt.Sprintf("%x", uint64(key)))
			assert.NotContains(t, told, fmt.Sprint(uint64(key)))
			assert.False(t, bytes.Contains(heard.Bytes(), binary.BigEndian.AppendUint64(nil, uint64(key))))
		}
	})
}

func TestOverwrittenTablesAreNamed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, front := r.bringUp(r.tenants(nil)), r.hosts[7].Peer
		r.gather(someGroup, r.hosts[0])
		require.NoError(t, m.Sweep(t.Context()))
		r.Reboot(r.hosts[4].Peer.Node)
		r.Cut(r.trunks()[0])
		r.settle()
		require.NoError(t, m.Sweep(t.Context()))
		require.Empty(t, m.events(sm.EventOverwritten), "the manager's own work, and a reboot, are no such thing")

		r.SetPKeys(front, mad.DefaultPKey.Full())
		r.SetRoute(front.Node, r.LID(r.hosts[1]), front.Number)
		require.NoError(t, m.Sweep(t.Context()))
		var named []string
		for _, event := range m.events(sm.EventOverwritten) {
			require.Equal(t, front.Node.GUID(), event.Node)
			named = append(named, fmt.Sprint(event.Port, strings.Contains(event.Message, "P_Key table")))
		}
		assert.ElementsMatch(t, []string{fmt.Sprint(front.Number, true), "0 false"}, named)
		r.requireHealthy()
	})
}

func TestAGroupThatCannotBeMadeIsReported(t *testing.T) {
	small := testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) { d.MulticastFDBCap = min(d.MulticastFDBCap, 32) }}
	simulate(t, "ft2-16", small, func(t *testing.T, r *rig) {
		config := r.tenants(nil)
		config.SA.Limits.Groups = 100
		m, client := r.bringUp(config), r.saClient(r.hosts[1])
		var err error
		for n := byte(0); err == nil; n++ {
			_, err = client.Join(t.Context(), sa.JoinRequest{MGID: mad.GID{0xff, 0x12, 15: n}, Create: &sa.GroupSettings{PKey: sharedKey.Full()}})
		}
		m.within(time.Second, warnsOf(sm.ErrCapacity))
		assert.True(t, m.Snapshot().Up(), "the other partitions have their shares")

		require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error {
			for key := range mad.PKey(40) {
				p.Partitions = append(p.Partitions, partition.Partition{Key: 0x100 + key, IPoIB: true, Members: together(r.hosts[key%16]).Partitions[0].Members})
			}
			return nil
		}))
		m.within(time.Second, suffers(sm.ErrCapacity))
	})
}
