package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/topology/plaintext"
)

// The exit statuses of [Daemon.Main], besides 0.
const (
	// ExitFailure follows any error that has no status of its own.
	ExitFailure = 1
	// ExitUsage follows a mistake in the command line.
	ExitUsage = 2
	// ExitDegraded says that --once or --dry-run found problems.
	ExitDegraded = 3
	// ExitNotMaster says that --once configured nothing, because this manager did not become master.
	ExitNotMaster = 4
	// ExitInterrupted says that a signal ended --once, --dry-run or the start.
	ExitInterrupted = 130
)

// Main parses the command line, reads OpenSM's files, calls assemble and ends the process.
// It answers --help, --version, --check, --create-config, --show-keys and --show-m-key without calling assemble.
// The first SIGINT or SIGTERM ends assemble's context, and a second one ends the process.
func (d *Daemon) Main(assemble Assembly) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	d.asOpenSM, d.parent = filepath.Base(os.Args[0]) == "opensm", findParent()
	err := d.Flags.Parse(spellOut(d.Flags, os.Args[1:]))
	switch {
	case errors.Is(err, pflag.ErrHelp):
		const values = "[=true|false]" // pflag appends this to every switch.
		usages := strings.ReplaceAll(d.Flags.FlagUsages(), values, strings.Repeat(" ", len(values)))
		_, err = fmt.Fprintf(d.out, "Usage: %s [options]\n\n%s\n\nOptions:\n%s", d.Flags.Name(), strings.TrimSpace(d.about), usages)
	case err != nil:
		err = Usagef("%w", err)
	default:
		err = d.start(ctx, assemble)
	}
	for _, opened := range slices.Backward(d.opened) {
		err = errors.Join(err, opened.Close())
	}
	os.Exit(d.report(ctx, err))
}

// report prints the error that ends the program, and returns the exit status.
func (d *Daemon) report(ctx context.Context, err error) int {
	name := d.Flags.Name()
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintf(d.stderr, "%s: interrupted\n", name)
		return ExitInterrupted
	case err.Error() != "":
		fmt.Fprintf(d.stderr, "%s: %s\n", name, plaintext.PrintableLines(err.Error()))
	}
	status, ok := errors.AsType[exitStatus](err)
	if !ok {
		return ExitFailure
	}
	if status == ExitUsage {
		fmt.Fprintf(d.stderr, "Usage: %s [options]\nRun \"%[1]s --help\" for more.\n", name)
	}
	return int(status)
}

// exitStatus is an error with no text. Wrapping it sets the status with which the program ends.
type exitStatus int

func (exitStatus) Error() string { return "" }

// Usagef returns an error about the command line, which ends the program with [ExitUsage].
func Usagef(format string, args ...any) error {
	return fmt.Errorf("%w%w", fmt.Errorf(format, args...), exitStatus(ExitUsage))
}
