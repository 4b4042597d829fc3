package testfabric_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

func TestATrapIsRepeatedUntilItIsRepressed(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		traps := r.listen(r.conn, mad.ClassSMP, mad.MethodTrap)
		r.Cut(r.far)
		began := time.Now()
		<-traps
		trap := <-traps
		assert.Equal(t, testfabric.TrapInterval, time.Since(began))
		var packet mad.SMP
		var notice mad.Notice
		require.NoError(t, packet.Decode(trap.Data))
		require.NoError(t, notice.Decode(packet.Data[:]))
		want := mad.NewLinkStateNotice(r.LID(r.far.Peer))
		assert.Equal(t, want, notice)

		packet.Method = mad.MethodTrapRepress
		require.NoError(t, r.conn.Send(trap.Addr, packet.Append(nil)))
		r.SetFaults(testfabric.Faults{LoseTraps: true})
		r.Restore(r.far)
		r.SetFaults(testfabric.Faults{})
		time.Sleep(time.Minute)
		assert.Empty(t, traps)
		assert.Zero(t, r.PendingTraps())
	})
}

func TestARebootedSwitchForgetsEverything(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		r.PowerOff(r.leaf)
		assert.Equal(t, mad.PortDown, r.PortInfo(r.local).State)
		r.Reboot(r.leaf)
		assert.Equal(t, mad.PortInit, r.PortInfo(r.local).State)
		assert.Zero(t, r.LID(r.local.Peer))
		assert.Equal(t, []byte{byte(mad.NoPort)}, r.LFT(r.leaf))
		assert.NotZero(t, r.LID(r.local))
	})
}

func TestASilentSwitchStillForwardsByLID(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		r.Silence(r.leaf)
		require.ErrorIs(t, r.ping(toLeaf), umad.ErrTimeout)
		require.ErrorIs(t, r.ping(toNear), umad.ErrTimeout)
		require.NoError(t, r.ping(smp.ToLID(r.LID(r.near))))
		r.Revive(r.leaf)
		require.NoError(t, r.ping(toNear))
	})
}

func TestLossHitsRequestsAndResponses(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFaults(testfabric.Faults{Loss: 0.5})
		r.client = smp.Options{Attempts: 1}.NewClient(r.conn)
		answered := 0
		for range 1000 {
			if r.ping(toNear) == nil {
				answered++
			}
		}
		assert.InDelta(t, 250, answered, 50)
	})
}

func TestTooManySMPsAtOnceAreDropped(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFaults(testfabric.Faults{Latency: time.Millisecond, VL15Buffers: 4})
		for _, window := range []int{4, 7} {
			r.client = smp.Options{Window: window, DeviceWindow: window}.NewClient(r.conn)
			began := time.Now()
			require.NoError(t, r.client.Each(t.Context(), window, func(int) { assert.NoError(t, r.ping(toLeaf)) }))
			assert.Equal(t, window-4, r.Overruns())
			assert.Equal(t, window == 4, time.Since(began) == 2*time.Millisecond)
		}
	})
}

func TestAPausedManagerKeepsItsClaimAndACrashedOneDoesNot(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		isSM := func() bool { return r.PortInfo(r.near).CapabilityMask.Has(mad.CapIsSM) }
		traps := r.listen(r.conn, mad.ClassSMP, mad.MethodTrap)
		program := r.Attach(r.near)
		conn := umad.NewConn(program)
		asked := r.listen(conn, mad.ClassSMPDirected, mad.MethodGet)
		_, err := conn.ClaimSM()
		require.NoError(t, err)
		assert.Equal(t, r.LID(r.near), (<-traps).Addr.LID)
		_, err = r.Attach(r.near).ClaimSM()
		require.Error(t, err)

		program.Pause()
		_, err = r.client.SMInfo(t.Context(), toNear)
		require.ErrorIs(t, err, umad.ErrTimeout)
		assert.Empty(t, asked)
		assert.True(t, isSM())
		program.Resume()
		synctest.Wait()
		assert.Len(t, asked, umad.DefaultAttempts)

		program.Crash()
		<-conn.Done()
		assert.False(t, isSM())
		_, err = r.client.SMInfo(t.Context(), toNear)
		require.ErrorIs(t, err, mad.StatusUnsupportedAttribute)
	})
}
