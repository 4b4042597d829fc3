package lft

import (
	"bytes"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/topology"
)

const (
	blockSize = mad.LIDsPerBlock
	// unwritten fills the blocks that lie before a written one and are not known. No wanted block is like that.
	unwritten = byte(mad.NoPort) - 1
)

// table is the record of one switch.
type table struct {
	// held is the start of the switch's table, as it will be when the write under way has been acknowledged.
	// Unless it is owned, it is a row of published tables and must not be edited.
	held  []byte
	owned bool
	known bool
	// assumed marks a known table that was read before this term, and has not been read again yet.
	assumed bool

	reading   bool
	readClass dispatch.Class
	readAt    int // the next block

	// filling is set while a switch that carries no traffic gets its table, in which the order does not matter.
	filling bool
	fillAt  int

	queue   []*write
	current *write
	// unwritable is set if the plan was made without this switch, because it fails.
	unwritable bool
	// comparedBy is the serial of the latest plan that has compared held with the wanted row.
	comparedBy uint64
}

// write is one block for one switch.
type write struct {
	end   *topology.Port
	block int
	ports []byte
	// awaited is set if later writes of the block wait for this one.
	awaited bool
	// checked is set once the block that it replaces has been seen to be as assumed.
	checked bool
	// acknowledge is called when the switch holds the block.
	acknowledge func()
}

func blockOf(row []byte, block int) []byte {
	if end := (block + 1) * blockSize; end <= len(row) {
		return row[end-blockSize : end]
	}
	return nil
}

// store puts a block on record, and reports whether that changes it.
func (t *table) store(block int, ports []byte) bool {
	if bytes.Equal(blockOf(t.held, block), ports) {
		return false
	}
	if !t.owned {
		t.held, t.owned = slices.Clone(t.held), true
	}
	for len(t.held) < (block+1)*blockSize {
		t.held = append(t.held, bytes.Repeat([]byte{unwritten}, blockSize)...)
	}
	copy(t.held[block*blockSize:], ports)
	return true
}

// storeFrom is store for a block of a published row. A table that is filled from its start needs no copy.
func (t *table) storeFrom(row []byte, block int) {
	if !t.owned && len(t.held) == block*blockSize && (block == 0 || &t.held[0] == &row[0]) {
		t.held = row[:(block+1)*blockSize]
		return
	}
	t.store(block, blockOf(row, block))
}

// share gives up what the table holds if that is the same as the row of a plan that is complete.
func (t *table) share(row []byte, plan uint64) {
	if len(row) == 0 || len(t.held) < len(row) || t.assumed || t.reading {
		return
	}
	// Had the plan found a difference, writing it would have made the table owned.
	if t.comparedBy == plan && !t.owned || bytes.HasPrefix(t.held, row) {
		t.held, t.owned = row, false
	}
}

func (t *table) startReading(class dispatch.Class) {
	if !t.reading {
		t.reading, t.readAt, t.readClass = true, 0, class
	}
	t.readClass = min(t.readClass, class)
}
