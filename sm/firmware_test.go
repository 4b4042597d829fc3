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
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

func setsOptimizedSLToVL(q testfabric.Request) bool {
	return q.IsSMP() && q.IsSet() && q.AttributeID == mad.AttrSLToVLTable && q.Modifier&(mad.SLToVLAllInputs|mad.SLToVLAllOutputs) != 0
}

func setsPort0(q testfabric.Request) bool {
	return q.IsSMP() && q.IsSet() && q.Node.IsSwitch() && q.AttributeID == mad.AttrPortInfo && mad.PortNumber(q.Modifier) == 0
}

func setsMulticastTop(q testfabric.Request) bool {
	top, _ := multicastTopIn(q)
	return top != 0
}

// slowWith returns firmware that takes long for some requests.
func slowWith(which func(testfabric.Request) bool, takes time.Duration) testfabric.Firmware {
	return testfabric.Firmware{Takes: func(q testfabric.Request) time.Duration {
		if which(q) {
			return takes
		}
		return 0
	}}
}

// refusing returns firmware that refuses some requests, and a count of those.
func refusing(which func(testfabric.Request) bool, status mad.Status) (testfabric.Firmware, *atomic.Int32) {
	refusals := new(atomic.Int32)
	return testfabric.Firmware{Refuses: func(q testfabric.Request) mad.Status {
		if !which(q) {
			return mad.StatusOK
		}
		refusals.Add(1)
		return status
	}}, refusals
}

// requireFullService starts a manager with laneSettings, and checks that routes, lanes and multicast are soon in place.
func (r *rig) requireFullService(config sm.Config, limit time.Duration) *manager {
	r.t.Helper()
	config.QoS = laneSettings(20)
	m := r.start(r.hosts[0], config)
	r.within(limit, "the subnet is up", func() bool { return m.Snapshot().Up() })
	r.requireHealthy()
	r.requireLanes(20, nil)
	group := r.gather(defaultBroadcast, r.hosts[1], r.hosts[6], r.hosts[15])
	r.settle()
	group.requireDelivery()
	return m
}

func TestSetsThatAreKnownToBeSlowAreWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		which func(testfabric.Request) bool
		takes time.Duration
		sweep sm.SweepConfig
	}{
		"optimized SL-to-VL":                   {which: setsOptimizedSLToVL, takes: 450 * time.Millisecond},
		"port 0":                               {which: setsPort0, takes: 900 * time.Millisecond},
		"optimized SL-to-VL, by configuration": {setsOptimizedSLToVL, 1500 * time.Millisecond, sm.SweepConfig{LongTimeout: 2 * time.Second}},
		"port 0, for longer, by configuration": {setsPort0, 5 * time.Second, sm.SweepConfig{LongTimeout: 6 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				var repeats atomic.Int32
				seen, firmware := map[uint64]bool{}, slowWith(c.which, c.takes)
				firmware.Sees = func(q testfabric.Request) {
					if c.which(q) && seen[q.TransactionID] {
						repeats.Add(1)
					}
					seen[q.TransactionID] = true
				}
				r.SetFirmware(firmware)
				r.requireFullService(sm.Config{Sweep: c.sweep}, 30*time.Second)
				assert.Zero(t, repeats.Load(), "a Set was sent again while the switch was working on it")
				assert.Zero(t, r.Dropped())
			})
		})
	}
}

func TestSlowSetsAreWaitedForWhileSeveralMKeysAreTried(t *testing.T) {
	// At level 1 a port answers any Get and hides its key, so only a Set finds out which key is right.
	for name, protection := range map[string]uint8{"the key is hidden": 1, "Gets need the key": 2} {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				r.bringUp(sm.Config{Keys: sm.KeyConfig{M: 0x11, Protection: protection}}).crash()
				firmware := slowWith(func(q testfabric.Request) bool { return setsPort0(q) || setsOptimizedSLToVL(q) }, 700*time.Millisecond)
				r.SetFirmware(firmware)
				r.requireFullService(sm.Config{Keys: sm.KeyConfig{M: 0x33, OldM: []mad.Key{0x22, 0x11}, Protection: protection}}, time.Minute)
				for end := range r.design.EndPorts() {
					assert.Equal(t, mad.Key(0x33), r.PortInfo(end).MKey, end)
				}
			})
		})
	}
}

