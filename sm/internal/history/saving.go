package history

import (
	"math"

	"github.com/ibkit/ibkit/sm/internal/codec"
)

const (
	// keyRecent holds the format, the revision of the policy whose record comes last or else 0, and then a segment.
	keyRecent = "recent-changes"
	// recentSize is how many bytes of changes go with every commit, before their segment goes in their place.
	recentSize = 4 << 10
)

// intent is the record of a policy that is being stored. It counts only if the policy has been stored too.
type intent struct {
	Record
	revision uint64
}

// Intend gives the record of a change of the policy that is about to be stored. With the revision 0 it takes that back.
func (l *Log) Intend(revision uint64, record Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.intent = nil
	if revision != 0 {
		record.ID = l.nextID()
		l.intent = &intent{record, revision}
	}
}

// Fulfil is [Log.Append] for a change of the policy. It replaces what was intended for that revision in one step.
func (l *Log) Fulfil(revision uint64, record Record) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A successor that has only what was intended then has the very same record.
	if l.intent != nil && l.intent.revision == revision && l.intent.ID == l.last {
		record = l.intent.Record
	} else {
		record.ID = l.nextID()
	}
	if l.intent != nil && l.intent.revision <= revision {
		l.intent = nil
	}
	l.add(Changes, record)
	return record.ID
}

// Inherit takes over the changes that the last master had not put into a segment. revision is that of the policy in force.
// A new master calls it once, before [Log.Recent].
func (l *Log) Inherit(values map[string][]byte, revision uint64) {
	l.Merge(values)
	r := codec.NewReader(values[keyRecent])
	r.Require(r.Number(format) == format)
	intended, value := r.Number(math.MaxUint64), r.Rest()
	found, _, ok := readSummary(value)
	if !ok {
		return
	}
	records := (&segment{summary: found, stored: true, value: value}).all()
	if intended > revision && len(records) > 0 {
		records = records[:len(records)-1]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = max(l.last, found.last)
	for _, record := range records {
		l.add(Changes, record)
	}
}

// Recent returns what a commit must change in held, so as to have all changes so far. nil deletes.
func (l *Log) Recent(held map[string][]byte) map[string][]byte {
	behind, recent, revision := l.unsavedChanges(held)
	changes := map[string][]byte{}
	for _, s := range behind {
		changes[s.key] = s.encoded()
	}
	if recent.count > 0 {
		w := codec.Writer{Bytes: []byte{format}}
		w.Number(revision)
		changes[keyRecent] = append(w.Bytes, recent.encoded()...)
	} else if held[keyRecent] != nil {
		changes[keyRecent] = nil
	}
	return changes
}

// unsavedChanges returns the records that held lacks, or their segments if they are many.
func (l *Log) unsavedChanges(held map[string][]byte) (behind []*segment, recent *segment, revision uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent = &segment{}
	for _, key := range l.own {
		s := l.classes[Changes].segments[key]
		saved, _, _ := readSummary(held[key])
		if s == nil || saved.count >= s.count {
			continue
		}
		behind = append(behind, s)
		for _, record := range s.records[saved.count:] {
			recent = recent.with(record, 0)
		}
	}
	if recent.size > recentSize {
		recent = &segment{}
	} else {
		behind = nil
	}
	if l.intent != nil {
		recent, revision = recent.with(l.intent.Record, 0), l.intent.revision
	}
	if l.recent == nil || l.recent.summary != recent.summary {
		l.recent = recent
	}
	return behind, l.recent, revision
}

// Unsaved returns the next changes that bring held up to date, the latest first. They stop once they have budget bytes. nil deletes.
func (l *Log) Unsaved(held map[string][]byte, budget int) map[string][]byte {
	l.Merge(held)
	changes, kept := map[string][]byte{}, map[string]bool{}
	for _, s := range l.segments() {
		kept[s.key] = true
		saved, _, _ := readSummary(held[s.key])
		if saved.count < s.count && budget > 0 {
			changes[s.key] = s.encoded()
			budget -= len(changes[s.key])
		}
	}
	for key, value := range held {
		later := len(value) > 0 && value[0] > format
		if IsSegment(key) && !kept[key] && !later {
			changes[key] = nil
		}
	}
	return changes
}
