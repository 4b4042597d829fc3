//go:build interop

package interop_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

// recordQueries has a query of each of saquery's 16 types, and a line of its answer on
// a populated saFabric. Each answer fits in the 224 bytes that ibsim's shim passes on.
var recordQueries = map[string]string{
	"ClassPortInfo":                  "Class version............2",
	"NodeRecord 8":                   "NodeDescription.........alpha",
	"PortInfoRecord 1/5":             "LinkState:.......................Active",
	"SL2VLTableRecord 1/2/5":         "OutPort....................5",
	"--smkey 1 PKeyTableRecord 8//0": "0xffff 0x0000",
	"VLArbitrationTableRecord 8/1/1": "Block......................1",
	"InformInfoRecord --smkey 1":     "trap_num................65",
	"LinkRecord 1/5":                 "ToLID......................2",
	"ServiceRecord":                  "ServiceName.............storage",
	"PathRecord --slid 8 --dlid 20":  "rate....................0x87",
	"MCMemberRecord":                 "MGID....................ff12:401b:ffff::ffff:ffff",
	"LFTRecord 1/0":                  "\t20\t5\n",
	"MFTRecord 2/0/0":                "0xc000\t0x0022",
	"GUIDInfoRecord 8/0":             "GUID 0.....................0x0000000000000201",
	"SwitchInfoRecord 2":             "LID.....................................2",
	"SMInfoRecord":                   "SMState...............3",
}

func TestSaqueryPrintsWhatTheCToolPrints(t *testing.T) {
	sim := startSAFabric(t)
	sim.StartOpenSM(interop.OpenSM{Node: "sm", Args: []string{"-s", "0"}}).Await("SUBNET UP")
	populate(t, sim)
	ours := interop.Build(t, "saquery")
	names := interop.TempFile(t, "names", `0x200 "first host"`+"\n")
	queries := []string{
		"-c", "cpi", "8", "NR 1", "NR 99", "--node-name-map " + names + " NR 8", "PIR 8", "PIR 20/1/128", "-K --smkey 1 PIR 2/0", "-s",
		"SL2VL 8", "SL2VL 1//5", "VLAR 1/2/3", "-x 1", "LR 1 2", "LR 12/1 1/3", "-I", "-K --smkey 1 -I", "IIR fe80::201", "IIR fe80::999",
		"-S", "-K --smkey 1 -S", "--src-to-dst 8:16", "--sgid-to-dgid fe80::201-fe80::501", "-p --sgid fe80::201 --dlid 12 -r 1 -n 1",
		"PR --slid 8 --dlid 20 --sl 0 --pkey 0xffff -Q 0 --service_id 0x1234", "PR --slid 8 --dlid 20 -M 0x83 -R 0x43 --pkt_lifetime 0x92",
		"PR --slid 8 --dlid 20 --sl 5", "PR --slid 8 --dgid ff12:401b:ffff::ffff:ffff", "-g", "MCMR --mlid 0xc000 --sl 0 -q 0xb1b",
		"--smkey 1 MCMR --gid fe80::401", "--smkey 1 MCMR --mgid ff12:401b:ffff::ffff:ffff -J 1 --scope 2", "MCMR --mlid 0xc005", "-m",
		"GIR 1/0", "SWIR", "SMIR 4", "MFTR 1/0/0", "LFTR 2",
	}
	for query := range recordQueries {
		queries = append(queries, query)
	}
	for _, query := range queries {
		want := sim.Run("alpha", "saquery", strings.Fields(query)...).OK()
		got := sim.Run("alpha", ours, strings.Fields("--ibsim "+query)...)
		assert.Contains(t, want, recordQueries[query], query)
		assert.Equal(t, settled(want), settled(got.OK()), query)
		assert.Empty(t, got.Stderr, query)
	}
	t.Logf("%d queries", len(queries))

	refused := sim.Run("alpha", ours, "--ibsim", "PKTR")
	assert.Equal(t, sim.Run("alpha", "saquery", "PKTR").Code, refused.Code)
	assert.Contains(t, refused.Stderr, "invalid request")

	// The C tool looks for names in the whole node table, of which it gets only the first record here.
	first := sim.Run("alpha", "saquery", "-N").OK()
	require.Contains(t, first, "NodeDescription.........sm\n")
	for _, query := range []string{"-L sm", "-l sm", "-G sm", "-O 4", "-U 0x101", "-N sm", "sm", "--src-to-dst sm:8", "-D"} {
		want := sim.Run("alpha", "saquery", strings.Fields(query)...).OK()
		assert.NotEmpty(t, want, query)
		assert.Equal(t, want, sim.Run("alpha", ours, strings.Fields("--ibsim "+query)...).OK(), query)
	}
	assert.Equal(t, "12\n", sim.Run("alpha", ours, "--ibsim", "-l", "beta").OK())
	assert.Equal(t, "8\n", sim.Run("alpha", ours, "--ibsim", "--node-name-map", names, "-L", "first host").OK())
	assert.Contains(t, sim.Run("alpha", ours, "--ibsim", "--smkey", "1", "-m", "0xc000").OK(), "fe80::401 (gamma)")
	assert.Contains(t, sim.Run("alpha", ours, "--ibsim").Stderr, "may be incomplete")
}

// settled drops what differs from one run to the next: a counter, and the last bytes of a ServiceRecord, which the shim garbles.
func settled(output string) string {
	var kept strings.Builder
	for line := range strings.Lines(output) {
		if !strings.Contains(line, "ActCount") && !strings.Contains(line, "ServiceData64.2") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
