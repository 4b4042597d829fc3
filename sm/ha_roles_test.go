package sm_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/minhop"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// askOften has host 1 ask for its path to host 3 every few milliseconds. Its result is the longest time without an answer.
func (r *rig) askOften() (longestGap func() time.Duration) {
	client := sa.Options{Timeout: 2 * time.Millisecond, Attempts: 1}.NewClient(r.Connect(r.t, r.hosts[1]))
	ctx, cancel := context.WithCancel(r.t.Context())
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for last := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			_, err := client.Path(ctx, sa.PathQuery{DLID: r.LID(r.hosts[3])})
			if longest = max(longest, time.Since(last)); err == nil {
				last = time.Now()
			}
		}
		result <- longest
	}()
	return func() time.Duration { cancel(); return <-result }
}

func TestChangeOfMasterChangesNothingElse(t *testing.T) {
	const planned = 10 * time.Millisecond
	for name, c := range map[string]struct {
		end    func(r *rig, master *manager)
		reason election.Reason
		gap    time.Duration
	}{
		"crash":     {func(_ *rig, m *manager) { m.crash() }, "master-lost", 150 * time.Millisecond},
		"freeze":    {func(_ *rig, m *manager) { m.freeze() }, "master-lost", 310 * time.Millisecond},
		"lost link": {func(r *rig, m *manager) { r.Cut(m.port) }, "master-lost", 310 * time.Millisecond},
		"stop":      {func(_ *rig, m *manager) { m.stop() }, "handover", planned},
		"Handover":  {func(r *rig, m *manager) { require.NoError(r.t, m.Handover(r.t.Context(), 0)) }, "handover", planned},
		"priority": {func(r *rig, m *manager) {
			require.NoError(r.t, m.Reload(r.t.Context(), sm.Config{Priority: 1, Partitions: together(r.hosts[1:4]...)}))
		}, "handover", planned},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				config := sm.Config{Partitions: together(r.hosts[1:4]...)}
				first, second := r.startPair(config, config)
				before, longestGap := r.state(), r.askOften()
				c.end(r, first)
				assert.Equal(t, c.reason, second.await((*sm.Snapshot).Configured).Reason())
				time.Sleep(50 * time.Millisecond)
				assert.Less(t, longestGap(), c.gap)
				time.Sleep(12 * time.Second)
				assert.True(t, second.Snapshot().Up(), second.Snapshot().Problems())
				assert.Len(t, second.events(sm.EventRole), 2)
				if after := r.state(); name != "lost link" {
					r.requireMaster(second)
					assert.Equal(t, before.LFTs, after.LFTs)
					assert.Equal(t, before.LIDs, after.LIDs)
					assert.Equal(t, before.PKeys[1:11], after.PKeys[1:11]) // what SELF grants moves with the master
					assert.Zero(t, r.Counts().From(second.port).Sets(mad.AttrLinearForwardingTable))
				}
			})
		})
	}
}

func TestHandoverErrors(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second := r.startPair(sm.Config{}, sm.Config{})
		assert.Equal(t, &sm.NotMasterError{Master: first.port.GUID}, second.Handover(t.Context(), 0))
		assert.ErrorIs(t, first.Handover(t.Context(), r.hosts[3].GUID), sm.ErrNoStandby)
		second.freeze()
		assert.ErrorIs(t, first.Handover(t.Context(), 0), sm.ErrNoStandby)
		require.NoError(t, first.Sweep(t.Context()))
		r.requireMaster(first)
	})
}

func TestFailBack(t *testing.T) {
	for name, masterPriority := range map[string]mad.Priority{"by default": 0, "not with MasterPriority": 15} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				config := sm.Config{Priority: 9, Election: sm.ElectionConfig{MasterPriority: masterPriority}}
				first, second := r.startPair(config, config)
				first.crash()
				second.await((*sm.Snapshot).Up)
				before, longestGap := r.state(), r.askOften()
				first = r.start(first.port, config)
				time.Sleep(3 * time.Second)
				assert.Less(t, longestGap(), 10*time.Millisecond)
				assert.Equal(t, before, r.state())
				if masterPriority == 0 {
					first, second = second, first
				}
				r.requireMaster(second)
				assert.True(t, first.Snapshot().Warm())
			})
		})
	}
}

func TestSuccessorIsWatchedAtOnce(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first, second := r.startPair(sm.Config{}, sm.Config{})
		third := r.start(r.hosts[6], sm.Config{})
		r.settle()
		first.crash()
		second.await((*sm.Snapshot).Up)
		time.Sleep(100 * time.Millisecond)
		killed := time.Now()
		second.crash()
		third.await((*sm.Snapshot).Up)
		assert.Less(t, time.Since(killed), 500*time.Millisecond)
	})
}

// hangingEngine ignores its context while hang holds a channel.
type hangingEngine struct {
	minhop.Engine
	hang atomic.Pointer[chan struct{}]
}

func (e *hangingEngine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	if hang := e.hang.Load(); hang != nil {
		<-*hang
	}
	return e.Engine.Route(ctx, request)
}

func TestStuckMasterStepsDown(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		engine, hang := new(hangingEngine), make(chan struct{})
		first, second := r.startPair(sm.Config{Routing: engine}, sm.Config{})
		engine.hang.Store(&hang)
		r.Cut(r.trunks()[0])
		second.await((*sm.Snapshot).Up)
		r.requireHealthy()
		assert.Equal(t, election.ReasonStuck, first.await(inRole(mad.SMNotActive)).Reason())
		assert.Error(t, first.Health())

		close(hang)
		first.await((*sm.Snapshot).Up)
		assert.NoError(t, first.Health())
		r.requireMaster(first)
	})
}

