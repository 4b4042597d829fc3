package saserver_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

var allRecords = []mad.Record{
	&mad.NodeRecord{}, &mad.PortInfoRecord{}, &mad.SwitchInfoRecord{}, &mad.LinkRecord{}, &mad.SMInfoRecord{}, &mad.LFTRecord{},
	&mad.MFTRecord{}, &mad.PKeyTableRecord{}, &mad.SLToVLRecord{}, &mad.VLArbitrationRecord{}, &mad.GUIDInfoRecord{},
	&mad.MCMemberRecord{}, &mad.ServiceRecord{}, &mad.InformInfoRecord{}, &mad.PathRecord{},
}

func TestInventory(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
	r.subnet.Managers = func() []mad.SMInfoRecord {
		return []mad.SMInfoRecord{{Info: mad.SMInfo{GUID: r.hosts[0].GUID, Key: 7, State: mad.SMMaster}}}
	}
	r.publish()
	r.join(broadcast, 1, 5)
	c, leaf := r.trusted(1), r.hosts[5].Peer
	assert.Len(t, must(c.Nodes(ctx, sa.NodeQuery{}))(t), 12)
	assert.Len(t, must(c.Nodes(ctx, sa.NodeQuery{Type: mad.NodeSwitch}))(t), 4)
	assert.Equal(t, r.lid(5), must(c.Nodes(ctx, sa.NodeQuery{Description: "node00005 mlx5_0"}))(t)[0].LID)
	assert.Len(t, must(c.Ports(ctx, sa.PortQuery{}))(t), 8+4*7)
	assert.Len(t, must(c.Switches(ctx, sa.SwitchQuery{}))(t), 4)
	assert.Len(t, must(c.Links(ctx, sa.LinkQuery{}))(t), 2*(8+4))
	assert.Equal(t, []mad.LinkRecord{{FromLID: leaf.LID(), FromPort: leaf.Number, ToPort: 1, ToLID: r.lid(5)}},
		must(c.Links(ctx, sa.LinkQuery{ToLID: r.lid(5)}))(t))
	assert.Equal(t, []mad.SMInfoRecord{{LID: r.lid(0), Info: mad.SMInfo{GUID: r.hosts[0].GUID, State: mad.SMMaster}}},
		must(c.Managers(ctx, sa.ManagerQuery{}))(t), "the SM_Key is never shown")
	assert.EqualValues(t, leaf.Number, must(c.LinearForwarding(ctx, sa.ForwardingQuery{LID: leaf.LID()}))(t)[0].Table.Ports[r.lid(5)])
	assert.NotZero(t, must(c.MulticastForwarding(ctx, sa.MulticastForwardingQuery{LID: leaf.LID()}))(t)[0].Table.Masks[0]&(1<<leaf.Number))
	assert.Len(t, must(c.Paths(ctx, sa.PathQuery{SLID: r.lid(1)}))(t), 12)
}

