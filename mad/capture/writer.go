package capture

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/google/gopacket"
)

// Packet is one captured MAD.
type Packet struct {
	Time     time.Time
	Datagram Datagram
	MAD      MAD
}

// Wireshark finds InfiniBand packets in pcap files inside Endace's ERF records, where ibdump puts them.
const (
	linkTypeERF        = 197
	linkTypeInfiniBand = 247
	erfHeaderSize      = 16
	erfTypeInfiniBand  = 21
	erfVaryingLength   = 0x04

	pcapMicroseconds = 0xa1b2c3d4
	pcapNanoseconds  = 0xa1b23c4d
	pcapHeaderSize   = 24
	pcapRecordSize   = 16
)

var le = binary.LittleEndian

// Writer writes a pcap file. It is safe for concurrent use, and keeps nothing
// back: each packet is one Write.
type Writer struct {
	mu     sync.Mutex
	out    io.Writer
	buffer gopacket.SerializeBuffer
}

// NewWriter writes the file's header to out.
func NewWriter(out io.Writer) (*Writer, error) {
	header := make([]byte, pcapHeaderSize)
	le.PutUint32(header, pcapNanoseconds)
	le.PutUint16(header[4:], 2) // version 2.4
	le.PutUint16(header[6:], 4)
	le.PutUint32(header[16:], 1<<16-1) // snapshot length
	le.PutUint32(header[20:], linkTypeERF)
	if _, err := out.Write(header); err != nil {
		return nil, fmt.Errorf("writing a capture: %w", err)
	}
	return &Writer{out: out, buffer: gopacket.NewSerializeBuffer()}, nil
}

// Write adds a packet to the file.
func (w *Writer) Write(p *Packet) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := gopacket.SerializeLayers(w.buffer, gopacket.SerializeOptions{}, &p.Datagram, &p.MAD); err != nil {
		return err
	}
	size := len(w.buffer.Bytes())
	record, err := w.buffer.PrependBytes(pcapRecordSize + erfHeaderSize)
	if err != nil {
		return err
	}
	seconds, nanoseconds := uint32(max(p.Time.Unix(), 0)), uint32(p.Time.Nanosecond())
	record = le.AppendUint32(le.AppendUint32(record[:0], seconds), nanoseconds)
	record = le.AppendUint32(le.AppendUint32(record, uint32(erfHeaderSize+size)), uint32(erfHeaderSize+size))
	record = le.AppendUint32(le.AppendUint32(record, uint32((uint64(nanoseconds)<<32+1e9-1)/1e9)), seconds)
	record = be.AppendUint16(append(record, erfTypeInfiniBand, erfVaryingLength), uint16(erfHeaderSize+size))
	be.AppendUint32(record, uint32(size)) // no packet lost, and the length on the wire
	if _, err := w.out.Write(w.buffer.Bytes()); err != nil {
		return fmt.Errorf("writing a capture: %w", err)
	}
	return nil
}
