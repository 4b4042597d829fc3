package main

import (
	"fmt"
	"go/token"
	"strconv"
	"strings"
)

const (
	recordSuffix  = "Record"
	maxComponents = 64
)

// component is the run of bits that one bit of a component mask selects.
type component struct {
	path         string // as in mad.Field; empty if reserved
	offset, bits int
}

func (l *layout) isRecord() bool {
	return l.class == "ClassSA" && strings.HasSuffix(l.name, recordSuffix)
}

// components numbers the fields of l, reserved ones included, as the specification does.
func components(l *layout, prefix string, base int) ([]component, error) {
	var all []component
	for _, f := range l.fields {
		whole := component{offset: base + f.offset, bits: f.totalBits()}
		if token.IsExported(f.name) {
			whole.path = prefix + f.name
		}
		var parts []component
		var err error
		switch rule := f.tag.Get("components"); {
		case rule == "join" && len(all) > 0:
			all[len(all)-1].bits += whole.bits
		case rule != "":
			parts, err = whole.split(rule, f)
		case f.nested != nil && f.count == 0 && len(f.nested.fields) > 1:
			parts, err = components(f.nested, whole.path+".", whole.offset)
		default:
			parts = []component{whole}
		}
		if err != nil {
			return nil, err
		}
		all = append(all, parts...)
	}
	if len(all) > maxComponents {
		return nil, fmt.Errorf("%d components do not fit in a mask", len(all))
	}
	return all, nil
}

// split divides c by a rule such as "8x8" (eight parts of 8 bits) or "8+56".
func (c component) split(rule string, f field) ([]component, error) {
	widths := strings.Split(rule, "+")
	if count, width, ok := strings.Cut(rule, "x"); ok {
		n, _ := strconv.Atoi(count)
		widths = strings.Fields(strings.Repeat(width+" ", max(n, 0)))
	}
	var parts []component
	end := c.offset
	for _, width := range widths {
		part := c
		part.offset = end
		part.bits, _ = strconv.Atoi(width)
		end += part.bits
		parts = append(parts, part)
	}
	if end != c.offset+c.bits {
		return nil, fmt.Errorf("%s: components %q do not add up to %d bits", f.name, rule, c.bits)
	}
	return parts, nil
}

// masks writes a record's constants and its Components method.
func (p *printer) masks(l *layout) {
	var names []string
	values := map[string]uint64{}
	for bit, c := range l.components {
		if c.path != "" && values[c.path] == 0 {
			names = append(names, c.path)
		}
		values[c.path] |= 1 << bit
	}
	p.linef("// The components of [%s].\nconst (", l.name)
	for _, name := range names {
		leaf := name[strings.LastIndex(name, ".")+1:]
		p.linef("%sMask%s ComponentMask = %#x", strings.TrimSuffix(l.name, recordSuffix), leaf, values[name])
	}
	p.linef(")\n\n// Components tells what each bit of a [ComponentMask] selects, from bit 0 on.")
	p.linef("func (*%s) Components() []Field {\nreturn []Field{", l.name)
	for _, c := range l.components {
		p.linef("{%q, %d, %d},", c.path, c.offset, c.bits)
	}
	p.linef("}\n}\n")
}
