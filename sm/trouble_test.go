package sm_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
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

// The manager's first uplink is also the way by which the sweep reaches most of the fabric.
func TestARepairDoesNotWaitForASweep(t *testing.T) {
	for _, percent := range []time.Duration{2, 20, 50, 90} {
		t.Run(fmt.Sprintf("%d%% into it", percent), func(t *testing.T) {
			onSlowDevices(t, "ft3-128", func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{})
				group := r.gather(defaultBroadcast, r.hosts[1], r.hosts[50], r.hosts[127])
				// Slow hosts make the sweep of this small fabric last far longer than a repair may.
				r.SetFirmware(testfabric.Firmware{Takes: func(q testfabric.Request) time.Duration {
					if q.Node.IsSwitch() || q.Node == r.hosts[0].Node {
						return 0
					}
					return 10 * time.Millisecond
				}})
				began := time.Now()
				require.NoError(t, m.Sweep(t.Context()))
				length := time.Since(began)
				require.Greater(t, length, promptly)
				r.settle()

				swept := m.sweepInBackground()
				time.Sleep(length * percent / 100)
				require.Empty(t, swept)
				r.Cut(uplinksOf(r.hosts[0])[0])
				r.requireRepair(promptly, r.hosts)
				<-swept // it may have met the cable that was cut
				m.await((*sm.Snapshot).Up)
				r.settle()
				r.requireHealthy()
				group.requireDelivery()
			})
		})
	}
}

func TestHungHostsHoldNothingUp(t *testing.T) {
	const tenant mad.PKey = 0x10
	onSlowDevices(t, "ft2-64", func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{Partitions: &partition.Policy{Partitions: []partition.Partition{
			{Key: mad.DefaultPKey, Members: []partition.Member{{Ports: partition.All, Membership: partition.Full}}}, {Key: tenant},
		}}})
		well, hung := r.hosts[:32], r.hosts[32:]
		for _, host := range hung {
			r.Silence(host.Node)
		}
		// The first turns fall into the sweep that finds the hosts silent, and the later ones among the retries.
		m.sweepInBackground()
		for turn, pause := range []time.Duration{50 * time.Millisecond, 700 * time.Millisecond, 7 * time.Second, 40 * time.Second} {
			time.Sleep(pause)
			r.Cut(uplinksOf(well[8*turn])[turn%2])
			r.requireRepair(promptly, well)

			time.Sleep(pause)
			host, began := well[turn+1], time.Now()
			require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error {
				return p.AddMember(tenant, partition.Member{GUID: host.GUID, Membership: partition.Full})
			}))
			assert.LessOrEqual(t, time.Since(began), promptly, "a healthy host joins a partition")
			assert.Contains(t, r.PKeys(host), tenant.Full())
		}
		for _, host := range hung {
			r.Revive(host.Node)
		}
		time.Sleep(2 * time.Minute)
		assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
		r.requireHealthy()
	})
}

func TestASilentSwitchKeepsItsTraffic(t *testing.T) {
	for name, choose := range map[string]func(*rig) *topology.Node{
		"a leaf":            func(r *rig) *topology.Node { return r.hosts[9].Peer.Node },
		"the manager's own": func(r *rig) *topology.Node { return r.hosts[0].Peer.Node },
		"a spine":           func(r *rig) *topology.Node { return uplinksOf(r.hosts[0])[0].Peer.Node },
	} {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{Sweep: sm.SweepConfig{FullInterval: 25 * time.Second}})
				group := r.gather(defaultBroadcast, r.hosts[1], r.hosts[9], r.hosts[15])
				r.settle()
				before := r.state()
				r.ResetCounts()
				r.Silence(choose(r))
				for range 60 {
					time.Sleep(time.Second)
					require.Empty(t, r.severedPairs(r.hosts))
					group.requireDelivery()
				}
				assert.False(t, m.Snapshot().Up(), "the operator must hear of it")
				r.Revive(choose(r))
				time.Sleep(2 * time.Minute)
				assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
				assert.Zero(t, r.Counts().Sets(mad.AttrLinearForwardingTable))
				assert.Equal(t, before, r.state())
				group.requireDelivery()
			})
		})
	}
}

