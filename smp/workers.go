package smp

import (
	"slices"
	"sync"
	"sync/atomic"
)

// maxExtraWorkers bounds the goroutines that one call starts in the place of stalled ones.
const maxExtraWorkers = 4096

// workerPool runs the goroutines of [Client.Each]. A request is stalled while it waits for its
// device rather than for the shared window. Each call has a worker for each place in the window and one
// for each stalled request, so that the work for other devices goes on, in whatever order it was listed.
type workerPool struct {
	window int

	mu      sync.Mutex
	stalled int
	growing []*workerGroup
}

// workerGroup is the workers of one call.
type workerGroup struct {
	work       func()
	size, jobs int
	workers    sync.WaitGroup
}

// run calls do for each job until it returns false.
func (p *workerPool) run(jobs int, do func(i int) bool) {
	var next atomic.Int64
	c := &workerGroup{size: 1, jobs: jobs, work: func() {
		for i := next.Add(1) - 1; i < int64(jobs) && do(int(i)); {
			i = next.Add(1) - 1
		}
	}}
	defer c.workers.Wait()
	p.add(c)
	defer p.remove(c)
	c.work()
}

func (p *workerPool) add(c *workerGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growing = append(p.growing, c)
	p.grow(c)
}

func (p *workerPool) remove(c *workerGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growing = slices.DeleteFunc(p.growing, func(other *workerGroup) bool { return other == c })
}

func (p *workerPool) grow(c *workerGroup) {
	wanted := min(c.jobs, p.window+min(p.stalled, maxExtraWorkers))
	for ; c.size < wanted; c.size++ {
		c.workers.Go(c.work)
	}
}

func (p *workerPool) stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled++
	for _, c := range p.growing {
		p.grow(c)
	}
}

func (p *workerPool) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled--
}