func TestTenantsSeeNothingOfEachOther(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, tenants), t.Context()
	for host, key := range map[int]mad.PKey{1: red, 3: blue} {
		c := r.client(host)
		must(c.Join(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(key, mad.ScopeLink)}))(t)
		must(c.SetService(ctx, mad.ServiceRecord{ID: 1, PKey: key}))(t)
		must(c.SetService(ctx, mad.ServiceRecord{ID: 2}))(t)
		defer must(c.Subscribe(ctx, sa.NoticeFilter{}))(t).Close(ctx)
	}
	// Not even the SA_Key widens the view.
	dump := func(host int) (all []byte) {
		for _, record := range allRecords {
			all = append(all, must(r.trusted(host).Do(ctx, sa.Request{Method: mad.MethodGetTable, Attribute: record}))(t).Data...)
		}
		return all
	}
	for viewer, sees := range map[int][]int{0: {0, 1, 2, 3, 4, 5, 6, 7}, 2: {0, 1, 2, 5}, 5: {0, 1, 2, 5}, 6: {0, 3, 6}, 7: {0, 7}} {
		all := dump(viewer)
		for host, port := range r.hosts {
			assert.Equal(t, slices.Contains(sees, host), bytes.Contains(all, binary.BigEndian.AppendUint64(nil, uint64(port.GUID))), "host %d, of host %d", viewer, host)
		}
		for _, port := range must(r.client(viewer).Ports(ctx, sa.PortQuery{}))(t) {
			at := r.subnet.Fabric.Index().ByLID(port.EndPortLID).Node.Port(port.Port)
			assert.True(t, viewer == 0 || slices.ContainsFunc(sees, func(host int) bool { return r.hosts[host] == at || r.hosts[host].Peer == at }), at)
		}
	}
	c, redGroup := r.client(6), mad.IPoIBBroadcastGID(red, mad.ScopeLink)
	assert.Empty(t, must(c.Nodes(ctx, sa.NodeQuery{LID: r.lid(1)}))(t))
	assert.Empty(t, must(c.Links(ctx, sa.LinkQuery{ToLID: r.lid(1)}))(t))
	assert.Empty(t, must(c.Paths(ctx, sa.PathQuery{SLID: r.lid(1), DLID: r.lid(2)}))(t))
	assert.Empty(t, must(c.Paths(ctx, sa.PathQuery{DGID: redGroup}))(t))
	assert.Len(t, must(c.Groups(ctx, sa.GroupQuery{}))(t), 1)
	assert.Len(t, must(c.Services(ctx, sa.ServiceQuery{}))(t), 2)
	assert.ErrorIs(t, failure(c.Join(ctx, sa.JoinRequest{MGID: redGroup})), mad.StatusInvalidRequest)
	assert.ErrorIs(t, failure(c.Join(ctx, sa.JoinRequest{MGID: redGroup, PortGID: r.gid(2)})), mad.StatusInvalidRequest)
	assert.ErrorIs(t, c.Leave(ctx, sa.Member{MGID: redGroup, PortGID: r.gid(1)}), mad.StatusInvalidRequest)
	assert.ErrorIs(t, c.DeleteService(ctx, mad.ServiceRecord{ID: 1, GID: r.gid(1), PKey: red}), mad.StatusInvalidRequest)
	assert.ErrorIs(t, failure(c.SetAlias(ctx, r.lid(1), 1, 0)), mad.StatusNoRecords)
	redGroup[15] = 1
	assert.ErrorIs(t, failure(c.Join(ctx, sa.JoinRequest{MGID: redGroup, Create: &sa.GroupSettings{PKey: blue}})), mad.StatusInvalidRequest,
		"an IP group's name belongs to its partition")
}

func TestKeysNeedTrust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
		r.edit(func(f *topology.Fabric) { f.Local.Info.MKey = 0xabc })
		query := sa.PortQuery{LID: r.lid(0)}
		assert.Zero(t, must(r.client(1).Ports(ctx, query))(t)[0].Info.MKey)
		assert.Empty(t, must(sa.Table(ctx, r.client(1), mad.PortInfoRecord{Info: mad.PortInfo{MKey: 0xabc}}, mad.PortInfoMaskMKey))(t), "a guess")
		assert.EqualValues(t, 0xabc, must(r.trusted(1).Ports(ctx, query))(t)[0].Info.MKey)
		assert.ErrorIs(t, failure(r.client(1).PKeyTables(ctx, sa.PKeyQuery{})), mad.StatusInvalidRequest)
		stranger := sa.Options{Key: 1}.NewClient(r.client(1).Conn())
		assert.ErrorIs(t, failure(stranger.Ports(ctx, query)), umad.ErrTimeout)

		r.config.SAKey = 1
		r.succeed(nil)
		assert.Zero(t, must(stranger.Ports(ctx, query))(t)[0].Info.MKey, "everyone knows the default key")
	})
}

