package sm

import (
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const firstEarlySweep = 10 * time.Second

// visits brings the full sweep forward when another master may have been within reach for a moment.
// What it wrote to a host leaves no sign on a switch, and it may never have been polled.
type visits struct {
	mu      sync.Mutex
	stirred []mad.GUID // the switches that have told of a change since the last review

	since time.Time // of the first sign after the last full sweep, or zero
	// early counts the early sweeps since the last regular one. Each waits twice
	// as long, so that a bad cable does not keep the manager sweeping.
	early int
}

func (v *visits) stir(node *topology.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stirred = append(v.stirred, node.GUID())
}

// review looks for a link that came and went unseen, and for a switch that has left with whatever was behind it.
func (v *visits) review(before, after *topology.Fabric) {
	stirred := v.stirred
	if v.stirred = nil; !v.since.IsZero() {
		return
	}
	for node := range before.Switches() {
		if after.Node(node.GUID()) == nil {
			v.since = time.Now()
		}
	}
	for _, node := range nodesIn(after, stirred) {
		if old := before.Node(node.GUID()); old != nil && !recabled(old, node) {
			v.since = time.Now()
		}
	}
}

// recabled reports whether a cable of a node has come, gone or been restarted.
func recabled(before, after *topology.Node) bool {
	for i := range min(len(before.Ports), len(after.Ports)) {
		if port := &after.Ports[i]; nameOf(port.Peer) != nameOf(before.Ports[i].Peer) || port.Peer != nil && port.Info.State == mad.PortInit {
			return true
		}
	}
	return false
}

// delay is how long after the first sign the early sweep is due, or negative if none is.
func (v *visits) delay() time.Duration {
	const doublings = 7
	if v.since.IsZero() {
		return -1
	}
	return firstEarlySweep << min(v.early, doublings)
}
