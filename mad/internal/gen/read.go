package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
)

// layout is one marked struct.
type layout struct {
	name, file string
	size       int    // in bytes
	class, id  string // empty unless it is an attribute
	fields     []field
	components []component // of a record
	syntax     *ast.StructType
}

// field is one field of a layout. For an array it describes one element.
type field struct {
	name, typ    string
	offset, bits int
	count        int // of array elements; 0 for no array
	nested       *layout
	embedded     bool
	tag          reflect.StructTag
}

func (f field) totalBits() int { return f.bits * max(f.count, 1) }

type reader struct {
	types   map[string]ast.Expr
	layouts map[string]*layout
}

var builtinBits = map[string]int{"bool": 1, "byte": 8, "uint8": 8, "uint16": 16, "uint32": 32, "uint64": 64}

func readLayouts(dir string) ([]*layout, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	r := reader{types: map[string]ast.Expr{}, layouts: map[string]*layout{}}
	var all []*layout
	for _, path := range paths {
		if strings.HasSuffix(path, "_gen.go") || strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		all = append(all, r.collect(path, file)...)
	}
	for _, l := range all {
		if err := r.resolve(l); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", l.file, l.name, err)
		}
	}
	for _, l := range all {
		if !l.isRecord() {
			continue
		}
		l.components, err = components(l, "", 0)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", l.file, l.name, err)
		}
	}
	return all, nil
}

func (r reader) collect(path string, file *ast.File) []*layout {
	var found []*layout
	for _, decl := range file.Decls {
		gen, ok := decl.(*ast.GenDecl)
		if !ok || gen.Tok != token.TYPE {
			continue
		}
		spec := gen.Specs[0].(*ast.TypeSpec)
		r.types[spec.Name.Name] = spec.Type
		syntax, ok := spec.Type.(*ast.StructType)
		if !ok || gen.Doc == nil {
			continue
		}
		if mark, ok := strings.CutPrefix(gen.Doc.List[len(gen.Doc.List)-1].Text, "//mad:layout "); ok {
			l := &layout{name: spec.Name.Name, file: path, syntax: syntax}
			_, _ = fmt.Sscan(mark, &l.size, &l.class, &l.id) // The last two are optional, and resolve checks the size.
			r.layouts[l.name] = l
			found = append(found, l)
		}
	}
	return found
}

func (r reader) resolve(l *layout) error {
	offset := 0
	for _, syntax := range l.syntax.Fields.List {
		f, err := r.field(syntax)
		if err != nil {
			return err
		}
		f.offset = offset
		if (f.count > 0 || f.nested != nil) && offset%8 != 0 {
			return fmt.Errorf("%s does not start on a byte", f.name)
		}
		offset += f.totalBits()
		l.fields = append(l.fields, f)
	}
	if offset != 8*l.size {
		return fmt.Errorf("the fields take %d bits, and %d bytes are %d", offset, l.size, 8*l.size)
	}
	return nil
}

func (r reader) field(syntax *ast.Field) (field, error) {
	f := field{name: types.ExprString(syntax.Type), embedded: len(syntax.Names) == 0}
	if len(syntax.Names) > 1 {
		return f, fmt.Errorf("%s shares its line with another field", syntax.Names[0])
	}
	if !f.embedded {
		f.name = syntax.Names[0].Name
	}
	if syntax.Tag != nil {
		f.tag = reflect.StructTag(strings.Trim(syntax.Tag.Value, "`"))
	}
	element := syntax.Type
	if array, ok := r.underlying(element).(*ast.ArrayType); ok {
		f.count, _ = strconv.Atoi(types.ExprString(array.Len))
		element = array.Elt
	}
	f.typ = types.ExprString(element)
	f.nested = r.layouts[f.typ]
	if f.nested != nil {
		f.bits = 8 * f.nested.size
		return f, nil
	}
	room := builtinBits[types.ExprString(r.underlying(element))]
	f.bits = room
	if tag, ok := f.tag.Lookup("bits"); ok {
		f.bits, _ = strconv.Atoi(tag)
	}
	if f.bits <= 0 || f.bits > room {
		return f, fmt.Errorf("%s: type %s cannot hold %d bits", f.name, f.typ, f.bits)
	}
	return f, nil
}

func (r reader) underlying(typ ast.Expr) ast.Expr {
	if name, ok := typ.(*ast.Ident); ok && r.types[name.Name] != nil {
		return r.underlying(r.types[name.Name])
	}
	return typ
}
