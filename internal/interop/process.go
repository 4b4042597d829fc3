package interop

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// DefaultLimit is how long a process may take to exit or to print what is awaited.
const DefaultLimit = time.Minute

// Command describes a program to start.
type Command struct {
	// Name is a program on the PATH or in /usr/sbin, or a path such as [Build] gives.
	Name string
	Args []string
	// Env adds to the test's environment.
	Env []string
	// Dir is the working folder; "" means a new scratch one.
	Dir string
	// Limit bounds each wait for the process; 0 means [DefaultLimit].
	Limit time.Duration
}

// Process is a running program. Its methods fail the test, so call them from the test's goroutine.
type Process struct {
	// Dir is the working folder.
	Dir string

	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.Writer
	limit  time.Duration
	grown  chan struct{}
	exited chan struct{}
	took   time.Duration

	mu                  sync.Mutex
	stdout, stderr, log []byte
	seen                int // how much of log Await has passed
}

// Result is what a finished program printed and returned.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or -1 after a signal.
	Code int
	// Took is the time from start to exit.
	Took time.Duration

	process *Process
}

// OK returns Stdout, and fails the test unless the exit status is 0.
func (r Result) OK() string {
	r.process.t.Helper()
	if r.Code != 0 {
		r.process.fail("ended with " + r.process.cmd.ProcessState.String())
	}
	return r.Stdout
}

// Run runs a program that needs no simulator to its end.
func Run(t testing.TB, name string, args ...string) Result {
	t.Helper()
	return Start(t, Command{Name: name, Args: args}).Wait()
}

// Start starts a program, which is killed when the test ends.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	p := &Process{Dir: c.Dir, t: t, limit: c.Limit, grown: make(chan struct{}, 1), exited: make(chan struct{})}
	if p.Dir == "" {
		p.Dir = t.TempDir()
	}
	if p.limit == 0 {
		p.limit = DefaultLimit
	}
	p.cmd = exec.Command(find(t, c.Name), c.Args...)
	p.cmd.Dir, p.cmd.Env, p.cmd.SysProcAttr = p.Dir, append(os.Environ(), c.Env...), childAttributes()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = stream{p, &p.stdout}, stream{p, &p.stderr}, time.Second
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // Process.Wait reports the status.
		p.took = time.Since(began)
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

func find(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	if err != nil {
		t.Fatalf("%s is not installed: .ci/run lists the Debian packages that these tests need", name)
	}
	return path
}

type stream struct {
	process *Process
	text    *[]byte
}

func (s stream) Write(b []byte) (int, error) {
	p := s.process
	p.mu.Lock()
	*s.text, p.log = append(*s.text, b...), append(p.log, b...)
	p.mu.Unlock()
	select {
	case p.grown <- struct{}{}:
	default:
	}
	return len(b), nil
}

// Log returns all that the process has printed so far, on both streams.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.log)
}

// Await waits until the process prints text, after what earlier calls matched.
// It returns the output from there up to the end of text.
func (p *Process) Await(text string) string {
	p.t.Helper()
	deadline := time.After(p.limit)
	for running := true; ; {
		if passed, ok := p.advance(text); ok {
			return passed
		}
		if !running {
			p.fail("exited without printing " + text)
		}
		select {
		case <-p.grown:
		case <-p.exited:
			running = false
		case <-deadline:
			p.fail("did not print " + text + " within " + p.limit.String())
		}
	}
}

// Skip has the next Await disregard what has been printed so far.
func (p *Process) Skip() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = len(p.log)
}

func (p *Process) advance(text string) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rest := p.log[p.seen:]
	i := bytes.Index(rest, []byte(text))
	if i < 0 {
		return "", false
	}
	p.seen += i + len(text)
	return string(rest[:i+len(text)]), true
}

// Wait waits for the process to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(p.limit):
		p.fail("did not exit within " + p.limit.String())
	}
	return Result{Stdout: string(p.stdout), Stderr: string(p.stderr), Code: p.cmd.ProcessState.ExitCode(), Took: p.took, process: p}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// CPUTime returns how long the main thread of a running process has been on a CPU.
func (p *Process) CPUTime() time.Duration {
	p.t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID())) // The pattern is well-formed.
	var total time.Duration
	for _, thread := range threads {
		var spent time.Duration
		if text, err := os.ReadFile(thread); err == nil { // A thread may have ended.
			_, _ = fmt.Sscan(string(text), &spent)
		}
		total += spent
	}
	if total == 0 {
		p.fail("has no CPU time to read")
	}
	return total
}

// Limit replaces [Command.Limit], and returns p.
func (p *Process) Limit(limit time.Duration) *Process {
	p.limit = limit
	return p
}

// Signal sends a signal, such as SIGHUP, SIGSTOP or SIGCONT.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.fail("could not be signalled: " + err.Error())
	}
}

// Stop sends SIGTERM and waits for the exit.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, if the process still runs, and waits for the exit.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *Process) fail(problem string) {
	p.t.Helper()
	const shown = 40
	lines := strings.SplitAfter(p.Log(), "\n")
	p.t.Fatalf("%s\n%s. Its last output:\n%s", p.cmd, problem, strings.Join(lines[max(0, len(lines)-shown):], ""))
}
