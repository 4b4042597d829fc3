package testfabric_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/umad"
)

// rig is ft2-16 and a client on its first host. Leaves have hosts on ports 1 to 4, and spines on 5 to 8.
type rig struct {
	*testfabric.Fabric
	t      *testing.T
	design *topology.Fabric
	conn   *umad.Conn
	client *smp.Client
	// near shares the local port's leaf, and far does not.
	local, near, far *topology.Port
	leaf             *topology.Node
}

var toLeaf, toNear = smp.Directed(1), smp.Directed(1, 2)

// simulate runs test in simulated time, on devices that have just been switched on.
func simulate(t *testing.T, options testfabric.Options, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft2-16")
		require.NoError(t, err)
		r := &rig{Fabric: testfabric.New(design, options), t: t, design: design, local: design.Local, leaf: design.Local.Peer.Node}
		t.Cleanup(r.Close)
		r.near, r.far = r.node("node00001").Port(1), r.node("node00015").Port(1)
		r.conn = r.Connect(t, r.local)
		r.client = smp.NewClient(r.conn)
		test(t, r)
	})
}

// simulateUp is simulate on a fabric that is Active, with the local port for its master.
func simulateUp(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	simulate(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		r.Configure(r.local)
		test(t, r)
	})
}

func (r *rig) node(prefix string) *topology.Node {
	nodes := r.design.Nodes()
	return nodes[slices.IndexFunc(nodes, func(n *topology.Node) bool { return strings.HasPrefix(n.Description, prefix) })]
}

// ping returns the error of a Get.
func (r *rig) ping(route smp.Route) error {
	_, err := r.client.NodeInfo(r.t.Context(), route)
	return err
}

func (r *rig) set(route smp.Route, modifier uint32, attribute mad.Attribute) error {
	return r.client.Set(r.t.Context(), route, modifier, attribute)
}

// editPort sends a Set(PortInfo) that is valid but for what edit does.
func (r *rig) editPort(route smp.Route, number mad.PortNumber, edit func(*mad.PortInfo)) error {
	info, err := r.client.PortInfo(r.t.Context(), route, number)
	require.NoError(r.t, err)
	info.State, info.PhysState, info.LID, info.MasterSMLID = 0, 0, max(info.LID, 1), max(info.MasterSMLID, 1)
	edit(&info)
	return r.set(route, uint32(number), &info)
}

// listen collects the requests of a service that arrive at the local port.
func (r *rig) listen(conn *umad.Conn, class mad.Class, method mad.Method) <-chan umad.Packet {
	arrived := make(chan umad.Packet, 100)
	_, err := conn.Handle(umad.Service{Class: class, Methods: []mad.Method{method}}, func(p *umad.Packet) {
		arrived <- umad.Packet{Addr: p.Addr, Data: slices.Clone(p.Data)}
	})
	require.NoError(r.t, err)
	return arrived
}

func TestAFabricOfMoreThan50000PortsWorks(t *testing.T) {
	design, err := topology.Load("ft3-11k")
	require.NoError(t, err)
	fabric := testfabric.New(design, testfabric.Options{})
	defer fabric.Close()
	ports := 0
	for range design.Links() {
		ports += 2
	}
	require.Greater(t, ports, 50_000)
	last := design.Nodes()[11663].Port(1)
	info, err := smp.NewClient(fabric.Connect(t, design.Local)).NodeInfo(t.Context(), smp.Directed(1, 19, 19, 36, 18, 18))
	require.NoError(t, err)
	assert.Equal(t, last.GUID, info.PortGUID)
}

func TestCountersSaturateAndResetAsOnHardware(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		port, client := r.Topology().Node(r.leaf.GUID()).Port(2), counters.NewClient(r.conn)
		value := func(counter counters.Counter) uint64 {
			sample, err := client.Read(t.Context(), port)
			require.NoError(t, err)
			n, _ := sample.Value(counter)
			return n
		}
		r.Count(port, counters.SymbolErrors, 1<<20)
		r.Count(port, counters.RcvBytes, 1<<40+3)
		r.Cut(port)
		assert.EqualValues(t, 0xffff, value(counters.SymbolErrors))
		assert.EqualValues(t, 1<<40, value(counters.RcvBytes))
		assert.EqualValues(t, 1, value(counters.LinkDowned))
		require.NoError(t, client.Reset(t.Context(), port))
		assert.Zero(t, value(counters.SymbolErrors)+value(counters.RcvBytes)+value(counters.LinkDowned))
	})
}

func TestOnSetSeesEachStepAndCountsTellWhoSentWhat(t *testing.T) {
	simulateUp(t, func(t *testing.T, r *rig) {
		var reached []bool
		r.OnSet(func(testfabric.Packet) { reached = append(reached, r.Reaches(r.local, r.far, mad.DefaultPKey)) })
		good := mad.LinearForwardingTable{}
		require.NoError(t, r.client.Get(t.Context(), toLeaf, 0, &good))
		require.NoError(t, r.set(toLeaf, 0, new(mad.LinearForwardingTable)))
		require.NoError(t, r.set(toLeaf, 0, &good))
		assert.Equal(t, []bool{false, true}, reached)
		assert.Equal(t, 2, r.Counts().From(r.local).Sets(mad.AttrLinearForwardingTable))
		assert.Equal(t, 1, r.Counts().Gets())
		assert.Empty(t, r.Counts().From(r.near))
	})
}

// FuzzSend checks that no packet, however wrong, breaks the simulation.
func FuzzSend(f *testing.F) {
	for id := mad.AttrNodeDescription; id <= mad.AttrSMInfo; id++ {
		packet := mad.DirectedSMP{Header: mad.NewHeader(mad.ClassSMPDirected, mad.MethodSet, id, 1), DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID}
		packet.SetHops(0, 1)
		packet.InitialPath[1] = 1
		f.Add(uint16(mad.PermissiveLID), packet.Append(nil))
	}
	for _, class := range []mad.Class{mad.ClassSMP, mad.ClassPerformance, mad.ClassSA} {
		header := mad.NewHeader(class, mad.MethodSet, mad.AttrPortCounters, 0)
		f.Add(uint16(2), header.Append(nil))
	}
	short := mad.NewHeader(mad.ClassSA, mad.MethodGet, mad.AttrPathRecord, 0)
	f.Add(uint16(2), append(short.Append(nil), 1, 1, 1)) // an RMPP message that ends within its header
	design, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, lid uint16, data []byte) {
		fabric := testfabric.New(design, testfabric.Options{Bounce: lid%2 == 0})
		defer fabric.Close()
		fabric.Configure(design.Local)
		packet := umad.Packet{Addr: umad.Address{LID: mad.LID(lid)}, Data: data}
		if len(data) > 1 {
			packet.Addr.QP = mad.Class(data[1]).QP()
		}
		_ = fabric.Attach(design.Local).Send(&packet)
		_ = fabric.Attach(design.Local.Peer).Send(&packet)
		kernel := fabric.AttachKernel(design.Nodes()[1].Port(1), testfabric.Driver{
			Receive: func(umad.Packet) {}, PortChanged: func(mad.PortInfo, []mad.PKey) {},
		})
		_ = kernel.Transmit(&packet)
		kernel.Process(1, (*[mad.Size]byte)(mad.Pad(slices.Clone(data))))
		_ = fabric.CheckReachability()
		fabric.Multicast(design.Local, mad.MinMulticastLID, mad.DefaultPKey)
		require.Len(t, fabric.Topology().Nodes(), len(design.Nodes()))
	})
}
