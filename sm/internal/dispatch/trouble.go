package dispatch

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/topology"
)

const (
	// longestPause is the most time between two tries of a job that keeps failing.
	longestPause = time.Minute
	// longestPingPause is the same for finding out whether a node answers at all.
	longestPingPause = 10 * time.Second
	pingQueue        = 0
)

type jobKey struct {
	agent *agent
	queue uint8
	port  mad.PortNumber
}

// failure stands from a job's failure until its source has nothing more to do at the port.
type failure struct {
	err       error
	attribute mad.AttributeID
	count     int
	backoff   loop.Backoff
	pausing   bool
	woken     [Classes]bool // the classes to wake when the pause ends
}

// silence stands from a timeout until the node answers a ping.
type silence struct {
	err     error
	strikes int
	backoff loop.Backoff
	path    mad.Path // of the latest ping
}

// pinger is the source of the one SMP that a silent node gets.
type pinger struct{}

func (pinger) Next(end *topology.Port, _ Class) (Job, bool) {
	info := new(mad.NodeInfo)
	return Job{Attribute: info, Done: func(err error) error {
		if err == nil && info.NodeGUID != end.Node.GUID() {
			return fmt.Errorf("path %v now leads to node %v", end.Path, info.NodeGUID)
		}
		return err
	}}, true
}

func (d *Dispatcher) failureOf(a *agent, w wish) *failure {
	if a.failures == 0 {
		return nil
	}
	return d.failures[jobKey{a, w.queue, w.port}]
}

func (d *Dispatcher) noteFailure(failed *flight, err error) {
	a, w := failed.agent, failed.wish
	key := jobKey{a, w.queue, w.port}
	f := d.failures[key]
	if f == nil {
		f = new(failure)
		d.failures[key] = f
		a.failures++
	}
	f.err, f.pausing, f.woken[w.class] = err, true, true
	if failed.job.Attribute != nil {
		f.attribute = failed.job.Attribute.AttributeID()
	}
	f.count++
	limit, count := longestPause, f.count
	// A pause also holds back the reads that would show that a lease has run out.
	if a.beyond || errors.Is(err, ErrLocked) {
		limit = longestPingPause
	}
	d.loop.After(f.backoff.Next(limit), func() {
		if d.failures[key] == f && f.count == count {
			d.endPause(key, f)
		}
	})
	if f.count <= Patience {
		d.hooks.Troubled(a.portOf(w))
	}
}

func (d *Dispatcher) endPause(key jobKey, f *failure) {
	woken := f.woken
	f.pausing, f.woken = false, [Classes]bool{}
	for class := range Classes {
		if woken[class] {
			d.wake(key.agent, wish{queue: key.queue, port: key.port, class: class})
		}
	}
}

// noteNothingToDo ends a failure, once the source has been asked in every class that it was woken in.
func (d *Dispatcher) noteNothingToDo(a *agent, w wish) {
	if slices.ContainsFunc(a.wishes, func(other wish) bool { return other.queue == w.queue && other.port == w.port }) {
		return
	}
	if a.beyond && len(a.wishes) == 0 && d.beyond[a.port] == a {
		delete(d.beyond, a.port)
	}
	if d.failureOf(a, w) != nil {
		delete(d.failures, jobKey{a, w.queue, w.port})
		a.failures--
		d.hooks.Troubled(a.portOf(w))
	}
}

func (d *Dispatcher) forgetFailures(a *agent) {
	if a.failures == 0 {
		return
	}
	for _, q := range d.queues {
		for number := range a.port.Node.Ports {
			delete(d.failures, jobKey{a, q.id, mad.PortNumber(number)})
		}
	}
	a.failures = 0
}

func (d *Dispatcher) beginSilence(a *agent, err error) {
	for _, w := range a.wishes {
		d.count(a, w, -1)
	}
	a.silence, d.silent[a] = &silence{err: err, strikes: 1}, true
	d.ping(a)
	d.hooks.Silenced(a.port)
}

func (d *Dispatcher) endSilence(a *agent) {
	if a.silence == nil {
		return
	}
	a.silence = nil
	delete(d.silent, a)
	a.wishes = slices.DeleteFunc(a.wishes, func(w wish) bool { return w.queue == pingQueue })
	for _, w := range a.wishes {
		d.count(a, w, 1)
	}
	d.listAll(a)
}

func (d *Dispatcher) ping(a *agent) {
	a.silence.path = a.path()
	d.wake(a, wish{queue: pingQueue, port: a.port.Number, class: Audit, background: true})
}

