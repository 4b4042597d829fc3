//go:build interop

package interop_test

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/topology"
)

func loadFabric(t testing.TB, nameOrPath string) *topology.Fabric {
	t.Helper()
	fabric, err := topology.Load(nameOrPath)
	require.NoError(t, err)
	return fabric
}

func fabricText(t testing.TB, fabric *topology.Fabric, format topology.Format) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, fabric.Write(&text, format))
	return text.String()
}

// builtInFile writes a built-in fabric for ibsim.
func builtInFile(t testing.TB, name string) string {
	return interop.TempFile(t, name+".net", fabricText(t, loadFabric(t, name), topology.FormatIBSim))
}

func TestGeneratorsEqualFabricgen(t *testing.T) {
	var names []string
	for line := range strings.Lines(interop.Run(t, interop.Tool(t, "fabricgen"), "--list").OK()) {
		names = append(names, strings.Fields(line)[0])
	}
	require.Subset(t, topology.ShapeNames(), names)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "ft3-32k" }) { // ft3-44k is its like
		want := fabricText(t, loadFabric(t, interop.Fabricgen(t, name)), topology.FormatPlain)
		assert.True(t, want == fabricText(t, loadFabric(t, name), topology.FormatPlain), name)
	}
}

// ibsim loads what we write, and ibnetdiscover prints it again in each of its formats.
func TestFilesComeBackThroughTheCTools(t *testing.T) {
	odd := loadFabric(t, "ft2-16")
	for i, description := range []string{`w=2 s=4`, `# comment`, `x' - 'y`, `it's [1] (2)`, `a\b`, `lid 7 1xSDR`, `%s%n`} {
		odd.Nodes()[i].Description, odd.Nodes()[16+i].Description = description, description+" switch"
	}
	for name, fabric := range map[string]*topology.Fabric{
		"odd": odd, "loginoff": loadFabric(t, interop.Corpus(t, "topology", "loginoff.topo")),
	} {
		for _, format := range []topology.Format{topology.FormatIBSim, topology.FormatPlain} {
			t.Run(name+" "+format.String(), func(t *testing.T) {
				sim := interop.StartIBSim(t, interop.TempFile(t, "fabric.net", fabricText(t, fabric, format)))
				for _, flags := range [][]string{nil, {"-g"}, {"-p"}, {"-f"}, {"-s"}} {
					found, err := topology.Read(strings.NewReader(sim.Run("", "ibnetdiscover", flags...).OK()))
					require.NoError(t, err, flags)
					assert.Empty(t, topology.Diff(fabric, found), flags)
				}

				names := topology.NameMap{}
				for node := range fabric.Switches() {
					names[node.GUID()] = fmt.Sprintf("rack %d's leaf", node.Index())
				}
				var text strings.Builder
				require.NoError(t, names.Write(&text))
				found, err := topology.Read(strings.NewReader(sim.Run("", "ibnetdiscover", "--node-name-map", interop.TempFile(t, "names", text.String())).OK()))
				require.NoError(t, err)
				renamed := fabric.Clone()
				names.Apply(renamed)
				assert.Empty(t, topology.Diff(renamed, found))
			})
		}
	}
}

// svgTexts returns the pieces of text in a picture as Graphviz lays it out.
func svgTexts(t *testing.T, fabric *topology.Fabric) []string {
	var dot strings.Builder
	require.NoError(t, fabric.WriteDOT(&dot, topology.DOTOptions{}))
	result := interop.Run(t, "dot", "-Tsvg", interop.TempFile(t, "fabric.dot", dot.String()))
	assert.Empty(t, result.Stderr)
	var svg struct {
		Texts []string `xml:"g>g>text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(result.OK()), &svg))
	return svg.Texts
}

func TestGraphvizShowsDescriptionsAsText(t *testing.T) {
	fabric := loadFabric(t, "ft2-64")
	shown := map[string]string{
		`say "hi"`: `say "hi"`, `"]; a -- b [x="`: `"]; a -- b [x="`, `<b>&amp;&#65;</b>`: `<b>&amp;&#65;</b>`, `\N\G\l\`: `\N\G\l\`,
		"交换机 {a|b}": "交换机 {a|b}", "\x1b[2Jtwo\nlines": `\x1b[2Jtwo\nlines`, "\xff\xfe": `\xff\xfe`,
	}
	switches := fabric.Nodes()[64:]
	for description := range shown {
		switches[0].Description, switches = description, switches[1:]
	}
	texts := svgTexts(t, fabric)
	for _, want := range shown {
		assert.Contains(t, texts, want)
	}
	assert.Contains(t, svgTexts(t, loadFabric(t, "torus-144")), "sw5-5")
	selene := svgTexts(t, loadFabric(t, interop.Corpus(t, "topology", "selene-compute.topo")))
	assert.Contains(t, selene, "CSPINE1-[01-10]")
	assert.Less(t, len(selene), 300)
}
