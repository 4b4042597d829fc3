//go:build interop

package interop_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

// only returns a function that takes a query's results, and returns its one record.
func only[T any](records []T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		require.Len(t, records, 1)
		return records[0]
	}
}

func TestSAClientAgainstOpenSM(t *testing.T) {
	sim := startSAFabric(t)
	sim.StartOpenSM(interop.OpenSM{Node: "sm"}).Await("SUBNET UP")
	checkSAClient(t, sim)
}

func checkSAClient(t *testing.T, sim *interop.Sim) {
	client := sa.Options{Key: saKey}.NewClient(sim.Dial("alpha"))
	t.Run("inventory", func(t *testing.T) { checkInventory(t, client) })
	t.Run("paths", func(t *testing.T) { checkPaths(t, client) })
	t.Run("groups", func(t *testing.T) { checkGroups(t, client) })
	t.Run("services", func(t *testing.T) { checkServices(t, client) })
	t.Run("aliases", func(t *testing.T) { checkAliases(t, client) })
	t.Run("wrong key", func(t *testing.T) {
		_, err := sa.Options{Key: 2, Timeout: 100 * time.Millisecond, Attempts: 1}.NewClient(client.Conn()).Nodes(t.Context(), sa.NodeQuery{})
		assert.ErrorIs(t, err, umad.ErrTimeout)
	})
}

func checkInventory(t *testing.T, c *sa.Client) {
	ctx, port := t.Context(), func(n mad.PortNumber) *mad.PortNumber { return &n }
	info, err := c.ClassPortInfo(ctx)
	require.NoError(t, err)
	assert.True(t, info.SACapabilities().Has(mad.SACapMulticast|mad.SACapCapabilityMaskMatch|mad.SACapSendOnlyFullMember))
	assert.Equal(t, mad.LID(20), only(c.Nodes(ctx, sa.NodeQuery{Description: "gamma", Type: mad.NodeCA}))(t).LID)
	assert.Equal(t, mad.LID(16), only(c.Nodes(ctx, sa.NodeQuery{NodeGUID: 0x300, PortGUID: 0x302}))(t).LID)
	assert.Equal(t, mad.LID(4), only(c.Ports(ctx, sa.PortQuery{Capabilities: mad.CapIsSM}))(t).EndPortLID)
	assert.Equal(t, mad.LID(2), only(c.Ports(ctx, sa.PortQuery{LID: 2, Port: port(0)}))(t).Info.LID)
	assert.GreaterOrEqual(t, only(c.Switches(ctx, sa.SwitchQuery{LID: 2}))(t).Info.LinearFDBTop, mad.LID(24))
	assert.Equal(t, mad.LID(24), only(c.Links(ctx, sa.LinkQuery{FromLID: 2, FromPort: port(2)}))(t).ToLID)
	assert.Equal(t, mad.GUID(0x101), only(c.Managers(ctx, sa.ManagerQuery{State: new(mad.SMMaster)}))(t).Info.GUID)
	assert.EqualValues(t, 5, only(c.LinearForwarding(ctx, sa.ForwardingQuery{LID: 1, Block: new(uint16(0))}))(t).Table.Ports[20])
	assert.Equal(t, mad.PKey(0xffff), only(c.PKeyTables(ctx, sa.PKeyQuery{LID: 8, Block: new(uint16(0))}))(t).Table.Keys[0])
	assert.Equal(t, mad.PortNumber(5), only(c.SLToVLTables(ctx, sa.SLToVLQuery{LID: 1, InPort: port(2), OutPort: port(5)}))(t).OutPort)
	assert.Equal(t, mad.LID(8), only(c.VLArbitrationTables(ctx, sa.VLArbitrationQuery{LID: 8, Block: mad.VLArbitrationHigh}))(t).LID)
	assert.Equal(t, mad.GUID(0x201), only(c.GUIDs(ctx, sa.GUIDQuery{LID: 8, Block: new(uint8(0))}))(t).GUIDs[0])
	links, err := c.Links(ctx, sa.LinkQuery{})
	require.NoError(t, err)
	assert.Len(t, links, 14)
	nodes, err := c.Nodes(ctx, sa.NodeQuery{})
	assert.ErrorIs(t, err, sa.ErrIncomplete)
	assert.Len(t, nodes, 1)
}

