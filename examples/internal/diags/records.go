package diags

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/plaintext"
)

//go:embed records.tmpl
var recordTemplates string

// RecordStyle tells how the records of subnet administration are printed.
type RecordStyle struct {
	ShowKeys bool
	Names    NameMap
	// Ports gives the members of multicast groups their names, by port GUID.
	Ports map[mad.GUID]*mad.NodeRecord
}

// Write prints records as saquery does. The view is the name of the record's type,
// or another of those in records.tmpl.
func (s *RecordStyle) Write(w io.Writer, view string, records []mad.Attribute) error {
	views, err := template.New("records").Funcs(s.functions()).Parse(recordTemplates)
	buffered := bufio.NewWriter(w)
	for i := 0; err == nil && i < len(records); i++ {
		err = views.ExecuteTemplate(buffered, view, records[i])
	}
	return cmp.Or(err, buffered.Flush())
}

func (s *RecordStyle) functions() template.FuncMap {
	name := func(r *mad.NodeRecord) string { return s.Names.Name(r.Info.NodeGUID, r.Description.String()) }
	return template.FuncMap{
		"d": numberFormat("%*d"), "x": numberFormat("0x%0*x"), "X": numberFormat("0x%0*X"),
		"bits": fieldBits, "safe": plaintext.Printable, "name": name,
		"octets":     func(r mad.Attribute, first, count int) uint64 { return wireBits(r, 8*first, 8*(first+count)) },
		"nth":        func(block reflect.Value, size, i int) int { return int(unsigned(block))*size + i },
		"mlid":       func(i int) mad.LID { return mad.MinMulticastLID + mad.LID(i) },
		"portInfo":   func(p mad.PortInfo) string { return PortInfo(&p, "\t\t", s.ShowKeys) },
		"serviceKey": func(k mad.ServiceKey) string { return fmt.Sprintf("0x%x", k[:]) },
		"nodeType": func(t mad.NodeType) string {
			names := map[mad.NodeType]string{mad.NodeCA: "Channel Adapter", mad.NodeSwitch: "Switch", mad.NodeRouter: "Router"}
			return cmp.Or(names[t], "UNKNOWN")
		},
		"dataLabel": func(width, i int) string {
			label := fmt.Sprintf("ServiceData%d.%d", width, i+1)
			return label + strings.Repeat(".", 24-len(label))
		},
		// ProxyJoin is the top bit of its byte, but OpenSM on a little-endian host sets the bottom one.
		"proxy": func(r *mad.MCMemberRecord) uint8 { return min(r.Append(nil)[49]&0x81, 1) },
		"portName": func(gid mad.GID) string {
			if node := s.Ports[gid.GUID()]; node != nil {
				return name(node)
			}
			return "<unknown>"
		},
		"secret": func(text string) string {
			if s.ShowKeys {
				return text
			}
			return "<not displayed>"
		},
	}
}

func numberFormat(format string) func(reflect.Value, ...int) string {
	return func(n reflect.Value, width ...int) string { return fmt.Sprintf(format, cmp.Or(width...), unsigned(n)) }
}

func unsigned(n reflect.Value) uint64 { return n.Convert(reflect.TypeFor[uint64]()).Uint() }

type laidOut interface {
	mad.Attribute
	Layout() []mad.Field
}

func fieldBits(r laidOut, first, last string) uint64 {
	fields := r.Layout()
	find := func(name string) mad.Field {
		return fields[slices.IndexFunc(fields, func(f mad.Field) bool { return f.Name == name })]
	}
	return wireBits(r, find(first).Offset, find(last).Offset+find(last).Bits)
}

func wireBits(r mad.Attribute, first, end int) uint64 {
	data := r.Append(nil)
	var n uint64
	for bit := first; bit < end; bit++ {
		n = n<<1 | uint64(data[bit/8]>>(7-bit%8)&1)
	}
	return n
}

// Filter is a query whose components are named as text, as on a command line.
type Filter struct {
	Record mad.Record
	Mask   mad.ComponentMask
}

// Set asks for a value in the named components, which must be neighbours. It does
// nothing if the record lacks them.
func (f *Filter) Set(value *big.Int, names ...string) error {
	var mask mad.ComponentMask
	width, end := 0, 0
	for i, c := range f.Record.Components() {
		if slices.Contains(names, c.Name) {
			mask, width, end = mask|1<<i, width+c.Bits, c.Offset+c.Bits
		}
	}
	if mask == 0 {
		return nil
	}
	if value.Sign() < 0 || value.BitLen() > width {
		return fmt.Errorf("%v does not fit in the %d bits of %s", value, width, strings.Join(names, " and "))
	}
	data := f.Record.Append(nil)
	for i := range width {
		bit := end - 1 - i
		data[bit/8] = data[bit/8]&^(0x80>>(bit%8)) | byte(value.Bit(i))<<(7-bit%8)
	}
	f.Mask |= mask
	return f.Record.Decode(data)
}
