// Package kernel holds the inner loops of routing. Each comes in plain Go, in AVX2 and, where
// that pays, in AVX-512, and all give the same bytes. The tag purego leaves only the first.
package kernel

//go:generate go run -C _gen . -out ../kernel_amd64.s -stubs ../stubs_amd64.go -pkg kernel

// Batch is the number of bytes on which the kernels work at once. Every length is a multiple of it.
const Batch = 64

// A distance is twice a number of hops, so that the lowest bit is free for a mark.
const (
	// Hop is the distance over one cable.
	Hop = 2
	// Far is the distance where there is no route.
	Far = 254
	// Mark is the bit that is no part of the distance.
	Mark = 1
)

// Link is a cable between two switches, seen from one of them. The assembly knows its layout.
type Link struct {
	Peer           int32
	Port, PeerPort uint8
	// Slot is free for the owner of a list of links.
	Slot uint8
}

// Cell is the routes of one switch to [Batch] destinations. The assembly knows its layout.
type Cell struct {
	Distance, Port [Batch]byte
}

// set is an instruction set.
type set uint8

const (
	portable set = iota
	avx2
	avx512
)

// Transpose sets dst[c*dstStride+r] to src[r*srcStride+c]. Rows and columns are multiples of [Batch].
func Transpose(dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	if rows > 0 && columns > 0 {
		_, _ = dst[(columns-1)*dstStride+rows-1], src[(rows-1)*srcStride+columns-1]
		best.transpose(dst, dstStride, src, srcStride, rows, columns)
	}
}

// Steer copies ports[i] to column[i] wherever first[i]+rest, which saturates, equals total[i].
// The length of column is a multiple of [Batch].
func Steer(column, ports, first, total []byte, rest byte) {
	if n := len(column); n > 0 {
		best.steer(column, ports[:n], first[:n], total[:n], rest)
	}
}

// Relax offers cell a route by each of links, whose peers must be indexes in cells. It takes
// the shortest, with mark added, wherever that is shorter than a present distance of at least
// floor. Of equal links the one before links[start] is preferred, then the one before that,
// and so on round the list. Relax reports whether cell changed.
func Relax(cell *Cell, cells []Cell, links []Link, start int, floor, mark byte) bool {
	return len(links) > 0 && best.relax(cell, cells, links, start%len(links), floor, mark)
}

// Differ sets bit i%64 of masks[i/64] where a[i] and b[i] differ, and clears it elsewhere.
func Differ(masks []uint64, a, b []byte) {
	if n := len(masks) * Batch; n > 0 {
		best.differ(masks, a[:n], b[:n])
	}
}
