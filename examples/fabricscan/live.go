package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// find discovers the fabric, and looks each name up in it.
func (s *scanner) find(ctx context.Context, names ...string) (*topology.Fabric, []*topology.Port, error) {
	fabric, err := s.fabric(ctx)
	ports := make([]*topology.Port, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		ports[i], err = fabric.Find(names[i])
	}
	return fabric, ports, err
}

// findNodes is find for whole nodes. A host's name stands for all its adapters.
func (s *scanner) findNodes(ctx context.Context, names ...string) (*topology.Fabric, []*topology.Node, error) {
	fabric, err := s.fabric(ctx)
	if err != nil || len(names) == 0 {
		return fabric, nil, err
	}
	port, err := fabric.Find(names[0])
	if err == nil {
		return fabric, []*topology.Node{port.Node}, nil
	}
	if host, ok := fabric.Host(names[0]); ok {
		return fabric, host.Adapters, nil
	}
	return nil, nil, err
}

func (s *scanner) counters(ctx context.Context, args []string) error {
	fabric, nodes, err := s.findNodes(ctx, args...)
	if err != nil {
		return err
	}
	client := counters.Options{Progress: s.reading}.NewClient(s.client.Conn())
	before, err := client.Scan(ctx, fabric, nodes...)
	scan := before
	if s.interval > 0 && err == nil {
		s.noteUnread(before.Err())
		s.pause(ctx, s.interval)
		scan, err = client.Scan(ctx, fabric, nodes...)
	}
	s.progress.Clear()
	if err != nil {
		return err
	}
	s.noteUnread(scan.Err())
	hidden := func(sample counters.Sample) bool { return !s.JSON && errors.Is(sample.Err, counters.ErrLimitedMember) }
	if s.interval > 0 {
		return show(s, slices.DeleteFunc(scan.Since(before), func(c counters.Change) bool { return hidden(*c.After) }), counters.Change.String)
	}
	return show(s, slices.DeleteFunc(scan.Samples, hidden), counters.Sample.String)
}

func (s *scanner) trace(ctx context.Context, args []string) error {
	fabric, ends, err := s.find(ctx, args...)
	if err != nil {
		return err
	}
	ends = append([]*topology.Port{fabric.Local}, ends...)[len(ends)-1:]
	lid := ends[1].LID()
	if exact, err := mad.ParseLID(args[len(args)-1]); err == nil && fabric.Index().ByLID(exact) == ends[1] {
		lid = exact // With an LMC, each of a port's LIDs has its own route.
	}
	tables, unread := doctor.FetchTables(ctx, s.client, fabric, lid)
	if tables == nil {
		return unread
	}
	path, err := tables.Trace(nil, ends[0], lid)
	if err != nil {
		err = errors.Join(fmt.Errorf("to LID %v, %v: %w", lid, ends[1], err), unread)
	}
	var hops []*topology.Place
	for _, port := range path {
		hops = append(hops, &topology.Place{Node: port.Node, Port: port})
	}
	return errors.Join(err, show(s, hops, func(hop *topology.Place) string {
		return fmt.Sprintf("%v -> %v, %v %v", hop.Port, hop.Port.Peer, hop.Port.Width, hop.Port.Speed)
	}))
}

func (s *scanner) doctor(ctx context.Context, _ []string) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	options := doctor.Options{Interval: s.interval, Names: s.names, Progress: func(step string) { s.progress.Setf("%s", step) }}
	report, err := options.Examine(ctx, s.client)
	s.progress.Clear()
	if err != nil {
		return err
	}
	if s.JSON {
		err = s.PrintJSON(report)
	} else {
		err = report.Write(s.Stdout, s.limit())
	}
	if err == nil && !report.Healthy() {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return err
}

func (s *scanner) control(act func(*smp.Client, context.Context, smp.Route, mad.PortNumber) error) cli.Body {
	return func(ctx context.Context, args []string) error {
		number, err := diags.ParsePort(args[1])
		if err != nil {
			return cli.Usagef("%w", err)
		}
		_, ends, err := s.find(ctx, args[0])
		if err != nil {
			return err
		}
		port := ends[0].Node.Port(number)
		if port == nil {
			return fmt.Errorf("%v has no port %d", ends[0].Node, number)
		}
		s.incomplete = nil // A silent node elsewhere is often the reason for the command.
		return act(s.client, ctx, ends[0].Route(), number)
	}
}
