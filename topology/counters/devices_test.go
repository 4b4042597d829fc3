package counters_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// refuse has the device of r.port refuse ClassPortInfo for a while.
func (r *rig) refuse(status mad.Status, period time.Duration) {
	until := time.Now().Add(period)
	r.SetFirmware(testfabric.Firmware{Refuses: func(q testfabric.Request) mad.Status {
		if q.Node.GUID() == r.port.Node.GUID() && q.AttributeID == mad.AttrClassPortInfo && time.Now().Before(until) {
			return status
		}
		return mad.StatusOK
	}})
}

func TestOnlyUnsupportedSelectsNarrowCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mad.PerfCapExtended, false)
		r.Count(r.port, counters.XmitBytes, 1<<40)
		sent := func() (counters.Bytes, error) {
			sample := r.scan(counters.Options{}).Sample(r.port)
			sent, _ := sample.Traffic()
			return sent, sample.Err
		}
		r.refuse(mad.StatusBusy, 300*time.Millisecond)
		got, err := sent()
		require.NoError(t, err)
		assert.EqualValues(t, 1<<40, got)

		for _, status := range []mad.Status{mad.StatusBusy, mad.StatusRedirect, mad.StatusInvalidValue} {
			r.refuse(status, time.Hour)
			began := time.Now()
			_, err = sent()
			assert.ErrorIs(t, err, status)
			assert.Less(t, time.Since(began), time.Second)
		}

		r.refuse(mad.StatusUnsupportedAttribute, time.Hour)
		got, err = sent()
		require.NoError(t, err)
		assert.EqualValues(t, 4*(1<<32-1), got)
	})
}

func TestARedirectionIsFollowed(t *testing.T) {
	r := newRig(t, mad.PerfCapExtended, false)
	asked, proxy := r.fabric.Nodes()[3].Port(1), r.fabric.Nodes()[4].Port(1)
	r.Count(proxy, counters.XmitBytes, 1<<40)
	redirections := 0
	redirect := func(to *topology.Port) {
		r.Tamper(asked.Node, func(p testfabric.Packet) {
			redirections++
			p.Status = mad.StatusRedirect
			p.Append(p.Data[:0])
			p.Encode(&mad.ClassPortInfo{RedirectLID: to.LID(), RedirectQP: mad.QP1, RedirectQKey: 0x80010000})
		})
	}
	redirect(proxy)
	sample, err := counters.NewClient(r.conn).Read(t.Context(), asked)
	require.NoError(t, err)
	sent, _ := sample.Traffic()
	assert.EqualValues(t, 1<<40, sent)
	assert.Equal(t, 1, redirections)

	redirect(asked)
	_, err = counters.NewClient(r.conn).Read(t.Context(), asked)
	assert.ErrorIs(t, err, mad.StatusRedirect)
}

func TestScansKeepToTheLimitsOfSlowDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft3-128")
		require.NoError(t, err)
		timing := testfabric.Timing{Service: time.Millisecond, Queue: counters.DefaultPerDevice}
		sim := testfabric.New(design, testfabric.Options{Timing: timing})
		defer sim.Close()
		sim.Configure(design.Local)
		fabric, client := sim.Topology(), counters.NewClient(sim.Connect(t, design.Local))

		began := time.Now()
		scan, err := client.Scan(t.Context(), fabric)
		require.NoError(t, err)
		require.NoError(t, scan.Err())
		atOnce := float64(sim.Counts().Sum(mad.ClassPerformance, mad.MethodGet)) / float64(time.Since(began)/timing.Service)
		assert.LessOrEqual(t, atOnce, float64(counters.DefaultWindow))
		assert.Greater(t, atOnce, 0.8*counters.DefaultWindow)

		var scans sync.WaitGroup
		for range 8 {
			scans.Go(func() {
				scan, err := client.Scan(t.Context(), fabric, fabric.Local.Peer.Node)
				assert.NoError(t, err)
				assert.NoError(t, scan.Err())
			})
		}
		scans.Wait()
		assert.Zero(t, sim.Dropped())
	})
}

func TestAScanViolatesNoMKey(t *testing.T) {
	r := newRig(t, mad.PerfCapExtended, false)
	r.EditPortInfo(r.fabric.Local, func(info *mad.PortInfo) { info.MKey, info.MKeyProtectBits = 7, 2 })
	r.fabric.Local.Info.MKeyProtectBits = 2 // as in a snapshot, which holds no keys
	assert.NoError(t, r.scan(counters.Options{}).Err())
	assert.Zero(t, r.PortInfo(r.fabric.Local).MKeyViolations)
}

func TestAClosedDefaultPartitionIsToldAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mad.PerfCapExtended, false)
		full := r.port.EndPort()
		for end := range r.fabric.EndPorts() {
			if end != full {
				r.SetPKeys(end, mad.DefaultPKey.Base())
			}
		}
		began := time.Now()
		scan := r.scan(counters.Options{})
		assert.Zero(t, time.Since(began))
		assert.Len(t, slices.Collect(scan.Failed()), rigPorts-9, "the switch that is a full member is read")
		assert.ErrorIs(t, scan.Err(), counters.ErrLimitedMember)
		assert.ErrorContains(t, scan.Err(), "run this on the subnet manager's host")
		assert.Zero(t, r.PortInfo(r.fabric.Nodes()[3].Port(1)).PKeyViolations)
	})
}
