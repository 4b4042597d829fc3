package lft

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// Schedule hands out the writes that take switches to new tables, each as soon as it is safe. Every
// block has its own series of the waves of [routing.WriteOrder], so a slow switch delays only the blocks
// that it has yet to acknowledge. A Schedule does no I/O, and is not safe for concurrent use.
type Schedule struct {
	blocks  []series
	started bool
	left    int
}

// series is what is left of one block.
type series struct {
	waves    [][]routing.Write
	underWay int
}

// NewSchedule plans the way to the wanted tables. held returns what the switch with a node GUID holds, as
// [Read] does. It leaves out the blocks for which a switch has no room. Each switch needs its [Top] before its blocks.
func NewSchedule(held func(mad.GUID) []byte, wanted *routing.Tables) *Schedule {
	s := &Schedule{blocks: make([]series, int(wanted.TopLID())/mad.LIDsPerBlock+1)}
	for _, wave := range routing.WriteOrder(held, wanted) {
		byBlock := map[int][]routing.Write{}
		for _, write := range wave {
			if write.Block < Capacity(write.Switch) {
				byBlock[write.Block] = append(byBlock[write.Block], write)
				s.left++
			}
		}
		for block, writes := range byBlock {
			s.blocks[block].waves = append(s.blocks[block].waves, writes)
		}
	}
	return s
}

// Await has a block wait for a write of an earlier schedule that is still under way. Call it before Start, and
// call Done when that write has been acknowledged. It returns false, and does nothing, for a block beyond the wanted tables.
func (s *Schedule) Await(block int) bool {
	if block >= len(s.blocks) {
		return false
	}
	s.blocks[block].underWay++
	s.left++
	return true
}

// Start returns the first writes. They can be sent in any order.
func (s *Schedule) Start() (writes []routing.Write) {
	s.started = true
	for block := range s.blocks {
		writes = append(writes, s.release(block)...)
	}
	return writes
}

// Done tells that a switch has acknowledged a write of a block, and returns the writes that have become safe.
func (s *Schedule) Done(block int) []routing.Write {
	s.blocks[block].underWay--
	s.left--
	return s.release(block)
}

// Left returns how many writes have not been acknowledged yet.
func (s *Schedule) Left() int { return s.left }

func (s *Schedule) release(block int) []routing.Write {
	b := &s.blocks[block]
	if !s.started || b.underWay > 0 || len(b.waves) == 0 {
		return nil
	}
	wave := b.waves[0]
	b.waves, b.underWay = b.waves[1:], len(wave)
	return wave
}

// Top returns the LinearFDBTop that a switch needs for the tables. It drops packets to any higher LID.
func Top(node *topology.Node, tables *routing.Tables) mad.LID {
	return min(tables.TopLID(), mad.LID(max(node.Switch.LinearFDBCap, 1)-1))
}

// Capacity returns how many blocks a switch has room for.
func Capacity(node *topology.Node) int {
	return (int(node.Switch.LinearFDBCap) + mad.LIDsPerBlock - 1) / mad.LIDsPerBlock
}

// Length returns how many blocks a switch now forwards by.
func Length(node *topology.Node) int {
	top := node.Switch.LinearFDBTop
	if !top.IsUnicast() {
		return 0
	}
	return min(int(top)/mad.LIDsPerBlock+1, Capacity(node))
}
