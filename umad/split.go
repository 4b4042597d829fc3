package umad

import (
	"errors"
	"io"
	"sync"

	"github.com/ibkit/ibkit/mad"
)

// splitPort joins the two devices of a multi-plane adapter: one for SMPs, one for all else.
type splitPort struct {
	smi, gsi *device
	arrivals chan arrival
	closed   chan struct{}
	closing  sync.Once
	readers  sync.WaitGroup
}

type arrival struct {
	packet Packet
	err    error
}

func newSplitPort(smi, gsi *device) *splitPort {
	s := &splitPort{smi: smi, gsi: gsi, arrivals: make(chan arrival), closed: make(chan struct{})}
	s.readers.Go(func() { s.read(smi) })
	s.readers.Go(func() { s.read(gsi) })
	return s
}

func (s *splitPort) read(d *device) {
	// Receive is done with one buffer by the time that it takes the other.
	var packets [2]Packet
	for turn := 0; ; turn ^= 1 {
		err := d.Receive(&packets[turn])
		select {
		case s.arrivals <- arrival{packets[turn], err}:
		case <-s.closed:
			return
		}
		if err != nil {
			return
		}
	}
}

func (s *splitPort) deviceFor(class mad.Class) *device {
	if class.QP() == mad.QP0 {
		return s.smi
	}
	return s.gsi
}

// Info has the addresses of the ordinary device, and names the port that directed routes leave by.
func (s *splitPort) Info() (PortInfo, error) {
	info, err := s.gsi.Info()
	info.Adapter, info.Number = s.smi.port.Adapter, s.smi.port.Number
	return info, err
}

func (s *splitPort) Send(p *Packet) error {
	var header mad.Header
	if err := header.Decode(p.Data); err != nil {
		return err
	}
	return s.deviceFor(header.Class).Send(p)
}

func (s *splitPort) Receive(p *Packet) error {
	select {
	case a := <-s.arrivals:
		a.packet.Data = append(p.Data[:0], a.packet.Data...)
		*p = a.packet
		return a.err
	case <-s.closed:
		return ErrClosed
	}
}

func (s *splitPort) Listen(service Service) (io.Closer, error) {
	return s.deviceFor(service.Class).Listen(service)
}

func (s *splitPort) ClaimSM() (io.Closer, error) { return s.smi.ClaimSM() }

func (s *splitPort) Close() error {
	s.closing.Do(func() { close(s.closed) })
	defer s.readers.Wait()
	return errors.Join(s.smi.Close(), s.gsi.Close())
}