func (d *Dispatcher) notePing(a *agent, err error) {
	s := a.silence
	_, refused := errors.AsType[mad.Status](err)
	switch {
	case s == nil:
	case err == nil || refused:
		d.resume(a, s)
	case errors.Is(err, ErrStale):
		d.ping(a)
	default:
		s.err = err
		s.strikes++
		strikes := s.strikes
		d.loop.After(s.backoff.Next(longestPingPause), func() {
			if a.silence == s && s.strikes == strikes {
				d.ping(a)
			}
		})
		if strikes <= Patience {
			d.hooks.Silenced(a.port)
		}
	}
}

func (d *Dispatcher) resume(a *agent, s *silence) {
	d.endSilence(a)
	// What failed while the node was away deserves a new try. After a single timeout, the job itself may be the cause.
	if s.strikes > 1 {
		for number := range a.port.Node.Ports {
			d.retryAt(a, mad.PortNumber(number))
		}
	}
	d.hooks.Silenced(a.port)
}

// Retry ends the pauses at a port, because something has happened that may let its jobs succeed.
func (d *Dispatcher) Retry(port *topology.Port) {
	a := d.agentOf(port)
	d.retryAt(a, port.Number)
	if a.silence != nil {
		d.ping(a)
	}
}

func (d *Dispatcher) retryAt(a *agent, number mad.PortNumber) {
	for i := 0; a.failures > 0 && i < len(d.queues); i++ {
		key := jobKey{a, uint8(i), number}
		if f := d.failures[key]; f != nil {
			d.retry(key, f)
		}
	}
}

// retry leaves a job one more try before it counts as hopeless again, so that callers wait for that try.
func (d *Dispatcher) retry(key jobKey, f *failure) {
	f.count, f.backoff = min(f.count, Patience-1), loop.Backoff{}
	d.endPause(key, f)
}

// RetryAll gives everything that has failed, and each silent node, one more try.
func (d *Dispatcher) RetryAll() {
	for key, f := range d.failures {
		d.retry(key, f)
	}
	for a := range d.silent {
		a.silence.strikes, a.silence.backoff = min(a.silence.strikes, Patience-1), loop.Backoff{}
		d.ping(a)
	}
}

// Silent reports whether a port's node has stopped answering, and gets only pings.
func (d *Dispatcher) Silent(port *topology.Port) bool { return d.agentOf(port).silence != nil }

// Trouble returns how often in a row a port has been silent, or has failed a job with one of the attributes, and why.
func (d *Dispatcher) Trouble(port *topology.Port, attributes ...mad.AttributeID) (times int, cause error) {
	a := d.agentOf(port)
	if a.silence != nil {
		times, cause = a.silence.strikes, a.silence.describe()
	}
	for i := 0; a.failures > 0 && i < len(d.queues); i++ {
		f := d.failures[jobKey{a, uint8(i), port.Number}]
		if f != nil && f.count > times && slices.Contains(attributes, f.attribute) {
			times, cause = f.count, f.err
		}
	}
	return times, cause
}

// Hopeless reports whether [Dispatcher.Trouble] has outlasted all patience.
func (d *Dispatcher) Hopeless(port *topology.Port, attributes ...mad.AttributeID) bool {
	times, _ := d.Trouble(port, attributes...)
	return times >= Patience
}

// HopelessBeyond is Hopeless for the far end of a port's cable.
func (d *Dispatcher) HopelessBeyond(exit *topology.Port) bool {
	a := d.beyond[exit]
	return a != nil && slices.ContainsFunc(d.queues, func(q *Queue) bool {
		f := d.failures[jobKey{a, q.id, exit.Number}]
		return f != nil && f.count >= Patience
	})
}

// Retrying reports whether something has failed that has not used up its patience yet.
func (d *Dispatcher) Retrying() bool {
	for key, f := range d.failures {
		if f.count < Patience && key.agent.silence == nil {
			return true
		}
	}
	for a := range d.silent {
		if a.silence.strikes < Patience {
			return true
		}
	}
	return false
}

// Troubles yields the silent nodes and the ports at which a job has failed, each once.
func (d *Dispatcher) Troubles() iter.Seq2[*topology.Port, error] {
	return func(yield func(*topology.Port, error) bool) {
		first := map[*topology.Port]jobKey{}
		for key := range d.failures {
			port := &key.agent.port.Node.Ports[key.port]
			if other, seen := first[port]; key.agent.silence == nil && (!seen || key.queue < other.queue) {
				first[port] = key
			}
		}
		for port, key := range first {
			if !yield(port, d.failures[key].err) {
				return
			}
		}
		for a := range d.silent {
			if !yield(a.port, a.silence.describe()) {
				return
			}
		}
	}
}

func (s *silence) describe() error { return fmt.Errorf("the node has stopped answering: %w", s.err) }
