package saserver_test

import (
	"bytes"
	"cmp"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// forwardsTo reports whether a host's switch should pass it the packets of an MLID.
func (r *rig) forwardsTo(host int, mlid mad.LID) bool {
	port := r.hosts[host].Peer
	for _, block := range r.SwitchMFT(port.Node.GUID()) {
		for entry, mask := range block.MLIDs {
			if entry == mlid && block.Position == int(port.Number/16) {
				return mask&(1<<(port.Number%16)) != 0
			}
		}
	}
	return false
}

func TestEachJoinStateCountsOnItsOwn(t *testing.T) {
	r, g := newRig(t, saserver.Config{}, openAll), mgid(1)
	assert.Equal(t, mad.StatusInvalidRequest, r.member(mad.MethodSet, 1, g, mad.JoinSendOnly), "only a full member creates")
	for _, step := range []struct {
		method          mad.Method
		state, left     mad.JoinState
		status          mad.Status
		receives, lives bool
	}{
		{mad.MethodSet, mad.JoinSendOnlyFull, mad.JoinSendOnlyFull, mad.StatusOK, false, true},
		{mad.MethodSet, mad.JoinFull | mad.JoinNonMember, 11, mad.StatusOK, true, true},
		{mad.MethodDelete, mad.JoinFull | mad.JoinSendOnly, 11, mad.StatusInvalidRequest, true, true},
		{mad.MethodDelete, mad.JoinFull, 10, mad.StatusOK, true, true},
		{mad.MethodSet, mad.JoinSendOnly, 14, mad.StatusOK, true, true},
		{mad.MethodDelete, mad.JoinNonMember, 12, mad.StatusOK, false, true},
		{mad.MethodDelete, mad.JoinSendOnlyFull, 0, mad.StatusOK, false, false},
	} {
		require.Equal(t, step.status, r.member(step.method, 1, g, step.state), "%+v", step)
		if members := r.group(g).Members; assert.Equal(t, step.lives, members != nil, "%+v", step) && step.lives {
			assert.Equal(t, step.left, members[0].State, "%+v", step)
		}
		assert.Equal(t, step.receives, r.forwardsTo(1, 0xc001), "%+v", step)
	}
	r.join(mgid(2), 2)
	assert.Equal(t, mad.LID(0xc001), r.group(mgid(2)).Record.MLID, "the MLID is used again")
}

func TestProxyJoin(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
	proxy, member := r.client(1), sa.Member{MGID: broadcast, PortGID: r.gid(5)}
	join := sa.JoinRequest{MGID: broadcast, PortGID: r.gid(5)}
	assert.True(t, must(proxy.Join(ctx, join))(t).ProxyJoin)
	assert.True(t, r.forwardsTo(5, 0xc000))
	require.NoError(t, proxy.Leave(ctx, member))

	must(proxy.Join(ctx, join))(t)
	assert.False(t, must(r.client(5).Join(ctx, join))(t).ProxyJoin)
	assert.ErrorIs(t, proxy.Leave(ctx, member), mad.StatusInvalidRequest, "the port has joined by itself since")
}

func TestSlowPortCannotJoin(t *testing.T) {
	var log bytes.Buffer
	r := newRig(t, saserver.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, openAll)
	r.edit(func(f *topology.Fabric) { f.Index().ByLID(r.lid(1)).Info.MTUCap = mad.MTU1024 })
	for range 3 {
		assert.Equal(t, mad.StatusInvalidRequest, r.member(mad.MethodSet, 1, broadcast, mad.JoinFull))
	}
	assert.Contains(t, log.String(), "MTU or rate is above that of the port's link")
}

func TestReloadLeavesUnchangedGroupsAlone(t *testing.T) {
	r := newRig(t, saserver.Config{}, tenants)
	redGroup, blueGroup := mad.IPoIBBroadcastGID(red, mad.ScopeLink), mad.IPoIBBroadcastGID(blue, mad.ScopeLink)
	for host, group := range map[int]mad.GID{1: redGroup, 2: redGroup, 5: redGroup, 3: blueGroup, 6: blueGroup} {
		must(r.client(host).Join(t.Context(), sa.JoinRequest{MGID: group}))(t)
	}
	before := r.group(redGroup)
	assert.Equal(t, []any{red, mad.SL(2), mad.QKey(0xb1b), mad.MTU2048, mad.Rate10}, []any{before.Record.PKey, before.Record.SL, before.Record.QKey, before.Record.MTU, before.Record.Rate})
	r.Changes()

	assert.Empty(t, r.reload("green=0x1,ipoib: #4=full;"+tenants))
	assert.Equal(t, before, r.group(redGroup))
	assert.Len(t, r.Groups(), 3)
	assert.Empty(t, r.Changes().MFT)

	assert.Equal(t, r.guids(3, 6), r.reload("red=0x10,ipoib,sl=2,defmember=full: #1,#2; blue=0x20,ipoib,mtu=5,defmember=full: #3,#6;"))
	assert.Equal(t, r.guids(1, 2), r.members(redGroup))
	assert.False(t, r.forwardsTo(5, before.Record.MLID))
	assert.Equal(t, mad.MTU4096, r.group(blueGroup).Record.MTU)

	r.reload("red=0x10,defmember=full: #1,#2;")
	assert.Len(t, r.Groups(), 1)
	assert.Equal(t, r.guids(1, 2), r.members(redGroup), "a group that is no longer defined lives on for its members")
}

func TestPortThatLeavesLosesWhatItRegistered(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
	empty, _ := r.Export(true)
	r.join(broadcast, 7)
	r.join(mgid(1), 7)
	must(r.client(7).SetService(ctx, mad.ServiceRecord{ID: 1}))(t)
	must(r.client(7).SetAlias(ctx, r.lid(7), 1, 0))(t)
	require.Equal(t, mad.StatusOK, r.ask(7, encode(mad.MethodSet, everything, 0)))
	r.edit(func(f *topology.Fabric) {
		f.RemoveFunc(func(node *topology.Node) bool { return node.GUID() == r.hosts[7].Node.GUID() })
	})
	left, _ := r.Export(true)
	assert.Equal(t, empty, left)
}

func TestLimitsHoldForEachRequester(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{Limits: saserver.Limits{Groups: 2, Memberships: 3, Services: 1, Subscriptions: 1}}, openAll), t.Context()
	for host := range 2 {
		r.join(mgid(10*host+1), host)
		r.join(mgid(10*host+2), host)
		assert.Equal(t, mad.StatusNoResources, r.member(mad.MethodSet, host, mgid(10*host+3), mad.JoinFull))
		r.join(broadcast, host, host)
		c := r.client(host)
		assert.ErrorIs(t, failure(c.Join(ctx, sa.JoinRequest{MGID: broadcast, PortGID: r.gid(7)})), mad.StatusNoResources)
		must(c.SetService(ctx, mad.ServiceRecord{ID: 1}))(t)
		must(c.SetService(ctx, mad.ServiceRecord{ID: 1, Lease: 600}))(t)
		assert.ErrorIs(t, failure(c.SetService(ctx, mad.ServiceRecord{ID: 2})), mad.StatusNoResources)
		assert.ErrorIs(t, failure(c.Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{64, 65}})), mad.StatusNoResources)
	}
}

