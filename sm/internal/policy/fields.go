package policy

import (
	"math"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/codec"
)

// writer and reader know the stored form of each part of a State. A file's digest depends on it too.
type (
	writer struct{ codec.Writer }
	reader struct{ *codec.Reader }
)

// maxCount leaves room for more changes.
const maxCount = math.MaxInt64

func (w *writer) stamp(s Stamp) {
	w.Number(s.Count)
	if s.Count > 0 {
		w.Word(uint64(s.Author))
	}
}

func (r reader) stamp() (s Stamp) {
	s.Count = r.Number(maxCount)
	if s.Count > 0 {
		s.Author = Author(r.Word())
	}
	return s
}

func writeCell[T any](w *writer, c cell[T], value func(T)) {
	for _, v := range c {
		w.stamp(v.stamp)
		value(v.value)
	}
}

func readCell[T any](r reader, value func() T) (c cell[T]) {
	for r.More() {
		c = append(c, version[T]{r.stamp(), value()})
	}
	return c
}

func (w *writer) memberID(id memberID) {
	w.Number(uint64(id.ports))
	if id.ports == 0 {
		w.Word(uint64(id.guid))
	}
}

func (r reader) memberID() (id memberID) {
	id.ports = partition.Keyword(r.Number(uint64(partition.Self)))
	if id.ports == 0 {
		id.guid = mad.GUID(r.Word())
	}
	return id
}

// partition writes all but the key, and takes nil.
func (w *writer) partition(part *partition.Partition) {
	w.Flag(part != nil)
	if part == nil {
		return
	}
	w.Blob([]byte(part.Name))
	w.Flag(part.IPoIB)
	w.Flag(part.Exclusive)
	w.Bytes = append(w.Bytes, byte(part.SL), byte(part.MTU), byte(part.Rate))
	w.Count(len(part.Members))
	for _, member := range part.Members {
		w.memberID(idOf(member))
		w.Number(uint64(member.Membership))
		w.Flag(member.Index0)
	}
	w.Count(len(part.Groups))
	for _, group := range part.Groups {
		w.Bytes = append(append(w.Bytes, group.MGID[:]...), byte(group.SL), byte(group.MTU), byte(group.Rate), group.TClass)
		w.Number(uint64(group.QKey))
		w.Number(uint64(group.FlowLabel))
	}
}

func (r reader) partition(key mad.PKey) *partition.Partition {
	if !r.Flag() {
		return nil
	}
	part := &partition.Partition{Key: key, Name: string(r.Blob()), IPoIB: r.Flag(), Exclusive: r.Flag()}
	codes := r.Fixed(3)
	part.SL, part.MTU, part.Rate = mad.SL(codes[0]), mad.MTU(codes[1]), mad.Rate(codes[2])
	for range r.Count() {
		member := r.memberID().member(level(r.Number(uint64(partition.Both))) + 1)
		member.Index0 = r.Flag()
		part.Members = append(part.Members, member)
	}
	for range r.Count() {
		mgid, codes := mad.GID(r.Fixed(len(mad.GID{}))), r.Fixed(4)
		part.Groups = append(part.Groups, partition.Group{
			MGID: mgid, SL: mad.SL(codes[0]), MTU: mad.MTU(codes[1]), Rate: mad.Rate(codes[2]), TClass: codes[3],
			QKey: mad.QKey(r.Number(math.MaxUint32)), FlowLabel: uint32(r.Number(math.MaxUint32)),
		})
	}
	return part
}

func (w *writer) fileHead(head fileHead) {
	w.Bytes = append(w.Bytes, head.digest[:]...)
	w.Flag(head.mixed)
	w.Count(len(head.order))
	for _, key := range head.order {
		w.Number(uint64(key))
	}
}

func (r reader) fileHead() fileHead {
	head := fileHead{digest: Digest(r.Fixed(len(Digest{}))), mixed: r.Flag()}
	for range r.Count() {
		head.order = append(head.order, r.key())
	}
	return head
}

func (r reader) key() mad.PKey { return mad.PKey(r.Number(uint64(mad.DefaultPKey))) }

func (w *writer) settingsEdit(edit settingsEdit) {
	w.Number(uint64(edit.kind))
	w.stamp(edit.birth.stamp)
	w.Number(uint64(edit.birth.index))
	w.partition(edit.part)
}

func (r reader) settingsEdit(key mad.PKey) settingsEdit {
	return settingsEdit{settingsKind(r.Number(uint64(settingsRemoved))), place{r.stamp(), uint32(r.Number(math.MaxUint32))}, r.partition(key)}
}

func (w *writer) memberEdit(edit memberEdit) {
	w.Number(uint64(edit.level))
	w.Flag(edit.index0)
	w.Number(uint64(edit.index))
	w.stamp(edit.birth)
}

func (r reader) memberEdit() memberEdit {
	return memberEdit{level(r.Number(uint64(partition.Both) + 1)), r.Flag(), uint32(r.Number(math.MaxUint32)), r.stamp()}
}

// holdAmended takes the place of the flag for [Hold.Contradicted], which it implies.
const holdAmended = 2

func (w *writer) hold(hold Hold) {
	if !hold.Active() {
		return
	}
	if hold.Amended {
		w.Number(holdAmended)
	} else {
		w.Flag(hold.Contradicted)
	}
	w.Number(hold.Since)
	for _, ports := range [][]mad.GUID{hold.Awaited, hold.Expected} {
		w.Count(len(ports))
		for _, port := range ports {
			w.Word(uint64(port))
		}
	}
	for _, d := range hold.Differences {
		w.Word(uint64(d.Port))
		for _, n := range []uint64{uint64(d.Kind), uint64(d.Partition), uint64(d.Held), uint64(d.Planned)} {
			w.Number(n)
		}
	}
}

func (r reader) hold() Hold {
	doubt := r.Number(holdAmended)
	hold := Hold{Contradicted: doubt > 0, Amended: doubt == holdAmended, Since: r.Number(maxCount)}
	for _, ports := range []*[]mad.GUID{&hold.Awaited, &hold.Expected} {
		for range r.Count() {
			*ports = append(*ports, mad.GUID(r.Word()))
		}
	}
	for r.More() {
		hold.Differences = append(hold.Differences, Difference{
			Port: mad.GUID(r.Word()), Kind: mad.NodeType(r.Number(math.MaxUint8)), Partition: r.key(),
			Held: mad.PKey(r.Number(math.MaxUint16)), Planned: mad.PKey(r.Number(math.MaxUint16)),
		})
	}
	return hold
}