func TestARefusedFeatureIsDoneWithoutAndNotTriedAgain(t *testing.T) {
	for name, feature := range map[string]func(testfabric.Request) bool{"optimized SL-to-VL": setsOptimizedSLToVL, "MulticastFDBTop": setsMulticastTop} {
		for _, status := range []mad.Status{mad.StatusInvalidValue, mad.StatusUnsupportedAttribute} {
			t.Run(name+", "+status.Error(), func(t *testing.T) {
				onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
					firmware, refusals := refusing(feature, status)
					r.SetFirmware(firmware)
					m := r.requireFullService(sm.Config{}, 5*time.Second)
					require.NotZero(t, refusals.Swap(0))

					require.NoError(t, m.Reload(t.Context(), sm.Config{QoS: &qos.Settings{}}))
					require.NoError(t, m.Reload(t.Context(), sm.Config{QoS: laneSettings(30)}))
					r.requireLanes(30, nil)
					group := r.gather(mad.GID{0xff, 0x12, 15: 1}, r.hosts[2], r.hosts[13])
					require.NoError(t, m.Sweep(t.Context()))
					group.requireDelivery()
					assert.Zero(t, refusals.Load())
				})
			})
		}
	}
}

func TestOptionalFeaturesAreUsedUnlessTurnedOff(t *testing.T) {
	for name, links := range map[string]sm.LinkConfig{"default": {}, "PlainSLToVL": {PlainSLToVL: true}, "NoMulticastTop": {NoMulticastTop: true}} {
		t.Run(name, func(t *testing.T) {
			onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
				var optimized, top atomic.Bool
				r.SetFirmware(testfabric.Firmware{Sees: func(q testfabric.Request) {
					optimized.CompareAndSwap(false, setsOptimizedSLToVL(q))
					top.CompareAndSwap(false, setsMulticastTop(q))
				}})
				r.requireFullService(sm.Config{Links: links}, 5*time.Second)
				assert.Equal(t, !links.PlainSLToVL, optimized.Load(), "optimized SL-to-VL")
				assert.Equal(t, !links.NoMulticastTop, top.Load(), "MulticastFDBTop")
			})
		})
	}
}

// busyFor has a node answer Busy for a while, from the next request that it gets.
func (r *rig) busyFor(node *topology.Node, period time.Duration) (refusals *atomic.Int32) {
	var since time.Time
	firmware, refusals := refusing(func(q testfabric.Request) bool {
		if q.Node == node && since.IsZero() {
			since = time.Now()
		}
		return q.Node == node && time.Since(since) < period
	}, mad.StatusBusy)
	r.SetFirmware(firmware)
	return refusals
}

func TestABusySwitchIsAskedAgainAndMovesNoRoute(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		m, leaf := r.bringUp(sm.Config{}), r.hosts[9].Peer.Node
		r.ResetCounts()
		refusals := r.busyFor(leaf, 300*time.Millisecond)
		time.Sleep(40 * time.Second)
		require.NotZero(t, refusals.Load(), "in a light sweep")

		refusals = r.busyFor(leaf, 300*time.Millisecond)
		require.NoError(t, m.Sweep(t.Context()))
		require.NotZero(t, refusals.Load(), "in a full sweep")
		assert.Zero(t, r.Counts().Sets(mad.AttrLinearForwardingTable))
		assert.Empty(t, m.events(sm.EventLinkDown))
		assert.Empty(t, m.events(sm.EventDegraded))
	})
}

func TestBusyIsNotTakenForTheRefusalOfAFeature(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		type kind struct {
			node      *topology.Node
			attribute mad.AttributeID
		}
		asked := map[kind]bool{}
		firmware, _ := refusing(func(q testfabric.Request) bool {
			if !setsOptimizedSLToVL(q) && !setsMulticastTop(q) || asked[kind{q.Node, q.AttributeID}] {
				return false
			}
			asked[kind{q.Node, q.AttributeID}] = true
			return true
		}, mad.StatusBusy)
		var plain atomic.Int32
		firmware.Sees = func(q testfabric.Request) {
			if q.IsSMP() && q.IsSet() && q.Node.IsSwitch() && q.AttributeID == mad.AttrSLToVLTable && !setsOptimizedSLToVL(q) {
				plain.Add(1)
			}
		}
		r.SetFirmware(firmware)
		r.requireFullService(sm.Config{}, 5*time.Second)
		assert.Zero(t, plain.Load())
		for node := range r.design.Switches() {
			assert.NotZero(t, r.SwitchInfo(node).MulticastFDBTop, node)
		}
	})
}