// uplinkOf returns an uplink of a host's switch: the one that leads to the first host, or another.
func (r *rig) uplinkOf(host *topology.Port, toFirstHost bool) *topology.Port {
	exit, uplinks := r.LFT(host.Peer.Node)[r.LID(r.hosts[0])], uplinksOf(host)
	return uplinks[slices.IndexFunc(uplinks, func(port *topology.Port) bool { return (byte(port.Number) == exit) == toFirstHost })]
}

func TestASilentSwitchIsRoutedAroundWhenARepairNeedsIt(t *testing.T) {
	// Each case returns a port of the switch that goes silent, whose cable is then cut.
	for name, c := range map[string]struct {
		fabric string
		port   func(*rig) *topology.Port
		// unheard is set if the trap of the far end would have taken that very cable, so that only a light sweep finds the cut.
		unheard bool
	}{
		"a spine loses a leaf": {fabric: "ft2-16", port: func(r *rig) *topology.Port { return r.uplinkOf(r.hosts[9], false).Peer }},
		"a spine loses a leaf whose traps it carried": {
			fabric: "ft2-16", port: func(r *rig) *topology.Port { return r.uplinkOf(r.hosts[9], true).Peer }, unheard: true,
		},
		"a middle switch loses an uplink": {fabric: "ft3-128", port: func(r *rig) *topology.Port {
			middle := r.uplinkOf(r.hosts[100], false).Peer.Node
			return middle.Port(mad.PortNumber(middle.Info.NumPorts))
		}},
	} {
		// The manager has to find the silence out first, unless it has had the time for that.
		for _, known := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, known %t", name, known), func(t *testing.T) {
				onSlowDevices(t, c.fabric, func(t *testing.T, r *rig) {
					m := r.bringUp(sm.Config{})
					port, limit := c.port(r), 5*time.Second
					r.Silence(port.Node)
					if known {
						time.Sleep(30 * time.Second)
						limit = promptly
					}
					if c.unheard {
						limit += 10 * time.Second
					}
					r.Cut(port)
					r.requireRepair(limit, r.hosts)
					r.Revive(port.Node)
					time.Sleep(2 * time.Minute)
					assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
					r.requireHealthy()
				})
			})
		}
	}
}

func TestANewHostIsReachedAroundASilentSpine(t *testing.T) {
	for spine := range 2 {
		onSlowDevices(t, "ft2-16", func(_ *testing.T, r *rig) {
			late := r.hosts[8:10]
			for _, host := range late {
				r.PowerOff(host.Node)
			}
			r.bringUp(sm.Config{})
			r.Silence(uplinksOf(late[0])[spine].Peer.Node)
			for _, host := range late {
				r.Reboot(host.Node)
			}
			r.requireRepair(10*time.Second, r.hosts)
		})
	}
}

// stormWithTraps has a host send 4,000 traps a second, each of which says that it has changed.
func (r *rig) stormWithTraps(host *topology.Port) {
	notice := mad.NewLocalChangesNotice(host.Node.Info.NodeType, mad.LocalChanges{LID: r.LID(host)})
	notice.IssuerLID = r.LID(host)
	trap := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodTrap, mad.AttrNotice, 0)}
	notice.Append(trap.Data[:0])
	conn, master := r.Connect(r.t, host), umad.Address{LID: r.PortInfo(host).MasterSMLID}
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; r.t.Context().Err() == nil; time.Sleep(250 * time.Microsecond) {
			assert.NoError(r.t, conn.Send(master, trap.Append(nil)))
		}
	})
	r.t.Cleanup(sending.Wait)
}

func TestAStormOfTrapsStarvesNothing(t *testing.T) {
	const fullInterval = time.Second
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{Sweep: sm.SweepConfig{FullInterval: fullInterval}})
		r.stormWithTraps(r.hosts[10])
		time.Sleep(promptly)

		r.Cut(uplinksOf(r.hosts[4])[0])
		r.requireRepair(promptly, r.hosts)

		group := r.gather(defaultBroadcast, r.hosts[1], r.hosts[15])
		time.Sleep(promptly)
		group.requireDelivery()

		r.SetRoute(r.hosts[4].Peer.Node, r.LID(r.hosts[12]), mad.NoPort) // only a full sweep finds this
		r.requireRepair(2*fullInterval+promptly, r.hosts)

		began := time.Now()
		require.NoError(t, m.UpdatePartitions(t.Context(), replaceWith(oneTenant(r.hosts[2], r.hosts[3]))))
		assert.LessOrEqual(t, time.Since(began), promptly, "a change of policy")
		assert.Greater(t, m.Stats().Traps, uint64(500))
	})
}

