package testfabric

import (
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/counters"
)

// Timing is how slow the devices are. With the zero value they answer at once.
//
// With any other value, an answer that comes after its request's [umad.Packet.Timeout] is
// dropped, as Linux drops it.
type Timing struct {
	// Service is how long a device takes for each Get or Set. It serves one at a time.
	Service time.Duration
	// Queue is how many SMPs a device holds, counting the one that it serves. It drops further
	// ones. Its other agents have a second queue of this size. 0 is no limit.
	Queue int
	// Hop is what each hop of a directed route adds to a round trip, since the
	// processor of each switch on the way has to pass the SMP on.
	Hop time.Duration
}

// SlowDevices returns a model of real devices. The figures are assumed, not measured.
func SlowDevices() Timing {
	return Timing{Service: 200 * time.Microsecond, Queue: 4, Hop: 10 * time.Microsecond}
}

// processor is the one processor on which all the agents of a node run.
type processor struct {
	freeAt time.Time
	queued [2]int // by queue pair
	// boots tells the requests that wait now from those that were lost when the power went.
	boots uint32
}

// Dropped returns how many requests found a device's queue full.
func (f *Fabric) Dropped() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dropped
}

// admit has a request that has reached a node wait for its turn, and reports false if it need not wait.
func (f *Fabric) admit(p *flight) (taken bool) {
	timing, cpu := &f.options.Timing, &p.to.node.processor
	isRequest := p.header.Method == mad.MethodGet || p.header.Method == mad.MethodSet
	if !isRequest || !p.isSMP() && !p.isForAgent() {
		return false
	}
	queue := p.header.Class.QP()
	if timing.Queue > 0 && cpu.queued[queue] >= timing.Queue {
		f.dropped++
		p.to.count([...]counters.Counter{counters.VL15Dropped, counters.QP1Dropped}[queue], 1)
		f.drop(p)
		return true
	}
	if f.firmware.Sees != nil {
		f.firmware.Sees(p.request())
	}
	service := timing.Service
	if f.firmware.Takes != nil {
		service = max(service, f.firmware.Takes(p.request()))
	}
	// Both directions are charged on the way there, so that a request needs one timer and not three.
	var transit time.Duration
	if p.header.Class == mad.ClassSMPDirected {
		transit = timing.Hop * time.Duration(p.data[hopCountOffset])
	}
	if service+transit <= 0 && cpu.queued == [2]int{} {
		return false
	}
	now := time.Now()
	cpu.freeAt = now.Add(max(transit, cpu.freeAt.Sub(now)) + service)
	cpu.queued[queue]++
	p.queued, p.boots = true, cpu.boots
	f.delay(p, now, cpu.freeAt)
	return true
}

// serve ends the wait of a request that was admitted.
func (f *Fabric) serve(p *flight) {
	n := p.to.node
	p.queued = false
	if p.boots != n.processor.boots {
		f.drop(p)
		return
	}
	n.processor.queued[p.header.Class.QP()]--
	if n.silent {
		f.drop(p)
		return
	}
	f.handle(p)
}

// isLate reports whether p is an answer for which its sender's kernel no longer waits.
func (p *flight) isLate() bool {
	return !p.expires.IsZero() && p.header.Method.IsResponse() && !time.Now().Before(p.expires)
}
