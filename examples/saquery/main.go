// Saquery asks subnet administration for records. It takes the arguments of
// infiniband-diags' saquery and prints the same text, or JSON. It never writes.
//
//	saquery NodeRecord 9
//	saquery --src-to-dst "node1 mlx5_0:node2 mlx5_0"
//	saquery --json -g
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology/plaintext"
	"github.com/ibkit/ibkit/umad"
)

// exitFailure is the status of the C tool when a query fails.
const exitFailure = 5

type tool struct {
	*cli.Program
	open            func(context.Context) (*umad.Conn, error)
	client          *sa.Client
	style           diags.RecordStyle
	action          action
	selection       diags.Selection
	ends            []string // of --src-to-dst
	config, nameMap string
	stateDir        string
	key             *mad.Key
	timeout         uint32
	verbose         bool
}

// action runs one kind of query, with the arguments that follow its name.
type action func(t *tool, ctx context.Context, args []string) error

func main() {
	t := newTool()
	t.Main(t.run)
}

func newTool() *tool {
	t := &tool{Program: cli.New("saquery", "[options] [QUERY] [NAME | LID | GUID]", about())}
	t.open, t.Abbreviations = t.Open, true
	t.flags()
	return t
}

func (t *tool) run(ctx context.Context, args []string) error {
	if info, ok := debug.ReadBuildInfo(); ok && t.Flags.Changed("version") {
		_, err := fmt.Fprintln(t.Stdout, "saquery of ibkit", info.Main.Version)
		return err
	}
	if t.action == nil && len(args) > 0 && find(args[0]) != nil {
		t.action, args = find(args[0]), args[1:]
	} else if t.action == nil {
		t.action = find("NR")
	}
	err := t.connect(ctx)
	if err == nil {
		err = t.action(t, ctx, args)
	}
	if err == nil || cli.HasExitCode(err) {
		return err
	}
	return cli.Exit(exitFailure, err)
}

func (t *tool) connect(ctx context.Context) error {
	config, err := diags.ReadConfig(t.config)
	t.Warn(err)
	t.style.Names, err = diags.ReadNameMap(t.nameMap)
	t.Warn(err)
	t.Port.Adapter, t.Port.Port = cmp.Or(t.Port.Adapter, config.Adapter), cmp.Or(t.Port.Port, config.Port)
	if t.stateDir != "" {
		keys, err := diags.ReadKeys(ctx, t.stateDir, 0)
		if err != nil {
			return err
		}
		config.SAKey = keys.SA()
	}
	conn, err := t.open(ctx)
	if err != nil {
		return err
	}
	if local, err := conn.Info(); err == nil && t.verbose {
		fmt.Fprintf(t.Stderr, "saquery: from %s port %d, asking LID %v\n", plaintext.Printable(local.Adapter), local.Number, local.SMLID)
	}
	timeout := cmp.Or(time.Duration(t.timeout)*time.Millisecond, config.Timeout)
	t.client = sa.Options{Key: *cmp.Or(t.key, &config.SAKey), Timeout: timeout}.NewClient(conn)
	return nil
}

// tolerate turns a table that may have been cut into a warning.
func (t *tool) tolerate(err error) error {
	if errors.Is(err, sa.ErrIncomplete) {
		t.Warn(fmt.Errorf("%w; narrow the query", err))
		return nil
	}
	return err
}

// show prints the result of a query in one of the views of [diags.RecordStyle].
func show[T any, P sa.AttributeOf[T]](t *tool, view string, records []T, err error) error {
	if err := t.tolerate(err); err != nil {
		return err
	}
	attributes := make([]mad.Attribute, len(records))
	for i := range records {
		attributes[i] = P(&records[i])
	}
	if t.JSON {
		return t.PrintAttributes(attributes)
	}
	return t.style.Write(t.Stdout, view, attributes)
}
