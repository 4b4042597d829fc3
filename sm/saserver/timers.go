package saserver

import (
	"slices"
	"sync"
	"time"
)

// timers calls functions later, with the server's lock held.
type timers struct {
	mu     sync.Locker
	grace  time.Duration
	closed bool
	// running holds the timers of afterGrace. Those of after belong to their callers.
	running []*time.Timer
}

func (t *timers) close() {
	t.closed = true
	for _, timer := range t.running {
		timer.Stop()
	}
}

// after calls f with the lock held, unless the server is closed by then.
func (t *timers) after(wait time.Duration, f func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.closed {
			f()
		}
	})
}

// afterGrace is after, with a wait of [Config.Grace].
func (t *timers) afterGrace(f func()) {
	var timer *time.Timer
	timer = t.after(t.grace, func() {
		t.running = slices.DeleteFunc(t.running, func(other *time.Timer) bool { return other == timer })
		f()
	})
	t.running = append(t.running, timer)
}
