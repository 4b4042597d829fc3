//go:build interop && linux

package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/daemon"
	"github.com/ibkit/ibkit/topology"
)

var flagInHelp = regexp.MustCompile(`(?m)^(--\w[\w-]*)((?:, -.)*)( [<\[])?`)

func TestEveryFlagOfOpenSMIsKnown(t *testing.T) {
	refsm, flags := interop.Build(t, "refsm"), flagInHelp.FindAllStringSubmatch(interop.Run(t, "opensm", "--help").Stdout, -1)
	require.Greater(t, len(flags), 60)
	for _, match := range flags {
		for _, spelling := range append(strings.Split(match[1]+match[2], ", "), match[1][1:]) {
			args := []string{"--check", spelling}
			if match[3] != "" {
				args = append(args, "1")
			}
			result := interop.Run(t, refsm, args...)
			// A flag that is unknown, or that takes an argument where OpenSM's does not or the other way round, is bad usage.
			if result.Code == 2 {
				assert.Contains(t, result.Stderr, "is not supported, and the routes would differ without it; ", args)
			}
			assert.NotContains(t, result.Stdout+result.Stderr, "unknown option", args)
		}
	}
}

func TestStartsWithTheFileThatOpenSMGenerates(t *testing.T) {
	file := filepath.Join(t.TempDir(), "opensm.conf")
	interop.Run(t, "opensm", "-F", interop.TempFile(t, "none.conf", ""), "-c", file).OK()
	assert.Contains(t, interop.Run(t, interop.Build(t, "refsm"), "--sim=ft2-16", "--once", "-F", file).OK(), "subnet up")
}

// The file names a partitions.conf that this host lacks. That must not open a fabric that has tenants.
func TestAMissingPartitionsFileKeepsOpenSMsTenants(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	member, outsider := design.Nodes()[5].Port(1), design.Nodes()[6].Port(1)
	policy := fmt.Sprintf("Default=0x7fff, ipoib, mtu=5, rate=7 : ALL=limited, SELF=full;\nred=0x1 : %v=full;\n", member.GUID)
	sim.StartOpenSM(interop.OpenSM{Node: "node00000", Partitions: policy}).Await("SUBNET UP")
	conf := interop.TempFile(t, "opensm.conf", "partition_config_file "+filepath.Join(t.TempDir(), "partitions.conf")+"\n")
	refsm := interop.Build(t, "refsm")

	preview := sim.Run("node00009", refsm, "--ibsim", "--dry-run", "-F", conf)
	assert.Contains(t, preview.Stdout, "note: keeping the running fabric's 4096 bytes at 40")
	assert.Equal(t, daemon.ExitDegraded, preview.Code)
	sim.Start("node00009", refsm, "--ibsim", "-p", "15", "-F", conf).Await("subnet degraded")
	assert.Contains(t, fabric.PKeys(member), mad.PKey(0x8001))
	assert.False(t, fabric.Reaches(member, outsider, mad.DefaultPKey))
	assert.Regexp(t, `Mtu\.+0x85\n(?s:.*)Rate\.+0x87`, sim.Run("node00006", "saquery", "-g").OK())
}

func TestSystemdAcceptsOurUnit(t *testing.T) {
	unit, err := os.ReadFile("../../examples/refsm/refsm.service")
	require.NoError(t, err)
	installed := strings.ReplaceAll(string(unit), "/usr/local/bin/refsm", interop.Build(t, "refsm"))
	result := interop.Run(t, "systemd-analyze", "verify", interop.TempFile(t, "refsm.service", installed))
	result.OK()
	assert.NotContains(t, result.Stderr, "refsm.service")
}

// Debian's files are taken as they are installed, with their paths moved into a scratch folder.
func TestDebiansUnitAndInitScriptRunRefsm(t *testing.T) {
	dir, guid := t.TempDir(), hostGUID(0).String()
	program, log := filepath.Join(dir, "refsm"), filepath.Join(dir, "opensm."+guid+".log")
	require.NoError(t, os.Symlink(interop.Build(t, "refsm"), program))
	moved := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.NewReplacer("%I", guid, "/var/log/", dir+"/", "/var/run/", dir+"/", "/usr/sbin/opensm", program,
			"--guid ", "--sim=ft2-16 --guid ", "-- -g ", "-- --sim=ft2-16 -g ", "/sys/class/infiniband_mad/abi_version", path,
			"/etc/default/opensm", interop.TempFile(t, "default", "PORTS="+guid+"\n")).Replace(string(text))
	}
	logged := func(text string) {
		require.Eventually(t, func() bool {
			all, _ := os.ReadFile(log)
			return strings.Contains(string(all), text)
		}, interop.DefaultLimit, 10*time.Millisecond, text)
	}

	command := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(moved("/lib/systemd/system/opensm@.service"))[1])
	require.Contains(t, command, "--sim=ft2-16")
	service := interop.Start(t, interop.Command{Name: command[0], Args: command[1:]})
	logged("SUBNET UP")
	service.Signal(syscall.SIGUSR1)
	service.Stop().OK()
	require.NoError(t, os.Remove(log))

	text := moved("/etc/init.d/opensm")
	require.Contains(t, text, "--sim=ft2-16")
	script := interop.TempFile(t, "init", text)
	run := func(action string) interop.Result {
		return interop.Start(t, interop.Command{Name: "sh", Args: []string{script, action}, Env: []string{"PATH=/usr/sbin:/sbin:" + os.Getenv("PATH")}}).Wait()
	}
	run("start").OK()
	defer func() { run("stop").OK() }()
	logged("SUBNET UP")
}
