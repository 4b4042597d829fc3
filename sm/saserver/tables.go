package saserver

import (
	"bytes"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/mcast"
)

// blocks returns the range of the blocks to list, out of count: all, or the one asked for.
func (q inventoryQuery) blocks(component mad.ComponentMask, wanted, count int) (first, end int) {
	if q.has(component) {
		return wanted, min(wanted+1, count)
	}
	return 0, count
}

func blocksFor(entries, perBlock int) int { return (entries + perBlock - 1) / perBlock }

func (q inventoryQuery) unicastTables() mad.Status {
	want := decoded[mad.LFTRecord](q.query)
	first, end := q.blocks(mad.LFTMaskBlock, int(want.Block), blocksFor(len(q.view.byLID), mad.LIDsPerBlock))
	empty := [mad.LIDsPerBlock]byte(bytes.Repeat([]byte{byte(mad.NoPort)}, mad.LIDsPerBlock))
	var record mad.LFTRecord
	for e := range q.visible(q.candidates()) {
		if !e.port.Node.IsSwitch() {
			continue
		}
		row := q.view.rows[e.next]
		for block := first; block < end && !q.done(); block++ {
			record.LID, record.Block, record.Table.Ports = e.lid, uint16(block), empty
			copy(record.Table.Ports[:], row[min(len(row), block*mad.LIDsPerBlock):])
			q.add(&record)
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) multicastTables() mad.Status {
	q.requireWorker() // the trees may have to be grown first
	if q.done() {
		return mad.StatusOK
	}
	for e := range q.visible(q.candidates()) {
		if !e.port.Node.IsSwitch() {
			continue
		}
		blocks, last := q.SwitchMFT(e.port.Node.GUID()), -1
		for _, b := range blocks {
			if b.Table != (mad.MulticastForwardingTable{}) {
				last = b.Block
			}
		}
		q.spend(len(blocks))
		for _, b := range slices.DeleteFunc(blocks, func(b mcast.Block) bool { return b.Block > last }) {
			q.add(&mad.MFTRecord{LID: e.lid, Position: uint8(b.Position), Block: uint16(b.Block), Table: b.Table})
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) keyTables() mad.Status {
	if !q.trusted {
		return mad.StatusInvalidRequest
	}
	want := decoded[mad.PKeyTableRecord](q.query)
	for port := range q.visiblePorts(q.candidates(), q.has(mad.PKeyTableMaskPort), want.Port) {
		var keys []mad.PKey
		if q.view.PKeyTable != nil {
			keys = q.view.PKeyTable(port)
		}
		// Some tables are never read, such as those between switches.
		if keys == nil {
			continue
		}
		size := int(port.Node.Info.PartitionCap)
		if port.Node.IsSwitch() && port.Number != 0 {
			size = int(port.Node.Switch.PartitionEnforcementCap)
		}
		first, end := q.blocks(mad.PKeyTableMaskBlock, int(want.Block), blocksFor(max(size, len(keys)), mad.PKeysPerBlock))
		for block := first; block < end && !q.done(); block++ {
			record := mad.PKeyTableRecord{LID: port.LID(), Block: uint16(block), Port: port.Number}
			copy(record.Table.Keys[:], keys[min(len(keys), block*mad.PKeysPerBlock):])
			q.add(&record)
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) laneMaps() mad.Status {
	want := decoded[mad.SLToVLRecord](q.query)
	var record mad.SLToVLRecord
	for out := range q.visiblePorts(q.candidates(), q.has(mad.SLToVLMaskOutPort), want.OutPort) {
		record = mad.SLToVLRecord{LID: out.LID()}
		first, end := 0, 1
		if out.Node.IsSwitch() {
			record.OutPort = out.Number
			first, end = q.blocks(mad.SLToVLMaskInPort, int(want.InPort), len(out.Node.Ports))
		}
		for in := first; in < end; in++ {
			record.InPort = mad.PortNumber(in)
			if q.view.SLToVL != nil {
				record.Table = q.view.SLToVL(out, record.InPort)
			}
			q.add(&record)
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) arbitrationTables() mad.Status {
	want := decoded[mad.VLArbitrationRecord](q.query)
	var record mad.VLArbitrationRecord
	for port := range q.visiblePorts(q.candidates(), q.has(mad.VLArbitrationMaskPort), want.Port) {
		for block := mad.VLArbitrationLow; block <= mad.VLArbitrationHighUpper; block++ {
			record.LID, record.Port, record.Block = port.LID(), port.Number, block
			if q.view.VLArbitration != nil {
				record.Table = q.view.VLArbitration(port, block)
			}
			q.add(&record)
		}
	}
	return mad.StatusOK
}

func (q inventoryQuery) guidTables() mad.Status {
	want := decoded[mad.GUIDInfoRecord](q.query)
	for e := range q.visible(q.candidates()) {
		first, end := q.blocks(mad.GUIDInfoMaskBlock, int(want.Block), blocksFor(int(e.port.Info.GUIDCap), mad.GUIDsPerBlock))
		q.mu.RLock()
		for block := first; block < end; block++ {
			q.add(&mad.GUIDInfoRecord{LID: e.lid, Block: uint8(block), GUIDs: q.aliases.guidBlock(guidBlockID{e.guid, block})})
		}
		q.mu.RUnlock()
	}
	return mad.StatusOK
}
