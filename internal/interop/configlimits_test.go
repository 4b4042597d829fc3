//go:build interop && linux

package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

func numbered(n int, format string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// Each limit of the manager's files is tried just below and far above. The caps are on address space
// and on processor time, so that a busy machine does not matter.
func TestLimitsOfTheManagersFiles(t *testing.T) {
	const (
		caps    = "ulimit -v 3000000; ulimit -t 20; exec \"$@\""
		check   = "--check "
		bringUp = "--sim=ft2-1k --once "
		levels  = "qos-levels\nqos-level\nname: default\nsl: 0\nend-qos-level\nend-qos-levels\n"
	)
	filled := func(line string) func(int) string {
		return func(size int) string { return strings.Repeat(line, size/len(line)) }
	}
	for _, c := range []struct {
		name, flags  string
		below, above int
		text         func(n int) string
		refusal      string
	}{
		{"partition file", check + "-P big", 64 << 20, 256 << 20, filled("a=1,ipoib:NONE; # a comment\n"), "the limit is 64 MiB"},
		{"members", bringUp + "-P big", 1 << 21, 30e6, func(n int) string {
			return "a=1:" + numbered(min(n, 1<<21)/2, "%d,ALL,") + strings.Repeat("1,", max(0, n-1<<21)*9/10) + ";\n"
		}, "too many members"},
		{"partitions", bringUp + "-P big", 32766, 1e6, func(n int) string { return numbered(n, "p%d,ipoib:%[1]d;\n") }, "no P_Key is left"},
		{"partitions of all hosts", bringUp + "-P big", 4096, 32766, func(n int) string { return numbered(n, "=%d:ALL_CAS;\n") }, "too many partitions"},
		{"groups", check + "-P big", 49150, 1e6, func(n int) string {
			return "a=1:\n" + numbered(min(n, 65535), "mgid=ff12::%x,\n") + strings.Repeat("mgid=ff12::1,\n", max(0, n-65535)) + "ALL;\n"
		}, "too many multicast groups"},
		{"QoS file", check + "-Q -Y big", 8<<20 - 100, 256 << 20, func(n int) string { return levels + filled("# a comment\n")(n) }, "the limit is 8 MiB"},
		{"QoS rules", bringUp + "-Q -Y big", 1 << 14, 200e3, func(n int) string {
			return levels + "qos-ulps\n" + numbered(n, "any,source-port-guid %d:1\n") + "end-qos-ulps\n"
		}, "too many rules"},
		{"QoS port groups", bringUp + "-Q -Y big", 1 << 14, 120e3, func(n int) string {
			return levels + "port-groups\n" + numbered(n, "port-group\nname:%d\npkey:1-32767\nend-port-group\n") + "end-port-groups\n" +
				"qos-match-rules\nqos-match-rule\nqos-level-name:default\nsource:" + numbered(n, "%d,") + "1\nend-qos-match-rule\nend-qos-match-rules\n"
		}, "too many port groups"},
		{"QoS list items", bringUp + "-Q -Y big", 1<<19 - 20, 3e6, func(n int) string {
			return levels + "qos-ulps\nany,source-port-guid " + strings.Repeat("1-0x2c9ffffffffff,", min(n, 1e5)) + strings.Repeat("1,", n-1e5) + "1:1\nend-qos-ulps\n"
		}, "too many blocks, fields and list items"},
		{"opensm.conf", check + "-F big", 8 << 20, 256 << 20, filled("lmc 1\nlmk 2\nsm_sl 1\n"), "the limit is 8 MiB"},
		{"root file", bringUp + "-a big", 8 << 20, 256 << 20, filled("1\n"), "the limit is 8 MiB"},
		{"guid2lid", bringUp + "--opensm-cache .", 8 << 20, 256 << 20, filled("1 1 1\n"), "the limit is 8 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.Symlink("big", filepath.Join(dir, "guid2lid")))
			run := func(n int) interop.Result {
				require.NoError(t, os.WriteFile(filepath.Join(dir, "big"), []byte(c.text(n)), 0o600))
				args := append([]string{"-c", caps, "sh", interop.Build(t, "refsm")}, strings.Fields(c.flags)...)
				result := interop.Start(t, interop.Command{Name: "sh", Args: args, Dir: dir, Limit: 5 * interop.DefaultLimit}).Wait()
				t.Logf("%d: exit status %d after %v", n, result.Code, result.Took)
				return result
			}
			below := run(c.below)
			assert.Contains(t, []int{0, 3}, below.Code, "%.500s", below.Stderr)
			above := run(c.above)
			assert.Equal(t, 1, above.Code)
			assert.Contains(t, above.Stderr, c.refusal)
		})
	}
}
