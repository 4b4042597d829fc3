package metrics

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// PortCollector exports the traffic and error counters of every cabled port: about
// 25 series for each. Only the master reads them, so that no port is counted twice.
type PortCollector struct {
	families families
	manager  *sm.Manager
	client   *counters.Client
	latest   atomic.Pointer[scan]

	counters                           map[counters.Counter]*prometheus.Desc
	info, readable, saturated, scanned *prometheus.Desc
}

type scan struct {
	*counters.Scan
	ended time.Time
}

// NewPortCollector returns a collector that has nothing to export until [PortCollector.Run]
// has scanned the fabric. The client may use the manager's connection.
func NewPortCollector(manager *sm.Manager, client *counters.Client, subnet string) *PortCollector {
	c := &PortCollector{families: families{subnet: subnet}, manager: manager, client: client, counters: map[counters.Counter]*prometheus.Desc{}}
	add := c.families.add
	for counter := range counters.All() {
		c.counters[counter] = add("port_"+counter.String()+"_total", "The port's own count of "+counter.String()+".", "node", "port")
	}
	c.info = add("port_info", "1 for each port, with the names of both ends of its cable.", "node", "port", "description", "peer_node", "peer_port", "peer_description")
	c.readable = add("port_readable", "1 if the port answered in the latest scan.", "node", "port")
	c.saturated = add("port_saturated", "1 for each counter that has stopped at its highest value.", "node", "port", "counter")
	c.scanned = add("port_scan_timestamp_seconds", "When the latest scan ended.")
	return c
}

// Run scans the fabric whenever the manager has configured it, with the interval
// between scans, so that a scrape sends no packet. It returns when ctx ends or the manager stops.
func (c *PortCollector) Run(ctx context.Context, interval time.Duration) {
	defer c.latest.Store(nil)
	for ctx.Err() == nil {
		snapshot, err := c.manager.Await(ctx, (*sm.Snapshot).Configured)
		if err != nil {
			return
		}
		// After an error, the ports that were not read say so.
		samples, _ := c.client.Scan(ctx, snapshot.Fabric())
		c.latest.Store(&scan{samples, time.Now()})

		rest, cancel := context.WithTimeout(ctx, interval)
		if _, err := c.manager.Await(rest, func(s *sm.Snapshot) bool { return !s.Configured() }); err == nil {
			c.latest.Store(nil)
		}
		cancel()
	}
}

// Describe implements [prometheus.Collector].
func (c *PortCollector) Describe(out chan<- *prometheus.Desc) { c.families.describe(out) }

// Collect implements [prometheus.Collector].
func (c *PortCollector) Collect(metrics chan<- prometheus.Metric) {
	latest, out := c.latest.Load(), sink(metrics)
	if latest == nil {
		return
	}
	out.gauge(c.scanned, float64(latest.ended.UnixMilli())/1000)
	for i := range latest.Samples {
		sample := &latest.Samples[i]
		port, peer := sample.Port, sample.Port.Peer
		if peer == nil {
			continue
		}
		node, number := port.Node.GUID().String(), strconv.Itoa(int(port.Number))
		// Hosts choose their own descriptions, and one that is not UTF-8 would fail the whole scrape.
		out.gauge(c.info, 1, node, number, plaintext.Printable(port.Node.Description),
			peer.Node.GUID().String(), strconv.Itoa(int(peer.Number)), plaintext.Printable(peer.Node.Description))
		out.flag(c.readable, sample.Err == nil, node, number)
		for counter, value := range sample.All() {
			out.counter(c.counters[counter], value, node, number)
			if sample.Saturated(counter) {
				out.gauge(c.saturated, 1, node, number, counter.String())
			}
		}
	}
}
