package sm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

func TestSAFollowsThePolicy(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		const key mad.PKey = 0x10
		ctx, hosts := t.Context(), []*topology.Port{r.hosts[1], r.hosts[6], r.hosts[11]}
		tenant := partition.Partition{Key: key, IPoIB: true}
		for _, host := range hosts {
			tenant.Members = append(tenant.Members, partition.Member{GUID: host.GUID, Membership: partition.Full})
		}
		m := r.bringUp(sm.Config{
			Partitions: &partition.Policy{Partitions: []partition.Partition{tenant}}, QoS: &qos.Settings{},
			QoSPolicy: &qos.Policy{Rules: []qos.Rule{{ServiceIDs: []qos.Range[mad.ServiceID]{{First: 9, Last: 9}}, Level: qos.Level{SL: 3}}}},
		})
		var group mad.MCMemberRecord
		for _, host := range hosts {
			var err error
			group, err = r.saClient(host).Join(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(key, mad.ScopeLink)})
			require.NoError(t, err)
		}
		client, query := r.saClient(hosts[0]), sa.PathQuery{DLID: r.LID(hosts[2]), ServiceID: 9}
		path, err := client.Path(ctx, query)
		require.NoError(t, err)
		assert.Equal(t, []any{key.Full(), mad.SL(3)}, []any{path.PKey, path.SL})
		r.settle()
		r.ResetCounts()
		asked := r.Reregistrations(hosts[0])

		require.NoError(t, m.UpdatePartitions(ctx, func(p *partition.Policy) error { return p.Add(partition.Partition{Key: 0x20, IPoIB: true}) }))
		assert.Zero(t, r.Counts().Sets(mad.AttrMulticastForwardingTable))
		assert.Len(t, r.Multicast(hosts[0], group.MLID, key), 2)

		require.NoError(t, m.UpdatePartitions(ctx, func(p *partition.Policy) error { return p.RemoveMember(key, hosts[2].GUID) }))
		assert.Equal(t, map[*topology.Port]int{hosts[1]: 1}, r.Multicast(hosts[0], group.MLID, key))
		_, err = client.Path(ctx, query)
		assert.ErrorIs(t, err, mad.StatusNoRecords)
		r.settle()
		assert.Empty(t, r.MFT(hosts[2].Peer.Node, group.MLID))
		assert.Equal(t, asked, r.Reregistrations(hosts[0]))
	})
}

func TestSAAnswersDuringASweep(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		client, far := r.saClient(r.hosts[1]), r.hosts[15]
		subscription, err := client.Subscribe(t.Context(), sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGIDOutOfService, mad.TrapLinkStateChanged}})
		require.NoError(t, err)
		defer subscription.Close(t.Context())
		r.SetFaults(testfabric.Faults{Latency: 20 * time.Millisecond})
		r.Cut(far)
		assert.Equal(t, mad.TrapLinkStateChanged, (<-subscription.Notices()).Trap)
		began := time.Now()
		_, err = client.Path(t.Context(), sa.PathQuery{DLID: r.LID(r.hosts[9])})
		require.NoError(t, err)
		assert.Equal(t, 40*time.Millisecond, time.Since(began))
		assert.NotEmpty(t, m.Stats().Stage, "the sweep is still under way")
		for notice := range subscription.Notices() {
			if notice.Trap == mad.TrapGIDOutOfService {
				assert.Equal(t, far.GUID, notice.GID().GUID())
				break
			}
		}
	})
}
