package routing

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/parallel"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/topology"
)

// ErrNoHierarchy is the error for tables beside which no other route is known to be safe. See [Hierarchy.Fits].
var ErrNoHierarchy = errors.New("the routes keep to no known hierarchy")

// GroupID numbers the port groups of one switch, from 0.
type GroupID uint16

// noGroup is more than any number: a switch has a group for each other switch at most, and those have LIDs.
const noGroup GroupID = 0xffff

// PortGroups holds, for each switch and destination, the ports among which adaptive routing may choose.
// Whichever is chosen at each switch, a packet arrives, and no credit loop closes, not even with the routes of the
// tables and the multicast trees that keep to their [Hierarchy]. Destinations with the same ports share a group.
//
// A group holds all of the shortest safe ways, whatever their rates. It lacks the port in the
// table only where that is a detour. PortGroups never change, so any number of goroutines may read them.
type PortGroups struct {
	graph    *graph.Graph
	switches []switchGroups
}

type switchGroups struct {
	// byDestination holds the group that leads to each other switch.
	byDestination []GroupID
	// sets holds the ports of each group. A number that is not in use has none.
	sets []plan.PortSet
}

// PortGroups works out the port groups that go with the tables. Given those of earlier tables, each
// group takes the number that most of its destinations had, so that a switch is told of a lost cable
// by a change to a few groups and not to every LID. It fails with [ErrNoHierarchy], or if ctx ends.
func (t *Tables) PortGroups(ctx context.Context, previous *PortGroups) (*PortGroups, error) {
	hierarchy, err := t.Hierarchy(ctx)
	if err != nil {
		return nil, err
	}
	if !hierarchy.fits {
		return nil, ErrNoHierarchy
	}
	choices, err := hierarchy.model.Choices(ctx)
	if err != nil {
		return nil, err
	}
	g := t.graph
	groups := &PortGroups{graph: g, switches: make([]switchGroups, g.Len())}
	was := slices.Repeat([]int32{graph.None}, g.Len())
	if previous != nil {
		for s, node := range g.Switches {
			was[s] = previous.graph.Number(node.GUID())
		}
	}
	err = parallel.Each(ctx, g.Len(), 16, func() func(int) {
		return func(s int) {
			groups.switches[s] = collectGroups(choices, int32(s), g.Len())
			if was[s] != graph.None {
				groups.switches[s].renumber(g, &previous.switches[was[s]], was)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

func collectGroups(choices plan.Choices, s int32, switches int) switchGroups {
	own := switchGroups{byDestination: make([]GroupID, switches)}
	ids := map[plan.PortSet]GroupID{{}: noGroup}
	last, id := plan.PortSet{}, noGroup
	for d := range own.byDestination {
		if set := choices.Ports(s, int32(d)); set != last {
			if _, known := ids[set]; !known {
				ids[set], own.sets = GroupID(len(own.sets)), append(own.sets, set)
			}
			last, id = set, ids[set]
		}
		own.byDestination[d] = id
	}
	return own
}

// renumber gives the groups the numbers that the old ones had. was has each switch's old number.
func (own *switchGroups) renumber(g *graph.Graph, old *switchGroups, was []int32) {
	type pair struct{ now, before GroupID }
	shared := map[pair]int{}
	for d, id := range own.byDestination {
		if id != noGroup && was[d] != graph.None && old.byDestination[was[d]] != noGroup {
			shared[pair{id, old.byDestination[was[d]]}] += len(g.EndsOf(int32(d)))
		}
	}
	numbers := slices.Repeat([]GroupID{noGroup}, len(own.sets))
	sets := make([]plan.PortSet, max(len(own.sets), len(old.sets)))
	for _, p := range slices.SortedFunc(maps.Keys(shared), func(a, b pair) int {
		return cmp.Or(shared[b]-shared[a], cmp.Compare(a.now, b.now), cmp.Compare(a.before, b.before))
	}) {
		if numbers[p.now] == noGroup && sets[p.before] == (plan.PortSet{}) {
			numbers[p.now], sets[p.before] = p.before, own.sets[p.now]
		}
	}
	for id, set := range own.sets {
		if numbers[id] == noGroup {
			free := slices.Index(sets, plan.PortSet{})
			numbers[id], sets[free] = GroupID(free), set
		}
	}
	for d, id := range own.byDestination {
		if id != noGroup {
			own.byDestination[d] = numbers[id]
		}
	}
	own.sets = sets
}

// Group returns the group by which a switch forwards a LID. There is none for the LIDs
// of the switch itself and of the ports that are cabled to it, nor for those that have no route.
func (p *PortGroups) Group(node *topology.Node, lid mad.LID) (GroupID, bool) {
	g := p.graph
	s := g.Number(node.GUID())
	if s == graph.None || int(lid) >= len(g.Owner) || g.Owner[lid] == graph.None {
		return 0, false
	}
	id := p.switches[s].byDestination[g.Ends[g.Owner[lid]].Switch]
	if id == noGroup {
		return 0, false
	}
	return id, true
}

// Len returns a number that is higher than that of any group of a switch. After a repair, some below it may not be in use.
func (p *PortGroups) Len(node *topology.Node) int {
	if s := p.graph.Number(node.GUID()); s != graph.None {
		return len(p.switches[s].sets)
	}
	return 0
}

// Ports returns the ports of a group of a switch in ascending order, or nil if the number is not in use.
func (p *PortGroups) Ports(node *topology.Node, id GroupID) (ports []mad.PortNumber) {
	if int(id) < p.Len(node) {
		for port := range flow.Set(p.switches[p.graph.Number(node.GUID())].sets[id][:]).All() {
			ports = append(ports, mad.PortNumber(port))
		}
	}
	return ports
}
