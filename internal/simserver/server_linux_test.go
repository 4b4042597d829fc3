package simserver_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func start(t testing.TB) (*simserver.Server, *interop.Sim, *topology.Fabric) {
	t.Helper()
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	sim := interop.NewSim(t)
	server, err := simserver.Start(design, simserver.Options{Socket: sim.Socket, Timeout: 20 * time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, sim, design
}

func console(server *simserver.Server, lines string) string {
	var out strings.Builder
	server.Console(strings.NewReader(lines), &out)
	return strings.TrimSpace(strings.ReplaceAll(out.String(), simserver.Prompt, ""))
}

func TestASocketHasOneServer(t *testing.T) {
	_, sim, design := start(t)
	_, err := simserver.Start(design, simserver.Options{Socket: sim.Socket})
	require.ErrorContains(t, err, "another simulator serves")
}

func TestAnyNumberOfProgramsAttachByAnyName(t *testing.T) {
	server, sim, design := start(t)
	host := design.Nodes()[1].Port(1)
	for range 4 {
		for _, name := range []string{"node00001 mlx5_0", "node00001", "0x0002c90300000008", "H-0002c90300000008"} {
			info, err := sim.Dial(name).Info()
			require.NoError(t, err)
			assert.Equal(t, host.GUID, info.GUID, name)
		}
	}
	assert.Equal(t, 16, strings.Count(console(server, "attached"), "program at "+host.String()))
}

func TestAnUnansweredRequestComesBack(t *testing.T) {
	_, sim, _ := start(t)
	mute := sim.Dial("node00001")
	_, err := mute.ClaimSM()
	require.NoError(t, err)
	_, err = mute.Handle(umad.Service{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet}}, func(*umad.Packet) {})
	require.NoError(t, err)
	_, err = smp.Options{Timeout: time.Hour, Attempts: 1}.NewClient(sim.Dial("")).SMInfo(t.Context(), smp.Directed(1, 2))
	require.ErrorIs(t, err, umad.ErrTimeout)
}

func TestAKilledManagerLosesItsRole(t *testing.T) {
	server, sim, design := start(t)
	const token = 77
	name := func(name string) *net.UnixAddr { return &net.UnixAddr{Name: name} }
	control, err := net.DialUnix("unixgram", name(simwire.ClientControl(sim.Socket, token)), name(simwire.ServerControl(sim.Socket)))
	require.NoError(t, err)
	defer control.Close()
	call := func(op simwire.Op, slot, word uint32) simwire.Op {
		message := simwire.Control{Op: op, Slot: slot}
		message.SetWord(word)
		buffer := message.Append(nil)
		_, err := control.Write(buffer)
		require.NoError(t, err)
		_, err = control.Read(buffer)
		require.NoError(t, err)
		require.True(t, message.Decode(buffer))
		return message.Op
	}
	require.Equal(t, simwire.Refused, call(simwire.Connect, 0, token), "it has no socket for data")
	data, err := net.ListenUnixgram("unixgram", name(simwire.ClientData(sim.Socket, token)))
	require.NoError(t, err)
	require.Equal(t, simwire.Connect, call(simwire.Connect, 0, token))
	require.Equal(t, simwire.Refused, call(simwire.SetIsSM, 1, 1), "that slot is nobody's")
	require.Equal(t, simwire.SetIsSM, call(simwire.SetIsSM, 0, 1))
	require.Contains(t, console(server, "attached"), "subnet manager at")

	require.NoError(t, data.Close())
	require.Eventually(t, func() bool { return !server.Fabric.PortInfo(design.Local).CapabilityMask.Has(mad.CapIsSM) },
		time.Minute, 5*time.Millisecond)
}

func TestConsoleChangesTheFabric(t *testing.T) {
	server, _, design := start(t)
	changes := func(lines string) []topology.ChangeKind {
		require.Empty(t, console(server, lines))
		var kinds []topology.ChangeKind
		for _, change := range topology.Diff(design, server.Fabric.Topology()) {
			kinds = append(kinds, change.Kind)
		}
		return kinds
	}
	assert.Len(t, changes("# a comment\r\n\r\nUnlink \"leaf000\"[5]\r\n"), 1)
	assert.Len(t, changes("unlink spine001"), 1+4)
	assert.Empty(t, changes("relink spine001\nrelink spine000[1]"))
	assert.Len(t, changes("poweroff spine002"), 4)
	assert.Empty(t, changes("reboot spine002"))
	assert.Len(t, changes(`degrade "node00002 mlx5_0"[1] 1x FDR`), 2)
	assert.NotEmpty(t, changes("link spine000[8] spine001[8]"))
	assert.True(t, server.Console(strings.NewReader("quit\nunlink leaf000"), new(strings.Builder)))
	assert.Equal(t, mad.PortInit, server.Fabric.PortInfo(design.Local).State)
}

func TestConsoleExplainsMistakes(t *testing.T) {
	server, _, _ := start(t)
	for line, want := range map[string]string{
		"unlnk leaf000":                  `"unlink"`,
		"unlink":                         "usage: unlink PORT",
		"unlink leef000[1]":              `"leaf000"`,
		"unlink leaf000[0]":              "ports 1 to 8",
		"unlink leaf000[257]":            "ports 1 to 8",
		"link leaf000 leaf001[1]":        "one port at each end",
		"degrade leaf000[1] 3x SDR":      "link width",
		"count leaf000[1] symbols 1":     "unknown counter",
		"count leaf000[1] rcv_errors -1": "whole number",
		"loss NaN":                       "0 to 100",
		"silence \x1b[2J":                `\x1b[2J`,
		strings.Repeat("x", 1<<17):       "too long",
	} {
		got := console(server, line)
		assert.True(t, strings.HasPrefix(got, "# "), got)
		assert.Contains(t, got, want)
	}
}

func FuzzConsole(f *testing.F) {
	f.Add("link leaf000[1] leaf000[1]\ndegrade leaf000 12x XDR\nreboot \"node00000 mlx5_0\"\nloss 5%\nviolations\nhelp")
	server, _, _ := start(f)
	f.Fuzz(func(t *testing.T, lines string) { require.NotContains(t, console(server, lines), "\x1b") })
}
