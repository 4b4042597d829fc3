package fabrictest

import (
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Timing is how slow the devices are. With the zero value they answer at once, which hides
// what a program loses by asking one device at a time, or by asking one device too much.
// Inside [testing/synctest.Test], the waits are exact and take no real time.
type Timing struct {
	// Service is how long a device takes for each Get or Set. It serves one at a time.
	Service time.Duration
	// Queue is how many SMPs a device holds, counting the one that it serves. It drops further
	// ones. Its other agents have a second queue of this size. 0 is no limit.
	Queue int
	// Hop is what each hop of a directed route adds to a round trip.
	Hop time.Duration
}

// SlowDevices returns a model of real devices: 200 µs for each request, a queue of 4,
// and 10 µs for each hop. The figures are assumed, not measured.
func SlowDevices() Timing { return Timing(testfabric.SlowDevices()) }

// Dropped returns how many requests found a device's queue full.
func (f *Fabric) Dropped() int { return f.sim.Dropped() }

// Request is a Get or a Set that has reached a device.
type Request struct {
	// Node is the device, and From is the end port that sent the request.
	Node *topology.Node
	From *topology.Port
	mad.Header
	// Payload holds the attribute. It is valid only during the call.
	Payload []byte
}

// Firmware gives devices their quirks. Each function may be nil. They are
// called one at a time, and must not call the methods of the [Fabric].
type Firmware struct {
	// Takes returns how long the device needs for a request, if that is longer than [Timing.Service].
	Takes func(Request) time.Duration
	// Refuses returns the status with which the device refuses a request, or 0. A refused Set changes nothing.
	Refuses func(Request) mad.Status
	// Answers may rewrite the attribute in the answer to a request that was not refused. If it returns
	// true the answer is a success, so it can also play an attribute that the simulation lacks.
	Answers func(r Request, answer []byte) bool
}

// SetFirmware replaces the quirks of all devices.
func (f *Fabric) SetFirmware(firmware Firmware) {
	var own testfabric.Firmware
	if firmware.Takes != nil {
		own.Takes = func(r testfabric.Request) time.Duration { return firmware.Takes(Request(r)) }
	}
	if firmware.Refuses != nil {
		own.Refuses = func(r testfabric.Request) mad.Status { return firmware.Refuses(Request(r)) }
	}
	if firmware.Answers != nil {
		own.Answers = func(r testfabric.Request, answer []byte) bool { return firmware.Answers(Request(r), answer) }
	}
	f.sim.SetFirmware(own)
}
