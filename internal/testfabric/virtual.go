package testfabric

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Virtual is the model of the virtual ports of each of an adapter's ports. A function can use a key only if its own
// table and the physical port's both have it. The host's own function has index 0, and has all keys of the
// physical port until its table is written. The other tables outlast their pods.
type Virtual struct {
	// Ports is their number, counting index 0. With 0 the adapter has none.
	Ports uint16
	// OtherModifier takes the index from the lower half of the modifier, and the block from the upper.
	// OtherKeyModifier does so for the P_Key tables alone.
	OtherModifier, OtherKeyModifier bool
}

// virtualKeyCap is the size of a virtual port's P_Key table.
const virtualKeyCap = 2 * mad.PKeysPerBlock

// virtualization is what a physical port holds.
type virtualization struct {
	enabled bool
	ports   []virtualPort
}

type virtualPort struct {
	info  mad.VPortInfo
	pkeys []mad.PKey // nil until it is written
}

// VirtualPort names one of a physical port's functions.
type VirtualPort struct {
	Port  *topology.Port
	Index mad.VPortIndex
}

// resetVirtual keeps the pods, as if they were started again at once.
func (p *port) resetVirtual() {
	count := p.node.device.Vendor.Virtual.Ports
	if count == 0 {
		return
	}
	p.info.CapabilityMask2 |= mad.Cap2Virtualization
	if p.virtual == nil {
		p.virtual = &virtualization{ports: slices.Repeat([]virtualPort{{info: mad.VPortInfo{State: mad.PortDown}}}, int(count))}
	}
	p.virtual.enabled = false
	for i := range p.virtual.ports {
		v := &p.virtual.ports[i]
		v.info.LID, v.pkeys = 0, nil
	}
	p.restartVirtual()
}

// restartVirtual follows a loss of the link.
func (p *port) restartVirtual() {
	for i := 0; p.endPort != nil && p.virtual != nil && i < len(p.virtual.ports); i++ {
		info := &p.virtual.ports[i].info
		info.State = min(info.State, mad.PortInit)
	}
}

func (p *port) isVirtualized() bool { return p.endPort != nil && p.virtual != nil && p.virtual.enabled }

func (p *port) virtualInfo(index mad.VPortIndex) mad.VPortInfo {
	if index == 0 {
		return mad.VPortInfo{State: p.info.State, GUID: p.guid, GUIDCap: 1}
	}
	return p.virtual.ports[index].info
}

// virtualKeys returns a function's own table, which may lack trailing empty entries.
func (p *port) virtualKeys(index mad.VPortIndex) []mad.PKey {
	switch {
	case p.isVirtualized() && p.virtual.ports[index].pkeys != nil:
		return p.virtual.ports[index].pkeys
	case index == 0:
		return p.keys()
	}
	return powerOnPKeys
}

// usableKey returns the strongest key of a partition that a function can use, or 0.
func (p *port) usableKey(index mad.VPortIndex, partition mad.PKey) mad.PKey {
	for _, key := range [...]mad.PKey{partition.Full(), partition.Base()} {
		if own := p.virtualKeys(index); p.maySend(key) && (slices.Contains(own, key) || slices.Contains(own, key.Full())) {
			return key
		}
	}
	return 0
}

// virtualLID returns the LID of a function, or 0 if it has none or is not Active.
func (p *port) virtualLID(index mad.VPortIndex) mad.LID {
	if index == 0 {
		return p.info.LID
	}
	switch info := &p.virtual.ports[index].info; {
	case !p.virtual.enabled || info.State != mad.PortActive:
		return 0
	case info.LIDRequired:
		return info.LID
	}
	return p.info.LID
}

// virtualLIDs returns the LIDs that virtual ports have of their own.
func (p *port) virtualLIDs() (lids []mad.LID) {
	for i := 1; p.isVirtualized() && i < len(p.virtual.ports); i++ {
		if lid := p.virtualLID(mad.VPortIndex(i)); lid != 0 && lid != p.info.LID {
			lids = append(lids, lid)
		}
	}
	return lids
}

