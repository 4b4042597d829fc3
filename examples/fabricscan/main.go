// Fabricscan looks at a fabric: what is there, what has changed, and what is wrong.
// It works under any subnet manager.
//
//	fabricscan discover --json > monday.json
//	fabricscan diff monday.json
//	fabricscan counters --interval 10s
//	fabricscan health
//	fabricscan trace node01 node42
//	fabricscan draw | dot -Tsvg > fabric.svg
//	fabricscan doctor
package main

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const about = `Commands:
  discover [FABRIC]     print the fabric as ibnetdiscover does, or in another --format
  diff FABRIC [FABRIC]  list what has changed since the first; exit 1 if anything has
  counters [NODE]       print the counters of every port, or their rise over --interval
  health                judge each link by its bit errors and its cable, worst first; exit 1 unless all are healthy
  inventory [NODE]      list the cables, firmware versions and temperatures
  rails [FABRIC]        check that each adapter of a GPU host is on its own rail; exit 1 if not
  trace [NODE] NODE     follow the forwarding tables, from the local port by default
  draw [FABRIC]         write a picture for Graphviz's dot
  slurm [FABRIC]        write Slurm's topology.conf
  adaptive              read NVIDIA's adaptive routing, and check that every group leads to its destination
  vports                read NVIDIA's virtual ports, and check them against their table of states
  doctor                look for faults and say what to do; exit 1 if there is one
  disable|enable|reset NODE PORT   control a link; no other command changes anything

A FABRIC is a topology file, a snapshot, a cabling plan (.csv), or a built-in name such as ft2-64; with
none, the live fabric is discovered. A NODE is a LID, a GUID (0x...), a description or a host name.`

type scanner struct {
	*cli.Program
	format, nameFile, key string
	stateDir              string
	keys                  sm.Keys
	interval              time.Duration
	all, byName           bool
	scans                 int
	rawLimit, symbolLimit float64

	progress *cli.Progress
	names    topology.NameMap
	open     func(context.Context) (*umad.Conn, error)
	client   *smp.Client
	// incomplete and unread are reported once the partial result has been printed.
	incomplete, unread error
	// barred is set once a closed default partition has been reported.
	barred bool
}

func main() {
	s := newScanner()
	s.Main(s.run)
}

func newScanner() *scanner {
	s := &scanner{Program: cli.New("fabricscan", "[options] COMMAND [ARGUMENTS]", about)}
	s.open = s.Open
	s.PortFlags()
	s.Flags.StringVar(&s.format, "format", "plain", "discover: write `FORMAT`: plain, grouped, ports, ibsim or json")
	s.Flags.DurationVar(&s.interval, "interval", 0, "counters, doctor, health: read again after a `TIME` such as 10s (doctor, health: 2s)")
	s.Flags.BoolVar(&s.all, "all", false, "draw: give every switch a box; adaptive, doctor, health, inventory, vports: list every place")
	s.Flags.BoolVar(&s.byName, "by-name", false, "diff: match nodes by their names, not their GUIDs")
	s.Flags.IntVar(&s.scans, "scans", 4, "health: read `N` times; a rising error rate shows in 6 or more")
	s.Flags.Float64Var(&s.rawLimit, "raw-limit", 0, "health: the highest raw bit error `RATE` (default: by the link's code)")
	s.Flags.Float64Var(&s.symbolLimit, "symbol-limit", 0, "health: the highest symbol error `RATE` (default 1e-12)")
	s.Flags.StringVar(&s.nameFile, "node-name-map", "", "take the names of nodes from `FILE`")
	s.Flags.StringVar(&s.stateDir, "state-dir", "", diags.StateUsage)
	s.Flags.StringVarP(&s.key, "m_key", "y", "0", "the fabric's M_Key, as a `KEY`")
	return s
}

func (s *scanner) run(ctx context.Context, args []string) (err error) {
	if len(args) == 0 {
		return cli.Usagef("want a command")
	}
	command, known := map[string]struct {
		run         cli.Body
		least, most int
	}{
		"discover": {s.discover, 0, 1}, "diff": {s.diff, 1, 2}, "counters": {s.counters, 0, 1}, "trace": {s.trace, 1, 2},
		"draw": {s.draw, 0, 1}, "slurm": {s.slurm, 0, 1}, "doctor": {s.doctor, 0, 0},
		"health": {s.health, 0, 0}, "inventory": {s.inventory, 0, 1}, "rails": {s.rails, 0, 1},
		"adaptive": {s.adaptive, 0, 0}, "vports": {s.vports, 0, 0},
		"disable": {s.control((*smp.Client).DisablePort), 2, 2}, "enable": {s.control((*smp.Client).EnablePort), 2, 2},
		"reset": {s.control((*smp.Client).ResetPort), 2, 2},
	}[args[0]]
	if !known {
		return cli.Usagef("unknown command %q", args[0])
	}
	if n := len(args) - 1; n < command.least || n > command.most {
		return cli.Usagef("wrong number of arguments for %s", args[0])
	}
	if s.interval < 0 {
		return cli.Usagef("--interval cannot be negative")
	}
	if s.nameFile != "" {
		s.names, err = topology.ReadNameMapFile(s.nameFile)
		if err != nil {
			return err
		}
	}
	s.progress = s.Progress()
	err = command.run(ctx, args[1:])
	if err == nil && s.barred {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return errors.Join(err, s.incomplete, s.unread)
}

func (s *scanner) connect(ctx context.Context) error {
	key, err := mad.ParseKey(s.key)
	if err != nil {
		return cli.Usagef("--m_key: %w", err)
	}
	if s.stateDir != "" {
		s.keys, err = diags.ReadKeys(ctx, s.stateDir, key)
		if err != nil {
			return err
		}
	}
	conn, err := s.open(ctx)
	if err == nil {
		s.client = smp.Options{MKeys: []mad.Key{key}}.NewClient(conn)
	}
	return err
}

func (s *scanner) discoverLive(ctx context.Context) (*topology.Fabric, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	defer s.progress.Clear()
	options := topology.DiscoverOptions{Progress: func(nodes int) { s.progress.Setf("discovering: %d nodes", nodes) }}
	fabric, err := options.Discover(ctx, s.client)
	if fabric != nil && s.stateDir != "" {
		s.keys.Fill(fabric)
	}
	return fabric, err
}

// fabric loads the first of args, or else discovers the live fabric.
func (s *scanner) fabric(ctx context.Context, args ...string) (fabric *topology.Fabric, err error) {
	if len(args) > 0 {
		fabric, err = topology.Load(args[0])
	} else {
		fabric, err = s.discoverLive(ctx)
	}
	if fabric == nil {
		return nil, err
	}
	s.incomplete = err
	s.names.Apply(fabric)
	return fabric, nil
}
