package partition

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// MarshalText writes p as a partitions.conf that means the same to [Read] and to
// OpenSM. MTUs and rates are written as codes, with their real units in a comment.
func (p *Policy) MarshalText() ([]byte, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	if len(p.Partitions) == 0 {
		return []byte("Default=0x7fff : ALL=limited, SELF=full;\n"), nil
	}
	var out bytes.Buffer
	for i := range p.Partitions {
		p.Partitions[i].write(&out)
	}
	if out.Len() > maxTextSize {
		return nil, fmt.Errorf("the policy is too large to be read back: the limit is %d MiB", maxTextSize>>20)
	}
	return out.Bytes(), nil
}

// write gives each group a definition of its own, because OpenSM holds an IP
// group to the MTU and rate of the definition that it is in. Groups come first,
// so that one of them can replace the broadcast group.
func (p *Partition) write(out *bytes.Buffer) {
	for _, group := range p.Groups {
		p.writeHeader(out, "", group.MTU, group.Rate)
		group.write(out)
		out.WriteString("\tNONE;\n") // OpenSM misreads a line that has only the semicolon.
	}
	members := p.Members
	for first := true; first || len(members) > 0; first = false {
		index0 := len(members) > 0 && members[0].Index0
		run := slices.IndexFunc(members, func(m Member) bool { return m.Index0 != index0 })
		if run < 0 {
			run = len(members)
		}
		flags := ""
		if index0 {
			flags = ", indx0"
		}
		if first && p.Exclusive {
			flags += ", exclusive" // which OpenSM passes over
		}
		if first && p.IPoIB {
			p.writeHeader(out, flags+", ipoib", p.MTU, p.Rate)
		} else {
			p.writeHeader(out, flags, 0, 0)
		}
		writeMembers(out, members[:run])
		members = members[run:]
	}
}

func (p *Partition) writeHeader(out *bytes.Buffer, flags string, mtu mad.MTU, rate mad.Rate) {
	fmt.Fprintf(out, "%s=%v%s", p.Name, p.Key.Base(), flags)
	writeFlag(out, ", sl=%d", p.SL)
	writeFlag(out, ", mtu=%d", mtu)
	writeFlag(out, ", rate=%d", rate)
	out.WriteString(" :")
	if mtu != 0 || rate != 0 {
		fmt.Fprintf(out, " # %v bytes, %v", cmp.Or(mtu, defaultMTU), cmp.Or(rate, defaultRate))
	}
	out.WriteByte('\n')
}

func (g Group) write(out *bytes.Buffer) {
	fmt.Fprintf(out, "\tmgid=%v, sl=%d", g.MGID, g.SL)
	if g.MGID.Scope() != linkLocal {
		writeFlag(out, ", scope=%d", g.MGID.Scope())
	}
	writeFlag(out, ", Q_Key=%#x", g.QKey)
	writeFlag(out, ", TClass=%d", g.TClass)
	writeFlag(out, ", FlowLabel=%#x", g.FlowLabel)
	out.WriteByte('\n')
}

func writeFlag[T ~uint8 | ~uint32](out *bytes.Buffer, format string, value T) {
	if value != 0 {
		fmt.Fprintf(out, format, value)
	}
}

func writeMembers(out *bytes.Buffer, members []Member) {
	if len(members) == 0 {
		out.WriteString("\tNONE")
	}
	for i, member := range members {
		if i > 0 {
			out.WriteString(",\n")
		}
		out.WriteByte('\t')
		out.Write(member.appendTo(out.AvailableBuffer()))
	}
	out.WriteString(";\n")
}
