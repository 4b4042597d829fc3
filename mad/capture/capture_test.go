package capture_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/umad"
)

func samplePacket() *capture.Packet {
	smp := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodGetResp, mad.AttrNodeDescription, 0), Data: mad.NewNodeDescription("leaf").Text}
	return &capture.Packet{
		Time:     time.Unix(1_700_000_000, 123_456_789),
		Datagram: capture.Datagram{VL: 15, SLID: 7, DLID: 1, PKey: 0xffff},
		MAD:      capture.MAD{Header: smp.Header, Body: smp.Append(nil)[24:]},
	}
}

func write(t testing.TB, packets ...*capture.Packet) []byte {
	var file bytes.Buffer
	writer, err := capture.NewWriter(&file)
	require.NoError(t, err)
	for _, p := range packets {
		require.NoError(t, writer.Write(p))
	}
	return file.Bytes()
}

func readAll(file []byte) (packets []*capture.Packet, err error) {
	reader, err := capture.NewReader(bytes.NewReader(file))
	for err == nil {
		var p *capture.Packet
		p, err = reader.Read()
		if err == nil {
			packets = append(packets, p)
		}
	}
	if err == io.EOF { //nolint:errorlint // A clean end must be this very value.
		err = nil
	}
	return packets, err
}

// asPcapng has gopacket rewrite a file. With bare set it drops the ERF headers, as tcpdump does.
func asPcapng(t testing.TB, file []byte, bare bool) []byte {
	reader, err := pcapgo.NewReader(bytes.NewReader(file))
	require.NoError(t, err)
	link, skip := reader.LinkType(), 0
	if bare {
		link, skip = 247, 16
	}
	var out bytes.Buffer
	writer, err := pcapgo.NewNgWriter(&out, link)
	require.NoError(t, err)
	for data, info, err := reader.ReadPacketData(); err == nil; data, info, err = reader.ReadPacketData() {
		info.CaptureLength, info.Length = info.CaptureLength-skip, info.Length-skip
		require.NoError(t, writer.WritePacket(info, data[skip:]))
	}
	require.NoError(t, writer.Flush())
	return out.Bytes()
}

func TestEveryContainerGivesThePacketsBack(t *testing.T) {
	global := samplePacket()
	global.Datagram = capture.Datagram{
		SL: 3, SLID: 2, DLID: 9, SGID: mad.NewGID(mad.DefaultSubnetPrefix, 5), DGID: mad.NewGID(1, 6), TClass: 0xab,
		FlowLabel: 0x12345, HopLimit: 64, PKey: 0x8001, SourceQP: 1, DestinationQP: 1, QKey: mad.GSIQKey, SequenceNumber: 77,
	}
	file := write(t, samplePacket(), global)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write(file)
	require.NoError(t, errors.Join(err, zipper.Close()))

	for name, data := range map[string][]byte{"pcap": file, "gzip": zipped.Bytes(), "pcapng": asPcapng(t, file, false), "bare": asPcapng(t, file, true)} {
		packets, err := readAll(data)
		require.NoError(t, err, name)
		require.Len(t, packets, 2, name)
		assert.EqualExportedValues(t, global.Datagram, packets[1].Datagram, name)
		assert.Equal(t, file, write(t, packets...), name)
	}
}

func TestFileCutShort(t *testing.T) {
	file := write(t, samplePacket())
	for size := range file {
		if _, err := readAll(file[:size]); size != 24 {
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%d bytes", size)
		}
	}
	_, err := readAll([]byte("Switch 8 \"not a capture at all\""))
	require.ErrorContains(t, err, "not a pcap")
	file[20] = 1
	_, err = readAll(file)
	require.ErrorContains(t, err, "packet 1 of a capture: link type 1 is not InfiniBand")
}

func TestTheInterfacesOfAFileAreLimited(t *testing.T) {
	const limit = 1 << 16
	file := asPcapng(t, write(t, samplePacket()), true) // it has one interface
	another := []byte{1, 0, 0, 0, 20, 0, 0, 0, 247, 0, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0}
	file = append(file, bytes.Repeat(another, limit-1)...)
	packets, err := readAll(file)
	require.NoError(t, err)
	assert.Len(t, packets, 1)
	_, err = readAll(append(file, another...))
	require.ErrorContains(t, err, "more than 65536 interfaces")
}

