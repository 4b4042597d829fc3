package plan

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
	"github.com/ibkit/ibkit/routing/internal/parallel"
)

const cellSize = int(unsafe.Sizeof(kernel.Cell{}))

// row returns the part of reach or way that belongs to destination switch d.
func (p *Plan) row(matrix []byte, d int32) []byte {
	width := p.Graph.Width()
	return matrix[int(d)*width:][:width]
}

// measure fills reach and way, for a stripe of destination switches at a time.
func (l *layer) measure(ctx context.Context) error {
	width := l.Graph.Width()
	l.reach, l.way = l.Arena.Take(width*width), l.Arena.Take(width*width)
	l.pins = make([]pins, l.Graph.Len())
	var valleys, tooFar atomic.Bool
	err := parallel.Each(ctx, width/kernel.Batch, 1, func() func(int) {
		raw := l.Arena.Take(width * cellSize)
		w := &stripe{layer: l, raw: raw, cells: unsafe.Slice((*kernel.Cell)(unsafe.Pointer(unsafe.SliceData(raw))), width)}
		return func(i int) {
			needsValley := w.measure(i)
			if needsValley {
				valleys.Store(true)
			}
			if w.incomplete() {
				tooFar.Store(true)
			}
		}
	})
	l.valleys = valleys.Load()
	if err == nil && tooFar.Load() {
		return UnsuitableError(fmt.Sprintf("some route would take more than %d hops", kernel.Far/kernel.Hop-1))
	}
	return err
}

// stripe is the routes from every switch to kernel.Batch switches.
type stripe struct {
	*layer
	// raw is the memory of cells, as bytes.
	raw   []byte
	cells []kernel.Cell
	// The destinations are count switches, from first on.
	first, count int32
	// rotation varies the choice among equal links.
	rotation int
	// entries holds, for each destination, the first switch in the backbone's order that has a route up and then down.
	entries [kernel.Batch]int32
	// entered has, for each guarded switch, a bit for each destination whose packets come down to it from its parent.
	entered map[int32]uint64
}

// measure works out stripe i, and reports whether a route between hosts needs a valley.
func (w *stripe) measure(i int) (valleys bool) {
	w.first, w.rotation = int32(i*kernel.Batch), i+w.offset
	w.count = min(kernel.Batch, int32(w.Graph.Len())-w.first)
	w.entered = nil
	switch w.Rule.Kind {
	case Shortest:
		w.clear(0)
		w.shortest()
	case Rooted:
		w.upThenDown()
	case Ranked:
		for settled := false; !settled; settled = w.findEntries() {
			w.upThenDown()
		}
	}
	width := len(w.cells)
	kernel.Transpose(w.reach[int(w.first)*width:], width, w.raw, cellSize, width, kernel.Batch)
	if w.Rule.Kind == Ranked {
		valleys = w.fillGaps()
	}
	kernel.Transpose(w.way[int(w.first)*width:], width, w.raw[kernel.Batch:], cellSize, width, kernel.Batch)
	return valleys
}

// clear leaves each destination with only a route to itself.
func (w *stripe) clear(mark byte) {
	var blank kernel.Cell
	for target := range w.count {
		blank.Distance[target], blank.Port[target] = kernel.Far, graph.NoPort
	}
	for s := range w.cells {
		w.cells[s] = blank
	}
	for target := range w.count {
		w.cells[w.first+target].Distance[target] = mark
	}
	clear(w.pins[w.first:][:w.count])
}

func (w *stripe) relax(s int32, links []graph.Link, floor, mark byte) bool {
	return kernel.Relax(&w.cells[s], w.cells, links, w.rotation, floor, mark)
}

// shortest sweeps up and down the switches until no distance shrinks.
func (w *stripe) shortest() {
	for changed := true; changed; {
		changed = false
		for _, s := range w.order.fromLeaves {
			changed = w.relax(s, w.Graph.Links(s), 0, 0) || changed
		}
		for _, s := range w.order.fromTop {
			changed = w.relax(s, w.Graph.Links(s), 0, 0) || changed
		}
	}
}

// upThenDown lets a switch go up only if it has no way down: a table cannot tell where a packet came from.
func (w *stripe) upThenDown() {
	w.clear(kernel.Mark)
	for _, s := range w.order.fromLeaves {
		w.relax(s, w.order.down(s), kernel.Far, kernel.Mark)
	}
	for _, s := range w.order.fromTop {
		if guarded := w.Memo.Model.guarded; guarded != nil && guarded[s] != nil {
			w.climbGuarded(s, guarded[s])
		} else {
			w.relax(s, w.order.up(s), kernel.Far, 0)
		}
	}
}

func (w *stripe) hasGap(s int32) bool {
	return bytes.IndexByte(w.cells[s].Distance[:], kernel.Far) >= 0
}

// anyGap reports whether s lacks a route to a switch that cables join it to, and that matters.
func (w *stripe) anyGap(s int32, matters func(d int32) bool) bool {
	for target, distance := range w.cells[s].Distance[:w.count] {
		if d := w.first + int32(target); distance == kernel.Far && w.Graph.Island[d] == w.Graph.Island[s] && matters(d) {
			return true
		}
	}
	return false
}

// incomplete reports whether a distance was too long to count.
func (w *stripe) incomplete() bool {
	for s := range int32(w.Graph.Len()) {
		if w.hasGap(s) && w.anyGap(s, func(int32) bool { return true }) {
			return true
		}
	}
	return false
}
