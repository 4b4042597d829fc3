package status

import (
	"sync"
	"sync/atomic"
	"time"
)

// Meters counts what a manager does. Any goroutine may use it.
type Meters struct {
	Sets, Traps, RoleChanges  atomic.Uint64
	KeyViolations, Overwrites atomic.Uint64
	// Convergence times the way from a change to the next verdict, and Routing the computing of routes.
	Convergence, Routing Timer
	// Loop and Engine show the election that the loop, and the routing engine, still move.
	Loop, Engine Pulse
}

// Timing sums up the runs of a task.
type Timing struct {
	Count       uint64
	Last, Total time.Duration
}

// Timer is a [Timing] that can be shared.
type Timer struct {
	mu  sync.Mutex
	sum Timing
}

// Add counts one run.
func (t *Timer) Add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum = Timing{t.sum.Count + 1, d, t.sum.Total + d}
}

// Read returns the sum so far.
func (t *Timer) Read() Timing {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}

// Pulse tells whether a worker is busy, with what, and whether it gets anywhere.
type Pulse struct {
	beats atomic.Uint64
	stage atomic.Pointer[string]
}

// Beat counts a step.
func (p *Pulse) Beat() { p.beats.Add(1) }

// SetStage says what the worker is doing, or with "" that it rests. A new stage counts as a step.
func (p *Pulse) SetStage(stage string) {
	if stage != p.Stage() {
		p.Beat()
		p.stage.Store(new(stage))
	}
}

// Stage returns what was last given to SetStage.
func (p *Pulse) Stage() string {
	if stage := p.stage.Load(); stage != nil {
		return *stage
	}
	return ""
}

// Beats returns the number of steps.
func (p *Pulse) Beats() uint64 { return p.beats.Load() }