func TestGopacketDecodesTheLayers(t *testing.T) {
	reader, err := capture.NewReader(bytes.NewReader(write(t, samplePacket())))
	require.NoError(t, err)
	packet, err := gopacket.NewPacketSource(reader, capture.LayerTypeDatagram).NextPacket()
	require.NoError(t, err)
	require.Nil(t, packet.ErrorLayer())
	assert.Equal(t, mad.LID(7), packet.Layer(capture.LayerTypeDatagram).(*capture.Datagram).SLID)
	layer := packet.Layer(capture.LayerTypeMAD).(*capture.MAD)
	require.ErrorContains(t, layer.Attribute(new(mad.PortInfo)), "holds NodeDescription, not PortInfo")

	var decoded []gopacket.LayerType
	parser := gopacket.NewDecodingLayerParser(capture.LayerTypeDatagram, new(capture.Datagram), new(capture.MAD))
	require.NoError(t, parser.DecodeLayers(packet.Data(), &decoded))
	assert.Equal(t, []gopacket.LayerType{capture.LayerTypeDatagram, capture.LayerTypeMAD}, decoded)
}

// Encoding a real adapter's packets again must give its bytes, both checksums included.
func TestRealCapture(t *testing.T) {
	corpus := os.Getenv("IBKIT_CORPUS")
	if corpus == "" {
		t.Skip("IBKIT_CORPUS is not set")
	}
	file, err := os.ReadFile(filepath.Join(corpus, "capture", "rdma-write-4-mads.pcap"))
	require.NoError(t, err)
	packets, err := readAll(file)
	require.NoError(t, err)
	require.Len(t, packets, 4)
	assert.Equal(t, "SubnDirected Get SMInfo", packets[0].MAD.String())
	assert.Equal(t, uint64(0x1000001e53), packets[0].MAD.TransactionID)
	assert.WithinDuration(t, time.Unix(1628373933, 387785953), packets[0].Time, time.Nanosecond)
	for _, p := range packets {
		const headers = 24 + 16 + 16
		assert.True(t, bytes.Contains(file, write(t, p)[headers:]), "%v", &p.MAD)
	}
}

// echoPort receives what was last sent to it.
type echoPort struct {
	umad.Port
	last umad.Packet
}

func (*echoPort) Info() (umad.PortInfo, error)   { return umad.PortInfo{LID: 4}, nil }
func (*echoPort) Close() error                   { return nil }
func (e *echoPort) Send(p *umad.Packet) error    { e.last = *p; return nil }
func (e *echoPort) Receive(p *umad.Packet) error { *p = e.last; return nil }

func TestTapCutsATableIntoSegments(t *testing.T) {
	var file bytes.Buffer
	writer, err := capture.NewWriter(&file)
	require.NoError(t, err)
	port := capture.Tap(new(echoPort), writer)
	header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, mad.MethodGetTableResp, mad.AttrPathRecord, 0), RMPP: mad.RMPPHeader{Active: true}}
	records := bytes.Repeat([]byte("0123456789abcdef"), 28)
	require.NoError(t, port.Send(&umad.Packet{Addr: umad.Address{LID: 9, QP: 1}, Data: append(header.Append(nil), records...)}))
	require.NoError(t, port.Receive(new(umad.Packet)))
	require.NoError(t, port.Send(&umad.Packet{Lost: true, Data: []byte("short")}))
	require.NoError(t, port.Close())

	packets, err := readAll(file.Bytes())
	require.NoError(t, err)
	require.Len(t, packets, 6)
	var joined []byte
	for i, length := range []uint32{3*20 + 448, 0, 20 + 48} {
		require.NoError(t, header.Decode(packets[i].MAD.LayerContents()))
		assert.Equal(t, mad.RMPPHeader{Version: 1, Type: mad.RMPPData, Active: true, First: i == 0, Last: i == 2, Segment: uint32(i + 1), Length: length}, header.RMPP)
		joined = append(joined, packets[i].MAD.LayerContents()[mad.SAHeaderSize:]...)
	}
	assert.Equal(t, records, joined[:len(records)])
	assert.Equal(t, []mad.LID{4, 9, 9, 4}, []mad.LID{packets[0].Datagram.SLID, packets[0].Datagram.DLID, packets[3].Datagram.SLID, packets[3].Datagram.DLID})
}

func TestTapOutlivesItsFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "up.pcap"))
	require.NoError(t, err)
	writer, err := capture.NewWriter(file)
	require.NoError(t, errors.Join(err, file.Close()))
	port := capture.Tap(new(echoPort), writer)
	require.NoError(t, port.Send(&umad.Packet{Data: mad.Pad(nil)}))
	require.ErrorIs(t, port.Close(), os.ErrClosed)
}

func FuzzReader(f *testing.F) {
	file := write(f, samplePacket())
	f.Add(file)
	f.Add(asPcapng(f, file, true))
	f.Fuzz(func(t *testing.T, file []byte) {
		packets, _ := readAll(file)
		again, err := readAll(write(t, packets...))
		require.NoError(t, err)
		require.Len(t, again, len(packets))
		for i, p := range packets {
			require.Equal(t, p.MAD, again[i].MAD)
		}
	})
}
