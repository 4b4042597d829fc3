package umad

import (
	"bytes"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/umadabi"
	"github.com/ibkit/ibkit/mad"
)

// fakeKernel gives the errors of adapters that package guest, with its real kernel, cannot have.
type fakeKernel struct {
	agents   []umadabi.Registration
	written  []umadabi.Header
	refuse   func(*umadabi.Header) error
	arriving chan []byte
	close    func()
}

func newFakeKernel() *fakeKernel {
	k := &fakeKernel{arriving: make(chan []byte, 1), refuse: func(*umadabi.Header) error { return nil }}
	k.close = sync.OnceFunc(func() { close(k.arriving) })
	return k
}

func (k *fakeKernel) Close() error            { k.close(); return nil }
func (k *fakeKernel) unregister(uint32) error { return nil }

func (k *fakeKernel) register(r *umadabi.Registration) error {
	r.Agent = uint32(len(k.agents))
	k.agents = append(k.agents, *r)
	return nil
}

func (k *fakeKernel) Write(b []byte) (int, error) {
	var header umadabi.Header
	copy(header.Bytes(), b)
	k.written = append(k.written, header)
	return len(b), k.refuse(&header)
}

func (k *fakeKernel) Read(b []byte) (int, error) {
	message, open := <-k.arriving
	if !open {
		return 0, os.ErrClosed
	}
	return copy(b, message), nil
}

func request(class mad.Class, method mad.Method) *Packet {
	header := mad.NewHeader(class, method, 0, 0)
	return &Packet{Addr: Address{LID: 1, QP: class.QP()}, Data: mad.Pad(header.Append(nil))}
}

func openFake(t *testing.T, changes ...string) (Port, *fakeKernel) {
	m := newMachine(t).addPort("mlx5_0", 1, changes...)
	port, err := m.open(Options{})
	require.NoError(t, err)
	return port, m.kernels["umad0"]
}

func TestVirtualFunctionSaysWhyItSendsNoSMP(t *testing.T) {
	port, kernel := openFake(t, virtualFunction)
	for _, errno := range []error{syscall.EPERM, syscall.EINVAL} {
		kernel.refuse = func(*umadabi.Header) error { return errno }
		err := port.Send(request(mad.ClassSMPDirected, mad.MethodGet))
		assert.ErrorIs(t, err, ErrNoSMI)
		assert.ErrorContains(t, err, "use the physical function")
		assert.NotErrorIs(t, port.Send(request(mad.ClassPerformance, mad.MethodGet)), ErrNoSMI)
	}
}

func TestMultiPlaneAdapterSaysHowToMakeItsSMIDevice(t *testing.T) {
	port, _ := openFake(t, noSMI)
	err := port.(*device).errNoSMI(syscall.EPROTONOSUPPORT)
	assert.ErrorIs(t, err, ErrNoSMI)
	assert.ErrorContains(t, err, `"rdma dev add smi0 type SMI parent mlx5_0"`)
}

func TestALocalSMPThatTheFirmwareDiscardsIsUnanswered(t *testing.T) {
	const hopCountOffset = 7
	port, kernel := openFake(t)
	kernel.refuse = func(*umadabi.Header) error { return syscall.EINVAL }
	p := request(mad.ClassSMPDirected, mad.MethodGet)
	_, err := NewConn(port).Do(t.Context(), &Request{To: p.Addr, Data: p.Data}, nil)
	assert.ErrorIs(t, err, ErrTimeout, "only then is the next M_Key tried")
	p.Data[hopCountOffset] = 1
	assert.NotErrorIs(t, port.Send(p), ErrTimeout)
}

func TestOnlyReportsAreExemptFromTheKernelsLimitOnSARequests(t *testing.T) {
	port, kernel := openFake(t)
	for method, limited := range map[mad.Method]bool{mad.MethodGet: true, mad.MethodSet: true, mad.MethodReport: false} {
		require.NoError(t, port.Send(request(mad.ClassSA, method)))
		agent := kernel.agents[kernel.written[len(kernel.written)-1].Agent]
		assert.Equal(t, limited, mad.Class(agent.Class) == mad.ClassSA, method)
	}
}

func TestSAQueryGetsAGlobalRouteWhereThePortDemandsOne(t *testing.T) {
	port, kernel := openFake(t, "sm_lid=0x1")
	kernel.refuse = func(h *umadabi.Header) error {
		if h.GRHPresent == 0 {
			return syscall.EINVAL
		}
		return nil
	}
	require.NoError(t, port.Send(request(mad.ClassSA, mad.MethodGet)))
	assert.Equal(t, "fe80::2", mad.GID(kernel.written[1].GID).String())
	assert.ErrorIs(t, port.Send(request(mad.ClassSA, mad.MethodGetResp)), syscall.EINVAL)
}

