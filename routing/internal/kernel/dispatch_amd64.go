//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// best is the widest set that the processor has. GODEBUG=cpu.avx512bw=off and cpu.avx2=off narrow it.
var best = func() set {
	switch {
	case !cpu.X86.HasAVX2:
		return portable
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW:
		return avx512
	}
	return avx2
}()

func (s set) transpose(dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	switch s {
	case avx512:
		transposeAVX512(&dst[0], dstStride, &src[0], srcStride, rows, columns)
	case avx2:
		transposeAVX2(&dst[0], dstStride, &src[0], srcStride, rows, columns)
	default:
		transposePortable(dst, dstStride, src, srcStride, rows, columns)
	}
}

func (s set) steer(column, ports, first, total []byte, rest byte) {
	switch s {
	case avx512:
		steerAVX512(&column[0], &ports[0], &first[0], &total[0], len(column), rest)
	case avx2:
		steerAVX2(&column[0], &ports[0], &first[0], &total[0], len(column), rest)
	default:
		steerPortable(column, ports, first, total, rest)
	}
}

func (s set) relax(cell *Cell, cells []Cell, links []Link, start int, floor, mark byte) bool {
	switch s {
	case avx512:
		return relaxAVX512(&cell.Distance[0], &cells[0].Distance[0], &links[0].Peer, len(links), start, floor, mark)
	case avx2:
		return relaxAVX2(&cell.Distance[0], &cells[0].Distance[0], &links[0].Peer, len(links), start, floor, mark)
	}
	return relaxPortable(cell, cells, links, start, floor, mark)
}

func (s set) differ(masks []uint64, a, b []byte) {
	switch s {
	case avx2, avx512:
		differAVX2(&masks[0], &a[0], &b[0], len(masks))
	default:
		differPortable(masks, a, b)
	}
}
