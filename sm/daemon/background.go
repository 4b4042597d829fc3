package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// A Go program cannot fork, so it goes to the background by starting itself again. The second
// process finds this variable set, and a pipe to the first after its standard streams.
const (
	backgroundVariable = "IBKIT_IN_BACKGROUND"
	parentPipe         = 3
)

// findParent returns the pipe to the process that waits for this one to start, or nil.
func findParent() *os.File {
	if os.Getenv(backgroundVariable) == "" {
		return nil
	}
	return os.NewFile(parentPipe, "parent")
}

func goesToBackground(d *Daemon) bool {
	// A unit of Type=notify would end with the first process, and may share its opensm.conf with an init script.
	notifies := os.Getenv("NOTIFY_SOCKET") != "" && !d.Flags.Changed("daemon")
	return d.started.Process.Daemon && d.Stays() && d.parent == nil && !notifies
}

// startInBackground returns when the second process has claimed the port, or with its exit status if that fails.
func startInBackground(ctx context.Context) error {
	path, err := ownPath()
	if err != nil {
		return err
	}
	fromChild, toParent, err := os.Pipe()
	if err != nil {
		return err
	}
	defer fromChild.Close()
	child := &exec.Cmd{
		Path: path, Args: os.Args, Env: append(os.Environ(), backgroundVariable+"=1"),
		Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{toParent}, SysProcAttr: newSession(),
	}
	if err := errors.Join(child.Start(), toParent.Close()); err != nil {
		return fmt.Errorf("going to the background: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	if _, err := fromChild.Read(make([]byte, 1)); err == nil {
		return nil
	}
	err = child.Wait()
	if code := child.ProcessState.ExitCode(); code > 0 {
		return exitStatus(code) // The second process has printed the cause.
	}
	return errors.Join(err, ctx.Err())
}

// ownPath prefers the name under which the program was started, since init scripts look for processes by that.
func ownPath() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	called, _ := exec.LookPath(os.Args[0])
	calledInfo, calledErr := os.Stat(called)
	info, err := os.Stat(path)
	if calledErr == nil && err == nil && os.SameFile(calledInfo, info) {
		return called, nil
	}
	return path, nil
}

// announceStart writes the pid file and lets the first process go, once the port is claimed.
// A second manager that is started on the port by mistake thus leaves the pid file alone.
func announceStart(ctx context.Context, d *Daemon) {
	select {
	case <-d.claimed:
	case <-ctx.Done():
		return
	}
	if err := d.pidFile.publish(); err != nil {
		d.Log.Error("the pid file was not written", "error", err)
	}
	if d.parent == nil {
		return
	}
	err := dropStreams()
	_, writeErr := d.parent.Write([]byte{1})
	if err := errors.Join(err, writeErr, d.parent.Close()); err != nil {
		d.Log.Warn("going to the background", "error", err)
	}
}

// pidFile is written under another name first, so that a bad path stops the start before a master is displaced.
// The zero value stands for no file.
type pidFile struct{ path, now string }

func preparePIDFile(path string) (pidFile, error) {
	if path == "" {
		return pidFile{}, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return pidFile{}, fmt.Errorf("--pidfile: %s is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return pidFile{}, fmt.Errorf("--pidfile: %w", err)
	}
	prepared := pidFile{path: path, now: file.Name()}
	_, err = fmt.Fprintln(file, os.Getpid())
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		prepared.remove()
		return pidFile{}, fmt.Errorf("--pidfile: %w", err)
	}
	return prepared, nil
}

func (p *pidFile) publish() error {
	if p.path == "" {
		return nil
	}
	err := os.Rename(p.now, p.path)
	if err == nil {
		p.now = p.path
	}
	return err
}

// remove leaves the file of a successor, which a restart may have started as soon as the port was free.
func (p *pidFile) remove() {
	text, err := os.ReadFile(p.now)
	if err == nil && (p.now != p.path || string(text) == fmt.Sprintln(os.Getpid())) {
		_ = os.Remove(p.now) // An init script may have removed it already.
	}
}
