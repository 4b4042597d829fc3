// Package linkwatch reads the health of a subnet's links in the background, round after round, one query at a time.
package linkwatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

const (
	defaultInterval = 15 * time.Minute
	defaultRate     = 500
	// portsAtOnce is how many ports are read between two pauses.
	portsAtOnce = 16
	// A query waits for the manager's other work to end, but no longer than longestYield, since that may never end.
	longestYield, yieldPoll = time.Second, 50 * time.Millisecond
)

// Config says how the links are read and judged. Package sm describes the fields.
type Config struct {
	Interval  time.Duration
	Rate      int
	Limits    health.Limits
	VendorKey mad.Key
}

// Round is the outcome of reading every link once. Nothing in it changes.
type Round struct {
	Time   time.Time
	Fabric *topology.Fabric
	// Verdicts has one for each link of Fabric, worst first.
	Verdicts []health.Verdict
}

// Watcher is set up by its fields, whose functions are called from the goroutine of [Watcher.Run].
type Watcher struct {
	Conn   *umad.Conn
	Config func() Config
	// Reconfigured, when it is raised, has the time of the next round worked out again.
	Reconfigured loop.Signal
	// Fabric returns the latest fabric, which must not change, or nil.
	Fabric func() *topology.Fabric
	// Entitled returns once the manager may send, and Busy reports whether it has more urgent work.
	Entitled func(context.Context) error
	Busy     func() bool
	Judged   func(*Round)

	history health.History
	queries int // since the last pause
}

// Run begins a round after each interval, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for began := time.Now(); ctx.Err() == nil; {
		var due <-chan time.Time
		if interval := cmp.Or(w.Config().Interval, defaultInterval); interval > 0 {
			due = time.After(time.Until(began.Add(interval)))
		}
		select {
		case <-due:
			began = time.Now()
			w.round(ctx)
		case <-w.Reconfigured:
		case <-ctx.Done():
		}
	}
}

func (w *Watcher) round(ctx context.Context) {
	config, fabric := w.Config(), w.Fabric()
	if fabric == nil {
		return
	}
	client := health.Options{VendorKey: config.VendorKey, BeforeSend: w.yield}.NewClient(smp.NewClient(w.Conn))
	perQuery := time.Second / time.Duration(cmp.Or(max(config.Rate, 0), defaultRate))
	for _, node := range fabric.Nodes() {
		// A round takes minutes, in which a node may go, or get another LID or M_Key.
		for ports := range slices.Chunk(cabledPorts(w.Fabric().Node(node.GUID())), portsAtOnce) {
			began := time.Now()
			w.queries = 0
			w.history.Add(client.Read(ctx, ports...)...)
			if !loop.Sleep(ctx, time.Until(began.Add(time.Duration(w.queries)*perQuery))) || w.Config().Interval < 0 {
				return
			}
		}
	}
	fabric = w.Fabric()
	w.history.Prune(fabric)
	w.Judged(&Round{Time: time.Now(), Fabric: fabric, Verdicts: config.Limits.JudgeHistory(&w.history, fabric)})
}

// cabledPorts takes nil for a node with none.
func cabledPorts(node *topology.Node) (cabled []*topology.Port) {
	if node != nil {
		for port := range node.Links() {
			cabled = append(cabled, port)
		}
	}
	return cabled
}

// yield comes before each query.
func (w *Watcher) yield(ctx context.Context) error {
	w.queries++
	for waited := time.Duration(0); waited < longestYield && w.Busy() && loop.Sleep(ctx, yieldPoll); {
		waited += yieldPoll
	}
	return w.Entitled(ctx)
}
