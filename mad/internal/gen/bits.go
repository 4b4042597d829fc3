package main

import (
	"fmt"
	"strings"
)

// piece is a scalar, a nested layout or a run of bytes, with the expression that names it.
type piece struct {
	field
	expr string
}

// pieces flattens a layout's arrays, except for those of bytes, which are copied whole.
func pieces(l *layout) []piece {
	var all []piece
	for _, f := range l.fields {
		if f.count == 0 || f.typ == "byte" {
			all = append(all, piece{f, "x." + f.name})
			continue
		}
		for i := range f.count {
			element := f
			element.count, element.offset = 0, f.offset+i*f.bits
			all = append(all, piece{element, fmt.Sprintf("x.%s[%d]", f.name, i)})
		}
	}
	return all
}

func (p piece) isWord() bool {
	return p.offset%8 == 0 && (p.bits == 16 || p.bits == 32 || p.bits == 64)
}

// span returns the first and the last byte that p touches.
func (p piece) span() (first, last int) { return p.offset / 8, (p.offset + p.totalBits() - 1) / 8 }

// within returns p's mask in byte i, and how far its value must move left to lie there.
func (p piece) within(i int) (mask, left int) {
	left = 8*(i+1) - p.offset - p.bits
	return 0xff >> max(0, p.offset-8*i) &^ (1<<max(0, left) - 1), left
}

func shift(expr string, left int) string {
	switch {
	case left > 0:
		return fmt.Sprintf("%s<<%d", expr, left)
	case left < 0:
		return fmt.Sprintf("%s>>%d", expr, -left)
	}
	return expr
}

func masked(expr string, mask int) string {
	if mask == 0xff {
		return expr
	}
	return fmt.Sprintf("%s&%#02x", expr, mask)
}

func (p *printer) encoder(l *layout) {
	p.linef("func (x *%s) encode(b []byte) {\n_ = b[%d]", l.name, l.size-1)
	var terms []string // of the byte being assembled
	for _, f := range pieces(l) {
		first, last := f.span()
		switch {
		case f.nested != nil:
			p.linef("%s.encode(b[%d:%d])", f.expr, first, last+1)
		case f.count > 0:
			p.linef("copy(b[%d:%d], %s[:])", first, last+1, f.expr)
		case f.isWord():
			p.linef("binary.BigEndian.PutUint%d(b[%d:], uint%[1]d(%[3]s))", f.bits, first, f.expr)
		default:
			for i := first; i <= last; i++ {
				mask, left := f.within(i)
				if f.typ == "bool" {
					terms = append(terms, shift("bit("+f.expr+")", left))
				} else {
					terms = append(terms, masked("byte("+shift(f.expr, left)+")", mask))
				}
				if mask&1 != 0 {
					p.linef("b[%d] = %s", i, strings.Join(terms, " | "))
					terms = nil
				}
			}
		}
	}
	p.linef("}\n")
}

func (p *printer) decoder(l *layout) {
	p.linef("func (x *%s) decode(b []byte) {\n_ = b[%d]", l.name, l.size-1)
	for _, f := range pieces(l) {
		first, last := f.span()
		switch {
		case f.nested != nil:
			p.linef("%s.decode(b[%d:%d])", f.expr, first, last+1)
		case f.count > 0:
			p.linef("copy(%s[:], b[%d:%d])", f.expr, first, last+1)
		case f.isWord():
			p.linef("%s = %s(binary.BigEndian.Uint%d(b[%d:]))", f.expr, f.typ, f.bits, first)
		case f.typ == "bool":
			mask, _ := f.within(first)
			p.linef("%s = b[%d]&%#02x != 0", f.expr, first, mask)
		default:
			var terms []string
			for i := first; i <= last; i++ {
				mask, left := f.within(i)
				terms = append(terms, shift(f.typ+"("+masked(fmt.Sprintf("b[%d]", i), mask)+")", -left))
			}
			p.linef("%s = %s", f.expr, strings.Join(terms, " | "))
		}
	}
	p.linef("}\n")
}
