package routing_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

func dump(t testing.TB, tables *routing.Tables) string {
	var text strings.Builder
	require.NoError(t, tables.Write(&text))
	return text.String()
}

func TestTextRoundTrip(t *testing.T) {
	fabric := routetest.Named(t, "ft3-128") // its dump is several times the reader's buffer
	hostsOf(fabric)[0].Peer.Node.Description = "odd guid 0x1\n0x0001 009 \x1b"
	text := dump(t, route(t, ftree.Engine{}, fabric, nil))
	assert.NotContains(t, text, "\x1b")
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(text) {
		utf16 = append(utf16, c, 0)
	}
	for name, variant := range map[string]string{
		"as written": text,
		"CRLF":       "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16":     string(utf16),
		"coloured":   "\x1b[32m" + strings.ReplaceAll(text, "\n", "\x1b[0m\n\x1b[32m"),
		"banner":     "Last login: never\n$ dump_fts\n" + text + "$ exit",
		"multicast":  "Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid 0x1 (a):\n0xc000      x x\n1 valid mlids dumped\n" + text,
	} {
		tables, err := routing.ReadTables(iotest.HalfReader(strings.NewReader(variant)), fabric)
		require.NoError(t, err, name)
		assert.True(t, text == dump(t, tables), name)
	}
}

const heading = "Unicast lids [0x0-0x18] of switch Lid 17 guid 0x0002c90300000044 (leaf000):\n"

const fdbsHeading = "dump_ucast_routes: Switch 0x0002c90300000044\nLID    : Port : Hops : Optimal\n"

const fdbsEntries = "0x0001 : 005  : 01   : yes\n0x0002 : UNREACHABLE\n0x0003 : 006  : HOPS UNKNOWN\n" +
	"0x000A : 007  : 04   : No 2 hop path possible via port 8!\n"

func TestReadFDBs(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	for _, text := range []string{
		fdbsHeading + fdbsEntries,
		"# by ibdiagnet\r\nosm_ucast_mgr_" + strings.Replace(fdbsHeading, "\n", "\r\nPLFT_NUM: 0\r\n", 1) + fdbsEntries + "\r\n",
	} {
		tables, err := routing.ReadTables(strings.NewReader(text), fabric)
		require.NoError(t, err)
		assert.Equal(t, []byte{255, 5, 255, 6, 255, 255, 255, 255, 255, 255, 7, 255}, tables.RowByGUID(0x0002c90300000044)[:12])
	}
}

func TestReadTablesErrors(t *testing.T) {
	fabric := routetest.Named(t, "ft2-16")
	for _, c := range []struct {
		text, cause string
		line        int
	}{
		{"", "no forwarding table found", 1},
		{"0x0001 001\n", "outside any table", 1},
		{"Unicast lids [0x0-0x18] of switch Lid 17\n", "no switch GUID", 1},
		{"Unicast lids of switch guid 0x99 (a):\n0x0001 001\n", "no table is for a switch of this fabric", 2},
		{heading + "0x0001 001\n0xc000 001\n", "not a unicast LID", 3},
		{heading + "0x0001 256\n", "not a port number", 2},
		{"Switch 0x0002c90300000044\nLID    : Out Port(s)\n0xC000 : 0x001\n", "this is a dump of multicast forwarding tables", 3},
		{"vendid=0x0\n", "this is the output of ibnetdiscover", 1},
		{fdbsHeading + "PLFT_NUM: 1\n", "private forwarding tables", 3},
		{fdbsHeading + "0x0001 : 001\n0x0002 : 001\n" + fdbsHeading + "0x0001 : 001\n", "starts on line 5 is cut short", 7},
		{heading + "0x0001 01", "cut short", 2},
		{heading + "0 valid lids dumped\n" + heading + "0x0001 001\n", "starts on line 3 is cut short", 4},
	} {
		_, err := routing.ReadTables(strings.NewReader(c.text), fabric)
		require.ErrorContains(t, err, c.cause)
		mistake, ok := errors.AsType[*topology.ParseError](err)
		require.True(t, ok)
		assert.Equal(t, c.line, mistake.Line, c.cause)
	}
	_, err := routing.ReadTables(iotest.ErrReader(io.ErrClosedPipe), fabric)
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestReadRealDump(t *testing.T) {
	corpus := os.Getenv("IBKIT_CORPUS")
	if corpus == "" {
		t.Skip("IBKIT_CORPUS is not set")
	}
	fabric, err := topology.ReadFile(filepath.Join(corpus, "topology", "plafrim.ports"))
	require.NoError(t, err)
	tables, err := routing.ReadTablesFile(filepath.Join(corpus, "lft", "plafrim.ibroute"), fabric)
	require.NoError(t, err)
	assert.Equal(t, mad.PortNumber(23), tables.Port(fabric.Node(0x0008f10500108c9e), 0xd))
	report, want := verify(t, tables), traceAll(tables)
	assert.Equal(t, want.Unreachable, report.Unreachable)
	assert.Equal(t, want.MaxLoad, report.MaxLoad)
	assert.LessOrEqual(t, verify(t, route(t, ftree.Engine{}, fabric, nil)).MaxLoad, report.MaxLoad)
}

func FuzzReadTables(f *testing.F) {
	fabric := routetest.Named(f, "ft2-16")
	f.Add([]byte(dump(f, route(f, ftree.Engine{}, fabric, nil))))
	f.Add([]byte(heading + "0x0001 005 : (Channel Adapter portguid 0x5: 'a')\n0x0002 255 # unknown\n2 lids dumped\n"))
	f.Add([]byte(fdbsHeading + fdbsEntries))
	f.Fuzz(func(t *testing.T, text []byte) {
		tables, err := routing.ReadTables(bytes.NewReader(text), fabric)
		if err != nil {
			return
		}
		again, err := routing.ReadTables(strings.NewReader(dump(t, tables)), fabric)
		require.NoError(t, err)
		require.Equal(t, dump(t, tables), dump(t, again))
		require.Equal(t, traceAll(tables).Unreachable, verify(t, tables).Unreachable)
		requireComplete(t, route(t, ftree.Engine{}, fabric, tables))
	})
}