func checkPaths(t *testing.T, c *sa.Client) {
	ctx := t.Context()
	assert.Equal(t, mad.Rate40, only(c.Paths(ctx, sa.PathQuery{SLID: 8, DLID: 20, SL: new(mad.SL(0))}))(t).Rate)
	path, err := c.Path(ctx, sa.PathQuery{DLID: 4, Reversible: true, MTU: sa.Exactly(mad.MTU1024), Rate: sa.GreaterThan(mad.Rate56)})
	require.NoError(t, err)
	assert.Equal(t, []any{alphaGID, mad.MTU1024, mad.Rate100}, []any{path.SGID, path.MTU, path.Rate})
	_, err = c.Path(ctx, sa.PathQuery{DLID: 16, Rate: sa.GreaterThan(mad.Rate10)})
	assert.ErrorIs(t, err, mad.StatusNoRecords)
	query := sa.MultiPathQuery{SGIDs: []mad.GID{alphaGID}, DGIDs: []mad.GID{gammaGID}, Limit: 1}
	assert.Equal(t, mad.LID(20), only(c.MultiPaths(ctx, query))(t).DLID)
}

func checkGroups(t *testing.T, c *sa.Client) {
	ctx := t.Context()
	group, err := c.Join(ctx, sa.JoinRequest{State: mad.JoinFull | mad.JoinSendOnly, Create: &sa.GroupSettings{QKey: 7, MTU: sa.Exactly(mad.MTU512)}})
	require.NoError(t, err)
	assert.Equal(t, []any{mad.SignatureSA, mad.QKey(7), mad.MTU512}, []any{group.MGID.Signature(), group.QKey, group.MTU})
	require.NoError(t, c.Leave(ctx, sa.Member{MGID: group.MGID, State: mad.JoinSendOnly}))
	assert.Equal(t, mad.JoinFull, only(c.Groups(ctx, sa.GroupQuery{MLID: group.MLID}))(t).JoinState)
	_, err = c.Join(ctx, sa.JoinRequest{MGID: group.MGID, PortGID: gammaGID})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		blocks, err := c.MulticastForwarding(ctx, sa.MulticastForwardingQuery{LID: 2, Position: new(uint8(0)), Block: new(uint16(0))})
		require.NoError(t, err)
		require.Len(t, blocks, 1)
		assert.EqualValues(t, 1<<1|1<<5, blocks[0].Table.Masks[group.MLID-mad.MinMulticastLID])
	}, 10*time.Second, 10*time.Millisecond)
	require.NoError(t, c.Leave(ctx, sa.Member{MGID: group.MGID, PortGID: gammaGID}))
	require.NoError(t, c.Leave(ctx, sa.Member{MGID: group.MGID}))
	_, err = c.Join(ctx, sa.JoinRequest{MGID: group.MGID})
	assert.ErrorIs(t, err, mad.StatusInsufficientComponents)
}

func checkServices(t *testing.T, c *sa.Client) {
	ctx := t.Context()
	registration, err := c.Register(ctx, mad.ServiceRecord{ID: 5, Name: mad.NewServiceName("cache"), Lease: 60, Data64: [2]uint64{1, 2}})
	require.NoError(t, err)
	service, err := c.Service(ctx, sa.ServiceQuery{Name: "cache"})
	require.NoError(t, err)
	assert.Equal(t, alphaGID, service.GID)
	assert.InDelta(t, 60, service.Lease, 10)
	assert.EqualValues(t, 1, only(c.Services(ctx, sa.ServiceQuery{ID: new(mad.ServiceID(5))}))(t).Data64[0])
	require.NoError(t, registration.Close(ctx))
	_, err = c.Service(ctx, sa.ServiceQuery{Name: "cache"})
	assert.ErrorIs(t, err, mad.StatusNoRecords)
}

