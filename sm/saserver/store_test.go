package saserver_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const storedAlias mad.GUID = 0xa11a5

var storedService = mad.ServiceRecord{ID: 7, Name: mad.NewServiceName("storage"), Key: mad.ServiceKey{0xab}, Lease: 600, Data64: [2]uint64{1, 2}}

// populate registers one thing of each kind. It is what testdata/version1.json holds.
func (r *rig) populate() {
	t, ctx := r.t, r.t.Context()
	r.join(broadcast, 1, 5)
	r.join(mgid(1), 2)
	require.Equal(t, mad.StatusOK, r.member(mad.MethodSet, 6, mgid(1), mad.JoinSendOnly|mad.JoinNonMember))
	must(r.client(3).SetAlias(ctx, r.lid(3), 2, storedAlias))(t)
	must(r.client(1).Join(ctx, sa.JoinRequest{MGID: mgid(1), PortGID: mad.NewGID(mad.DefaultSubnetPrefix, storedAlias)}))(t)
	must(r.client(4).SetService(ctx, storedService))(t)
	require.Equal(t, mad.StatusOK, r.ask(7, encode(mad.MethodSet, everything, 0)))
}

func (r *rig) checkPopulated() {
	t, ctx, guid := r.t, r.t.Context(), r.guids(0, 1, 2, 3, 4, 5, 6, 7)
	assert.Equal(t, guid[1:2], r.members(broadcast)[:1])
	assert.True(t, r.group(broadcast).Permanent)
	assert.Equal(t, mad.LID(0xc001), r.group(mgid(1)).Record.MLID)
	assert.Equal(t, []saserver.Member{
		{GUID: storedAlias, Port: guid[3], State: mad.JoinFull, Proxy: true},
		{GUID: guid[2], Port: guid[2], State: mad.JoinFull},
		{GUID: guid[6], Port: guid[6], State: mad.JoinSendOnly | mad.JoinNonMember},
	}, r.group(mgid(1)).Members)
	assert.True(t, r.forwardsTo(3, 0xc001) && r.forwardsTo(5, 0xc000))
	assert.Equal(t, storedAlias, r.PortGUIDs(guid[3])[0].Info.GUIDs[2])
	service := storedService
	service.GID, service.PKey = r.gid(4), mad.DefaultPKey.Full()
	assert.Equal(t, service, must(r.trusted(1).Service(ctx, sa.ServiceQuery{}))(t))
	assert.Len(t, must(r.client(1).Subscriptions(ctx, sa.SubscriptionQuery{Subscriber: r.gid(7)}))(t), 1)
}

func TestSuccessorHasEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{}, openAll)
		stored, _ := r.Export(true)
		r.populate()
		listener := must(r.client(2).Subscribe(t.Context(), sa.NoticeFilter{}))(t)
		changed, _ := r.Export(false)
		assert.Less(t, len(changed), len(stored)/2)
		maps.Copy(stored, changed)
		r.succeed(stored)
		r.checkPopulated()
		again, _ := r.Export(true)
		assert.Equal(t, stored, again)
		r.join(mgid(9), 1)
		assert.Equal(t, []mad.TrapNumber{mad.TrapGroupCreated}, heard(listener))
	})
}

// The file was written by the first release, and must stay readable.
func TestStoredFormatVersion1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{}, openAll)
		var stored map[string][]byte
		require.NoError(t, json.Unmarshal(must(os.ReadFile("testdata/version1.json"))(t), &stored))
		r.succeed(stored)
		r.checkPopulated()
		again, _ := r.Export(true)
		maps.DeleteFunc(again, func(_ string, value []byte) bool { return len(value) == 1 })
		assert.Equal(t, slices.Sorted(maps.Keys(stored)), slices.Sorted(maps.Keys(again)), "each entry must stay under its key")
	})
}

func TestBadStoredValueChangesNothing(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	r.populate()
	stored, _ := r.Export(true)
	longest := slices.MaxFunc(slices.Collect(maps.Values(stored)), func(a, b []byte) int { return len(a) - len(b) })
	flipped := slices.Clone(longest)
	flipped[len(flipped)-1] ^= 1
	for problem, value := range map[string][]byte{"empty": {}, "version 2": {2}, "unexpected EOF": longest[:len(longest)-6], "checksum": flipped} {
		stored["sa-39"] = value
		server := saserver.New(saserver.Config{})
		_, err := server.Restore(stored)
		assert.ErrorContains(t, err, `"sa-39"`)
		assert.ErrorContains(t, err, problem)
		assert.Empty(t, server.Groups())
	}
}

func TestRestoredStateObeysTheCurrentFabricAndPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{}, "red=0x10,ipoib: ALL=full;")
		group := mad.IPoIBBroadcastGID(red, mad.ScopeLink)
		for _, host := range []int{1, 3, 7} {
			must(r.client(host).Join(t.Context(), sa.JoinRequest{MGID: group}))(t)
		}
		want := r.guids(1, 7)
		stored, _ := r.Export(true)
		r.edit(func(f *topology.Fabric) {
			f.RemoveFunc(func(node *topology.Node) bool { return node.GUID() == r.hosts[7].Node.GUID() })
		})
		r.reload(tenants)
		r.succeed(stored)
		assert.Equal(t, want, r.members(group), "an absent port is waited for")
		time.Sleep(time.Minute)
		assert.Equal(t, want[:1], r.members(group))
	})
}

func TestReplyWaitsUntilTheChangeIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t, saserver.Config{HoldReplies: true}, openAll), t.Context()
		_, early := r.Export(true)
		joined := make(chan error, 1)
		go func() { joined <- failure(r.client(1).Join(ctx, sa.JoinRequest{MGID: broadcast})) }()
		time.Sleep(1500 * time.Millisecond) // long enough for a retry
		r.Release(early)
		must(r.client(2).Path(ctx, sa.PathQuery{DLID: r.lid(1)}))(t)
		synctest.Wait()
		assert.Empty(t, joined)
		_, mark := r.Export(false)
		r.Release(mark)
		require.NoError(t, <-joined)

		r.Freeze()
		assert.ErrorIs(t, r.client(1).Leave(ctx, sa.Member{MGID: broadcast, State: mad.JoinFull}), umad.ErrTimeout)
		must(r.client(2).Path(ctx, sa.PathQuery{DLID: r.lid(1)}))(t)
	})
}

func TestMergeMovesTheFewestMembers(t *testing.T) {
	ours, theirs := newRig(t, saserver.Config{}, openAll), newRig(t, saserver.Config{}, openAll)
	ours.join(broadcast, 0)
	theirs.join(broadcast, 4)
	ours.join(mgid(1), 1) // 0xc001
	theirs.join(mgid(2), 4, 5)
	ours.join(mgid(3), 0, 2) // 0xc002
	theirs.join(mgid(4), 6)
	theirs.join(mgid(3), 7) // 0xc003
	theirs.join(mgid(5), 4) // 0xc004
	stored, _ := theirs.Export(true)
	assert.Equal(t, ours.guids(1, 6, 7), must(ours.Restore(stored))(t))

	mlids := map[mad.LID]mad.GID{}
	for _, g := range ours.Groups() {
		mlids[g.Record.MLID] = g.Record.MGID
	}
	assert.Len(t, mlids, 6)
	assert.Equal(t, []mad.GID{broadcast, mgid(2), mgid(3), mgid(5)}, []mad.GID{mlids[0xc000], mlids[0xc001], mlids[0xc002], mlids[0xc004]})
	assert.Equal(t, ours.guids(0, 2, 7), ours.members(mgid(3)))
	assert.Equal(t, ours.guids(0, 4), ours.members(broadcast))
	assert.False(t, ours.forwardsTo(1, 0xc001))
	assert.True(t, ours.forwardsTo(1, ours.group(mgid(1)).Record.MLID))
}

func TestInheritedMLIDsWaitForTheirMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, saserver.Config{}, openAll)
		leaf := r.hosts[1].Peer
		r.Inherit([]mcast.Block{{Switch: leaf.Node.GUID(), Table: mad.MulticastForwardingTable{Masks: [32]uint16{1: 1 << leaf.Number}}}})
		r.join(mgid(1), 2)
		assert.Equal(t, mad.LID(0xc002), r.group(mgid(1)).Record.MLID)
		assert.True(t, r.forwardsTo(1, 0xc001))
		time.Sleep(time.Minute)
		assert.False(t, r.forwardsTo(1, 0xc001))
		r.join(mgid(2), 2)
		assert.Equal(t, mad.LID(0xc001), r.group(mgid(2)).Record.MLID)
	})
}

// Each host registers what Linux does for IPoIB with IPv6, and subscribes too.
func TestLargestSubnetFitsEtcd(t *testing.T) {
	const hosts, etcdRequestBytes, etcdOperations = 32768, 1536 << 10, 128
	fabric := must(topology.Generate(topology.TwoLevel{Leaves: 128 + 4, Spines: 1, Hosts: 249}, topology.GenerateOptions{}))(t)
	r, random := &rig{t: t, Server: saserver.New(saserver.Config{ShareSolicitedNodeMLIDs: true})}, rand.New(rand.NewPCG(6, 6))
	defer r.Close()
	for i, port := range slices.Collect(fabric.EndPorts())[:hosts] {
		// Only the vendor's prefix is common to real GUIDs.
		port.GUID, port.Info.LID, port.Info.MTUCap = mad.GUID(0xb83fd203<<32|uint64(random.Uint32())), mad.LID(i+1), mad.MTU4096
		port.Peer.Info.MTUCap, r.hosts = mad.MTU4096, append(r.hosts, port)
	}
	r.subnet.Fabric = fabric
	r.reload(openAll)
	for host, port := range r.hosts {
		for _, group := range []mad.GID{broadcast, mgid(1), mgid(2), solicited(port.GUID)} {
			r.join(group, host)
		}
		require.Equal(t, mad.StatusOK, r.ask(host, encode(mad.MethodSet, everything, 0)))
	}
	stored, _ := r.Export(true)
	size := 0
	for key, value := range stored {
		size += len(key) + len(value)
	}
	t.Logf("%d values, %d bytes", len(stored), size)
	assert.Less(t, len(stored), etcdOperations/2)
	assert.Less(t, size, etcdRequestBytes)
	successor := saserver.New(saserver.Config{ShareSolicitedNodeMLIDs: true})
	defer successor.Close()
	assert.Empty(t, must(successor.Restore(stored))(t))
	assert.True(t, slices.EqualFunc(r.Groups(), successor.Groups(), func(a, b saserver.Group) bool {
		return a.Record == b.Record && slices.Equal(a.Members, b.Members)
	}))
}
