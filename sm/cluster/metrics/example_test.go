package metrics_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The manager's metrics and the ports' counters go into a registry of your own.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	fabric := must(fabrictest.Options{Unmanaged: true}.Start(ctx, must(topology.Load("ft2-16"))))
	defer fabric.Close()
	manager := must(sm.New(fabric.Conn(), sm.Config{}))
	go func() { _ = manager.Run(ctx) }()

	ports := metrics.NewPortCollector(manager, counters.NewClient(fabric.Conn()), "compute")
	go ports.Run(ctx, time.Minute)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(manager, "compute"), ports)

	must(manager.Await(ctx, (*sm.Snapshot).Up))
	for _, family := range must(registry.Gather()) {
		if family.GetName() == "ibkit_sm_subnet_up" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: ibkit_sm_subnet_up 1
}
