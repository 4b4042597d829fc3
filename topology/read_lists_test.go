package topology_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// lists prints a fabric as the tools whose formats are only read. The interop tests run the tools themselves.
var lists = map[string]func(*topology.Fabric) string{
	"iblinkinfo":    func(f *topology.Fabric) string { return linkInfo(f, false) },
	"iblinkinfo -l": func(f *topology.Fabric) string { return linkInfo(f, true) },
	"OpenSM":        func(f *topology.Fabric) string { return linkList(f, true) },
	"ibdiagnet":     func(f *topology.Fabric) string { return linkList(f, false) },
}

func linkInfo(fabric *topology.Fabric, lineMode bool) string {
	rates := map[mad.Speed]string{mad.QDR: "10.0 Gbps", mad.FDR10: "10.0 Gbps (FDR10)", mad.EDR: "25.78125 Gbps", mad.HDR: "53.125 Gbps"}
	var text strings.Builder
	for _, node := range fabric.Nodes() {
		if !lineMode && node.IsSwitch() {
			fmt.Fprintf(&text, "Switch: %v %s:\n", node.GUID(), node.Description)
		} else if !lineMode {
			fmt.Fprintf(&text, "%v: %s:\n", node.Info.NodeType, node.Description)
		}
		for i := range node.Ports[1:] {
			port, peer := &node.Ports[i+1], node.Ports[i+1].Peer
			switch {
			case !node.IsSwitch() && peer == nil:
				continue
			case lineMode:
				fmt.Fprintf(&text, `%v "%30s" `, port.EndPort().GUID, node.Description)
			case !node.IsSwitch():
				fmt.Fprintf(&text, "      %v ", port.GUID)
			}
			fmt.Fprintf(&text, "%6d %4d[  ] ", port.LID(), port.Number)
			if peer == nil {
				text.WriteString(`==(                Down/ Polling)==>             [  ] "" ( )` + "\n")
				continue
			}
			fmt.Fprintf(&text, "==( %dX %18s Active/  LinkUp)==>  ", port.Width.Lanes(), rates[port.Speed])
			if lineMode {
				fmt.Fprintf(&text, "%v ", peer.EndPort().GUID)
			}
			fmt.Fprintf(&text, "%6d %4d[ 7] \"%s\" (Could be 12X )\n", peer.LID(), peer.Number, peer.Node.Description)
		}
	}
	return text.String()
}

func linkList(fabric *topology.Fabric, byOpenSM bool) string {
	rates := map[mad.Speed]string{mad.QDR: "10", mad.FDR10: "FDR10", mad.EDR: "25", mad.HDR: "50"}
	kinds := map[mad.NodeType]string{mad.NodeSwitch: "SW", mad.NodeCA: "CA-SM", mad.NodeRouter: "Rt"}
	end := func(port *topology.Port, vendorDigits int) string {
		info := port.Node.Info
		return fmt.Sprintf("{ %s Ports:%02X SystemGUID:%016x NodeGUID:%016x PortGUID:%016x VenID:%0*X DevID:%04X0000 Rev:000000A1 {%s} LID:%04X PN:%02X }",
			kinds[info.NodeType], info.NumPorts, uint64(info.SystemImageGUID), uint64(info.NodeGUID), uint64(port.EndPort().GUID),
			vendorDigits, info.VendorID, info.DeviceID, port.Node.Description, uint16(port.LID()), uint8(port.Number))
	}
	var text strings.Builder
	write := func(port *topology.Port, vendorDigits int) {
		fmt.Fprintf(&text, "%s %s PHY=%v LOG=ACT SPD=%s\n", end(port, vendorDigits), end(port.Peer, 8), port.Width, rates[port.Speed])
	}
	for port, peer := range fabric.Links() {
		if byOpenSM {
			write(port, 6)
			write(peer, 6)
		} else {
			write(port, 8)
		}
	}
	return text.String()
}

// listable returns the sample of mixed links with a host for its router, which
// "iblinkinfo -l" cannot tell from one.
func listable(t testing.TB) *topology.Fabric {
	fabric := load(t, mixedFile)
	fabric.Node(0x300).Info.NodeType = mad.NodeCA
	return fabric
}

