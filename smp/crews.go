package smp

import (
	"slices"
	"sync"
	"sync/atomic"
)

// maxStandIns bounds the goroutines that one crew starts in the place of stalled ones.
const maxStandIns = 4096

// crews runs the goroutines of [Client.Each]. A request is stalled while it waits for its
// device rather than for the shared window. A crew has a worker for each place in the window and one
// for each stalled request, so that the work for other devices goes on, in whatever order it was listed.
type crews struct {
	window int

	mu      sync.Mutex
	stalled int
	growing []*crew
}

// crew is the workers of one call.
type crew struct {
	work       func()
	size, jobs int
	workers    sync.WaitGroup
}

// run calls do for each job until it returns false.
func (cs *crews) run(jobs int, do func(i int) bool) {
	var next atomic.Int64
	c := &crew{size: 1, jobs: jobs, work: func() {
		for i := next.Add(1) - 1; i < int64(jobs) && do(int(i)); {
			i = next.Add(1) - 1
		}
	}}
	defer c.workers.Wait()
	cs.add(c)
	defer cs.remove(c)
	c.work()
}

func (cs *crews) add(c *crew) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.growing = append(cs.growing, c)
	cs.grow(c)
}

func (cs *crews) remove(c *crew) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.growing = slices.DeleteFunc(cs.growing, func(other *crew) bool { return other == c })
}

func (cs *crews) grow(c *crew) {
	wanted := min(c.jobs, cs.window+min(cs.stalled, maxStandIns))
	for ; c.size < wanted; c.size++ {
		c.workers.Go(c.work)
	}
}

func (cs *crews) stall() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.stalled++
	for _, c := range cs.growing {
		cs.grow(c)
	}
}

func (cs *crews) resume() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.stalled--
}
