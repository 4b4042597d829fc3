package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

const hostile = "evil \"<b>\x1b[2J\xff\u009b"

// bringUp runs a manager until the subnet is up, and leaves the subnet without one.
func bringUp(t *testing.T, conn *umad.Conn) *topology.Fabric {
	manager, err := sm.New(conn, sm.Config{})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- manager.Run(ctx) }()
	defer func() { stop(); <-stopped }()
	up, err := manager.Await(ctx, (*sm.Snapshot).Up)
	require.NoError(t, err)
	return up.Fabric()
}

func TestCommands(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft2-16")
		require.NoError(t, err)
		host := design.Nodes()[5].Port(1)
		host.Node.Description, host.Peer.Node.Description = hostile, hostile
		sim, err := fabrictest.Options{Unmanaged: true}.Start(t.Context(), design)
		require.NoError(t, err)
		defer sim.Close()
		found := bringUp(t, sim.Conn())
		client := smp.NewClient(sim.Conn())
		setPKeys := func(key mad.PKey) {
			for end := range found.EndPorts() {
				require.NoError(t, client.Set(t.Context(), smp.ToLID(end.LID()), 0, &mad.PKeyTable{Keys: [32]mad.PKey{key}}))
			}
		}

		// expect runs a command, and looks for text in what it prints on either stream.
		expect := func(code int, command string, texts ...string) string {
			t.Helper()
			var out bytes.Buffer
			s := newScanner()
			s.Stdout, s.Stderr = &out, &out
			s.open = func(context.Context) (*umad.Conn, error) { return s.Connect(sim.Attach(design.Local)) }
			assert.Equal(t, code, s.Run(t.Context(), strings.Fields(command), s.run), "%s\n%s", command, &out)
			for _, text := range texts {
				assert.Contains(t, out.String(), text, command)
			}
			assert.False(t, strings.ContainsFunc(out.String(), func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }), command)
			return out.String()
		}
		expect(0, "adaptive --all", "no adaptive routing", "Nothing to judge")
		expect(0, "vports --json", `"untested"`)
		save := func(name, text string) string {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
			return filepath.Join(dir, name)
		}

		snapshot := save("before.json", expect(0, "discover --json"))
		assert.Empty(t, expect(0, "diff "+snapshot))
		assert.Equal(t, "[]\n", expect(0, "diff --json ft2-16 ft2-16"))
		expect(0, "discover --format ports --node-name-map "+save("names", `0x0002c90300000044 "rack 1"`), "'rack 1' - 'spine000'")
		expect(0, "draw", "graph fabric", `evil \"<b>\\x1b`)
		expect(0, "slurm "+snapshot, "Nodes=node[00000-00003]")
		assert.Equal(t, 4, strings.Count(expect(0, "trace evil", `-> "evil \"<b>\x1b[2J\xff\u009b" (0x0002c90300000018) port 1, 4x EDR`), "\n"))
		assert.Equal(t, 2, strings.Count(expect(0, "trace node00004 evil"), "\n"))

		sim.Count(host, counters.SymbolErrors, 7)
		assert.Equal(t, 16+8*9, strings.Count(expect(0, "counters", "symbol_errors 7"), "\n"))
		assert.NotContains(t, expect(0, "counters evil --interval 1m", "sending 0 B/s"), "symbol_errors")
		expect(0, "counters evil --json", `"symbol_errors": 7`, `"link_downed": 0`)

		expect(0, "health", "32 links: 0 failing, 0 degraded, 0 unknown, 32 healthy.", `"SIM_SWITCH": 8 devices`)
		sim.Decay(host, 1e-3, 0)
		sim.SetCable(host, health.Cable{Vendor: hostile, Serial: hostile})
		assert.True(t, strings.HasPrefix(expect(1, "health --all", "symbol error rate", "31 healthy"), `failing: "evil`))
		expect(1, "health --json", `"state": "failing"`, `"symptom": "raw-errors"`, `"serial": "evil`)
		assert.NotContains(t, expect(1, "health --raw-limit 0.1 --symbol-limit 0.1", "degraded: "), "failing: ")
		sim.Decay(host, 0, 0)
		expect(0, "inventory", `firmware 28.39.1002, PSID "SIM_ADAPTER", 48.0 °C`, "20 m, firmware 46.130.0023, 45.5 °C, receives [-0.5 dBm")
		expect(0, "inventory evil --json", `"temperature_c": 48`)
		plan := save("plan.csv", "From;From Port;To;To Port\nnode00001;1;leaf000;2\n")
		assert.NotContains(t, expect(1, "diff --by-name "+plan, `node added: "node00002`), "node00001")
		expect(0, "rails rail-128")
		expect(1, "rails", "no rails to check")

		setPKeys(mad.DefaultPKey.Base())
		for _, command := range []string{"counters", "counters --interval 1s", "inventory", "health"} {
			out := expect(1, command, "run this on the subnet manager's host")
			assert.Equal(t, 1, strings.Count(out, "full member of the default"), out)
			assert.LessOrEqual(t, strings.Count(out, "\n"), 2, out)
		}
		setPKeys(mad.DefaultPKey.Full())

		leaf, lid := smp.Directed(1, 5, 2), found.Node(host.Node.GUID()).Port(1).LID()
		var routes mad.LinearForwardingTable
		require.NoError(t, client.Get(t.Context(), leaf, 0, &routes))
		routes.Ports[lid] = byte(mad.NoPort)
		require.NoError(t, client.Set(t.Context(), leaf, 0, &routes))
		expect(1, "trace evil", `"leaf000"`, "no route")
		expect(1, "doctor", "FAULT: no subnet manager is master", "FAULT: destinations are unreachable", "What to do:")
		expect(1, "doctor --json", `"check": "no-master"`)

		expect(0, "disable leaf002 1")
		expect(1, "diff "+snapshot, `node missing: "node00008 mlx5_0"`)
		expect(1, "reset leaf002 1", "enable it instead")
		expect(1, "disable leaf000 1", "the route arrives by this port")
		expect(1, "disable leaf000 9", "has no port 9")
		expect(0, "enable leaf002 1")
		expect(0, "diff "+snapshot)

		sim.Silence(design.Nodes()[15])
		expect(1, "discover", "node00014", "discovery is incomplete")

		expect(2, "", "want a command")
		expect(2, "docter", `unknown command "docter"`)
		expect(2, "trace", "wrong number of arguments")
		expect(2, "discover --format xml", "want one of plain")
		expect(2, "diff absent.topo", "absent.topo")
		expect(1, "trace nobody", `no port has the LID, GUID or name "nobody"`)
	})
}
