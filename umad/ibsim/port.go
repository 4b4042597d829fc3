package ibsim

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

const (
	// window keeps the simulator busy, and stays well below the 167 messages at which its socket fills.
	window = 64
	// probeTimeout is how long a manager that holds the port gets to show that it is alive.
	probeTimeout = time.Second
)

var errClaimed = errors.New("another subnet manager runs on this simulated port")

type port struct {
	options       Options
	control, data *socket
	slot          uint32
	node          mad.NodeInfo
	calling       sync.Mutex
	closing       sync.Once
	claimed       atomic.Bool
	gone          atomic.Bool // the simulator has exited

	mu       sync.Mutex
	services []*umad.Service
}

func (p *port) Info() (umad.PortInfo, error) {
	info, err := p.portInfo()
	if err != nil {
		return umad.PortInfo{}, err
	}
	message := simwire.Control{Op: simwire.GetPKeys}
	var table mad.PKeyTable
	if err := cmp.Or(p.call(&message), table.Decode(message.Data[:])); err != nil {
		return umad.PortInfo{}, err
	}
	index := slices.Index(table.Keys[:], mad.DefaultPKey.Full())
	if index < 0 {
		index = max(0, slices.Index(table.Keys[:], mad.DefaultPKey))
	}
	return umad.PortInfo{
		Adapter: "ibsim0", Number: p.node.LocalPort, GUID: p.node.PortGUID,
		Prefix: info.GIDPrefix, LID: info.LID, LMC: info.LMC, State: info.State,
		SMLID: info.MasterSMLID, SMSL: info.MasterSMSL, DefaultPKeyIndex: uint16(index),
		Window: window, NoRMPP: true,
	}, nil
}

func (p *port) portInfo() (info mad.PortInfo, err error) {
	message := simwire.Control{Op: simwire.GetPortInfo}
	if err := p.call(&message); err != nil {
		return info, err
	}
	err = info.Decode(message.Data[:])
	return info, err
}

func (p *port) Send(packet *umad.Packet) error {
	frame := frameOf(packet)
	return p.checkSent(p.data.post(&frame))
}

// Queue implements [umad.Batcher].
func (p *port) Queue(packet *umad.Packet) {
	frame := frameOf(packet)
	p.data.queue(&frame)
}

// Flush implements [umad.Batcher].
func (p *port) Flush() error { return p.checkSent(p.data.flush()) }

func frameOf(packet *umad.Packet) simwire.Frame {
	frame := simwire.Frame{DLID: packet.Addr.LID, DQP: packet.Addr.QP, SQP: min(packet.Addr.QP, mad.QP1), MAD: packet.Data}
	if frame.DLID == mad.PermissiveLID {
		frame.SLID = mad.PermissiveLID
	}
	return frame
}

func (p *port) checkSent(err error) error {
	if errors.Is(err, ErrNotRunning) && !p.gone.Swap(true) {
		// Datagram sockets have no end of file, so this is the only way for Receive to learn of it.
		_ = p.data.Close()
	}
	return p.explain(err)
}

func (p *port) explain(err error) error {
	if err != nil && p.gone.Load() {
		return ErrNotRunning
	}
	return err
}

func (p *port) Receive(packet *umad.Packet) error {
	for {
		message, err := p.data.read()
		if err != nil {
			return p.explain(err)
		}
		var frame simwire.Frame
		var header mad.Header
		if !frame.Decode(message) || header.Decode(frame.MAD) != nil {
			continue
		}
		from := umad.Address{LID: frame.SLID, QP: frame.SQP}
		if frame.Lost {
			from = umad.Address{LID: frame.DLID, QP: frame.DQP}
		}
		if frame.Lost || header.Method.IsResponse() || p.listensTo(&header) {
			*packet = umad.Packet{Addr: from, Data: append(packet.Data[:0], frame.MAD...), Lost: frame.Lost}
			return nil
		}
		p.decline(from, header, frame.MAD)
	}
}

// decline treats a request that nobody listens to as Linux does. The simulator
// has no timers, so a C tool would otherwise wait for ever.
func (p *port) decline(from umad.Address, header mad.Header, request []byte) {
	if header.Method != mad.MethodGet && header.Method != mad.MethodSet {
		return
	}
	header = header.Reply(mad.StatusUnsupportedAttribute)
	reply := header.Append(nil)
	reply = append(reply, request[len(reply):]...)
	// The receiver must not wait: the simulator stops reading while our queue is full.
	go func() { _ = p.Send(&umad.Packet{Addr: from, Data: reply}) }()
}

func (p *port) listensTo(header *mad.Header) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.services, func(s *umad.Service) bool {
		return s.Class == header.Class && s.Version == header.ClassVersion && slices.Contains(s.Methods, header.Method)
	})
}

func (p *port) Listen(s umad.Service) (io.Closer, error) {
	s.Version, s.Methods = cmp.Or(s.Version, s.Class.Version()), slices.Clone(s.Methods)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.services = append(p.services, &s)
	return closer(func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.services = slices.DeleteFunc(p.services, func(other *umad.Service) bool { return other == &s })
		return nil
	}), nil
}

func (p *port) ClaimSM() (io.Closer, error) {
	if p.claimed.Swap(true) {
		return nil, errClaimed
	}
	err := p.checkVacant()
	if err == nil {
		err = p.setIsSM(1)
	}
	if err != nil {
		p.claimed.Store(false)
		return nil, err
	}
	return closer(sync.OnceValue(p.release)), nil
}

// checkVacant fails if a live manager holds the port. One that was killed keeps
// its claim until the simulator fails to write to it, which the probe brings about.
func (p *port) checkVacant() error {
	info, err := p.portInfo()
	if err != nil || !info.CapabilityMask.Has(mad.CapIsSM) {
		return err
	}
	probe, err := dial(p.options)
	if err != nil {
		return errors.Join(errClaimed, err)
	}
	defer probe.Close()
	answer, err := probe.askLocally(mad.AttrSMInfo, probeTimeout)
	if answer != nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return errClaimed
	}
	return err
}

func (p *port) release() error {
	if !p.claimed.Swap(false) {
		return nil
	}
	return unlessGone(p.setIsSM(0))
}

func (p *port) setIsSM(flag uint32) error {
	message := simwire.Control{Op: simwire.SetIsSM}
	message.SetWord(flag)
	return p.call(&message)
}

func (p *port) Close() error {
	var err error
	p.closing.Do(func() {
		err = errors.Join(p.release(), unlessGone(p.call(&simwire.Control{Op: simwire.Disconnect})), p.control.Close())
		_ = p.data.Close() // Send may have closed it.
	})
	return err
}

func unlessGone(err error) error {
	if errors.Is(err, ErrNotRunning) {
		return nil
	}
	return err
}

type closer func() error

func (c closer) Close() error { return c() }
