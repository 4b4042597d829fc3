package testfabric

import (
	"encoding/binary"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

func (p *port) pkeyCap() int {
	if p.endPort == nil {
		return int(p.node.device.EnforcementCap)
	}
	return int(p.node.device.PartitionCap)
}

// pkeyTable returns a copy of the whole table.
func (p *port) pkeyTable() []mad.PKey {
	table := make([]mad.PKey, p.pkeyCap())
	copy(table, p.keys())
	return table
}

func (r *request) pkeyTable() mad.Status {
	p := r.addressed(r.header.Modifier >> 16)
	if p == nil {
		return r.noSuchPort()
	}
	first := int(r.header.Modifier&0xffff) * mad.PKeysPerBlock
	room := min(p.pkeyCap()-first, mad.PKeysPerBlock)
	if room <= 0 {
		return r.refuse(p, "the block is beyond the table's %d keys", p.pkeyCap())
	}
	var block mad.PKeyTable
	if r.set {
		_ = block.Decode(r.payload)
		if slices.ContainsFunc(block.Keys[room:], mad.PKey.IsValid) {
			r.fabric.violate(p, r.flight, "a key beyond the table's %d is lost", p.pkeyCap())
		}
		if len(p.pkeys) < first+room {
			grown := make([]mad.PKey, first+room)
			copy(grown, p.keys())
			p.pkeys = grown
		}
		copy(p.pkeys[first:], block.Keys[:room])
		p.tellKernel(false)
	}
	for i := range block.Keys {
		block.Keys[i] = p.pkey(first + i)
	}
	block.Append(r.blank())
	return mad.StatusOK
}

func (p *port) guidAt(index int) mad.GUID {
	switch {
	case index == 0:
		return p.guid
	case index < len(p.aliases):
		return p.aliases[index]
	}
	return 0
}

func (r *request) guidInfo() mad.Status {
	p := r.to.end()
	if uint64(r.header.Modifier)*mad.GUIDsPerBlock >= uint64(p.info.GUIDCap) {
		return r.refuse(p, "the block is beyond the table's %d GUIDs", p.info.GUIDCap)
	}
	first := int(r.header.Modifier) * mad.GUIDsPerBlock
	var block mad.GUIDInfo
	if r.set {
		_ = block.Decode(r.payload)
		if p.aliases == nil {
			p.aliases = make([]mad.GUID, p.info.GUIDCap)
		}
		copy(p.aliases[first:], block.GUIDs[:])
	}
	for i := range block.GUIDs {
		block.GUIDs[i] = p.guidAt(first + i)
	}
	block.Append(r.blank())
	return mad.StatusOK
}

// laneMap holds the SL-to-VL maps of one output port, as on the wire. At power-on all go to VL0.
type laneMap struct {
	shared  uint64
	byInput []uint64 // nil while all inputs share one map
}

func (m *laneMap) get(in mad.PortNumber) uint64 {
	if m.byInput == nil {
		return m.shared
	}
	return m.byInput[in]
}

func (m *laneMap) lane(in mad.PortNumber, sl mad.SL) mad.VL {
	return mad.VL(m.get(in) >> (60 - 4*sl) & 15)
}

func (m *laneMap) set(in mad.PortNumber, inputs int, lanes uint64) {
	if m.byInput == nil {
		m.byInput = slices.Repeat([]uint64{m.shared}, inputs)
	}
	m.byInput[in] = lanes
}

func (r *request) slToVL() mad.Status {
	modifier, n := r.header.Modifier, r.node
	if !r.to.end().info.CapabilityMask.Has(mad.CapSLMapping) && !n.isSwitch() {
		return mad.StatusUnsupportedAttribute
	}
	in, out := r.addressed(modifier>>8&0xff), r.addressed(modifier&0xff)
	if in == nil || out == nil {
		return r.noSuchPort()
	}
	allIn, allOut := modifier&mad.SLToVLAllInputs != 0, modifier&mad.SLToVLAllOutputs != 0
	outputs := n.ports[out.number:][:1]
	switch {
	case !n.isSwitch():
		allIn = true
	case (allIn || allOut) && (!r.set || !n.device.OptimizedSLToVL):
		return r.refuse(out, "the switch does not support optimized SL-to-VL programming")
	case allOut:
		outputs = n.ports
	case r.set && out.isBasePort0():
		return r.refuse(out, "a base port 0 has no SL-to-VL map")
	}
	for i := 0; r.set && i < len(outputs); i++ {
		if lanes := binary.BigEndian.Uint64(r.payload); allIn {
			outputs[i].lanes = laneMap{shared: lanes}
		} else {
			outputs[i].lanes.set(in.number, len(n.ports), lanes)
		}
	}
	binary.BigEndian.AppendUint64(r.blank(), out.lanes.get(in.number))
	return mad.StatusOK
}

func (r *request) arbitration() mad.Status {
	p := r.addressed(r.header.Modifier & 0xffff)
	if p == nil {
		return r.noSuchPort()
	}
	index := int(r.header.Modifier>>16) - int(mad.VLArbitrationLow)
	first := index % 2 * mad.VLArbitrationPerBlock
	room := min(int(p.node.device.ArbitrationCap)-first, mad.VLArbitrationPerBlock)
	if index < 0 || index > 3 || room <= 0 || r.set && p.isBasePort0() {
		return r.refuse(p, "the port has no such arbitration block")
	}
	var block mad.VLArbitrationTable
	if r.set {
		_ = block.Decode(r.payload)
		if p.arbitration == nil {
			p.arbitration = new([2][2 * mad.VLArbitrationPerBlock]mad.VLWeight)
		}
		copy(p.arbitration[index/2][first:], block.Entries[:room])
	}
	if p.arbitration != nil {
		copy(block.Entries[:], p.arbitration[index/2][first:])
	}
	block.Append(r.blank())
	return mad.StatusOK
}
