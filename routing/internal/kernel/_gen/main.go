// Command gen writes the assembly of package kernel. Each kernel is written once, for any vector width.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// batch is kernel.Batch.
const batch = 64

func main() {
	ConstraintExpr("amd64,!purego")
	for _, s := range []set{{"AVX2", 32}, {"AVX512", 64}} {
		s.transpose()
		s.steer()
		s.relax()
		if !s.wide() { // 512 bits compare no faster
			s.differ()
		}
	}
	Generate()
}

// set is an instruction set, and hides what differs between the two.
type set struct {
	name  string
	bytes int // in a vector
}

func (s set) wide() bool { return s.bytes == 64 }

func (s set) begin(kernel, signature string) {
	TEXT(kernel+s.name, NOSPLIT, signature)
	Pragma("noescape")
}

func param(name string) Register { return Load(Param(name), GP64()) }

func (s set) vector() VecVirtual {
	if s.wide() {
		return ZMM()
	}
	return YMM()
}

func (s set) move(from, to Op) {
	if s.wide() {
		VMOVDQU64(from, to)
	} else {
		VMOVDQU(from, to)
	}
}

func (s set) load(from Op) VecVirtual {
	v := s.vector()
	s.move(from, v)
	return v
}

// spread fills a vector with the low byte of r.
func (s set) spread(r Register) VecVirtual {
	low, v := XMM(), s.vector()
	VMOVD(r, low)
	VPBROADCASTB(low, v)
	return v
}

func (s set) constant(value uint32) VecVirtual {
	r := GP32()
	MOVL(U32(value), r)
	return s.spread(r)
}

func (s set) byteParam(name string) VecVirtual { return s.spread(Load(Param(name), GP32())) }

func (s set) and(a Op, b VecVirtual) VecVirtual {
	v := s.vector()
	if s.wide() {
		VPANDQ(a, b, v)
	} else {
		VPAND(a, b, v)
	}
	return v
}

// equal returns a mask of the bytes in which a and b agree.
func (s set) equal(a Op, b VecVirtual) Register {
	var mask Register = s.vector()
	if s.wide() {
		mask = K()
	}
	VPCMPEQB(a, b, mask)
	return mask
}

// atLeast returns a mask of the bytes in which a >= b, without sign.
func (s set) atLeast(a, b VecVirtual) Register {
	larger := s.vector()
	VPMAXUB(a, b, larger)
	return s.equal(a, larger)
}

// without returns the mask a less the mask b.
func (s set) without(a, b Register) Register {
	if s.wide() {
		KANDNQ(a, b, a)
	} else {
		VPANDN(a, b, a)
	}
	return a
}

// bits returns a bit for each byte of mask.
func (s set) bits(mask Register) Register {
	bits := GP64()
	if s.wide() {
		KMOVQ(mask, bits)
	} else {
		VPMOVMSKB(mask, bits.As32())
	}
	return bits
}

// blend copies from to into wherever mask is set.
func (s set) blend(mask Register, from Op, into VecVirtual) {
	if s.wide() {
		VMOVDQU8(from, mask, into)
	} else {
		VPBLENDVB(mask, from, into, into)
	}
}
