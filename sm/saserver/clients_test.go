package saserver_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// The tests in this file send what Linux, ibacm and srp_daemon send, and retry only as they do.

// allNodes is the IPv6 group that every IPoIB interface of the default partition joins.
var allNodes = mad.GID{0xff, 0x12, 0x60, 0x1b, 0xff, 0xff, 15: 1}

// joinAsIPoIB joins the broadcast group, and then another with exactly the values that it learnt there.
func (r *rig) joinAsIPoIB(host int, mgid mad.GID, state mad.JoinState) error {
	c, ctx := r.client(host), r.t.Context()
	defer c.Conn().Close()
	key, _ := mgid.IPoIBPartition()
	link := must(c.Join(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(key, mad.ScopeLink)}))(r.t)
	return failure(c.Join(ctx, sa.JoinRequest{MGID: mgid, State: state, Create: &sa.GroupSettings{
		PKey: key, QKey: link.QKey, SL: link.SL, TClass: link.TClass, FlowLabel: link.FlowLabel, HopLimit: &link.HopLimit,
		MTU: sa.Exactly(link.MTU), Rate: sa.Exactly(link.Rate),
	}}))
}

// unnamedJoin is the request of rdma_cm for a program that leaves the group's name to the manager.
func (r *rig) unnamedJoin(host int) (umad.Address, []byte) {
	const mask = mad.MCMemberMaskMGID | mad.MCMemberMaskPortGID | mad.MCMemberMaskPKey | mad.MCMemberMaskJoinState |
		mad.MCMemberMaskQKey | mad.MCMemberMaskSL | mad.MCMemberMaskFlowLabel | mad.MCMemberMaskTClass
	record := mad.MCMemberRecord{PortGID: r.gid(host), PKey: mad.DefaultPKey.Full(), JoinState: mad.JoinFull, QKey: 0x01234567}
	return umad.Address{LID: r.lid(0), QP: mad.QP1}, encode(mad.MethodSet, &record, mask)
}

// A host that is asked to register again forgets its groups without leaving them, so they never end.
func TestIPGroupsFollowTheirBroadcastGroup(t *testing.T) {
	const (
		others = "red=0x10,ipoib: ALL=full;"
		faster = "Default=0x7fff,ipoib,mtu=5,rate=7,sl=1,Q_Key=0x55,TClass=3,FlowLabel=9: ALL=full;" + others
	)
	redNodes := allNodes
	redNodes[4], redNodes[5] = 0x80, 0x10
	for name, change := range map[string]func(*rig){
		"reload": func(r *rig) { assert.Equal(r.t, r.guids(1, 2), r.reload(faster)) },
		"restart": func(r *rig) {
			stored, _ := r.Export(true)
			r.subnet.Partitions = r.plan(faster)
			r.succeed(stored)
		},
		"merge": func(r *rig) {
			stored, _ := r.Export(true)
			r.subnet.Partitions = r.plan(faster)
			r.succeed(nil)
			assert.Equal(r.t, r.guids(1, 2), must(r.Restore(stored))(r.t))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, saserver.Config{}, openAll+others)
			for host, group := range map[int]mad.GID{1: allNodes, 2: allNodes, 3: redNodes} {
				require.NoError(t, r.joinAsIPoIB(host, group, mad.JoinFull))
			}
			r.join(mgid(1), 4)
			mlid, unrelated := r.group(allNodes).Record.MLID, []saserver.Group{r.group(redNodes), r.group(mgid(1))}
			change(r)
			require.NoError(t, r.joinAsIPoIB(1, allNodes, mad.JoinFull))
			assert.Equal(t, mlid, r.group(allNodes).Record.MLID)
			assert.Equal(t, r.guids(1, 2), r.members(allNodes))
			assert.Equal(t, unrelated, []saserver.Group{r.group(redNodes), r.group(mgid(1))})

			stored, _ := r.Export(true)
			r.succeed(stored)
			require.NoError(t, r.joinAsIPoIB(2, allNodes, mad.JoinFull))
		})
	}
}

// IPoIB creates a neighbour's solicited-node group when it looks for one that is not up yet.
func TestSenderIsNotChargedForItsNeighboursGroups(t *testing.T) {
	r := newRig(t, saserver.Config{Limits: saserver.Limits{Groups: 2}}, openAll)
	for host := 2; host < len(r.hosts); host++ {
		group := solicited(r.hosts[host].GUID)
		require.NoError(t, r.joinAsIPoIB(1, group, mad.JoinSendOnlyFull), "host %d", host)
		require.NoError(t, r.joinAsIPoIB(host, group, mad.JoinFull))
	}
	r.join(mgid(1), 2)
	for n := range 2 {
		require.Equal(t, mad.StatusOK, r.member(mad.MethodSet, 1, mgid(2+n), mad.JoinSendOnlyFull))
		r.join(mgid(2+n), 2)
	}
	assert.Equal(t, mad.StatusNoResources, r.member(mad.MethodSet, 1, mgid(4), mad.JoinFull), "a port at its limit takes none over")
}

func TestJoinOutlastsALapseOfTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entitled atomic.Bool
		r := newRig(t, saserver.Config{Entitled: entitled.Load}, openAll)
		time.AfterFunc(time.Second, func() {
			assert.Len(t, r.Groups(), 1)
			entitled.Store(true)
		})
		to, join := r.unnamedJoin(1)
		request := umad.Request{To: to, Data: join, Timeout: 300 * time.Millisecond, Attempts: 11}
		var first mad.Header
		require.NoError(t, first.Decode(must(r.client(1).Conn().Do(t.Context(), &request, nil))(t)))
		assert.NoError(t, first.Err(), "Linux takes any status for final")
		assert.Len(t, r.Groups(), 2)
	})
}

func TestRepeatsOfAHeldJoinMakeNoMoreGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{HoldReplies: true}, openAll)
		to, join := r.unnamedJoin(1)
		conn := r.client(1).Conn()
		send := func() int {
			require.NoError(t, conn.Send(to, join))
			synctest.Wait()
			return len(r.Groups()) - 1
		}
		assert.Equal(t, []int{1, 1, 1}, []int{send(), send(), send()}, "Linux repeats the transaction ID")
		_, mark := r.Export(false)
		r.Release(mark)
		assert.Equal(t, 2, send(), "the ID is free again")
	})
}

// ibacm gives the P_Key as its port holds it.
func TestLimitedMemberJoinsTheGroupOfAnother(t *testing.T) {
	r := newRig(t, saserver.Config{}, "red=0x10: #1=limited,#2=limited,#3=full;")
	group := mad.GID{0xff, 0x15, 0x40, 0x01, 0x80, 0x10, 0, byte(mad.Rate10), byte(mad.MTU2048)}
	for i, key := range []mad.PKey{red.Base(), red.Base(), red} {
		must(r.client(1+i).Join(t.Context(), sa.JoinRequest{MGID: group, Create: &sa.GroupSettings{
			PKey: key, QKey: 0x80010000, Scope: 5, MTU: sa.Exactly(mad.MTU2048), Rate: sa.Exactly(mad.Rate10),
		}}))(t)
	}
}

// srp_daemon subscribes from a queue pair of its own, and one that is killed leaves its subscriptions behind.
func TestDeadQueuePairDoesNotSilenceItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{}, openAll)
		require.NotEmpty(t, r.Answer(encode(mad.MethodSet, everything, 0), umad.Address{LID: r.lid(1), QP: 0x48}, nil))
		alive := must(r.client(1).Subscribe(t.Context(), sa.NoticeFilter{}))(t)
		r.join(mgid(1), 2)
		r.join(mgid(2), 2)
		assert.Equal(t, []mad.TrapNumber{66, 66}, heard(alive))
	})
}

// srp_daemon looks a port up as soon as it is told of it, and passes over one that is no target.
func TestReportOfACapabilityWaitsForItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
		c, before := r.client(1), r.hosts[5].Info.CapabilityMask
		subscription := must(c.Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapLocalChanges}}))(t)
		trap := func(mask mad.Capabilities) {
			r.Forward(mad.NewLocalChangesNotice(r.hosts[5].Node.Info.NodeType, mad.LocalChanges{LID: r.lid(5), CapabilityMask: mask}))
		}
		trap(before | mad.CapDeviceManagement)
		assert.Empty(t, heard(subscription))
		r.edit(func(f *topology.Fabric) { f.Index().ByLID(r.lid(5)).Info.CapabilityMask |= mad.CapDeviceManagement })
		assert.Len(t, heard(subscription), 1)
		assert.Len(t, must(c.Ports(ctx, sa.PortQuery{Capabilities: mad.CapDeviceManagement}))(t), 1)

		trap(before)
		trap(before | mad.CapDeviceManagement)
		assert.Empty(t, heard(subscription), "the second does not overtake the first")
		time.Sleep(time.Minute)
		assert.Len(t, heard(subscription), 2, "no pass has come")
		trap(before | mad.CapDeviceManagement)
		assert.Len(t, heard(subscription), 1, "the record agrees already")
	})
}
