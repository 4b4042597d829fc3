package topology_test

import (
	"encoding/binary"
	"io/fs"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const (
	mixedFile = "testdata/mixed.topo"
	banner    = "*** Authorized use only ***\n[12:00:01] Switch maintenance at 5 \"sharp\"\nCA certificates expire on 1 May\n" +
		"{ motd }\nLast login: Mon Jan  5 from 10.0.0.1\n[root@admin ~]# ibnetdiscover\n" +
		"ibwarn: [4242] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,5)\n"
)

var formats = []topology.Format{topology.FormatPlain, topology.FormatGrouped, topology.FormatPorts, topology.FormatIBSim, topology.FormatJSON}

// disguises are what editors, terminals and other systems do to a file.
var disguises = map[string]func(string) string{
	"CRLF":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"BOM":          func(s string) string { return "\ufeff" + s },
	"banner":       func(s string) string { return banner + s + "[root@admin ~]# exit\n" },
	"no tabs":      func(s string) string { return strings.ReplaceAll(s, "\t", "    ") },
	"tabs dropped": func(s string) string { return strings.ReplaceAll(s, "\t", "") },
	"CR":           func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
	"coloured": func(s string) string {
		return "\x1b[01;32m" + strings.ReplaceAll(s, "\n", "\x1b[m\x1b[K\r\n\x1b[01;32m")
	},
	"Latin-1 comment": func(s string) string { return "# Ger\xe4t\n" + s },
	"indented":        func(s string) string { return "  " + strings.ReplaceAll(s, "\n", " \n  ") },
	"unended":         func(s string) string { return strings.TrimRight(s, "\n") },
	"UTF-16": func(s string) string {
		data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
		return string(data)
	},
}

func TestReadKeepsWhatTheFileSays(t *testing.T) {
	fabric := load(t, mixedFile)
	require.Len(t, fabric.Nodes(), 5)
	one, two, alpha := fabric.Node(0x10), fabric.Node(0x20), fabric.Node(0x100)
	assert.Same(t, alpha.Port(2), fabric.Local)
	assert.Equal(t, mad.NodeInfo{
		BaseVersion: 1, ClassVersion: 1, NodeType: mad.NodeSwitch, NumPorts: 6,
		SystemImageGUID: 0x10, NodeGUID: 0x20, PortGUID: 0x20, DeviceID: 0xc738, VendorID: 0x2c9,
	}, two.Info)
	assert.True(t, one.Switch.EnhancedPort0)
	assert.False(t, two.Switch.EnhancedPort0)
	assert.Same(t, one.Port(8), one.Port(7).Peer)
	assert.Equal(t, mad.NodeRouter, one.Port(2).Peer.Node.Info.NodeType)
	assert.Equal(t, mad.FDR10, two.Port(3).Speed)
	assert.Equal(t, mad.Rate10, two.Port(5).Rate())
	assert.Same(t, alpha.Port(2), fabric.Index().ByLID(15))
	assert.Same(t, alpha.Port(1), fabric.Index().ByGUID(0x101))

	text, err := os.ReadFile(mixedFile)
	require.NoError(t, err)
	_, want, _ := strings.Cut(string(text), "# Initiated")
	_, got, _ := strings.Cut(written(t, fabric, topology.FormatPlain), "# Initiated")
	assert.Equal(t, strings.ReplaceAll(want, "\r", ""), got)
}

func TestEveryFormatSurvivesEveryDisguise(t *testing.T) {
	for _, fabric := range []*topology.Fabric{load(t, mixedFile), oddlyDescribed(t, oddDescriptions...)} {
		for _, format := range formats {
			want := fabric.Clone()
			for _, node := range want.Nodes() {
				if format == topology.FormatIBSim {
					node.Description = strings.ReplaceAll(node.Description, `"`, "'")
				}
			}
			text := written(t, fabric, format)
			assert.Equal(t, cabling(want), cabling(readText(t, text)), format)
			for name, disguise := range disguises {
				assert.Equal(t, cabling(want), cabling(readText(t, disguise(text))), "%v, %s", format, name)
			}
		}
	}
}

func TestUnprintableDescriptionsStayText(t *testing.T) {
	fabric := oddlyDescribed(t, unprintableDescriptions...)
	for _, format := range formats {
		text := written(t, fabric, format)
		assertPrintable(t, text)
		assert.Len(t, readText(t, text).Nodes(), len(fabric.Nodes()), format)
	}
	assert.Equal(t, cabling(fabric), cabling(readText(t, written(t, fabric, topology.FormatJSON))))
}

// checkCut demands the whole fabric or an error with a line, and reports which it got.
func checkCut(t *testing.T, want []string, text string) (refused bool) {
	t.Helper()
	fabric, err := topology.Read(strings.NewReader(text))
	if err == nil {
		require.Equal(t, want, cabling(fabric), "a file that ends in %q was accepted", text[max(0, len(text)-80):])
		return false
	}
	var parseError *topology.ParseError
	require.ErrorAs(t, err, &parseError)
	require.Positive(t, parseError.Line, err)
	require.LessOrEqual(t, parseError.Line, strings.Count(text, "\n")+1, err)
	return true
}

func TestAFileCutAtAnyByteIsNeverMisread(t *testing.T) {
	fabric := load(t, mixedFile)
	for _, format := range formats {
		text, want := written(t, fabric, format), cabling(fabric)
		for end := range len(strings.TrimSpace(text)) {
			assert.True(t, checkCut(t, want, text[:end]), "%v cut at %d", format, end)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	plain, ports := written(t, load(t, mixedFile), topology.FormatPlain), written(t, load(t, mixedFile), topology.FormatPorts)
	for _, c := range []struct{ text, old, new, want string }{
		{plain, "[5]\t\"S-0000000000000020\"[5]", "[9]\t\"S-0000000000000020\"[5]", `line 13: "leaf one" (0x0000000000000010) has no port 9`},
		{plain, "[5]\t\"S-0000000000000020\"[5]", "[5]\t\"S-0000000000000020\"[3]", "line 13: port 5 leads to \"leaf two\" (0x0000000000000020) port 3, but line 23"},
		{plain, "[7]\t", "[5]\t", "is already listed on line 13"},
		{plain, "4xHDR", "4xZDR", `line 11: want a link speed such as HDR, found "ZDR"`},
		{plain, "lid 1 lmc 0", "lid 70000 lmc 0", "line 10: want a LID from 0 to 65535"},
		{plain, "switchguid=0x20(20)", "switchguid=0x10(10)", "line 21: duplicate GUID"},
		{plain + plain, "", "", "two scans"},
		{ports + ports, "", "", "already listed"},
		{"include \"more.net\"\n" + plain, "", "", "line 1: ibsim's include"},
		{"hello\n", "", "", "no node found"},
	} {
		_, err := topology.Read(strings.NewReader(strings.Replace(c.text, c.old, c.new, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}

const ibsimNet = `# written by hand
Switch 4 "core"
[1] "left"[1] w=3 s=7
[2] "right"[2]

Hca 1 "left"
[1] "core"[1] w=1 s=3

Hca 2 "right"
[2] "core"[2]
`

func TestReadNegotiatesTheLinksOfANetFile(t *testing.T) {
	fabric := readText(t, ibsimNet)
	core := described(t, fabric, "core")
	assert.Same(t, core.Port(0), fabric.Local)
	assert.Equal(t, mad.Rate5, core.Port(1).Rate())
	assert.Equal(t, mad.Rate10, core.Port(2).Rate())
	assert.Equal(t, mad.GUID(0x100004), core.Port(2).Peer.GUID)
}

func TestLoadExplainsAnUnknownName(t *testing.T) {
	_, err := topology.Load("ft2-65")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "ft2-64")
}

func FuzzRead(f *testing.F) {
	f.Add(ibsimNet)
	for _, format := range formats {
		f.Add(written(f, load(f, mixedFile), format))
	}
	f.Fuzz(checkAnyText)
}

// checkAnyText demands a printable error, or a fabric that every writer can write.
func checkAnyText(t *testing.T, text string) {
	fabric, err := topology.Read(strings.NewReader(text))
	if err != nil {
		assertPrintable(t, err.Error())
		return
	}
	for port, peer := range fabric.Links() {
		require.Same(t, port, peer.Peer)
	}
	for _, format := range formats {
		assertPrintable(t, written(t, fabric, format))
	}
	assertPrintable(t, drawn(t, fabric, topology.DOTOptions{}))
	var conf strings.Builder
	if fabric.WriteSlurm(&conf, topology.SlurmOptions{}) == nil {
		slurmHosts(t, conf.String())
	}
	again := readText(t, written(t, fabric, topology.FormatJSON))
	require.Equal(t, cabling(fabric), cabling(again))
	require.Empty(t, topology.Diff(fabric, again))
}
