//go:build interop

package interop_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// startMinism brings a fabric up on stock ibsim, and has the C saquery ask for a path across it.
func startMinism(t *testing.T, file string) *interop.Sim {
	sim := interop.StartIBSim(t, file)
	sim.Start("", interop.Build(t, "minism"), "--ibsim").Await("SUBNET UP")
	fabric, err := topology.Read(strings.NewReader(sim.Run("", "ibnetdiscover").OK()))
	require.NoError(t, err)
	from, err := fabric.Find("node00001")
	require.NoError(t, err)
	to, err := fabric.Find("node00063")
	require.NoError(t, err)
	path := sim.Run(from.Node.Description, "saquery", "--src-to-dst", fmt.Sprintf("%d:%d", from.LID(), to.LID())).OK()
	assert.Regexp(t, fmt.Sprintf(`(?s)dlid\.+%d\n.*slid\.+%d\n`, to.LID(), from.LID()), path)
	return sim
}

// This needs no corpus: the C tools read the fabric and the tables, and package routing checks them.
func TestMinismBringsIBSimUp(t *testing.T) {
	design, err := topology.Generate(topology.TwoLevel{Leaves: 8, Spines: 8, Hosts: 8}, topology.GenerateOptions{CutPercent: 5})
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, design.Write(&text, topology.FormatPlain))
	sim := startMinism(t, interop.TempFile(t, "fabric.net", text.String()))

	assert.NotRegexp(t, `(Initialize|Armed)/`, sim.Run("", "iblinkinfo", "-l").OK())
	fabric, err := topology.Read(strings.NewReader(sim.Run("", "ibnetdiscover").OK()))
	require.NoError(t, err)
	require.Len(t, fabric.Nodes(), len(design.Nodes()))
	tables, err := routing.ReadTables(strings.NewReader(sim.Run("", "dump_fts", "-n").OK()), fabric)
	require.NoError(t, err)
	report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{})
	require.NoError(t, err)
	require.NoError(t, report.Err())
}

func TestMinismSatisfiesRoutejudge(t *testing.T) {
	file := interop.Fabricgen(t, "ft2-64", "--cut", "5")
	sim := startMinism(t, file)
	requireWorking(t, sim, countLinks(t, file))
	t.Log(sim.JudgeRoutes())
}