func checkAliases(t *testing.T, c *sa.Client) {
	ctx := t.Context()
	alias, err := c.SetAlias(ctx, 8, 1, 0xa11a5)
	require.NoError(t, err)
	assert.Equal(t, mad.LID(8), only(c.Paths(ctx, sa.PathQuery{SLID: 20, DGID: mad.NewGID(mad.DefaultSubnetPrefix, alias)}))(t).DLID)
	_, err = c.SetAlias(ctx, 8, 2, 0x401)
	assert.ErrorIs(t, err, sa.ErrAliasRefused)
	assert.NoError(t, c.DeleteAlias(ctx, 8, 1))
}

func TestSAClientOutlivesOpenSM(t *testing.T) {
	ctx, sim := t.Context(), startSAFabric(t)
	first := sim.StartOpenSM(interop.OpenSM{Node: "sm"})
	first.Await("SUBNET UP")
	client := sa.Options{Key: saKey}.NewClient(sim.Dial("alpha"))
	registration, err := client.Register(ctx, mad.ServiceRecord{ID: 5, Lease: 600})
	require.NoError(t, err)
	membership, err := client.StayJoined(ctx, sa.JoinRequest{MGID: broadcast})
	require.NoError(t, err)
	subscription, err := client.Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGroupCreated}})
	require.NoError(t, err)

	first.Stop()
	sim.StartOpenSM(interop.OpenSM{Node: "gamma"}).Await("SUBNET UP")
	held := func() int {
		services, _ := client.Services(ctx, sa.ServiceQuery{GID: alphaGID})
		members, _ := client.Groups(ctx, sa.GroupQuery{PortGID: alphaGID})
		subscriptions, _ := client.Subscriptions(ctx, sa.SubscriptionQuery{Subscriber: alphaGID})
		return len(services) + len(members) + len(subscriptions)
	}
	require.Eventually(t, func() bool { return held() == 3 }, 20*time.Second, 20*time.Millisecond)

	require.NoError(t, registration.Close(ctx))
	require.NoError(t, membership.Close(ctx))
	require.NoError(t, subscription.Close(ctx))
	assert.Zero(t, held())
}

func TestSAClientHearsOpenSMsReports(t *testing.T) {
	sim := startSAFabric(t)
	sim.StartOpenSM(interop.OpenSM{Node: "sm"}).Await("SUBNET UP")
	checkReports(t, sim)
}

func checkReports(t *testing.T, sim *interop.Sim) {
	ctx, conn := t.Context(), sim.Dial("alpha")
	// ibsim delivers a request only to the client that runs a node's manager.
	_, err := conn.ClaimSM()
	require.NoError(t, err)
	client := sa.NewClient(conn)
	subscription, err := client.Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGroupCreated, mad.TrapGroupDeleted}})
	require.NoError(t, err)
	expect := func(trap mad.TrapNumber, group mad.GID) {
		select {
		case notice := <-subscription.Notices():
			assert.Equal(t, []any{trap, group, mad.LID(4)}, []any{notice.Trap, notice.GID(), notice.IssuerLID})
		case <-time.After(20 * time.Second):
			t.Fatalf("no report of %v", trap)
		}
	}
	membership, err := client.StayJoined(ctx, sa.JoinRequest{Create: &sa.GroupSettings{QKey: 7}})
	require.NoError(t, err)
	expect(mad.TrapGroupCreated, membership.Record().MGID)
	require.NoError(t, membership.Close(ctx))
	expect(mad.TrapGroupDeleted, membership.Record().MGID)
	require.NoError(t, subscription.Close(ctx))
}