func TestStatusOfBadRequests(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	patched := func(offset int, value byte) []byte {
		request := encode(mad.MethodGet, &mad.NodeRecord{LID: 1}, mad.NodeMaskLID)
		request[offset] = value
		return request
	}
	const selectMTU, join = mad.PathMaskMTUSelector | mad.PathMaskMTU, mad.MCMemberMaskMGID | mad.MCMemberMaskPortGID | mad.MCMemberMaskJoinState
	for name, c := range map[string]struct {
		request []byte
		want    mad.Status
	}{
		"base version":      {patched(0, 9), mad.StatusBadVersion},
		"class version":     {patched(2, 1), mad.StatusBadVersion},
		"method":            {patched(3, byte(mad.MethodGetTraceTable)), mad.StatusUnsupportedMethod},
		"attribute":         {patched(17, 0x77), mad.StatusUnsupportedAttribute},
		"Set of inventory":  {patched(3, byte(mad.MethodSet)), mad.StatusUnsupportedAttribute},
		"cut short":         {patched(0, 1)[:mad.SAHeaderSize+8], mad.StatusInvalidRequest},
		"no match":          {patched(mad.SAHeaderSize, 0x70), mad.StatusNoRecords},
		"many matches":      {encode(mad.MethodGet, &mad.NodeRecord{}, 0), mad.StatusTooManyRecords},
		"MTU code":          {encode(mad.MethodGet, &mad.PathRecord{MTU: 9}, selectMTU), mad.StatusInvalidRequest},
		"half a service ID": {encode(mad.MethodGet, &mad.PathRecord{}, 1), mad.StatusInsufficientComponents},
		"join of nobody":    {encode(mad.MethodSet, &mad.MCMemberRecord{MGID: broadcast}, mad.MCMemberMaskMGID), mad.StatusInsufficientComponents},
		"foreign prefix":    {encode(mad.MethodSet, &mad.MCMemberRecord{MGID: broadcast, JoinState: 1}, join), mad.StatusInvalidGID},
		"no join state":     {encode(mad.MethodSet, &mad.MCMemberRecord{MGID: broadcast, PortGID: r.gid(1)}, join), mad.StatusInvalidRequest},
	} {
		assert.Equal(t, c.want, r.ask(1, c.request), name)
	}
	assert.Empty(t, r.Answer(patched(0, 1), umad.Address{LID: 999}, nil), "an unknown sender")
	assert.Empty(t, r.Answer(patched(3, byte(mad.MethodGetResp)), umad.Address{LID: 1}, nil), "a response")
}

func TestLongAnswerIsRefusedAtItsLimit(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{Limits: saserver.Limits{AnswerBytes: 4096}}, openAll), t.Context()
	assert.ErrorIs(t, failure(r.client(1).Paths(ctx, sa.PathQuery{})), mad.StatusNoResources)
	assert.Len(t, must(r.client(1).Nodes(ctx, sa.NodeQuery{}))(t), 12)
}

func TestNoisyHostDoesNotHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counters, stuck := new(saserver.Counters), make(chan struct{})
		r, ctx := newRig(t, saserver.Config{Limits: saserver.Limits{Tables: 3}, Counters: counters}, openAll), t.Context()
		r.edit(func(f *topology.Fabric) { f.Local.Info.LID, f.Local.Info.LMC = 128, 7 }) // makes tables of paths long
		r.subnet.CheckLanes = true
		r.subnet.SLToVL = func(out *topology.Port, _ mad.PortNumber) mad.SLToVLTable {
			if out == r.hosts[7] { // reached only late in such a table
				<-stuck
			}
			return mad.SLToVLTable{}
		}
		r.publish()
		noisy := r.client(1).Conn()
		for range 10 {
			require.NoError(t, noisy.Send(umad.Address{LID: 1, QP: mad.QP1}, encode(mad.MethodGetTable, &mad.PathRecord{SGID: r.gid(0)}, mad.PathMaskSGID)))
		}
		synctest.Wait()
		assert.Empty(t, counters.Snapshot().Answers, "Linux takes Busy for a refusal")
		assert.EqualValues(t, 7, counters.Snapshot().Dropped)
		must(r.client(2).Path(ctx, sa.PathQuery{DLID: r.lid(5)}))(t)
		assert.Len(t, must(r.client(2).Paths(ctx, sa.PathQuery{SGID: r.gid(0), DGID: r.gid(0)}))(t), sa.MaxPaths)
		must(r.client(2).MulticastForwarding(ctx, sa.MulticastForwardingQuery{}))(t)
		close(stuck)
	})
}
