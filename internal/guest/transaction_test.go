//go:build guest && linux

package guest_test

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func patientClient(conn *umad.Conn) *smp.Client {
	return smp.Options{Timeout: 5 * time.Second}.NewClient(conn)
}

var tables = umad.Service{Class: mad.ClassSA, Methods: []mad.Method{mad.MethodGetTable, mad.MethodGetMulti}}

func pattern(size int) []byte {
	return bytes.Repeat([]byte("a pattern with a prime length"), size)[:size]
}

// serveTables answers with as many bytes as the modifier asks for, and then the data of a segmented request.
// It returns the address of each request.
func serveTables(t *testing.T, conn *umad.Conn) <-chan umad.Address {
	askers := make(chan umad.Address, 100)
	_, err := conn.Handle(tables, func(request *umad.Packet) {
		var header mad.SAHeader
		assert.NoError(t, header.Decode(request.Data))
		data := pattern(int(header.Modifier))
		if header.RMPP.Active {
			data = append(data, request.Data[mad.SAHeaderSize:]...)
		}
		askers <- request.Addr
		reply := mad.SAHeader{Header: header.Reply(mad.StatusOK), RMPP: mad.RMPPHeader{Active: true}}
		assert.NoError(t, conn.Send(request.Addr, append(reply.Append(nil), data...)))
	})
	require.NoError(t, err)
	return askers
}

func tableRequest(size int) []byte {
	header := mad.NewHeader(mad.ClassSA, mad.MethodGetTable, mad.AttrNodeRecord, uint32(size))
	return mad.Pad(header.Append(nil))
}

func assertTable(t *testing.T, conn *umad.Conn, server umad.Address, size int) {
	t.Helper()
	answer, err := conn.Do(t.Context(), &umad.Request{To: server, Data: tableRequest(size), Timeout: patience, Attempts: 1}, nil)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(pattern(size), answer[mad.SAHeaderSize:]), "asked for %d bytes, got %d", size, len(answer)-mad.SAHeaderSize)
}

func TestRMPPOutgrowsTheReadBuffer(t *testing.T) {
	r := newActiveRig(t, 2)
	serveTables(t, r.connect(0))
	conn, server := r.connect(1), umad.Address{LID: r.lid(0), QP: mad.QP1}
	for _, size := range []int{0, 64, 200, 201, 1000, 200_000, 8} {
		assertTable(t, conn, server, size)
	}
}

func TestRMPPResendsLostSegmentsBothWays(t *testing.T) {
	r := newActiveRig(t, 2)
	serveTables(t, r.connect(0))
	var lost sync.Map
	r.SetFilter(func(p testfabric.Packet) bool {
		var header mad.SAHeader
		if header.Decode(p.Data) != nil || header.RMPP.Type != mad.RMPPData || header.RMPP.Segment != 3 {
			return false
		}
		_, before := lost.LoadOrStore(p.Method, true)
		return !before
	})
	header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, mad.MethodGetMulti, mad.AttrMultiPathRecord, 0), RMPP: mad.RMPPHeader{Active: true}}
	request := umad.Request{To: umad.Address{LID: r.lid(0), QP: mad.QP1}, Data: append(header.Append(nil), pattern(1000)...), Timeout: patience, Attempts: 1}
	answer, err := r.connect(1).Do(t.Context(), &request, nil)
	require.NoError(t, err)
	assert.Equal(t, pattern(1000), answer[mad.SAHeaderSize:])
	for _, method := range []mad.Method{mad.MethodGetMulti, mad.MethodGetMultiResp} {
		_, happened := lost.Load(method)
		assert.True(t, happened, "no segment of %v was lost", method)
	}
}

func TestKernelReportsATimeout(t *testing.T) {
	r := newActiveRig(t, 1)
	r.Silence(r.hosts[1].Node)
	port := r.open(0)
	header := mad.NewHeader(mad.ClassSMP, mad.MethodGet, mad.AttrNodeInfo, 0)
	header.TransactionID = 0x1234
	to := umad.Address{LID: r.lid(1)}
	require.NoError(t, port.Send(&umad.Packet{Addr: to, Data: header.Append(nil), Timeout: time.Microsecond}))

	var record umad.Packet
	require.NoError(t, port.Receive(&record))
	assert.True(t, record.Lost)
	assert.Equal(t, to, record.Addr)
	require.NoError(t, header.Decode(record.Data))
	assert.Equal(t, uint32(0x1234), uint32(header.TransactionID))
	assert.NotZero(t, header.TransactionID>>32, "the kernel takes the upper half")
}

func TestEveryAttemptReachesTheWire(t *testing.T) {
	const attempts = 20 // their IDs come round again, and the kernel refuses one that it still waits on
	r := newRig(t, 1)
	var copies atomic.Int32
	r.SetFilter(func(testfabric.Packet) bool { copies.Add(1); return true })
	client := smp.Options{Timeout: 50 * time.Millisecond, Attempts: attempts}.NewClient(r.connect(0))
	_, err := client.NodeInfo(t.Context(), smp.Directed(1))
	require.ErrorIs(t, err, umad.ErrTimeout)
	r.eventually("each attempt is sent once", func() bool { return copies.Load() == attempts })
}

