// Package metrics has Prometheus collectors for a subnet manager and for the ports
// of its fabric. It registers nothing itself. The file alerts.yml holds alert rules.
//
// Every metric has the label "subnet". Give all managers of a subnet the same name
// for it, since the rules compare them, and each subnet its own.
package metrics

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// families holds a collector's descriptions.
type families struct {
	subnet string
	all    []*prometheus.Desc
}

func (f *families) add(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("ibkit_"+name, help, labels, prometheus.Labels{"subnet": f.subnet})
	f.all = append(f.all, desc)
	return desc
}

func (f *families) describe(out chan<- *prometheus.Desc) {
	for _, desc := range f.all {
		out <- desc
	}
}

// sink takes the values of one scrape.
type sink chan<- prometheus.Metric

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s sink) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (s sink) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

func (s sink) timestamp(desc *prometheus.Desc, t time.Time) {
	s.gauge(desc, float64(t.UnixMilli())/1000)
}

func (s sink) timing(desc *prometheus.Desc, t sm.Timing) {
	s <- prometheus.MustNewConstSummary(desc, t.Count, t.Total.Seconds(), nil)
}

type collector struct {
	families
	manager *sm.Manager
	links   *linkMetrics

	role, roleChanges, peers, healthy, up, problems, warnings, degradedPorts, nodes, partitions *prometheus.Desc
	sweeps, routing, packets, sets, traps, violations, overwrites, storeUp, storeLag            *prometheus.Desc
	answers, dropped, latency, reports, reportsLost                                             *prometheus.Desc
}

// NewCollector returns the metrics of a manager. A scrape sends no packet, and never waits for a sweep.
func NewCollector(manager *sm.Manager, subnet string) prometheus.Collector {
	c := &collector{families: families{subnet: subnet}, manager: manager}
	c.role = c.add("sm_role", "1 for the role that the manager has, and 0 for the others.", "role")
	c.roleChanges = c.add("sm_role_changes_total", "Changes of the manager's role.")
	c.peers = c.add("sm_peers", "Other managers of any make that answer this one, by their role.", "role")
	c.healthy = c.add("sm_healthy", "1 if the manager runs and is not stuck.")
	c.up = c.add("sm_subnet_up", "1 if the manager is master and has configured the subnet with no problem.")
	c.problems = c.add("sm_problems", "Things that keep the subnet from being up.")
	c.warnings = c.add("sm_warnings", "Things that deserve a look, although the subnet works.")
	c.degradedPorts = c.add("sm_degraded_ports", "Ports that have a problem.")
	c.nodes = c.add("sm_nodes", "Nodes of the fabric.")
	c.partitions = c.add("sm_partitions", "Partitions of the policy.")
	c.sweeps = c.add("sm_sweep_duration_seconds", "Time from a change or the start of a sweep until it has been dealt with.")
	c.routing = c.add("sm_routing_duration_seconds", "Time taken to compute and verify routes.")
	c.packets = c.add("sm_packets_sent_total", "Management packets that the port has sent.")
	c.sets = c.add("sm_sets_total", "Changes that were asked of devices.")
	c.traps = c.add("sm_traps_total", "Traps received.")
	c.violations = c.add("sm_key_violations_total", "Traps for a bad M_Key, P_Key or Q_Key.")
	c.overwrites = c.add("sm_overwrites_total", "Findings that something else has changed a table.")
	c.storeUp = c.add("sm_store_up", "1 unless the latest use of the store failed.")
	c.storeLag = c.add("sm_store_lag_seconds", "How long the oldest change that the store lacks has waited.")
	c.answers = c.add("sa_answers_total", "Answers of subnet administration. The status 0x0000 is success, and 0x0300 no records.", "attribute", "status")
	c.dropped = c.add("sa_dropped_total", "Requests to subnet administration that got no reply.")
	c.latency = c.add("sa_reply_duration_seconds", "Time from taking up a request to sending its reply.")
	c.reports = c.add("sa_reports_total", "Reports that a subscriber acknowledged.")
	c.reportsLost = c.add("sa_reports_lost_total", "Reports that were given up.")
	c.links = newLinkMetrics(&c.families, manager)
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) { c.describe(out) }

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.collectState(out, c.manager.Snapshot())
	c.collectWork(out, c.manager.Stats())
	c.links.collect(out)
}

func (c *collector) collectState(out sink, s *sm.Snapshot) {
	peers := map[mad.SMState]float64{}
	for _, peer := range s.Managers() {
		peers[peer.State]++
	}
	for _, role := range []mad.SMState{mad.SMNotActive, mad.SMDiscovering, mad.SMStandby, mad.SMMaster} {
		out.flag(c.role, s.Role() == role, role.String())
		out.gauge(c.peers, peers[role], role.String())
	}
	problems, ports := s.Problems(), map[*topology.Port]bool{}
	for _, problem := range problems {
		if problem.Port != nil {
			ports[problem.Port] = true
		}
	}
	out.flag(c.healthy, c.manager.Health() == nil)
	out.flag(c.up, s.Up())
	out.flag(c.storeUp, !slices.ContainsFunc(s.Warnings(), func(p sm.Problem) bool { return errors.Is(p, sm.ErrStoreUnavailable) }))
	out.gauge(c.problems, float64(len(problems)))
	out.gauge(c.warnings, float64(len(s.Warnings())))
	out.gauge(c.degradedPorts, float64(len(ports)))
	if fabric := s.Fabric(); fabric != nil {
		out.gauge(c.nodes, float64(len(fabric.Nodes())))
	}
	if policy := s.Partitions(); policy != nil {
		out.gauge(c.partitions, float64(len(policy.Partitions)))
	}
}

func (c *collector) collectWork(out sink, stats sm.Stats) {
	out.counter(c.roleChanges, stats.RoleChanges)
	out.counter(c.packets, stats.Packets)
	out.counter(c.sets, stats.Sets)
	out.counter(c.traps, stats.Traps)
	out.counter(c.violations, stats.KeyViolations)
	out.counter(c.overwrites, stats.Overwrites)
	out.timing(c.sweeps, stats.Passes)
	out.timing(c.routing, stats.Routing)
	out.gauge(c.storeLag, stats.StoreLag.Seconds())

	for _, answers := range stats.SA.Answers {
		out.counter(c.answers, answers.Count, attributeLabel(answers.Attribute), fmt.Sprintf("0x%04x", uint16(answers.Status)))
	}
	buckets := map[float64]uint64{}
	for bound, count := range stats.SA.RepliesWithin {
		buckets[bound.Seconds()] = count
	}
	out <- prometheus.MustNewConstHistogram(c.latency, stats.SA.Replies, stats.SA.ReplyTime.Seconds(), buckets)
	out.counter(c.dropped, stats.SA.Dropped)
	out.counter(c.reports, stats.SA.Reports)
	out.counter(c.reportsLost, stats.SA.ReportsLost)
}

func attributeLabel(id mad.AttributeID) string {
	if id == 0 {
		return "other"
	}
	return id.Name(mad.ClassSA)
}
