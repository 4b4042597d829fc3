package testfabric

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// queueLimit is how many packets wait for a program that does not read.
	queueLimit = 1 << 17
	// The top 16 bits of a request's transaction ID tell which attachment gets the response.
	tagShift   = 48
	rmppActive = 1
)

// Attachment is a program's handle on an end port. It is a [umad.Port].
type Attachment struct {
	fabric *Fabric
	port   *port
	tag    uint16

	// The fabric's lock guards the rest.
	arrived        sync.Cond
	queue          []*flight
	next           int
	services       []*umad.Service
	claim          *struct{ io.Closer }
	paused, closed bool
}

// Attach opens an end port, or port 0 of the switch that p belongs to. A port can have many attachments.
func (f *Fabric) Attach(p *topology.Port) *Attachment {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := f.port(p).end()
	for taken := true; taken; {
		end.lastTag = max(1, end.lastTag+1)
		taken = slices.ContainsFunc(end.attachments, func(a *Attachment) bool { return a.tag == end.lastTag })
	}
	a := &Attachment{fabric: f, port: end, tag: end.lastTag, closed: f.closed}
	a.arrived.L = &f.mu
	end.attachments = append(end.attachments, a)
	return a
}

// Connect returns a Conn on a new attachment, and closes it when the test t ends.
func (f *Fabric) Connect(t interface{ Cleanup(func()) }, p *topology.Port) *umad.Conn {
	conn := umad.NewConn(f.Attach(p))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Info describes the port as it is now.
func (a *Attachment) Info() (umad.PortInfo, error) {
	a.fabric.mu.Lock()
	defer a.fabric.mu.Unlock()
	if a.closed {
		return umad.PortInfo{}, umad.ErrClosed
	}
	p := a.port
	index, _ := p.accepts(mad.DefaultPKey.Full())
	return umad.PortInfo{
		Adapter: "sim0", Number: p.number, GUID: p.guid, Prefix: p.info.GIDPrefix, LID: p.info.LID, LMC: p.info.LMC,
		State: p.info.State, SMLID: p.info.MasterSMLID, SMSL: p.info.MasterSMSL, DefaultPKeyIndex: uint16(max(index, 0)),
		Window: a.fabric.options.Window, NoRMPP: a.fabric.options.NoRMPP,
	}, nil
}

// Send transmits a packet. It overwrites the top 16 bits of a request's transaction ID.
func (a *Attachment) Send(packet *umad.Packet) error {
	f := a.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	for (a.paused || f.hooking) && !a.closed {
		f.released.Wait()
	}
	if a.closed {
		return umad.ErrClosed
	}
	p, err := f.prepare(a.port, packet)
	if err != nil {
		return err
	}
	if !p.header.Method.IsResponse() {
		binary.BigEndian.PutUint16(p.data[idOffset:], a.tag)
		p.header.TransactionID = binary.BigEndian.Uint64(p.data[idOffset:])
		p.requester = a
		if f.options.Timing != (Timing{}) {
			p.expires = time.Now().Add(packet.Timeout)
		}
	}
	f.depart(p, packet.Addr.QP)
	f.runHook()
	return nil
}

// prepare copies a packet into a flight, and refuses what Linux refuses.
func (f *Fabric) prepare(from *port, packet *umad.Packet) (*flight, error) {
	var header mad.Header
	if err := header.Decode(packet.Data); err != nil {
		return nil, err
	}
	data, to := packet.Data, &packet.Addr
	isRMPP := usesRMPP(header.Class) && len(data) > rmppFlags && data[rmppFlags]&rmppActive != 0
	switch {
	case !isRMPP && len(data) > mad.Size:
		return nil, fmt.Errorf("%d bytes need RMPP, which is not active in this %v message", len(data), header.Class)
	case int(to.PKeyIndex) >= from.pkeyCap() && header.Class.QP() != mad.QP0:
		return nil, fmt.Errorf("the port has no P_Key index %d", to.PKeyIndex)
	case f.options.NoRMPP:
		data = data[:min(len(data), mad.Size)]
	}
	p := f.newFlight(data)
	if !isRMPP {
		p.data = mad.Pad(p.data)
	}
	p.from, p.dlid, p.sl, p.global, p.pkey = from, to.LID, to.SL&15, to.Global, from.pkey(int(to.PKeyIndex))
	p.slid = from.info.LID | mad.LID(int(to.PathBits)%from.info.LMC.Count())
	return p, nil
}

func usesRMPP(class mad.Class) bool { return class == mad.ClassSA || class >= 0x30 && class <= 0x4f }

func (f *Fabric) depart(p *flight, qp mad.QPN) {
	f.counts[countKey{int32(p.from.node.source.Index()), p.header.AttributeID, p.from.number, p.header.Class, p.header.Method}]++
	if qp != p.header.Class.QP() {
		f.violate(p.from, p, "sent to queue pair %d", qp)
		f.drop(p)
		return
	}
	f.launch(p)
}

func (a *Attachment) wants(h *mad.Header) bool {
	if h.Method.IsResponse() {
		return uint16(h.TransactionID>>tagShift) == a.tag
	}
	return a.listens(h.Class, h.ClassVersion, h.Method)
}

func (a *Attachment) listens(class mad.Class, version uint8, method mad.Method) bool {
	for _, s := range a.services {
		if s.Class == class && s.Version == version && slices.Contains(s.Methods, method) {
			return true
		}
	}
	return false
}

func (a *Attachment) enqueue(p *flight) {
	if a.closed || len(a.queue)-a.next >= queueLimit {
		a.fabric.recycle(p)
		return
	}
	if a.next > len(a.queue)/2 {
		a.queue, a.next = a.queue[:copy(a.queue, a.queue[a.next:])], 0
	}
	a.queue = append(a.queue, p)
	a.arrived.Signal()
}

// Receive waits for a response, or for a request that is listened to.
func (a *Attachment) Receive(packet *umad.Packet) error {
	a.fabric.mu.Lock()
	defer a.fabric.mu.Unlock()
	for (a.paused || a.next == len(a.queue)) && !a.closed {
		a.arrived.Wait()
	}
	if a.closed {
		return umad.ErrClosed
	}
	p := a.queue[a.next]
	a.queue[a.next] = nil
	a.next++
	*packet = umad.Packet{Addr: p.origin(), Data: append(packet.Data[:0], p.data...), Lost: p.lost}
	a.fabric.recycle(p)
	return nil
}

// origin returns the address at which the receiver sees the sender.
func (p *flight) origin() umad.Address {
	from := umad.Address{LID: p.slid, QP: p.header.Class.QP(), SL: p.sl, PKeyIndex: p.pkeyIndex}
	if !p.lost && p.dlid.IsUnicast() {
		from.PathBits = uint8(int(p.dlid) % p.to.end().info.LMC.Count())
	}
	if p.global.GID != (mad.GID{}) {
		from.Global = p.global
		from.Global.GID, from.Global.GIDIndex = mad.NewGID(p.from.info.GIDPrefix, p.from.guidAt(int(p.global.GIDIndex))), 0
	}
	return from
}

// Listen fails if any attachment of the port already listens to one of the methods.
func (a *Attachment) Listen(s umad.Service) (io.Closer, error) {
	s.Version, s.Methods = cmp.Or(s.Version, s.Class.Version()), slices.Clone(s.Methods)
	a.fabric.mu.Lock()
	defer a.fabric.mu.Unlock()
	if a.closed {
		return nil, umad.ErrClosed
	}
	for _, other := range a.port.attachments {
		for _, method := range s.Methods {
			if other.listens(s.Class, s.Version, method) {
				return nil, fmt.Errorf("another program answers %v %v on this port", s.Class, method)
			}
		}
	}
	a.services = append(a.services, &s)
	return a.undo(func() {
		a.services = slices.DeleteFunc(a.services, func(other *umad.Service) bool { return other == &s })
	}), nil
}

// ClaimSM sets the port's IsSM bit, which raises trap 144.
func (a *Attachment) ClaimSM() (io.Closer, error) {
	a.fabric.mu.Lock()
	defer a.fabric.mu.Unlock()
	switch {
	case a.closed:
		return nil, umad.ErrClosed
	case a.port.info.CapabilityMask.Has(mad.CapIsSM):
		return nil, errors.New("another subnet manager runs on this port")
	}
	claim := new(struct{ io.Closer })
	claim.Closer = a.undo(func() {
		if a.claim == claim {
			a.unclaim()
		}
	})
	a.claim = claim
	a.fabric.setCapabilities(a.port, a.port.info.CapabilityMask|mad.CapIsSM)
	return claim, nil
}

func (a *Attachment) unclaim() {
	a.claim = nil
	a.fabric.setCapabilities(a.port, a.port.info.CapabilityMask&^mad.CapIsSM)
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}

// undo returns a Closer that runs do under the fabric's lock.
func (a *Attachment) undo(do func()) io.Closer {
	return closer(func() {
		a.fabric.mu.Lock()
		defer a.fabric.mu.Unlock()
		do()
	})
}

// Close releases the port, its services and its claim.
func (a *Attachment) Close() error { return a.undo(a.detach).Close() }

func (a *Attachment) detach() {
	a.closed, a.queue, a.next = true, nil, 0
	a.port.attachments = slices.DeleteFunc(a.port.attachments, func(other *Attachment) bool { return other == a })
	if a.claim != nil {
		a.unclaim()
	}
	a.arrived.Broadcast()
	a.fabric.released.Broadcast()
}

// Crash does what the kernel does when the program is killed: it closes the port under it.
func (a *Attachment) Crash() { _ = a.Close() }

// Pause freezes the program's traffic, as SIGSTOP does. Send and Receive block, packets queue up, and IsSM stays set.
func (a *Attachment) Pause() { a.setPaused(true) }

// Resume ends a pause.
func (a *Attachment) Resume() { a.setPaused(false) }

func (a *Attachment) setPaused(paused bool) {
	a.fabric.mu.Lock()
	defer a.fabric.mu.Unlock()
	a.paused = paused
	a.arrived.Broadcast()
	a.fabric.released.Broadcast()
}
