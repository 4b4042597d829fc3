package dispatch_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/umad"
)

func TestTheWindowIsFilledAndNoDeviceGetsMoreThanItsShare(t *testing.T) {
	for switches, inParallel := range map[int]int{1: 2, 3: 6, 40: window} {
		synctest.Test(t, func(t *testing.T) {
			r, began := newRig(t, switches, nil), time.Now()
			w := r.start(work{class: dispatch.BringUp}, r.switches, ports, 6)
			time.Sleep(time.Second)
			ideal := time.Duration(switches*ports*6/inParallel) * latency
			assert.InEpsilon(t, ideal, w.took(t, began), 0.1, "%d switches", switches)
			assert.Equal(t, inParallel, r.devices.mostOpen)
			assert.LessOrEqual(t, r.devices.mostAtDevice, 2)
		})
	}
}

func TestARepairGoesFirstAndAnAuditIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 40, nil)
		bringUp := r.start(work{class: dispatch.BringUp}, r.switches, ports, 10)
		time.Sleep(10 * latency)
		began := time.Now()
		audit := r.start(work{class: dispatch.Audit}, r.switches, 1, 1)
		repair := r.start(work{class: dispatch.Repair}, r.switches, 1, 1)
		time.Sleep(time.Second)
		assert.LessOrEqual(t, repair.took(t, began), 8*latency)
		assert.Less(t, audit.took(t, began), bringUp.took(t, began)/2)
	})
}

func TestADeviceWithMuchToDoLetsTheOthersHaveTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, window+1, nil)
		r.start(work{class: dispatch.BringUp}, r.switches[:window], 1, 500)
		began := time.Now()
		late := r.start(work{class: dispatch.BringUp}, r.switches[window:], 1, 1)
		time.Sleep(time.Second)
		assert.Less(t, late.took(t, began), 50*latency)
	})
}

func TestSilentNodesGetOnlyPingsAndHoldNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hung = 3 * window
		var revived atomic.Bool
		r := newRig(t, hung+1, func(s smp) reply { return reply{drop: s.device < hung && !revived.Load()} })
		stuck := r.start(work{class: dispatch.Policy}, r.switches[:hung], 2, 1)
		time.Sleep(10 * time.Second)
		_, _, errs := stuck.state()
		require.NotEmpty(t, errs)
		require.ErrorIs(t, errs[0], umad.ErrTimeout)
		r.do(func() { assert.True(t, r.Idle(dispatch.Audit), "nobody waits for a silent node") })

		began := time.Now()
		sound := r.start(work{class: dispatch.Policy}, r.switches[hung:], 1, 5)
		time.Sleep(30 * time.Second)
		assert.Equal(t, 5*latency, sound.took(t, began))
		probes := r.devices.sent(func(s smp) bool { return s.device < hung && s.at.After(began) })
		require.NotEmpty(t, probes)
		for _, probe := range probes {
			require.Equal(t, mad.AttrNodeInfo, probe.attribute)
		}

		revived.Store(true)
		began = time.Now()
		time.Sleep(time.Minute)
		assert.Less(t, stuck.took(t, began), 11*time.Second)
	})
}

func TestBusyIsRetriedAndIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := newRig(t, 1, func(smp) reply {
			if time.Since(began) < timeout {
				return reply{status: mad.StatusBusy}
			}
			return reply{}
		})
		w := r.start(work{class: dispatch.BringUp}, r.switches, 1, 1)
		time.Sleep(time.Second)
		left, _, errs := w.state()
		assert.Zero(t, left)
		assert.Empty(t, errs)
		assert.Less(t, len(r.devices.sent(always)), 10, "the pauses grow")
	})
}

func TestASlowSetGetsTheLongTimeoutWithEachKeyAndTheDeviceToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, func(s smp) reply { return reply{drop: s.key != 2, delay: 3 * timeout} })
		r.do(func() { r.keys = []mad.Key{1, 2} })
		w := r.start(work{class: dispatch.BringUp, slow: true}, r.switches, 2, 1)
		time.Sleep(10 * time.Second)
		left, _, errs := w.state()
		assert.Zero(t, left)
		assert.Empty(t, errs)
		sent := r.devices.sent(always)
		require.GreaterOrEqual(t, len(sent), 3)
		assert.Equal(t, longTimeout, sent[1].at.Sub(sent[0].at))
		assert.Equal(t, 3*timeout+latency, sent[2].at.Sub(sent[1].at), "the second job waits for the answer to the first")
	})
}

func TestNothingIsSentOrRetriedWithoutTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := newRig(t, 2, func(s smp) reply { return reply{drop: s.device == 0 && s.at.Equal(began)} })
		w := r.start(work{class: dispatch.Repair}, r.switches, 1, 2)
		synctest.Wait()
		r.do(func() { r.leased = false })
		time.Sleep(time.Minute)
		require.Len(t, r.devices.sent(always), 2)
		r.do(func() { r.leased = true })
		time.Sleep(time.Second)
		assert.Greater(t, w.took(t, began), time.Minute)
	})
}

func TestAnAnswerFromBeforeAChangeIsNotBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t, 1, nil), time.Now()
		w := r.start(work{class: dispatch.BringUp}, r.switches, 1, 1)
		synctest.Wait()
		r.do(func() { r.Invalidate(&r.switches[0].Ports[0]) })
		time.Sleep(time.Second)
		_, _, errs := w.state()
		assert.Equal(t, []error{dispatch.ErrStale}, errs)
		assert.Equal(t, 2*latency, w.took(t, began), "it is asked again at once")
	})
}

func TestARefusalIsReportedAndRetriedEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, func(smp) reply { return reply{status: mad.StatusUnsupportedAttribute} })
		r.start(work{class: dispatch.BringUp}, r.switches, 1, 1)
		time.Sleep(5 * time.Minute)
		assert.InDelta(t, 14, len(r.devices.sent(always)), 1)
		r.do(func() {
			times, cause := r.Trouble(&r.switches[0].Ports[0], mad.AttrPKeyTable)
			assert.GreaterOrEqual(t, times, dispatch.Patience)
			assert.ErrorIs(t, cause, mad.StatusUnsupportedAttribute)
		})
	})
}
