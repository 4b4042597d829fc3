package umad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ibkit/ibkit/internal/umadabi"
	"github.com/ibkit/ibkit/mad"
)

const (
	// rmppRetries is how often the kernel resends a window that is not acknowledged.
	rmppRetries = 3
	// With a shorter timeout the kernel never resends a lost segment of a request.
	minRMPPTimeout = 2001 * time.Millisecond
	// saGUID, after the subnet prefix, is the well-known GID of subnet administration.
	saGUID mad.GUID = 2
)

// kernel is an open umad or issm device. Each Read and Write moves one header and one message.
type kernel interface {
	io.ReadWriteCloser
	register(r *umadabi.Registration) error
	unregister(agent uint32) error
}

// device is the [Port] on one umad device.
type device struct {
	options Options
	port    LocalPort
	file    kernel
	in      [umadabi.HeaderSize + mad.Size]byte

	mu        sync.Mutex // also held while writing, since the kernel reuses agent numbers
	clients   map[clientKey]uint32
	listeners map[handlerKey]uint32
	claim     io.Closer
	out       []byte
	closed    bool
}

func newDevice(o Options, port LocalPort, file kernel) *device {
	return &device{options: o, port: port, file: file, clients: map[clientKey]uint32{}, listeners: map[handlerKey]uint32{}}
}

func (d *device) Info() (PortInfo, error) {
	info := d.options.readInfo(portID{d.port.Adapter, d.port.Number})
	if info.State == 0 {
		return info, d.errGone(os.ErrNotExist)
	}
	return info, nil
}

