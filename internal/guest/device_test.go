//go:build guest && linux

package guest_test

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

func TestSysfsDescribesThePorts(t *testing.T) {
	r := newActiveRig(t, 2)
	ports, err := umad.LocalPorts(umad.Options{})
	require.NoError(t, err)
	require.Len(t, ports, 2)
	assert.Equal(t, umad.LocalPort{
		PortInfo: umad.PortInfo{
			Adapter: "vhca1", Number: 1, GUID: r.hosts[1].GUID, Prefix: mad.DefaultSubnetPrefix,
			LID: r.lid(1), State: mad.PortActive, SMLID: r.lid(0),
		},
		LinkLayer: umad.InfiniBand, PhysState: mad.PhysLinkUp, Width: mad.Width4x, Speed: mad.QDR,
		NodeGUID: r.hosts[1].Node.GUID(), Device: "/dev/infiniband/umad1",
	}, ports[1])
}

func TestOpenSaysWhatToDo(t *testing.T) {
	_, err := umad.Open(umad.Options{})
	require.ErrorIs(t, err, umad.ErrNoAdapter)

	newRig(t, 1)
	const nobody = 65534
	runtime.LockOSThread() // the file system's user is per thread
	require.NoError(t, unix.Setfsuid(nobody))
	_, err = umad.Open(umad.Options{})
	require.NoError(t, unix.Setfsuid(0))
	runtime.UnlockOSThread()
	assert.ErrorContains(t, err, "run as root")

	require.NoError(t, os.Remove("/dev/infiniband/umad0"))
	_, err = umad.Open(umad.Options{})
	assert.ErrorContains(t, err, "in a container")

	require.NoError(t, unloadModule("ib_umad"))
	_, err = umad.Open(umad.Options{})
	require.NoError(t, loadModule("ib_umad", ""))
	assert.ErrorContains(t, err, "modprobe ib_umad")
}

func TestPortWithoutQP0(t *testing.T) {
	r := newFabric(t)
	r.wiring = plug(t, r.Fabric, adapter{port: r.hosts[0], noSMI: true}, adapter{port: r.hosts[1]})
	_, err := patientClient(r.connect(0)).NodeInfo(t.Context(), smp.Directed())
	assert.ErrorIs(t, err, umad.ErrNoSMI)

	chosen, err := umad.Open(umad.Options{})
	require.NoError(t, err)
	defer chosen.Close()
	info, err := chosen.Info()
	require.NoError(t, err)
	assert.Equal(t, "vhca1", info.Adapter)
}

func TestMultiPlaneAdapterIsOnePort(t *testing.T) {
	r := newFabric(t)
	r.wiring = plug(t, r.Fabric, adapter{port: r.hosts[0], noSMI: true}, adapter{port: r.hosts[0]}, adapter{port: r.hosts[1]})
	r.Configure(r.hosts[0])
	serveTables(t, r.connect(2))
	for half := range 2 {
		conn := r.connect(half)
		node, err := patientClient(conn).NodeInfo(t.Context(), smp.Directed(1))
		require.NoError(t, err)
		assert.Equal(t, r.hosts[0].Peer.Node.GUID(), node.NodeGUID)
		assertTable(t, conn, umad.Address{LID: r.lid(1), QP: mad.QP1}, 1000)
	}
}

func TestIssmHasOneHolder(t *testing.T) {
	r := newRig(t, 1)
	isSM := func() bool { return r.PortInfo(r.hosts[0]).CapabilityMask.Has(mad.CapIsSM) }
	first, second := r.open(0), r.open(0)
	claim, err := first.ClaimSM()
	require.NoError(t, err)
	r.eventually("IsSM is set", isSM)
	_, err = second.ClaimSM()
	require.ErrorContains(t, err, "another subnet manager runs on vhca0 port 1")

	require.NoError(t, claim.Close())
	r.eventually("IsSM is cleared", func() bool { return !isSM() })
	_, err = second.ClaimSM()
	require.NoError(t, err)
	r.eventually("IsSM is set again", isSM)
	require.NoError(t, second.Close())
	r.eventually("closing the port clears IsSM", func() bool { return !isSM() })
}

func TestAMethodHasOneListener(t *testing.T) {
	r := newRig(t, 1)
	first, second := r.open(0), r.open(0)
	const moreThanADescriptorHolds = 40
	for range moreThanADescriptorHolds {
		listening, err := first.Listen(tables)
		require.NoError(t, err)
		_, err = second.Listen(tables)
		require.ErrorContains(t, err, "another program")
		require.NoError(t, listening.Close())
	}
	_, err := second.Listen(tables)
	assert.NoError(t, err)
}

// unanswered starts a request that will wait for long, and returns once it is on the wire.
func (r *rig) unanswered(conn *umad.Conn) <-chan error {
	sent, result := make(chan struct{}), make(chan error, 1)
	r.SetFilter(func(testfabric.Packet) bool { close(sent); return true })
	go func() {
		_, err := smp.Options{Timeout: time.Hour}.NewClient(conn).NodeInfo(r.t.Context(), smp.Directed(1))
		result <- err
	}()
	<-sent
	return result
}

func TestCloseEndsARead(t *testing.T) {
	r := newRig(t, 1)
	conn := r.connect(0)
	result := r.unanswered(conn)
	require.NoError(t, conn.Close())
	assert.ErrorIs(t, <-result, umad.ErrClosed)
	assert.ErrorIs(t, conn.Err(), umad.ErrClosed)
	_, err := patientClient(conn).NodeInfo(t.Context(), smp.Directed())
	assert.ErrorIs(t, err, umad.ErrClosed)
}

func TestDeviceGoesAway(t *testing.T) {
	r := newRig(t, 1)
	conn := r.connect(0)
	_, err := conn.ClaimSM()
	require.NoError(t, err)
	result := r.unanswered(conn)
	r.unplug()

	const gone = "vhca0 port 1 is gone"
	assert.ErrorContains(t, <-result, gone)
	assert.ErrorContains(t, conn.Err(), gone)
	_, err = conn.Info()
	assert.ErrorContains(t, err, gone)
	// Directed SMPs have their agent already, and the others have to register one.
	for errno, route := range map[syscall.Errno]smp.Route{syscall.EIO: smp.Directed(), syscall.EPIPE: smp.ToLID(1)} {
		_, err = patientClient(conn).NodeInfo(t.Context(), route)
		assert.ErrorContains(t, err, gone)
		assert.ErrorIs(t, err, errno)
	}
	_, err = conn.Handle(tables, func(*umad.Packet) {})
	assert.ErrorContains(t, err, gone)
	assert.NoError(t, conn.Close())
}
