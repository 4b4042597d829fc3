package routing

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

const (
	// bandwidthRounds is how many pairings are drawn.
	bandwidthRounds = 8
	// flowParts is how many parts a flow has, each of which can take its own way.
	flowParts = 64
)

// ModelBandwidth estimates the share of its line rate that a host gets, on average, while
// each sends to one other that is chosen at random. The same tables always give the same figure.
//
// With groups, which must be those of the tables, each of 64 parts of a flow takes the least loaded port of its group at each
// switch. With nil it keeps to the tables. Either way it is slowed down by the most overloaded cable on its way.
// This is a model and no measurement: it knows nothing of buffers, of congestion that spreads, or of a switch's real choices.
func (t *Tables) ModelBandwidth(ctx context.Context, groups *PortGroups) (float64, error) {
	m := newBandwidthModel(t, groups)
	if len(m.hosts) < 2 {
		return 1, nil
	}
	random, total := rand.New(rand.NewPCG(1, 1)), 0.0
	for range bandwidthRounds {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		random.Shuffle(len(m.hosts), func(i, j int) { m.hosts[i], m.hosts[j] = m.hosts[j], m.hosts[i] })
		total += m.round()
	}
	return total / bandwidthRounds, nil
}

type bandwidthModel struct {
	tables *Tables
	groups *PortGroups
	hosts  []graph.End
	// usual is the rate of a cable that has none, in Mb/s.
	usual int
	// mbps and load are by channel. A load of 1 fills the cable.
	mbps, load []float64
	// channels holds the ways of all parts, one after the other, and ends where each of them ends.
	channels []int32
	ends     []int
}

func newBandwidthModel(t *Tables, groups *PortGroups) *bandwidthModel {
	g := t.graph
	m := &bandwidthModel{tables: t, groups: groups, usual: 1, mbps: make([]float64, len(g.Peer)), load: make([]float64, len(g.Peer))}
	for _, end := range g.Ends {
		if end.Host {
			m.hosts, m.usual = append(m.hosts, end), max(m.usual, end.Port.Rate().Mbps())
		}
	}
	for channel, peer := range g.Wired {
		if peer != graph.None {
			m.mbps[channel] = float64(cmp.Or(g.Port(channel).Rate().Mbps(), m.usual))
		}
	}
	return m
}

// round has each host send to the next, and returns the mean share.
func (m *bandwidthModel) round() float64 {
	clear(m.load)
	m.channels, m.ends = m.channels[:0], m.ends[:0]
	for i := range m.hosts {
		for range flowParts {
			m.send(&m.hosts[i], &m.hosts[(i+1)%len(m.hosts)])
		}
	}
	total, start := 0.0, 0
	for _, end := range m.ends {
		worst := 1.0
		for _, channel := range m.channels[start:end] {
			worst = max(worst, m.load[channel])
		}
		total, start = total+1/worst, end
	}
	return total / float64(flowParts*len(m.hosts))
}

// send adds one part of a flow. One that does not arrive counts as nothing.
func (m *bandwidthModel) send(from, to *graph.End) {
	g, start := m.tables.graph, len(m.channels)
	for s := from.Switch; s != to.Switch; {
		channel := m.choose(s, to)
		s = g.Wired[channel]
		if s == graph.None || len(m.channels)-start > g.Len() {
			m.channels = m.channels[:start]
			return
		}
		m.channels = append(m.channels, int32(channel))
	}
	mbps := min(cmp.Or(from.Port.Rate().Mbps(), m.usual), cmp.Or(to.Port.Rate().Mbps(), m.usual))
	for _, channel := range m.channels[start:] {
		m.load[channel] += float64(mbps) / flowParts / m.mbps[channel]
	}
	m.ends = append(m.ends, len(m.channels))
}

func (m *bandwidthModel) choose(s int32, to *graph.End) int {
	g := m.tables.graph
	static := g.Channel(s, g.Row(m.tables.entries, s)[to.LID])
	if m.groups == nil || m.groups.switches[s].byDestination[to.Switch] == noGroup {
		return static
	}
	own, best := &m.groups.switches[s], -1
	for port := range flow.Set(own.sets[own.byDestination[to.Switch]][:]).All() {
		channel := g.Channel(s, byte(port))
		if best < 0 || m.load[channel] < m.load[best] || m.load[channel] == m.load[best] && channel == static {
			best = channel
		}
	}
	return best
}
