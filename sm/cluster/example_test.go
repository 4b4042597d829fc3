package cluster_test

import (
	"context"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/umad"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A manager with its state in etcd, metrics and the API. Run the same on a second host for a standby.
func Example() {
	ctx := context.Background()

	conn := umad.NewConn(must(umad.Open(umad.Options{})))
	etcd := must(etcdstore.Dial([]string{"http://127.0.0.1:2379"}, nil))
	store := must(etcdstore.New(etcd, etcdstore.Options{Prefix: "/ibkit/compute"}))
	manager := must(sm.New(conn, sm.Config{Priority: 14, Store: store}))
	prometheus.MustRegister(metrics.NewCollector(manager, "compute"))
	server := must(api.Listen(api.DefaultAddress, api.Options{}))
	go func() { log.Print(server.Serve(ctx, manager)) }()
	log.Print(manager.Run(ctx))
}