func (d *device) Send(p *Packet) error {
	var header mad.Header
	if err := header.Decode(p.Data); err != nil {
		return err
	}
	segmented := isSegmented(header.Class, p.Data)
	if len(p.Data) > mad.Size && !segmented {
		return fmt.Errorf("a MAD holds %d bytes, not %d, unless it is an RMPP message", mad.Size, len(p.Data))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	agent, err := d.agentFor(&header, p.Data)
	if err != nil {
		return err
	}
	err = d.write(agent, p, segmented)
	if errors.Is(err, syscall.EINVAL) && header.Class == mad.ClassSA && !header.Method.IsResponse() && p.Addr.Global.GID == (mad.GID{}) {
		// Some virtual functions refuse a packet that has no global route header.
		// Most reads of sysfs are firmware commands, and all other senders would wait for them, so this does not call Info.
		if dir := d.options.portFolder(portID{d.port.Adapter, d.port.Number}); p.Addr.LID == mad.LID(dir.number("sm_lid")) {
			gid, _ := mad.ParseGID(dir.text("gids/0"))
			global := *p
			global.Addr.Global = GlobalRoute{GID: mad.NewGID(gid.Prefix(), saGUID)}
			err = d.write(agent, &global, segmented)
		}
	}
	if err != nil {
		return d.explainSend(&header, err)
	}
	return nil
}

func (d *device) write(agent uint32, p *Packet, segmented bool) error {
	header := encodeAddress(&p.Addr)
	header.Agent = agent
	timeout := p.Timeout
	if segmented {
		header.Retries = rmppRetries
	}
	if timeout > 0 {
		if segmented {
			timeout = max(timeout, minRMPPTimeout)
		}
		// The kernel takes 0 to mean that no response is wanted, so round up.
		header.TimeoutMS = uint32(min((timeout-1)/time.Millisecond+1, math.MaxInt32))
	}
	message := append(append(d.out[:0], header.Bytes()...), p.Data...)
	if !segmented {
		message = append(message, make([]byte, mad.Size-len(p.Data))...)
		d.out = message
	}
	_, err := d.file.Write(message)
	return err
}

func (d *device) Receive(p *Packet) error {
	var header umadabi.Header
	buf := d.in[:]
	n, err := d.file.Read(buf)
	for errors.Is(err, syscall.ENOSPC) { // The message stays queued, and the header tells its size.
		copy(header.Bytes(), buf)
		buf = make([]byte, max(int(header.Length), 2*len(buf)))
		n, err = d.file.Read(buf)
	}
	if err != nil {
		return d.errGone(err)
	}
	data := buf[copy(header.Bytes(), buf[:n]):n]
	*p = Packet{Addr: decodeAddress(&header), Data: append(p.Data[:0], data...), Lost: header.Status != 0}
	return nil
}

func (d *device) ClaimSM() (io.Closer, error) {
	dir, name := filepath.Split(d.port.Device)
	name = strings.Replace(name, "umad", "issm", 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, ErrClosed
	}
	file, err := openKernel(filepath.Join(dir, name))
	switch {
	case err == nil:
		d.claim = onClose(file.Close)
		return d.claim, nil
	case errors.Is(err, syscall.EAGAIN):
		return nil, fmt.Errorf("another subnet manager runs on %v (it holds %s): stop it, or choose another port", d.port, dir+name)
	case errors.Is(err, os.ErrNotExist) && folder(d.options.path(madClass, name)).text("ibdev") == "":
		return nil, d.errNoSMI(err)
	}
	return nil, explainOpen(d.port, err)
}

func (d *device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	if d.claim != nil {
		return errors.Join(d.claim.Close(), d.file.Close())
	}
	return d.file.Close()
}

func (d *device) explainSend(header *mad.Header, err error) error {
	class, hops := header.Class, uint8(header.ClassSpecific)
	switch {
	case errors.Is(err, os.ErrClosed), errors.Is(err, syscall.EIO):
		return d.errGone(err)
	case class.QP() != mad.QP0:
	case errors.Is(err, syscall.EPERM), errors.Is(err, syscall.EINVAL) && d.port.VirtualFunction:
		return d.errNoSMI(err)
	case errors.Is(err, syscall.EINVAL) && class == mad.ClassSMPDirected && hops == 0:
		// What a remote port drops in silence fails the write here, and callers must treat the two alike.
		return fmt.Errorf("%v: %w (%w): the adapter discarded a local SMP, as it does if the M_Key is wrong or if it may not send any",
			d.port, ErrTimeout, err)
	case errors.Is(err, syscall.EINVAL) && class == mad.ClassSMPDirected:
		return fmt.Errorf("%v: %w: a directed route must leave by this port, as in 0,%d", d.port, err, d.port.Number)
	}
	return fmt.Errorf("%v: %w", d.port, err)
}

func (d *device) errGone(err error) error {
	if errors.Is(err, os.ErrClosed) {
		return ErrClosed
	}
	return fmt.Errorf("%v is gone (its adapter was removed or reset, or its driver unloaded): %w", d.port, err)
}

func (d *device) errNoSMI(err error) error {
	if !d.port.hasSMI() && !d.port.VirtualFunction {
		return fmt.Errorf("%v: %w (%w): a multi-plane adapter needs a device for them, from \"rdma dev add smi0 type SMI parent %s\"",
			d.port, ErrNoSMI, err, d.port.Adapter)
	}
	return fmt.Errorf("%v: %w (%w): on a virtual function, use the physical function on the host instead", d.port, ErrNoSMI, err)
}

func encodeAddress(a *Address) umadabi.Header {
	h := umadabi.Header{SL: uint8(a.SL), PathBits: a.PathBits, PKeyIndex: a.PKeyIndex}
	binary.BigEndian.PutUint16(h.LID[:], uint16(a.LID))
	binary.BigEndian.PutUint32(h.QPN[:], uint32(a.QP))
	if a.QP != mad.QP0 {
		binary.BigEndian.PutUint32(h.QKey[:], uint32(mad.GSIQKey))
	}
	if g := &a.Global; g.GID != (mad.GID{}) {
		h.GRHPresent, h.GID, h.GIDIndex, h.HopLimit, h.TClass = 1, g.GID, g.GIDIndex, g.HopLimit, g.TClass
		binary.BigEndian.PutUint32(h.FlowLabel[:], g.FlowLabel)
	}
	return h
}

func decodeAddress(h *umadabi.Header) Address {
	a := Address{
		LID: mad.LID(binary.BigEndian.Uint16(h.LID[:])), QP: mad.QPN(binary.BigEndian.Uint32(h.QPN[:])),
		SL: mad.SL(h.SL), PathBits: h.PathBits, PKeyIndex: h.PKeyIndex,
	}
	if h.GRHPresent != 0 {
		a.Global = GlobalRoute{
			GID: h.GID, GIDIndex: h.GIDIndex, HopLimit: h.HopLimit, TClass: h.TClass,
			FlowLabel: binary.BigEndian.Uint32(h.FlowLabel[:]),
		}
	}
	return a
}
