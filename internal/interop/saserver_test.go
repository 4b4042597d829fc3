//go:build interop

package interop_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

func TestOsmtestPasses(t *testing.T) {
	sim := interop.StartIBSim(t, interop.Fabricgen(t, "ft2-16"))
	serveSA(t, sim, interop.OpenSM{})
	inventory := filepath.Join(t.TempDir(), "inventory")
	// With -d1 it leaves out the table of all paths, which ibsim cuts short.
	for _, flow := range []string{"-f c", "-f q", "-f m -M2", "-d1 -f c", "-d1 -f v"} {
		output := sim.Run("node00009 mlx5_0", "osmtest", strings.Fields(flow+" -i "+inventory)...).OK()
		assert.Regexp(t, `OSMTEST: TEST ".*" PASS`, output, flow)
	}
}

func TestCToolsReadOurSA(t *testing.T) {
	sim := startSAFabric(t)
	serveSA(t, sim, interop.OpenSM{Node: "sm"})
	populate(t, sim)
	// Each switch passes the broadcast group to its member and to the other switch.
	for lid, ports := range map[int]string{1: "x     x", 2: "x       x"} {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Regexp(t, `0xc000 +`+ports+` *\n`, sim.Run("alpha", "ibroute", "-M", fmt.Sprint(lid)).Stdout)
		}, 10*time.Second, 20*time.Millisecond)
	}
	assert.Contains(t, sim.Run("alpha", "ibtracert", "-m", "0xc000", "8", "20").OK(), `To ca 0x400 port 1 lid 20-20 "gamma"`)
	for query, want := range recordQueries {
		assert.Contains(t, sim.Run("alpha", "saquery", strings.Fields(query)...).OK(), want, query)
	}
}

func TestSAClientAgainstRefsm(t *testing.T) {
	sim := startSAFabric(t)
	serveSA(t, sim, interop.OpenSM{Node: "sm"})
	checkSAClient(t, sim)
	checkReports(t, sim)
}
