package sm_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// pester has a host send a path query and a join to a manager's port every millisecond. Linux repeats a request
// that gets no answer, but gives up at any status, so the test fails if an answer has one.
// The returned function ends this, and tells how many requests were served.
func (r *rig) pester(host, manager *topology.Port) (stop func() (served int)) {
	conn := r.Connect(r.t, host)
	ctx, cancel := context.WithCancel(context.Background())
	served, refusals := 0, map[mad.Status]int{}
	ask := func(method mad.Method, record mad.Attribute, mask mad.ComponentMask) {
		header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, method, record.AttributeID(), 0), ComponentMask: mask}
		answer, err := conn.Do(ctx, &umad.Request{
			To: umad.Address{LID: r.LID(manager), QP: mad.QP1}, Data: mad.Pad(record.Append(header.Append(nil))),
			Timeout: time.Millisecond, Attempts: 1,
		}, nil)
		status, refused := errors.AsType[mad.Status](err)
		switch {
		case refused:
			refusals[status]++
		case err != nil || header.Decode(answer) != nil:
		case header.Status != mad.StatusOK:
			refusals[header.Status]++
		default:
			served++
		}
	}
	var asking sync.WaitGroup
	asking.Go(func() {
		own := mad.NewGID(mad.DefaultSubnetPrefix, host.GUID)
		for ctx.Err() == nil {
			if r.PortInfo(host).State == mad.PortActive {
				ask(mad.MethodGet, &mad.PathRecord{SGID: own, DGID: own}, mad.PathMaskSGID|mad.PathMaskDGID)
				ask(mad.MethodSet, &mad.MCMemberRecord{MGID: defaultBroadcast, PortGID: own, JoinState: mad.JoinFull},
					mad.MCMemberMaskMGID|mad.MCMemberMaskPortGID|mad.MCMemberMaskJoinState)
			}
			time.Sleep(time.Millisecond)
		}
	})
	r.t.Cleanup(func() { cancel(); asking.Wait() })
	return func() int {
		cancel()
		asking.Wait()
		assert.Empty(r.t, refusals, "requests of %v to %v were refused", host, manager)
		return served
	}
}

// slowWire makes each step of a manager long enough for hosts to ask in the middle of it.
var slowWire = testfabric.Faults{Latency: 200 * time.Microsecond}

func TestNoHostIsRefusedDuringAStart(t *testing.T) {
	for _, running := range []bool{false, true} {
		simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
			store := &flakyStore{Store: new(sm.MemoryStore)}
			if running {
				r.bringUp(sm.Config{Store: store}).crash()
			}
			store.delay.Store(int64(50 * time.Millisecond))
			r.SetFaults(slowWire)
			m := r.start(r.hosts[0], sm.Config{Store: store})
			synctest.Wait()
			stop := r.pester(r.hosts[1], m.port)
			m.await((*sm.Snapshot).Up)
			time.Sleep(200 * time.Millisecond)
			assert.NotZero(t, stop())
		})
	}
}

func TestNoHostIsRefusedDuringAHandover(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Store: &sm.MemoryStore{Shared: true}}
		first, second := r.startPair(config, config)
		r.SetFaults(slowWire)
		stopFirst, stopSecond := r.pester(r.hosts[4], first.port), r.pester(r.hosts[5], second.port)
		time.Sleep(20 * time.Millisecond)
		require.NoError(t, first.Handover(t.Context(), 0))
		second.await(upAsMaster)
		time.Sleep(200 * time.Millisecond)
		assert.NotZero(t, stopFirst())
		assert.NotZero(t, stopSecond())
	})
}

func TestOnlyAMasterAnswersAndNoRoleRefuses(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		former, master := r.startPair(sm.Config{}, sm.Config{})
		inactive := r.start(r.hosts[6], sm.Config{Election: sm.ElectionConfig{Inactive: true}})
		standby := r.start(r.hosts[7], sm.Config{})
		require.NoError(t, former.Handover(t.Context(), master.port.GUID))
		master.await(upAsMaster)
		r.settle()
		for _, m := range []*manager{former, master, inactive, standby} {
			stop := r.pester(r.hosts[4], m.port)
			time.Sleep(20 * time.Millisecond)
			assert.Equal(t, m == master, stop() > 0, m.port)
		}
	})
}