func TestEveryListSurvivesEveryDisguise(t *testing.T) {
	odd := oddlyDescribed(t, append(oddDescriptions, `} LID:1 PN:1 }`, `" 1 1[  ] `, `a:`, `==(`, `)==>`, "Ger\xe4t")...)
	for _, fabric := range []*topology.Fabric{listable(t), odd} {
		for tool, list := range lists {
			text := list(fabric)
			assert.Equal(t, cabling(fabric), cabling(readText(t, text)), tool)
			assert.Empty(t, topology.Diff(fabric, readText(t, text)), tool)
			annotated := strings.ReplaceAll(text, ")\n", `) <- "slow"?`+"\n")
			assert.Equal(t, cabling(fabric), cabling(readText(t, annotated)), tool)
			for name, disguise := range disguises {
				assert.Equal(t, cabling(fabric), cabling(readText(t, disguise(text))), "%s, %s", tool, name)
			}
		}
	}
}

func TestALinkListKeepsWhatItSaysOfNodes(t *testing.T) {
	fabric := load(t, mixedFile)
	for _, byOpenSM := range []bool{true, false} {
		read := readText(t, linkList(fabric, byOpenSM))
		for _, node := range fabric.Nodes() {
			assert.Equal(t, node.Info, read.Node(node.GUID()).Info)
		}
	}
}

func TestAListCutAtAnyByteIsNeverMisread(t *testing.T) {
	fabric := listable(t)
	fabric.Node(0x10).Port(7).Disconnect()
	want := cabling(fabric)
	for _, tool := range []string{"iblinkinfo", "iblinkinfo -l", "OpenSM"} {
		lines := slices.Collect(strings.Lines(lists[tool](fabric)))
		if tool == "OpenSM" {
			slices.Sort(lines) // by node, as it does
		}
		text := strings.Join(lines, "")
		for end := range len(text) - 1 {
			assert.True(t, checkCut(t, want, text[:end]), "%s cut at %d", tool, end)
		}
	}
}

func TestLinkInfoOfAFabricWithNoLIDs(t *testing.T) {
	fabric := load(t, "ft2-16")
	for port := range fabric.EndPorts() {
		port.Info.LID = 0
	}
	assert.Equal(t, cabling(fabric), cabling(readText(t, linkInfo(fabric, false))))
	for _, node := range fabric.Nodes() {
		node.Description = "unnamed"
	}
	_, err := topology.Read(strings.NewReader(linkInfo(fabric, false)))
	require.ErrorContains(t, err, `use "iblinkinfo -l"`)
	assert.Equal(t, cabling(fabric), cabling(readText(t, linkInfo(fabric, true))))
}

func TestMistakesInLists(t *testing.T) {
	fabric := listable(t)
	for tool, list := range lists {
		_, err := topology.Read(strings.NewReader(list(fabric) + list(fabric)))
		assert.ErrorContains(t, err, "two scans", tool)
	}
	switches, _, _ := strings.Cut(linkInfo(fabric, false), "CA: ")
	_, err := topology.Read(strings.NewReader(switches))
	assert.ErrorContains(t, err, "--switches-only")
}

func TestOtherFormatsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"# by ibdiagnet\n\nSTART_NODES\nNodeDesc,NumPorts\n":              "ibdiagnet's database",
		"Switch\t: 0x0002c90300000100 ports 36 \"leaf\" base port 0\n":    "as ibnodes prints it",
		"Unicast lids [0-8] of switch Lid 2 guid 0x100 ('leaf0'):\n":      "unicast forwarding tables",
		"CA 'mlx5_0'\n\tCA type: MT4123\n":                                "local adapters",
		"MSB7700 leaf\n   P1 -4x-25G-> HCA_1 node1 U1/P1\n":               "ibdm topology",
		"SwitchName=leaf Nodes=n[1-4]\n":                                  "Slurm",
		"0x10 \"leaf\"\n":                                                 "node name map",
		"[\n {\"source_guid\": \"1\"}]\n":                                 "JSON of another program",
		"Errors for 0x1 \"a\"\n Link info: 1 9[  ] ==( 4X Active/ Up)==>": "ibqueryerrors",
		"hello\n": "the format is unknown",
		"\n":      "the file is empty",
	} {
		_, err := topology.Read(strings.NewReader(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "cut short")
	}
}

func FuzzReadLinkInfo(f *testing.F) {
	f.Add(linkInfo(load(f, mixedFile), false))
	f.Add(linkInfo(load(f, mixedFile), true))
	f.Fuzz(checkAnyText)
}

func FuzzReadLinkList(f *testing.F) {
	f.Add(linkList(load(f, mixedFile), false))
	f.Add(linkList(load(f, mixedFile), true))
	f.Fuzz(checkAnyText)
}
