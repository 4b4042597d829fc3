//go:build interop

package interop_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/sm/daemon"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// portTables holds what the C smpquery prints, by operation and port.
type portTables map[string]string

// requireEqual shows only the first table that differs.
func (want portTables) requireEqual(t *testing.T, got portTables) {
	t.Helper()
	require.Len(t, got, len(want))
	for _, name := range slices.Sorted(maps.Keys(want)) {
		require.Equal(t, want[name], got[name], name)
	}
}

// readPortTables runs each of smpquery's operations on every end port, and on the ports
// of the first two leaves and of one spine.
func readPortTables(t *testing.T, sim *interop.Sim, operations ...string) portTables {
	conn := sim.Dial("")
	fabric, err := topology.Discover(t.Context(), smp.NewClient(conn))
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	tables := portTables{}
	for _, node := range fabric.Nodes() {
		sampled := strings.Contains("leaf000 leaf001 spine000", node.Description)
		for i := range node.Ports {
			port := &node.Ports[i]
			if port.EndPort() != port && (!sampled || port.Peer == nil) || !node.IsSwitch() && port.Peer == nil {
				continue
			}
			for _, operation := range operations {
				result := sim.Run("", "smpquery", "-D", operation, port.EndPort().Path.String(), fmt.Sprint(port.Number))
				tables[fmt.Sprintf("%s %s/%d", operation, node.Description, port.Number)] = result.OK()
			}
		}
	}
	return tables
}

// tablesOfBoth has OpenSM and refsm each configure a fresh ibsim from the same files.
func tablesOfBoth(t *testing.T, conf, partitions string, operations ...string) (theirs, ours portTables) {
	fabric, dir := interop.Fabricgen(t, "ft2-16"), t.TempDir()
	sim := interop.StartIBSim(t, fabric)
	// OpenSM's first sweep fits a switch's lane tables to the lanes that it had before max_op_vls was applied.
	for range 2 {
		opensm := sim.StartOpenSM(interop.OpenSM{Dir: dir, Config: []string{conf}, Partitions: partitions, Args: []string{"-o"}})
		opensm.Await("SUBNET UP")
		opensm.Wait().OK()
	}
	theirs = readPortTables(t, sim, operations...)

	sim = interop.StartIBSim(t, fabric)
	sim.Run("", interop.Build(t, "refsm"), "--ibsim", "--once",
		"-F", filepath.Join(dir, "opensm.conf"), "-P", filepath.Join(dir, "partitions.conf")).OK()
	return theirs, readPortTables(t, sim, operations...)
}

func corpusText(t *testing.T, elements ...string) string {
	text, err := os.ReadFile(interop.Corpus(t, elements...))
	require.NoError(t, err)
	return string(text)
}

func corpusNames(t *testing.T, dir string) []string {
	paths, _ := filepath.Glob(interop.Corpus(t, dir, "*.conf"))
	require.NotEmpty(t, paths)
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return paths
}

func TestPKeyTablesEqualOpenSMs(t *testing.T) {
	for _, name := range corpusNames(t, "partitions") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			theirs, ours := tablesOfBoth(t, "lmc 0", corpusText(t, "partitions", name), "pkeys")
			// The one difference: our own port is always a full member of the default partition.
			for _, own := range []string{"pkeys node00000 mlx5_0/1", "pkeys leaf000/1"} {
				theirs[own] = strings.Replace(theirs[own], "0x7fff", "0xffff", 1)
			}
			theirs.requireEqual(t, ours)
		})
	}
}

func TestLaneTablesEqualOpenSMs(t *testing.T) {
	const noFiles = "\nroot_guid_file (null)\nrouting_engine minhop\nlog_file stdout\n"
	configs := map[string]string{"each port type": `qos TRUE
max_op_vls 3
qos_sl2vl 0,1,2,3,4,5,6,7,0,1,2,3,4,5,15,15
qos_ca_sl2vl 1,0,3,2
qos_ca_vlarb_high 0:9,5:7
qos_swe_vlarb_low 0:1,1:2,2:3,3:4,4:5,5:6,6:7,7:8,8:9,9:10`}
	for _, name := range corpusNames(t, "opensm-conf") {
		configs[name] = corpusText(t, "opensm-conf", name) + noFiles
	}
	configs["qos-only.conf"] += "qos TRUE\nqos_policy_file " + interop.Corpus(t, "qos-policy", "three-planes.conf")
	for name, conf := range configs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			theirs, ours := tablesOfBoth(t, conf, corpusText(t, "partitions", "three-planes.conf"), "sl2vl", "vlarb")
			theirs.requireEqual(t, ours)
		})
	}
}

