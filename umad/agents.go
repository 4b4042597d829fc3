package umad

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/ibkit/ibkit/internal/umadabi"
	"github.com/ibkit/ibkit/mad"
)

const responseBit mad.Method = 0x80

const (
	rmppFlagsOffset = 26
	rmppActive      = 1
	ouiOffset       = 37
)

const deviceManagement, deviceAdministration, bootInformation mad.Class = 0x06, 0x10, 0x12

// clientKey names a kernel agent that sends requests.
type clientKey struct {
	class mad.Class
	oui   uint32
}

func clientFor(header *mad.Header, data []byte) clientKey {
	switch class := header.Class; {
	case class == mad.ClassSA && header.Method == mad.MethodReport:
		// Recent kernels let an agent of the SA class wait for 16 answers, and queue the rest with no time limit.
		// That suits queries, but a few silent subscribers would hold up all reports. A response finds its agent by ID.
		return clientKey{class: deviceManagement}
	case hasOUI(class) && len(data) >= ouiOffset+3:
		return clientKey{class: class, oui: uint32(data[ouiOffset])<<16 | uint32(data[ouiOffset+1])<<8 | uint32(data[ouiOffset+2])}
	default:
		return clientKey{class: class}
	}
}

func hasOUI(class mad.Class) bool { return class >= 0x30 && class <= 0x4f }

func hasRMPP(class mad.Class) bool {
	return class == mad.ClassSA || class == deviceManagement || class == deviceAdministration || class == bootInformation || hasOUI(class)
}

// isSegmented reports whether the kernel sends data as an RMPP message.
func isSegmented(class mad.Class, data []byte) bool {
	return hasRMPP(class) && len(data) > rmppFlagsOffset && data[rmppFlagsOffset]&rmppActive != 0
}

// agentFor returns the agent that sends a MAD, which it registers on first use.
func (d *device) agentFor(header *mad.Header, data []byte) (uint32, error) {
	// The ACKs of a segmented response arrive as requests, at the agent that listens to its method.
	if header.Method&responseBit != 0 {
		if agent, ok := d.listeners[handlerKey{header.Class, header.ClassVersion, header.Method &^ responseBit}]; ok {
			return agent, nil
		}
	}
	key := clientFor(header, data)
	if agent, ok := d.clients[key]; ok {
		return agent, nil
	}
	agent, err := d.register(Service{Class: key.class, Version: key.class.Version(), OUI: key.oui})
	if err == nil {
		d.clients[key] = agent
	}
	return agent, err
}

func (d *device) Listen(s Service) (io.Closer, error) {
	s.Version = cmp.Or(s.Version, s.Class.Version())
	d.mu.Lock()
	defer d.mu.Unlock()
	agent, err := d.register(s)
	if err != nil {
		return nil, err
	}
	keys := s.keys()
	for _, key := range keys {
		d.listeners[key] = agent
	}
	return onClose(func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, key := range keys {
			delete(d.listeners, key)
		}
		if d.closed {
			return nil
		}
		return d.file.unregister(agent)
	}), nil
}

func (d *device) register(s Service) (agent uint32, err error) {
	r := umadabi.Registration{QPN: uint32(s.Class.QP()), Class: uint8(s.Class), ClassVersion: s.Version, OUI: s.OUI}
	if hasRMPP(s.Class) {
		r.RMPPVersion = 1
	}
	for _, method := range s.Methods {
		if method&responseBit != 0 {
			return 0, fmt.Errorf("%v is a response, and only requests can be listened to", method)
		}
		r.AddMethod(uint8(method))
	}
	switch err := d.file.register(&r); {
	case err == nil:
		return r.Agent, nil
	case errors.Is(err, os.ErrClosed), errors.Is(err, syscall.EPIPE):
		return 0, d.errGone(err)
	case errors.Is(err, syscall.EPROTONOSUPPORT) && s.Class.QP() == mad.QP0:
		return 0, d.errNoSMI(err)
	case errors.Is(err, syscall.EINVAL) && len(s.Methods) > 0:
		return 0, fmt.Errorf("%v: listening to %v %v: %w: another program, such as a subnet manager, probably answers them on this port",
			d.port, s.Class, s.Methods, err)
	default:
		return 0, fmt.Errorf("%v: registering for %v: %w", d.port, s.Class, err)
	}
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// onClose returns a Closer that calls release the first time.
func onClose(release func() error) io.Closer { return closerFunc(sync.OnceValue(release)) }
