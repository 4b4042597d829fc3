package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/google/gopacket"

	"github.com/ibkit/ibkit/mad"
)

// ErrNotMAD is returned for an InfiniBand packet that is not management traffic.
var ErrNotMAD = errors.New("not a management datagram")

// The sizes of a packet's parts, in their order on the wire.
const (
	lrhSize  = 8
	grhSize  = 40
	bthSize  = 12
	dethSize = 8
	icrcSize = 4
	vcrcSize = 2
)

const (
	nextIsBTH       = 2 // values of the LRH's next-header field
	nextIsGRH       = 3
	grhNextIsBTH    = 0x1b
	opcodeUDSend    = 0x64
	lowest24Bits    = 1<<24 - 1
	maxPacketLength = 4 * (1<<11 - 1)
)

var be = binary.BigEndian

// Datagram is the layer of headers around a MAD: the local and global route headers,
// the base transport header and the datagram extended transport header.
type Datagram struct {
	VL         mad.VL
	SL         mad.SL
	SLID, DLID mad.LID
	// SGID and DGID are zero if the packet has no global route header.
	SGID, DGID mad.GID
	// TClass, FlowLabel and HopLimit belong to the global route header too.
	TClass                  uint8
	FlowLabel               uint32
	HopLimit                uint8
	PKey                    mad.PKey
	SourceQP, DestinationQP mad.QPN
	QKey                    mad.QKey
	SequenceNumber          uint32

	contents, payload []byte
}

// LayerType returns [LayerTypeDatagram].
func (d *Datagram) LayerType() gopacket.LayerType { return LayerTypeDatagram }

// CanDecode returns [LayerTypeDatagram].
func (d *Datagram) CanDecode() gopacket.LayerClass { return LayerTypeDatagram }

// NextLayerType returns [LayerTypeMAD].
func (d *Datagram) NextLayerType() gopacket.LayerType { return LayerTypeMAD }

// LayerContents returns the headers as they were decoded.
func (d *Datagram) LayerContents() []byte { return d.contents }

// LayerPayload returns the MAD that was decoded, without the checksums that follow it.
func (d *Datagram) LayerPayload() []byte { return d.payload }

// DecodeFromBytes decodes a packet that starts with a local route header, and keeps a
// reference to data. Other traffic than MADs gives [ErrNotMAD]. Checksums are not checked.
func (d *Datagram) DecodeFromBytes(data []byte, feedback gopacket.DecodeFeedback) error {
	short := func() error {
		feedback.SetTruncated()
		return fmt.Errorf("decoding an InfiniBand packet of %d bytes: %w", len(data), mad.ErrShort)
	}
	if len(data) < lrhSize {
		return short()
	}
	*d = Datagram{VL: mad.VL(data[0] >> 4), SL: mad.SL(data[1] >> 4), DLID: mad.LID(be.Uint16(data[2:])), SLID: mad.LID(be.Uint16(data[6:]))}
	at, next := lrhSize, data[1]&3
	switch next {
	case nextIsGRH:
		at += grhSize
	case nextIsBTH:
	default:
		return ErrNotMAD
	}
	if len(data) < at+bthSize {
		return short()
	}
	if grh := data[lrhSize:]; next == nextIsGRH {
		d.TClass, d.FlowLabel, d.HopLimit = uint8(be.Uint16(grh)>>4), be.Uint32(grh)&(1<<20-1), grh[7]
		d.SGID, d.DGID = mad.GID(grh[8:]), mad.GID(grh[24:])
	}
	bth := data[at:]
	d.PKey, d.DestinationQP = mad.PKey(be.Uint16(bth[2:])), mad.QPN(be.Uint32(bth[4:])&lowest24Bits)
	d.SequenceNumber = be.Uint32(bth[8:]) & lowest24Bits
	if bth[0] != opcodeUDSend {
		return ErrNotMAD
	}
	at += bthSize + dethSize
	if len(data) < at {
		return short()
	}
	d.QKey, d.SourceQP = mad.QKey(be.Uint32(bth[bthSize:])), mad.QPN(be.Uint32(bth[bthSize+4:])&lowest24Bits)
	if d.DestinationQP > mad.QP1 && d.SourceQP != mad.QP1 {
		return ErrNotMAD
	}
	if len(data) < at+mad.Size {
		return short()
	}
	d.contents, d.payload = data[:at], data[at:at+mad.Size]
	return nil
}

