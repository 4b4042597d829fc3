package simserver

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// The protocol does not tell what a program listens to, and the C shim crashes on a class that
// it does not expect. So a program gets a manager's requests once it claims that role,
// and reports once it subscribes.
var (
	smpMethods      = []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodTrap}
	managerServices = []umad.Service{
		{Class: mad.ClassSMP, Methods: smpMethods},
		{Class: mad.ClassSMPDirected, Methods: smpMethods},
		{Class: mad.ClassSA, Methods: []mad.Method{
			mad.MethodGet, mad.MethodSet, mad.MethodGetTable, mad.MethodGetTraceTable, mad.MethodGetMulti, mad.MethodDelete,
		}},
	}
	reportService = umad.Service{Class: mad.ClassSA, Methods: []mad.Method{mad.MethodReport}}
)

// client is one program, and plays the part of its kernel.
type client struct {
	slot       uint32
	socket     *net.UnixConn
	inbox      *net.UnixAddr
	port       *topology.Port
	attachment *testfabric.Attachment
	role       []io.Closer // the claim and the services of a manager; guarded by the server's lock

	mu      sync.Mutex
	pending map[transaction]request
}

// transaction identifies a request by the part of its ID that is the program's own.
type transaction struct {
	id    uint32
	class mad.Class
}

func transactionOf(h *mad.Header) transaction { return transaction{uint32(h.TransactionID), h.Class} }

type request struct {
	sent  time.Time
	frame [simwire.FrameSize]byte
}

func newClient(slot uint32, socket *net.UnixConn, inbox *net.UnixAddr, port *topology.Port, attachment *testfabric.Attachment) *client {
	return &client{slot: slot, socket: socket, inbox: inbox, port: port, attachment: attachment, pending: map[transaction]request{}}
}

func (c *client) close() {
	_ = c.attachment.Close()
	_ = c.socket.Close()
}

// alive reports whether the program still has its socket. Datagram sockets have no end of file.
func (c *client) alive() bool {
	probe, err := net.DialUnix(network, nil, c.inbox)
	if err == nil {
		_ = probe.Close()
	}
	return !errors.Is(err, syscall.ECONNREFUSED)
}

// setIsSM claims or gives up the manager's role, and reports whether that worked.
func (c *client) setIsSM(isSM bool) bool {
	if !isSM {
		for _, part := range c.role {
			_ = part.Close()
		}
		c.role = nil
	}
	if !isSM || c.role != nil {
		return true
	}
	hold := func(part io.Closer, err error) bool {
		if err == nil {
			c.role = append(c.role, part)
		}
		return err == nil
	}
	granted := true
	for _, service := range managerServices {
		granted = granted && hold(c.attachment.Listen(service))
	}
	granted = granted && hold(c.attachment.ClaimSM())
	if !granted {
		c.setIsSM(false)
	}
	return granted
}

func (c *client) relayToFabric() {
	defer c.close()
	buffer := make([]byte, simwire.FrameSize+1)
	for {
		n, err := c.socket.Read(buffer)
		if err != nil {
			return
		}
		var frame simwire.Frame
		var header mad.Header
		if !frame.Decode(buffer[:n]) || header.Decode(frame.MAD) != nil {
			continue
		}
		c.prepare(&header, frame.MAD, buffer)
		packet := umad.Packet{Addr: umad.Address{LID: frame.DLID, QP: frame.DQP}, Data: frame.MAD}
		if frame.DQP != mad.QP0 {
			info, _ := c.attachment.Info() // This fails only if Send does.
			packet.Addr.PKeyIndex = info.DefaultPKeyIndex
		}
		_ = c.attachment.Send(&packet) // A request that is refused times out.
	}
}

// prepare does the bookkeeping for a MAD that is about to be sent.
func (c *client) prepare(header *mad.Header, data, frame []byte) {
	const agentOffset = 10 // of the 16 bits of a transaction ID in which the shim names its agent
	switch {
	case header.Method == mad.MethodTrapRepress:
		clear(data[agentOffset:][:2]) // The shim takes it for a request.
		return
	case header.Method.IsResponse(), header.Method == mad.MethodSend:
		return
	case header.Class == mad.ClassSA && header.Method == mad.MethodSet && header.AttributeID == mad.AttrInformInfo:
		_, _ = c.attachment.Listen(reportService) // As on Linux, the first program to ask gets them.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[transactionOf(header)] = request{time.Now(), [simwire.FrameSize]byte(frame)}
}

func (c *client) relayToProgram() {
	defer c.close()
	var packet umad.Packet
	var buffer [simwire.FrameSize]byte
	for c.attachment.Receive(&packet) == nil {
		var header mad.Header
		_ = header.Decode(packet.Data) // The fabric carries nothing shorter.
		frame := simwire.Frame{SLID: packet.Addr.LID, SQP: packet.Addr.QP, DQP: packet.Addr.QP, Lost: packet.Lost, MAD: packet.Data}
		if packet.Lost || frame.SLID == mad.PermissiveLID {
			frame.DLID = frame.SLID
		}
		if packet.Lost || header.Method.IsResponse() {
			c.mu.Lock()
			delete(c.pending, transactionOf(&header))
			c.mu.Unlock()
		}
		frame.Put(&buffer)
		if _, err := c.socket.Write(buffer[:]); err != nil {
			return
		}
	}
}

// takeOverdue removes and returns the requests that were sent before a time.
func (c *client) takeOverdue(before time.Time) []request {
	c.mu.Lock()
	defer c.mu.Unlock()
	var overdue []request
	for key, r := range c.pending {
		if r.sent.Before(before) {
			overdue = append(overdue, r)
			delete(c.pending, key)
		}
	}
	return overdue
}

// bounce returns requests to the program as lost. It waits while the program does not read.
func (c *client) bounce(requests []request) {
	var buffer [simwire.FrameSize]byte
	for i := range requests {
		var frame simwire.Frame
		frame.Decode(requests[i].frame[:])
		frame.Lost = true
		frame.Put(&buffer)
		if _, err := c.socket.Write(buffer[:]); err != nil {
			return
		}
	}
}
