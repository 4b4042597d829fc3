// Package simserver serves a [testfabric.Fabric] over ibsim's socket protocol, so that
// OpenSM, infiniband-diags and any program that takes --ibsim can run on it.
//
// It adds what ibsim lacks: any number of clients, a timeout for every request, event
// reports for subscribers, and the release of a port whose program was killed.
package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/topology"
)

const (
	network = "unixgram"
	// tick is how often dead clients and overdue requests are looked for.
	tick = 50 * time.Millisecond
)

// Options shape a Server.
type Options struct {
	// Socket is what clients have in IBSIM_SOCKNAME; "" means "sim".
	Socket string
	// Timeout is how long another program may take to answer a request before that comes
	// back as lost; 0 means a second. The protocol does not carry the sender's own.
	Timeout time.Duration
	// Device, KeepLIDs and Timing are those of [testfabric.Options].
	Device   func(*topology.Node, *testfabric.Device)
	KeepLIDs bool
	Timing   testfabric.Timing
}

// Server is a running simulation and its sockets.
type Server struct {
	// Fabric may be inspected and given faults at any time.
	Fabric *testfabric.Fabric

	design  *topology.Fabric
	options Options
	control *net.UnixConn
	closed  chan struct{}
	closing sync.Once
	workers sync.WaitGroup

	mu       sync.Mutex
	clients  map[uint32]*client
	nextSlot uint32
}

// Start powers up the devices of design, which must not change afterwards, and serves them until Close.
func Start(design *topology.Fabric, options Options) (*Server, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: ibsim's sockets exist only on Linux", errors.ErrUnsupported)
	}
	options.Socket, options.Timeout = cmp.Or(options.Socket, simwire.DefaultSocket), cmp.Or(options.Timeout, time.Second)
	control, err := net.ListenUnixgram(network, address(simwire.ServerControl(options.Socket)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another simulator serves the socket %q: stop it, or choose another $IBSIM_SOCKNAME", options.Socket)
	} else if err != nil {
		return nil, fmt.Errorf("serving the socket %q: %w", options.Socket, errors.Unwrap(err))
	}
	s := &Server{
		Fabric: testfabric.New(design, testfabric.Options{NoRMPP: true, Bounce: true, Device: options.Device, KeepLIDs: options.KeepLIDs, Timing: options.Timing}),
		design: design, options: options, control: control, closed: make(chan struct{}), clients: map[uint32]*client{},
	}
	s.workers.Go(s.serveControl)
	s.workers.Go(s.watch)
	return s, nil
}

func address(name string) *net.UnixAddr { return &net.UnixAddr{Name: name, Net: network} }

// Close drops every client and stops the fabric, which can still be inspected.
func (s *Server) Close() {
	s.closing.Do(func() {
		close(s.closed)
		_ = s.control.Close()
		s.Fabric.Close()
	})
	s.workers.Wait()
}

func (s *Server) serveControl() {
	buffer := make([]byte, simwire.ControlSize+1)
	for {
		n, sender, err := s.control.ReadFromUnix(buffer)
		if err != nil {
			return
		}
		var message simwire.Control
		if sender == nil || !message.Decode(buffer[:n]) {
			continue
		}
		if !s.answer(&message) {
			message.Op = simwire.Refused
		}
		// Package net drops the NUL that ends the name. A client that does not read must not hold up the rest.
		_ = s.control.SetWriteDeadline(time.Now().Add(s.options.Timeout))
		_, _ = s.control.WriteToUnix(message.Append(buffer[:0]), address(sender.Name+"\x00"))
	}
}

// answer turns a control request into its reply, and reports whether it was granted.
func (s *Server) answer(message *simwire.Control) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if message.Op == simwire.Connect {
		return s.connect(message)
	}
	c := s.clients[message.Slot]
	switch {
	case c == nil:
		return false
	case message.Op == simwire.Disconnect:
		s.disconnect(c)
		return true
	case message.Op == simwire.SetIsSM:
		s.dropDead()
		return c.setIsSM(message.Word() != 0)
	}
	return describe(s.Fabric, c.port, message)
}

func (s *Server) connect(message *simwire.Control) bool {
	s.dropDead()
	port, err := s.attachmentPoint(message.Name())
	if err != nil {
		return false
	}
	// Slots are not used again, so nothing that is meant for one client reaches its successor.
	slot, inbox := s.nextSlot, address(simwire.ClientData(s.options.Socket, message.Word()))
	socket, err := net.DialUnix(network, address(simwire.ServerData(s.options.Socket, slot)), inbox)
	if err != nil {
		return false
	}
	c := newClient(slot, socket, inbox, port, s.Fabric.Attach(port))
	s.nextSlot, s.clients[slot] = slot+1, c
	s.workers.Go(c.relayToFabric)
	s.workers.Go(c.relayToProgram)
	message.SetWord(slot)
	if message.Name() == "" {
		message.SetName(port.Node.Description)
	}
	return true
}

func (s *Server) disconnect(c *client) {
	delete(s.clients, c.slot)
	c.close()
}

func (s *Server) dropDead() {
	for _, c := range s.clients {
		if !c.alive() {
			s.disconnect(c)
		}
	}
}

func (s *Server) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-s.closed:
			return
		case now := <-ticker.C:
			s.mu.Lock()
			s.dropDead()
			for _, c := range s.clients {
				if overdue := c.takeOverdue(now.Add(-s.options.Timeout)); len(overdue) > 0 {
					s.workers.Go(func() { c.bounce(overdue) })
				}
			}
			s.mu.Unlock()
		}
	}
}
