package smp_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// allAttempts is how long a silent device keeps one request waiting.
const allAttempts = umad.DefaultAttempts * umad.DefaultTimeout

// inSlowLab runs a test in simulated time, on devices that serve one SMP at a time from a short queue.
func inSlowLab(t *testing.T, test func(*testing.T, *lab)) {
	synctest.Test(t, func(t *testing.T) { test(t, newLab(t, testfabric.Options{Timing: testfabric.SlowDevices()})) })
}

// amongHosts runs a test with the 63 other hosts of a fabric, each of which takes a millisecond for an SMP.
func amongHosts(t *testing.T, test func(*testing.T, *testfabric.Fabric, *smp.Client, []*topology.Port)) {
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft2-64")
		require.NoError(t, err)
		sim := testfabric.New(design, testfabric.Options{Timing: testfabric.Timing{Service: time.Millisecond, Queue: smp.DefaultDeviceWindow}})
		client := smp.NewClient(sim.Connect(t, design.Local))
		sim.Configure(design.Local)
		var hosts []*topology.Port
		for port := range design.EndPorts() {
			if !port.Node.IsSwitch() && port != design.Local {
				hosts = append(hosts, port)
			}
		}
		test(t, sim, client, hosts)
	})
}

func TestEachKeepsTheWindowFullAndNoFuller(t *testing.T) {
	amongHosts(t, func(t *testing.T, sim *testfabric.Fabric, client *smp.Client, hosts []*topology.Port) {
		const rounds = 10
		began := time.Now()
		require.NoError(t, client.Each(t.Context(), rounds*smp.DefaultWindow, func(i int) {
			_, err := client.NodeInfo(t.Context(), smp.ToLID(sim.LID(hosts[i%len(hosts)])))
			assert.NoError(t, err)
		}))
		assert.GreaterOrEqual(t, time.Since(began), rounds*time.Millisecond)
		assert.LessOrEqual(t, time.Since(began), (rounds+2)*time.Millisecond)
	})
}

func TestEachSpreadsWorkThatIsListedDeviceByDevice(t *testing.T) {
	amongHosts(t, func(t *testing.T, sim *testfabric.Fabric, client *smp.Client, hosts []*topology.Port) {
		const devices, each = smp.DefaultWindow / smp.DefaultDeviceWindow, 100
		began := time.Now()
		require.NoError(t, client.Each(t.Context(), devices*each, func(i int) {
			_, err := client.NodeInfo(t.Context(), smp.ToLID(sim.LID(hosts[i/each])))
			assert.NoError(t, err)
		}))
		assert.Equal(t, each*time.Millisecond, time.Since(began))
		assert.Zero(t, sim.Dropped())
	})
}

func TestSilentDevicesHoldUpNoOtherAndCostABoundedTime(t *testing.T) {
	amongHosts(t, func(t *testing.T, sim *testfabric.Fabric, client *smp.Client, hosts []*topology.Port) {
		const silent, each = 20, 50
		for _, host := range hosts[:silent] {
			sim.Silence(host.Node)
		}
		began := time.Now()
		require.NoError(t, client.Each(t.Context(), (silent+1)*each, func(i int) {
			_, err := client.NodeInfo(t.Context(), smp.ToLID(sim.LID(hosts[i/each])))
			if i < silent*each {
				assert.ErrorIs(t, err, umad.ErrTimeout)
				return
			}
			assert.NoError(t, err)
			assert.Less(t, time.Since(began), umad.DefaultTimeout/2)
		}))
		assert.Less(t, time.Since(began), 2*allAttempts+umad.DefaultTimeout)
	})
}

func TestAnIgnoredAttributeFailsNoRequestForAnother(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		l.SetFilter(func(p testfabric.Packet) bool { return p.AttributeID == mad.AttrSwitchInfo })
		var ignored sync.WaitGroup
		for range 10 {
			ignored.Go(func() {
				_, err := l.client.SwitchInfo(t.Context(), l.toLeaf)
				assert.ErrorIs(t, err, umad.ErrTimeout)
			})
		}
		synctest.Wait()
		_, err := l.client.NodeInfo(t.Context(), l.toLeaf)
		require.NoError(t, err)
		ignored.Wait()
	})
}

func TestAnOverdueSMPKeepsItsPlaceAtTheDevice(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		l.SetFirmware(testfabric.Firmware{Takes: func(testfabric.Request) time.Duration { return 90 * time.Millisecond }})
		require.NoError(t, l.client.Each(t.Context(), 20, func(i int) {
			_, err := l.client.NodeInfo(t.Context(), l.toLeaf.WithKey(mad.Key(i)))
			assert.NoError(t, err)
		}))
		assert.EqualValues(t, 20, l.conn.Sent())
	})
}

func TestRequestsThatGiveUpLeaveTheDeviceFree(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		// Some of these end at the very moment of their turn.
		require.NoError(t, l.client.Each(t.Context(), 200, func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
			defer cancel()
			_, _ = l.client.NodeInfo(ctx, l.toLeaf)
		}))
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		assert.NoError(t, l.client.Set(ctx, l.toLeaf, mad.SLToVLAllInputs|mad.SLToVLAllOutputs, new(mad.SLToVLTable)), "it needs the whole device")
	})
}