func TestExtendedSpeedsAreReadWithTheirModifierBit(t *testing.T) {
	onSlowDevices(t, "ft2-16", func(t *testing.T, r *rig) {
		r.SetFirmware(testfabric.Firmware{Answers: func(q testfabric.Request, answer []byte) bool {
			var info mad.PortInfo
			if q.IsSMP() && q.AttributeID == mad.AttrPortInfo && q.Modifier&mad.ExtendedSpeedsModifier == 0 && info.Decode(answer) == nil {
				info.LinkSpeedExtActive, info.LinkSpeedExtSupported, info.LinkSpeedExtEnabled = 0, 0, 0
				info.Append(answer[:0])
			}
			return false
		}})
		requireRates := func(m *manager) {
			t.Helper()
			for _, host := range r.hosts[1:] {
				paths, err := m.Paths(r.hosts[0].GUID, host.GUID)
				require.NoError(t, err)
				require.NotEmpty(t, paths)
				require.Equal(t, mad.Rate100, paths[0].Rate, host)
			}
		}
		master, standby := r.startPair(sm.Config{}, sm.Config{})
		requireRates(master)
		r.Reboot(r.hosts[5].Node)
		r.settle()
		requireRates(master)
		require.NoError(t, master.Sweep(t.Context()))
		requireRates(master)
		master.crash()
		standby.await(upAsMaster)
		requireRates(standby)
	})
}

// load is the most SMPs that were outstanding at once: in all, and at one device.
type load struct{ wire, device atomic.Int32 }

// watchLoad follows devices that take the given time for each SMP, with no cost for hops. It leaves NodeInfo
// out of a device's load, because nobody can know which device is behind a cable before asking it.
func (r *rig) watchLoad(service time.Duration) *load {
	type outstanding struct {
		node  *topology.Node
		probe bool
		until time.Time
	}
	var all []outstanding
	peak := new(load)
	r.SetFirmware(testfabric.Firmware{Sees: func(q testfabric.Request) {
		now := time.Now()
		all = slices.DeleteFunc(all, func(o outstanding) bool { return !o.until.After(now) })
		all = append(all, outstanding{q.Node, q.AttributeID == mad.AttrNodeInfo, now})
		free, here := now, int32(0)
		for _, o := range all {
			if o.node == q.Node && o.until.After(free) {
				free = o.until
			}
			if o.node == q.Node && !o.probe {
				here++
			}
		}
		all[len(all)-1].until = free.Add(service)
		peak.wire.Store(max(peak.wire.Load(), int32(len(all))))
		peak.device.Store(max(peak.device.Load(), here))
	}})
	return peak
}

func TestTheWindowsAreKeptAndUsed(t *testing.T) {
	const service = 200 * time.Microsecond
	for name, c := range map[string]struct {
		sweep        sm.SweepConfig
		wire, device int32
	}{
		"default":            {sm.SweepConfig{}, 32, 2},
		"one at each device": {sm.SweepConfig{Window: 8, DeviceWindow: 1}, 8, 1},
		"wide":               {sm.SweepConfig{Window: 48, DeviceWindow: 4}, 48, 4},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-64", testfabric.Options{Timing: testfabric.Timing{Service: service}}, func(t *testing.T, r *rig) {
				peak := r.watchLoad(service)
				m := r.bringUp(sm.Config{Sweep: c.sweep, QoS: laneSettings(20)})
				swept := m.sweepInBackground() // a sweep and a repair share the windows
				time.Sleep(5 * time.Millisecond)
				r.Reboot(r.hosts[40].Node)
				<-swept
				r.settle()
				r.requireHealthy()
				assert.Equal(t, c.wire, peak.wire.Load(), "on the wire")
				assert.Equal(t, c.device, peak.device.Load(), "at one device")
			})
		})
	}
}

func TestABringUpKeepsManyDevicesBusyAndOverrunsNone(t *testing.T) {
	for name, shape := range map[string]topology.Shape{
		"two levels":            topology.Named("ft2-64"),
		"three levels":          topology.Named("ft3-128"),
		"eight parallel cables": topology.ThreeLevel{Radix: 32, Pods: 4},
	} {
		t.Run(name, func(t *testing.T) {
			design, err := topology.Generate(shape, topology.GenerateOptions{})
			require.NoError(t, err)
			simulateOn(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
				began := time.Now()
				r.start(r.hosts[0], sm.Config{}).await((*sm.Snapshot).Up)
				oneByOne := time.Duration(r.Counts().Gets()+r.Counts().Sets()) * testfabric.SlowDevices().Service
				assert.Less(t, time.Since(began), oneByOne/6)
				assert.Zero(t, r.Dropped())
				r.requireHealthy()
			})
		})
	}
}