// follows reports whether each of hosts takes m for its master.
func (r *rig) follows(hosts []*topology.Port, m *manager) bool {
	for _, host := range hosts {
		if r.PortInfo(host).MasterSMLID != r.LID(m.port) {
			return false
		}
	}
	return true
}

func TestATakeoverDoesNotWaitForAMasterWhoseHostHangs(t *testing.T) {
	onSlowDevices(t, "ft3-128", func(_ *testing.T, r *rig) {
		master, standby := r.startPair(sm.Config{}, sm.Config{})
		master.freeze()
		r.Silence(master.port.Node)
		r.within(600*time.Millisecond, "the hosts know the new master", func() bool { return r.follows(r.hosts[1:], standby) })
		r.Cut(uplinksOf(r.hosts[40])[0])
		r.requireRepair(promptly, r.hosts[1:])
	})
}

func TestATakeoverRepairsWhatDiedWithTheMaster(t *testing.T) {
	for spine := range 2 {
		onSlowDevices(t, "ft3-128", func(_ *testing.T, r *rig) {
			const limit = 1500 * time.Millisecond
			master, standby := r.startPair(sm.Config{}, sm.Config{})
			leaf, began := master.port.Peer.Node, time.Now()
			others := r.hostsNotOn(leaf)
			master.freeze()
			r.PowerOff(uplinksOf(master.port)[spine].Peer.Node)
			r.PowerOff(leaf)
			r.requireRepair(limit, others)
			r.within(limit-time.Since(began), "the hosts know the new master", func() bool { return r.follows(others, standby) })
		})
	}
}

// stuckHandler is a log whose reader can stop reading.
type stuckHandler struct {
	stuck    atomic.Bool
	waiting  atomic.Int32
	released chan struct{}
}

func (*stuckHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h *stuckHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h *stuckHandler) WithGroup(string) slog.Handler          { return h }

func (h *stuckHandler) Handle(context.Context, slog.Record) error {
	if h.stuck.Load() {
		h.waiting.Add(1)
		<-h.released
	}
	return nil
}

func TestABlockedLogStallsNothing(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		log := &stuckHandler{released: make(chan struct{})}
		defer close(log.released)
		master, standby := r.startPair(sm.Config{Logger: slog.New(log)}, sm.Config{})
		log.stuck.Store(true)

		for _, host := range []*topology.Port{r.hosts[4], r.hosts[8]} {
			r.Cut(uplinksOf(host)[0])
			r.requireRepair(promptly, r.hosts)
			r.settle()
		}
		require.NotZero(t, log.waiting.Load())

		// A refused join is logged too.
		_, err := r.saClient(r.hosts[2]).Join(t.Context(), sa.JoinRequest{MGID: mad.GID{0xff, 0x12, 15: 9}})
		require.ErrorIs(t, err, mad.StatusInsufficientComponents)
		group := r.gather(defaultBroadcast, r.hosts[2], r.hosts[9])
		time.Sleep(time.Minute)
		group.requireDelivery()

		info, err := smp.NewClient(r.Connect(t, r.hosts[2])).SMInfo(t.Context(), smp.ToLID(r.LID(master.port)))
		require.NoError(t, err)
		assert.Equal(t, mad.SMMaster, info.State)
		assert.Equal(t, mad.SMStandby, standby.Snapshot().Role())
	})
}

func TestAMasterThatIsAskedWithoutPauseIsNotTakenForStuck(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		client, route := r.tool(r.hosts[5]), smp.ToLID(r.LID(r.hosts[0]))
		r.SetFirmware(slowWith(func(testfabric.Request) bool { return true }, 20*time.Millisecond))
		swept := m.sweepInBackground()
		time.Sleep(200 * time.Millisecond)
		r.SetFirmware(testfabric.Firmware{})
		for range 2000 {
			require.NoError(t, client.Get(t.Context(), route, 0, new(mad.SMInfo)))
			time.Sleep(20 * time.Millisecond)
		}
		require.NoError(t, <-swept)
		assert.NoError(t, m.Health())
	})
}
