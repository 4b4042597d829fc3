// Package linktest joins two managers' ports for the tests of what runs over a link.
package linktest

import (
	"sync"
	"testing"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Pair is two hosts on a switch that nobody has configured, with a transport that has no RMPP.
type Pair struct {
	*testfabric.Fabric
	Near, Far *topology.Port
	// Conn is at Near, and Route leads from there to Far.
	Conn  *umad.Conn
	Route smp.Route
}

// NewPair returns a pair that lasts as long as the test.
func NewPair(t *testing.T) *Pair {
	design, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var hosts []*topology.Port
	for end := range design.EndPorts() {
		if !end.Node.IsSwitch() && (hosts == nil || end.Peer.Node == hosts[0].Peer.Node) {
			hosts = append(hosts, end)
		}
	}
	p := &Pair{Fabric: testfabric.New(design, testfabric.Options{NoRMPP: true}), Near: hosts[0], Far: hosts[1]}
	t.Cleanup(p.Close)
	p.Conn, p.Route = p.Connect(t, p.Near), smp.Directed(p.Near.Number, p.Far.Peer.Number)
	return p
}

// Listen runs a manager at Far until stop is called. With no handler it is one of another make.
func (p *Pair) Listen(t *testing.T, key mad.Key, handler link.Handler) (stop func()) {
	conn, callee := p.Connect(t, p.Far), link.NewCallee(p.Far.GUID, func() []mad.Key { return []mad.Key{key} }, handler)
	listener, err := conn.Handle(umad.Service{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet}}, func(request *umad.Packet) {
		var packet mad.SMP
		_ = packet.Decode(mad.Pad(request.Data))
		if handler != nil && link.Carries(&packet.Header) {
			callee.Serve(conn, request.Addr, packet)
			return
		}
		packet.Header, packet.Data = packet.Reply(mad.StatusOK), [64]byte{}
		(&mad.SMInfo{GUID: p.Far.GUID, Key: key}).Append(packet.Data[:0])
		_ = conn.Send(request.Addr, packet.Append(nil))
	})
	if err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = listener.Close()
		callee.Wait()
	})
	t.Cleanup(stop)
	return stop
}
