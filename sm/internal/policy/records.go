package policy

import (
	"cmp"
	"iter"
	"maps"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/codec"
)

// records is a State, or a change to one, as bodies by address. An empty body deletes its record.
type records map[string][]byte

// An address is one of these tags, and then the fields that its comment names.
const (
	tagAuthor   = 'a' // author
	tagHead     = 'h'
	tagHold     = 'o'
	tagManager  = 'g' // port
	tagFile     = 'f' // key
	tagSettings = 's' // key
	tagMember   = 'm' // key, member
	tagPending  = 'p' // key, port
)

// recorder writes one record at a time: first its address, and then its body.
type recorder struct {
	writer
	records records
}

func (r *recorder) begin(tag byte, numbers ...uint64) {
	r.Bytes = append(r.Bytes[:0], tag)
	for _, n := range numbers {
		r.Number(n)
	}
}

func (r *recorder) body(write func()) {
	address := string(r.Bytes)
	r.Bytes = nil
	write()
	r.records[address], r.Bytes = r.Bytes, nil
}

// eitherKey yields the keys of both maps, once each.
func eitherKey[K comparable, V any](a, b map[K]V) iter.Seq[K] {
	return func(yield func(K) bool) {
		for key := range a {
			if !yield(key) {
				return
			}
		}
		for key := range b {
			if _, both := a[key]; !both && !yield(key) {
				return
			}
		}
	}
}

// difference returns the records that turn before into after.
func difference(before, after *State) records {
	r := &recorder{records: records{}}
	for author := range eitherKey(before.revision, after.revision) {
		if count := after.revision[author]; count != before.revision[author] {
			r.begin(tagAuthor, uint64(author))
			r.body(func() {
				if count > 0 {
					r.Number(count)
				}
			})
		}
	}
	for port := range eitherKey(before.managers, after.managers) {
		if known := after.Knows(port); known != before.Knows(port) || after.managers[port] != before.managers[port] {
			r.begin(tagManager, uint64(port))
			r.body(func() {
				if known {
					r.stamp(after.managers[port])
				}
			})
		}
	}
	if !before.head.same(after.head) {
		r.begin(tagHead)
		r.body(func() { writeCell(&r.writer, after.head, r.fileHead) })
	}
	if !after.hold.equal(before.hold) {
		r.begin(tagHold)
		r.body(func() { r.hold(after.hold) })
	}
	absent := &entry{}
	for key := range eitherKey(before.entries, after.entries) {
		if was, now := before.entries[key], after.entries[key]; was != now {
			r.entry(uint64(key), cmp.Or(was, absent), cmp.Or(now, absent))
		}
	}
	return r.records
}

func (r *recorder) entry(key uint64, was, now *entry) {
	if !was.file.same(now.file) {
		r.begin(tagFile, key)
		r.body(func() { writeCell(&r.writer, now.file, r.partition) })
	}
	if !was.settings.same(now.settings) {
		r.begin(tagSettings, key)
		r.body(func() { writeCell(&r.writer, now.settings, r.settingsEdit) })
	}
	for id := range eitherKey(was.members, now.members) {
		if !was.members[id].same(now.members[id]) {
			r.begin(tagMember, key)
			r.memberID(id)
			r.body(func() { writeCell(&r.writer, now.members[id], r.memberEdit) })
		}
	}
	for port := range eitherKey(was.pending, now.pending) {
		old, had := was.pending[port]
		if change, has := now.pending[port]; has != had || change != old {
			r.begin(tagPending, key, uint64(port))
			r.body(func() {
				if has {
					r.Number(change.count)
					r.Flag(change.loses)
				}
			})
		}
	}
}

// fromRecords is the reverse of the difference from [New].
func fromRecords(all records) (*State, error) {
	d := New().draft()
	d.rebased, d.revision, d.managers = true, Revision{}, map[mad.GUID]Stamp{}
	maps.DeleteFunc(all, func(_ string, body []byte) bool { return len(body) == 0 })
	for text, bytes := range all {
		address, body := reader{codec.NewReader([]byte(text))}, reader{codec.NewReader(bytes)}
		d.read(address, body)
		if err := cmp.Or(address.End(), body.End()); err != nil {
			return nil, err
		}
	}
	state := d.finish()
	return state, state.policy.Validate()
}

func (d *draft) read(address, body reader) {
	const anyWord = 1<<64 - 1
	switch tag := address.Fixed(1)[0]; tag {
	case tagAuthor:
		d.revision[Author(address.Number(anyWord))] = body.Number(maxCount)
	case tagManager:
		d.managers[mad.GUID(address.Number(anyWord))] = body.stamp()
	case tagHead:
		d.head = readCell(body, body.fileHead)
	case tagHold:
		d.hold = body.hold()
	case tagFile:
		e := d.touch(address.key())
		e.file = readCell(body, func() *partition.Partition { return body.partition(e.key) })
	case tagSettings:
		e := d.touch(address.key())
		e.settings = readCell(body, func() settingsEdit { return body.settingsEdit(e.key) })
	case tagMember:
		d.touch(address.key()).setMember(address.memberID(), readCell(body, body.memberEdit))
	case tagPending:
		d.touch(address.key()).expect(mad.GUID(address.Number(anyWord)), pending{body.Number(maxCount), body.Flag()})
	default:
		address.Require(false)
	}
}
