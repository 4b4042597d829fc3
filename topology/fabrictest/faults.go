package fabrictest

import (
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// Cut pulls the cable at a port. Like every method that changes a link, it
// returns once the fabric's own manager, if it has one, has dealt with the change.
func (f *Fabric) Cut(port *topology.Port) {
	f.sim.Cut(port)
	f.settle()
}

// Restore plugs in again the cable that was cut at a port, or at its far end.
func (f *Fabric) Restore(port *topology.Port) {
	f.sim.Restore(port)
	f.settle()
}

// Cable lays a cable between two ports, in place of any that they had.
func (f *Fabric) Cable(a, b *topology.Port) {
	f.sim.Cable(a, b)
	f.settle()
}

// Degrade retrains the link at a port at no more than a width and a speed, as a bad cable does. Zero is no limit.
func (f *Fabric) Degrade(port *topology.Port, width mad.Width, speed mad.Speed) {
	f.sim.Degrade(port, width, speed)
	f.settle()
}

// Reboot switches a node off and on. It loses its settings and its counters, and is no longer silent.
func (f *Fabric) Reboot(node *topology.Node) {
	f.sim.Reboot(node)
	f.settle()
}

// Silence hangs a node's firmware. Its links stay up and a switch still forwards by
// LID, but it answers nothing and passes no directed route on.
func (f *Fabric) Silence(node *topology.Node) { f.sim.Silence(node) }

// Revive ends [Fabric.Silence].
func (f *Fabric) Revive(node *topology.Node) {
	f.sim.Revive(node)
	f.settle()
}

// Count adds n to a counter of a port. The fabric itself counts only LinkDowned,
// the requests that a full queue drops, and the SymbolErrors of a bad signal.
// As on real devices, data is counted in steps of four bytes, and error counters stop at their highest value.
func (f *Fabric) Count(port *topology.Port, counter counters.Counter, n uint64) {
	f.sim.Count(port, counter, n)
}

// SetLoss loses a share of all packets from now on, from 0 to 1.
func (f *Fabric) SetLoss(share float64) { f.sim.SetFaults(testfabric.Faults{Loss: share}) }