// lids returns all that an end port answers to.
func (p *port) lids() []mad.LID {
	lids := p.virtualLIDs()
	for i := range p.info.LMC.Count() {
		lids = append(lids, p.info.LID+mad.LID(i))
	}
	return lids
}

func (r *request) virtualization() mad.Status {
	p := r.to.end()
	switch id := r.header.AttributeID; {
	case p.virtual == nil:
		return mad.StatusUnsupportedAttribute
	case id == mad.AttrVirtualizationInfo:
		return r.virtualizationInfo(p)
	case !p.virtual.enabled:
		return r.refuse(p, "virtualization is not enabled")
	case id == mad.AttrVPortStateTable:
		return r.virtualStates(p)
	}
	index, block := mad.VPortIndex(r.header.Modifier>>16), int(r.header.Modifier&0xffff)
	if model := p.node.device.Vendor.Virtual; model.OtherModifier || model.OtherKeyModifier && r.header.AttributeID == mad.AttrVPortPKeyTable {
		index, block = mad.VPortIndex(block), int(index)
	}
	if int(index) >= len(p.virtual.ports) {
		return r.refuse(p, "the port has %d virtual ports", len(p.virtual.ports))
	}
	switch r.header.AttributeID {
	case mad.AttrVPortInfo:
		return r.virtualPortInfo(p, index)
	case mad.AttrVPortPKeyTable:
		return r.virtualPKeys(p, index, block)
	}
	info := mad.VNodeInfo{PartitionCap: virtualKeyCap, LocalPort: 1, NumPorts: 1, NodeGUID: p.virtualInfo(index).GUID}
	info.Append(r.blank())
	return r.readOnly()
}

func (r *request) virtualizationInfo(p *port) mad.Status {
	var info mad.VirtualizationInfo
	if r.set {
		_ = info.Decode(r.payload)
		if p.virtual.enabled && !info.Enabled {
			p.restartVirtual()
		}
		p.virtual.enabled = info.Enabled
		if info.ClientReregister {
			p.reregistrations++
		}
	}
	info = mad.VirtualizationInfo{Capacity: uint16(len(p.virtual.ports)), Enabled: p.virtual.enabled, Revision: 1}
	for i := range p.virtual.ports {
		if info.Enabled && p.virtual.ports[i].info.State != mad.PortDown {
			info.Top = mad.VPortIndex(i)
		}
	}
	info.Append(r.blank())
	return mad.StatusOK
}

func (r *request) virtualStates(p *port) mad.Status {
	if uint64(r.header.Modifier)*mad.VPortStatesPerBlock >= uint64(len(p.virtual.ports)) {
		return r.refuse(p, "the block is beyond the port's %d virtual ports", len(p.virtual.ports))
	}
	var table mad.VPortStateTable
	first := int(r.header.Modifier) * mad.VPortStatesPerBlock
	for i := range min(len(p.virtual.ports)-first, len(table.States)) {
		table.States[i] = p.virtualInfo(mad.VPortIndex(first + i)).State
	}
	table.Append(r.blank())
	return r.readOnly()
}

func (r *request) virtualPortInfo(p *port, index mad.VPortIndex) mad.Status {
	status := mad.StatusOK
	if r.set {
		status = r.setVirtualPort(p, index)
	}
	info := p.virtualInfo(index)
	info.Append(r.blank())
	return status
}

func (r *request) setVirtualPort(p *port, index mad.VPortIndex) mad.Status {
	var want mad.VPortInfo
	_ = want.Decode(r.payload)
	have := &p.virtual.ports[index].info
	switch {
	case index == 0:
		return r.refuse(p, "virtual port 0 follows the physical port")
	case have.State == mad.PortDown || want.State > mad.PortDown && (want.State != have.State+1 || p.info.State != mad.PortActive):
		return mad.StatusInvalidValue // This is a retry, or the pod has changed meanwhile.
	case have.LIDRequired && want.LIDRequired && !want.LID.IsUnicast():
		return r.refuse(p, "LID %v is not a unicast LID", want.LID)
	}
	if have.LIDRequired {
		have.LID = want.LID
	}
	if want.State != 0 {
		have.State = max(want.State, mad.PortInit)
	}
	if want.ClientReregister {
		p.reregistrations++
	}
	return mad.StatusOK
}

