package topology

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// Sizes in points.
const (
	rowHeight      = 50
	characterWidth = 7.5
	minColumnGap   = 200
)

// place lays a tree out in columns, roots on the left. Graphviz's own ranking shuffles
// the leaves, and takes minutes over the thousands of lines of a large fabric.
func (p *picture) place() {
	columns, neighbours := map[int][]*box{}, map[*box][]*box{}
	top, rows := 0, 0
	for _, b := range p.boxes {
		columns[b.level] = append(columns[b.level], b)
		top, rows = max(top, b.level), max(rows, len(columns[b.level]))
	}
	for _, l := range p.lines {
		// Each box is placed by those that are nearer to the leaves.
		if l.lower.level < 0 && l.upper.level >= 0 {
			neighbours[l.lower] = append(neighbours[l.lower], l.upper)
		} else if l.upper.level > l.lower.level {
			neighbours[l.upper] = append(neighbours[l.upper], l.lower)
		}
	}
	for i, b := range columns[0] {
		b.y = (float64(i) + 0.5) * float64(rows) / float64(len(columns[0])) * rowHeight
	}
	for level := 1; level <= top; level++ {
		spread(columns[level], neighbours, float64(rows)*rowHeight)
	}
	spread(columns[-1], neighbours, 0)

	x := 0.0
	for level := top; level >= -1; level-- {
		width := 0.0
		for _, b := range columns[level] {
			for _, text := range b.label {
				width = max(width, characterWidth*float64(utf8.RuneCountInString(text)))
			}
		}
		for _, b := range columns[level] {
			b.x = x + width/2
		}
		x += width + minColumnGap
		if level > 0 && len(columns[level]) != len(columns[level-1]) {
			x += float64(rows) * rowHeight / 8 // The lines fan out here.
		}
	}
}

// spread puts each box level with the middle of its neighbours, and then moves the boxes apart.
// Those that all want one place share a part of height.
func spread(column []*box, neighbours map[*box][]*box, height float64) {
	if len(column) == 0 {
		return
	}
	for _, b := range column {
		for _, neighbour := range neighbours[b] {
			b.y += neighbour.y / float64(len(neighbours[b]))
		}
		b.y = float64(int(b.y + 0.5))
	}
	slices.SortStableFunc(column, func(a, b *box) int { return cmp.Compare(a.y, b.y) })
	step := max(rowHeight, height/float64(len(column))/2)
	// A run is boxes that touch. It lies where its members are, on average, where they want to be.
	type run struct {
		start float64
		boxes int
	}
	var runs []run
	for _, b := range column {
		r := run{b.y, 1}
		for len(runs) > 0 {
			last := runs[len(runs)-1]
			length := step * float64(last.boxes)
			if last.start+length <= r.start {
				break
			}
			boxes := last.boxes + r.boxes
			r = run{(last.start*float64(last.boxes) + (r.start-length)*float64(r.boxes)) / float64(boxes), boxes}
			runs = runs[:len(runs)-1]
		}
		runs = append(runs, r)
	}
	for _, r := range runs {
		for i, b := range column[:r.boxes] {
			b.y = r.start + step*float64(i)
		}
		column = column[r.boxes:]
	}
}
