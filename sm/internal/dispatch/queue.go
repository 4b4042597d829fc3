package dispatch

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Queue is one source's share of a [Dispatcher].
type Queue struct {
	dispatcher *Dispatcher
	source     Source
	id         uint8
	// lock is the same for queues whose jobs must not overlap at one port.
	lock uint8
	// load counts the wishes and the jobs in flight, apart from those that are hopeless for now.
	load [Classes]int
}

// Wake has the source asked for a job at a port.
func (q *Queue) Wake(port *topology.Port, class Class) {
	q.dispatcher.wake(q.dispatcher.agentOf(port), wish{queue: q.id, port: port.Number, class: class})
}

// WakeBeyond is Wake for a job that goes out by exit, to whatever is at the far end of the cable.
// It counts against the device of expected, if that is not nil.
func (q *Queue) WakeBeyond(exit, expected *topology.Port, class Class) {
	q.dispatcher.wake(q.dispatcher.agentBeyond(exit, expected), wish{queue: q.id, port: exit.Number, class: class})
}

// Idle reports whether the queue has no work in a class or a more urgent one.
// Work does not count while its node is silent, or while it pauses after a failure.
func (q *Queue) Idle(class Class) bool {
	return !slices.ContainsFunc(q.load[:class+1], func(n int) bool { return n > 0 })
}

// wish says that a source may have a job at a port.
type wish struct {
	queue uint8
	port  mad.PortNumber
	class Class
	// background marks a retry past all patience. Nobody waits for it, and it goes with the audits.
	background bool
}

func (w wish) priority() Class {
	if w.background {
		return Audit
	}
	return w.class
}

// agent is the addressee of SMPs: an end port, or the unknown end of a cable.
type agent struct {
	// port is the end port or, if beyond is set, the port at the near end of the cable.
	port     *topology.Port
	beyond   bool
	expected *topology.Port
	device   *device

	wishes   []wish
	listed   [Classes]bool // it is in the dispatcher's line for that priority
	blocked  bool          // it is in its device's list
	run      uint8         // how many jobs it has had since it was last first in a line
	failures int
	silence  *silence

	// keys holds the M_Keys that the end port may have, as of a value of keyPicker.serial.
	keys   []mad.Key
	keysAt uint32
}

func (a *agent) path() mad.Path {
	if a.beyond {
		return a.port.EndPort().Path.Then(a.port.Number)
	}
	return a.port.Path
}

// end returns the end port that should answer, or nil if that is unknown.
func (a *agent) end() *topology.Port {
	switch {
	case !a.beyond:
		return a.port
	case a.expected != nil:
		return a.expected.EndPort()
	}
	return nil
}

func (a *agent) portOf(w wish) *topology.Port { return &a.port.Node.Ports[w.port] }

// device is a node's management processor, which its ports share.
type device struct {
	flights []*flight
	blocked []*agent // these wait for a flight to end
}

func (d *device) isFull(limit int) bool {
	return len(d.flights) >= limit || slices.ContainsFunc(d.flights, func(f *flight) bool { return f.job.Alone || f.job.Slow })
}

func (d *device) block(a *agent) {
	if !a.blocked {
		a.blocked, d.blocked = true, append(d.blocked, a)
	}
}

// line is a first-in, first-out list.
type line[T any] struct {
	items []T
	head  int
}

func (l *line[T]) empty() bool { return l.head == len(l.items) }

func (l *line[T]) push(item T) {
	if l.head > len(l.items)/2 {
		kept := copy(l.items, l.items[l.head:])
		clear(l.items[kept:])
		l.items, l.head = l.items[:kept], 0
	}
	l.items = append(l.items, item)
}

func (l *line[T]) pop() T {
	l.head++
	return l.items[l.head-1]
}
