package capture

import (
	"fmt"

	"github.com/google/gopacket"

	"github.com/ibkit/ibkit/mad"
)

// The layer types. Decoding starts at LayerTypeDatagram, on what [Reader.ReadPacketData] returns.
var (
	LayerTypeDatagram = gopacket.RegisterLayerType(0x1b01, gopacket.LayerTypeMetadata{Name: "InfiniBandDatagram", Decoder: gopacket.DecodeFunc(decodeDatagram)})
	LayerTypeMAD      = gopacket.RegisterLayerType(0x1b02, gopacket.LayerTypeMetadata{Name: "MAD", Decoder: gopacket.DecodeFunc(decodeMAD)})
)

func decodeDatagram(data []byte, packet gopacket.PacketBuilder) error {
	layer := new(Datagram)
	if err := layer.DecodeFromBytes(data, packet); err != nil {
		return err
	}
	packet.AddLayer(layer)
	return packet.NextDecoder(gopacket.DecodeFunc(decodeMAD))
}

func decodeMAD(data []byte, packet gopacket.PacketBuilder) error {
	layer := new(MAD)
	if err := layer.DecodeFromBytes(data, packet); err != nil {
		return err
	}
	packet.AddLayer(layer)
	return nil
}

// Where the parts of a MAD start.
const (
	headerSize     = 24
	rmppEnd        = 36
	vendorDataAt   = 40
	subnetDataAt   = 64 // in SMPs and in performance MADs
	subnetDataSize = 64
)

// MAD is the layer of one management datagram.
type MAD struct {
	mad.Header
	// Body is all that follows the common header.
	Body []byte

	contents []byte
}

// LayerType returns [LayerTypeMAD].
func (m *MAD) LayerType() gopacket.LayerType { return LayerTypeMAD }

// CanDecode returns [LayerTypeMAD].
func (m *MAD) CanDecode() gopacket.LayerClass { return LayerTypeMAD }

// NextLayerType returns [gopacket.LayerTypeZero]: a MAD is the last layer.
func (m *MAD) NextLayerType() gopacket.LayerType { return gopacket.LayerTypeZero }

// LayerContents returns the whole MAD as it was decoded.
func (m *MAD) LayerContents() []byte { return m.contents }

// LayerPayload returns nil.
func (m *MAD) LayerPayload() []byte { return nil }

// DecodeFromBytes decodes a MAD, and keeps a reference to data.
func (m *MAD) DecodeFromBytes(data []byte, feedback gopacket.DecodeFeedback) error {
	if err := m.Decode(data); err != nil {
		feedback.SetTruncated()
		return err
	}
	m.contents, m.Body = data, data[headerSize:]
	return nil
}

// SerializeTo puts the MAD, padded to [mad.Size], before the buffer's content.
func (m *MAD) SerializeTo(b gopacket.SerializeBuffer, _ gopacket.SerializeOptions) error {
	if len(m.Body) > mad.Size-headerSize {
		return fmt.Errorf("a MAD holds %d bytes, not %d", mad.Size, headerSize+len(m.Body))
	}
	front, err := b.PrependBytes(mad.Size)
	if err == nil {
		mad.Pad(append(m.Append(front[:0]), m.Body...))
	}
	return err
}

// Attribute decodes the attribute that m carries into attr, whose ID must be m's.
// Of a table from subnet administration it decodes the first record.
func (m *MAD) Attribute(attr mad.Attribute) error {
	if attr.AttributeID() != m.AttributeID {
		return fmt.Errorf("the MAD holds %s, not %s", m.AttributeID.Name(m.Class), attr.AttributeID().Name(m.Class))
	}
	data := m.Body[min(dataOffset(m.Class)-headerSize, len(m.Body)):]
	if m.Class.QP() == mad.QP0 {
		data = data[:min(subnetDataSize, len(data))]
	}
	return attr.Decode(data)
}

// String gives the class, the method and the attribute, as in "SubnDirected Get NodeInfo".
func (m *MAD) String() string {
	return fmt.Sprintf("%v %v %s", m.Class, m.Method, m.AttributeID.Name(m.Class))
}

func isVendorWithRMPP(class mad.Class) bool { return class >= 0x30 && class <= 0x4f }

func dataOffset(class mad.Class) int {
	switch {
	case class.QP() == mad.QP0 || class == mad.ClassPerformance:
		return subnetDataAt
	case class == mad.ClassSA:
		return mad.SAHeaderSize
	case isVendorWithRMPP(class):
		return vendorDataAt
	}
	return headerSize
}