func TestSlowSetsAreSentOnceAndFailNothingBehindThem(t *testing.T) {
	const key mad.Key = 0xbeef
	for name, set := range map[string]func(context.Context, *lab, *smp.Client) error{
		"port 0": func(ctx context.Context, l *lab, client *smp.Client) error {
			_, err := client.SetPortInfo(ctx, l.toLeaf, 0, l.PortInfo(l.local.Peer.EndPort()).Unchanged())
			return err
		},
		"optimized SL-to-VL": func(ctx context.Context, l *lab, client *smp.Client) error {
			return client.Set(ctx, l.toLeaf, mad.SLToVLAllInputs|1, new(mad.SLToVLTable))
		},
	} {
		for _, keys := range [][]mad.Key{{key}, {key, 1, 2}} {
			inSlowLab(t, func(t *testing.T, l *lab) {
				l.EditPortInfo(l.local.Peer.EndPort(), func(p *mad.PortInfo) { p.MKey, p.MKeyProtectBits = key, 2 })
				l.SetFirmware(testfabric.Firmware{Takes: func(q testfabric.Request) time.Duration {
					if q.IsSet() {
						return 900 * time.Millisecond
					}
					return 0
				}})
				client := smp.Options{MKeys: keys}.NewClient(l.conn)
				require.NoError(t, client.Each(t.Context(), 6, func(i int) {
					if i%3 == 0 {
						assert.NoError(t, set(t.Context(), l, client), name)
					} else {
						assert.NoError(t, client.Get(t.Context(), l.toLeaf, 0, new(mad.NodeInfo)), name)
					}
				}))
				assert.EqualValues(t, 6, l.conn.Sent(), name)
			})
		}
	}
}

func TestASlowSetLeavesTheSharedWindowAsEarlyAsAnyOther(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		client := smp.Options{Window: 1}.NewClient(l.conn)
		l.Silence(l.neighbour.Node)
		began := time.Now()
		var set sync.WaitGroup
		set.Go(func() { _, _ = client.SetPortInfo(t.Context(), l.toNeighbour, 0, mad.PortInfo{}) })
		synctest.Wait()
		_, err := client.NodeInfo(t.Context(), l.toLeaf)
		require.NoError(t, err)
		assert.Less(t, time.Since(began), umad.DefaultTimeout/4)
		set.Wait()
		assert.Equal(t, umad.DefaultAttempts*smp.DefaultLongTimeout, time.Since(began))
	})
}

func TestALateAnswerCountsWhileOtherKeysAreTried(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		l.EditPortInfo(l.neighbour, func(p *mad.PortInfo) { p.MKey, p.MKeyProtectBits = 1, 2 })
		l.SetFirmware(testfabric.Firmware{Takes: func(testfabric.Request) time.Duration { return 300 * time.Millisecond }})
		client := smp.Options{MKeys: []mad.Key{1, 2, 3}}.NewClient(l.conn)
		_, err := client.NodeInfo(t.Context(), l.toNeighbour)
		require.NoError(t, err)

		time.Sleep(time.Second)
		l.SetFirmware(testfabric.Firmware{})
		sent := l.conn.Sent()
		_, err = client.NodeInfo(t.Context(), l.toNeighbour)
		require.NoError(t, err)
		assert.Equal(t, sent+1, l.conn.Sent(), "the key that was sent last is not taken for the right one")
	})
}

func TestBusyIsRetriedForAsLongAsTheAttemptsWouldTake(t *testing.T) {
	for _, busyFor := range []time.Duration{300 * time.Millisecond, time.Hour} {
		inSlowLab(t, func(t *testing.T, l *lab) {
			began := time.Now()
			l.SetFirmware(testfabric.Firmware{Refuses: func(testfabric.Request) mad.Status {
				if time.Since(began) < busyFor {
					return mad.StatusBusy
				}
				return mad.StatusOK
			}})
			_, err := l.client.NodeInfo(t.Context(), l.toLeaf)
			if busyFor < allAttempts {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, mad.StatusBusy)
			}
			assert.WithinDuration(t, began.Add(min(busyFor, allAttempts)), time.Now(), 30*time.Millisecond)
			assert.Less(t, l.conn.Sent(), uint64(40))
		})
	}
}

func TestAPacedClientStartsFewAtOnce(t *testing.T) {
	amongHosts(t, func(t *testing.T, sim *testfabric.Fabric, client *smp.Client, hosts []*topology.Port) {
		paced, began := client.Paced(3), time.Now()
		require.NoError(t, paced.Each(t.Context(), 30, func(i int) {
			_, err := paced.NodeInfo(t.Context(), smp.ToLID(sim.LID(hosts[i])))
			assert.NoError(t, err)
		}))
		assert.Equal(t, 10*time.Millisecond, time.Since(began))
	})
}

func TestATransportThatDropsNothingHasNoDeviceWindowUnlessAsked(t *testing.T) {
	l := newLab(t, testfabric.Options{Window: 64})
	all, device := l.client.Windows()
	assert.Equal(t, [2]int{64, 64}, [2]int{all, device})
	all, device = smp.Options{DeviceWindow: 3}.NewClient(l.conn).Windows()
	assert.Equal(t, [2]int{64, 3}, [2]int{all, device})
}