func TestRivalThatWillNotYield(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{Priority: 9})
		rival := r.Connect(t, r.hosts[7])
		for _, class := range []mad.Class{mad.ClassSMP, mad.ClassSMPDirected} {
			_, err := rival.Handle(umad.Service{Class: class, Methods: []mad.Method{mad.MethodGet}}, func(request *umad.Packet) {
				var packet mad.SMP
				assert.NoError(t, packet.Decode(request.Data))
				packet.Header = packet.Reply(mad.StatusOK)
				(&mad.SMInfo{GUID: r.hosts[7].GUID, Key: 1, State: mad.SMMaster}).Append(packet.Data[:0])
				_ = rival.Send(request.Addr, packet.Append(nil))
			})
			require.NoError(t, err)
		}
		_, err := rival.ClaimSM()
		require.NoError(t, err)
		m.await(suffers(sm.ErrRival))

		r.ResetCounts()
		r.Cut(r.trunks()[0])
		time.Sleep(20 * time.Second)
		assert.Zero(t, r.Counts().Sets(), "it does not fight")
		require.NoError(t, rival.Close())
		m.await((*sm.Snapshot).Up)
		r.settle()
		r.requireHealthy()
		assert.Len(t, m.events(sm.EventAlarm), 2)
	})
}

func TestOtherSMKey(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		first := r.bringUp(sm.Config{})
		second := r.start(r.hosts[7], sm.Config{Keys: sm.KeyConfig{SM: new(mad.Key(7))}})
		first.await(suffers(sm.ErrRival))
		second.await(suffers(sm.ErrRival))
		time.Sleep(15 * time.Second)
		r.ResetCounts()
		time.Sleep(30 * time.Second)
		assert.Zero(t, r.Counts().Sets(), "they do not fight")
		second.stop()
		time.Sleep(5 * time.Second)
		assert.True(t, first.Snapshot().Up())
		r.requireMaster(first)
	})
}

func TestStandbyWithoutTheMKey(t *testing.T) {
	for _, protection := range []uint8{1, 2} {
		simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
			keys := sm.KeyConfig{M: 0x5ec2e7, Protection: protection}
			first, second := r.bringUp(sm.Config{Keys: keys}), r.start(r.hosts[7], sm.Config{Priority: 9})
			time.Sleep(20 * time.Second)
			snapshot := second.Snapshot()
			assert.NotEqual(t, mad.SMMaster, snapshot.Role())
			assert.ErrorContains(t, &sm.DegradedError{Problems: append(snapshot.Problems(), snapshot.Warnings()...)}, "M_Key")
			r.ResetCounts()
			time.Sleep(20 * time.Second)
			assert.Zero(t, r.Counts().From(second.port).Sets())
			assert.Equal(t, protection == 1, r.Counts().From(second.port).Gets() > 50)

			require.NoError(t, second.Reload(t.Context(), sm.Config{Priority: 9, Keys: keys}))
			time.Sleep(12 * time.Second)
			first.await((*sm.Snapshot).Warm)
			second.await((*sm.Snapshot).Up)
			r.requireMaster(second)
		})
	}
}

func TestNewMKeyOnOneManagerOnly(t *testing.T) {
	for _, c := range []struct {
		protection uint8
		onMaster   bool
	}{{1, true}, {1, false}, {2, true}, {2, false}} {
		simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
			config := sm.Config{Keys: sm.KeyConfig{M: 0x01d, Protection: c.protection}}
			first, second := r.startPair(config, config)
			config.Keys.M = 0x2e3
			if c.onMaster {
				config.Priority = 9
				require.NoError(t, first.Reload(t.Context(), config))
			} else {
				require.NoError(t, second.Reload(t.Context(), config))
			}
			time.Sleep(15 * time.Second)
			assert.NotEqual(t, mad.SMMaster, second.Snapshot().Role(), c)
			assert.Len(t, first.events(sm.EventRole), 1, c)
			r.requireMaster(first)
		})
	}
}

// A master sends the key that the port has, as OpenSM does.
func TestFirstMKeyOnTheStandbyOnly(t *testing.T) {
	for _, protection := range []uint8{0, 1, 2} {
		simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
			first, second := r.startPair(sm.Config{}, sm.Config{Keys: sm.KeyConfig{M: 0x2e3, Protection: protection}})
			require.NoError(t, first.Handover(t.Context(), 0), protection)
			first.stop()
			second.await((*sm.Snapshot).Up)
			r.requireMKey(0x2e3, protection)
			if protection == 2 {
				_, err := smp.NewClient(r.Connect(t, r.hosts[1])).SMInfo(t.Context(), smp.ToLID(r.LID(second.port)))
				assert.ErrorIs(t, err, umad.ErrTimeout)
			}
		})
	}
}

func TestStandbyOnlyReadsAndAtABoundedRate(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		_, standby := r.startPair(sm.Config{}, sm.Config{})
		busiest := 0
		for range 120 {
			r.ResetCounts()
			time.Sleep(50 * time.Millisecond)
			counts := r.Counts().From(standby.port)
			require.Zero(t, counts.Sets())
			busiest = max(busiest, counts.Gets())
		}
		assert.InDelta(t, 5000/20, busiest, 60)
	})
}
