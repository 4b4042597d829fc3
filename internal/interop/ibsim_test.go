//go:build interop

package interop_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

const oneSwitch = `caguid=0x100
Ca 1 "a"
[1] "sw"[1]

caguid=0x200
Ca 1 "b"
[1] "sw"[2]

switchguid=0x300
Switch 4 "sw"
[1] "a"[1]
[2] "b"[1]
`

func startOneSwitch(t testing.TB) *interop.Sim {
	return interop.StartIBSim(t, interop.TempFile(t, "fabric.net", oneSwitch))
}

func TestIBSimPortFollowsOpenSM(t *testing.T) {
	sim := startOneSwitch(t)
	conn := sim.Dial("b")
	info, err := conn.Info()
	require.NoError(t, err)
	require.Equal(t, mad.GUID(0x201), info.GUID)
	require.Equal(t, mad.PortInit, info.State)

	sim.StartOpenSM(interop.OpenSM{Node: "a", Args: []string{"-p", "7"}}).Await("SUBNET UP")
	info, err = conn.Info()
	require.NoError(t, err)
	require.Equal(t, mad.PortActive, info.State)
	require.Contains(t, sim.Run("b", "ibstat").OK(), "Base lid: "+info.LID.String()+"\n")
	client := smp.NewClient(conn)
	master, err := client.SMInfo(t.Context(), smp.ToLID(info.SMLID))
	require.NoError(t, err)
	require.Equal(t, mad.Priority(7), master.Priority)

	sim.Unlink("sw", 1)
	_, err = client.NodeInfo(t.Context(), smp.Directed(1, 1))
	require.ErrorIs(t, err, umad.ErrTimeout)
	sim.Relink("sw", 1)
	_, err = client.NodeInfo(t.Context(), smp.Directed(1, 1))
	require.NoError(t, err)
	sim.Drop("a", 0, 100)
	_, err = client.NodeInfo(t.Context(), smp.Directed(1, 1))
	require.ErrorIs(t, err, umad.ErrTimeout)
}

func TestIBSimPortServesTheCTools(t *testing.T) {
	sim := startOneSwitch(t)
	conn := sim.Dial("a")
	claim, err := conn.ClaimSM()
	require.NoError(t, err)
	require.NotZero(t, sim.Run("b", "sminfo", "-D", "0,1,1").Code, "nobody listens yet")

	_, err = conn.Handle(umad.Service{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet}}, func(request *umad.Packet) {
		var packet mad.DirectedSMP
		if packet.Decode(request.Data) == nil {
			packet.Header = packet.Reply(mad.StatusOK)
			(&mad.SMInfo{GUID: 0x101, Priority: 9, State: mad.SMStandby}).Append(packet.Data[:0])
			_ = conn.Send(request.Addr, packet.Append(nil))
		}
	})
	require.NoError(t, err)
	require.Contains(t, sim.Run("b", "sminfo", "-D", "0,1,1").OK(), "priority 9 state 2")
	require.Contains(t, sim.Run("b", "smpquery", "-D", "portinfo", "0,1,1").OK(), "IsSM")
	require.NoError(t, claim.Close())
	require.NotContains(t, sim.Run("b", "smpquery", "-D", "portinfo", "0,1,1").OK(), "IsSM")
}

func TestIBSimClaimOutlivesOnlyALiveManager(t *testing.T) {
	sim := startOneSwitch(t)
	opensm := sim.StartOpenSM(interop.OpenSM{Node: "a"})
	opensm.Await("SUBNET UP")
	conn := sim.Dial("a")
	_, err := conn.ClaimSM()
	require.ErrorContains(t, err, "another subnet manager")
	opensm.Kill()
	_, err = conn.ClaimSM()
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(sim.Console("Attached"), "pid"))
}

func TestIBSimPortLeavesCleanly(t *testing.T) {
	sim := startOneSwitch(t)
	for range 25 {
		require.NoError(t, sim.Dial("sw").Close())
	}
	_, err := ibsim.Dial(t.Context(), ibsim.Options{Socket: sim.Socket, Node: "nowhere"})
	require.ErrorContains(t, err, `no node "nowhere"`)

	conn := sim.Dial("")
	sim.Process.Kill()
	_, err = smp.NewClient(conn).NodeInfo(t.Context(), smp.Directed())
	require.ErrorIs(t, err, ibsim.ErrNotRunning)
	<-conn.Done()
	require.NoError(t, conn.Close())
}

func BenchmarkIBSimRoundTrip(b *testing.B) {
	client := smp.NewClient(startOneSwitch(b).Dial("a"))
	ctx, route := b.Context(), smp.Directed(1, 2)
	b.ResetTimer()
	require.NoError(b, client.Each(ctx, b.N, func(int) {
		if _, err := client.PortInfo(ctx, route, 1); err != nil {
			b.Error(err)
		}
	}))
}
