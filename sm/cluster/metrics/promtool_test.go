//go:build interop

package metrics_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPromtool(t *testing.T) {
	text := busyScrape(t)
	for _, args := range []string{"check metrics", "check rules alerts.yml", "test rules testdata/alerts_test.yml"} {
		promtool := exec.CommandContext(t.Context(), "promtool", strings.Fields(args)...)
		promtool.Stdin = strings.NewReader(text)
		output, err := promtool.CombinedOutput()
		require.NoError(t, err, "promtool %s\n%s", args, output)
	}
}
