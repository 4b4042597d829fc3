package testfabric_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

var slow = testfabric.Options{Timing: testfabric.SlowDevices(), Window: 64}

// flood sends Gets along a directed route with no flow control, and returns a
// function that tells when the answers came, counted from the sending.
func (r *rig) flood(count int, timeout time.Duration, path ...byte) (answers func() []time.Duration) {
	port, began := r.Attach(r.local), time.Now()
	request := mad.DirectedSMP{Header: mad.NewHeader(mad.ClassSMPDirected, mad.MethodGet, mad.AttrNodeInfo, 0), DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID}
	request.SetHops(0, uint8(len(path)))
	copy(request.InitialPath[1:], path)
	for range count {
		require.NoError(r.t, port.Send(&umad.Packet{Addr: umad.Address{LID: mad.PermissiveLID}, Data: request.Append(nil), Timeout: timeout}))
	}
	var times []time.Duration
	go func() {
		for port.Receive(new(umad.Packet)) == nil {
			times = append(times, time.Since(began))
		}
	}()
	return func() []time.Duration {
		time.Sleep(time.Second)
		port.Crash()
		synctest.Wait()
		return times
	}
}

func TestASlowDeviceServesOneAtATimeAndDropsWhatItCannotHold(t *testing.T) {
	const µs = time.Microsecond
	simulate(t, slow, func(t *testing.T, r *rig) {
		leaf, host := r.flood(6, time.Second, 1), r.flood(1, time.Second, 1, 2)
		assert.Equal(t, []time.Duration{210 * µs, 410 * µs, 610 * µs, 810 * µs}, leaf())
		assert.Equal(t, []time.Duration{220 * µs}, host(), "another device, one hop further")
		assert.Equal(t, 2, r.Dropped())
		assert.Len(t, r.flood(4, 500*µs, 1)(), 2, "the kernel drops late answers")
		info, err := r.conn.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Window)
	})
}

func TestARebootEmptiesTheQueue(t *testing.T) {
	simulate(t, slow, func(t *testing.T, r *rig) {
		before := r.flood(4, time.Second, 1)
		r.Reboot(r.leaf)
		after := r.flood(4, time.Second, 1)
		assert.Empty(t, before())
		assert.Len(t, after(), 4)
	})
}

func TestFirmwareDelaysRefusesAndRewrites(t *testing.T) {
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		sets := 0
		r.SetFirmware(testfabric.Firmware{
			Sees: func(q testfabric.Request) {
				if q.IsSet() {
					sets++
				}
			},
			Takes: func(q testfabric.Request) time.Duration {
				return map[bool]time.Duration{true: 15 * time.Millisecond}[q.Node == r.leaf]
			},
			Refuses: func(q testfabric.Request) mad.Status {
				return map[bool]mad.Status{true: mad.StatusInvalidValue}[q.IsSet()]
			},
			Answers: func(q testfabric.Request, answer []byte) bool {
				if q.AttributeID == mad.AttrSwitchInfo && !q.Node.IsSwitch() {
					answer[1] = 7
					return true
				}
				return false
			},
		})
		began := time.Now()
		assert.ErrorIs(t, r.set(toLeaf, 0, &mad.SwitchInfo{LinearFDBTop: 9}), mad.StatusInvalidValue)
		assert.Equal(t, 15*time.Millisecond, time.Since(began))
		var info mad.SwitchInfo
		require.NoError(t, r.client.Get(t.Context(), toLeaf, 0, &info))
		assert.Zero(t, info.LinearFDBTop)
		require.NoError(t, r.client.Get(t.Context(), toNear, 0, &info))
		assert.EqualValues(t, 7, info.LinearFDBCap)
		assert.Equal(t, 1, sets)
		assert.Empty(t, r.Violations())
	})
}
