package metrics

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/topology/plaintext"
)

const (
	// mostNamed is how many links of one sort get a series of their own, since a cause that they share could give all links one.
	mostNamed = 200
	// listWait is how long a scrape waits for the manager to list its drains.
	listWait = time.Second
)

// cableLabels name both ends of a cable, in the order of [cableValues].
var cableLabels = []string{"node", "port", "description", "peer_node", "peer_port", "peer_description"}

// cableValues escapes the descriptions. Hosts choose their own, and one that is not UTF-8 would fail the whole scrape.
func cableValues(port *topology.Port) (values []string) {
	for _, end := range [...]*topology.Port{port, port.Peer} {
		values = append(values, end.Node.GUID().String(), strconv.Itoa(int(end.Number)), plaintext.Printable(end.Node.Description))
	}
	return values
}

// fromSwitch returns the same end of a cable whichever it is given, so that labels do not depend on the order of discovery.
func fromSwitch(port *topology.Port) *topology.Port {
	near, far := port.Node, port.Peer.Node
	if near.IsSwitch() == far.IsSwitch() && far.GUID() < near.GUID() || far.IsSwitch() && !near.IsSwitch() {
		return port.Peer
	}
	return port
}

// linkMetrics counts a master's links and drains, and names the links that are not as they should be.
type linkMetrics struct {
	manager *sm.Manager

	links, belowAbility, verdicts, unhealthy, judged *prometheus.Desc
	switchGone, drains, disabled, drift              *prometheus.Desc
}

func newLinkMetrics(f *families, manager *sm.Manager) *linkMetrics {
	return &linkMetrics{
		manager:      manager,
		links:        f.add("links", "Links that are up, by their width and speed.", "width", "speed"),
		belowAbility: f.add("link_below_ability", "1 for each link that is narrower or slower than both ends have enabled.", slices.Concat(cableLabels, []string{"width", "speed"})...),
		verdicts:     f.add("link_verdicts", "Links by the latest verdict on their health.", "state"),
		unhealthy:    f.add("link_unhealthy", "1 for each link that is degraded or failing, with its worst symptom.", slices.Concat(cableLabels, []string{"state", "symptom"})...),
		judged:       f.add("link_verdicts_timestamp_seconds", "When the latest round over the links ended."),
		switchGone:   f.add("sm_switch_gone", "1 if a switch that was not drained has left the fabric within the last day."),
		drains:       f.add("sm_drains", "Switches and cables that are to carry no traffic.", "cause", "state"),
		disabled:     f.add("sm_disabled_ports", "Ports that the manager keeps disabled."),
		drift:        f.add("sm_route_drift_lids", "LIDs whose routes differed from those of a fresh routing, when that was last measured."),
	}
}

func (m *linkMetrics) collect(out sink) {
	snapshot := m.manager.Snapshot()
	if !snapshot.Configured() {
		return
	}
	m.collectRates(out, snapshot.Fabric())
	out.flag(m.switchGone, slices.ContainsFunc(snapshot.Warnings(), func(p sm.Problem) bool { return errors.Is(p, sm.ErrSwitchGone) }))
	if round, err := m.manager.LinkHealth(); err == nil && !round.Time.IsZero() {
		m.collectVerdicts(out, round)
	}
	if drift, err := m.manager.Drift(); err == nil && !drift.Time.IsZero() {
		out.gauge(m.drift, float64(drift.LIDs))
	}
	ctx, cancel := context.WithTimeout(context.Background(), listWait)
	defer cancel()
	if drains, err := m.manager.Drains(ctx); err == nil {
		m.collectDrains(out, drains)
	}
	if disabled, err := m.manager.DisabledPorts(ctx); err == nil {
		out.gauge(m.disabled, float64(len(disabled)))
	}
}

func (m *linkMetrics) collectRates(out sink, fabric *topology.Fabric) {
	counts, named := map[topology.Ability]float64{}, 0
	for port := range fabric.Links() {
		counts[topology.Ability{Width: port.Width, Speed: port.Speed}]++
		if enabled, _ := port.Ability(); enabled.Exceeds(port) && named < mostNamed {
			out.gauge(m.belowAbility, 1, append(cableValues(fromSwitch(port)), port.Width.String(), port.Speed.String())...)
			named++
		}
	}
	for rate, count := range counts {
		out.gauge(m.links, count, rate.Width.String(), rate.Speed.String())
	}
}

func (m *linkMetrics) collectVerdicts(out sink, round sm.LinkHealth) {
	counts := map[health.State]float64{}
	for i, verdict := range round.Verdicts {
		counts[verdict.State]++
		if verdict.State >= health.Degraded && i < mostNamed {
			out.gauge(m.unhealthy, 1, append(cableValues(fromSwitch(verdict.Ends[0].Port)), verdict.State.String(), string(verdict.Evidence[0].Symptom))...)
		}
	}
	for state := health.Healthy; state <= health.Failing; state++ {
		out.gauge(m.verdicts, counts[state], state.String())
	}
	out.timestamp(m.judged, round.Time)
}

func (m *linkMetrics) collectDrains(out sink, drains []sm.Drain) {
	type sort struct {
		cause sm.DrainCause
		state sm.DrainState
	}
	counts := map[sort]float64{}
	for _, cause := range []sm.DrainCause{sm.DrainRequested, sm.DrainFlapping, sm.DrainErrorTraps, sm.DrainFailing} {
		for _, state := range []sm.DrainState{sm.DrainMoving, sm.DrainComplete, sm.DrainNeeded, sm.DrainDeferred} {
			counts[sort{cause, state}] = 0
		}
	}
	for _, drain := range drains {
		counts[sort{drain.Cause, drain.State}]++
	}
	for s, count := range counts {
		out.gauge(m.drains, count, string(s.cause), string(s.state))
	}
}
