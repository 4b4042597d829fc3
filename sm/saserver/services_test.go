package saserver_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// everything subscribes to all generic notices.
var everything = &mad.InformInfo{
	LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Subscribe: 1, Type: mad.AnyNoticeType, Trap: mad.AnyTrap, Producer: mad.AnyProducer,
}

func TestServiceLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
		must(r.client(1).SetService(ctx, mad.ServiceRecord{ID: 1, Lease: 10}))(t)
		renewed := must(r.client(2).Register(ctx, mad.ServiceRecord{ID: 2, Lease: 10}))(t)
		r.Export(false)
		time.Sleep(7 * time.Second)
		assert.EqualValues(t, 3, must(r.client(3).Service(ctx, sa.ServiceQuery{GID: r.gid(1)}))(t).Lease)
		changed, _ := r.Export(false)
		assert.Empty(t, changed, "a renewal is not stored")
		time.Sleep(time.Minute)
		assert.EqualValues(t, 2, must(r.client(3).Service(ctx, sa.ServiceQuery{}))(t).ID)
		require.NoError(t, renewed.Close(ctx))
		assert.Empty(t, must(r.client(3).Services(ctx, sa.ServiceQuery{}))(t))
	})
}

func TestServiceKeys(t *testing.T) {
	key, identity := mad.ServiceKey{1}, mad.ServiceRecord{ID: 9, Name: mad.NewServiceName("manager")}
	r, ctx := newRig(t, saserver.Config{ServiceKeys: map[string]mad.ServiceKey{"vault": key}, Identity: func() mad.ServiceRecord { return identity }}, openAll), t.Context()
	owner, other := r.client(1), r.client(2)
	service := mad.ServiceRecord{ID: 1, GID: r.gid(1), Name: mad.NewServiceName("vault")}
	assert.ErrorIs(t, failure(owner.SetService(ctx, service)), mad.StatusRequestDenied)
	keyed := service
	keyed.Key = key
	must(owner.SetService(ctx, keyed))(t)
	assert.Zero(t, must(other.Service(ctx, sa.ServiceQuery{Name: "vault"}))(t).Key)
	assert.Equal(t, key, must(r.trusted(2).Service(ctx, sa.ServiceQuery{Name: "vault"}))(t).Key)
	assert.ErrorIs(t, other.DeleteService(ctx, service), mad.StatusRequestDenied)
	service.Name = mad.NewServiceName("impostor")
	assert.ErrorIs(t, failure(other.SetService(ctx, service)), mad.StatusRequestDenied)
	require.NoError(t, other.DeleteService(ctx, keyed))

	assert.Equal(t, identity, must(other.Service(ctx, sa.ServiceQuery{Name: "manager"}))(t))
	assert.ErrorIs(t, failure(other.SetService(ctx, identity)), mad.StatusRequestDenied)
}

// heard returns the traps that have reached a subscription.
func heard(s *sa.Subscription) (traps []mad.TrapNumber) {
	for synctest.Wait(); len(s.Notices()) > 0; {
		traps = append(traps, (<-s.Notices()).Trap)
	}
	return traps
}

func TestReportsStayInTheirPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counters := new(saserver.Counters)
		r, ctx := newRig(t, saserver.Config{Counters: counters}, tenants), t.Context()
		subscribe := func(c *sa.Client) *sa.Subscription { return must(c.Subscribe(ctx, sa.NoticeFilter{}))(t) }
		admin, inRed, inBlue := subscribe(r.trusted(0)), subscribe(r.client(1)), subscribe(r.client(3))
		require.Equal(t, mad.StatusOK, r.ask(2, encode(mad.MethodSet, everything, 0)), "a subscriber that never answers")

		group := must(r.client(2).Join(ctx, sa.JoinRequest{Create: &sa.GroupSettings{PKey: red}}))(t)
		require.NoError(t, r.client(2).Leave(ctx, sa.Member{MGID: group.MGID}))
		whole, gone := r.subnet.Fabric, r.hosts[5].Node.GUID()
		r.edit(func(f *topology.Fabric) { f.RemoveFunc(func(node *topology.Node) bool { return node.GUID() == gone }) })
		synctest.Wait()
		r.see(whole)
		r.publish()
		for _, trap := range []mad.TrapNumber{mad.TrapSystemImageChanged, mad.TrapBadPKey, mad.TrapGIDOutOfService} {
			r.Forward(mad.Notice{Generic: true, Trap: trap, IssuerLID: r.lid(5)})
		}
		assert.Equal(t, []mad.TrapNumber{66, 67, 65, 64, 145}, heard(inRed))
		assert.Equal(t, []mad.TrapNumber{65, 64, 145, 257}, heard(admin))
		assert.Empty(t, heard(inBlue))
		time.Sleep(20 * time.Second)
		counts := counters.Snapshot()
		assert.Equal(t, []uint64{9, 5}, []uint64{counts.Reports, counts.ReportsLost})
	})
}

