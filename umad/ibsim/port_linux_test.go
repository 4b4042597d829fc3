package ibsim_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

func serve(t *testing.T) (*interop.Sim, *testfabric.Fabric, *topology.Fabric) {
	t.Helper()
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	return sim, fabric, design
}

func TestInfoFollowsThePort(t *testing.T) {
	sim, fabric, design := serve(t)
	host := design.Nodes()[3].Port(1)
	conn := sim.Dial(host.Node.Description)
	info, err := conn.Info()
	require.NoError(t, err)
	assert.Equal(t, mad.PortInit, info.State)

	fabric.Configure(design.Local)
	fabric.SetPKeys(host, 0x8001, 0, mad.DefaultPKey)
	info, err = conn.Info()
	require.NoError(t, err)
	assert.Equal(t, umad.PortInfo{
		Adapter: "ibsim0", Number: 1, GUID: host.GUID, Prefix: mad.DefaultSubnetPrefix, LID: fabric.LID(host),
		State: mad.PortActive, SMLID: fabric.LID(design.Local), DefaultPKeyIndex: 2, Window: 64, NoRMPP: true,
	}, info)
}

func TestASilentNodeCanStillBeDialled(t *testing.T) {
	sim, fabric, design := serve(t)
	fabric.Silence(design.Local.Node)
	info, err := sim.Dial("").Info()
	require.NoError(t, err)
	assert.Equal(t, design.Local.GUID, info.GUID)
}

func TestEveryConcurrentRequestIsSentOnceAndGetsItsOwnAnswer(t *testing.T) {
	sim, fabric, design := serve(t)
	client := smp.Options{Window: 400, Timeout: time.Minute}.NewClient(sim.Dial(""))
	const requests = 3000
	require.NoError(t, client.Each(t.Context(), requests, func(i int) {
		exit := design.Local.Peer.Node.Port(mad.PortNumber(2 + i%7))
		description, err := client.NodeDescription(t.Context(), smp.Directed(1, exit.Number))
		assert.NoError(t, err)
		assert.Equal(t, exit.Peer.Node.Description, description)
	}))
	assert.Equal(t, requests, fabric.Counts().Gets(mad.AttrNodeDescription))
}

func TestABounceEndsTheWait(t *testing.T) {
	sim, fabric, design := serve(t)
	fabric.Cut(design.Local)
	_, err := smp.Options{Timeout: time.Hour}.NewClient(sim.Dial("")).NodeInfo(t.Context(), smp.Directed(1))
	require.ErrorIs(t, err, umad.ErrTimeout)
}

func TestOneManagerHoldsAPortAndGetsItsRequests(t *testing.T) {
	sim, _, _ := serve(t)
	manager, rival := sim.Dial("node00001"), sim.Dial("node00001")
	client, route := smp.NewClient(sim.Dial("")), smp.Directed(1, 2)
	claim, err := manager.ClaimSM()
	require.NoError(t, err)
	_, err = client.SMInfo(t.Context(), route)
	require.ErrorIs(t, err, mad.StatusUnsupportedAttribute, "nobody listens yet")
	for _, conn := range []*umad.Conn{manager, rival} {
		_, err = conn.ClaimSM()
		require.ErrorContains(t, err, "another subnet manager")
	}

	_, err = manager.Handle(umad.Service{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet}}, func(request *umad.Packet) {
		var packet mad.DirectedSMP
		assert.NoError(t, packet.Decode(request.Data))
		packet.Header = packet.Reply(mad.StatusOK)
		(&mad.SMInfo{Priority: 9}).Append(packet.Data[:0])
		assert.NoError(t, manager.Send(request.Addr, packet.Append(nil)))
	})
	require.NoError(t, err)
	info, err := client.SMInfo(t.Context(), route)
	require.NoError(t, err)
	assert.Equal(t, mad.Priority(9), info.Priority)

	require.NoError(t, claim.Close())
	_, err = rival.ClaimSM()
	require.NoError(t, err)
}

func TestDialSaysWhatIsWrong(t *testing.T) {
	sim, _, _ := serve(t)
	_, err := ibsim.Dial(t.Context(), ibsim.Options{Socket: sim.Socket, Node: "nowhere"})
	require.ErrorContains(t, err, `no node "nowhere"`)
	_, err = ibsim.Dial(t.Context(), ibsim.Options{Socket: sim.Socket, Node: strings.Repeat("x", 32)})
	require.ErrorContains(t, err, "over the protocol's 31 bytes")

	unused := interop.NewSim(t).Socket
	_, err = ibsim.Dial(t.Context(), ibsim.Options{Socket: unused})
	require.ErrorIs(t, err, ibsim.ErrNotRunning)
}

func TestACancelledDialGivesItsPlaceBack(t *testing.T) {
	const slot = 3
	socket := interop.NewSim(t).Socket
	listen := func(name string) *net.UnixConn {
		conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	control, data := listen(simwire.ServerControl(socket)), listen(simwire.ServerData(socket, slot))
	echo := func(conn *net.UnixConn, edit func(message []byte) []byte) {
		buffer := make([]byte, simwire.FrameSize)
		n, sender, err := conn.ReadFromUnix(buffer)
		require.NoError(t, err)
		_, err = conn.WriteToUnix(edit(buffer[:n]), &net.UnixAddr{Name: sender.Name + "\x00", Net: "unixgram"})
		require.NoError(t, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	failure := make(chan error)
	go func() {
		_, err := ibsim.Dial(ctx, ibsim.Options{Socket: socket})
		failure <- err
	}()
	var request simwire.Control
	echo(control, func(message []byte) []byte {
		cancel()
		require.ErrorIs(t, <-failure, context.Canceled)
		require.True(t, request.Decode(message))
		request.SetWord(slot)
		return request.Append(nil)
	})
	echo(data, func(message []byte) []byte {
		const methodOffset = simwire.FrameSize - mad.Size + 3
		message[methodOffset] = byte(mad.MethodGetResp)
		return message
	})
	echo(control, func(message []byte) []byte {
		require.True(t, request.Decode(message))
		return message
	})
	assert.Equal(t, simwire.Disconnect, request.Op)
	assert.EqualValues(t, slot, request.Slot)
}

func TestAPortEndsWithItsSimulator(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	sim := interop.NewSim(t)
	server, err := simserver.Start(design, simserver.Options{Socket: sim.Socket})
	require.NoError(t, err)
	conn := sim.Dial("")
	server.Close()
	_, err = smp.NewClient(conn).NodeInfo(t.Context(), smp.Directed())
	require.ErrorIs(t, err, ibsim.ErrNotRunning)
	<-conn.Done()
	require.NoError(t, conn.Close())
}
