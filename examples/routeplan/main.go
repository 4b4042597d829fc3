// Routeplan routes a topology offline and grades the result, or grades anybody's tables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/plaintext"
)

const about = `Routes a fabric offline and grades the result. FABRIC is a topology file or a
built-in name such as ft3-1k. Ports keep the LIDs that the file gives them.

With --check, grades the tables in LFTS, which is the output of dump_fts or
ibroute, and exits with 1 if a route does not arrive or can deadlock.`

const fabricFile, tablesFile, orderFile = "fabric.net", "lfts.txt", "hosts.txt"

type planner struct {
	*cli.Program
	engines                     []string
	out, repair                 string
	check, hostsOnly, bandwidth bool
	lmc                         uint8
	verify                      routing.VerifyOptions
}

func main() {
	p := &planner{Program: cli.New("routeplan", "[options] FABRIC | --check FABRIC LFTS", about)}
	p.Flags.StringSliceVarP(&p.engines, "routing_engine", "R", []string{"ftree"}, "the `ENGINES` to try in turn: ftree, updn, minhop; updn follows a final ftree")
	p.Flags.StringVar(&p.out, "out", "", "write "+fabricFile+", "+tablesFile+" and the MPI host order, "+orderFile+", to `DIR`")
	p.Flags.StringVar(&p.repair, "repair", "", "keep the LIDs in `OLD_DIR`, and its routes that still arrive")
	p.Flags.Uint8VarP(&p.lmc, "lmc", "l", 0, "number the ports afresh, with 2^`N` LIDs for each host")
	p.Flags.BoolVar(&p.check, "check", false, "grade the tables in LFTS")
	p.Flags.BoolVar(&p.verify.AllTraffic, "all-traffic", false, "look for credit loops in the routes from and to switches too, which is the default")
	p.Flags.BoolVar(&p.hostsOnly, "hosts-only", false, "look for credit loops in the routes between hosts only")
	p.Flags.BoolVar(&p.bandwidth, "bandwidth", false, "model the bandwidth of random pairs, with static routes and with the groups of adaptive routing")
	p.Main(p.run)
}

func (p *planner) run(ctx context.Context, args []string) error {
	switch {
	case p.check && (len(args) != 2 || p.out != "" || p.repair != "" || p.Flags.Changed("lmc") || p.Flags.Changed("routing_engine")):
		return cli.Usagef("--check takes FABRIC and LFTS, and none of the options for routing")
	case !p.check && len(args) != 1:
		return cli.Usagef("want one FABRIC")
	case p.hostsOnly && p.verify.AllTraffic:
		return cli.Usagef("--hosts-only cannot go with --all-traffic")
	case p.lmc > 7:
		return cli.Usagef("--lmc is from 0 to 7")
	case p.repair != "" && p.Flags.Changed("lmc"):
		return cli.Usagef("--repair keeps the old LIDs, so it cannot go with --lmc")
	}
	p.verify.AllTraffic = !p.hostsOnly
	fabric, err := topology.Load(args[0])
	if err != nil {
		return err
	}
	if p.check {
		return p.checkTables(ctx, fabric, args[0], args[1])
	}
	return p.plan(ctx, fabric)
}

func (p *planner) checkTables(ctx context.Context, fabric *topology.Fabric, fabricName, path string) error {
	if fabric.Index().TopLID() == 0 {
		return fmt.Errorf("%s has no LIDs: give what ibnetdiscover printed for the fabric that holds the tables", fabricName)
	}
	tables, err := routing.ReadTablesFile(path, fabric)
	if err != nil {
		return err
	}
	if port := unlisted(tables); port != nil {
		fmt.Fprintf(p.Stderr, "routeplan: LID %v is not graded: dump_fts and ibroute leave out a top LID that is a multiple of 64\n", port.LID())
		port.Info.LID = 0
		listed := tables
		tables = routing.NewTables(fabric)
		for node := range fabric.Switches() {
			copy(tables.Row(node), listed.Row(node))
		}
	}
	var result grade
	if err := p.judge(ctx, &result, tables); err != nil {
		return err
	}
	err = p.print(&result)
	if err == nil && result.unfit != nil {
		err = cli.Exit(cli.ExitFailure, errors.New("the tables are not fit for use"))
	}
	return err
}

// unlisted returns the port that the C tools left out of a dump, if there is one.
func unlisted(tables *routing.Tables) *topology.Port {
	top := tables.TopLID()
	for node := range tables.Fabric().Switches() {
		if top%mad.LIDsPerBlock != 0 || tables.Port(node, top) != mad.NoPort {
			return nil
		}
	}
	return tables.Fabric().Index().ByLID(top)
}

// timed adds up the time that an engine takes, which leaves out the chain's own checks.
type timed struct {
	routing.Engine
	total *time.Duration
}

func (t timed) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	defer func(began time.Time) { *t.total += time.Since(began) }(time.Now())
	return t.Engine.Route(ctx, request)
}

func (p *planner) plan(ctx context.Context, fabric *topology.Fabric) error {
	if n := len(p.engines); n > 0 && p.engines[n-1] == "ftree" {
		p.engines = append(p.engines, "updn")
	}
	chain, err := sm.Engines(sm.EngineOptions{Names: p.engines})
	if err != nil {
		return cli.Usagef("%w", err)
	}
	var took time.Duration
	for i, engine := range chain {
		chain[i] = timed{engine, &took}
	}
	request, err := p.request(fabric)
	if err != nil {
		return err
	}
	routes, err := chain.Route(ctx, request)
	if err != nil {
		return err
	}
	result := grade{Engine: routes.Engine(), RouteSeconds: took.Seconds()}
	for _, fallback := range routes.Fallbacks() {
		result.Fallbacks = append(result.Fallbacks, fallback.String())
	}
	if request.Previous != nil {
		result.Changed = new(countChanges(request.Previous, routes.Tables()))
	}
	if err := p.judge(ctx, &result, routes.Tables()); err != nil {
		return err
	}
	if p.out != "" {
		if err := save(p.out, routes); err != nil {
			return err
		}
	}
	return p.print(&result)
}

func (p *planner) request(fabric *topology.Fabric) (*routing.Request, error) {
	request := &routing.Request{Fabric: fabric}
	if p.Flags.Changed("lmc") {
		return request, assignLIDs(fabric, new(topology.Fabric), mad.LMC(p.lmc))
	}
	old := fabric
	if p.repair != "" {
		var err error
		old, err = topology.ReadFile(filepath.Join(p.repair, fabricFile))
		if err != nil {
			return nil, err
		}
		request.Previous, err = routing.ReadTablesFile(filepath.Join(p.repair, tablesFile), old)
		if err != nil {
			return nil, err
		}
	}
	return request, assignLIDs(fabric, old, 0)
}

// save replaces the files only once all are written, since dir may hold the tables that were repaired.
func save(dir string, routes *routing.Result) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var hosts strings.Builder
	for _, port := range routes.HostOrder() {
		hosts.WriteString(plaintext.Printable(port.Node.Description) + "\n")
	}
	writers := map[string]func(io.Writer) error{
		fabricFile: func(w io.Writer) error { return routes.Tables().Fabric().Write(w, topology.FormatPlain) },
		tablesFile: routes.Tables().Write,
		orderFile:  func(w io.Writer) error { _, err := io.WriteString(w, hosts.String()); return err },
	}
	for name, write := range writers {
		file, err := os.Create(filepath.Join(dir, name+".new"))
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		if err := errors.Join(write(file), file.Close()); err != nil {
			return err
		}
	}
	for name := range writers {
		if err := os.Rename(filepath.Join(dir, name+".new"), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
