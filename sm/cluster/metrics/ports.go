package metrics

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology/counters"
)

// keptDown is for how long a port that has lost its link keeps its series.
const keptDown = 7 * 24 * time.Hour

// PortCollector exports the rate, the width and some counters of every cabled port. Only the master reads
// them, so that no port is counted twice. A port whose link goes down keeps its series for a week, with a rate of 0.
type PortCollector struct {
	families families
	manager  *sm.Manager
	client   *counters.Client
	latest   atomic.Pointer[scan]

	counters                                        map[counters.Counter]*prometheus.Desc
	info, rate, width, readable, saturated, scanned *prometheus.Desc
}

// scan is what the scans of one term have shown. It does not change.
type scan struct {
	ports map[portKey]portRecord
	ended time.Time
}

type portKey struct {
	node   mad.GUID
	number mad.PortNumber
}

type portRecord struct {
	// labels are the values of [cableLabels] when the port last had a link, which was at linkedAt.
	labels   []string
	linkedAt time.Time
	// sample is the latest that could be read, without its Port, which would keep a whole fabric in memory.
	sample      counters.Sample
	readable    bool
	mbps, lanes int
}

// NewPortCollector returns a collector that has nothing to export until [PortCollector.Run] has scanned the fabric.
// The client may use the manager's connection. Each port has three series, and one more for each counter that is
// chosen. With none chosen, those are [counters.XmitBytes], [counters.XmitWait] and [counters.SymbolErrors].
func NewPortCollector(manager *sm.Manager, client *counters.Client, subnet string, chosen ...counters.Counter) *PortCollector {
	if len(chosen) == 0 {
		chosen = []counters.Counter{counters.XmitBytes, counters.XmitWait, counters.SymbolErrors}
	}
	c := &PortCollector{families: families{subnet: subnet}, manager: manager, client: client, counters: map[counters.Counter]*prometheus.Desc{}}
	add := c.families.add
	for _, counter := range chosen {
		if c.counters[counter] == nil {
			c.counters[counter] = add("port_"+counter.String()+"_total", "The port's own count of "+counter.String()+".", "node", "port")
		}
	}
	c.info = add("port_info", "1 for each port, with the names of both ends of its cable.", cableLabels...)
	c.rate = add("port_rate_bytes_per_second", "The nominal rate of the port's link, or 0 if that is down.", "node", "port")
	c.width = add("port_width_lanes", "The physical lanes that the port's link uses, or 0 if that is down.", "node", "port")
	c.readable = add("port_readable", "0 for each port that did not answer in the latest scan. Its counters are then older.", "node", "port")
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
		c.latest.Store(c.latest.Load().with(samples.Samples, time.Now()))

		rest, cancel := context.WithTimeout(ctx, interval)
		if _, err := c.manager.Await(rest, func(s *sm.Snapshot) bool { return !s.Configured() }); err == nil {
			c.latest.Store(nil)
		}
		cancel()
	}
}

// with returns what is known after one more scan. s may be nil.
func (s *scan) with(samples []counters.Sample, now time.Time) *scan {
	ports := make(map[portKey]portRecord, len(samples))
	if s != nil {
		for key, old := range s.ports {
			ports[key] = portRecord{labels: old.labels, linkedAt: old.linkedAt, sample: old.sample}
		}
	}
	for _, sample := range samples {
		port := sample.Port
		key := portKey{port.Node.GUID(), port.Number}
		record := ports[key]
		if port.Peer != nil {
			record.labels, record.linkedAt, record.mbps, record.lanes = cableValues(port), now, port.Rate().Mbps(), port.Width.Lanes()
		}
		if sample.Err == nil {
			record.sample, record.readable = sample, true
			record.sample.Port = nil
		}
		ports[key] = record
	}
	maps.DeleteFunc(ports, func(_ portKey, record portRecord) bool { return now.Sub(record.linkedAt) > keptDown })
	return &scan{ports, now}
}

// Describe implements [prometheus.Collector].
func (c *PortCollector) Describe(out chan<- *prometheus.Desc) { c.families.describe(out) }

// Collect implements [prometheus.Collector].
func (c *PortCollector) Collect(metrics chan<- prometheus.Metric) {
	latest, out := c.latest.Load(), sink(metrics)
	if latest == nil {
		return
	}
	out.timestamp(c.scanned, latest.ended)
	for _, port := range latest.ports {
		node, number := port.labels[0], port.labels[1]
		out.gauge(c.info, 1, port.labels...)
		out.gauge(c.rate, float64(port.mbps)*1e6/8, node, number)
		out.gauge(c.width, float64(port.lanes), node, number)
		if !port.readable {
			out.flag(c.readable, false, node, number)
		}
		for counter, desc := range c.counters {
			if value, has := port.sample.Value(counter); has {
				out.counter(desc, value, node, number)
			}
			if port.sample.Saturated(counter) {
				out.gauge(c.saturated, 1, node, number, counter.String())
			}
		}
	}
}
