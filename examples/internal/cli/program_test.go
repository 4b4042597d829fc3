package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

type run struct {
	code           int
	stdout, stderr string
}

func runProgram(ctx context.Context, args string, body func(*Program, []string) error) run {
	var stdout, stderr strings.Builder
	p := New("hello", "[options] LID", "Greets.")
	p.Stdout, p.Stderr = &stdout, &stderr
	p.PortFlags()
	code := p.Run(ctx, strings.Fields(args), func(_ context.Context, args []string) error { return body(p, args) })
	return run{code, stdout.String(), stderr.String()}
}

func TestExitCodesAndMessages(t *testing.T) {
	const usage = "Usage: hello [options] LID\nRun \"hello --help\" for more.\n"
	for err, want := range map[error]run{
		nil:                                {},
		errors.New("node \x1b[2J\nfailed"): {code: 1, stderr: "hello: node \\x1b[2J\nfailed\n"},
		Usagef("no LID"):                   {code: 2, stderr: "hello: no LID\n" + usage},
		Exit(3, nil):                       {code: 3},
		fmt.Errorf("a: %w", Exit(5, os.ErrClosed)): {code: 5, stderr: "hello: a: file already closed\n"},
	} {
		assert.Equal(t, want, runProgram(t.Context(), "", func(*Program, []string) error { return err }))
	}
	assert.Equal(t, run{code: 2, stderr: "hello: unknown flag: --what\n" + usage}, runProgram(t.Context(), "--what", nil))
	help := runProgram(t.Context(), "-h", nil)
	assert.Zero(t, help.code)
	assert.Regexp(t, `(?s)^Usage: hello \[options\] LID\n\nGreets\.\n.*--json  +print JSON.*-C, --Ca NAME`, help.stdout)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, run{code: 130, stderr: "hello: interrupted\n"}, runProgram(ctx, "", func(*Program, []string) error { return ctx.Err() }))
}

func TestFlagsMayFollowArguments(t *testing.T) {
	result := runProgram(t.Context(), "7 -C mlx5_1 -P2 --json", func(p *Program, args []string) error {
		return p.PrintJSON(fmt.Sprintln(args, p.Port.Adapter, p.Port.Port, p.JSON, "\u009b\u202e"))
	})
	assert.Equal(t, run{stdout: `"[7] mlx5_1 2 true \u009b\u202e\n"` + "\n"}, result)
}

func TestAbbreviatedFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--conf=a --co b --Po 2 --j": "b 2 true", "--c a -- --Po": "a 0 false [--Po]", "--config --Po": "--Po 0 false",
		"--he": "Usage: hello", "--e": "unknown flag: --e: it could be --errors or --extended", "--x": "unknown flag: --x\n",
	} {
		var out strings.Builder
		p := New("hello", "", "")
		p.Stdout, p.Stderr, p.Abbreviations = &out, &out, true
		p.PortFlags()
		config := p.Flags.String("config", "", "")
		p.Flags.Bool("errors", false, "")
		p.Flags.Bool("extended", false, "")
		p.Run(t.Context(), strings.Fields(args), func(_ context.Context, args []string) error {
			fmt.Fprintln(&out, *config, p.Port.Port, p.JSON, args)
			return nil
		})
		assert.Contains(t, out.String(), want, args)
	}
}

func TestTheNullDeviceIsNoTerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer null.Close()
	assert.False(t, IsTerminal(null))
}

func TestNoAdapterPointsToTheSimulator(t *testing.T) {
	result := runProgram(t.Context(), "", func(p *Program, _ []string) error {
		p.Port.Root = t.TempDir()
		_, err := p.Open(t.Context())
		return err
	})
	assert.Regexp(t, `(?s)no InfiniBand adapter found.*add --ibsim`, result.stderr)
}

func TestCaptureIsPrivateAndComplete(t *testing.T) {
	fabric := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
	query := func(p *Program, _ []string) error {
		conn, err := p.Connect(fabric.Attach(fabric.Port("node00000", 1)))
		if err == nil {
			_, err = smp.NewClient(conn).NodeInfo(t.Context(), smp.Directed(1))
		}
		return err
	}
	t.Chdir(t.TempDir())
	require.Equal(t, run{}, runProgram(t.Context(), "--capture mads.pcap", query))
	file, err := os.Stat("mads.pcap")
	require.NoError(t, err)
	assert.Greater(t, file.Size(), int64(2*256))
	if runtime.GOOS != "windows" {
		assert.Equal(t, os.FileMode(0o600), file.Mode())
	}
	assert.Contains(t, runProgram(t.Context(), "--capture "+filepath.Join("missing", "mads.pcap"), query).stderr, "hello: --capture: ")
}

func TestProgressRedrawsRarelyAndStaysBelowTheLog(t *testing.T) {
	for terminal, want := range map[bool]string{false: "log\n", true: "step\\x1b 999" + eraseLine + "log\nstep\\x1b 999" + eraseLine} {
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			progress := &Progress{out: &screen, terminal: terminal}
			for i := range 1000 {
				progress.Setf("step\x1b %d", i)
			}
			time.Sleep(time.Second)
			fmt.Fprintln(progress, "log")
			progress.Setf("never shown")
			progress.Clear()
			time.Sleep(time.Second)
			synctest.Wait()
			assert.Equal(t, want, screen.String())
		})
	}
}
