// Package repair mends old tables with entries from fresh ones, and takes as few as it can.
package repair

import (
	"bytes"
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/plan"
)

// Guide has fresh routes. A [plan.Plan] is one.
type Guide interface {
	// Column writes every switch's entry for a LID.
	Column(column []byte, lid int)
	// Moved reports whether a LID should take all of its fresh routes when cables are added.
	Moved(lid int) bool
	// Loose reports whether only balancing can tell if a LID should use a port of switch s.
	Loose(lid int, s int32, port byte) bool
	// Balance may improve the mended columns of hosts, and writes them to tables.
	Balance(ctx context.Context, tables []byte, columns []plan.Column, load []int64) error
}

// Copy returns tables for g with the entries of the old ones, apart from those of unused LIDs.
// If clean is set, the old ones have none for those.
func Copy(g, old *graph.Graph, oldTables []byte, clean bool) []byte {
	if clean && g.SameEnds(old) {
		return bytes.Clone(oldTables)
	}
	tables := memory.New(g.Size())
	var unused [][2]int
	for lid, owner := range g.Owner {
		if last := len(unused) - 1; owner == graph.None && last >= 0 && unused[last][1] == lid {
			unused[last][1]++
		} else if owner == graph.None {
			unused = append(unused, [2]int{lid, lid + 1})
		}
	}
	for s, node := range g.Switches {
		row, copied := g.Row(tables, int32(s)), 0
		if was := old.Number(node.GUID()); was != graph.None {
			copied = copy(row, old.Row(oldTables, was))
		}
		memory.Fill(row[copied:], graph.NoPort)
		for _, run := range unused {
			memory.Fill(row[run[0]:run[1]], graph.NoPort)
		}
	}
	return tables
}

// Channel is a switch and one of its ports.
type Channel struct {
	Switch int32
	Port   byte
	// Retrained says that the channel is not new, but runs at another rate.
	Retrained bool
}

// Added returns the channels between switches that g has and old lacks, or has at another rate.
func Added(g, old *graph.Graph) (added []Channel) {
	was := make([]int32, g.Len())
	for s, node := range g.Switches {
		was[s] = old.Number(node.GUID())
	}
	// Most changes leave the switches and the rates alone, and then few switches need a closer look.
	onlyCables := !g.Mixed() && !old.Mixed() && g.SameEnds(old)
	for s := range int32(g.Len()) {
		if onlyCables && g.SameCables(s, old) {
			continue
		}
		for _, link := range g.Links(s) {
			if was[s] == graph.None || was[link.Peer] == graph.None || old.Next(was[s], link.Port) != was[link.Peer] {
				added = append(added, Channel{Switch: s, Port: link.Port})
			} else if g.Retrained(g.Channel(s, link.Port), old, old.Channel(was[s], link.Port)) {
				added = append(added, Channel{Switch: s, Port: link.Port, Retrained: true})
			}
		}
	}
	return added
}

// Mend changes the entries of tables that do not arrive, as survey lists them, and has the added channels
// take their share of the routes. It reports whether anything may have changed.
func Mend(ctx context.Context, g *graph.Graph, tables []byte, survey *flow.Survey, added []Channel, guide Guide) (bool, error) {
	m := &mender{g: g, guide: guide, added: added, survey: survey, fresh: make([]byte, g.Width()), old: flow.NewTree(g), new: flow.NewTree(g)}
	var hosts []plan.Column
	changed, reader := false, flow.NewReader(g, tables)
	for lid, owner := range g.Owner {
		if owner == graph.None || !survey.Faulty[lid] && len(added) == 0 {
			continue
		}
		if lid%graph.Block == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
		guide.Column(m.fresh, lid)
		loose := slices.ContainsFunc(added, func(c Channel) bool { return guide.Loose(lid, c.Switch, c.Port) })
		if !loose && !survey.Faulty[lid] && !m.usesAdded(tables, lid) && !guide.Moved(lid) {
			continue
		}
		old := survey.Columns[lid]
		if old == nil {
			old = reader.Column(lid)
		}
		column := plan.Column{LID: lid, Ports: slices.Clone(old), Loose: loose}
		mended := m.mend(&column, &g.Ends[owner]) || loose
		if survey.Omitted != nil && survey.Omitted.Has(int32(lid)) {
			column.Before = nil
		} else if !mended {
			continue
		}
		changed = changed || mended
		if g.Ends[owner].Host {
			hosts = append(hosts, column)
		} else {
			g.WriteColumn(column.Ports, tables, lid)
		}
	}
	return changed || len(added) > 0, guide.Balance(ctx, tables, hosts, survey.Load)
}

