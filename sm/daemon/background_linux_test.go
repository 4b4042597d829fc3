package daemon_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
)

func contents(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, interop.DefaultLimit, 5*time.Millisecond, what)
}

// These are the steps of OpenSM's init script and of its logrotate rule.
func TestRunsInTheBackground(t *testing.T) {
	design, _ := smallFabric(t)
	sim, _ := interop.Serve(t, design, simserver.Options{})
	dir := t.TempDir()
	pidFile, log := filepath.Join(dir, "pid"), filepath.Join(dir, "log")
	flags := []string{"--daemon", "--pidfile", pidFile, "-f", log}
	logs := func(text string) { eventually(t, text, func() bool { return strings.Contains(contents(log), text) }) }

	onSimulator(t, sim, nil, flags...).Wait().OK()
	written := contents(pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(written))
	require.NoError(t, err)
	process, err := os.FindProcess(pid)
	require.NoError(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	assert.Equal(t, "refsm\n", contents("/proc/"+strconv.Itoa(pid)+"/comm"))
	logs("SUBNET UP")

	second := onSimulator(t, sim, nil, flags...).Wait()
	assert.Equal(t, 1, second.Code)
	assert.Contains(t, second.Stderr, "port")
	assert.Equal(t, written, contents(pidFile))

	require.NoError(t, os.Rename(log, log+".1"))
	require.NoError(t, process.Signal(syscall.SIGUSR1))
	eventually(t, "a new log", func() bool { return syscall.Access(log, syscall.F_OK) == nil })
	require.NoError(t, process.Signal(syscall.SIGHUP))
	logs("reload done")

	require.NoError(t, process.Signal(syscall.SIGTERM))
	eventually(t, "only the logs are left", func() bool {
		entries, _ := os.ReadDir(dir)
		return len(entries) == 2
	})
}

func TestAUnitThatWaitsForNoticesKeepsItsProcess(t *testing.T) {
	systemd := newSystemd(t)
	refsm := start(t, systemd.env, "-F", interop.TempFile(t, "opensm.conf", "daemon TRUE\n"))
	systemd.await("STATUS=master; the subnet is up")
	refsm.Signal(syscall.SIGHUP)
	refsm.Await("reload done")
}

func TestTheLogFileKeepsToItsLimit(t *testing.T) {
	log := interop.TempFile(t, "log", strings.Repeat("old\n", 1<<18))
	start(t, nil, "--once", "-f", log, "-L", "1").Wait().OK()
	assert.Contains(t, contents(log), "SUBNET UP")
	assert.NotContains(t, contents(log), "old\n")
}
