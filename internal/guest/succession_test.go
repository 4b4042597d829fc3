//go:build guest && linux

package guest_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology"
)

// sendTo sends one packet to a port, for which IPoIB needs a path.
func (l link) sendTo(t *testing.T, gid mad.GID) {
	const anyQueuePair = 0x48
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq(string(l))
	require.NoError(t, err)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request))

	// This is a struct sockaddr_ll with room for IPoIB's 20 bytes of address, where package unix has only 8.
	address := binary.NativeEndian.AppendUint16(nil, unix.AF_PACKET)
	address = binary.BigEndian.AppendUint16(address, unix.ETH_P_IP)
	address = binary.NativeEndian.AppendUint32(address, request.Uint32())
	address = append(address, 0, 0, 0, 20, 0, 0, 0, anyQueuePair)
	address = append(address, gid[:]...)
	var payload [20]byte
	_, _, errno := unix.Syscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(&payload)), uintptr(len(payload)), 0,
		uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
	require.Zero(t, errno, "sending on %s: %v", l, errno)
}

// awaitPath has the kernel ask for the path to a host to which the link has never sent, and waits until it holds the answer.
func (r *rig) awaitPath(l link, to *topology.Port) {
	r.t.Helper()
	resolved := regexp.MustCompile(fmt.Sprintf(`complete: +yes\s+DLID: +0x%04x`, uint16(r.LID(to))))
	known := func() bool {
		paths, err := os.ReadFile(debugDir + "/ipoib/" + string(l) + "_path")
		require.NoError(r.t, err)
		return resolved.Match(paths)
	}
	require.False(r.t, known())
	// IPoIB asks once for each packet that it cannot send, and drops its paths when it registers again.
	for deadline := time.Now().Add(patience); !known(); time.Sleep(200 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "%s gets no path to %v", l, to)
		l.sendTo(r.t, mad.NewGID(mad.DefaultSubnetPrefix, to.GUID))
	}
}

// watchRefusals notes each answer of subnet administration that has a status, whether a manager or its
// kernel sent it. Linux gives up at any. The returned function tells of those so far.
func (r *rig) watchRefusals() (refusals func() map[string]int) {
	var mu sync.Mutex
	seen := map[string]int{}
	r.SetFilter(func(p testfabric.Packet) (drop bool) {
		if p.Class == mad.ClassSA && p.Method.IsResponse() && p.Status != mad.StatusOK {
			mu.Lock()
			defer mu.Unlock()
			seen[fmt.Sprintf("%v(%s) from %v to %v: %v", p.Method, p.AttributeID.Name(p.Class), p.From, p.To, p.Status)]++
		}
		return false
	})
	return func() map[string]int {
		r.SetFilter(nil)
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

// pester has a simulated host keep asking its master for a path and a membership, without waiting long for
// an answer. The returned function ends that, once the master of that moment has served the host.
func (r *rig) pester(host *topology.Port) (stop func()) {
	const pause = 5 * time.Millisecond
	client := sa.Options{Timeout: pause, Attempts: 1}.NewClient(r.Connect(r.t, host))
	ask := func(ctx context.Context) (served bool) {
		_, pathErr := client.Path(ctx, sa.PathQuery{DGID: mad.NewGID(mad.DefaultSubnetPrefix, host.GUID)})
		_, joinErr := client.Join(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)})
		return pathErr == nil && joinErr == nil
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var asking sync.WaitGroup
	asking.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			ask(ctx)
		}
	})
	r.t.Cleanup(asking.Wait)
	return func() {
		cancel()
		asking.Wait()
		r.eventually(host.String()+" is served", func() bool { return ask(r.t.Context()) })
	}
}

// The adapters, like real ones, raise no event for a new SM LID. So the kernel finds the
// new master only if that sends ClientReregister, although the Store has lost nothing.
func TestKernelFollowsTheMasterOfASharedStore(t *testing.T) {
	const blue mad.PKey = 0x8005
	policy := fmt.Sprintf("Default=0x7fff, ipoib : ALL=full;\nblue=%v, ipoib : ALL=full;\n", blue.Base())
	for name, c := range map[string]struct {
		planned bool
		end     func(master *interop.Process)
	}{
		"takeover": {end: (*interop.Process).Kill},
		"handover": {planned: true, end: func(master *interop.Process) { master.Stop().OK() }},
	} {
		t.Run(name, func(t *testing.T) {
			r, state := newRig(t, 3), t.TempDir()
			loadIPoIB(t)
			master := r.startManager(refsm, settings{adapter: 0, priority: 10, partitions: policy, sharedState: state})
			master.Await(subnetUp)
			standby := r.startManager(refsm, settings{adapter: 1, priority: 5, partitions: policy, sharedState: state})
			standby.Await("the standby is warm")
			parent := link("ib2").up(t)
			r.eventually("the parent has carrier", parent.hasCarrier)
			r.awaitPath(parent, r.hosts[6])
			time.Sleep(3 * time.Second) // the standby hears that the Store is up to date

			refusals, stop := r.watchRefusals(), r.pester(r.hosts[8])
			c.end(master)
			standby.Await(subnetUp)
			r.awaitMaster(1)
			stop()
			r.eventually("a new child interface has carrier", parent.child(t, blue).hasCarrier)
			r.eventually("the parent has carrier again", parent.hasCarrier)
			r.awaitPath(parent, r.hosts[7])
			// The kernel of a master that was killed does refuse, and nothing can prevent that.
			if seen := refusals(); c.planned {
				assert.Empty(t, seen)
			}
			assert.Empty(t, r.Violations())
		})
	}
}

func TestNoHostIsRefusedDuringAStart(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T, int) *rig{"cold": newRig, "running": newActiveRig} {
		t.Run(name, func(t *testing.T) {
			r := prepare(t, 2)
			r.SetFaults(testfabric.Faults{Latency: 2 * time.Millisecond}) // so that hosts ask in the middle of each step
			master := r.startManager(refsm, settings{})
			r.eventually("the manager has claimed its port", func() bool { return r.PortInfo(r.hosts[0]).CapabilityMask.Has(mad.CapIsSM) })
			refusals, stop := r.watchRefusals(), r.pester(r.hosts[8])
			master.Await(subnetUp)
			r.SetFaults(testfabric.Faults{})
			stop()
			assert.Empty(t, refusals())
		})
	}
}