func TestMLIDsRunOutAtTheSwitchesCapacity(t *testing.T) {
	r := newRig(t, saserver.Config{ShareSolicitedNodeMLIDs: true}, openAll)
	for host, port := range r.hosts {
		r.join(solicited(port.GUID), host)
		assert.Equal(t, mad.LID(0xc001), r.group(solicited(port.GUID)).Record.MLID)
		assert.True(t, r.forwardsTo(host, 0xc001))
	}
	r.edit(func(f *topology.Fabric) { f.Local.Peer.Node.Switch.MulticastFDBCap = 8 })
	for n := range 6 {
		r.join(mgid(n), n)
	}
	assert.Equal(t, mad.StatusNoResources, r.member(mad.MethodSet, 7, mgid(7), mad.JoinFull))
}

func liveBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// model is the join states in each group, as the rules have them.
type model map[int]map[int]mad.JoinState

// apply reports whether a request is to be accepted.
func (m model) apply(method mad.Method, group, host int, state mad.JoinState) bool {
	switch {
	case method == mad.MethodSet && m[group] == nil && !state.IsFull(), method == mad.MethodDelete && state&^m[group][host] != 0:
		return false
	case method == mad.MethodSet && m[group] == nil:
		m[group] = map[int]mad.JoinState{host: state}
	case method == mad.MethodSet:
		m[group][host] |= state
	default:
		m[group][host] &^= state
		for _, state := range m[group] {
			if state.IsFull() {
				return true
			}
		}
		delete(m, group)
	}
	return true
}

// nextChange mostly has a member leave some of the states that it holds.
func nextChange(random *rand.Rand, held mad.JoinState) (mad.Method, mad.JoinState) {
	state := mad.JoinState(1 + random.IntN(15))
	if held == 0 || random.IntN(4) == 0 {
		return mad.MethodSet, state
	}
	return mad.MethodDelete, cmp.Or(state&held, state)
}

func TestAMillionJoinsAndLeavesLeakNothing(t *testing.T) {
	const groups, together = 200, 3
	r := offline(t, saserver.Config{}, small, topology.GenerateOptions{})
	empty, _ := r.Export(true)
	random, want := rand.New(rand.NewPCG(4, 4)), model{}
	tables := map[[3]uint64]mad.MulticastForwardingTable{}
	write := func(blocks []mcast.Block) {
		for _, b := range blocks {
			tables[[3]uint64{uint64(b.Switch), uint64(b.Block), uint64(b.Position)}] = b.Table
		}
	}
	// Each round has groups of new names, so that whatever is kept by name adds up.
	round := func(number int) {
		for accepted := 0; accepted < 100_000; {
			group := number*groups + random.IntN(groups)
			host := (group + 3*random.IntN(together)) % len(r.hosts)
			method, state := nextChange(random, want[group][host])
			ok := r.member(method, host, mgid(group), state) == mad.StatusOK
			if ok != want.apply(method, group, host, state) {
				t.Fatalf("%v of %v by host %d in group %d: accepted is %v", method, state, host, group, ok)
			}
			if ok {
				if accepted++; accepted%5000 == 0 {
					write(r.Changes().MFT)
				}
			}
		}
		require.Len(t, r.Groups(), 1+len(want))
		for group, members := range want {
			for host, state := range members {
				if state != 0 && want.apply(mad.MethodDelete, group, host, state) {
					require.Equal(t, mad.StatusOK, r.member(mad.MethodDelete, host, mgid(group), state))
				}
			}
		}
		write(r.Changes().MFT)
	}
	round(0)
	before := liveBytes()
	for number := 1; number < 10; number++ {
		round(number)
	}
	assert.Less(t, liveBytes()-before, int64(64<<10), "bytes gained")
	assert.LessOrEqual(t, r.Changes().Top, mad.MinMulticastLID+groups+mad.MLIDsPerBlock)
	for _, table := range tables {
		require.Zero(t, table)
	}
	left, _ := r.Export(true)
	assert.Equal(t, empty, left)
	for n := range groups {
		r.join(mgid(n), 1)
		require.Equal(t, mad.MinMulticastLID+1+mad.LID(n), r.group(mgid(n)).Record.MLID)
	}
}
