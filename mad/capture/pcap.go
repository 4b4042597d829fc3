package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
)

// maxRecordSize bounds what a length in a file can make us allocate. gopacket's own readers have no such bound.
const maxRecordSize = 1 << 20

// maxInterfaces bounds what is kept of a section of a pcapng file. Real ones have a few.
const maxInterfaces = 1 << 16

var (
	errCutShort = fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)
	errDamaged  = errors.New("the file is damaged: a block's length is wrong")
)

// readRecord reads size bytes. The file may end just before them only if they start a record.
func readRecord(in io.Reader, size uint32, starts bool) ([]byte, error) {
	if size > maxRecordSize {
		return nil, fmt.Errorf("the file is damaged: a record claims %d bytes", size)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(in, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && !starts {
		err = errCutShort
	}
	return data, err
}

type pcapFile struct {
	in       io.Reader
	order    binary.ByteOrder
	tick     time.Duration
	linkType uint16
}

func openPcap(in io.Reader) (*pcapFile, error) {
	header, err := readRecord(in, pcapHeaderSize, false)
	if err != nil {
		return nil, err
	}
	ticks := map[uint32]time.Duration{pcapMicroseconds: time.Microsecond, pcapNanoseconds: time.Nanosecond}
	for _, order := range []binary.ByteOrder{le, be} {
		if tick := ticks[order.Uint32(header)]; tick != 0 {
			return &pcapFile{in: in, order: order, tick: tick, linkType: uint16(order.Uint32(header[20:]))}, nil
		}
	}
	return nil, errors.New("not a pcap or pcapng file")
}

func (p *pcapFile) next() (frame, error) {
	header, err := readRecord(p.in, pcapRecordSize, true)
	if err != nil {
		return frame{}, err
	}
	f := frame{linkType: p.linkType}
	f.info.Timestamp = time.Unix(int64(p.order.Uint32(header)), int64(p.order.Uint32(header[4:]))*int64(p.tick))
	f.info.Length = int(min(p.order.Uint32(header[12:]), maxRecordSize))
	f.data, err = readRecord(p.in, p.order.Uint32(header[8:]), false)
	return f, err
}

// The blocks of a pcapng file that matter here.
const (
	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockPacket    = 6
	byteOrderMagic = 0x1a2b3c4d
)

type pcapngFile struct {
	in         io.Reader
	order      binary.ByteOrder
	interfaces []pcapngInterface
}

type pcapngInterface struct {
	linkType       uint16
	ticksPerSecond uint64
}

func (p *pcapngFile) next() (frame, error) {
	for {
		kind, body, err := p.block()
		switch {
		case err != nil:
			return frame{}, err
		case kind == blockInterface && len(body) < 8, kind == blockPacket && len(body) < 20:
			return frame{}, errDamaged
		case kind == blockInterface && len(p.interfaces) == maxInterfaces:
			return frame{}, fmt.Errorf("the file describes more than %d interfaces", maxInterfaces)
		case kind == blockInterface:
			p.interfaces = append(p.interfaces, pcapngInterface{p.order.Uint16(body), p.resolution(body[8:])})
		case kind == blockPacket:
			return p.packet(body)
		}
	}
}

// block reads a type, a length, a body and the length again.
func (p *pcapngFile) block() (kind uint32, body []byte, err error) {
	const least = 12
	head, err := readRecord(p.in, least, true)
	if err != nil {
		return 0, nil, err
	}
	if le.Uint32(head) == blockSection {
		p.order, p.interfaces = le, nil
		if be.Uint32(head[8:]) == byteOrderMagic {
			p.order = be
		}
	}
	size := p.order.Uint32(head[4:])
	if size < least {
		return 0, nil, errDamaged
	}
	rest, err := readRecord(p.in, size-least, false)
	return p.order.Uint32(head), append(head[8:], rest...)[:len(rest)], err
}

// resolution finds an interface's clock among its options.
func (p *pcapngFile) resolution(options []byte) uint64 {
	const optionResolution, powerOfTwo = 9, 0x80
	for len(options) > 4 {
		if exponent := options[4]; p.order.Uint16(options) == optionResolution {
			if exponent&powerOfTwo != 0 {
				return 1 << (exponent & 63)
			}
			return uint64(math.Pow10(int(min(exponent, 18))))
		}
		options = options[min(len(options), 4+(int(p.order.Uint16(options[2:]))+3)&^3):]
	}
	return 1e6
}

func (p *pcapngFile) packet(body []byte) (frame, error) {
	index, size := p.order.Uint32(body), p.order.Uint32(body[12:])
	if index >= uint32(len(p.interfaces)) || size > uint32(len(body)-20) {
		return frame{}, errDamaged
	}
	from := p.interfaces[index]
	ticks := uint64(p.order.Uint32(body[4:]))<<32 | uint64(p.order.Uint32(body[8:]))
	fraction := float64(ticks%from.ticksPerSecond) / float64(from.ticksPerSecond)
	f := frame{linkType: from.linkType, data: body[20 : 20+size]}
	f.info.Timestamp = time.Unix(int64(ticks/from.ticksPerSecond), int64(math.Round(fraction*1e9)))
	f.info.Length, f.info.InterfaceIndex = int(min(p.order.Uint32(body[16:]), maxRecordSize)), int(index)
	return f, nil
}
