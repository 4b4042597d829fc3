//go:build interop

package interop_test

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/topology"
)

// inputLimit is a row of the table in docs/limits.md.
type inputLimit struct {
	name  string
	limit int
	// write makes an input of size n, in the unit of the limit.
	write   func(w io.Writer, n int)
	read    func(t *testing.T, path string) error
	refusal string
}

const mebibyte = 1 << 20

var inputLimits = []inputLimit{
	{"topology bytes", 256 * mebibyte, padded(twoHosts), readFabric, "too large"},
	{"topology nodes", 1 << 17, pairsOfHosts(1), readFabric, "more than 131072 nodes"},
	{"topology ports", 1 << 20, func(w io.Writer, n int) { pairsOfHosts(127)(w, n/128) }, readFabric, "more than 1048576 ports"},
	{"topology switches", 12 << 10, treeOfSwitches, routeFabric, "more than 12288 switches"},
	{"listed ports", 1 << 20, listedPorts, readFabric, "more than 1048576 ports"},
	{"description bytes", 1 << 10, longDescription, readFabric, "longer than 1024 bytes"},
	{"snapshot node bytes", mebibyte, longSnapshotNode, readFabric, "more than 1 MiB"},
	{"cabling plan bytes", 32 * mebibyte, padded("From,From Port,To,To Port\ngpu01,1,leaf01,1\n"), readPlan, "too large"},
	{"name map bytes", 64 * mebibyte, manyNames, readNames, "too large"},
	{"ibdiag.conf bytes", 16 * mebibyte, padded("Port=1\n"), readDiagsConfig, "too large"},
	{"table dump line", mebibyte, longDumpLine, readDump, "line is too long"},
	{"capture record", mebibyte, longRecord, readCapture, "a record claims"},
	{"capture interfaces", 1 << 16, manyInterfaces, readCapture, "more than 65536 interfaces"},
}

// Each input is read by a process of its own, which has 20 s of CPU time and may hold 1 GiB.
func TestInputLimits(t *testing.T) {
	const excess, caps = 16, "ulimit -t 20 -v 4194304"
	smpquery := interop.Build(t, "smpquery")
	self, err := os.Executable()
	require.NoError(t, err)
	for _, c := range inputLimits {
		for side, size := range map[string]int{"at": c.limit, "far above": excess * c.limit} {
			t.Run(c.name+" "+side, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "input")
				writeInput(t, path, c, size)
				result := interop.Start(t, interop.Command{
					Name: "bash", Args: []string{"-c", caps + ` && exec "$0" -test.run '^TestReadOneInput$'`, self},
					Env: []string{"IBKIT_LIMIT=" + c.name, "IBKIT_INPUT=" + path, "IBKIT_SMPQUERY=" + smpquery}, Limit: 5 * time.Minute,
				}).Wait()
				var peak int64
				var outcome string
				_, err := fmt.Sscanf(result.OK(), "%d %q", &peak, &outcome)
				require.NoError(t, err)
				t.Logf("%d MiB, %v: %s", peak/mebibyte, result.Took.Round(time.Millisecond), outcome)
				assert.Less(t, peak, int64(1024*mebibyte))
				if size == c.limit {
					assert.Equal(t, "<nil>", outcome)
				} else {
					assert.Contains(t, outcome, c.refusal)
				}
			})
		}
	}
}

// TestReadOneInput is the process that TestInputLimits starts.
func TestReadOneInput(t *testing.T) {
	for _, c := range inputLimits {
		if c.name == os.Getenv("IBKIT_LIMIT") {
			err := c.read(t, os.Getenv("IBKIT_INPUT"))
			fmt.Printf("%d %q\n", interop.PeakMemory(t, os.Getpid()), fmt.Sprint(err))
			return
		}
	}
	t.Skip("only TestInputLimits runs this")
}

// writeInput leaves a hole for what lies past a limit on a file's size, which need not be read.
func writeInput(t *testing.T, path string, c inputLimit, size int) {
	file, err := os.Create(path)
	require.NoError(t, err)
	defer file.Close()
	out := bufio.NewWriter(file)
	if c.refusal == "too large" && size > c.limit {
		require.NoError(t, file.Truncate(int64(size)))
	} else {
		c.write(out, size)
	}
	require.NoError(t, out.Flush())
}

const twoHosts = "Ca 1 \"a\"\n[1] \"b\"[1]\nCa 1 \"b\"\n[1] \"a\"[1]\n"

