package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func (s set) steer() {
	s.begin("steer", "func(column, ports, first, total *byte, n int, rest byte)")
	column, ports, first, total, n := param("column"), param("ports"), param("first"), param("total"), param("n")
	rest, i := s.byteParam("rest"), GP64()
	XORQ(i, i)
	Label("next")
	for offset := 0; offset < batch; offset += s.bytes {
		at := func(base Register) Mem { return Mem{Base: base, Index: i, Scale: 1, Disp: offset} }
		sum, entries := s.vector(), s.load(at(column))
		VPADDUSB(at(first), rest, sum)
		s.blend(s.equal(at(total), sum), at(ports), entries)
		s.move(entries, at(column))
	}
	ADDQ(U8(batch), i)
	CMPQ(i, n)
	JLT(LabelRef("next"))
	VZEROUPPER()
	RET()
}

func (s set) relax() {
	const linkSize, portOffset, cellShift, far, hop = 8, 4, 7, 254, 2
	s.begin("relax", "func(cell, cells *byte, links *int32, n, start int, floor, mark byte) bool")
	cell, cells, links, n, i := param("cell"), param("cells"), param("links"), param("n"), param("start")
	unmarked, left, zero := s.constant(far), GP64(), GP64()
	var nearest, ports []VecVirtual
	for range batch / s.bytes {
		nearest, ports = append(nearest, s.load(unmarked)), append(ports, s.load(unmarked))
	}
	MOVQ(n, left)
	XORQ(zero, zero)

	Label("next")
	link, peer, port := Mem{Base: links, Index: i, Scale: linkSize}, GP64(), s.vector()
	MOVL(link, peer.As32())
	SHLQ(U8(cellShift), peer)
	VPBROADCASTB(link.Offset(portOffset), port)
	for part := range nearest {
		distance := s.and(Mem{Base: cells, Index: peer, Scale: 1, Disp: part * s.bytes}, unmarked)
		VPMINUB(distance, nearest[part], nearest[part])
		s.blend(s.equal(distance, nearest[part]), port, ports[part])
	}
	INCQ(i)
	CMPQ(i, n)
	CMOVQEQ(zero, i)
	DECQ(left)
	JNZ(LabelRef("next"))

	floor, mark, step, changed := s.and(s.byteParam("floor"), unmarked), s.byteParam("mark"), s.constant(hop), zero
	for part, offer := range nearest {
		at := Mem{Base: cell, Disp: part * s.bytes}
		distance, port := s.load(at), s.load(at.Offset(batch))
		present := s.and(distance, unmarked)
		VPADDUSB(step, offer, offer)
		take := s.without(s.atLeast(present, floor), s.atLeast(offer, present))
		VPADDB(mark, offer, offer)
		s.blend(take, offer, distance)
		s.blend(take, ports[part], port)
		s.move(distance, at)
		s.move(port, at.Offset(batch))
		ORQ(s.bits(take), changed)
	}
	result := GP8()
	TESTQ(changed, changed)
	SETNE(result)
	Store(result, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

func (s set) differ() {
	s.begin("differ", "func(masks *uint64, a, b *byte, n int)")
	masks, a, b, n := param("masks"), param("a"), param("b"), param("n")
	Label("next")
	same := s.bits(s.equal(Mem{Base: a}, s.load(Mem{Base: b})))
	upper := s.bits(s.equal(Mem{Base: a, Disp: s.bytes}, s.load(Mem{Base: b, Disp: s.bytes})))
	SHLQ(U8(s.bytes), upper)
	ORQ(upper, same)
	NOTQ(same)
	MOVQ(same, Mem{Base: masks})
	ADDQ(U8(8), masks)
	ADDQ(U8(batch), a)
	ADDQ(U8(batch), b)
	DECQ(n)
	JNZ(LabelRef("next"))
	VZEROUPPER()
	RET()
}

// tile is the side of the square that one 128-bit lane transposes.
const tile = 16

// transpose moves 16 columns at a time. Each lane of a vector takes its own 16 rows,
// so the bytes never cross 128-bit lanes and each store is a whole vector of one output row.
func (s set) transpose() {
	s.begin("transpose", "func(dst *byte, dstStride int, src *byte, srcStride, rows, columns int)")
	dst, dstStride, src, srcStride, columns := param("dst"), param("dstStride"), param("src"), param("srcStride"), param("columns")
	spill := AllocLocal(tile / 2 * s.bytes)
	laneStride, row, in := GP64(), GP64(), GP64()
	IMUL3Q(U8(tile), srcStride, laneStride)

	ahead, further := GP64(), GP64()
	IMUL3Q(U8(tile), dstStride, ahead)
	IMUL3Q(U8(tile+1), dstStride, further)

	Label("columns")
	XORQ(row, row)
	Label("rows")
	MOVQ(row, in)
	IMULQ(srcStride, in)
	ADDQ(src, in)
	for i, v := range s.interleave(in, srcStride, laneStride) {
		s.move(v, spill.Offset(i*s.bytes))
	}
	lower, out := s.interleave(in, srcStride, laneStride), GP64()
	LEAQ(Mem{Base: dst, Index: row, Scale: 1}, out)
	for i, v := range lower {
		upper, even := s.load(spill.Offset(i*s.bytes)), s.vector()
		VPUNPCKLQDQ(v, upper, even)
		VPUNPCKHQDQ(v, upper, upper)
		// The rows of a table are far apart, so the processor does not fetch them ahead by itself.
		PREFETCHT0(Mem{Base: out, Index: ahead, Scale: 1})
		PREFETCHT0(Mem{Base: out, Index: further, Scale: 1})
		s.move(even, Mem{Base: out})
		s.move(upper, Mem{Base: out, Index: dstStride, Scale: 1})
		LEAQ(Mem{Base: out, Index: dstStride, Scale: 2}, out)
	}
	ADDQ(U8(s.bytes), row)
	CMPQ(row, param("rows"))
	JLT(LabelRef("rows"))

	ADDQ(ahead, dst)
	ADDQ(U8(tile), src)
	SUBQ(U8(tile), columns)
	JGT(LabelRef("columns"))
	VZEROUPPER()
	RET()
}

// interleave loads eight rows into each lane and advances in past them.
// Vector i of the result has the eight bytes of column 2i, then those of column 2i+1.
func (s set) interleave(in, stride, laneStride Register) []VecVirtual {
	rows := make([]VecVirtual, tile/2)
	for i := range rows {
		v := s.vector()
		if second := (Mem{Base: in, Index: laneStride, Scale: 1}); s.wide() {
			third := GP64()
			LEAQ(Mem{Base: in, Index: laneStride, Scale: 2}, third)
			VBROADCASTI32X4(Mem{Base: in}, v)
			VINSERTI32X4(U8(1), second, v, v)
			VINSERTI32X4(U8(2), Mem{Base: third}, v, v)
			VINSERTI32X4(U8(3), Mem{Base: third, Index: laneStride, Scale: 1}, v, v)
		} else {
			VBROADCASTI128(Mem{Base: in}, v)
			VINSERTI128(U8(1), second, v, v)
		}
		ADDQ(stride, in)
		rows[i] = v
	}
	stages := [][2]func(...Op){{VPUNPCKLBW, VPUNPCKHBW}, {VPUNPCKLWD, VPUNPCKHWD}, {VPUNPCKLDQ, VPUNPCKHDQ}}
	for stage, unpack := range stages {
		var next []VecVirtual
		for group, size := 0, 1<<stage; group < len(rows); group += 2 * size {
			for i := group; i < group+size; i++ {
				low, high := s.vector(), s.vector()
				unpack[0](rows[i+size], rows[i], low)
				unpack[1](rows[i+size], rows[i], high)
				next = append(next, low, high)
			}
		}
		rows = next
	}
	return rows
}
