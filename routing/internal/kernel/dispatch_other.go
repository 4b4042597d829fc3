//go:build !amd64 || purego

package kernel

const best = portable

func (set) transpose(dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	transposePortable(dst, dstStride, src, srcStride, rows, columns)
}

func (set) steer(column, ports, first, total []byte, rest byte) {
	steerPortable(column, ports, first, total, rest)
}

func (set) relax(cell *Cell, cells []Cell, links []Link, start int, floor, mark byte) bool {
	return relaxPortable(cell, cells, links, start, floor, mark)
}

func (set) differ(masks []uint64, a, b []byte) { differPortable(masks, a, b) }
