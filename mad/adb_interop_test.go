//go:build interop

package mad_test

import (
	"encoding/xml"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

// adbFile is one of mstflint's descriptions of a device's registers.
type adbFile struct {
	Nodes []struct {
		Name   string `xml:"name,attr"`
		Fields []struct {
			Name   string `xml:"name,attr"`
			Offset string `xml:"offset,attr"`
			Size   string `xml:"size,attr"`
		} `xml:"field"`
	} `xml:"node"`
}

func readADB(t *testing.T, device string) (file adbFile, text string) {
	data, err := os.ReadFile("/usr/share/mstflint/prm_dbs/" + device + "/ext/register_access_table.adb")
	require.NoError(t, err, "install mstflint")
	require.NoError(t, xml.Unmarshal(data, &file))
	return file, string(data)
}

// adbBits reads a number of bytes and bits, such as "0x4.28".
func adbBits(t *testing.T, text string) int {
	var bytes, bits int
	_, err := fmt.Sscanf(text, "0x%x.%d", &bytes, &bits)
	require.NoError(t, err, text)
	return 8*bytes + bits
}

// find returns the first bit of a field and the one after it. The file counts the bits of a word from the right.
func (f adbFile) find(t *testing.T, node, field string) (start, end int) {
	for _, n := range f.Nodes {
		for _, candidate := range n.Fields {
			if n.Name != node || candidate.Name != field {
				continue
			}
			start, size := adbBits(t, candidate.Offset), adbBits(t, candidate.Size)
			if size < 32 {
				start = start/32*32 + 32 - start%32 - size
			}
			return start, start + size
		}
	}
	require.Failf(t, "no such field", "%s.%s", node, field)
	return 0, 0
}

// askADB answers the claims that name a register's field. Switches and adapters must agree.
func askADB(t *testing.T, claims []claim) map[string]span {
	spans := map[string]span{}
	for _, device := range []string{"switch", "hca"} {
		file, _ := readADB(t, device)
		for _, c := range claims {
			var s span
			for path := strings.Fields(c.source)[1:]; len(path) > 0; path = path[2:] {
				first, last, isRange := strings.Cut(path[1], "..")
				start, end := file.find(t, path[0], first)
				if isRange {
					_, end = file.find(t, path[0], last)
				}
				s = span{first: s.first + start, last: s.first + end - 1, count: end - start}
			}
			if other, seen := spans[c.name()]; seen {
				assert.Equal(t, other, s, c.name())
			}
			spans[c.name()] = s
		}
	}
	return spans
}

func TestRegisterIDsAreMstflints(t *testing.T) {
	_, text := readADB(t, "switch")
	for name, id := range map[string]mad.RegisterID{"PPCNT": mad.RegisterPPCNT, "PDDR": mad.RegisterPDDR, "MTMP": mad.RegisterMTMP} {
		assert.True(t, strings.Contains(text, fmt.Sprintf("%s=%#x", name, uint16(id))), name)
	}
}
