//go:build interop

package interop_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// What iblinkinfo prints and OpenSM dumps is the fabric that ibnetdiscover finds, with the tables that dump_fts reads.
func TestListsOfTheCToolsGiveTheSameFabric(t *testing.T) {
	odd := loadFabric(t, "ft2-16")
	for i, description := range []string{`{a} LID:0001 PN:01 }`, `CA: x:`, `it's [1] (2)`, `==( 4X )==>`, `a name of more than thirty characters`} {
		odd.Nodes()[i].Description, odd.Nodes()[16+i].Description = description, description+" switch"
	}
	for name, design := range map[string]*topology.Fabric{"odd": odd, "loginoff": loadFabric(t, interop.Corpus(t, "topology", "loginoff.topo"))} {
		t.Run(name, func(t *testing.T) {
			sim := interop.StartIBSim(t, interop.TempFile(t, "fabric.net", fabricText(t, design, topology.FormatIBSim)))
			read := func(words ...string) *topology.Fabric {
				fabric, err := topology.Read(strings.NewReader(sim.Run("", words[0], words[1:]...).OK()))
				require.NoError(t, err, words)
				return fabric
			}
			assert.Empty(t, topology.Diff(read("ibnetdiscover"), read("iblinkinfo", "-l")), "before a manager has given LIDs")

			dir := t.TempDir()
			sim.StartOpenSM(interop.OpenSM{Dir: dir, Args: []string{"-o", "-D", "0x43"}}).Wait().OK()
			want := read("ibnetdiscover")
			for form, got := range map[string]*topology.Fabric{
				"iblinkinfo": read("iblinkinfo"), "-l": read("iblinkinfo", "-l"), "-p": read("iblinkinfo", "-p"),
				"opensm-subnet.lst": loadFabric(t, filepath.Join(dir, "opensm-subnet.lst")),
			} {
				assert.Empty(t, topology.Diff(want, got), form)
				index := got.Index()
				for port := range want.EndPorts() {
					twin := index.ByGUID(port.GUID)
					require.NotNil(t, twin, "%s: %v", form, port)
					assert.Equal(t, port.LID(), twin.LID(), "%s: %v", form, port)
					assert.True(t, port.Node.IsSwitch() || port.Width == twin.Width && port.Speed == twin.Speed, "%s: %v", form, port)
				}
			}

			held, err := routing.ReadTables(strings.NewReader(sim.Run("", "dump_fts").OK()), want)
			require.NoError(t, err)
			for _, file := range []string{"opensm.fdbs", "opensm-lfts.dump"} {
				dumped, err := routing.ReadTablesFile(filepath.Join(dir, file), want)
				require.NoError(t, err)
				for node := range want.Switches() {
					assert.Equal(t, held.Row(node), dumped.Row(node), "%s: %v", file, node)
				}
			}

			_, err = topology.Read(strings.NewReader(sim.Run("", "iblinkinfo", "--switches-only").OK()))
			require.ErrorContains(t, err, "--switches-only")
			_, err = topology.Read(strings.NewReader(sim.Run("", "ibnetdiscover", "-l").OK()))
			require.ErrorContains(t, err, "a list of nodes without cables")
			_, err = routing.ReadTablesFile(filepath.Join(dir, "opensm-lid-matrix.dump"), want)
			require.ErrorContains(t, err, "matrix of hop counts")
		})
	}
}
