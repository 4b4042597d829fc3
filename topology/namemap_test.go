package topology_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
)

const nameMap = "# switches\n0x10 \"rack #3\"  # a comment\n\n0X0000000000000020\tbare name # another\n0x10 \"ignored\"\n0x99 \"absent\"\n"

func TestNameMap(t *testing.T) {
	for how, disguise := range disguises {
		if how == "banner" || how == "tabs dropped" {
			continue // people write this file; no terminal prints it
		}
		names, err := topology.ReadNameMap(strings.NewReader(disguise(nameMap)))
		require.NoError(t, err, how)
		assert.Equal(t, topology.NameMap{0x10: "rack #3", 0x20: "bare name", 0x99: "absent"}, names, how)
		fabric := load(t, mixedFile)
		names.Apply(fabric)
		assert.Equal(t, "rack #3", fabric.Node(0x10).Description)
		assert.Equal(t, "gateway", fabric.Node(0x300).Description)
	}
	for line, want := range map[string]string{
		`0002c9030000 "x"`: "starts with 0x", `0x10`: "has no name", `0x10 "cut`: "closing quote", `0x1g "x"`: "a GUID", `0x10,"x"`: "a space",
	} {
		_, err := topology.ReadNameMap(strings.NewReader("\n" + line))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "line 2")
	}
}

func FuzzReadNameMap(f *testing.F) {
	f.Add(nameMap)
	f.Fuzz(func(t *testing.T, text string) {
		names, err := topology.ReadNameMap(strings.NewReader(text))
		if err != nil {
			return
		}
		var out strings.Builder
		require.NoError(t, names.Write(&out))
		assertPrintable(t, out.String())
		again, err := topology.ReadNameMap(strings.NewReader(out.String()))
		require.NoError(t, err)
		require.Len(t, again, len(names))
	})
}
