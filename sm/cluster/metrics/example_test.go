package metrics_test

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/umad"
)

func Example() {
	var (
		conn     *umad.Conn           // the manager's
		manager  *sm.Manager          // from sm.New
		registry *prometheus.Registry // your own
	)
	ports := metrics.NewPortCollector(manager, counters.NewClient(conn), "compute")
	registry.MustRegister(metrics.NewCollector(manager, "compute"), ports)
	go ports.Run(context.Background(), time.Minute)
}
