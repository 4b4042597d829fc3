package saserver_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// steer sends what a host's leaf has for lid out of the given port.
func (r *rig) steer(host int, lid mad.LID, exit mad.PortNumber) {
	leaf, others := r.hosts[host].Peer.Node, r.subnet.LFT
	row := slices.Clone(others(leaf))
	row[lid] = byte(exit)
	r.subnet.LFT = func(node *topology.Node) []byte {
		if node == leaf {
			return row
		}
		return others(node)
	}
	r.publish()
}

func TestPathFollowsTheTables(t *testing.T) {
	const slow, fast = 5, 6 // each leaf's cables to the spines
	r, ctx := newRig(t, saserver.Config{}, openAll), t.Context()
	r.edit(func(f *topology.Fabric) {
		port := f.Local.Peer.Node.Port(slow)
		port.Width, port.Peer.Info.MTUCap = mad.Width1x, mad.MTU1024
	})
	client, query := r.client(1), sa.PathQuery{DLID: r.lid(5)}
	expect := func(mtu mad.MTU, rate mad.Rate, reversible bool) {
		t.Helper()
		path := must(client.Path(ctx, query))(t)
		assert.Equal(t, []any{mtu, rate, reversible, r.gid(5)}, []any{path.MTU, path.Rate, path.Reversible, path.DGID})
	}
	r.steer(1, r.lid(5), fast)
	r.steer(5, r.lid(1), fast)
	expect(mad.MTU4096, mad.Rate100, true)
	r.steer(5, r.lid(1), slow)
	expect(mad.MTU1024, mad.Rate25, true)
	r.steer(5, r.lid(1), mad.NoPort)
	expect(mad.MTU4096, mad.Rate100, false)
	assert.ErrorIs(t, failure(client.Path(ctx, sa.PathQuery{DLID: r.lid(5), Reversible: true})), mad.StatusNoRecords)
	r.steer(1, r.lid(5), slow)
	expect(mad.MTU1024, mad.Rate25, false)

	for name, exit := range map[string]mad.PortNumber{"a loop": fast, "another host": 1, "the switch": 0, "no such port": 99} {
		r.steer(5, r.lid(5), exit)
		assert.ErrorIs(t, failure(client.Path(ctx, query)), mad.StatusNoRecords, name)
	}
}

func TestPathSelectors(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	client := r.client(1)
	for _, c := range []struct {
		query sa.PathQuery
		want  []any // or nil for no path
	}{
		{sa.PathQuery{}, []any{mad.MTU4096, mad.Rate100, mad.Lifetime(18)}},
		{sa.PathQuery{MTU: sa.LessThan(mad.MTU2048), Rate: sa.LessThan(mad.Rate40)}, []any{mad.MTU1024, mad.Rate30, mad.Lifetime(18)}},
		{sa.PathQuery{MTU: sa.Exactly(mad.MTU512), Lifetime: sa.Exactly(mad.Lifetime(9))}, []any{mad.MTU512, mad.Rate100, mad.Lifetime(9)}},
		{sa.PathQuery{Rate: sa.GreaterThan(mad.Rate80), MTU: sa.GreaterThan(mad.MTU256)}, []any{mad.MTU4096, mad.Rate100, mad.Lifetime(18)}},
		{sa.PathQuery{Rate: sa.GreaterThan(mad.Rate112)}, nil},
		{sa.PathQuery{Rate: sa.Exactly(mad.Rate200)}, nil},
		{sa.PathQuery{Rate: sa.LessThan(mad.Rate2_5)}, nil},
		{sa.PathQuery{MTU: sa.GreaterThan(mad.MTU4096)}, nil},
		{sa.PathQuery{MTU: sa.LessThan(mad.MTU256)}, nil},
	} {
		c.query.DLID = r.lid(5)
		path, err := client.Path(t.Context(), c.query)
		if c.want == nil {
			assert.ErrorIs(t, err, mad.StatusNoRecords, "%+v", c.query)
		} else {
			assert.Equal(t, c.want, []any{path.MTU, path.Rate, path.Lifetime}, "%+v", c.query)
		}
	}
}

