package topology_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/topology"
)

// corpus has the counts that grep gives for each file.
var corpus = map[string]struct{ switches, cables int }{
	"chassis-grouped.topo": {2, 7},
	"loginoff.topo":        {8, 192},
	"selene-compute.topo":  {666, 12852},
	"topograph.topo":       {40, 1114},
	"ufm-small.topo":       {2, 16},
	"plafrim.ports":        {9, 201},
}

func TestRealFiles(t *testing.T) {
	for name, counts := range corpus {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(interop.Corpus(t, "topology", name))
			require.NoError(t, err)
			text := string(data)
			fabric := readText(t, text)
			want, switches := cabling(fabric), 0
			for range fabric.Switches() {
				switches++
			}
			assert.Equal(t, counts.switches, switches)
			assert.Len(t, want, 2*counts.cables)

			plain := written(t, fabric, topology.FormatPlain)
			for how, disguise := range disguises {
				if len(text) > 1<<20 && how != "CRLF" && how != "BOM" && how != "banner" {
					continue
				}
				assert.True(t, plain == written(t, readText(t, disguise(text)), topology.FormatPlain), how)
			}
			for _, format := range formats {
				assert.Empty(t, topology.Diff(fabric, readText(t, written(t, fabric, format))), format)
			}
			random := rand.New(rand.NewPCG(1, 2))
			for range min(40, 1+1<<20/len(text)) {
				cut := text[:random.IntN(len(strings.TrimSpace(text)))]
				assert.True(t, checkCut(t, want, cut))
				assert.True(t, checkCut(t, want, cut[:strings.LastIndexByte(cut, '\n')+1]))
			}
			checkRedescribed(t, fabric, text, strings.HasSuffix(name, ".ports"))
		})
	}
}

// checkRedescribed puts odd descriptions in the text itself, so that no writer of ours is involved.
func checkRedescribed(t *testing.T, fabric *topology.Fabric, text string, singleQuotes bool) {
	quote := `"`
	if singleQuotes {
		quote = "'"
	}
	var swaps []string
	odd := map[string]string{}
	for _, node := range fabric.Nodes() {
		if _, seen := odd[node.Description]; !seen {
			odd[node.Description] = oddDescriptions[len(odd)%len(oddDescriptions)]
			swaps = append(swaps, quote+node.Description+quote, quote+odd[node.Description]+quote)
		}
		node.Description = odd[node.Description]
	}
	assert.Empty(t, topology.Diff(fabric, readText(t, strings.NewReplacer(swaps...).Replace(text))))
}
