//go:build interop

package interop_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
)

var helpLine = regexp.MustCompile(`(?m)^  --([\w-]+)(?:, -(\w))?( <)?`)

// Each flag in a C tool's help is known, by its letter, its name and its shortest abbreviation, and takes a value if the C tool's does.
func TestClonesKnowEveryFlagOfTheCTools(t *testing.T) {
	for _, tool := range []string{"smpquery", "saquery", "sminfo"} {
		flags := helpLine.FindAllStringSubmatch(interop.Run(t, tool, "--help").Stderr, -1)
		require.Greater(t, len(flags), 12, tool)
		for _, flag := range flags {
			name, letter, takesValue := flag[1], flag[2], flag[3] != ""
			length := 1
			for length < len(name) && slices.ContainsFunc(flags, func(other []string) bool { return other[1] != name && strings.HasPrefix(other[1], name[:length]) }) {
				length++
			}
			spellings := []string{"--" + name, "--" + name[:length]}
			if letter != "" {
				spellings = append(spellings, "-"+letter)
			}
			for _, spelling := range spellings {
				// Neither command line gets as far as opening a port.
				if takesValue {
					assert.Contains(t, interop.Run(t, interop.Build(t, tool), spelling).Stderr, "needs an argument", "%s %s", tool, spelling)
				} else {
					assert.Contains(t, interop.Run(t, interop.Build(t, tool), spelling, "--help").Stdout, "Usage:", "%s %s", tool, spelling)
				}
			}
		}
	}
}

func TestClonesTakeWhatTheCToolsTake(t *testing.T) {
	sim, _ := interop.Serve(t, loadFabric(t, "ft2-16"), simserver.Options{})
	sim.StartOpenSM(interop.OpenSM{Node: managerHost, Args: []string{"-s", "0"}}).Await("SUBNET UP")
	const leaf = "0x0002c90300000044"
	commands := map[string][]string{
		"smpquery": {"nd 010", "nd +8", "nd 0X8", "-D nd 0,1,", "-D nd 0,01", "--Dir pi 0,1 010", "--ti=0x3e8 --G nd 026220140000000104", "-z absent -vv nd 010"},
		"saquery":  {"NR 010", "--src 010:011", "PIR 02/010", "--lis", "--node-name-map absent NR 2"},
		"sminfo":   {"01", "--Di 0,1,1,", "--c absent"},
	}
	for _, text := range []string{
		leaf + ` "rack #3"`, leaf + "\tbare name # why", "783964675506244 \"decimal\"", leaf + ` "unclosed`, leaf + ` ""`, leaf + " # why",
		"0x99\n" + leaf + ` "after a line with no name"`, leaf + " \"before a bad line\"\n<todo> \"x\"", leaf + `"no space"`,
	} {
		commands["smpquery"] = append(commands["smpquery"], "--node "+interop.TempFile(t, "names", text+"\n")+" -D nd 0,1")
	}
	for tool, lines := range commands {
		for _, line := range lines {
			_, ok := twins{t, sim, toolHost, tool}.agree("%s", line)
			assert.True(t, ok, "%s %s", tool, line)
		}
	}
}
