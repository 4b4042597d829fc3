// Package history keeps a subnet's events within a bound, in a form that goes from one manager to the next. It does no I/O.
//
// Each manager appends to segments of its own, so two copies are merged by taking the longer of each segment.
// Segments are stored when nothing else is. The latest changes are also kept in one small value, which goes
// with every commit, so that no change is stored without its event.
package history

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// Class is a part of the history with a bound of its own, so that a flood of traps cannot push out who changed what.
type Class uint8

// The classes.
const (
	Changes Class = iota
	Observations
)

const (
	// MaxSize bounds the records of each class, in bytes, and maxSegments their segments.
	MaxSize     = 4 << 20
	maxSegments = 128
	// MaxRecord is the most that the caller may put into one record.
	MaxRecord   = 512 << 10
	segmentSize = 128 << 10
)

var keyPrefixes = [...]string{Changes: "changes-", Observations: "events-"}

// IsSegment reports whether a key of the Store is that of a segment.
func IsSegment(key string) bool {
	return strings.HasPrefix(key, keyPrefixes[Changes]) || strings.HasPrefix(key, keyPrefixes[Observations])
}

// Record is one event.
type Record struct {
	// ID rises with time.
	ID   uint64
	Time time.Time
	// Tags is what the event is searched by, and Data the event.
	Tags, Data []byte
}

// size is at least that of the stored form.
func (r *Record) size() int { return 32 + len(r.Tags) + len(r.Data) }

// Log is one manager's copy of the history. It is safe for concurrent use, and no method holds up [Log.Append] for long.
type Log struct {
	self mad.GUID

	mu      sync.Mutex
	last    uint64
	classes [2]class
	// own holds the keys of the segments of changes that this manager has written and not dropped, oldest first.
	own    []string
	intent *intent
	recent *segment // as it was last made
}

type class struct {
	segments map[string]*segment
	size     int
	open     string // the key of the segment that is appended to
	dropped  uint64
}

// New returns the empty log of the manager on a port.
func New(self mad.GUID) *Log {
	return &Log{self: self, classes: [2]class{{segments: map[string]*segment{}}, {segments: map[string]*segment{}}}}
}

// nextID takes IDs from the clock, so that a successor does not reuse those that it never heard of.
// The low bits keep two managers apart. JSON's numbers hold them exactly.
func (l *Log) nextID() uint64 {
	l.last = max(l.last+1, uint64(max(0, time.Now().UnixMilli()))<<10+uint64(l.self)%1021)
	return l.last
}

// Append adds a record, and returns the ID that it has given it.
func (l *Log) Append(to Class, record Record) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	record.ID = l.nextID()
	l.add(to, record)
	return record.ID
}

func (l *Log) add(to Class, record Record) {
	c := &l.classes[to]
	open := c.segments[c.open]
	if open == nil || open.size >= segmentSize {
		open = &segment{key: fmt.Sprintf("%s%x-%x", keyPrefixes[to], l.nextID(), uint64(l.self))}
		c.open = open.key
		if to == Changes {
			l.own = append(slices.DeleteFunc(l.own, func(key string) bool { return c.segments[key] == nil }), open.key)
		}
	}
	c.put(open.with(record, c.dropped))
}

func (c *class) put(s *segment) {
	if old := c.segments[s.key]; old != nil {
		c.size -= old.size
	}
	c.segments[s.key] = s
	c.size += s.size
	for c.size > MaxSize || len(c.segments) > maxSegments {
		oldest := slices.MinFunc(slices.Collect(maps.Values(c.segments)), byAge)
		delete(c.segments, oldest.key)
		c.size -= oldest.size
		c.dropped = max(c.dropped, oldest.last)
	}
}

func byAge(a, b *segment) int { return cmp.Or(cmp.Compare(a.last, b.last), cmp.Compare(a.key, b.key)) }

// Merge takes in the segments among stored values. It inflates none.
func (l *Log) Merge(values map[string][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, value := range values {
		for i := range l.classes {
			if strings.HasPrefix(key, keyPrefixes[i]) {
				l.merge(&l.classes[i], key, value)
			}
		}
	}
}

func (l *Log) merge(c *class, key string, value []byte) {
	found, _, ok := readSummary(value)
	if have := c.segments[key]; !ok || have != nil && have.count >= found.count || key == c.open {
		return
	}
	// One that has been dropped stays so, although a class that is full might now have room for it.
	if found.last > c.dropped || c.size < MaxSize/2 && len(c.segments) < maxSegments/2 {
		c.put(&segment{summary: found, key: key, stored: true, value: value})
	}
	l.last, c.dropped = max(l.last, found.last), max(c.dropped, found.dropped)
}

// segments returns them all, the latest first.
func (l *Log) segments() (all []*segment) {
	l.mu.Lock()
	for i := range l.classes {
		all = slices.AppendSeq(all, maps.Values(l.classes[i].segments))
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b *segment) int { return byAge(b, a) })
	return all
}

// Last returns the ID of the latest record, or 0.
func (l *Log) Last() uint64 {
	if all := l.segments(); len(all) > 0 {
		return all[0].last
	}
	return 0
}

// Find returns the records whose ID is above after and that match, in order.
func (l *Log) Find(after uint64, matches func(*Record) bool) (found []*Record) {
	for _, s := range l.segments() {
		if s.last <= after {
			break
		}
		records := s.all()
		for i := range records {
			if records[i].ID > after && matches(&records[i]) {
				found = append(found, &records[i])
			}
		}
	}
	slices.SortFunc(found, func(a, b *Record) int { return cmp.Or(cmp.Compare(a.ID, b.ID), bytes.Compare(a.Data, b.Data)) })
	return slices.CompactFunc(found, func(a, b *Record) bool { return a.ID == b.ID && bytes.Equal(a.Data, b.Data) })
}

// Continues reports whether the log has the record with an ID, and has dropped none since.
func (l *Log) Continues(id uint64) bool {
	l.mu.Lock()
	dropped := max(l.classes[Changes].dropped, l.classes[Observations].dropped)
	l.mu.Unlock()
	return id >= dropped && len(l.Find(id-1, func(r *Record) bool { return r.ID == id })) > 0
}