// SerializeTo puts the headers before the buffer's content and both checksums after it.
// Lengths and checksums are always computed.
func (d *Datagram) SerializeTo(b gopacket.SerializeBuffer, _ gopacket.SerializeOptions) error {
	payload := len(b.Bytes())
	if payload%4 != 0 || payload > maxPacketLength-lrhSize-grhSize-bthSize-dethSize-icrcSize {
		return fmt.Errorf("a datagram cannot carry %d bytes", payload)
	}
	headers := d.appendHeaders(make([]byte, 0, lrhSize+grhSize+bthSize+dethSize), payload)
	front, err := b.PrependBytes(len(headers))
	if err != nil {
		return err
	}
	copy(front, headers)
	if _, err := b.AppendBytes(icrcSize + vcrcSize); err != nil {
		return err
	}
	setChecksums(b.Bytes())
	return nil
}

func (d *Datagram) appendHeaders(b []byte, payload int) []byte {
	transport := bthSize + dethSize + payload + icrcSize
	next, length := byte(nextIsBTH), lrhSize+transport
	if d.SGID != (mad.GID{}) || d.DGID != (mad.GID{}) {
		next, length = nextIsGRH, length+grhSize
	}
	b = append(b, byte(d.VL)<<4, byte(d.SL)<<4|next)
	b = be.AppendUint16(b, uint16(d.DLID))
	b = be.AppendUint16(b, uint16(length/4))
	b = be.AppendUint16(b, uint16(d.SLID))
	if next == nextIsGRH {
		b = be.AppendUint32(b, 6<<28|uint32(d.TClass)<<20|d.FlowLabel&(1<<20-1))
		b = append(be.AppendUint16(b, uint16(transport)), grhNextIsBTH, d.HopLimit)
		b = append(append(b, d.SGID[:]...), d.DGID[:]...)
	}
	b = be.AppendUint16(append(b, opcodeUDSend, 0), uint16(d.PKey))
	b = be.AppendUint32(b, uint32(d.DestinationQP)&lowest24Bits)
	b = be.AppendUint32(b, d.SequenceNumber&lowest24Bits)
	b = be.AppendUint32(b, uint32(d.QKey))
	return be.AppendUint32(b, uint32(d.SourceQP)&lowest24Bits)
}

// setChecksums fills in the last six bytes of a packet.
func setChecksums(packet []byte) {
	end := len(packet) - icrcSize - vcrcSize
	// The invariant CRC reads ones in place of the fields that may change on the way.
	var masked [lrhSize + grhSize + bthSize]byte
	bth := lrhSize
	copy(masked[:], packet)
	if packet[1]&3 == nextIsGRH {
		bth += grhSize
		be.PutUint64(masked[:], 1<<64-1)
		be.PutUint32(masked[lrhSize:], be.Uint32(masked[lrhSize:])|(1<<28-1))
		masked[lrhSize+7] = 0xff
	}
	masked[0] |= 0xf0
	masked[bth+4] = 0xff
	invariant := crc32.Update(crc32.ChecksumIEEE(masked[:bth+bthSize]), crc32.IEEETable, packet[bth+bthSize:end])
	binary.LittleEndian.PutUint32(packet[end:], invariant)

	const reversedPolynomial = 0xd008 // x^16 + x^12 + x^3 + x + 1
	variant := uint16(0xffff)
	for _, c := range packet[:end+icrcSize] {
		variant ^= uint16(c)
		for range 8 {
			variant = variant>>1 ^ reversedPolynomial&-(variant&1)
		}
	}
	binary.LittleEndian.PutUint16(packet[end+icrcSize:], ^variant)
}
