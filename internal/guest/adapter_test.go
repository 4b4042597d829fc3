//go:build guest && linux

package guest_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// pkeyCount is the size of a virtual adapter's P_Key table.
const pkeyCount = 32

// The kinds of frame.
const (
	framePacket uint8 = iota + 1
	frameProcess
	framePort
	frameCapabilities
)

// frame is struct frame of testdata/vhca/vhca.h.
type frame struct {
	kind, adapter uint8
	sl            mad.SL
	pathBits      uint8
	_             uint32 // matches a process_mad answer to its question
	fromQP, toQP  mad.QPN
	from, to      mad.LID
	pkeyIndex     uint16
	result        uint16
	data          [mad.Size]byte
}

// portState is struct vport, the data of a framePort.
type portState struct {
	lid, smLID mad.LID
	state      mad.PortState
	lmc        mad.LMC
	smSL       mad.SL
	reregister bool
	prefix     [8]byte
	pkeys      [pkeyCount]mad.PKey
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// results are the IB_MAD_RESULT flags of each outcome.
var results = map[testfabric.Outcome]uint16{testfabric.Passed: 1, testfabric.Answered: 1 | 2, testfabric.Consumed: 1 | 4}

// adapter is a device of the guest, which stands for a host's port of the fabric. Two
// with the same port, of which one has no SMI, are the halves of a multi-plane adapter.
type adapter struct {
	port  *topology.Port
	noSMI bool
}

// wiring cables the guest's adapters, vhca0 and on, to a fabric.
type wiring struct {
	t        *testing.T
	adapters []adapter
	wire     *os.File
	kernels  map[*topology.Port]*testfabric.Kernel
	// unplug removes the adapters from the guest.
	unplug func()
}

func plug(t *testing.T, fabric *testfabric.Fabric, adapters ...adapter) *wiring {
	var guids []string
	noSMI := 0
	for i, a := range adapters {
		require.Equal(t, a.port.Node.GUID()+1, a.port.GUID)
		guids = append(guids, a.port.Node.GUID().String())
		if a.noSMI {
			noSMI |= 1 << i
		}
	}
	require.NoError(t, loadModule("vhca", fmt.Sprintf("guids=%s nosmi=%d", strings.Join(guids, ","), noSMI)))
	wire, err := os.OpenFile("/dev/vhca", os.O_RDWR, 0)
	require.NoError(t, err)
	w := &wiring{t: t, adapters: adapters, wire: wire, kernels: map[*topology.Port]*testfabric.Kernel{}}
	for _, a := range adapters {
		if w.kernels[a.port] == nil {
			w.kernels[a.port] = fabric.AttachKernel(a.port, w.driver(a.port))
		}
	}
	var pump sync.WaitGroup
	pump.Go(w.pump)
	w.unplug = sync.OnceFunc(func() {
		for _, kernel := range w.kernels {
			kernel.Close()
		}
		assert.NoError(t, wire.Close())
		pump.Wait()
		assert.NoError(t, unloadModule("vhca"))
	})
	t.Cleanup(w.unplug)
	return w
}

func (w *wiring) driver(port *topology.Port) testfabric.Driver {
	return testfabric.Driver{
		Receive: func(p umad.Packet) {
			qp := min(p.Addr.QP, mad.QP1)
			w.write(&frame{
				kind: framePacket, adapter: w.receiver(port, qp), sl: p.Addr.SL, pathBits: p.Addr.PathBits,
				fromQP: p.Addr.QP, toQP: qp, from: p.Addr.LID, pkeyIndex: p.Addr.PKeyIndex, data: [mad.Size]byte(p.Data),
			})
		},
		PortChanged: func(info mad.PortInfo, pkeys []mad.PKey) {
			gid := mad.NewGID(info.GIDPrefix, 0)
			state := portState{
				lid: info.LID, smLID: info.MasterSMLID, state: info.State, lmc: info.LMC, smSL: info.MasterSMSL,
				reregister: info.ClientReregister, prefix: [8]byte(gid[:]),
			}
			copy(state.pkeys[:], pkeys)
			for i, a := range w.adapters {
				if f := (frame{kind: framePort, adapter: uint8(i)}); a.port == port {
					copy(f.data[:], bytesOf(&state))
					w.write(&f)
				}
			}
		},
	}
}

// receiver returns the adapter that has a port's queue pair.
func (w *wiring) receiver(port *topology.Port, qp mad.QPN) (index uint8) {
	for i, a := range w.adapters {
		if a.port != port {
			continue
		}
		index = uint8(i)
		if a.noSMI == (qp != mad.QP0) {
			break
		}
	}
	return index
}

func (w *wiring) write(f *frame) {
	if _, err := w.wire.Write(bytesOf(f)); !errors.Is(err, os.ErrClosed) {
		assert.NoError(w.t, err)
	}
}

// pump passes on what the guest's kernel sends, until the wire is closed.
func (w *wiring) pump() {
	var f frame
	for {
		if _, err := w.wire.Read(bytesOf(&f)); err != nil {
			assert.ErrorIs(w.t, err, os.ErrClosed)
			return
		}
		a := w.adapters[f.adapter]
		switch kernel := w.kernels[a.port]; f.kind {
		case framePacket:
			to := umad.Address{LID: f.to, QP: f.toQP, SL: f.sl, PathBits: f.pathBits, PKeyIndex: f.pkeyIndex}
			_ = kernel.Transmit(&umad.Packet{Addr: to, Data: f.data[:]}) // hardware too drops what it cannot send
		case frameProcess:
			var header mad.Header
			_ = header.Decode(f.data[:]) // it is long enough
			outcome := kernel.Process(f.from, &f.data)
			f.result = results[outcome]
			if outcome == testfabric.Consumed && (header.Method == mad.MethodGet || header.Method == mad.MethodSet) {
				f.result = 0 // drivers report a request that the firmware discards as a failure
			}
			w.write(&f)
		case frameCapabilities:
			var mask mad.Capabilities
			copy(bytesOf(&mask), f.data[:])
			if !a.noSMI {
				kernel.SetCapabilities(mask)
			}
		}
	}
}
