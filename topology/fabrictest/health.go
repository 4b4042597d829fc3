package fabrictest

import (
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// Decay sets the raw bit error rate at which a port receives, and has it rise tenfold in each period
// from now on. With a period of 0 it stays as it is. The errors that the link's code cannot correct
// follow from the rate. [Fabric.Cable] lays a sound cable.
//
// A sound link has a raw rate between 1e-11 and 1e-9 at EDR, and a hundred times that at HDR and above.
func (f *Fabric) Decay(port *topology.Port, rate health.BER, tenfold time.Duration) {
	f.sim.Decay(port, rate, tenfold)
}

// Noise is what disturbs every link.
type Noise struct {
	// Wander is the standard deviation, in decades, by which each raw error rate varies between two readings.
	Wander float64
	// Interference is added to every raw error rate.
	Interference health.BER
}

// SetNoise replaces the noise on all links. There is none at first.
func (f *Fabric) SetNoise(noise Noise) { f.sim.SetNoise(testfabric.Noise(noise)) }

// SetCable replaces what the module in a port says of itself. The far end has a module
// of its own. At first hosts have copper cables, and switches are joined by fibre.
func (f *Fabric) SetCable(port *topology.Port, cable health.Cable) { f.sim.SetCable(port, cable) }

// SetVersion replaces the firmware version and the PSID that a node reports. Only nodes with
// NVIDIA's vendor ID, such as those of the built-in fabrics, report them, or temperatures, cables and bit errors.
func (f *Fabric) SetVersion(node *topology.Node, firmware health.Firmware) {
	f.sim.EditVendor(node, func(v *testfabric.Vendor) { v.Firmware = firmware })
}

// SetTemperature sets the temperature of a node's chip.
func (f *Fabric) SetTemperature(node *topology.Node, temperature health.Celsius) {
	f.sim.EditVendor(node, func(v *testfabric.Vendor) { v.Temperature = temperature })
}
