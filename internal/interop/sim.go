package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

const prompt = simserver.Prompt

// Sim is a simulator with a private socket. Its methods name a node by its id or
// its description; "" is the first node of the topology file.
type Sim struct {
	// Socket is the value for IBSIM_SOCKNAME.
	Socket string
	// Process is nil if the test serves the socket itself.
	Process *Process

	t testing.TB
}

// NewSim returns a Sim with an unused socket name, for the caller to serve.
func NewSim(t testing.TB) *Sim { return &Sim{Socket: "ibkit" + rand.Text()[:12], t: t} }

// StartIBSim starts stock ibsim on a topology file, with limits that fit it, and waits until it serves.
// It has room for ten clients at a time, and one that is killed keeps its place.
func StartIBSim(t testing.TB, topologyFile string) *Sim {
	t.Helper()
	path, err := filepath.Abs(topologyFile)
	if err != nil {
		t.Fatal(err)
	}
	s := NewSim(t)
	s.Process = Start(t, Command{
		Name: "ibsim", Env: []string{"IBSIM_SOCKNAME=" + s.Socket},
		Args: []string{"-s", "-N", "65536", "-S", "5000", "-P", "600000", "-L", "49152", path},
	})
	s.Process.Await(prompt)
	s.Console("") // ibsim prints its first prompt before it opens its sockets.
	return s
}

// StartSimfabric starts the simfabric example on a topology file or a built-in name.
// Its console has Unlink and Relink, and no Drop.
func StartSimfabric(t testing.TB, fabric string) *Sim {
	t.Helper()
	s := NewSim(t)
	s.Process = s.Start("", Build(t, "simfabric"), fabric)
	s.Process.Await(prompt)
	return s
}

// Serve serves a fabric from within the test, which can then inspect it and inject faults. The Sim has no console.
func Serve(t testing.TB, design *topology.Fabric, options simserver.Options) (*Sim, *testfabric.Fabric) {
	t.Helper()
	s := NewSim(t)
	options.Socket = s.Socket
	server, err := simserver.Start(design, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return s, server.Fabric
}

// Console runs one command on ibsim's console and returns what it printed.
func (s *Sim) Console(format string, args ...any) string {
	s.t.Helper()
	s.Process.Skip()
	if _, err := fmt.Fprintf(s.Process.stdin, format+"\n", args...); err != nil {
		s.t.Fatal(err)
	}
	return strings.TrimSuffix(s.Process.Await(prompt), prompt)
}

// Unlink pulls the cable from a port, or every cable of the node if port is 0. The console takes only node ids.
func (s *Sim) Unlink(id string, port mad.PortNumber) {
	s.t.Helper()
	s.change("Unlink " + target(id, port))
}

// Relink puts back what Unlink pulled.
func (s *Sim) Relink(id string, port mad.PortNumber) {
	s.t.Helper()
	s.change("ReLink " + target(id, port))
}

// Drop loses a share of the packets that enter a port, or any port of the node if port is 0.
func (s *Sim) Drop(id string, port mad.PortNumber, percent int) {
	s.t.Helper()
	s.change("Error " + target(id, port) + " " + strconv.Itoa(percent))
}

func target(id string, port mad.PortNumber) string {
	if port == 0 {
		return `"` + id + `"`
	}
	return fmt.Sprintf(`"%s"[%d]`, id, port)
}

// change runs a console command that prints a line starting with "#" only if it fails.
func (s *Sim) change(command string) {
	s.t.Helper()
	if output := s.Console("%s", command); strings.Contains("\n"+output, "\n#") {
		s.t.Fatalf("ibsim refused %s: %s", command, output)
	}
}

// Dial attaches to a node until the test ends.
func (s *Sim) Dial(node string) *umad.Conn {
	s.t.Helper()
	port, err := ibsim.Dial(s.t.Context(), ibsim.Options{Socket: s.Socket, Node: node})
	if err != nil {
		s.t.Fatal(err)
	}
	conn := umad.NewConn(port)
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Command returns the command that runs a program at a node. A bare name is a C
// tool, which gets ibsim's shim; a path is one of ours, from [Build], which needs --ibsim.
func (s *Sim) Command(node, name string, args ...string) Command {
	s.t.Helper()
	env := []string{"IBSIM_SOCKNAME=" + s.Socket}
	if node != "" {
		env = append(env, "SIM_HOST="+node)
	}
	if !filepath.IsAbs(name) {
		env = append(env, "LD_PRELOAD="+shim(s.t))
	}
	return Command{Name: name, Args: args, Env: env}
}

// Start starts what [Sim.Command] describes.
func (s *Sim) Start(node, name string, args ...string) *Process {
	s.t.Helper()
	return Start(s.t, s.Command(node, name, args...))
}

// Run runs what [Sim.Command] describes to its end.
func (s *Sim) Run(node, name string, args ...string) Result {
	s.t.Helper()
	return s.Start(node, name, args...).Wait()
}

func shim(t testing.TB) string {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if len(found) == 0 {
		t.Fatal("libumad2sim.so is not installed: it is in Debian's libumad2sim0")
	}
	return found[0]
}

// OpenSM says where and how to run OpenSM.
type OpenSM struct {
	Node string
	// Args are further flags, such as "-p", "14" or "-o".
	Args []string
	// Config holds the lines of opensm.conf, such as "sminfo_polling_timeout 200".
	Config []string
	// Partitions is the text of partitions.conf; "" means that there is no such file.
	Partitions string
	// Dir holds those two files, the caches and the dumps; "" means a new scratch folder.
	Dir string
}

// StartOpenSM starts unmodified OpenSM, with its log on its output. Await such lines
// as "SUBNET UP", "Entering MASTER state" and "Entering STANDBY state".
func (s *Sim) StartOpenSM(o OpenSM) *Process {
	s.t.Helper()
	if o.Dir == "" {
		o.Dir = s.t.TempDir()
	}
	config, partitions := filepath.Join(o.Dir, "opensm.conf"), filepath.Join(o.Dir, "partitions.conf")
	write(s.t, config, strings.Join(o.Config, "\n")+"\n")
	if o.Partitions != "" {
		write(s.t, partitions, o.Partitions)
	}
	args := []string{"-F", config, "-P", partitions, "-f", "stdout", "-d2", "--dump_files_dir", o.Dir}
	c := s.Command(o.Node, "opensm", append(args, o.Args...)...)
	c.Dir, c.Env = o.Dir, append(c.Env, "OSM_CACHE_DIR="+o.Dir, "OSM_TMP_DIR="+o.Dir)
	return Start(s.t, c)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
