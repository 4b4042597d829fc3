//go:build interop

package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// planRoutes runs routeplan, and returns the fabric and the tables that it wrote.
func planRoutes(t *testing.T, routeplan, engine, fabric string, flags ...string) (fabricFile, tablesFile string) {
	dir := t.TempDir()
	out := interop.Run(t, routeplan, append(flags, "-R", engine, "--json", "--out", dir, fabric)...).OK()
	require.Contains(t, out, `"engine": "`+engine+`"`)
	return filepath.Join(dir, "fabric.net"), filepath.Join(dir, "lfts.txt")
}

// namedFabric returns the file of a fabric of the corpus, or of one that fabricgen makes from a name and options.
func namedFabric(t *testing.T, name string) string {
	words := strings.Fields(name)
	if filepath.Ext(words[0]) != "" {
		return interop.Corpus(t, "topology", name)
	}
	return interop.Fabricgen(t, words[0], words[1:]...)
}

// The judge draws few permutations for its ebb, and prints three decimals of it.
const ebbTolerance, rounding = 0.01, 1e-9

// TestRouteQuality holds ftree to the best that OpenSM 3.3.23 reaches with any engine, hint files included.
func TestRouteQuality(t *testing.T) {
	routeplan := interop.Build(t, "routeplan")
	for _, row := range []struct {
		fabric           string
		ebb, load, shift float64 // load is the lower of its ftree's and 1.01 times dfsssp's
	}{
		{"ft2-1k", 0.400, 1984, 2}, {"ft2-2k", 0.652, 2016, 1}, {"ft3-1k", 0.532, 1016, 1}, {"ft3-1k --shuffle", 0.534, 1016, 0},
		{"ft3-8k", 0.532, 8160, 1}, {"ft2-2k --cut 1", 0.641, 3813, 0}, {"ft2-2k --cut 5", 0.604, 3749, 0},
		{"ft3-1k --cut 1", 0.522, 1979, 0}, {"ft3-1k --cut 5", 0.482, 2036, 0}, {"ft3-1k --cut 20", 0.385, 3046, 0},
		{"selene-compute.topo", 0.525, 11010, 0}, {"topograph.topo", 0.636, 934, 0}, {"loginoff.topo", 0.415, 472, 0},
		{"selene-storage.topo", 0.447 + ebbTolerance, 2690, 0}, {fabric: "torus-144"},
	} {
		t.Run(row.fabric, func(t *testing.T) {
			t.Parallel()
			file := namedFabric(t, row.fabric)
			judge := func(engine string) map[string]float64 {
				fabric, tables := planRoutes(t, routeplan, engine, file)
				grade := interop.RouteJudge(t, fabric, tables)
				t.Log(engine, grade)
				assert.Zero(t, grade["unreachable"]+grade["unmanaged"]+grade["credit_loop"], engine)
				return grade
			}
			judge("updn")
			if row.ebb == 0 {
				return
			}
			grade := judge("ftree")
			assert.GreaterOrEqual(t, grade["ebb"], row.ebb-ebbTolerance-rounding)
			assert.LessOrEqual(t, grade["max_load"], row.load)
			if row.shift > 0 {
				assert.LessOrEqual(t, grade["shift"], row.shift)
			}
		})
	}
}

// TestSlowCablesBeatMissingOnes compares the routes over cables at a quarter of their rate with those that lack these cables.
func TestSlowCablesBeatMissingOnes(t *testing.T) {
	routeplan := interop.Build(t, "routeplan")
	for name, share := range map[string]float64{
		"ft2-2k --slow 1": 1, "ft2-2k --slow 5": 1, "ft2-2k --slow 5 --cut 5": 1, "ft2-2k --slow 30": 0.95,
		"ft3-1k --slow 1": 1, "ft3-1k --slow 5": 1, "ft3-1k --slow 5 --cut 5": 1, "ft3-1k --slow 5 --cut 5 --seed 3": 1,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judge := func(file string) map[string]float64 {
				fabric, tables := planRoutes(t, routeplan, "ftree", file)
				grade := interop.RouteJudge(t, fabric, tables)
				assert.Zero(t, grade["unreachable"]+grade["unmanaged"]+grade["credit_loop"])
				return grade
			}
			file := namedFabric(t, name)
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			without := regexp.MustCompile(`(?m)^.* 1xEDR\n`).ReplaceAll(text, nil)
			require.Less(t, len(without), len(text))
			slow, removed := judge(file), judge(interop.TempFile(t, "removed.net", string(without)))
			t.Log("slow:", slow, "removed:", removed)
			assert.LessOrEqual(t, slow["rated_load"], share*removed["rated_load"])
			if share == 1 {
				assert.GreaterOrEqual(t, slow["rated_ebb"], removed["rated_ebb"]-ebbTolerance-rounding)
			}
		})
	}
}

