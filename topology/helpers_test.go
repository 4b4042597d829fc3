package topology_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
)

// oddDescriptions are names that a careless reader or writer would take for syntax.
var oddDescriptions = []string{
	"", " ", ` padded `, `say "hi"`, `"`, `a" lid 7 4xSDR "b`, `# comment`, `x' - 'y`, `' )`, `w=2 s=4`, `back\slash\`,
	`[1] "S-0000000000000001"[2]`, `Switch 8 "x"`, `<b>&amp;</b>`, `\N \G \l`, `{a|b}`, "Gerät 交换机", `"ibkit-fabric"`, `%d %s`,
}

// unprintableDescriptions survive only in a snapshot.
var unprintableDescriptions = []string{"\x1b[2J\x1b]0;title\a", "two\nlines\r", "\xff\xfe\x80", "\u009b31m\u202e\u00a0\ufeff", "tab\t\x7f"}

func load(t testing.TB, name string) *topology.Fabric {
	t.Helper()
	fabric, err := topology.Load(name)
	require.NoError(t, err)
	return fabric
}

func readText(t testing.TB, text string) *topology.Fabric {
	t.Helper()
	fabric, err := topology.Read(strings.NewReader(text))
	require.NoError(t, err)
	return fabric
}

func written(t testing.TB, fabric *topology.Fabric, format topology.Format) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, fabric.Write(&text, format))
	return text.String()
}

func described(t testing.TB, fabric *topology.Fabric, description string) *topology.Node {
	t.Helper()
	i := slices.IndexFunc(fabric.Nodes(), func(node *topology.Node) bool { return node.Description == description })
	require.GreaterOrEqual(t, i, 0, "no node is described as %q", description)
	return fabric.Nodes()[i]
}

// cabling lists what every format keeps, in an order that depends on none.
func cabling(fabric *topology.Fabric) []string {
	var lines []string
	for _, node := range fabric.Nodes() {
		for port, peer := range node.Links() {
			lines = append(lines, fmt.Sprintf("%v %q %v/%d lid %d %v %v to %v/%d", node.Info.NodeType, node.Description,
				port.EndPort().GUID, port.Number, port.LID(), port.Width, port.Speed, peer.EndPort().GUID, peer.Number))
		}
	}
	slices.Sort(lines)
	return lines
}

// oddlyDescribed returns a small fabric whose nodes have the given descriptions in turn.
func oddlyDescribed(t testing.TB, descriptions ...string) *topology.Fabric {
	t.Helper()
	fabric := load(t, "ft2-16")
	for i, node := range slices.Backward(fabric.Nodes()) {
		node.Description = descriptions[i%len(descriptions)]
	}
	return fabric
}

func assertPrintable(t testing.TB, text string) {
	t.Helper()
	at := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' })
	require.True(t, utf8.ValidString(text), "the text is not UTF-8")
	require.Negative(t, at, "a terminal would act on %.20q", text[max(at, 0):])
}