func TestPathHasARateThatBothEndsKnow(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	r.edit(func(f *topology.Fabric) {
		index := f.Index()
		for host := range 3 {
			info := &index.ByLID(r.lid(2*host + 1)).Info
			info.CapabilityMask, info.CapabilityMask2 = mad.CapCapabilityMask2, []mad.Capabilities2{mad.Cap2Width2x, 0, mad.Cap2HDR}[host]
		}
		for a, b := range f.Links() {
			if a.Node.IsSwitch() && b.Node.IsSwitch() {
				a.Width = mad.Width2x
			}
		}
	})
	assert.Equal(t, mad.Rate50, r.Paths(r.hosts[1].GUID, r.hosts[5].GUID)[0].Rate)
	assert.Equal(t, mad.Rate40, r.Paths(r.hosts[3].GUID, r.hosts[5].GUID)[0].Rate)
	assert.Equal(t, mad.Rate40, r.Paths(r.hosts[5].GUID, r.hosts[3].GUID)[0].Rate)
}

func TestPathsWithLMC(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	r.edit(func(f *topology.Fabric) {
		for host, lid := range map[int]mad.LID{2: 64, 5: 68} {
			info := &f.Index().ByGUID(r.hosts[host].GUID).Info
			info.LID, info.LMC = lid, 1
		}
	})
	lids := func(query sa.PathQuery) (pairs [][2]mad.LID) {
		for _, path := range must(r.client(1).Paths(t.Context(), query))(t) {
			pairs = append(pairs, [2]mad.LID{path.SLID, path.DLID})
		}
		return pairs
	}
	assert.Equal(t, [][2]mad.LID{{64, 68}, {65, 69}, {64, 69}, {65, 68}}, lids(sa.PathQuery{SGID: r.gid(2), DGID: r.gid(5)}))
	assert.Equal(t, [][2]mad.LID{{64, 68}, {65, 69}}, lids(sa.PathQuery{SGID: r.gid(2), DGID: r.gid(5), Limit: 2}))
	assert.Equal(t, [][2]mad.LID{{65, 68}, {65, 69}}, lids(sa.PathQuery{SLID: 65, DGID: r.gid(5)}))
	assert.Len(t, r.Paths(r.hosts[2].GUID, r.hosts[5].GUID), 4)
}

func TestMultiPaths(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	query := sa.MultiPathQuery{SGIDs: []mad.GID{r.gid(1), r.gid(5)}, DGIDs: []mad.GID{r.gid(6), r.gid(2)}, Limit: 2}
	paths := must(r.client(1).MultiPaths(t.Context(), query))(t)
	require.Len(t, paths, 2)
	assert.Equal(t, []mad.LID{r.lid(1), r.lid(2), r.lid(5), r.lid(6)}, []mad.LID{paths[0].SLID, paths[0].DLID, paths[1].SLID, paths[1].DLID},
		"the pairing that stays within the leaves")

	// So many GIDs need more than one MAD.
	query.SGIDs, query.Limit = slices.Repeat(query.SGIDs, 10), 33
	assert.Len(t, must(r.client(1).MultiPaths(t.Context(), query))(t), 33)
	query.DGIDs[0][15] = 0xee
	assert.ErrorIs(t, failure(r.client(1).MultiPaths(t.Context(), query)), mad.StatusInvalidGID)
}