func TestNoCreditLoopOnRealFabrics(t *testing.T) {
	routeplan := interop.Build(t, "routeplan")
	files, err := filepath.Glob(interop.Corpus(t, "topology", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		out := interop.Run(t, routeplan, "--all-traffic", file).OK()
		assert.Regexp(t, `Engine +ftree`, out, file)
		assert.Regexp(t, `Credit loop +none`, out, file)
	}
}

func readRoutes(t *testing.T, fabricFile, tablesFile string) *routing.Tables {
	fabric, err := topology.ReadFile(fabricFile)
	require.NoError(t, err)
	tables, err := routing.ReadTablesFile(tablesFile, fabric)
	require.NoError(t, err)
	return tables
}

func TestRepairAsJudged(t *testing.T) {
	routeplan := interop.Build(t, "routeplan")
	for _, file := range []string{interop.Fabricgen(t, "ft3-1k"), interop.Corpus(t, "topology", "topograph.topo")} {
		oldFabric, oldTables := planRoutes(t, routeplan, "ftree", file)
		fabric := readRoutes(t, oldFabric, oldTables).Fabric()
		for a, b := range fabric.Links() {
			if a.Node.IsSwitch() && b.Node.IsSwitch() {
				a.Disconnect()
				break
			}
		}
		var text strings.Builder
		require.NoError(t, fabric.Write(&text, topology.FormatPlain))
		newFabric, newTables := planRoutes(t, routeplan, "ftree", interop.TempFile(t, "cut.net", text.String()), "--repair", filepath.Dir(oldFabric))
		grade := interop.RouteJudge(t, newFabric, newTables, "-before", oldTables)
		t.Log(grade)
		assert.Zero(t, grade["unreachable"]+grade["unmanaged"]+grade["credit_loop"])
		assert.NotZero(t, grade["broken"])
		assert.LessOrEqual(t, grade["changed"], grade["broken"])
	}
}

// TestOpenSMLoadsOurTables has OpenSM write our text to the switches, and reads back what the C tools print.
func TestOpenSMLoadsOurTables(t *testing.T) {
	fabricFile, tablesFile := planRoutes(t, interop.Build(t, "routeplan"), "ftree", interop.Fabricgen(t, "ft2-64", "--cut", "5"))
	ours := readRoutes(t, fabricFile, tablesFile)
	sim, dir := interop.StartIBSim(t, fabricFile), t.TempDir()
	sim.StartOpenSM(interop.OpenSM{Dir: dir, Args: []string{"-o", "-D", "0x43", "-R", "file", "-U", tablesFile}}).Wait().OK()
	own, err := os.ReadFile(filepath.Join(dir, "opensm-lfts.dump"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"dump_fts": sim.Run("", "dump_fts").OK(), "dump_fts -n": sim.Run("", "dump_fts", "-n").OK(),
		"dump_fts -a": sim.Run("", "dump_fts", "-a").OK(), "opensm-lfts.dump": string(own),
	} {
		theirs, err := routing.ReadTables(strings.NewReader(text), ours.Fabric())
		require.NoError(t, err, name)
		assert.Empty(t, routing.WriteOrder(theirs.RowByGUID, ours), name)
	}
}

// ibdmchk returns what that program says of tables. It often crashes once it has given its verdict.
func ibdmchk(t *testing.T, tables *routing.Tables) string {
	var subnet, fdbs strings.Builder
	end := func(port *topology.Port) string {
		kind := "CA"
		if port.Node.IsSwitch() {
			kind = "SW"
		}
		guid := uint64(port.Node.GUID())
		return fmt.Sprintf("{ %s Ports:%02X SystemGUID:%016x NodeGUID:%016x PortGUID:%016x VenID:0002C9 DevID:0000 Rev:00000000 {n%x} LID:%04X PN:%02X }",
			kind, len(port.Node.Ports)-1, guid, guid, uint64(port.EndPort().GUID), guid, uint16(port.LID()), uint8(port.Number))
	}
	for _, node := range tables.Fabric().Nodes() {
		for near, far := range node.Links() {
			fmt.Fprintf(&subnet, "%s %s PHY=4x LOG=ACT SPD=10\n", end(near), end(far))
		}
		if node.IsSwitch() {
			fmt.Fprintf(&fdbs, "dump_ucast_routes: Switch 0x%016x\n", uint64(node.GUID()))
		}
		for lid, port := range tables.Row(node) {
			if port != byte(mad.NoPort) {
				fmt.Fprintf(&fdbs, "0x%04X : %03d\n", lid, port)
			}
		}
	}
	return interop.Run(t, "stdbuf", "-oL", "ibdmchk", "-s", interop.TempFile(t, "subnet.lst", subnet.String()),
		"-f", interop.TempFile(t, "fdbs", fdbs.String()), "-m", interop.TempFile(t, "mcfdbs", "")).Stdout
}

func TestIbdmchkAgreesWithVerify(t *testing.T) {
	routeplan := interop.Build(t, "routeplan")
	tree, torus := interop.Fabricgen(t, "ft3-128", "--cut", "15"), interop.Fabricgen(t, "torus-144")
	for _, c := range []struct {
		engine, fabric string
		loop           bool
	}{{"ftree", tree, false}, {"updn", tree, false}, {"updn", torus, false}, {"minhop", torus, true}} {
		fabricFile, tablesFile := planRoutes(t, routeplan, c.engine, c.fabric)
		tables := readRoutes(t, fabricFile, tablesFile)
		report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{})
		require.NoError(t, err)
		said := ibdmchk(t, tables)
		assert.Zero(t, report.Unreachable)
		assert.Regexp(t, `Scanned:\d+ CA to CA paths`, said)
		assert.Equal(t, c.loop, report.CreditLoop != nil, c.engine)
		assert.Equal(t, c.loop, strings.Contains(said, "-E- credit loops in routing"), c.engine)
		assert.Equal(t, !c.loop, strings.Contains(said, "no credit loops found"), c.engine)

		// Verify counts switches that cannot reach a host, and each of those has four hosts.
		local := tables.Fabric().Nodes()[0].Port(1)
		victim := tables.Fabric().Nodes()[100].Port(1).LID()
		path, err := tables.Trace(nil, local, victim)
		require.NoError(t, err)
		tables.Row(path[2].Node)[victim] = byte(mad.NoPort)
		report, err = routing.Verify(t.Context(), tables, routing.VerifyOptions{})
		require.NoError(t, err)
		missing := regexp.MustCompile(`Found (\d+) missing paths`).FindStringSubmatch(ibdmchk(t, tables))
		require.NotNil(t, missing)
		assert.Equal(t, strconv.Itoa(4*report.Unreachable), missing[1], c.engine)
	}
}
