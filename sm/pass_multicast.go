package sm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/mcast"
	"github.com/ibkit/ibkit/sm/internal/saserver"
	"github.com/ibkit/ibkit/topology"
)

// updateMulticast writes what joins and leaves have changed, between passes.
func (t *term) updateMulticast(ctx context.Context) {
	t.meters.begin("writing multicast routes")
	r := t.newRound(ctx)
	t.writeRegistrations(r)
	if failed := r.failedPorts(); len(failed) > 0 {
		var again work
		for _, port := range failed {
			again.suspect(port.Node.GUID())
		}
		t.tryAgain(&again)
	}
}

// writeRegistrations brings the multicast tables and the alias GUIDs up to date. It leaves the Fabric alone, which is published.
func (t *term) writeRegistrations(r *round) {
	changes := t.sa.Changes()
	grown := changes.Top != t.multicastTop
	t.multicastTop = changes.Top
	blocks := map[mad.GUID][]mcast.Block{}
	for _, block := range changes.MFT {
		blocks[block.Switch] = append(blocks[block.Switch], block)
	}
	var due []*topology.Node
	for node := range r.fabric.Switches() {
		// Blocks that a higher top uncovers are not cleared: no member's packet reaches a switch that is on no tree of theirs.
		if !r.device(node).mftDone {
			blocks[node.GUID()] = append(blocks[node.GUID()], t.sa.SwitchMFT(node.GUID())...)
		} else if !grown && len(blocks[node.GUID()]) == 0 {
			continue
		}
		r.device(node).mftDone = false
		due = append(due, node)
	}
	// Removals go first everywhere, since parts of an old and a new tree could form a loop.
	var stuck atomic.Bool
	var lowTop sync.Map
	each(r, due, func(node *topology.Node) {
		if err := r.raiseMulticastTop(node, changes.Top); err != nil {
			r.fail(&node.Ports[0], err)
			lowTop.Store(node, true)
		}
		if err := r.writeRemovals(node, blocks[node.GUID()]); err != nil {
			r.fail(&node.Ports[0], err)
			stuck.Store(true)
		}
	})
	// The additions wait for one more try, and no longer: a sick switch must not stop all joins.
	if t.additionsWait = stuck.Load() && !t.additionsWait; t.additionsWait {
		due = nil
	}
	each(r, due, func(node *topology.Node) {
		if err := r.writeBlocks(node, blocks[node.GUID()]); err != nil {
			r.fail(&node.Ports[0], err)
			return
		}
		_, unfinished := lowTop.Load(node)
		r.device(node).mftDone = !unfinished
	})
	t.writeAliases(r, changes.GUIDs)
}

// writeRemovals writes the blocks that lose a port, without the ports that they gain.
func (r *round) writeRemovals(node *topology.Node, blocks []mcast.Block) error {
	d := r.device(node)
	if d.mft == nil {
		d.mft = map[uint32]mad.MulticastForwardingTable{}
	}
	blocks = slices.Clone(blocks)
	for i := range blocks {
		block := &blocks[i]
		held, known := d.mft[block.Modifier()]
		if !known && block.Block*mad.MLIDsPerBlock < int(node.Switch.MulticastFDBCap) {
			if err := r.get(&node.Ports[0], block.Modifier(), &held); err != nil {
				return err
			}
			d.mft[block.Modifier()] = held
		}
		for mlid, mask := range held.Masks {
			block.Table.Masks[mlid] &= mask
		}
	}
	return r.writeBlocks(node, blocks)
}

// writeBlocks writes those that differ. Of two for one place the later counts.
func (r *round) writeBlocks(node *topology.Node, blocks []mcast.Block) error {
	d, end, room := r.device(node), &node.Ports[0], int(node.Switch.MulticastFDBCap)
	wanted := map[uint32]mad.MulticastForwardingTable{}
	for i := range blocks {
		if blocks[i].Block*mad.MLIDsPerBlock < room {
			wanted[blocks[i].Modifier()] = blocks[i].Table
		}
	}
	for _, modifier := range slices.Sorted(maps.Keys(wanted)) {
		table := wanted[modifier]
		if held, known := d.mft[modifier]; known && held == table {
			continue
		}
		delete(d.mft, modifier)
		if err := r.set(end, modifier, new(table)); err != nil {
			return err
		}
		d.mft[modifier] = table
	}
	return nil
}

// raiseMulticastTop comes before the blocks, since a switch need not accept those above its MulticastFDBTop.
func (r *round) raiseMulticastTop(node *topology.Node, top mad.LID) error {
	d, end, room := r.device(node), &node.Ports[0], int(node.Switch.MulticastFDBCap)
	// A top that is higher already is left: it covers only empty entries.
	top = min(top, mad.MaxUnicastLID+mad.LID(min(room, int(mad.MaxMulticastLID-mad.MaxUnicastLID))))
	info := r.switchInfo(node)
	if !hasMulticastTop(node) || d.ignoresMulticastTop || info.MulticastFDBTop >= top {
		return nil
	}
	// A Set from memory would give a switch that has rebooted its LinearFDBTop back, and hide that its routes are gone.
	if err := r.get(end, 0, &info); err != nil {
		return err
	}
	unlimited := info.MulticastFDBTop == 0
	info.MulticastFDBTop, info.PortStateChange = top, false
	err := r.set(end, 0, &info)
	// Some switches advertise the field and refuse it. While it is 0 they forward all groups.
	if status, refused := errors.AsType[mad.Status](err); refused && unlimited && status&mad.StatusBusy == 0 {
		d.ignoresMulticastTop = true
		return nil
	}
	if err == nil {
		d.multicastTop, d.ignoresMulticastTop = info.MulticastFDBTop, info.MulticastFDBTop != top
	}
	return err
}

// writeAliases writes the changed blocks, and all those of ports that may have lost theirs.
func (t *term) writeAliases(r *round, changed []saserver.GUIDBlock) {
	byPort := map[mad.GUID][]saserver.GUIDBlock{}
	for _, block := range changed {
		byPort[block.Port] = append(byPort[block.Port], block)
	}
	var due []*topology.Port
	for end := range r.fabric.EndPorts() {
		if state := r.port(end); !state.aliasesDone {
			byPort[end.GUID] = append(byPort[end.GUID], t.sa.PortGUIDs(end.GUID)...)
		}
		if r.port(end).aliasesDone = len(byPort[end.GUID]) == 0; len(byPort[end.GUID]) > 0 {
			due = append(due, end)
		}
	}
	each(r, due, func(end *topology.Port) {
		for _, block := range byPort[end.GUID] {
			var held mad.GUIDInfo
			err := r.get(end, uint32(block.Block), &held)
			if err == nil && held != block.Info {
				err = r.set(end, uint32(block.Block), &block.Info)
			}
			if err != nil {
				r.fail(end, fmt.Errorf("setting alias GUIDs: %w", err))
				return
			}
		}
		r.port(end).aliasesDone = true
	})
}
