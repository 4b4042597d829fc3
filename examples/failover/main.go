// Failover runs two subnet managers on a simulated fabric while hosts ask for paths,
// kills the master, and shows what the hosts saw.
//
//	failover
//	failover --stop ft2-1k
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

const (
	defaultFabric = "ft2-64"
	mostHosts     = 8
	// steady is how long the hosts ask before the master ends, and after its successor is up.
	steady = 300 * time.Millisecond
)

const about = `Runs two subnet managers on a simulated fabric while hosts ask for paths, kills the master,
and shows what the hosts saw. FABRIC is a topology file or a built-in name, and is ` + defaultFabric + ` by default.`

type options struct {
	stop, separate bool
	log            *slog.Logger
}

func main() {
	p := cli.New("failover", "[options] [FABRIC]", about)
	var o options
	p.Flags.BoolVar(&o.stop, "stop", false, "stop the master as SIGTERM does, so that it hands over")
	p.Flags.BoolVar(&o.separate, "separate-stores", false, "give each manager a Store of its own")
	p.Main(func(ctx context.Context, args []string) error {
		if len(args) > 1 {
			return cli.Usagef("want one fabric, not %q", args)
		}
		design, err := topology.Load(append(args, defaultFabric)[0])
		if err != nil {
			return err
		}
		o.log = slog.New(slog.NewTextHandler(p.Stderr, nil))
		result, err := o.run(ctx, design)
		switch {
		case err != nil:
			return err
		case p.JSON:
			return p.PrintJSON(result)
		}
		return result.print(p.Stdout)
	})
}

func (o options) run(ctx context.Context, design *topology.Fabric) (*report, error) {
	ports := slices.DeleteFunc(slices.Collect(design.EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() || end.Peer == nil })
	if len(ports) < 3 {
		return nil, errors.New("the fabric needs three hosts: two for the managers and one to ask them")
	}
	fabric, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	if err != nil {
		return nil, err
	}
	defer fabric.Close()

	store := &sm.MemoryStore{Shared: true}
	start := func(name string, port *topology.Port, config sm.Config, ready func(*sm.Snapshot) bool) (*manager, error) {
		config.Logger = o.log.With("manager", name)
		if !o.separate {
			config.Store = store
		}
		return startManager(ctx, umad.NewConn(fabric.Attach(port)), config, ready)
	}
	first, err := start("first", ports[0], sm.Config{Priority: 2}, (*sm.Snapshot).Up)
	if err != nil {
		return nil, err
	}
	defer first.stop()
	second, err := start("second", ports[len(ports)-1], sm.Config{Priority: 1}, (*sm.Snapshot).Warm)
	if err != nil {
		return nil, err
	}
	defer second.stop()

	var asking sync.WaitGroup
	defer asking.Wait()
	load, endLoad := context.WithCancel(ctx)
	defer endLoad()
	var result report
	for others := range slices.Chunk(ports[1:len(ports)-1], (len(ports)-3)/mostHosts+1) {
		h, conn := &host{Name: others[0].Node.Description, guid: others[0].GUID}, umad.NewConn(fabric.Attach(others[0]))
		if err := h.join(ctx, conn); err != nil {
			return nil, err
		}
		result.Hosts = append(result.Hosts, h)
		asking.Go(func() { h.ask(load, conn) })
	}
	time.Sleep(steady)

	before := first.Snapshot()
	if o.stop {
		o.log.Info("stopping the master")
		first.stop()
	} else {
		o.log.Info("killing the master")
		first.kill()
	}
	after, err := second.Await(ctx, (*sm.Snapshot).Up)
	if err != nil {
		return nil, err
	}
	time.Sleep(steady)
	endLoad()
	asking.Wait()
	result.compare(before, after)
	groups, err := second.Groups()
	result.findMembers(groups)
	return &result, err
}

// manager stands for one process.
type manager struct {
	*sm.Manager
	conn *umad.Conn
	stop func()
}

func startManager(ctx context.Context, conn *umad.Conn, config sm.Config, ready func(*sm.Snapshot) bool) (*manager, error) {
	m, err := sm.New(conn, config)
	if err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- m.Run(running) }()
	stop := sync.OnceValue(func() error { cancel(); return errors.Join(<-done, conn.Close()) })
	if snapshot, err := m.Await(ctx, func(s *sm.Snapshot) bool { return ready(s) || s.Configured() }); err != nil || !ready(snapshot) {
		return nil, errors.Join(fmt.Errorf("the manager is %v, with the problems %v", snapshot.Role(), snapshot.Problems()), err, stop())
	}
	return &manager{m, conn, func() { _ = stop() }}, nil
}

// kill closes the port under the manager, as the kernel does when a process dies.
func (m *manager) kill() { _ = m.conn.Close() }