func TestEachClassAndVendorHasOneAgent(t *testing.T) {
	port, kernel := openFake(t)
	_, err := port.Listen(Service{Class: mad.ClassSA, Methods: []mad.Method{mad.MethodGetTable}})
	require.NoError(t, err)
	vendor := request(0x30, mad.MethodGet)
	copy(vendor.Data[ouiOffset:], []byte{0x00, 0x14, 0x05})
	query := request(mad.ClassSA, mad.MethodGetTable)
	for _, p := range []*Packet{request(mad.ClassSA, mad.MethodGetTableResp), query, vendor, query, request(mad.ClassSMP, mad.MethodGet)} {
		require.NoError(t, port.Send(p))
	}
	var senders []uint32
	for _, header := range kernel.written {
		senders = append(senders, header.Agent)
	}
	assert.Equal(t, []uint32{0, 1, 2, 1, 3}, senders)
	assert.Equal(t, []umadabi.Registration{
		{Agent: 1, QPN: 1, Class: 3, ClassVersion: 2, RMPPVersion: 1},
		{Agent: 2, QPN: 1, Class: 0x30, ClassVersion: 1, RMPPVersion: 1, OUI: 0x1405},
		{Agent: 3, Class: 1, ClassVersion: 1},
	}, kernel.agents[1:])

	_, err = port.Listen(Service{Class: mad.ClassSA, Methods: []mad.Method{mad.MethodGetResp}})
	assert.ErrorContains(t, err, "only requests can be listened to")
	query.Data = append(query.Data, 0)
	assert.ErrorContains(t, port.Send(query), "unless it is an RMPP message")
}

func TestKernelTimeouts(t *testing.T) {
	port, kernel := openFake(t)
	for i, c := range []struct {
		timeout time.Duration
		rmpp    byte
		want    uint32
	}{{0, 0, 0}, {1, 0, 1}, {time.Second, 0, 1000}, {1 << 62, 0, 1<<31 - 1}, {0, rmppActive, 0}, {time.Second, rmppActive, 2001}} {
		p := request(mad.ClassSA, mad.MethodGetMulti)
		p.Timeout, p.Data[rmppFlagsOffset] = c.timeout, c.rmpp
		require.NoError(t, port.Send(p))
		assert.Equal(t, c.want, kernel.written[i].TimeoutMS, "%+v", c)
	}
}

func TestMultiPlaneAdapterUsesBothDevices(t *testing.T) {
	for _, o := range []Options{{}, {Adapter: "mlx5_0"}, {Adapter: "smi0"}, {GUID: 1}} {
		m := newMachine(t).addPort("mlx5_0", 1, noSMI, "lid=0x9").addPort("smi0", 1).addPort("smi1", 2)
		port, err := m.open(o)
		require.NoError(t, err)
		require.Len(t, m.kernels, 2)
		info, err := port.Info()
		require.NoError(t, err)
		assert.Equal(t, mad.LID(9), info.LID)
		var got Packet
		for class, kernel := range map[mad.Class]*fakeKernel{mad.ClassSA: m.kernels["umad0"], mad.ClassSMPDirected: m.kernels["umad1"]} {
			p := request(class, mad.MethodGet)
			require.NoError(t, port.Send(p))
			_, err := port.Listen(Service{Class: class, Methods: []mad.Method{mad.MethodSet}})
			require.NoError(t, err)
			require.Len(t, kernel.agents, 2)
			assert.Equal(t, class, mad.Class(kernel.agents[1].Class))
			kernel.arriving <- slices.Concat(kernel.written[0].Bytes(), p.Data)
			require.NoError(t, port.Receive(&got))
			assert.Equal(t, *p, got)
		}
		require.NoError(t, port.Close())
		assert.ErrorIs(t, port.Receive(&got), ErrClosed)
	}
}

// FuzzReceive checks that whatever the kernel gives is passed on, and that its address leads back.
func FuzzReceive(f *testing.F) {
	f.Add([]byte{})
	f.Add(bytes.Repeat([]byte{1, 2, 3}, 100))
	f.Fuzz(func(t *testing.T, message []byte) {
		message = message[:min(len(message), umadabi.HeaderSize+mad.Size)]
		kernel := newFakeKernel()
		kernel.arriving <- message
		var p Packet
		require.NoError(t, newDevice(Options{}, LocalPort{}, kernel).Receive(&p))
		assert.True(t, bytes.Equal(message[min(len(message), umadabi.HeaderSize):], p.Data))
		if p.Addr.Global.GID == (mad.GID{}) {
			p.Addr.Global = GlobalRoute{}
		}
		reply := encodeAddress(&p.Addr)
		assert.Equal(t, p.Addr, decodeAddress(&reply))
	})
}