func TestARejectedFileChangesNoTable(t *testing.T) {
	good := corpusText(t, "partitions", "two-tenants.conf")
	file := interop.TempFile(t, "partitions.conf", good)
	sim := interop.StartIBSim(t, interop.Fabricgen(t, "ft2-16"))
	refsm := sim.Start("", interop.Build(t, "refsm"), "--ibsim", "-P", file)
	refsm.Await("SUBNET UP")
	before := readPortTables(t, sim, "pkeys")
	reload := func(text, outcome string) string {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		refsm.Signal(syscall.SIGHUP)
		refsm.Await(outcome)
		return refsm.Await("\n")
	}
	for _, name := range corpusNames(t, "partitions/rejected") {
		assert.Regexp(t, `partitions.conf:\d+:\d+: \w+`, reload(corpusText(t, "partitions/rejected", name), "reload failed"))
	}
	refsm.Signal(syscall.SIGUSR2) // a pass over the fabric must not pick the bad file up either
	refsm.Await("rebalance done")
	before.requireEqual(t, readPortTables(t, sim, "pkeys"))

	reload("\ufeff"+strings.ReplaceAll(good, "\n", "\r\n"), "reload done")
	before.requireEqual(t, readPortTables(t, sim, "pkeys"))
	reload(corpusText(t, "partitions", "esos.conf"), "reload done")
	assert.NotEqual(t, before, readPortTables(t, sim, "pkeys"))
}

func TestOpenSMsCachesAreImported(t *testing.T) {
	fabric, dir := interop.Fabricgen(t, "ft2-16"), t.TempDir()
	sim := interop.StartIBSim(t, fabric)
	sim.StartOpenSM(interop.OpenSM{Dir: dir, Node: "node00011 mlx5_0", Args: []string{"-o"}}).Wait().OK()
	theirs := sim.Run("", "ibnetdiscover", "-p").OK()

	sim = interop.StartIBSim(t, fabric) // as after a power cut: no port has a LID
	sim.Run("", interop.Build(t, "refsm"), "--ibsim", "--once", "--opensm-cache", dir).OK()
	assert.Equal(t, theirs, sim.Run("", "ibnetdiscover", "-p").OK())
}

func TestRefsmReadsTheFileThatOpenSMGenerates(t *testing.T) {
	file := filepath.Join(t.TempDir(), "opensm.conf")
	interop.Run(t, "opensm", "-F", interop.TempFile(t, "none.conf", ""), "--create-config", file).OK()
	report := interop.Run(t, interop.Build(t, "refsm"), "--check", "-F", file, "-P", "(null)").OK()
	assert.Equal(t, "0 errors, 0 warnings\n", report)
}

func TestMovingOverFromALiveOpenSM(t *testing.T) {
	const node = "node00011 mlx5_0"
	dir, refsm := t.TempDir(), interop.Build(t, "refsm")
	sim := interop.StartIBSim(t, interop.Fabricgen(t, "ft2-16"))
	opensm := sim.StartOpenSM(interop.OpenSM{
		Dir: dir, Config: []string{"sm_priority 5"}, Partitions: corpusText(t, "partitions", "bentwire.conf"),
	})
	opensm.Await("SUBNET UP")
	flags := []string{"--ibsim", "-F", filepath.Join(dir, "opensm.conf"), "--opensm-cache", dir}

	preview := sim.Run(node, refsm, append(flags, "--dry-run")...).OK()
	assert.Contains(t, preview, "PortInfo", "the ports are to be told of their new master")
	assert.NotContains(t, preview, "LinearForwardingTable")
	assert.NotContains(t, preview, "PKeyTable")

	assert.Contains(t, sim.Run(node, refsm, append(flags, "--once", "-p", "15")...).OK(), "subnet up")
	opensm.Await("Entering STANDBY state")
	opensm.Await("Entering MASTER state")
	// This comes last: on ibsim, OpenSM waits for ever for a manager that exits while it is being asked.
	assert.Equal(t, daemon.ExitNotMaster, sim.Run(node, refsm, append(flags, "--once", "-p", "1")...).Code)
}