type mender struct {
	g      *graph.Graph
	guide  Guide
	added  []Channel
	survey *flow.Survey
	// fresh is the guide's column for the current LID.
	fresh    []byte
	old, new *flow.Tree
	broken   []int32
}

// usesAdded reports whether the fresh routes to a LID take an added channel, or the old ones a retrained one.
func (m *mender) usesAdded(tables []byte, lid int) bool {
	return slices.ContainsFunc(m.added, func(c Channel) bool {
		return m.fresh[c.Switch] == c.Port || c.Retrained && m.g.Row(tables, c.Switch)[lid] == c.Port
	})
}

// mend replaces entries of a column with fresh ones, and reports whether any differ or need balancing.
// No loop can form: a fresh entry leads to another, or to a route that arrives without one.
func (m *mender) mend(c *plan.Column, end *graph.End) bool {
	before := slices.Clone(c.Ports)
	c.Free, c.Before = make([]bool, m.g.Len()), before
	if len(m.added) == 0 && m.survey.Columns[c.LID] != nil {
		broken, few := m.findBroken(before)
		if few {
			for _, s := range broken {
				c.Free[s], c.Ports[s], before[s] = true, m.fresh[s], graph.NoPort
			}
			return len(broken) > 0
		}
	}
	m.old.Resolve(before, end)
	retrained := false
	if len(m.added) > 0 {
		m.new.Resolve(m.fresh, end)
		retrained = m.freeForAdded(c)
	}
	changed, free := retrained, c.Free[:len(m.old.Hops)]
	for s, hops := range m.old.Hops {
		if hops >= 0 && !free[s] {
			continue
		}
		changed = changed || before[s] != m.fresh[s]
		free[s], c.Ports[s] = true, m.fresh[s]
		if hops < 0 {
			before[s] = graph.NoPort
		}
	}
	return changed
}

// findBroken returns the switches whose routes meet a lost cable, in a column in which all routes used to arrive. It
// searches back from the cables, which beats following every route only if they are few. Otherwise it gives up.
func (m *mender) findBroken(column []byte) (broken []int32, few bool) {
	const most = 8
	g := m.g
	m.broken = m.broken[:0]
	for _, channel := range m.survey.Rewired {
		if s := int32(channel / g.Radix); g.Channel(s, column[s]) == channel {
			m.broken = append(m.broken, s)
		}
	}
	for i := 0; i < len(m.broken) && len(m.broken) <= most; i++ {
		for _, link := range g.Links(m.broken[i]) {
			if column[link.Peer] == link.PeerPort {
				m.broken = append(m.broken, link.Peer)
			}
		}
	}
	return m.broken, len(m.broken) <= most
}

// freeForAdded frees the whole of each fresh route that takes an added channel, is shorter
// than the old one, or replaces one that takes a retrained channel. It reports whether an old route does that.
func (m *mender) freeForAdded(c *plan.Column) (retrained bool) {
	moved := m.guide.Moved(c.LID)
	takes, took := make([]bool, len(c.Free)), make([]bool, len(c.Free))
	for _, channel := range m.added {
		takes[channel.Switch] = takes[channel.Switch] || m.fresh[channel.Switch] == channel.Port
		if channel.Retrained && c.Before[channel.Switch] == channel.Port {
			took[channel.Switch], retrained = true, true
		}
	}
	for start, hops := range m.new.Hops {
		if hops < 0 {
			continue
		}
		better := moved || hops < m.old.Hops[start]
		for s := int32(start); s != graph.None && !better; s = m.g.Next(s, m.fresh[s]) {
			better = takes[s]
		}
		for s := int32(start); retrained && !better && m.old.Hops[s] > 0; s = m.g.Next(s, c.Before[s]) {
			better = took[s]
		}
		for s := int32(start); better && s != graph.None && !c.Free[s]; s = m.g.Next(s, m.fresh[s]) {
			c.Free[s] = true
		}
	}
	return retrained
}
