//go:build interop

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

// The requests go to one manager on a simulated fabric, without TLS.
func TestFirstTenantOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/cluster.md")
	require.NoError(t, err)
	policy := regexp.MustCompile(`echo '(.*)' > partitions.conf`).FindSubmatch(page)
	require.NotNil(t, policy)
	s := serve(t, nil, nil, "--sim=ft2-16", "-P", interop.TempFile(t, "partitions.conf", string(policy[1])+"\n"))
	s.until("GET /v1/status", `"up":true`)
	for _, request := range regexp.MustCompile(`(?m)^ *api -X [^'\n]*('[^']*')?`).FindAll(page, -1) {
		script := `api() { curl --noproxy '*' --silent --fail-with-body "$@"; }` + "\n" + strings.ReplaceAll(string(request), "https://sm1:9470", s.URL)
		assert.Contains(t, interop.Run(t, "sh", "-c", script).OK(), `"confirmed":true`, "%s", request)
	}
	members := s.Do("GET /v1/partitions/0x10/members", "").Body
	assert.Equal(t, []string{"0x0002c90300000009", "0x0002c9030000000d"}, regexp.MustCompile(`0x\w{16}`).FindAllString(members, -1))
}
