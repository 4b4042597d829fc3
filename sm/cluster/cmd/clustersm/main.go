// Clustersm is refsm for a cluster manager: it adds state in etcd, an HTTP API and
// Prometheus metrics, and takes all of refsm's flags and signals.
//
//	clustersm --sim                                             try the API on a simulated fabric
//	clustersm -p 14 --subnet compute --etcd http://etcd1:2379   run one manager of a pair
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ibkit/ibkit/internal/cli"
	"github.com/ibkit/ibkit/internal/daemon"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/topology/counters"
)

const about = `
Manages an InfiniBand subnet as refsm does, with state in etcd, an HTTP API and metrics.
Try: clustersm --sim, and then curl ` + api.DefaultAddress + `/v1/status

SIGHUP reloads OpenSM's files, the tokens and the certificates, SIGUSR2 rebalances the routes, SIGTERM hands over.`

func main() {
	p := cli.New("clustersm", "[options]", about)
	d, f := daemon.New(p), addFlags(p.Flags)
	d.Main(func(ctx context.Context, args []string) error { return run(ctx, d, f, args) })
}

func run(ctx context.Context, d *daemon.Daemon, f *flags, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	options, apiErr := f.apiOptions()
	security, etcdErr := f.credentials.etcdTLS(f.etcdCA)
	if err := errors.Join(apiErr, etcdErr); err != nil {
		return err
	}
	if len(f.etcd) > 0 {
		client, err := etcdstore.Dial(f.etcd, security)
		if err != nil {
			return err
		}
		defer client.Close()
		d.OpenStore = func(context.Context) (sm.Store, error) {
			return etcdstore.New(client, etcdstore.Options{Prefix: f.prefix()})
		}
	}

	registry := prometheus.NewRegistry()
	options.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	var server *api.Server
	defer func() {
		if server != nil {
			server.Close()
		}
	}()
	// Listen first, so that a bad address stops the program before it has displaced a master.
	d.BeforeServe = func() (err error) {
		if !options.LocalChanges && f.credentials.full == (clientFiles{}) {
			err = useOwnToken(d, f)
		}
		if err == nil {
			server, err = api.Listen(f.listen, options)
		}
		return err
	}
	d.Serve = func(ctx context.Context, manager *sm.Manager) error {
		registry.MustRegister(metrics.NewCollector(manager, f.subnet),
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		var chores sync.WaitGroup
		defer chores.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		chores.Go(func() { f.credentials.reloadOn(ctx, reloads, d.Log) })
		if f.portCounters > 0 {
			ports := metrics.NewPortCollector(manager, counters.NewClient(d.Conn), f.subnet)
			registry.MustRegister(ports)
			chores.Go(func() { ports.Run(ctx, f.portCounters) })
		}
		server.Logger = d.Log
		d.Log.Info("serving the API", "url", server.URL())
		return server.Serve(ctx, manager)
	}
	return d.Run(ctx, args)
}

func useOwnToken(d *daemon.Daemon, f *flags) error {
	path, err := f.ownTokenFile()
	if err == nil {
		err = f.credentials.useOwnToken(path)
	}
	if err == nil {
		d.Log.Info("changes through the API need the token", "file", path)
	}
	return err
}
