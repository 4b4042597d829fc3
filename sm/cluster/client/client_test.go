package client_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheClientImportsNothingElseOfTheProject(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "net/http")
	require.NotContains(t, string(out), "ibkit")
}
