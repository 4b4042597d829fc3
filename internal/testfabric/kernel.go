package testfabric

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Driver is how the fabric calls a real MAD stack. The functions run under the fabric's
// lock: they must not call the fabric or wait for the stack, and they own their arguments.
type Driver struct {
	// Receive gets every packet that arrives at the port, as it is on the wire.
	Receive func(packet umad.Packet)
	// PortChanged gets the port's settings when it is attached and whenever they may have changed.
	PortChanged func(info mad.PortInfo, pkeys []mad.PKey)
}

// Kernel is an adapter's port whose MAD stack is a real one, such as a guest's. The stack
// moves hop pointers, chooses transaction IDs and runs RMPP; the fabric is its wire and its firmware.
type Kernel struct {
	fabric *Fabric
	port   *port
	driver Driver
}

// AttachKernel gives a driver all the traffic of an adapter's port.
func (f *Fabric) AttachKernel(p *topology.Port, driver Driver) *Kernel {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := &Kernel{fabric: f, port: f.port(p).end(), driver: driver}
	k.port.kernel = k
	k.port.tellKernel(false)
	return k
}

// Transmit puts a packet on the wire, as the stack posted it.
func (k *Kernel) Transmit(packet *umad.Packet) error {
	f := k.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awaitHook()
	p, err := f.prepare(k.port, packet)
	if err != nil {
		return err
	}
	p.data = mad.Pad(p.data)
	p.stepBack(p.lidAt(drDLIDOffset), p.lidAt(drSLIDOffset))
	f.depart(p, packet.Addr.QP)
	f.runHook()
	return nil
}

// stepBack undoes one move of a directed SMP's hop pointer, which is the stack's to make,
// unless the route is LID routed at this end. That end's LID depends on the direction.
func (p *flight) stepBack(returning, outbound mad.LID) {
	switch {
	case p.header.Class != mad.ClassSMPDirected:
	case p.isReturning() && returning == mad.PermissiveLID:
		p.data[hopPointerOffset]++
	case !p.isReturning() && outbound == mad.PermissiveLID:
		p.data[hopPointerOffset]--
	}
}

func (k *Kernel) deliver(p *flight) {
	p.data = mad.Pad(p.data)
	p.stepBack(p.lidAt(drSLIDOffset), p.lidAt(drDLIDOffset))
	k.driver.Receive(umad.Packet{Addr: p.origin(), Data: slices.Clone(p.data[:mad.Size])})
	k.fabric.recycle(p)
}

// Process is the driver's process_mad: it shows a MAD from the given LID to the
// port's agents. If the outcome is [Answered], data has become the response.
func (k *Kernel) Process(from mad.LID, data *[mad.Size]byte) Outcome {
	f := k.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awaitHook()
	p := f.newFlight(data[:])
	p.from, p.to, p.slid = k.port, k.port, from
	outcome := f.process(p)
	copy(data[:], p.data)
	f.recycle(p)
	f.runHook()
	return outcome
}

// SetCapabilities tells the firmware which capability bits the stack has set, IsSM above all.
func (k *Kernel) SetCapabilities(mask mad.Capabilities) {
	k.fabric.mu.Lock()
	defer k.fabric.mu.Unlock()
	const stackOwned = mad.CapIsSM | mad.CapSMDisabled | mad.CapCommunicationManagement | mad.CapSNMPTunneling |
		mad.CapDeviceManagement | mad.CapVendorClass
	k.fabric.setCapabilities(k.port, k.port.info.CapabilityMask&^stackOwned|mask&stackOwned)
}

// Close gives the port back to the fabric's own agents.
func (k *Kernel) Close() {
	k.SetCapabilities(0)
	k.fabric.mu.Lock()
	defer k.fabric.mu.Unlock()
	k.port.kernel = nil
}

func (p *port) tellKernel(reregister bool) {
	if p.endPort != nil && p.kernel != nil {
		info := p.info
		info.ClientReregister = reregister
		p.kernel.driver.PortChanged(info, p.pkeyTable())
	}
}
