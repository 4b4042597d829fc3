package daemon_test

import (
	"crypto/rand"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/topology"
)

// systemd stands in for the socket on which systemd takes a service's notices.
type systemd struct {
	t      *testing.T
	socket *net.UnixConn
	env    []string
}

func newSystemd(t *testing.T) *systemd {
	name := "@ibkit" + rand.Text()
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(interop.DefaultLimit)))
	return &systemd{t, socket, []string{"NOTIFY_SOCKET=" + name, "WATCHDOG_USEC=60000", "WATCHDOG_PID="}}
}

// await returns the notices that came before the wanted one.
func (s *systemd) await(want string) (earlier []string) {
	s.t.Helper()
	for buffer := make([]byte, 256); ; {
		n, err := s.socket.Read(buffer)
		require.NoError(s.t, err, "waiting for %s", want)
		if string(buffer[:n]) == want {
			return earlier
		}
		earlier = append(earlier, string(buffer[:n]))
	}
}

// onSimulator starts refsm at the first node of a simulator that the test serves.
func onSimulator(t *testing.T, sim *interop.Sim, env []string, args ...string) *interop.Process {
	env = append([]string{"NOTIFY_SOCKET=", "SIM_HOST=node00000", "IBSIM_SOCKNAME=" + sim.Socket}, env...)
	return interop.Start(t, interop.Command{Name: "refsm", Args: append([]string{"--ibsim"}, args...), Env: env})
}

func smallFabric(t *testing.T) (design *topology.Fabric, first *topology.Port) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	for port := range design.EndPorts() {
		if port.Node.Description == "node00000 mlx5_0" {
			first = port
		}
	}
	return design, first
}

func TestSystemdIsNotified(t *testing.T) {
	const up = "STATUS=master; the subnet is up"
	design, local := smallFabric(t)
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	fabric.Cut(local)
	systemd := newSystemd(t)
	refsm := onSimulator(t, sim, systemd.env)
	assert.Empty(t, systemd.await("READY=1"), "the link is down")
	systemd.await("WATCHDOG=1")

	// The bring-up now lasts many periods of the watchdog.
	fabric.SetFaults(testfabric.Faults{Latency: 30 * time.Millisecond, VL15Buffers: 1024})
	fabric.Restore(local)
	systemd.await("STATUS=master; configuring the subnet")
	for range 3 {
		assert.NotContains(t, systemd.await("WATCHDOG=1"), up)
	}
	fabric.SetFaults(testfabric.Faults{})
	systemd.await(up)

	refsm.Signal(syscall.SIGHUP)
	systemd.await("RELOADING=1")
	systemd.await("READY=1")
	refsm.Signal(syscall.SIGTERM)
	systemd.await("STOPPING=1")
	refsm.Wait().OK()
}

func TestAManagerThatCannotClaimItsPortIsNeverReady(t *testing.T) {
	design, _ := smallFabric(t)
	sim, _ := interop.Serve(t, design, simserver.Options{})
	onSimulator(t, sim, nil).Await("SUBNET UP")
	systemd := newSystemd(t)
	assert.Equal(t, 1, onSimulator(t, sim, systemd.env).Wait().Code)
	assert.Empty(t, systemd.await("STOPPING=1"))
}