func TestPathKeyAndServiceLevel(t *testing.T) {
	r, ctx := newRig(t, saserver.Config{}, tenants+"Default=0x7fff: #2=full;"), t.Context()
	client := r.client(1)
	expect := func(query sa.PathQuery, key mad.PKey, sl mad.SL) mad.PathRecord {
		t.Helper()
		query.DLID = r.lid(2)
		path := must(client.Path(ctx, query))(t)
		assert.Equal(t, []any{key, sl}, []any{path.PKey, path.SL})
		return path
	}
	expect(sa.PathQuery{}, red, 2)
	expect(sa.PathQuery{PKey: mad.DefaultPKey}, mad.DefaultPKey, 0)
	expect(sa.PathQuery{SL: new(mad.SL(7))}, red, 7)
	assert.ErrorIs(t, failure(client.Path(ctx, sa.PathQuery{DLID: r.lid(2), PKey: blue})), mad.StatusNoRecords)
	assert.False(t, new(must(client.ClassPortInfo(ctx))(t)).SACapabilities().Has(mad.SACapQoS))

	policy := qos.Policy{Default: qos.Level{SL: 1}, Rules: []qos.Rule{
		{ServiceIDs: []qos.Range[mad.ServiceID]{{First: 10, Last: 19}}, Level: qos.Level{SL: 4, MTU: mad.MTU1024, Rate: mad.Rate40, PacketLifetime: new(mad.Lifetime(12))}},
		{Classes: []qos.Range[uint16]{{First: 3, Last: 3}}, Level: qos.Level{SL: 5, PKeys: []qos.Range[mad.PKey]{{First: 0x7fff, Last: 0x7fff}}}},
	}}
	r.subnet.QoS = policy.Classifier(r.subnet.Fabric, r.subnet.Partitions)
	r.publish()
	expect(sa.PathQuery{}, red, 1)
	expect(sa.PathQuery{QoSClass: new(uint16(3))}, mad.DefaultPKey, 5)
	path := expect(sa.PathQuery{ServiceID: 12}, red, 4)
	assert.Equal(t, []any{mad.MTU1024, mad.Rate40, mad.Lifetime(12)}, []any{path.MTU, path.Rate, path.Lifetime})
	assert.ErrorIs(t, failure(client.Path(ctx, sa.PathQuery{DLID: r.lid(2), SL: new(mad.SL(7))})), mad.StatusNoRecords)
	assert.ErrorIs(t, failure(client.Path(ctx, sa.PathQuery{DLID: r.lid(2), QoSClass: new(uint16(3)), PKey: red})), mad.StatusNoRecords)

	r.subnet.CheckLanes = true
	r.subnet.SLToVL = func(out *topology.Port, _ mad.PortNumber) (table mad.SLToVLTable) {
		if out.Peer == r.hosts[2] {
			table.VLs[4] = 15
		}
		return table
	}
	r.publish()
	expect(sa.PathQuery{}, red, 1)
	assert.ErrorIs(t, failure(client.Path(ctx, sa.PathQuery{DLID: r.lid(2), ServiceID: 12})), mad.StatusNoRecords, "lane 15 drops data")
}

// pathRequests returns requests between random hosts, as Linux makes them, and their senders.
func (r *rig) pathRequests(n int) (requests [][]byte, senders []umad.Address) {
	const mask = mad.PathMaskSGID | mad.PathMaskDGID | mad.PathMaskPKey | mad.PathMaskNumPaths | mad.PathMaskReversible | mad.PathMaskServiceID
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		from, to := random.IntN(len(r.hosts)), random.IntN(len(r.hosts))
		record := mad.PathRecord{SGID: r.gid(from), DGID: r.gid(to), PKey: mad.DefaultPKey.Full(), NumPaths: 1, Reversible: true, ServiceID: 0x1060000}
		requests, senders = append(requests, encode(mad.MethodGet, &record, mask)), append(senders, umad.Address{LID: r.lid(from)})
	}
	return requests, senders
}

func TestPathQueryDoesNotAllocate(t *testing.T) {
	r := newRig(t, saserver.Config{}, openAll)
	requests, senders := r.pathRequests(1)
	out := make([]byte, 0, mad.Size)
	assert.Zero(t, testing.AllocsPerRun(10, func() { out = r.Answer(requests[0], senders[0], out[:0]) }))
	assert.Len(t, out, mad.Size)
}

// BenchmarkPathQuery goes from the bytes of a request to those of its answer, on one core.
func BenchmarkPathQuery(b *testing.B) {
	counters := new(saserver.Counters)
	r := offline(b, saserver.Config{Counters: counters}, topology.Named("ft3-8k"), topology.GenerateOptions{Shuffle: true})
	requests, senders := r.pathRequests(1 << 16)
	var out []byte
	for i := 0; b.Loop(); i++ {
		out = r.Answer(requests[i%len(requests)], senders[i%len(senders)], out[:0])
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "queries/s")
	require.Equal(b, []saserver.AnswerCount{{Attribute: mad.AttrPathRecord, Status: mad.StatusOK, Count: uint64(b.N)}}, counters.Snapshot().Answers)
}
