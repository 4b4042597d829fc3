package kernel

import "encoding/binary"

// The portable kernels work on the eight bytes of a word at once.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	lows  = 0x7f * ones
)

func load(b []byte, i int) uint64     { return binary.LittleEndian.Uint64(b[i:]) }
func store(b []byte, i int, w uint64) { binary.LittleEndian.PutUint64(b[i:], w) }

// widen turns each high bit into a full byte.
func widen(w uint64) uint64 { return (w & highs >> 7) * 0xff }

// nonzero sets the high bit of each byte that is not zero. The other bits mean nothing.
func nonzero(w uint64) uint64 { return (w&lows + lows) | w }

// atLeast is 0xff in each byte where a >= b. Both have seven bits a byte.
func atLeast(a, b uint64) uint64 { return widen((a | highs) - b) }

// blend takes b where mask is set, and a elsewhere.
func blend(a, b, mask uint64) uint64 { return a ^ (a^b)&mask }

// exchange swaps the fields of b that mask selects with those of a that lie shift bits higher.
func exchange(a, b uint64, shift uint, mask uint64) (uint64, uint64) {
	t := (a>>shift ^ b) & mask
	return a ^ t<<shift, b ^ t
}

func transposePortable(dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	const bytes, pairs, quads = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff
	for c := 0; c < columns; c += 8 {
		for r := 0; r < rows; r += 8 {
			in, out := src[r*srcStride+c:], dst[c*dstStride+r:]
			w0, w1 := exchange(load(in, 0), load(in, srcStride), 8, bytes)
			w2, w3 := exchange(load(in, 2*srcStride), load(in, 3*srcStride), 8, bytes)
			w4, w5 := exchange(load(in, 4*srcStride), load(in, 5*srcStride), 8, bytes)
			w6, w7 := exchange(load(in, 6*srcStride), load(in, 7*srcStride), 8, bytes)
			w0, w2 = exchange(w0, w2, 16, pairs)
			w1, w3 = exchange(w1, w3, 16, pairs)
			w4, w6 = exchange(w4, w6, 16, pairs)
			w5, w7 = exchange(w5, w7, 16, pairs)
			w0, w4 = exchange(w0, w4, 32, quads)
			w1, w5 = exchange(w1, w5, 32, quads)
			w2, w6 = exchange(w2, w6, 32, quads)
			w3, w7 = exchange(w3, w7, 32, quads)
			for i, w := range [...]uint64{w0, w1, w2, w3, w4, w5, w6, w7} {
				store(out, i*dstStride, w)
			}
		}
	}
}

func steerPortable(column, ports, first, total []byte, rest byte) {
	b := uint64(rest) * ones
	for i := 0; i < len(column); i += 8 {
		a := load(first, i)
		sum := (a&lows + b&lows) ^ (a^b)&highs
		differs := (sum | widen(a&b|(a|b)&^sum)) ^ load(total, i)
		store(column, i, blend(load(ports, i), load(column, i), widen(nonzero(differs))))
	}
}

func relaxPortable(cell *Cell, cells []Cell, links []Link, start int, floor, mark byte) bool {
	var changed uint64
	for i := 0; i < Batch; i += 8 {
		nearest, port := uint64(lows), uint64(0)
		for _, part := range [...][]Link{links[start:], links[:start]} {
			for _, link := range part {
				hops := load(cells[link.Peer].Distance[:], i) >> 1 & lows
				mask := atLeast(nearest, hops)
				nearest, port = blend(nearest, hops, mask), blend(port, uint64(link.Port)*ones, mask)
			}
		}
		present := load(cell.Distance[:], i)
		hops := present >> 1 & lows
		offer := nearest + ones&^atLeast(nearest, lows)
		take := atLeast(hops, uint64(floor>>1)*ones) &^ atLeast(offer, hops)
		store(cell.Distance[:], i, blend(present, offer<<1|uint64(mark)*ones, take))
		store(cell.Port[:], i, blend(load(cell.Port[:], i), port, take))
		changed |= take
	}
	return changed != 0
}

func differPortable(masks []uint64, a, b []byte) {
	// Multiplying by gather moves the low bit of each byte into the top byte.
	const gather = 0x0102040810204080
	for m := range masks {
		mask := uint64(0)
		for i := 0; i < Batch; i += 8 {
			mask |= (nonzero(load(a, m*Batch+i)^load(b, m*Batch+i)) >> 7 & ones) * gather >> 56 << i
		}
		masks[m] = mask
	}
}
