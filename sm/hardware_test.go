package sm_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func basePort0(_ *topology.Node, device *testfabric.Device) { device.EnhancedPort0 = false }

// portInfoIn returns the PortInfo that a packet carries, or nil, and the number of its port.
func portInfoIn(p testfabric.Packet, method mad.Method) (*mad.PortInfo, mad.PortNumber) {
	var info mad.PortInfo
	if p.AttributeID != mad.AttrPortInfo || p.Method != method || p.Decode(&info) != nil {
		return nil, 0
	}
	return &info, mad.PortNumber(p.Modifier)
}

func TestPort0WithoutALinkState(t *testing.T) {
	for name, c := range map[string]struct {
		options testfabric.Options
		state   mad.PortState
	}{
		"base, none":     {testfabric.Options{Device: basePort0}, 0},
		"base, Down":     {testfabric.Options{Device: basePort0}, mad.PortDown},
		"base, Init":     {testfabric.Options{Device: basePort0}, mad.PortInit},
		"enhanced, Down": {testfabric.Options{}, mad.PortDown},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-16", c.options, func(t *testing.T, r *rig) {
				for node := range r.design.Switches() {
					r.Tamper(node, func(response testfabric.Packet) {
						if info, number := portInfoIn(response, mad.MethodGetResp); info != nil && number == 0 {
							info.State = c.state
							response.Encode(info)
						}
					})
				}
				first, second := r.startPair(sm.Config{}, sm.Config{})
				first.crash()
				second.await((*sm.Snapshot).Up)
				r.requireMaster(second)
				require.NoError(t, r.Deliver(r.hosts[1], r.hosts[14], mad.DefaultPKey))
				r.settle()
				r.ResetCounts()
				require.NoError(t, second.Sweep(t.Context()))
				assert.Zero(t, r.Counts().Sets())
			})
		})
	}
}

func TestPortsThatStartWithThePermissiveLID(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(_ *testing.T, r *rig) {
		for end := range r.design.EndPorts() {
			r.EditPortInfo(end, func(info *mad.PortInfo) { info.LID = 0xffff })
		}
		r.bringUp(sm.Config{})
		r.requireHealthy()
	})
}

// slowLinks keeps each link that a host is told to restart down for a while, and loses the answer. It counts the restarts.
func (r *rig) slowLinks(training time.Duration) (restarts func() int) {
	var mu sync.Mutex
	told, count := map[*topology.Port]bool{}, 0
	r.SetFilter(func(p testfabric.Packet) bool {
		mu.Lock()
		defer mu.Unlock()
		if info, _ := portInfoIn(p, mad.MethodSet); info != nil {
			told[p.To] = info.State == mad.PortDown
		}
		return false
	})
	r.OnSet(func(p testfabric.Packet) {
		mu.Lock()
		restarted := told[p.To]
		if delete(told, p.To); restarted {
			count++
		}
		if mu.Unlock(); restarted {
			r.Cut(p.To)
			time.AfterFunc(training, func() { r.Restore(p.To) })
		}
	})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return count
	}
}

func TestRestartedLinksTakeTimeToTrain(t *testing.T) {
	for _, training := range []time.Duration{time.Millisecond, 100 * time.Millisecond, 5 * time.Second} {
		t.Run(fmt.Sprint(training), func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				restarts := r.slowLinks(training)
				r.start(r.hosts[0], sm.Config{Links: sm.LinkConfig{MaxVLs: mad.VLs2}}).await((*sm.Snapshot).Up)
				for _, host := range r.hosts {
					require.Equal(t, mad.PortActive, r.PortInfo(host).State, host)
				}
				assert.Equal(t, len(r.hosts), restarts())
			})
		})
	}
}

func TestRestartedLinkIsNotAwaitedForEver(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		r.PowerOff(r.hosts[4].Node)
		m := r.bringUp(sm.Config{Links: sm.LinkConfig{MaxVLs: mad.VLs2}})
		r.slowLinks(time.Hour)
		r.Reboot(r.hosts[4].Node)
		r.settle()
		assert.False(t, m.Snapshot().Up())
		m.await((*sm.Snapshot).Up)
	})
}

func TestLanesAreSetBeforeALinkIsArmed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		early := false
		r.OnSet(func(testfabric.Packet) {
			for a, b := range r.design.Links() {
				if x, y := r.PortInfo(a), r.PortInfo(b); max(x.State, y.State) == mad.PortArmed {
					early = early || x.OperationalVLs != mad.VLs2 || y.OperationalVLs != mad.VLs2
				}
			}
		})
		r.bringUp(sm.Config{Links: sm.LinkConfig{MaxVLs: mad.VLs2}})
		assert.False(t, early)
	})
}

// A port that is Down need keep nothing of a Set, and only its states mean anything in the answer.
func TestSettingsThatMetADownLinkAreSentAgain(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		front, config := r.hosts[4].Peer, sm.Config{Isolation: sm.IsolationConfig{Enforcement: sm.EnforceOff}}
		m := r.bringUp(config)
		lax := func(info *mad.PortInfo) {
			info.PartitionEnforcementInbound, info.PartitionEnforcementOutbound = false, false
		}
		var once sync.Once
		r.Tamper(front.Node, func(response testfabric.Packet) {
			if info, number := portInfoIn(response, mad.MethodGetResp); info != nil && number == front.Number && info.PartitionEnforcementInbound {
				once.Do(func() {
					lax(info)
					info.State = mad.PortDown
					response.Encode(info)
				})
			}
		})
		_ = m.Reload(t.Context(), sm.Config{})
		r.Cut(front)
		r.EditPortInfo(front, lax)
		r.Restore(front)
		time.Sleep(time.Minute)
		r.requireHealthy()
		assert.True(t, r.PortInfo(front).PartitionEnforcementInbound)
	})
}

// ownTrapsFromLID0 is an adapter whose own traps come with no source.
type ownTrapsFromLID0 struct{ umad.Port }

func (p ownTrapsFromLID0) Receive(packet *umad.Packet) error {
	err := p.Port.Receive(packet)
	var smp mad.SMP
	if info, _ := p.Info(); err == nil && smp.Decode(packet.Data) == nil && smp.Method == mad.MethodTrap && packet.Addr.LID == info.LID {
		packet.Addr.LID = 0
	}
	return err
}

func TestTrapOfTheLocalPortIsRepressed(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		conn := umad.NewConn(ownTrapsFromLID0{r.Attach(r.hosts[0])})
		defer conn.Close()
		m, err := sm.New(conn, sm.Config{})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { assert.NoError(t, m.Run(ctx)) })
		r.settle()
		r.Rename(r.hosts[0].Node, "renamed")
		r.settle()
		assert.NotZero(t, m.Stats().Traps)
		assert.Zero(t, r.PendingTraps())
	})
}