func (r *request) virtualPKeys(p *port, index mad.VPortIndex, block int) mad.Status {
	if block*mad.PKeysPerBlock >= virtualKeyCap {
		return r.refuse(p, "the block is beyond the table's %d keys", virtualKeyCap)
	}
	keys := make([]mad.PKey, virtualKeyCap)
	copy(keys, p.virtualKeys(index))
	var table mad.VPortPKeyTable
	if r.set {
		_ = table.Decode(r.payload)
		copy(keys[block*mad.PKeysPerBlock:], table.Keys[:])
		p.virtual.ports[index].pkeys = keys
	}
	copy(table.Keys[:], keys[block*mad.PKeysPerBlock:])
	table.Append(r.blank())
	return mad.StatusOK
}

// StartVirtual gives a function a GUID and takes it to Init, as the start of a pod does.
func (f *Fabric) StartVirtual(v VirtualPort, guid mad.GUID, needsLID bool) {
	f.changeVirtual(v, mad.VPortInfo{State: mad.PortInit, GUID: guid, LIDRequired: needsLID, GUIDCap: 1})
}

// StopVirtual takes a function down.
func (f *Fabric) StopVirtual(v VirtualPort) { f.changeVirtual(v, mad.VPortInfo{State: mad.PortDown}) }

func (f *Fabric) changeVirtual(v VirtualPort, info mad.VPortInfo) {
	f.changePort(v.Port, func(p *port) {
		p.virtual.ports[v.Index].info = info
		if p.virtual.enabled {
			f.raise(p, mad.NewVirtualNotice(mad.TrapVPortStateChanged, p.node.info.DeviceID, p.info.LID))
		}
	})
}

// ActivateVirtual leaves a function as NVIDIA's manager would, without a packet: Active, with
// the keys, and with a LID of its own unless lid is 0. It changes no route and no other table.
func (f *Fabric) ActivateVirtual(v VirtualPort, guid mad.GUID, lid mad.LID, keys ...mad.PKey) {
	f.changePort(v.Port, func(p *port) {
		p.virtual.enabled = true
		p.virtual.ports[v.Index] = virtualPort{
			info: mad.VPortInfo{State: mad.PortActive, GUID: guid, LIDRequired: lid != 0, LID: lid, GUIDCap: 1}, pkeys: slices.Clone(keys),
		}
	})
}

// Virtual returns what a function holds, without the empty entries of its P_Key table.
func (f *Fabric) Virtual(v VirtualPort) (info mad.VPortInfo, keys []mad.PKey) {
	f.changePort(v.Port, func(p *port) { info, keys = p.virtualInfo(v.Index), slices.Clone(p.virtualKeys(v.Index)) })
	return info, slices.DeleteFunc(keys, func(key mad.PKey) bool { return !key.IsValid() })
}

// DeliverVirtual is [Fabric.Deliver] between functions. Those of one port need no switch.
func (f *Fabric) DeliverVirtual(from, to VirtualPort, partition mad.PKey) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	sender, receiver := f.port(from.Port).end(), f.port(to.Port).end()
	if sender.virtualLID(from.Index) == 0 || receiver.virtualLID(to.Index) == 0 {
		return ErrNotActive
	}
	key := sender.usableKey(from.Index, partition)
	if !key.Matches(receiver.usableKey(to.Index, partition)) {
		return ErrPartition
	}
	at, err := forward(sender, receiver.virtualLID(to.Index), packetFields{pkey: key, transport: mad.TransportRC}, nil)
	if err == nil && at.end() != receiver {
		return ErrWrongPort
	}
	return err
}
