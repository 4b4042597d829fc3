package mcast

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/batch"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// Narrow returns a block that a switch holds, without the ports that wanted lacks. Parts of an old tree
// and of a new one could form a loop, so all switches get their narrowed blocks before any gets a wanted one.
func Narrow(held, wanted mad.MulticastForwardingTable) mad.MulticastForwardingTable {
	for i, mask := range wanted.Masks {
		held.Masks[i] &= mask
	}
	return held
}

// RaiseTop returns the MulticastFDBTop that a switch needs to forward the MLIDs up to top, as far as it has room.
// It never lowers the switch's own.
func RaiseTop(info *mad.SwitchInfo, top mad.LID) mad.LID {
	room := min(int(info.MulticastFDBCap), int(mad.MaxMulticastLID-mad.MaxUnicastLID))
	return max(info.MulticastFDBTop, min(top, mad.MaxUnicastLID+mad.LID(room)))
}

// Write puts blocks into the switches of a discovered fabric, and waits until that is done. It reads each block
// first, and writes only those that differ. If a block cannot be read or narrowed, it adds nothing anywhere.
// It does not modify the fabric.
//
// [Forest.Changes] returns each change once. After an error, write all of [Forest.Switch] for every switch.
func Write(ctx context.Context, client *smp.Client, fabric *topology.Fabric, blocks []Block) error {
	var switches []*switchWriter
	byGUID := map[mad.GUID]*switchWriter{}
	for _, block := range blocks {
		node := fabric.Node(block.Switch)
		if node == nil || !node.IsSwitch() {
			return fmt.Errorf("the fabric has no switch %v", block.Switch)
		}
		if byGUID[block.Switch] == nil {
			byGUID[block.Switch] = &switchWriter{client: client, node: node}
			switches = append(switches, byGUID[block.Switch])
		}
		byGUID[block.Switch].wanted = append(byGUID[block.Switch].wanted, block)
	}
	if err := batch.Each(ctx, client, switches, func(s *switchWriter) error { return s.describe(s.narrow(ctx)) }); err != nil {
		return err
	}
	return batch.Each(ctx, client, switches, func(s *switchWriter) error { return s.describe(s.widen(ctx)) })
}

// Read returns the blocks of a switch that have entries, among those that hold the MLIDs up to top. See [Forest.Inherit].
func Read(ctx context.Context, client *smp.Client, node *topology.Node, top mad.LID) ([]Block, error) {
	var blocks []Block
	mlids := min(int(top)-int(mad.MaxUnicastLID), int(node.Switch.MulticastFDBCap))
	for number := 0; number*mad.MLIDsPerBlock < mlids; number++ {
		for position := range positions(node) {
			block := Block{Switch: node.GUID(), Block: number, Position: position}
			if err := client.Get(ctx, node.Ports[0].Route(), block.Modifier(), &block.Table); err != nil {
				return nil, fmt.Errorf("%v: %w", node, err)
			}
			if block.Table != (mad.MulticastForwardingTable{}) {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks, nil
}

// switchWriter writes the blocks of one switch.
type switchWriter struct {
	client *smp.Client
	node   *topology.Node
	// additions holds those of the wanted blocks that narrowing does not complete.
	wanted, additions []Block
}

func (s *switchWriter) narrow(ctx context.Context) error {
	if err := s.raiseTop(ctx); err != nil {
		return err
	}
	route := s.node.Ports[0].Route()
	for _, block := range s.wanted {
		var held mad.MulticastForwardingTable
		if err := s.client.Get(ctx, route, block.Modifier(), &held); err != nil {
			return err
		}
		narrowed := Narrow(held, block.Table)
		if narrowed != block.Table {
			s.additions = append(s.additions, block)
		}
		if narrowed == held {
			continue
		}
		if err := s.client.Set(ctx, route, block.Modifier(), &narrowed); err != nil {
			return err
		}
	}
	return nil
}

func (s *switchWriter) widen(ctx context.Context) error {
	for _, block := range s.additions {
		if err := s.client.Set(ctx, s.node.Ports[0].Route(), block.Modifier(), &block.Table); err != nil {
			return err
		}
	}
	return nil
}

// raiseTop comes first, because a switch need not accept blocks above its MulticastFDBTop. A top of 0 limits nothing.
func (s *switchWriter) raiseTop(ctx context.Context) error {
	last := slices.MaxFunc(s.wanted, func(a, b Block) int { return a.Block - b.Block }).Block
	top := mad.MaxUnicastLID + mad.LID((last+1)*mad.MLIDsPerBlock)
	if known := &s.node.Switch; known.MulticastFDBTop == 0 || RaiseTop(known, top) == known.MulticastFDBTop {
		return nil
	}
	route := s.node.Ports[0].Route()
	info, err := s.client.SwitchInfo(ctx, route)
	if err != nil || RaiseTop(&info, top) == info.MulticastFDBTop {
		return err
	}
	info.MulticastFDBTop = RaiseTop(&info, top)
	// Writing true would erase a change that has not been read.
	info.PortStateChange = false
	_, err = s.client.SetSwitchInfo(ctx, route, info)
	return err
}

func (s *switchWriter) describe(err error) error {
	if err != nil {
		return fmt.Errorf("%v: %w", s.node, err)
	}
	return nil
}

// positions returns how many groups of 16 ports a switch has.
func positions(node *topology.Node) int { return int(node.Info.NumPorts)/16 + 1 }
