// Package cli is what the example programs share: flags, opening a port, signals,
// exit codes, and output that is safe on a terminal.
//
//	func main() {
//		p := cli.New("hello", "[options] LID", "Prints a node's name.")
//		p.PortFlags()
//		p.Main(func(ctx context.Context, args []string) error {
//			conn, err := p.Open(ctx)
//			...
//		})
//	}
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/topology/plaintext"
	"github.com/ibkit/ibkit/umad"
)

// The exit codes that all programs share.
const (
	ExitFailure     = 1
	ExitUsage       = 2
	ExitInterrupted = 130
)

// Program is one run of a command.
type Program struct {
	// Flags already holds --json and --help. Add the program's own before Main.
	Flags *pflag.FlagSet
	// JSON is set by --json.
	JSON bool
	// Port is the port that Open opens. PortFlags binds -C and -P to it.
	Port umad.Options
	// IBSim is set by --ibsim.
	IBSim bool
	// Abbreviations lets the start of a long flag stand for it, as getopt_long does.
	Abbreviations bool
	// Stdout takes results; Stderr takes logs and progress.
	Stdout, Stderr io.Writer

	name, synopsis, about string
	capture               string
	captured              *capture.Writer
	closers               []io.Closer
}

// Body is the work of a program. Its arguments are those that are not flags.
type Body func(ctx context.Context, args []string) error

// New returns a program. Its help shows the synopsis after the name, then about, then the flags.
func New(name, synopsis, about string) *Program {
	p := &Program{
		Flags:  pflag.NewFlagSet(name, pflag.ContinueOnError),
		Stdout: os.Stdout, Stderr: os.Stderr,
		name: name, synopsis: synopsis, about: about,
	}
	p.Flags.SortFlags = false
	p.Flags.SetOutput(io.Discard)
	p.Flags.Usage = func() {}
	p.Flags.BoolVar(&p.JSON, "json", false, "print JSON")
	return p
}

// Main runs body and exits. The first SIGINT or SIGTERM ends body's context, and a second one the process.
func (p *Program) Main(body Body) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(p.Run(ctx, os.Args[1:], body))
}

// Run parses args, calls body, closes what the program opened, prints any error and returns the exit code.
func (p *Program) Run(ctx context.Context, args []string, body Body) int {
	err := parseFlags(p, args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(p.Stdout, "Usage: %s %s\n\n%s\n\nOptions:\n%s", p.name, p.synopsis, strings.TrimSpace(p.about), p.flagUsages())
		return 0
	case err != nil:
		err = Usagef("%w", err)
	default:
		err = body(ctx, p.Flags.Args())
	}
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer.Close())
	}
	return p.report(ctx, err)
}

// flagUsages blanks out what pflag appends to every switch.
func (p *Program) flagUsages() string {
	const values = "[=true|false]"
	return strings.ReplaceAll(p.Flags.FlagUsages(), values, strings.Repeat(" ", len(values)))
}

func (p *Program) report(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		fmt.Fprintf(p.Stderr, "%s: interrupted\n", p.name)
		return ExitInterrupted
	}
	if text := err.Error(); text != "" {
		fmt.Fprintf(p.Stderr, "%s: %s\n", p.name, plaintext.PrintableLines(text))
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		return ExitFailure
	}
	if exit.usage {
		fmt.Fprintf(p.Stderr, "Usage: %s %s\nRun \"%[1]s --help\" for more.\n", p.name, p.synopsis)
	}
	return exit.code
}

// Warn prints err as a warning, unless it is nil.
func (p *Program) Warn(err error) {
	if err != nil {
		fmt.Fprintf(p.Stderr, "%s: warning: %s\n", p.name, plaintext.PrintableLines(err.Error()))
	}
}

// PrintJSON writes value to Stdout as indented JSON.
func (p *Program) PrintJSON(value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(p.Stdout, "%s\n", plaintext.PrintableJSON(text))
	return err
}

type exitError struct {
	err   error
	code  int
	usage bool
}

func (e *exitError) Unwrap() error { return e.err }

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// Exit returns an error that ends the program with the given code. If err is nil nothing is printed.
func Exit(code int, err error) error { return &exitError{err: err, code: code} }

// Usagef returns an error about the command line. It is followed by the synopsis.
func Usagef(format string, args ...any) error {
	return &exitError{err: fmt.Errorf(format, args...), code: ExitUsage, usage: true}
}

// HasExitCode reports whether err came from [Exit] or [Usagef].
func HasExitCode(err error) bool { return errors.As(err, new(*exitError)) }
