package saserver_test

import (
	"bytes"
	"compress/zlib"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// samples returns a good request of each kind.
func (r *rig) samples() (requests [][]byte) {
	for _, record := range allRecords {
		requests = append(requests, encode(mad.MethodGetTable, record, 0))
	}
	const all, create = ^mad.ComponentMask(0), 0x130c7
	for _, method := range []mad.Method{mad.MethodSet, mad.MethodGet, mad.MethodDelete} {
		for _, group := range []mad.GID{{}, mgid(1), broadcast, solicited(1), solicited(2)} {
			requests = append(requests, encode(method, &mad.MCMemberRecord{MGID: group, PortGID: r.gid(1), JoinState: 3, PKey: 0xffff, QKey: 0xb1b}, create))
		}
		requests = append(requests,
			encode(method, &mad.ServiceRecord{ID: 1, GID: r.gid(1), PKey: red, Lease: 1000}, all),
			encode(method, &mad.GUIDInfoRecord{LID: r.lid(1), GUIDs: [8]mad.GUID{1: storedAlias}}, mad.GUIDInfoMaskLID|mad.GUIDInfoMaskBlock|mad.GUIDInfoMaskGUIDs.Element(1)),
			encode(method, &mad.PathRecord{SGID: r.gid(1), DGID: r.gid(5), SLID: r.lid(1)}, mad.PathMaskSGID|mad.PathMaskDGID|mad.PathMaskSLID),
			encode(method, &mad.PathRecord{SGID: r.gid(1), DGID: broadcast}, mad.PathMaskSGID|mad.PathMaskDGID),
			encode(method, everything, 0), encode(method, &mad.ClassPortInfo{}, 0))
	}
	multi := encode(mad.MethodGetMulti, &mad.MultiPathRecord{SGIDCount: 2, DGIDCount: 2, NumPaths: 2},
		mad.MultiPathMaskSGIDCount|mad.MultiPathMaskDGIDCount|mad.MultiPathMaskNumPaths)
	multi[26] = 1 // RMPP is active
	for i := range 4 {
		copy(multi[mad.SAHeaderSize+mad.MultiPathGIDOffset+16*i:], new(r.gid(2 * i))[:])
	}
	return append(requests, multi)
}

func fuzzRig(t testing.TB) *rig {
	r := offline(t, saserver.Config{ShareSolicitedNodeMLIDs: true, Identity: func() mad.ServiceRecord { return storedService }}, small, topology.GenerateOptions{})
	r.subnet.CheckLanes, r.subnet.SLToVL = true, func(*topology.Port, mad.PortNumber) mad.SLToVLTable { return mad.SLToVLTable{VLs: [16]mad.VL{9: 15}} }
	r.reload(openAll + tenants)
	return r
}

// endure checks that a request gets a well-formed reply or none.
func (r *rig) endure(request []byte, from mad.LID) {
	reply := r.Answer(request, umad.Address{LID: from, QP: mad.QP1}, nil)
	if len(reply) == 0 {
		return
	}
	var asked, answered mad.SAHeader
	if asked.Decode(request) != nil || answered.Decode(reply) != nil || answered.TransactionID != asked.TransactionID ||
		!answered.Method.IsResponse() || answered.Key != 0 || !answered.RMPP.Active && len(reply) != mad.Size {
		r.t.Fatalf("request %x got the reply %x", request, reply)
	}
}

// checkStorable checks that whatever the server has accepted reaches a successor unchanged.
func (r *rig) checkStorable() {
	r.Changes()
	stored, _ := r.Export(true)
	successor := saserver.New(r.config)
	defer successor.Close()
	require.Empty(r.t, must(successor.Restore(stored))(r.t))
	require.Equal(r.t, r.Groups(), successor.Groups())
}

// FuzzRequests sends a series of MADs, so that one can meet the state that another left.
func FuzzRequests(f *testing.F) {
	base := fuzzRig(f)
	samples := base.samples()
	for i, request := range samples {
		f.Add(uint16(base.lid(1)), slices.Concat(request, samples[(i+11)%len(samples)]))
	}
	f.Fuzz(func(t *testing.T, from uint16, data []byte) {
		r := *base
		r.t, r.Server = t, saserver.New(r.config)
		defer r.Close()
		r.publish()
		for request := range slices.Chunk(data, mad.Size) {
			r.endure(request, mad.LID(from))
		}
		r.endure(data, mad.LID(from))
		r.checkStorable()
	})
}

func TestMutatedRequests(t *testing.T) {
	r, random := fuzzRig(t), rand.New(rand.NewPCG(7, 7))
	samples := r.samples()
	for i := range 30_000 {
		request := slices.Clone(samples[random.IntN(len(samples))])
		for range random.IntN(4) {
			request[44+random.IntN(1+random.IntN(mad.Size-44))] ^= 1 << random.IntN(8)
		}
		switch random.IntN(16) {
		case 0:
			request = request[:random.IntN(mad.Size)]
		case 1:
			request[random.IntN(44)] = byte(random.Uint32())
		}
		r.endure(request, r.lid(1+random.IntN(2)))
		if i%3000 == 0 {
			r.reload([]string{tenants, openAll + tenants, openAll}[random.IntN(3)])
			r.checkStorable()
		}
	}
}

// FuzzRestore takes the entries of a value before they are compressed, or the checksum would stop every change.
func FuzzRestore(f *testing.F) {
	base := newRig(f, saserver.Config{ShareSolicitedNodeMLIDs: true}, openAll)
	base.populate()
	stored, _ := base.Export(true)
	var entries []byte
	for _, value := range stored {
		if stream, err := zlib.NewReader(bytes.NewReader(value[1:])); err == nil {
			entries = append(entries, must(io.ReadAll(stream))(f)...)
		}
	}
	f.Add(entries)
	writer := zlib.NewWriter(nil)
	f.Fuzz(func(t *testing.T, entries []byte) {
		value := bytes.NewBuffer([]byte{1})
		writer.Reset(value)
		must(writer.Write(entries))(t)
		require.NoError(t, writer.Close())
		r := *base
		r.t, r.Server = t, saserver.New(r.config)
		defer r.Close()
		must(r.Restore(stored))(t)
		r.publish()
		if _, err := r.Restore(map[string][]byte{"sa-00": value.Bytes()}); err == nil {
			r.checkStorable()
		}
	})
}
