package flow

import (
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// Reader reads the columns of flat tables. Reading a whole block of them touches
// no more memory than reading one, so it is fastest if the LIDs come in order.
type Reader struct {
	g               *graph.Graph
	tables, columns []byte
	block           int
}

// NewReader returns a Reader. It does not see changes to the block that it has read last.
func NewReader(g *graph.Graph, tables []byte) *Reader {
	return &Reader{g: g, tables: tables, columns: make([]byte, graph.Block*g.Width()), block: -1}
}

// Column returns a copy of a LID's column, with the graph's Width. It is valid until a LID of another block is read.
func (r *Reader) Column(lid int) []byte {
	width := r.g.Width()
	if block := lid / graph.Block; block != r.block {
		r.block = block
		kernel.Transpose(r.columns, width, r.tables[block*graph.Block:], r.g.Stride(), width, graph.Block)
	}
	return r.columns[lid%graph.Block*width:][:width]
}
