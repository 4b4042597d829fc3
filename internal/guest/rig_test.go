//go:build guest && linux

package guest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// patience allows for an emulated CPU on a busy machine.
const patience = 90 * time.Second

const leaves, spines, hostsPerLeaf = 4, 2, 3

// rig is a small fat tree. Its first hosts can be adapters of the guest.
type rig struct {
	*testfabric.Fabric
	*wiring
	t     *testing.T
	hosts []*topology.Port
}

// newFabric returns a rig that has no adapter yet.
func newFabric(t *testing.T) *rig {
	topo, err := topology.Generate(topology.TwoLevel{Leaves: leaves, Spines: spines, Hosts: hostsPerLeaf}, topology.GenerateOptions{})
	require.NoError(t, err)
	r := &rig{t: t, Fabric: testfabric.New(topo, testfabric.Options{Device: func(n *topology.Node, d *testfabric.Device) {
		if !n.IsSwitch() {
			d.PartitionCap = pkeyCount
		}
	}})}
	t.Cleanup(r.Close)
	r.hosts = slices.DeleteFunc(slices.Collect(topo.EndPorts()), func(p *topology.Port) bool { return p.Node.IsSwitch() })
	for i := range leaves { // the first hosts are on different leaves
		r.hosts[i], r.hosts[i*hostsPerLeaf] = r.hosts[i*hostsPerLeaf], r.hosts[i]
	}
	return r
}

// newRig returns a rig whose host i is the guest's adapter i, for i below count.
func newRig(t *testing.T, count int) *rig {
	r := newFabric(t)
	var adapters []adapter
	for _, host := range r.hosts[:count] {
		adapters = append(adapters, adapter{port: host})
	}
	r.wiring = plug(t, r.Fabric, adapters...)
	return r
}

// newActiveRig is newRig with LIDs and routes, and no manager.
func newActiveRig(t *testing.T, count int) *rig {
	r := newRig(t, count)
	r.Configure(r.hosts[0])
	return r
}

func adapterName(i int) string { return fmt.Sprint("vhca", i) }

func (r *rig) lid(host int) mad.LID { return r.LID(r.hosts[host]) }

func (r *rig) open(adapter int) umad.Port {
	r.t.Helper()
	port, err := umad.Open(umad.Options{Adapter: adapterName(adapter)})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = port.Close() })
	return port
}

func (r *rig) connect(adapter int) *umad.Conn { return umad.NewConn(r.open(adapter)) }

func (r *rig) start(program string, args ...string) *interop.Process {
	r.t.Helper()
	return interop.Start(r.t, interop.Command{Name: program, Args: args, Limit: patience})
}

// run runs a diagnostic tool, ours or the C one, on an adapter.
func (r *rig) run(adapter int, program, args string) interop.Result {
	r.t.Helper()
	return r.start(program, append([]string{"-C", adapterName(adapter), "-t", "5000"}, strings.Fields(args)...)...).Wait()
}

// eventually waits for a state of the kernel or the fabric that raises no event.
func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	require.Eventually(r.t, done, patience, 20*time.Millisecond, what)
}

// manager is a subnet manager program.
type manager struct{ name, program string }

var (
	refsm  = manager{"refsm", ours("refsm")}
	opensm = manager{"opensm", "opensm"}
)

const subnetUp = "SUBNET UP"

// forEachManager runs a test against our manager, and against OpenSM as the control.
func forEachManager(t *testing.T, test func(*testing.T, manager)) {
	for _, m := range []manager{refsm, opensm} {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

// settings is how a manager is to run. Both programs read the same files.
type settings struct {
	adapter    int
	priority   mad.Priority
	partitions string
	// options holds further lines of opensm.conf.
	options string
	// sharedState, if set, is the state directory that our managers have in common.
	sharedState string
}

func (r *rig) startManager(m manager, s settings) *interop.Process {
	r.t.Helper()
	dir := r.t.TempDir()
	write := func(name, text string) string {
		require.NoError(r.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	args := []string{
		"-g", r.hosts[s.adapter].GUID.String(), "-p", fmt.Sprint(s.priority),
		"-F", write("opensm.conf", "sminfo_polling_timeout 1000\npolling_retry_number 3\ntransaction_timeout 1000\n"+s.options),
	}
	if s.partitions != "" {
		args = append(args, "-P", write("partitions.conf", s.partitions))
	}
	switch {
	case m == opensm:
		args = append(args, "-f", "stdout", "-d2")
	case s.sharedState != "":
		args = append(args, "--state-dir", s.sharedState, "--shared-state")
	default:
		args = append(args, "--state-dir", dir)
	}
	env := []string{"OSM_CACHE_DIR=" + dir, "OSM_TMP_DIR=" + dir}
	process := interop.Start(r.t, interop.Command{Name: m.program, Args: args, Dir: dir, Env: env, Limit: patience})
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("the log of %s on %s:\n%s", m.name, adapterName(s.adapter), process.Log())
		}
	})
	return process
}
