package testfabric

import (
	"container/heap"
	"encoding/binary"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/umad"
)

// Where things lie in a MAD.
const (
	statusOffset     = 4
	idOffset         = 8
	mKeyOffset       = 24
	rmppFlags        = 26
	vendorDataOffset = 32
	saDataOffset     = 56
	dataOffset       = 64
	smpDataSize      = 64
)

// flight is a packet on its way.
type flight struct {
	data   []byte
	header mad.Header
	envelope
}

type envelope struct {
	from *port // the end port that sent it
	to   *port // the port by which it entered the last node
	// requester waits for an answer to this packet, or to the request that it answers.
	requester *Attachment

	slid, dlid mad.LID
	sl         mad.SL
	pkey       mad.PKey
	pkeyIndex  uint16 // at the receiver
	global     umad.GlobalRoute
	lost       bool

	due      time.Time
	sequence uint64
	buffered bool // counts towards from.smpsOnWire

	queued  bool      // waits for the processor of its destination
	boots   uint32    // of that processor, when the wait began
	expires time.Time // when the requester's kernel stops waiting for the answer; zero if never
}

func (p *flight) isSMP() bool { return p.header.Class.QP() == mad.QP0 }

func (f *Fabric) newFlight(data []byte) *flight {
	var p *flight
	if last := len(f.spare) - 1; last >= 0 {
		p, f.spare = f.spare[last], f.spare[:last]
	} else {
		p = &flight{data: make([]byte, 0, mad.Size)}
	}
	p.data, p.envelope = append(p.data[:0], data...), envelope{}
	_ = p.header.Decode(data) // Senders check the length.
	return p
}

func (f *Fabric) recycle(p *flight) {
	if cap(p.data) <= mad.Size {
		f.spare = append(f.spare, p)
	}
}

// drop ends a flight that will bring no answer.
func (f *Fabric) drop(p *flight) {
	if !f.options.Bounce || p.requester == nil {
		f.recycle(p)
		return
	}
	if p.header.Method == mad.MethodGetResp {
		p.header.Method, p.header.Status = mad.MethodGet, 0
		p.header.Append(p.data[:0])
	} else {
		p.slid = p.dlid
	}
	p.lost = true
	p.requester.enqueue(p)
}

// launch routes a packet, subjects it to the faults, and has it arrive now or later.
func (f *Fabric) launch(p *flight) {
	if p.from.node.silent || p.from.node.off || f.closed || !f.route(p) || f.filter != nil && f.filter(p.packet()) {
		f.drop(p)
		return
	}
	if p.to == p.from { // It never reaches the wire.
		f.arrive(p)
		return
	}
	if f.happens(f.faults.Loss) {
		f.drop(p)
		return
	}
	if f.happens(f.faults.Duplication) {
		twin := f.newFlight(p.data)
		twin.envelope = p.envelope
		f.travel(twin)
	}
	f.travel(p)
}

func (f *Fabric) happens(probability float64) bool {
	return probability > 0 && f.random.Float64() < probability
}

func (f *Fabric) route(p *flight) bool {
	if p.header.Class == mad.ClassSMPDirected {
		return f.routeDirected(p)
	}
	carried := packetFields{management: p.isSMP(), sl: p.sl, pkey: p.pkey}
	if !carried.management {
		carried.transport = mad.TransportUD
	}
	var err error
	p.to, err = forward(p.from, p.dlid, carried, nil)
	if err != nil || carried.management {
		return err == nil
	}
	index, ok := p.to.end().accepts(p.pkey)
	if !ok {
		saturatingIncrement(&p.to.end().info.PKeyViolations)
	}
	p.pkeyIndex = uint16(index)
	return ok
}

func saturatingIncrement(n *uint16) { *n = max(*n, *n+1) }

func (f *Fabric) travel(p *flight) {
	delay := f.faults.Latency
	if f.faults.Jitter > 0 {
		delay += time.Duration(f.random.Int64N(int64(f.faults.Jitter)))
	}
	if delay <= 0 {
		f.arrive(p)
		return
	}
	p.buffered = p.isSMP() && !p.header.Method.IsResponse()
	if p.buffered {
		if p.from.smpsOnWire >= f.faults.vl15Buffers() {
			f.overruns++
			p.to.count(counters.VL15Dropped, 1)
			f.drop(p)
			return
		}
		p.from.smpsOnWire++
	}
	now := time.Now()
	f.delay(p, now, now.Add(delay))
}

// delay has land take up a flight when it is due.
func (f *Fabric) delay(p *flight, now, due time.Time) {
	f.sequence++
	p.due, p.sequence = due, f.sequence
	heap.Push(&f.delayed, p)
	if f.timer == nil {
		f.timer = time.AfterFunc(due.Sub(now), f.land)
	} else if f.delayed[0] == p {
		f.timer.Reset(due.Sub(now))
	}
}

// land completes the flights that are due.
func (f *Fabric) land() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.awaitHook(); len(f.delayed) > 0; f.awaitHook() {
		if wait := time.Until(f.delayed[0].due); wait > 0 {
			f.timer.Reset(wait)
			return
		}
		p := heap.Pop(&f.delayed).(*flight)
		if p.buffered {
			p.from.smpsOnWire--
			p.buffered = false
		}
		if p.queued {
			f.serve(p)
		} else {
			f.arrive(p)
		}
		f.runHook()
	}
}

// arrive hands a packet to the node's agent or to the program that waits for it.
func (f *Fabric) arrive(p *flight) {
	end := p.to.end()
	switch {
	case end.node.silent || end.node.off || p.header.BaseVersion != mad.BaseVersion:
		f.drop(p)
	case end.kernel != nil:
		end.kernel.deliver(p)
	case p.isLate():
		f.recycle(p)
	case !f.admit(p):
		f.handle(p)
	}
}

// handle shows a packet to the node's agents, and then to its programs.
func (f *Fabric) handle(p *flight) {
	switch f.process(p) {
	case Answered:
		f.turnAround(p)
	case Consumed:
		f.drop(p)
	case Passed:
		f.pass(p, p.to.end())
	}
}

// pass does with a packet that the agent did not want what Linux does.
func (f *Fabric) pass(p *flight, end *port) {
	for _, a := range end.attachments {
		if a.wants(&p.header) {
			a.enqueue(p)
			return
		}
	}
	isLocal := p.header.Class == mad.ClassSMPDirected && p.data[hopCountOffset] == 0
	if isLocal || p.header.Method != mad.MethodGet && p.header.Method != mad.MethodSet {
		f.drop(p)
		return
	}
	p.respond(mad.StatusUnsupportedAttribute)
	f.turnAround(p)
}

// respond makes a request's header that of its response.
func (p *flight) respond(status mad.Status) {
	p.header = p.header.Reply(status)
	p.data[3] = byte(p.header.Method)
	binary.BigEndian.PutUint16(p.data[statusOffset:], uint16(p.header.Status))
}

func (f *Fabric) turnAround(p *flight) {
	p.from, p.slid, p.dlid = p.to.end(), p.dlid, p.slid
	if !p.isSMP() {
		p.pkey = p.from.pkey(int(p.pkeyIndex))
	}
	f.launch(p)
}

type flightHeap []*flight

func (h flightHeap) Len() int      { return len(h) }
func (h flightHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *flightHeap) Push(p any)   { *h = append(*h, p.(*flight)) }

func (h flightHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].sequence < h[j].sequence
}

func (h *flightHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	*h = (*h)[:last]
	return p
}