func TestLateAnswerCounts(t *testing.T) {
	r := newRig(t, 1)
	requests := 0
	r.SetFilter(func(p testfabric.Packet) bool {
		if p.Method == mad.MethodGet {
			requests++
		}
		return p.Method == mad.MethodGet && requests > 1
	})
	r.SetFaults(testfabric.Faults{Latency: 600 * time.Millisecond, Duplication: 1})
	conn := r.connect(0)
	_, err := smp.Options{Timeout: time.Second}.NewClient(conn).NodeInfo(t.Context(), smp.Directed(1))
	require.NoError(t, err)
	assert.Greater(t, conn.Sent(), uint64(1))
}

func TestDirectedRoutes(t *testing.T) {
	r := newActiveRig(t, 2)
	conn := r.connect(0)
	client := patientClient(conn)
	const uplink, toSecondLeaf = hostsPerLeaf + 1, 2
	far, leaf := r.hosts[1], r.hosts[1].Peer
	toFar := smp.Directed(1, uplink, toSecondLeaf, leaf.Number)
	for route, want := range map[smp.Route]*topology.Port{
		smp.ToLID(r.lid(0)): r.hosts[0], toFar: far, smp.ToLID(r.lid(1)): far, smp.ToLID(r.LID(leaf)).Then(leaf.Number): far,
	} {
		info, err := client.NodeInfo(t.Context(), route)
		require.NoError(t, err)
		assert.Equal(t, want.GUID, info.PortGUID, route)
	}

	_, err := client.NodeInfo(t.Context(), smp.Directed(2))
	assert.ErrorContains(t, err, "a directed route must leave by this port")
	_, err = client.SMInfo(t.Context(), toFar)
	assert.ErrorIs(t, err, mad.StatusUnsupportedAttribute, "the far kernel answers what nobody wants")
	_, err = smp.Options{Timeout: 50 * time.Millisecond}.NewClient(conn).NodeInfo(t.Context(), toFar.Then(1))
	assert.ErrorIs(t, err, umad.ErrTimeout, "an adapter does not forward")
}

// A write of no hops waits for the firmware, and meanwhile blocks every poll of its
// descriptor. This process is the firmware, so such SMPs must come from another.
func TestRoutesOfNoHops(t *testing.T) {
	r := newRig(t, 1)
	assert.Contains(t, r.run(0, ours("smpquery"), "-D NodeInfo 0").OK(), r.hosts[0].GUID.String())
	unwanted := r.run(0, ours("sminfo"), "-t 50 -D 0")
	assert.Contains(t, unwanted.Stderr, "no response to 3 attempts", "the kernel gives neither a reply nor a timeout record")
}

func TestOwnPortWithAnotherMKey(t *testing.T) {
	r := newRig(t, 1)
	r.EditPortInfo(r.hosts[0], func(p *mad.PortInfo) { p.MKey, p.MKeyProtectBits = 7, 2 })
	assert.Contains(t, r.run(0, ours("smpquery"), "-y 8 -D NodeInfo 0").Stderr, "if the M_Key is wrong")
	assert.Contains(t, r.run(0, ours("smpquery"), "-y 7 -D NodeInfo 0").OK(), r.hosts[0].GUID.String())
}

func TestRepliesFollowThePKeyIndexAndPathBits(t *testing.T) {
	const tenant, otherTenant = 0x8005, 0x8006
	r := newActiveRig(t, 2)
	r.SetPKeys(r.hosts[0], 0, tenant, 0x7fff, 0xffff)
	r.SetPKeys(r.hosts[1], otherTenant, 0, 0, 0, 0x7fff, tenant)
	const aligned = 0x40 // of the server's four LIDs, the client will use the last
	r.EditPortInfo(r.hosts[0], func(p *mad.PortInfo) { p.LID, p.LMC = aligned, 2 })
	r.Configure(r.hosts[0])
	server, client := r.connect(0), r.connect(1)
	for conn, index := range map[*umad.Conn]uint16{server: 3, client: 4} {
		r.eventually("sysfs has the default partition's index", func() bool {
			info, err := conn.Info()
			return err == nil && info.DefaultPKeyIndex == index
		})
	}
	askers := serveTables(t, server)
	for sent, arrived := range map[uint16]uint16{4: 3, 5: 1} {
		assertTable(t, client, umad.Address{LID: aligned + 3, QP: mad.QP1, SL: 2, PKeyIndex: sent}, 1000)
		assert.Equal(t, umad.Address{LID: r.lid(1), QP: mad.QP1, SL: 2, PathBits: 3, PKeyIndex: arrived}, <-askers)
	}
	request := umad.Request{To: umad.Address{LID: aligned, QP: mad.QP1}, Data: tableRequest(0), Timeout: 100 * time.Millisecond}
	_, err := client.Do(t.Context(), &request, nil)
	assert.ErrorIs(t, err, umad.ErrTimeout, "index 0 is a partition that the server is not in")
}
