// Clustersm is refsm for a cluster manager: it adds state in etcd, an HTTP API and
// Prometheus metrics, and takes all of refsm's flags and signals.
//
//	clustersm --sim                                             try the API on a simulated fabric
//	clustersm -p 14 --subnet compute --etcd http://etcd1:2379   run one manager of a pair
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/sm/cluster/ufm"
	"github.com/ibkit/ibkit/sm/daemon"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/umad"
)

const about = `
Manages an InfiniBand subnet as refsm does, with state in etcd, an HTTP API and metrics.
Try: clustersm --sim, and then curl ` + api.DefaultAddress + `/v1/status

SIGHUP reloads OpenSM's files, the tokens and the certificates, SIGUSR2 rebalances the routes, SIGTERM hands over.`

func main() {
	d := daemon.New("clustersm", about)
	p := &program{daemon: d, flags: addFlags(d.Flags), registry: prometheus.NewRegistry(), reloads: make(chan os.Signal, 1)}
	signal.Notify(p.reloads, syscall.SIGHUP)
	d.CheckFlags, d.StoreToCheck, d.Serve = p.checkFlags, p.openEtcd, p.serve
	d.Main(p.assemble)
}

// program holds what clustersm adds to the daemon.
type program struct {
	daemon   *daemon.Daemon
	flags    *flags
	registry *prometheus.Registry
	reloads  chan os.Signal

	options api.Options
	etcdTLS *tls.Config
	server  *api.Server
	peers   *peers // nil without etcd
	conn    *umad.Conn
}

func (p *program) checkFlags() error {
	if err := p.flags.check(); err != nil {
		return err
	}
	var apiErr, etcdErr error
	p.options, apiErr = p.flags.apiOptions()
	if len(p.flags.etcd) > 0 {
		p.peers = &peers{prefix: p.flags.prefix() + "/@api/", missed: make(chan struct{}, 1)}
		p.options.Locate = p.peers.locate
	}
	p.etcdTLS, etcdErr = p.flags.credentials.etcdTLS(p.flags.etcdCA)
	return errors.Join(apiErr, etcdErr)
}

func (p *program) assemble(ctx context.Context, config sm.Config) (err error) {
	d, f := p.daemon, p.flags
	// Listen first, so that a bad address stops the program before it has displaced a master.
	if d.Stays() {
		if err := p.listen(); err != nil {
			return err
		}
		defer p.server.Close()
	}
	p.conn, err = d.OpenPort(ctx)
	if err != nil {
		return err
	}
	if len(f.etcd) == 0 {
		config.Store, err = d.OpenStore(p.conn)
	} else {
		config.Store, err = p.openEtcd()
	}
	if err != nil {
		return err
	}
	if d.DryRun() {
		return d.Preview(ctx, p.conn, config)
	}
	manager, err := sm.New(p.conn, config)
	if err != nil {
		return err
	}
	return d.Run(ctx, manager)
}

// openEtcd returns nil if the state is not kept in etcd. The client lasts as long as the process.
func (p *program) openEtcd() (sm.Store, error) {
	if len(p.flags.etcd) == 0 {
		return nil, nil
	}
	client, err := etcdstore.Dial(p.flags.etcd, p.etcdTLS)
	if err != nil {
		return nil, err
	}
	p.peers.kv = client
	return etcdstore.New(client, etcdstore.Options{Prefix: p.flags.prefix()})
}

func (p *program) listen() (err error) {
	if !p.options.LocalChanges && p.flags.credentials.full == (clientFiles{}) {
		if err := useOwnToken(p.daemon, p.flags); err != nil {
			return err
		}
	}
	p.options.Metrics = promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{})
	p.server, err = api.Listen(p.flags.listen, p.options)
	return err
}

// serve answers the API and collects metrics for as long as the manager runs.
func (p *program) serve(ctx context.Context, manager *sm.Manager) error {
	f, log := p.flags, p.daemon.Log
	p.registry.MustRegister(metrics.NewCollector(manager, f.subnet),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var chores sync.WaitGroup
	defer chores.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chores.Go(func() { f.credentials.reloadOn(ctx, p.reloads, log) })
	if p.peers != nil {
		base := cmp.Or(f.advertise, advertised(f.listen, p.server.URL()))
		chores.Go(func() { p.peers.run(ctx, manager.Snapshot().Self(), base) })
	}
	if f.portCounters > 0 {
		ports := metrics.NewPortCollector(manager, counters.NewClient(p.conn), f.subnet, f.counters...)
		p.registry.MustRegister(ports)
		chores.Go(func() { ports.Run(ctx, f.portCounters) })
	}
	p.server.Logger, p.server.Routes = log, ufm.Routes(manager)
	log.Info("serving the API", "url", p.server.URL())
	return p.server.Serve(ctx, manager)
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
