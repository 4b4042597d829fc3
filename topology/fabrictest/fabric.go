package fabrictest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Options shape a [Fabric]. The zero value is what [New] uses.
type Options struct {
	// Unmanaged leaves the devices as they are when switched on, with no LIDs, no routes and
	// links in Init, and starts no subnet manager. Directed routes work all the same.
	Unmanaged bool
	// Timing makes the devices take time, and drop what they have no room for. See [SlowDevices].
	Timing Timing
}

// Fabric is a running simulation. Its methods may be called concurrently.
type Fabric struct {
	sim     *testfabric.Fabric
	local   *topology.Port
	conn    *umad.Conn
	manager *manager // nil if unmanaged
}

// New starts a fabric that lasts as long as the test. It takes what [topology.Load] takes:
// a built-in name such as "ft2-16", or the path of a topology file.
func New(t testing.TB, nameOrPath string) *Fabric {
	t.Helper()
	return Options{}.New(t, nameOrPath)
}

// New is like the function [New], with options.
func (o Options) New(t testing.TB, nameOrPath string) *Fabric {
	t.Helper()
	design, err := topology.Load(nameOrPath)
	if err != nil {
		t.Fatal("fabrictest:", err)
	}
	f, err := o.Start(t.Context(), design)
	if err != nil {
		t.Fatal("fabrictest:", err)
	}
	t.Cleanup(f.Close)
	return f
}

// Start is [Options.New] for a design made in code, or for use outside a test. The fabric runs until
// [Fabric.Close]; ctx bounds only its start. Its local port is design.Local, or else the first end port.
func (o Options) Start(ctx context.Context, design *topology.Fabric) (*Fabric, error) {
	design = withLocalPort(design)
	if !cabled(design.Local) {
		return nil, errNoCable
	}
	return o.manage(ctx, testfabric.New(design, testfabric.Options{KeepLIDs: !o.Unmanaged, Timing: testfabric.Timing(o.Timing)}), design.Local)
}

var errNoCable = errors.New("the topology has no cable at its local port")

func cabled(port *topology.Port) bool {
	return port != nil && (port.Peer != nil || port.Node.IsSwitch())
}

// withLocalPort returns a copy of design whose Local is set, unless it has no end port.
func withLocalPort(design *topology.Fabric) *topology.Fabric {
	design = design.Clone()
	for port := range design.EndPorts() {
		design.Local = cmp.Or(design.Local, port)
	}
	return design
}

// manage opens the local port of a new simulation and brings the fabric up, unless it is to be unmanaged.
func (o Options) manage(ctx context.Context, sim *testfabric.Fabric, local *topology.Port) (*Fabric, error) {
	f := &Fabric{local: local, sim: sim}
	f.conn = umad.NewConn(f.Attach(local))
	if o.Unmanaged {
		return f, nil
	}
	var err error
	f.manager, err = startManager(ctx, f.Attach(local))
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("bringing the fabric up: %w", err)
	}
	return f, nil
}

// Close stops the simulation, and closes every port that is attached to it.
func (f *Fabric) Close() {
	f.manager.stop()
	f.sim.Close()
	_ = f.conn.Close() // Closing a simulated port cannot fail.
}

// Conn returns the connection of a program on the local port. It is the same one each time.
func (f *Fabric) Conn() *umad.Conn { return f.conn }

// Attach opens the port of a host, or port 0 of a switch, as [umad.Open] would on that machine.
// A port can be open many times.
func (f *Fabric) Attach(port *topology.Port) umad.Port { return f.sim.Attach(port) }

// Topology returns what the fabric is like now, seen without a packet: every node, within
// reach or not, the links that are up, and each port's LID and state.
func (f *Fabric) Topology() *topology.Fabric { return f.sim.Topology() }

// Node returns the first node with a description or a [topology.Node.HostName],
// as [Fabric.Topology] would. It panics if there is none.
func (f *Fabric) Node(name string) *topology.Node {
	var known []string
	for _, node := range f.Topology().Nodes() {
		short := cmp.Or(node.HostName(), node.Description)
		if name == node.Description || name == short {
			return node
		}
		known = append(known, short)
	}
	panic(fmt.Sprintf("fabrictest: no node is called %q%s", name, textfile.Suggest(name, known...)))
}

// Port returns a port of what [Fabric.Node] returns. It panics if there is none.
func (f *Fabric) Port(name string, number mad.PortNumber) *topology.Port {
	port := f.Node(name).Port(number)
	if port == nil {
		panic(fmt.Sprintf("fabrictest: %q has no port %d", name, number))
	}
	return port
}

// Reaches reports whether data that one end port sends in a partition arrives at another:
// the routes lead there, the links are Active, and the P_Keys allow it.
func (f *Fabric) Reaches(from, to *topology.Port, partition mad.PKey) bool {
	return f.sim.Reaches(from, to, partition)
}
