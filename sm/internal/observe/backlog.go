package observe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/topology"
)

// longestBacklog is the number of ports from which looking at all of them is no slower than keeping a list.
const longestBacklog = 2048

// Backlog holds the ports that have changed since they were last looked at, so that a small change of
// a large fabric costs little. The zero value holds all ports. [Observer.Drain] empties it.
type Backlog struct {
	// ports is nil while all ports are due.
	ports map[*topology.Port]bool
}

// Add has a port looked at.
func (b *Backlog) Add(port *topology.Port) {
	if len(b.ports) >= longestBacklog {
		b.ports = nil
	}
	if b.ports != nil {
		b.ports[port] = true
	}
}

// take empties the backlog. It returns the ports in the order of the Fabric, or else says that all are due.
func (b *Backlog) take() (listed []*topology.Port, all bool) {
	due := b.ports
	b.ports = map[*topology.Port]bool{}
	return slices.SortedFunc(maps.Keys(due), func(a, b *topology.Port) int {
		return cmp.Or(cmp.Compare(a.Node.Index(), b.Node.Index()), cmp.Compare(a.Number, b.Number))
	}), due == nil
}

// roster lists the end ports that are present. Finding them in the Fabric misses the processor's cache at every node.
type roster struct {
	ends, switches []*topology.Port
}
