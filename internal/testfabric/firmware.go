package testfabric

import (
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Request is a Get or a Set that has reached a device.
type Request struct {
	// Node is the device, and From is the end port that sent the request.
	Node *topology.Node
	From *topology.Port
	mad.Header
	// Payload holds the attribute. It is valid only during the call.
	Payload []byte
}

// IsSet reports whether the request is a Set.
func (r Request) IsSet() bool { return r.Method == mad.MethodSet }

// IsSMP reports whether the request is an SMP. Attribute IDs have other meanings in other classes.
func (r Request) IsSMP() bool { return r.Class.QP() == mad.QP0 }

// Firmware gives devices their quirks. Each function may be nil. They are called one
// at a time, under the fabric's lock, so they must not call the fabric.
type Firmware struct {
	// Sees is told of each request that finds room in its device's queue.
	Sees func(Request)
	// Takes returns how long the device needs for a request, if that is longer than [Timing.Service].
	Takes func(Request) time.Duration
	// Refuses returns the status with which the device refuses a request, or 0.
	// A refused Set changes nothing, and is no [Violation].
	Refuses func(Request) mad.Status
	// Answers may rewrite the attribute in the answer to a request that was not refused. If it returns
	// true the answer is a success, so it can also play an attribute that the simulation lacks.
	Answers func(r Request, answer []byte) bool
}

// SetFirmware replaces the quirks of all devices.
func (f *Fabric) SetFirmware(firmware Firmware) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.firmware = firmware
}

func (p *flight) request() Request {
	return Request{Node: p.to.node.source, From: p.from.source(), Header: p.header, Payload: p.payload()}
}

// payload returns the part of a request to an agent that holds the attribute.
func (p *flight) payload() []byte {
	switch {
	case p.isSMP():
		return p.data[dataOffset:][:smpDataSize]
	case p.header.Class == mad.ClassMellanox:
		return p.data[vendorDataOffset:]
	default:
		return p.data[dataOffset:]
	}
}

// answer has an agent deal with a request, subject to the firmware's quirks.
func (r *request) answer() mad.Status {
	firmware := &r.fabric.firmware
	if firmware.Refuses != nil {
		if status := firmware.Refuses(r.request()); status != mad.StatusOK {
			r.set = false
			_ = r.execute() // The answer holds the attribute as it is.
			return status
		}
	}
	if firmware.Answers == nil {
		return r.execute()
	}
	asked := r.request()
	asked.Payload = append(r.fabric.asked[:0], asked.Payload...)
	status := r.execute()
	if firmware.Answers(asked, r.payload) {
		return mad.StatusOK
	}
	return status
}
