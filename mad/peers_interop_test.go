//go:build interop

package mad_test

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
)

// runProbe compiles C statements against the installed headers, and returns what they print.
func runProbe(t *testing.T, statements []string, flags ...string) map[string]span {
	include, err := filepath.Abs("testdata")
	require.NoError(t, err)
	source := interop.TempFile(t, "probe.c", "#include <probe.h>\nint main(void) {\n"+strings.Join(statements, "\n")+"\n}\n")
	interop.Run(t, "gcc", append([]string{"-w", "-I", include, "-I", "/usr/include/infiniband", "-o", source + ".out", source}, flags...)...).OK()
	spans := map[string]span{}
	for line := range strings.Lines(interop.Run(t, source+".out").OK()) {
		var name string
		var s span
		_, err := fmt.Sscan(line, &name, &s.first, &s.last, &s.count)
		require.NoError(t, err)
		spans[name] = s
	}
	return spans
}

// askTshark sends each layout once for every bit, with only that bit flipped, and notes which fields change.
func askTshark(t *testing.T, claims []claim) map[string]span {
	const userLinkType = 147
	file := binary.BigEndian.AppendUint32([]byte("\xa1\xb2\xc3\xd4\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff"), userLinkType)
	var fields []string
	firstRow, rows := map[string]int{}, 0
	for _, c := range claims {
		if !slices.Contains(fields, c.source) {
			fields = append(fields, c.source)
		}
		if _, sent := firstRow[c.layout]; !sent {
			firstRow[c.layout] = rows
			for bit := -1; bit < layoutBits(c.layout); bit++ {
				file, rows = appendPacket(file, c.layout, bit), rows+1
			}
		}
	}
	args := []string{
		"-r", interop.TempFile(t, "bits.pcap", string(file)), "-T", "fields", "-E", "occurrence=f",
		"-o", `uat:user_dlts:"User 0 (DLT=147)","infiniband","0","","0",""`,
	}
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	lines := slices.Collect(strings.Lines(interop.Run(t, "tshark", args...).OK()))
	require.Len(t, lines, rows)
	spans := map[string]span{}
	for _, c := range claims {
		value := func(bit int) string {
			return strings.Split(lines[firstRow[c.layout]+1+bit], "\t")[slices.Index(fields, c.source)]
		}
		var s span
		for bit := range layoutBits(c.layout) {
			if value(bit) == value(-1) {
				continue
			}
			s.count++
			if s.count == 1 {
				s.first = bit
			}
			s.last = bit
		}
		spans[c.name()] = s
	}
	return spans
}

func layoutBits(layout string) int { return 8 * len(mad.Layouts[layout]().Append(nil)) }

// appendPacket adds a pcap record with a response that holds a layout with one bit flipped, or none if bit is -1.
func appendPacket(file []byte, layout string, bit int) []byte {
	const (
		routeHeader, transportHeader, datagramHeader, checksums = 8, 12, 8, 6
		headers                                                 = routeHeader + transportHeader + datagramHeader
		size                                                    = headers + mad.Size + checksums
	)
	carrier := layout
	if table, ok := map[string]string{"VLWeight": "VLArbitrationTable", "RandomRoute": "RandomForwardingTable"}[layout]; ok {
		carrier = table
	}
	id := mad.Layouts[carrier]().(mad.Attribute).AttributeID()
	class, start, lane := mad.ClassSMP, 64, byte(15)
	if id.Name(mad.ClassSA) == carrier {
		class, start, lane = mad.ClassSA, 56, 0
	}
	packet := make([]byte, size)
	packet[0], packet[1], packet[5] = lane<<4, 2, size/4 // a local packet, and its length in words
	packet[routeHeader], packet[routeHeader+7] = 0x64, byte(class.QP())
	packet[headers-1] = byte(class.QP())
	header := mad.NewHeader(class, mad.MethodGetResp, id, 0)
	header.Append(packet[:headers])
	copy(packet[headers+start:], strings.Repeat("A", layoutBits(layout)/8)) // no flip ends a string
	if bit >= 0 {
		packet[headers+start+bit/8] ^= 0x80 >> (bit % 8)
	}
	for _, word := range []uint32{0, 0, size, size} {
		file = binary.BigEndian.AppendUint32(file, word)
	}
	return append(file, packet...)
}
