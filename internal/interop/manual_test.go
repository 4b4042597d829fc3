//go:build interop && unix

package interop_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/topology"
)

var (
	manualBlock   = regexp.MustCompile("(?ms)^```sh\n.*?^```|^    [^\n]*")
	manualCommand = regexp.MustCompile(`(?m)^ *(?:\w+\$ +|sudo |SIM_HOST=\w+ |ibsim-run |diff <\(|bin/|go run \./examples/)*` +
		`(?:refsm|minism|failover|fabricscan|routeplan|simfabric|smpquery|saquery|sminfo|dump_fts|ibnetdiscover|iblinkinfo)\b[^#&\n]*`)
	manualPartition = regexp.MustCompile(`(?m)^ {4,}\w+=0x.*;$`)
	runsAndExits    = regexp.MustCompile(`--check|--dry-run|--once|--show-|--remove-keys`)
	startsManager   = regexp.MustCompile(`refsm|minism`)
)

// Each page's commands run in order, in one folder. Those meant for real hardware get a simulator instead.
func TestCommandsOfTheManual(t *testing.T) {
	names, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	ran := 0
	for _, name := range append(names, "../../README.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		commands := manualCommand.FindAllString(strings.Join(manualBlock.FindAllString(string(text), -1), "\n"), -1)
		ran += len(commands)
		if len(commands) > 0 {
			t.Run(filepath.Base(name), func(t *testing.T) {
				r := newReader(t, string(text), strings.Join(commands, "\n"))
				for _, command := range commands {
					r.run(strings.TrimSpace(command))
				}
			})
		}
	}
	assert.Greater(t, ran, 40)
}

// reader types the commands of one page.
type reader struct {
	t       *testing.T
	dir     string
	env     []string
	manager *interop.Process
	standby *interop.Process
	openSM  *interop.Process
	damaged bool
}

// newReader provides what a page takes for granted: the programs, some files, a fabric and perhaps OpenSM.
func newReader(t *testing.T, page, commands string) *reader {
	r, sim := &reader{t: t, dir: t.TempDir()}, interop.NewSim(t)
	if !strings.Contains(commands, "simfabric") {
		sim, r.env = interop.StartSimfabric(t, "ft2-64"), []string{"SIM_HOST=" + firstNode}
	}
	r.env = append(r.env, "IBSIM_SOCKNAME="+sim.Socket, "PATH="+filepath.Join(r.dir, "path")+":"+os.Getenv("PATH")+":/usr/sbin")
	for _, name := range []string{"failover", "minism", "routeplan", "simfabric"} {
		r.write("bin/"+name, fmt.Sprintf("#!/bin/sh\nexec %q \"$@\"\n", interop.Build(t, name)))
	}
	for _, name := range []string{"refsm", "fabricscan", "smpquery", "saquery", "sminfo"} {
		r.write("bin/"+name, fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *--sim*) ;; *) set -- --ibsim \"$@\" ;; esac\nexec %q \"$@\"\n", interop.Build(t, name)))
	}
	r.write("path/refsm", "#!/bin/sh\ncase \"$*\" in *--sim*) ;; *) set -- --state-dir \"${STATE:-state}\" \"$@\" ;; esac\nexec bin/refsm \"$@\"\n")
	for _, name := range []string{"smpquery", "saquery", "sminfo", "dump_fts", "ibnetdiscover"} {
		r.write("path/"+name, "#!/bin/sh\nexec ibsim-run /usr/sbin/"+name+" \"$@\"\n")
	}
	r.write("opensm.conf", "sm_priority 1\n")
	r.write("partitions.conf", cmp.Or(strings.Join(manualPartition.FindAllString(page, -1), "\n"), "Default=0x7fff, ipoib : ALL=full;")+"\n")
	fabric := loadFabric(t, "ft2-64")
	r.writeFabric("cluster.topo", fabric)
	r.writeFabric("fabric.net", fabric)
	for port := range fabric.Nodes()[0].Links() {
		port.Disconnect()
		break
	}
	r.writeFabric("damaged.net", fabric)
	r.write("cache/.keep", "")
	if strings.Contains(commands, "opensm-cache") || strings.Contains(commands, "dump_fts") {
		r.openSM = sim.StartOpenSM(interop.OpenSM{Node: secondNode, Args: []string{"-p", "5"}, Dir: filepath.Join(r.dir, "cache")})
		r.openSM.Await("SUBNET UP")
	}
	return r
}

func (r *reader) write(name, text string) {
	path := filepath.Join(r.dir, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o700))
}

func (r *reader) writeFabric(name string, fabric *topology.Fabric) {
	var text strings.Builder
	require.NoError(r.t, fabric.Write(&text, topology.FormatPlain))
	r.write(name, text.String())
}

func (r *reader) run(command string) {
	r.t.Log(command)
	line := strings.NewReplacer("go run ./examples/", "bin/", "/etc/opensm/", "", "/var/cache/opensm", "cache", " -g PORT-GUID", "",
		"/var/lib/ibkit/0x0002c90300000005", "state", "sudo ", "",
		"first$", "", "second$", "SIM_HOST=node00015 STATE=second", "red$", "SIM_HOST=node00001").Replace(command)
	start := func(script string) *interop.Process {
		return interop.Start(r.t, interop.Command{Name: "bash", Args: []string{"-e", "-o", "pipefail", "-c", script}, Env: r.env, Dir: r.dir})
	}
	if strings.Contains(line, "--remove-keys") {
		r.stopManagers()
	}
	switch {
	case strings.Contains(line, "simfabric"):
		start("exec " + line).Await("Serving")
	case !startsManager.MatchString(line) || runsAndExits.MatchString(line):
		result := start(line).Wait()
		r.damaged = r.damaged || strings.Contains(line, " disable ")
		if finds := strings.Contains(line, " diff ") || strings.HasSuffix(line, " doctor"); r.damaged && finds && result.Code == 1 {
			assert.NotEmpty(r.t, result.Stdout)
		} else {
			result.OK()
		}
	case strings.HasPrefix(command, "second$"):
		r.standby = start("exec env " + line)
		r.standby.Await("the standby is warm")
	default:
		if r.manager != nil {
			r.manager.Stop().OK()
		}
		r.manager = start("exec env " + line)
		if strings.HasSuffix(line, "-p 0") {
			r.manager.Await("the standby is warm")
		} else {
			r.manager.Await("SUBNET UP")
		}
	}
}

// stopManagers stops the standbys first, so that nobody is handed the subnet.
func (r *reader) stopManagers() {
	for _, process := range []*interop.Process{r.openSM, r.standby, r.manager} {
		if process != nil {
			process.Stop()
		}
	}
	r.openSM, r.standby, r.manager = nil, nil, nil
}
