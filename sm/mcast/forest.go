package mcast

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// Member is an end port that takes part in a group.
type Member struct {
	// Port is the port GUID.
	Port mad.GUID
	// Receives is false for a port that only sends.
	Receives bool
}

// Block is one block of a switch's multicast table. See [mad.MulticastTableModifier].
type Block struct {
	// Switch is the node GUID.
	Switch mad.GUID
	// Block selects 32 MLIDs, and Position selects 16 ports.
	Block, Position int
	Table           mad.MulticastForwardingTable
}

// Modifier returns the attribute modifier with which b is written.
func (b *Block) Modifier() uint32 { return mad.MulticastTableModifier(b.Position, b.Block) }

// MLIDs yields the MLIDs for which b forwards to some port, with their masks.
func (b *Block) MLIDs(yield func(mad.LID, uint16) bool) {
	for i, mask := range b.Table.Masks {
		mlid := int(mad.MinMulticastLID) + b.Block*mad.MLIDsPerBlock + i
		if mask != 0 && b.Block >= 0 && mlid <= int(mad.MaxMulticastLID) && !yield(mad.LID(mlid), mask) {
			return
		}
	}
}

// row is a block of a switch's table, at all its positions.
type row struct {
	node  mad.GUID
	block int
}

// Forest holds the trees of a subnet's groups. The zero value is empty and ready
// for use. It is not safe for concurrent use.
type Forest struct {
	fabric *topology.Fabric
	// tables is nil if the unicast routes are unknown.
	tables *routing.Tables
	// graph is built from the fabric and the tables when it is first needed.
	graph *graph
	trees map[mad.LID]*tree
	// stale holds the trees that have to be grown again, and dirty the rows that Changes has yet to return.
	stale map[mad.LID]bool
	dirty map[row]bool
	// used has a bit for each MLID whose tree has an entry in a row. Most rows have none.
	used map[row]uint32
	top  mad.LID
}

// SetFabric has the trees repaired to fit fabric, which must not change afterwards. It has to
// come from a discovery. The trees avoid switches without a multicast table, and cables that are Down or in Init.
func (f *Forest) SetFabric(fabric *topology.Fabric) {
	if fabric == f.fabric {
		return
	}
	f.fabric = fabric
	f.invalidate()
}

// SetRoutes has the trees repaired to fit the unicast tables: they keep off the cables and switches that
// those avoid, and close no credit loop with them. The tables may belong to an older Fabric, or be nil.
func (f *Forest) SetRoutes(tables *routing.Tables) {
	if tables == f.tables {
		return
	}
	f.tables = tables
	f.invalidate()
}

func (f *Forest) invalidate() {
	f.graph = nil
	for mlid, t := range f.trees {
		if !t.inherited {
			f.stale[mlid] = true
		}
	}
}

// SetMembers replaces the members of an MLID, and keeps the slice. With none, the MLID's entries are cleared.
func (f *Forest) SetMembers(mlid mad.LID, members []Member) {
	f.tree(mlid).members = members
	f.stale[mlid] = true
}

// Inherit takes in blocks that were read from switches. An MLID that has no tree
// yet keeps these entries until it is given members, and after that as many of
// them as fit. The entries of other MLIDs are put right.
func (f *Forest) Inherit(blocks []Block) {
	for i := range blocks {
		b := &blocks[i]
		if b.Position < 0 || b.Position >= len(portSet{}) {
			continue
		}
		for mlid, mask := range b.MLIDs {
			t := f.tree(mlid)
			if t.entries == nil {
				t.entries, t.inherited = map[mad.GUID]portSet{}, true
			}
			if !t.inherited {
				f.dirty[row{b.Switch, b.Block}] = true
				continue
			}
			ports := t.entries[b.Switch]
			ports[b.Position] = mask
			t.entries[b.Switch] = ports
			f.mark(b.Switch, mlid, true)
		}
	}
}

func (f *Forest) tree(mlid mad.LID) *tree {
	if f.trees == nil {
		f.trees, f.stale, f.dirty, f.used = map[mad.LID]*tree{}, map[mad.LID]bool{}, map[row]bool{}, map[row]uint32{}
	}
	if f.trees[mlid] == nil {
		f.trees[mlid] = &tree{}
		f.top = max(f.top, mlid)
	}
	return f.trees[mlid]
}

