package smp

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/umad"
)

var errSilent = fmt.Errorf("%w to the requests that were ahead of this one", umad.ErrTimeout)

// devices has requests take turns at each device, in the order of their arrival.
type devices struct {
	window  int
	workers *workerPool

	mu    sync.Mutex
	inUse map[Route]*device // by the route without its key
	spare []*device
}

// device is the state of one device, for as long as it has requests.
type device struct {
	taken    int // places in its window
	timedOut int // places whose requests have timed out since it last answered
	arrivals int // how many requests have had to wait
	waiting  []*turn
}

// turn is one request's place at a device.
type turn struct {
	op     operation
	device *device
	places int
	// arrived and admitted are the device's arrivals at those two moments.
	arrived, admitted int
	decided           chan error
}

func newDevices(window int, workers *workerPool) *devices {
	return &devices{window: window, workers: workers, inUse: map[Route]*device{}}
}

// enter waits until op may be sent. If it succeeds, leave must follow.
func (ds *devices) enter(ctx context.Context, t *turn, op operation) error {
	t.op, t.places = op, 1
	if op.isSlow() {
		// Whatever the device queued behind this Set would time out, and its retries would fill the queue.
		t.places = ds.window
	}
	if ds.arrive(t) {
		return nil
	}
	ds.workers.stall()
	defer ds.workers.resume()
	select {
	case err := <-t.decided:
		return err
	case <-ctx.Done():
		ds.withdraw(t)
		return context.Cause(ctx)
	}
}

// arrive admits t at once if it can, and otherwise queues it.
func (ds *devices) arrive(t *turn) (admitted bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.find(t.op.route.WithKey(0))
	t.device = d
	if len(d.waiting) == 0 && d.taken+t.places <= ds.window {
		d.admit(t)
		return true
	}
	if t.decided == nil {
		t.decided = make(chan error, 1)
	}
	d.arrivals++
	t.arrived = d.arrivals
	d.waiting = append(d.waiting, t)
	return false
}

func (ds *devices) find(route Route) *device {
	d := ds.inUse[route]
	if d != nil {
		return d
	}
	if last := len(ds.spare) - 1; last >= 0 {
		d, ds.spare = ds.spare[last], ds.spare[:last]
	} else {
		d = new(device)
	}
	ds.inUse[route] = d
	return d
}

// withdraw takes back a turn whose request has ended, and which may have been decided at the same moment.
func (ds *devices) withdraw(t *turn) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := t.device
	select {
	case err := <-t.decided:
		if err != nil {
			return
		}
		d.taken -= t.places
	default:
		d.waiting = slices.DeleteFunc(d.waiting, func(other *turn) bool { return other == t })
	}
	ds.advance(d, t.op.route)
}

func (ds *devices) leave(t *turn, timedOut bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := t.device
	d.taken -= t.places
	if timedOut {
		d.timedOut += t.places
	} else {
		d.timedOut = 0
	}
	if d.timedOut > ds.window {
		d.failBehind(t)
	}
	ds.advance(d, t.op.route)
}

// advance admits the waiting turns that fit, and forgets a device that has none left.
func (ds *devices) advance(d *device, route Route) {
	for len(d.waiting) > 0 && d.taken+d.waiting[0].places <= ds.window {
		next := d.waiting[0]
		d.waiting = d.waiting[1:]
		d.admit(next)
		next.decided <- nil
	}
	if d.taken == 0 {
		delete(ds.inUse, route.WithKey(0))
		*d = device{}
		ds.spare = append(ds.spare, d)
	}
}

func (d *device) admit(t *turn) {
	d.taken += t.places
	t.admitted = d.arrivals
}

// failBehind fails the turns that have waited through all the attempts of lost and ask the same, so that
// a silent device costs the same time however much is asked of it. Other turns still get their chance,
// since a device may ignore just one attribute, or just Sets, or just one key.
func (d *device) failBehind(lost *turn) {
	d.waiting = slices.DeleteFunc(d.waiting, func(t *turn) bool {
		same := t.op.method == lost.op.method && t.op.attribute == lost.op.attribute && t.op.route == lost.op.route
		if !same || t.arrived > lost.admitted {
			return false
		}
		t.decided <- errSilent
		return true
	})
}
