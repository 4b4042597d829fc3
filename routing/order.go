package routing

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

// Write is one block to send to one switch.
type Write struct {
	Switch *topology.Node
	Block  int
	// Ports is the block's [mad.LIDsPerBlock] entries. Do not modify them. A block that is written in
	// several waves holds a mix of old and new entries in all but the last.
	Ports []byte
}

// WriteOrder returns the writes that take the switches from what they hold to wanted, in waves.
// The writes of one wave may land in any order. If each wave is complete before the next
// starts, no packet meets a forwarding loop that neither set of tables has.
//
// held returns what the switch with a node GUID holds; [Tables.RowByGUID] will do. Every block beyond
// the end of what it returns is written, and is taken to hold no routes. A nil held knows nothing.
func WriteOrder(held func(mad.GUID) []byte, wanted *Tables) [][]Write {
	g := wanted.graph
	p := &writePlan{wanted: wanted, held: make([][]byte, g.Len()), stager: flow.NewStager(g), waves: make([][]Write, 1)}
	blocks := g.Stride() / mad.LIDsPerBlock
	changed := make([][]int32, blocks)
	for s, node := range g.Switches {
		if held != nil {
			p.held[s] = held(node.GUID())
		}
		row := g.Row(wanted.entries, int32(s))
		if bytes.HasPrefix(p.held[s], row) {
			continue
		}
		for block := range blocks {
			if !bytes.Equal(blockOf(p.held[s], block), blockOf(row, block)) {
				changed[block] = append(changed[block], int32(s))
			}
		}
	}
	for block, switches := range changed {
		p.addBlock(block, switches)
	}
	return slices.DeleteFunc(p.waves, func(wave []Write) bool { return len(wave) == 0 })
}

// blockOf returns a block of row, or nil if row ends before the block does.
func blockOf(row []byte, block int) []byte {
	if end := (block + 1) * mad.LIDsPerBlock; end <= len(row) {
		return row[end-mad.LIDsPerBlock : end : end]
	}
	return nil
}

type writePlan struct {
	wanted *Tables
	// held is the row that each switch has now.
	held   [][]byte
	stager *flow.Stager
	waves  [][]Write
}

// addBlock schedules one block of the switches at which it changes.
func (p *writePlan) addBlock(block int, switches []int32) {
	g := p.wanted.graph
	// Only an entry that led to another switch can close a loop with new ones.
	var diverted uint64
	for _, s := range switches {
		want := blockOf(g.Row(p.wanted.entries, s), block)
		for i, port := range blockOf(p.held[s], block) {
			if port != want[i] && g.Wired[g.Channel(s, port)] != graph.None {
				diverted |= 1 << i
			}
		}
	}
	// For each switch and wave, due has a bit for each entry that must be written in that wave.
	due := map[int32][]uint64{}
	for ; diverted != 0; diverted &= diverted - 1 {
		i := bits.TrailingZeros64(diverted)
		for _, step := range p.stager.Stage(p.held, p.wanted.entries, block*mad.LIDsPerBlock+i, switches) {
			entries := due[step.Switch]
			entries = append(entries, make([]uint64, max(step.Wave+1-len(entries), 0))...)
			entries[step.Wave] |= 1 << i
			due[step.Switch] = entries
		}
	}
	for _, s := range switches {
		p.addWrites(s, block, due[s])
	}
}

// addWrites writes a block in each wave in which one of its entries is due, or else in the first.
func (p *writePlan) addWrites(s int32, block int, due []uint64) {
	g := p.wanted.graph
	final := Write{Switch: g.Switches[s], Block: block, Ports: blockOf(g.Row(p.wanted.entries, s), block)}
	if len(due) == 0 {
		p.waves[0] = append(p.waves[0], final)
		return
	}
	p.waves = append(p.waves, make([][]Write, max(len(due)-len(p.waves), 0))...)
	old := blockOf(p.held[s], block)
	var later uint64
	for wave, entries := range slices.Backward(due) {
		if entries == 0 {
			continue
		}
		write := final
		if later != 0 {
			write.Ports = slices.Clone(final.Ports)
		}
		for rest := later; rest != 0; rest &= rest - 1 {
			i := bits.TrailingZeros64(rest)
			write.Ports[i] = graph.NoPort
			if old != nil {
				write.Ports[i] = old[i]
			}
		}
		p.waves[wave] = append(p.waves[wave], write)
		later |= entries
	}
}
