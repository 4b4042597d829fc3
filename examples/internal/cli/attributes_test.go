package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/mad"
)

func TestCodesAreFollowedByRealUnits(t *testing.T) {
	var out strings.Builder
	p := &cli.Program{Stdout: &out}
	require.NoError(t, p.PrintAttributes([]mad.Attribute{&mad.PathRecord{MTU: mad.MTU2048, Rate: 2}, &mad.PortInfoRecord{Info: mad.PortInfo{MTUCap: mad.MTU4096}}}))
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{`"MTU": 4, "MTUBytes": 2048,`, `"Rate": 2, "RateGbps": 2.5,`, `"MTUCap": 5, "MTUCapBytes": 4096`} {
		require.Contains(t, text, want)
	}
}
