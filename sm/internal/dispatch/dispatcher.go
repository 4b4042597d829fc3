package dispatch

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// auditTurn is how often the least urgent work goes first, so that nothing starves it.
	auditTurn = 16
	// rateSlack is how far a limited rate may run ahead. It saves a timer for each SMP.
	rateSlack = 10 * time.Millisecond
	// waryFor is for how long after an overdue answer a part of the window is kept for repairs.
	waryFor = time.Second
	// Answers that are not urgent wait until this share of those on the wire has come, or one of the others is overdue.
	gatherShare = 4
	// longestRun is how many jobs in a row a device gets before it waits for its turn again. Keeping
	// to few devices at a time keeps their records in the processor's cache.
	longestRun = 32
)

// Dispatcher decides whose turn it is. It has no goroutine: the loop calls Collect and Send.
type Dispatcher struct {
	loop   *loop.Loop
	hooks  Hooks
	limits Limits
	meters *status.Meters
	wire   *wire
	queues []*Queue

	keys keyPicker

	registry *perport.Registry
	agents   *perport.Table[agent]
	beyond   map[*topology.Port]*agent

	// By priority: the agents that have wishes, those of them that
	// are in a run of jobs, and the flights that are due for another attempt.
	lines   [Classes]line[*agent]
	runs    [Classes]line[*agent]
	resends [Classes]line[*flight]
	onWire  [Classes]int
	flights []*flight
	spares  spares
	checkAt time.Time // no flight has a deadline before this

	sent      uint64
	paceAt    time.Time
	waryUntil time.Time

	failures map[jobKey]*failure
	silent   map[*agent]bool
}

// New returns a dispatcher for the Fabric of registry. Call SetLimits before anything is sent.
func New(conn *umad.Conn, l *loop.Loop, registry *perport.Registry, meters *status.Meters, hooks Hooks) *Dispatcher {
	d := &Dispatcher{
		loop: l, hooks: hooks, meters: meters, wire: &wire{conn: conn, wake: l.Wake},
		registry: registry, agents: perport.Ends[agent](registry), beyond: map[*topology.Port]*agent{},
		failures: map[jobKey]*failure{}, silent: map[*agent]bool{},
	}
	d.keys = keyPicker{limits: &d.limits, agentOf: d.agentOf}
	d.NewQueue(pinger{}, nil)
	return d
}

// SetLimits applies to the SMPs from now on.
func (d *Dispatcher) SetLimits(limits Limits) {
	d.limits = limits
	d.keys.serial++
}

// LimitsDevices reports whether one device may not have the whole window.
func (d *Dispatcher) LimitsDevices() bool { return d.limits.DeviceWindow < d.limits.Window }

// NewQueue adds a source. If exclusive is not nil, the jobs of the two never overlap at one port.
func (d *Dispatcher) NewQueue(source Source, exclusive *Queue) *Queue {
	id := uint8(len(d.queues))
	q := &Queue{dispatcher: d, source: source, id: id, lock: id}
	if exclusive != nil {
		q.lock = exclusive.lock
	}
	d.queues = append(d.queues, q)
	return q
}

// Idle reports whether all queues are idle. See [Queue.Idle].
func (d *Dispatcher) Idle(class Class) bool {
	return !slices.ContainsFunc(d.queues, func(q *Queue) bool { return !q.Idle(class) })
}

func (d *Dispatcher) agentOf(port *topology.Port) *agent {
	a := d.agents.Of(port)
	if a.port != nil {
		return a
	}
	a.port, a.device = port.EndPort(), new(device)
	// The ports of an adapter share the device of its first.
	if first := &port.Node.Ports[min(1, port.Number)]; !port.Node.IsSwitch() && first != port {
		a.device = d.agentOf(first).device
	}
	return a
}

func (d *Dispatcher) agentBeyond(exit, expected *topology.Port) *agent {
	a := d.beyond[exit]
	if a == nil {
		a = &agent{port: exit, beyond: true, expected: expected}
		if expected != nil {
			a.device = d.agentOf(expected).device
		} else {
			a.device = new(device)
		}
		d.beyond[exit] = a
	}
	return a
}

func (d *Dispatcher) wake(a *agent, w wish) {
	if f := d.failureOf(a, w); f != nil {
		if f.pausing {
			f.woken[w.class] = true
			return
		}
		w.background = f.count >= Patience
	}
	if !slices.Contains(a.wishes, w) {
		a.wishes = append(a.wishes, w)
		d.count(a, w, 1)
		d.list(a, w.priority())
	}
}

func (d *Dispatcher) count(a *agent, w wish, delta int) {
	if !w.background && a.silence == nil {
		d.queues[w.queue].load[w.class] += delta
	}
}

func (d *Dispatcher) list(a *agent, priority Class) {
	if !a.listed[priority] {
		a.listed[priority] = true
		d.lines[priority].push(a)
	}
}

func (d *Dispatcher) listAll(a *agent) {
	for _, w := range a.wishes {
		d.list(a, w.priority())
	}
}

// Send fills the window, and reports whether it asked any source for a job.
func (d *Dispatcher) Send() (asked bool) {
	for {
		priority, due := d.choose()
		if !due || !d.mayGo() {
			break
		}
		switch {
		case !d.resends[priority].empty():
			if f := d.resends[priority].pop(); f.state == toResend {
				d.attempt(f)
			}
		case !d.runs[priority].empty():
			asked = d.serve(d.runs[priority].pop(), priority) || asked
		default:
			a := d.lines[priority].pop()
			a.listed[priority], a.run = false, 0
			asked = d.serve(a, priority) || asked
		}
	}
	d.wire.gather((d.onWire[BringUp] + d.onWire[Audit]) / gatherShare)
	d.wire.flush()
	if len(d.flights) > 0 {
		d.loop.WakeAt(d.checkAt)
	}
	return asked
}

