package diags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	// exitFailure is the status of a C tool whose query failed.
	exitFailure    = 255
	defaultTimeout = time.Second
	attempts       = 3
)

// Addressing is how the command line names a port.
type Addressing uint8

// The ways to name a port.
const (
	ByLID Addressing = iota
	ByPath
	ByGUID
	// Combined is a LID and then a path from there, in two arguments.
	Combined
)

// Tool is a program that sends SMPs, and has the flags that the C tools share.
type Tool struct {
	*cli.Program
	Addressing Addressing
	// SMLID, if not 0, is where GUIDs are looked up.
	SMLID mad.LID

	config, key, stateDir string
	timeout               time.Duration
	verbose, version      bool
}

// NewTool returns a tool. The arguments are those of [cli.New].
func NewTool(name, synopsis, about string) *Tool {
	t := &Tool{Program: cli.New(name, synopsis, about)}
	t.Abbreviations = true
	t.PortFlags()
	t.AddressingFlag(ByPath, "Direct", "D", "the address is a directed route, such as 0,1,5")
	t.AddressingFlag(ByLID, "Lid", "L", "the address is a LID (the default)")
	t.AddressingFlag(ByGUID, "Guid", "G", "the address is a port GUID, which the SA looks up")
	t.Flags.FuncP("timeout", "t", "wait `MS` milliseconds for each of three attempts (default 1000)", func(s string) (err error) {
		t.timeout, err = parseTimeout(s)
		return err
	})
	t.Flags.StringVarP(&t.key, "m_key", "y", "", "send the M_Key `KEY`; other users cannot see one that is in the --config file, or that x reads from standard input")
	t.Flags.StringVar(&t.stateDir, "state-dir", "", StateUsage)
	t.Flags.StringVarP(&t.config, "config", "z", "", "take defaults from `FILE` (default "+defaultConfig+")")
	t.Flags.BoolVarP(&t.verbose, "verbose", "v", false, "log the local port and the route")
	t.Flags.BoolVarP(&t.verbose, "debug", "d", false, "the same as --verbose")
	t.Flags.BoolP("errors", "e", false, "no effect: errors are always shown")
	t.Flags.BoolVarP(&t.version, "version", "V", false, "print the version")
	return t
}

// AddressingFlag adds a flag that selects a way to name ports. The last such flag counts.
func (t *Tool) AddressingFlag(a Addressing, name, shorthand, usage string) {
	t.Flags.BoolFuncP(name, shorthand, usage, func(string) error {
		t.Addressing = a
		return nil
	})
}

// Main runs body and exits.
func (t *Tool) Main(body cli.Body) {
	t.Program.Main(func(ctx context.Context, args []string) error {
		if info, ok := debug.ReadBuildInfo(); ok && t.version {
			_, err := fmt.Fprintln(t.Stdout, t.Flags.Name(), "of ibkit", info.Main.Version)
			return err
		}
		err := body(ctx, args)
		if err == nil || cli.HasExitCode(err) {
			return err
		}
		return cli.Exit(exitFailure, err)
	})
}

// Address is a port as the command line names it. The zero Address is the master subnet manager's.
type Address struct {
	lid      mad.LID
	guid     mad.GUID
	path     mad.Path
	directed bool
}

// ParseAddress reads an address from the start of args, and returns the arguments after it.
func (t *Tool) ParseAddress(args []string) (a Address, rest []string, err error) {
	words := 1
	if t.Addressing == Combined {
		words = 2
	}
	if len(args) < words {
		return a, nil, cli.Usagef("the address is missing")
	}
	switch t.Addressing {
	case ByLID, Combined:
		a.lid, err = ParseUnicastLID(args[0])
	case ByGUID:
		a.guid, err = ParseGUID(args[0])
		if err == nil && a.guid == 0 {
			err = errors.New("no port has GUID 0")
		}
	}
	a.directed = t.Addressing == ByPath || t.Addressing == Combined
	if a.directed && err == nil {
		a.path, err = parsePath(args[words-1])
	}
	if err != nil {
		return a, nil, cli.Usagef("%w", err)
	}
	return a, args[words:], nil
}

// Target is a port that a tool can send SMPs to.
type Target struct {
	Client *smp.Client
	Route  smp.Route
	// LID is 0 for a directed route.
	LID mad.LID
	// Name describes the route as the C tools do.
	Name string
}

// Reach opens the local port and finds the way to a.
func (t *Tool) Reach(ctx context.Context, a Address) (*Target, error) {
	options, err := t.options()
	if err != nil {
		return nil, err
	}
	conn, err := t.Open(ctx)
	if err != nil {
		return nil, err
	}
	local, err := conn.Info()
	if err != nil {
		return nil, err
	}
	switch {
	case a.guid != 0:
		a.lid, err = t.lookUp(ctx, conn, mad.NewGID(cmp.Or(local.Prefix, mad.DefaultSubnetPrefix), a.guid), options.Timeout)
	case a == Address{}:
		a.lid = local.SMLID
		if a.lid == 0 {
			err = errors.New("no subnet manager has configured the local port: name one by a directed route, with -D")
		}
	}
	if err != nil {
		return nil, err
	}
	target := a.target(local)
	target.Client = options.NewClient(conn)
	if t.stateDir != "" {
		if err := target.useState(ctx, t.stateDir, options); err != nil {
			return nil, err
		}
	}
	if t.verbose {
		slog.New(slog.NewTextHandler(t.Stderr, nil)).Info("querying", "adapter", local.Adapter, "port", local.Number, "route", target.Route)
	}
	return target, nil
}

func (t *Tool) lookUp(ctx context.Context, conn *umad.Conn, gid mad.GID, timeout time.Duration) (mad.LID, error) {
	client := sa.Options{LID: t.SMLID, Timeout: timeout, Attempts: attempts}.NewClient(conn)
	path, err := client.Path(ctx, sa.PathQuery{DGID: gid})
	if err != nil {
		return 0, fmt.Errorf("looking up the port with GUID %v: %w", gid.GUID(), err)
	}
	return path.DLID, nil
}

// options joins the flags with the configuration file.
func (t *Tool) options() (smp.Options, error) {
	config, err := ReadConfig(t.config)
	t.Warn(err)
	if t.key != "" {
		config.MKey, err = ParseKey(ReadIfAsked(t.key))
		if err != nil {
			return smp.Options{}, err
		}
	}
	t.Port.Adapter, t.Port.Port = cmp.Or(t.Port.Adapter, config.Adapter), cmp.Or(t.Port.Port, config.Port)
	return smp.Options{Timeout: cmp.Or(t.timeout, config.Timeout, defaultTimeout), Attempts: attempts, MKeys: []mad.Key{config.MKey}}, nil
}

func (a Address) target(local umad.PortInfo) *Target {
	describePath := func(source mad.LID) string {
		return fmt.Sprintf("DR path slid %d; dlid %d; %v", source, mad.PermissiveLID, a.path)
	}
	if a.lid == 0 {
		return &Target{Route: smp.Along(a.path), Name: describePath(mad.PermissiveLID)}
	}
	target := &Target{Route: smp.ToLID(a.lid), LID: a.lid, Name: "Lid " + strconv.Itoa(int(a.lid))}
	for hop := range a.path.Len() {
		target.Route = target.Route.Then(a.path.Port(hop))
	}
	if a.path.Len() > 0 {
		target.Name += " " + describePath(local.LID)
	}
	return target
}