// Top returns an MLID above which no table has an entry, or [mad.MaxUnicastLID] if
// none ever had one. It only grows, and by a whole block at a time, so that it seldom has to be written.
func (f *Forest) Top() mad.LID {
	if f.top == 0 {
		return mad.MaxUnicastLID
	}
	top := min(f.top|(mad.MLIDsPerBlock-1), mad.MaxMulticastLID)
	if f.fabric != nil {
		top = max(f.top, min(top, Limit(f.fabric)))
	}
	return top
}

// Limit returns the highest MLID that every switch that forwards multicast has room for.
func Limit(fabric *topology.Fabric) mad.LID {
	room := int(mad.MaxMulticastLID-mad.MinMulticastLID) + 1
	for node := range fabric.Switches() {
		if capacity := int(node.Switch.MulticastFDBCap); capacity > 0 {
			room = min(room, capacity)
		}
	}
	return mad.MinMulticastLID + mad.LID(room) - 1
}

// Changes returns the blocks that changed since the last call, in order. A block comes at
// all of a switch's positions, since the others may hold what an earlier manager left.
func (f *Forest) Changes() []Block {
	if f.fabric == nil {
		return nil
	}
	f.update()
	rows := slices.SortedFunc(maps.Keys(f.dirty), func(a, b row) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.block, b.block))
	})
	f.dirty = map[row]bool{}
	var blocks []Block
	for _, r := range rows {
		blocks = f.appendRow(blocks, r)
	}
	return blocks
}

// Switch returns all blocks of a switch up to [Forest.Top], empty ones too.
func (f *Forest) Switch(node mad.GUID) []Block {
	if f.fabric == nil || f.top == 0 {
		return nil
	}
	f.update()
	var blocks []Block
	for block := range blockOf(f.top) + 1 {
		blocks = f.appendRow(blocks, row{node, block})
	}
	return blocks
}

func blockOf(mlid mad.LID) int { return int(mlid-mad.MinMulticastLID) / mad.MLIDsPerBlock }

// mark notes whether an MLID has an entry at a switch.
func (f *Forest) mark(node mad.GUID, mlid mad.LID, used bool) {
	r, bit := row{node, blockOf(mlid)}, uint32(1)<<(mlid%mad.MLIDsPerBlock)
	if used {
		f.used[r] |= bit
		return
	}
	f.used[r] &^= bit
	if f.used[r] == 0 {
		delete(f.used, r)
	}
}

func (f *Forest) appendRow(blocks []Block, r row) []Block {
	node := f.fabric.Node(r.node)
	if node == nil || r.block*mad.MLIDsPerBlock >= int(node.Switch.MulticastFDBCap) {
		return blocks
	}
	first := len(blocks)
	for position := range positions(node) {
		blocks = append(blocks, Block{Switch: r.node, Block: r.block, Position: position})
	}
	for used := f.used[r]; used != 0; used &= used - 1 {
		i := bits.TrailingZeros32(used)
		ports := f.trees[mad.MinMulticastLID+mad.LID(r.block*mad.MLIDsPerBlock+i)].entries[r.node]
		for position := range blocks[first:] {
			blocks[first+position].Table.Masks[i] = ports[position]
		}
	}
	return blocks
}

// update grows the stale trees anew, and notes where they differ.
func (f *Forest) update() {
	if len(f.stale) == 0 {
		return
	}
	for mlid := range f.stale {
		old, grown := f.trees[mlid], &tree{}
		delete(f.trees, mlid)
		if len(old.members) > 0 {
			if f.graph == nil {
				f.graph = newGraph(f.fabric, f.tables)
			}
			grown = f.graph.grow(mlid, old, old.members)
			f.trees[mlid] = grown
		}
		for _, t := range [...]*tree{old, grown} {
			for node := range t.entries {
				if ports := grown.entries[node]; ports != old.entries[node] {
					f.dirty[row{node, blockOf(mlid)}] = true
					f.mark(node, mlid, ports != portSet{})
				}
			}
		}
	}
	f.stale = map[mad.LID]bool{}
}