func padded(text string) func(io.Writer, int) {
	return func(w io.Writer, n int) {
		const comment = "# a comment of some length like the other lines\n"
		n -= len(text)
		fmt.Fprint(w, text, strings.Repeat(comment, n/len(comment)), strings.Repeat("\n", n%len(comment)))
	}
}

func pairsOfHosts(ports int) func(io.Writer, int) {
	return func(w io.Writer, n int) {
		for i := range n {
			fmt.Fprintf(w, "Ca %d \"%d\"\n[1] \"%d\"[1]\n", ports, i, i^1)
		}
	}
}

func treeOfSwitches(w io.Writer, n int) {
	for i := 1; i <= n; i++ {
		fmt.Fprintf(w, "Switch 3 \"%d\" # \"\" lid %d\n", i, min(i, 0xbfff))
		if i > 1 {
			fmt.Fprintf(w, "[3] \"%d\"[%d]\n", i/2, 1+i%2)
		}
		for child := 2 * i; child <= min(2*i+1, n); child++ {
			fmt.Fprintf(w, "[%d] \"%d\"[3]\n", 1+child%2, child)
		}
	}
}

// listedPorts writes iblinkinfo's output for pairs of switches with one cable. It stops short of the limit on a file's size.
func listedPorts(w io.Writer, n int) {
	const ports = 253 // and port 0
	for i := range min(n, 4_000_000) / (ports + 1) {
		fmt.Fprintf(w, "Switch: %#x s:\n%d 1[] ==()==> %d 1[] \"s\" ()\n", 1+i, 2+i, 2+i^1)
		for port := 2; port <= ports; port++ {
			fmt.Fprintf(w, "%d %d[] ==()==> []\n", 2+i, port)
		}
	}
}

func longDescription(w io.Writer, n int) {
	fmt.Fprint(w, strings.Replace(twoHosts, "\n", ` # "`+strings.Repeat("x", n)+"\"\n", 1))
}

func longSnapshotNode(w io.Writer, n int) {
	const start, end = `{"guid":"0x1","type":"Switch","port_count":2,"later":[`, `0]}`
	fmt.Fprint(w, `{"format":"ibkit-fabric","version":1,"nodes":[`, start, strings.Repeat("{},", (n-len(start+end))/3), end, "]}")
}

func manyNames(w io.Writer, n int) {
	for i := range n / len("0x0002c90300000001 \"a\"\n") {
		fmt.Fprintf(w, "0x%016x \"a\"\n", i)
	}
}

func longDumpLine(w io.Writer, n int) {
	fmt.Fprint(w, "Unicast lids of switch guid 0x0002c90300000044 (a):\n", strings.Repeat("x", n), "\n")
}

func longRecord(w io.Writer, n int) {
	const infiniBand = 247
	_ = binary.Write(w, binary.LittleEndian, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 0, infiniBand, 0, 0, uint32(n), uint32(n)})
	_, _ = w.Write(make([]byte, n))
}

func manyInterfaces(w io.Writer, n int) {
	zipped := gzip.NewWriter(w)
	defer zipped.Close()
	_ = binary.Write(zipped, binary.LittleEndian, []uint32{0x0a0d0d0a, 28, 0x1a2b3c4d, 1, 0, 0, 28})
	for range n {
		_ = binary.Write(zipped, binary.LittleEndian, []uint32{1, 20, 247, 0, 20})
	}
}

func readFabric(_ *testing.T, path string) error {
	_, err := topology.ReadFile(path)
	return err
}

func routeFabric(t *testing.T, path string) error {
	fabric, err := topology.ReadFile(path)
	if err == nil {
		_, err = updn.Engine{}.Route(t.Context(), &routing.Request{Fabric: fabric})
	}
	return err
}

func readPlan(t *testing.T, path string) error {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	_, err = topology.ReadPlan(file)
	return err
}

func readNames(_ *testing.T, path string) error {
	_, err := topology.ReadNameMapFile(path)
	return err
}

// readDiagsConfig runs a clone, which warns of its file before it finds that no simulator serves its socket.
func readDiagsConfig(t *testing.T, path string) error {
	result := interop.NewSim(t).Run("", os.Getenv("IBKIT_SMPQUERY"), "--ibsim", "-z", path, "nd", "1")
	if _, warning, found := strings.Cut(result.Stderr, "warning: "); found {
		return errors.New(warning)
	}
	return nil
}

func readDump(t *testing.T, path string) error {
	_, err := routing.ReadTablesFile(path, loadFabric(t, "ft2-16"))
	return err
}

func readCapture(t *testing.T, path string) error {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	reader, err := capture.NewReader(file)
	for err == nil {
		_, _, err = reader.ReadPacketData()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