// choose returns the priority that goes next. Audits take at most half of the window. While answers
// are overdue, the other classes leave a quarter too, so that SMPs to dead nodes cannot crowd a repair out.
func (d *Dispatcher) choose() (chosen Class, due bool) {
	window, total := d.limits.Window, 0
	for _, n := range d.onWire {
		total += n
	}
	if total >= window {
		return 0, false
	}
	lastFirst := d.sent%auditTurn == auditTurn-1
	for priority := range Classes {
		switch {
		case d.lines[priority].empty() && d.runs[priority].empty() && d.resends[priority].empty():
		case priority == Audit && d.onWire[Audit] >= max(window/2, 1):
		case priority > Repair && total >= window-window/4 && d.loop.Now().Before(d.waryUntil):
		case lastFirst:
			chosen, due = priority, true
		default:
			return priority, true
		}
	}
	return chosen, due
}

func (d *Dispatcher) mayGo() bool {
	return (d.limits.Rate == 0 || d.loop.Reached(d.paceAt.Add(-rateSlack))) && d.hooks.MaySend()
}

// continueRun lets an agent whose job has ended go ahead of the line. Urgent work is always spread evenly.
func (d *Dispatcher) continueRun(a *agent, priority Class) {
	if priority >= BringUp && a.run < longestRun && len(a.wishes) > 0 && len(a.device.flights) == 0 {
		a.run++
		d.runs[priority].push(a)
	}
}

// serve gives an agent one turn, in which it may start one job. It reports whether it asked a source.
func (d *Dispatcher) serve(a *agent, priority Class) bool {
	if len(a.wishes) == 0 {
		return false
	}
	next := -1
	if !a.device.isFull(d.limits.DeviceWindow) {
		next = slices.IndexFunc(a.wishes, func(w wish) bool { return w.priority() == priority && d.isFree(a, w) })
	}
	if next < 0 {
		if len(a.device.flights) > 0 {
			a.device.block(a)
		}
		return false
	}
	w := a.wishes[next]
	a.wishes = slices.Delete(a.wishes, next, next+1)
	d.count(a, w, -1)
	if slices.ContainsFunc(a.wishes[next:], func(w wish) bool { return w.priority() == priority }) {
		d.list(a, priority)
	} else if next > 0 && len(a.device.flights) > 0 {
		a.device.block(a) // a wish that was passed over may be waiting for its port
	}
	if f := d.failureOf(a, w); f != nil && f.pausing {
		f.woken[w.class] = true
		return true
	}
	port := a.portOf(w)
	job, due := d.queues[w.queue].source.Next(port, w.class)
	if !due {
		d.noteNothingToDo(a, w)
		if len(a.wishes) > 0 {
			d.runs[priority].push(a) // it has not used its turn
		}
		return true
	}
	if d.hooks.Rewrite != nil {
		job = d.hooks.Rewrite(port, job)
	}
	if job.Set && job.Attribute != nil && !d.hooks.MaySet(job.Attribute.AttributeID()) {
		_ = job.Done(ErrStale)
		d.listAll(a)
		return true
	}
	d.launch(a, w, job)
	return true
}

// isFree reports whether nothing stands in the way of a wish. A silent node gets nothing but pings.
func (d *Dispatcher) isFree(a *agent, w wish) bool {
	if a.silence != nil && w.queue != pingQueue {
		return false
	}
	lock := d.queues[w.queue].lock
	return !slices.ContainsFunc(a.device.flights, func(f *flight) bool {
		return f.agent == a && f.wish.port == w.port && d.queues[f.wish.queue].lock == lock
	})
}

// Drop ends all work at an end port that is out of reach, and beyond it.
func (d *Dispatcher) Drop(end *topology.Port) {
	d.drop(d.agentOf(end))
	d.endSilence(d.agentOf(end))
	if !end.Node.IsSwitch() {
		d.DropBeyond(end)
		return
	}
	for i := range end.Node.Ports {
		d.DropBeyond(&end.Node.Ports[i])
	}
}

// DropBeyond ends the work at the far end of a port's cable.
func (d *Dispatcher) DropBeyond(exit *topology.Port) {
	if a := d.beyond[exit]; a != nil {
		d.drop(a)
		delete(d.beyond, exit)
	}
}

func (d *Dispatcher) drop(a *agent) {
	for _, f := range slices.Clone(a.device.flights) {
		if f.agent == a && f.state != ended {
			d.finish(f, ErrStale)
		}
	}
	for _, w := range a.wishes {
		d.count(a, w, -1)
	}
	a.wishes = nil
	d.forgetFailures(a)
}

// Reset ends all work, because the manager's role has changed or its knowledge is in doubt. Silent nodes stay so.
func (d *Dispatcher) Reset() {
	for len(d.flights) > 0 {
		d.finish(d.flights[0], ErrStale)
	}
	for exit := range d.beyond {
		d.DropBeyond(exit)
	}
	for end := range d.registry.Fabric.EndPorts() {
		d.drop(d.agentOf(end))
	}
	d.RetryAll()
}