func TestSubscriptionToNamedPorts(t *testing.T) {
	r := newRig(t, saserver.Config{}, tenants)
	subscribe := func(edit func(*mad.InformInfo)) mad.Status {
		info := *everything
		edit(&info)
		return r.ask(1, encode(mad.MethodSet, &info, 0))
	}
	assert.Equal(t, mad.StatusOK, subscribe(func(i *mad.InformInfo) { i.GID = r.gid(2) }))
	assert.Equal(t, mad.StatusOK, subscribe(func(i *mad.InformInfo) { i.LIDRangeBegin, i.LIDRangeEnd = r.lid(1), r.lid(2) }))
	for name, edit := range map[string]func(*mad.InformInfo){
		"another tenant's GID": func(i *mad.InformInfo) { i.GID = r.gid(3) },
		"another tenant's LID": func(i *mad.InformInfo) { i.LIDRangeBegin, i.LIDRangeEnd = r.lid(1), r.lid(3) },
		"a security trap":      func(i *mad.InformInfo) { i.Trap = mad.TrapBadMKey },
		"ending what is not":   func(i *mad.InformInfo) { i.Subscribe = 0 },
	} {
		assert.Equal(t, mad.StatusInvalidRequest, subscribe(edit), name)
	}
}

func TestAliases(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
	c := r.client(1)
	alias := must(c.SetAlias(ctx, r.lid(1), 9, 0))(t)
	gid := mad.NewGID(mad.DefaultSubnetPrefix, alias)
	assert.Equal(t, []saserver.GUIDBlock{{Port: r.hosts[1].GUID, Block: 1, Info: mad.GUIDInfo{GUIDs: [8]mad.GUID{1: alias}}}}, r.Changes().GUIDs)
	assert.Len(t, r.PortGUIDs(r.hosts[1].GUID), 2)
	assert.Equal(t, r.lid(1), must(r.client(5).Path(ctx, sa.PathQuery{DGID: gid}))(t).DLID)
	assert.ErrorIs(t, failure(r.client(2).SetAlias(ctx, r.lid(2), 1, alias)), sa.ErrAliasRefused)
	assert.ErrorIs(t, failure(c.SetAlias(ctx, r.lid(1), 1, r.hosts[2].GUID)), sa.ErrAliasRefused)
	assert.ErrorIs(t, failure(c.SetAlias(ctx, r.lid(1), 0, 5)), mad.StatusInvalidRequest)
	assert.ErrorIs(t, r.client(2).DeleteAlias(ctx, r.lid(1), 9), mad.StatusRequestDenied)

	must(c.Join(ctx, sa.JoinRequest{MGID: broadcast, PortGID: gid}))(t)
	must(c.Join(ctx, sa.JoinRequest{MGID: broadcast}))(t)
	require.NoError(t, c.Leave(ctx, sa.Member{MGID: broadcast}))
	assert.True(t, r.forwardsTo(1, 0xc000), "the alias is still a member")
	assert.ErrorIs(t, c.DeleteAlias(ctx, r.lid(1), 9), mad.StatusRequestDenied)
	require.NoError(t, c.Leave(ctx, sa.Member{MGID: broadcast, PortGID: gid}))
	require.NoError(t, c.DeleteAlias(ctx, r.lid(1), 9))
	assert.ErrorIs(t, failure(r.client(5).Path(ctx, sa.PathQuery{DGID: gid})), mad.StatusNoRecords)
}
