package history

import (
	"bytes"
	"compress/flate"
	"io"
	"math"
	"sync"
	"time"

	"github.com/ibkit/ibkit/sm/internal/codec"
)

const format = 1

// summary is what can be known of a segment without inflating it.
type summary struct {
	count, size int
	last        uint64 // the highest ID
	// dropped is the highest ID that its class had lost when it was written.
	dropped uint64
}

// segment is a run of records that one manager has written. It never changes: a longer one takes its place.
// It starts with either its records or its stored form, and makes the other when that is first needed.
type segment struct {
	summary
	key string

	convert sync.Once
	stored  bool // it started with value
	value   []byte
	records []Record
}

func (s *segment) with(record Record, dropped uint64) *segment {
	return &segment{
		summary: summary{s.count + 1, s.size + record.size(), max(s.last, record.ID), dropped},
		key:     s.key, records: append(s.records, record), //nolint:gocritic // only the longest segment is ever appended to
	}
}

// encoded returns the format, the summary, and then the records, deflated.
func (s *segment) encoded() []byte {
	if !s.stored {
		s.convert.Do(s.deflate)
	}
	return s.value
}

func (s *segment) deflate() {
	head, body := codec.Writer{Bytes: []byte{format}}, codec.Writer{Bytes: make([]byte, 0, s.size)}
	head.Count(s.count)
	head.Count(s.size)
	head.Number(s.last)
	head.Number(s.dropped)
	for _, record := range s.records {
		body.Number(record.ID)
		body.Word(uint64(record.Time.UnixNano()))
		body.Blob(record.Tags)
		body.Blob(record.Data)
	}
	s.value = codec.Deflate(head.Bytes, body.Bytes)
}

// readSummary returns the deflated records too, and false for a value that is damaged or of a later version.
func readSummary(value []byte) (s summary, deflated []byte, ok bool) {
	r := codec.NewReader(value)
	r.Require(r.Number(format) == format)
	s = summary{int(r.Number(MaxSize)), int(r.Number(MaxSize)), r.Number(math.MaxInt64), r.Number(math.MaxInt64)}
	deflated = r.Rest()
	return s, deflated, r.End() == nil
}

// all returns the records, as far as they can be read. A damaged history is no reason to stop a manager.
func (s *segment) all() []Record {
	if s.stored {
		s.convert.Do(s.inflate)
	}
	return s.records
}

func (s *segment) inflate() {
	_, deflated, _ := readSummary(s.value)
	body := make([]byte, s.size)
	n, _ := io.ReadFull(flate.NewReader(bytes.NewReader(deflated)), body)
	for r := codec.NewReader(body[:n]); r.More() && len(s.records) < s.count; {
		record := Record{ID: r.Number(math.MaxInt64), Time: time.Unix(0, int64(r.Word())), Tags: r.Blob(), Data: r.Blob()}
		if len(record.Data) > 0 {
			s.records = append(s.records, record)
		}
	}
}
