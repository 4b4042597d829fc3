package saserver

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/adler32"
	"slices"
)

// segment is a part of a stored value, compressed on its own. Segments can be put one
// after another into one zlib stream, so a change compresses only its own part again.
type segment struct {
	deflated []byte
	// size and checksum are those of the entries before compression.
	size     int
	checksum uint32
}

// packer makes segments. The zero value is ready.
type packer struct {
	compressor *flate.Writer
	plain      []byte
	packed     bytes.Buffer
}

// pack sorts the entries, so that the same state always gives the same bytes.
func (p *packer) pack(entries [][]byte) segment {
	if len(entries) == 0 {
		return segment{}
	}
	slices.SortFunc(entries, bytes.Compare)
	p.plain = p.plain[:0]
	for _, entry := range entries {
		p.plain = append(p.plain, entry...)
	}
	if p.compressor == nil {
		p.compressor, _ = flate.NewWriter(&p.packed, flate.BestSpeed) // the level is valid
	}
	p.packed.Reset()
	p.compressor.Reset(&p.packed)
	_, _ = p.compressor.Write(p.plain) // a bytes.Buffer does not fail
	_ = p.compressor.Flush()           // it ends on a whole byte, and does not end the stream
	return segment{bytes.Clone(p.packed.Bytes()), len(p.plain), adler32.Checksum(p.plain)}
}

// storedValue joins segments: the format's version and then, unless all are empty, a zlib stream (RFC 1950).
func storedValue(segments []segment) []byte {
	const zlibHeader, finalBlock = "\x78\x01", "\x01\x00\x00\xff\xff"
	size, checksum := 0, adler32.Checksum(nil)
	for _, s := range segments {
		if s.size > 0 {
			size, checksum = size+len(s.deflated), extendAdler32(checksum, s)
		}
	}
	if size == 0 {
		return []byte{formatVersion}
	}
	value := append(make([]byte, 0, 1+len(zlibHeader)+size+len(finalBlock)+adler32.Size), formatVersion)
	value = append(value, zlibHeader...)
	for _, s := range segments {
		value = append(value, s.deflated...)
	}
	return binary.BigEndian.AppendUint32(append(value, finalBlock...), checksum)
}

// extendAdler32 returns the checksum of some bytes and then those of next, without reading either.
// Its low half is 1 plus the sum of the bytes, and its high half the sum of the low half after each byte.
func extendAdler32(checksum uint32, next segment) uint32 {
	const modulus = 65521
	carried := uint64(checksum&0xffff) + modulus - 1 // the sum of the earlier bytes
	low := carried + uint64(next.checksum&0xffff)
	high := uint64(checksum>>16) + uint64(next.checksum>>16) + carried*uint64(next.size%modulus)
	return uint32(high%modulus<<16 | low%modulus)
}
