// Package codec writes and reads the fields of stored values and of messages between managers.
package codec

import (
	"encoding/binary"
	"errors"
)

// Writer appends fields to Bytes.
type Writer struct{ Bytes []byte }

// Number writes n in as few bytes as it needs.
func (w *Writer) Number(n uint64) { w.Bytes = binary.AppendUvarint(w.Bytes, n) }

// Count writes the length of a list.
func (w *Writer) Count(n int) { w.Number(uint64(n)) }

// Word writes all eight bytes of n, which suits GUIDs and random numbers.
func (w *Writer) Word(n uint64) { w.Bytes = binary.BigEndian.AppendUint64(w.Bytes, n) }

// Flag writes one byte.
func (w *Writer) Flag(set bool) {
	if set {
		w.Number(1)
	} else {
		w.Number(0)
	}
}

// Blob writes bytes with their length.
func (w *Writer) Blob(b []byte) {
	w.Count(len(b))
	w.Bytes = append(w.Bytes, b...)
}

// ErrMalformed is the error of a [Reader] that has met anything but the fields it was asked for.
var ErrMalformed = errors.New("a field is cut short or out of range")

// Reader takes fields from the front of some bytes. After a failure every field reads as zero.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader whose blobs share memory with b.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Require fails the reader unless ok is set.
func (r *Reader) Require(ok bool) {
	if !ok {
		r.rest, r.failed = nil, true
	}
}

// Number reads a number, which must not be above most.
func (r *Reader) Number(most uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	r.Require(size > 0 && n <= most)
	if r.failed {
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Count reads the length of a list, each of whose items takes at least a byte.
func (r *Reader) Count() int { return int(r.Number(uint64(len(r.rest)))) }

// Word reads eight bytes.
func (r *Reader) Word() uint64 { return binary.BigEndian.Uint64(r.Fixed(8)) }

// Flag reads one byte.
func (r *Reader) Flag() bool { return r.Number(1) == 1 }

// Blob reads bytes with their length.
func (r *Reader) Blob() []byte { return r.Fixed(r.Count()) }

// Fixed reads n bytes.
func (r *Reader) Fixed(n int) []byte {
	r.Require(n <= len(r.rest))
	if r.failed {
		return make([]byte, n)
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// End returns [ErrMalformed] if a field could not be read, or if bytes are left over.
func (r *Reader) End() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}
