package daemon_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/daemon"
)

const tenants = "Default=0x7fff : ALL=limited, SELF=full;\nred=0x1 : 0x0002c90300000009=full;\n"

// start runs refsm on a small simulated fabric. It talks to systemd only if env says where.
func start(t *testing.T, env []string, args ...string) *interop.Process {
	return interop.Start(t, interop.Command{
		Name: "refsm", Args: append([]string{"--sim=ft2-16"}, args...), Env: append([]string{"NOTIFY_SOCKET="}, env...),
	})
}

// storedPolicy returns the partition policy in a state directory, as a file.
func storedPolicy(t *testing.T, dir string) string {
	store, err := sm.OpenDirStore(dir)
	require.NoError(t, err)
	policy, err := sm.ReadPolicy(t.Context(), sm.Config{Store: store}, 0)
	require.NoError(t, err)
	text, err := policy.Partitions().MarshalText()
	require.NoError(t, err)
	return string(text)
}

func TestSignals(t *testing.T) {
	file, state := interop.TempFile(t, "partitions.conf", tenants), t.TempDir()
	refsm := start(t, nil, "-P", file, "--state-dir", state)
	refsm.Await("SUBNET UP")

	require.NoError(t, os.WriteFile(file, []byte(tenants+"blue=0x2 : ALL=full;\n"), 0o600))
	refsm.Signal(syscall.SIGHUP)
	refsm.Await("reload done")
	reloaded := storedPolicy(t, state)
	assert.Contains(t, reloaded, "blue")

	for _, text := range []string{"", tenants[:50], "Default=0x7fff : ALL=ful1;", "missing"} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		if text == "missing" {
			require.NoError(t, os.Remove(file))
		}
		refsm.Signal(syscall.SIGHUP)
		refsm.Await("nothing was changed")
	}
	refsm.Signal(syscall.SIGUSR1)
	refsm.Signal(syscall.SIGUSR2)
	refsm.Await("rebalance done")
	refsm.Signal(syscall.SIGTERM)
	refsm.Wait().OK()
	assert.Equal(t, reloaded, storedPolicy(t, state))
}

func TestAStoredPolicyStaysUnlessDropped(t *testing.T) {
	state := t.TempDir()
	start(t, nil, "--once", "--state-dir", state, "-P", interop.TempFile(t, "partitions.conf", tenants)).Wait().OK()
	start(t, nil, "--once", "--state-dir", state).Wait().OK()
	assert.Contains(t, storedPolicy(t, state), "red=0x0001")
	start(t, nil, "--once", "--state-dir", state, "--drop-stored-partitions").Wait().OK()
	assert.NotContains(t, storedPolicy(t, state), "red=0x0001")
}

func TestKeysStayOutOfLogsAndOtherUsersReach(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	keys := []uint64{0x5ec4e75ec4e7aa, 0x5ec4e75ec4e7bb, 0x5ec4e75ec4e7cc}
	conf := interop.TempFile(t, "opensm.conf", fmt.Sprintf("m_key %#x\nsm_key %#x\nsa_key %#x\nm_key_protection_level 2\n", keys[0], keys[1], keys[2]))
	for _, mode := range []string{"--once", "--dry-run", "--check"} {
		for _, format := range []string{"--json", "--json=false"} {
			refsm := start(t, nil, mode, format, "-v", "-F", conf, "--state-dir", state)
			refsm.Wait().OK()
			for _, key := range keys {
				assert.NotContains(t, strings.ToLower(refsm.Log()), fmt.Sprintf("%x", key))
				assert.NotContains(t, refsm.Log(), fmt.Sprint(key))
			}
		}
	}
	files := 0
	require.NoError(t, filepath.Walk(state, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			files++
			assert.Equal(t, fs.FileMode(0o600), info.Mode(), path)
		}
		return err
	}))
	assert.Positive(t, files)
}

func TestOnceTellsADegradedSubnet(t *testing.T) {
	text := tenants
	for key := 2; key < 200; key++ { // more than a port's table holds
		text += fmt.Sprintf("p%d=%[1]d : 0x0002c90300000009=full;\n", key)
	}
	result := start(t, nil, "--once", "-P", interop.TempFile(t, "partitions.conf", text)).Wait()
	assert.Equal(t, daemon.ExitDegraded, result.Code)
	assert.Contains(t, result.Stdout, "subnet degraded")
	assert.Contains(t, result.Stdout, "not enough room")
	assert.NotContains(t, result.Stderr, "SUBNET UP")
}
