// Package vports reads the virtual ports of an adapter with Gets, and finds out on the way how it reads their modifiers.
// It does no I/O itself, so that the manager and the library can share it.
package vports

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const (
	// Most is the number of virtual ports that are read at one port, counting index 0.
	Most = 256
	// attempts is how often a reading is made that disagrees with itself, as it does if a pod starts or stops meanwhile.
	attempts = 3
)

// Announced reports whether an end port says that it can have virtual ports. No other is asked.
func Announced(end *topology.Port) bool {
	info := &end.Info
	return info.CapabilityMask2&mad.Cap2Virtualization != 0 && info.CapabilityMask.Has(mad.CapCapabilityMask2) &&
		!end.Node.IsSwitch() && end.Node.Info.HasMellanoxCapabilities()
}

// Request says what to read. Equal answers to Get make [Read] send the same Gets.
type Request struct {
	// Get reads an attribute. An error that is no refusal by the device ends the reading.
	Get func(modifier uint32, into mad.Attribute) error
	// GUID is the physical port's.
	GUID mad.GUID
	// Previous, if it is not nil, saves the Gets of what cannot have changed.
	Previous *topology.Virtualization
	// Quick takes the virtual ports that were and are Active to be unchanged.
	Quick bool
}

// Read returns nil if the port refuses to say whether it has virtual ports.
func Read(request Request) (*topology.Virtualization, error) {
	for attempt := 1; ; attempt++ {
		r := reading{Request: request}
		r.read()
		switch {
		case r.err != nil:
			return nil, r.err
		case r.result == nil || len(r.result.Faults) == 0 || attempt == attempts:
			return r.result, nil
		}
	}
}

type reading struct {
	Request
	result *topology.Virtualization
	states []mad.PortState
	err    error
}

// get reports whether the device has answered. After a failure it sends nothing.
func (r *reading) get(modifier uint32, into mad.Attribute) bool {
	if r.err != nil {
		return false
	}
	err := r.Get(modifier, into)
	if status, refused := errors.AsType[mad.Status](err); !refused || status == mad.StatusBusy {
		r.err = err
	}
	return err == nil
}

func (r *reading) fault(format string, args ...any) {
	r.result.Faults = append(r.result.Faults, fmt.Sprintf(format, args...))
}

func (r *reading) read() {
	v := new(topology.Virtualization)
	if !r.get(0, &v.Info) {
		return
	}
	r.result = v
	if !v.Info.Enabled || v.Info.Capacity < 2 || !r.readStates() {
		return
	}
	if was := r.Previous; was != nil && len(was.Ports) > 0 && was.KeyIndex != topology.IndexUnknown {
		v.InfoIndex, v.KeyIndex, v.HostKeyCapacity = was.InfoIndex, was.KeyIndex, was.HostKeyCapacity
	} else {
		r.findInfoIndex()
		r.findKeyIndex()
	}
	for i := 1; i < len(r.states) && v.InfoIndex != topology.IndexUnknown; i++ {
		if r.states[i] > mad.PortDown {
			r.readPort(mad.VPortIndex(i))
		}
	}
}

func (r *reading) readStates() bool {
	count := int(r.result.Info.Top) + 1
	if count > Most {
		r.fault("it has %d virtual ports, and only %d are read", count, Most)
		count = Most
	}
	for block := 0; len(r.states) < count; block++ {
		var table mad.VPortStateTable
		if !r.get(uint32(block), &table) {
			r.fault("it refuses block %d of the table of states", block)
			return false
		}
		r.states = append(r.states, table.States[:min(len(table.States), count-len(r.states))]...)
	}
	return true
}

// findInfoIndex looks for the position in which an index leads to another port than the physical
// one, and to the state that the table has for it.
func (r *reading) findInfoIndex() {
	var info mad.VPortInfo
	if !r.get(0, &info) || info.GUID != r.GUID {
		r.fault("virtual port 0 does not have the physical port's GUID")
		return
	}
	sample, state := mad.VPortIndex(1), mad.PortDown
	for i := len(r.states) - 1; i > 0 && state == mad.PortDown; i-- {
		if r.states[i] > mad.PortDown {
			sample, state = mad.VPortIndex(i), r.states[i]
		}
	}
	answered := false
	for _, position := range [...]topology.IndexPosition{topology.IndexUpper, topology.IndexLower} {
		if !r.get(position.Modifier(sample, 0), &info) {
			continue
		}
		answered = true
		if info.GUID != r.GUID && info.State == state {
			r.result.InfoIndex = position
			return
		}
	}
	// A device need not answer for a virtual port that is Down.
	if answered || state != mad.PortDown {
		r.fault("neither half of the modifier leads to virtual port %d, which is %v", sample, state)
	}
}

// findKeyIndex asks for the block after the last, in each half of the modifier. The half that selects the block refuses.
func (r *reading) findKeyIndex() {
	v := r.result
	if v.InfoIndex == topology.IndexUnknown {
		return
	}
	var node mad.VNodeInfo
	if !r.get(0, &node) || node.PartitionCap == 0 {
		r.fault("it does not tell the size of the host's P_Key table")
		return
	}
	v.HostKeyCapacity = int(node.PartitionCap)
	beyond := (v.HostKeyCapacity + mad.PKeysPerBlock - 1) / mad.PKeysPerBlock
	inLower := r.get(topology.IndexUpper.Modifier(0, beyond), new(mad.VPortPKeyTable))
	inUpper := r.get(topology.IndexLower.Modifier(0, beyond), new(mad.VPortPKeyTable))
	switch {
	case inLower && inUpper:
		r.fault("the P_Key table of %d entries does not end where it should", v.HostKeyCapacity)
	case inLower:
		v.KeyIndex = topology.IndexLower
	case inUpper:
		v.KeyIndex = topology.IndexUpper
	case r.get(0, new(mad.VPortPKeyTable)):
		v.KeyIndex = v.InfoIndex // no virtual port with that index is in use
	default:
		r.fault("it refuses to show the host's P_Key table")
	}
}

func (r *reading) readPort(index mad.VPortIndex) {
	v, state, was := r.result, r.states[index], r.Previous.Port(index)
	port, modifier := topology.VirtualPort{Index: index}, v.InfoIndex.Modifier(index, 0)
	if r.Quick && was != nil && was.Info.State == mad.PortActive && state == mad.PortActive {
		port.Info = was.Info
	} else if !r.get(modifier, &port.Info) {
		port.Info.State = mad.PortDown
	}
	if port.Info.State != state {
		r.fault("virtual port %d is %v, and the table of states has it %v", index, port.Info.State, state)
	}
	if port.Info.State <= mad.PortDown {
		return
	}
	var node mad.VNodeInfo
	switch {
	case was != nil && was.Info.GUID == port.Info.GUID && was.KeyCapacity > 0:
		port.KeyCapacity = was.KeyCapacity
	case r.get(modifier, &node) && node.PartitionCap > 0:
		port.KeyCapacity = int(node.PartitionCap)
	default:
		r.fault("virtual port %d does not tell the size of its P_Key table", index)
		port.KeyCapacity = v.HostKeyCapacity
	}
	v.Ports = append(v.Ports, port)
}
