package daemon

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/ibkit/ibkit/topology/plaintext"
)

// statusLine shows one line below the log on a terminal. Elsewhere it only passes the log on.
type statusLine struct {
	out      io.Writer
	terminal bool

	mu   sync.Mutex
	text string
}

func newStatusLine(out *os.File) *statusLine {
	kind := os.Getenv("TERM")
	return &statusLine{out: out, terminal: kind != "" && kind != "dumb" && term.IsTerminal(int(out.Fd()))}
}

// set replaces the line. An empty text removes it.
func (l *statusLine) set(text string) {
	const width = 79 // A line that wraps cannot be erased.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.terminal {
		_ = l.redraw(nil, fmt.Sprintf("%.*s", width, plaintext.Printable(text))) // The log reports a broken terminal.
	}
}

// Write writes whole lines of the log above the status line.
func (l *statusLine) Write(log []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(log), l.redraw(log, l.text)
}

func (l *statusLine) redraw(log []byte, text string) error {
	erase := ""
	if l.text != "" {
		erase = "\r\x1b[K"
	}
	l.text = text
	_, err := fmt.Fprintf(l.out, "%s%s%s", erase, log, text)
	return err
}
