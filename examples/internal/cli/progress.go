package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/ibkit/ibkit/topology/plaintext"
)

const (
	redrawInterval = 100 * time.Millisecond
	progressWidth  = 79 // A line that wraps cannot be erased.
	eraseLine      = "\r\x1b[K"
)

// Progress is a status line that redraws itself on a terminal and is silent
// elsewhere. It is safe for concurrent use. Send logs through its Write method,
// so that they appear above the line.
type Progress struct {
	out      io.Writer
	terminal bool

	mu      sync.Mutex
	line    string // the latest
	shown   bool
	pending *time.Timer
}

// Progress returns a status line on Stderr. It is cleared when the program ends.
func (p *Program) Progress() *Progress {
	progress := &Progress{out: p.Stderr, terminal: IsTerminal(p.Stderr)}
	p.closers = append(p.closers, closerFunc(func() error { progress.Clear(); return nil }))
	return progress
}

// IsTerminal reports whether w is a terminal that can erase a line.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	kind := os.Getenv("TERM")
	return ok && kind != "" && kind != "dumb" && term.IsTerminal(int(file.Fd()))
}

// Setf replaces the line. It may be called often: the terminal is written ten times a second at most.
func (p *Progress) Setf(format string, args ...any) {
	if !p.terminal {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = fmt.Sprintf(format, args...)
	if p.pending == nil {
		p.pending = time.AfterFunc(redrawInterval, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.pending = nil
			p.draw()
		})
	}
}

// Clear removes the line.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = ""
	p.erase()
}

// Write writes whole lines above the status line.
func (p *Progress) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	defer p.draw()
	return p.out.Write(b)
}

func (p *Progress) erase() {
	if p.shown {
		fmt.Fprint(p.out, eraseLine)
	}
	p.shown = false
}

func (p *Progress) draw() {
	p.erase()
	p.shown = p.line != ""
	if p.shown {
		fmt.Fprintf(p.out, "%.*s", progressWidth, plaintext.Printable(p.line))
	}
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }
