package capture

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/gopacket"
)

// Reader reads InfiniBand packets from a pcap or pcapng file, which may be compressed with gzip.
type Reader struct {
	next  func() (frame, error)
	count int
}

// frame is one record of a capture file.
type frame struct {
	linkType uint16
	info     gopacket.CaptureInfo
	data     []byte
}

// NewReader reads the file's header from in.
func NewReader(in io.Reader) (*Reader, error) {
	buffered := bufio.NewReader(in)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("reading a capture: %w", err)
		}
		buffered = bufio.NewReader(unpacked)
	}
	if magic, _ := buffered.Peek(4); len(magic) == 4 && le.Uint32(magic) == blockSection {
		return &Reader{next: (&pcapngFile{in: buffered}).next}, nil
	}
	file, err := openPcap(buffered)
	if err != nil {
		return nil, fmt.Errorf("reading a capture: %w", err)
	}
	return &Reader{next: file.next}, nil
}

// Read returns the next MAD, skipping all other traffic. At the end of the file the error is
// [io.EOF]. A MAD that was not captured whole gives [mad.ErrShort], after which reading can go on.
func (r *Reader) Read() (*Packet, error) {
	for {
		data, info, err := r.ReadPacketData()
		if err != nil {
			return nil, err
		}
		p := &Packet{Time: info.Timestamp}
		err = p.Datagram.DecodeFromBytes(data, gopacket.NilDecodeFeedback)
		if err == nil {
			err = p.MAD.DecodeFromBytes(p.Datagram.payload, gopacket.NilDecodeFeedback)
		}
		switch {
		case err == nil:
			return p, nil
		case !errors.Is(err, ErrNotMAD):
			return nil, r.wrap(err)
		}
	}
}

// ReadPacketData returns the next InfiniBand packet of any kind, from its local route
// header on. It makes a Reader a [gopacket.PacketDataSource].
func (r *Reader) ReadPacketData() ([]byte, gopacket.CaptureInfo, error) {
	for {
		r.count++
		f, err := r.next()
		infiniBand := f.linkType == linkTypeInfiniBand
		switch {
		case err == io.EOF: //nolint:errorlint // Only a clean end is this very value.
			return nil, gopacket.CaptureInfo{}, io.EOF
		case err == nil && f.linkType == linkTypeERF:
			infiniBand, err = f.unwrapERF()
		case err == nil && !infiniBand:
			err = fmt.Errorf("link type %d is not InfiniBand (%d) or ERF (%d)", f.linkType, linkTypeInfiniBand, linkTypeERF)
		}
		if err != nil {
			return nil, gopacket.CaptureInfo{}, r.wrap(err)
		}
		if infiniBand {
			f.info.CaptureLength, f.info.Length = len(f.data), max(f.info.Length, len(f.data))
			return f.data, f.info, nil
		}
	}
}

func (r *Reader) wrap(err error) error {
	return fmt.Errorf("reading packet %d of a capture: %w", r.count, err)
}

// unwrapERF strips the ERF header, and reports whether the record holds an InfiniBand packet.
func (f *frame) unwrapERF() (bool, error) {
	const moreHeaders, extensionSize = 0x80, 8
	end := erfHeaderSize
	for flagAt := 8; len(f.data) >= end && f.data[flagAt]&moreHeaders != 0; end += extensionSize {
		flagAt = end
	}
	if len(f.data) < end {
		return false, errors.New("the record is shorter than its ERF header")
	}
	header := f.data
	f.info.Timestamp = time.Unix(int64(le.Uint32(header[4:])), int64(uint64(le.Uint32(header))*1e9>>32))
	f.info.Length = int(be.Uint16(header[14:]))
	f.data = f.data[end:min(len(f.data), end+f.info.Length)]
	return header[8]&^moreHeaders == erfTypeInfiniBand, nil
}
