package daemon_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/daemon"
	"github.com/ibkit/ibkit/topology"
)

// The ports hold red, and the manager has lost its state and has a file that gives the same host blue.
func TestWaysOutOfAHold(t *testing.T) {
	const host, red, blue = "0x0002c90300000009", mad.PKey(0x8001), mad.PKey(0x8002)
	for remedy, c := range map[string]struct {
		shown   string
		key     mad.PKey
		checked []string
	}{
		"adopt": {"0 admitted, 0 cut off", red, []string{
			"partition 0x0001: edits have created it, and set 1 member (" + host + "=full)",
			"warning: the file grants " + host + `=full in partition "blue" (0x0002), which an edit has removed`,
		}},
		"apply": {"admits: " + host + "=full in partition 0x0002\ncuts off: " + host + "=full in partition 0x0001\n", blue, []string{"0 errors, 0 warnings"}},
	} {
		t.Run(remedy, func(t *testing.T) {
			design, err := topology.Load("ft2-16")
			require.NoError(t, err)
			sim, fabric := interop.Serve(t, design, simserver.Options{})
			file, state := interop.TempFile(t, "partitions.conf", tenants), t.TempDir()
			run := func(args ...string) interop.Result {
				args = append(args, "--ibsim", "-P", file, "--state-dir", state, "--set=m_key=0x5a19")
				return interop.Start(t, interop.Command{Name: "refsm", Args: args, Env: []string{"NOTIFY_SOCKET=", "IBSIM_SOCKNAME=" + sim.Socket}}).Wait()
			}
			keys := func() []mad.PKey { return fabric.PKeys(design.Index().ByGUID(0x0002c90300000009)) }
			run("--once").OK()
			state = t.TempDir()
			require.NoError(t, os.WriteFile(file, []byte("Default=0x7fff : ALL=limited, SELF=full;\nblue=0x2 : "+host+"=full;\n"), 0o600))
			held := run("--once")
			assert.Equal(t, daemon.ExitDegraded, held.Code)
			assert.Contains(t, held.Stdout, "adopt what the ports hold")

			shown := run("--remedy", remedy).OK()
			assert.Contains(t, shown, c.shown)
			outdated := run("--remedy", remedy, "--accept", "0")
			assert.Equal(t, daemon.ExitFailure, outdated.Code)
			assert.Equal(t, shown, outdated.Stdout)
			assert.Contains(t, keys(), red)

			assert.Contains(t, run("--remedy", remedy, "--accept", regexp.MustCompile(`--accept (\w+)`).FindStringSubmatch(shown)[1]).OK(), "subnet up")
			assert.Equal(t, []mad.PKey{0x7fff, c.key, 0}, keys()[:3])
			checked := run("--check").OK()
			for _, text := range c.checked {
				assert.Contains(t, checked, text)
			}
		})
	}
}

func TestBadRemedies(t *testing.T) {
	for text, args := range map[string][]string{
		"--remedy wants":          {"--remedy=adopt=0x1"},
		"--remedy is empty":       {"--remedy="},
		"--remedy: ":              {"--remedy=drop="},
		"--accept needs --remedy": {"--accept=1"},
		"give one of them":        {"--remedy=apply", "--accept=1", "--dry-run"},
	} {
		result := start(t, nil, args...).Wait()
		assert.Equal(t, daemon.ExitUsage, result.Code)
		assert.Contains(t, result.Stderr, text)
	}
}
