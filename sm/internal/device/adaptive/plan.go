package adaptive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// member is a switch as a plan finds it.
type member struct {
	end    *topology.Port
	record *record
	kept   bool
	static []byte // its way out for each LID
}

// plan is the way from what the switches hold to a target.
type plan struct {
	target  *target
	layouts map[*topology.Port]*layout
	// adaptive marks the LIDs that are to have choices. undisturbed marks those of them that keep theirs meanwhile,
	// because each switch that has lost the ports which the target forbids is left with ports that it allows.
	adaptive, undisturbed []bool
	// unfit says why no LID is to have choices.
	unfit    error
	troubled bool
}

// layout gives the sets of one switch their numbers.
type layout struct {
	*choices
	numbers []int32       // by set
	groups  []mad.PortSet // by number; empty if no set has it
}

func newPlan(t *target, members []member, sls mad.SLMask, accepts func(mad.GUID) bool) *plan {
	p := &plan{target: t, layouts: map[*topology.Port]*layout{}, adaptive: make([]bool, len(t.hosts)), unfit: t.err}
	for _, m := range members {
		p.troubled = p.troubled || m.record.troubled
		if r := m.record; !r.troubled && (!r.isCapable() || sls != allSLs && !r.info.PerSLCapable) {
			p.unfit = fmt.Errorf("the switch %v lacks the adaptive routing that is needed", m.end.Node)
		}
	}
	for lid, host := range t.hosts {
		p.adaptive[lid] = p.unfit == nil && host != 0 && accepts(host)
	}
	p.undisturbed = slices.Clone(p.adaptive)
	inUse := slices.ContainsFunc(members, func(m member) bool { return m.record.info.Enabled })
	for _, m := range members {
		c := t.switches[m.end.Node.GUID()]
		if c == nil {
			continue
		}
		l := p.number(c, m)
		p.layouts[m.end] = l
		if inUse {
			p.findDisturbed(l, m)
		}
	}
	return p
}

func (p *plan) layoutOf(end *topology.Port) *layout {
	if p == nil {
		return nil
	}
	return p.layouts[end]
}

// number gives each set the group that most of its LIDs have on the switch. A lost cable then changes a few groups
// and not every route, and a manager that takes over changes nothing. A set for which no group is left stays static.
func (p *plan) number(c *choices, m member) *layout {
	type vote struct{ set, group int32 }
	capacity := int(m.record.info.GroupCap)
	votes, taken := map[vote]int{}, make([]bool, capacity)
	for lid := range c.row {
		route := m.record.tables.route(lid)
		if route.Mode == mad.AdaptiveStatic || int(route.Group) >= capacity {
			continue
		}
		taken[route.Group] = true
		if set := p.target.setOf(c, lid); set != none && p.adaptive[lid] {
			votes[vote{set, int32(route.Group)}]++
		}
	}
	l := &layout{choices: c, numbers: slices.Repeat([]int32{none}, len(c.sets))}
	for _, v := range slices.SortedFunc(maps.Keys(votes), func(a, b vote) int {
		return cmp.Or(votes[b]-votes[a], cmp.Compare(a.set, b.set), cmp.Compare(a.group, b.group))
	}) {
		if l.numbers[v.set] == none && l.group(uint16(v.group)) == (mad.PortSet{}) {
			l.assign(v.set, v.group)
		}
	}
	for lid := range c.row {
		set := p.target.setOf(c, lid)
		if !p.adaptive[lid] || set == none || l.numbers[set] != none {
			continue
		}
		free := slices.Index(taken, false)
		if free < 0 {
			break
		}
		taken[free] = true
		l.assign(set, int32(free))
	}
	return l
}

func (p *plan) findDisturbed(l *layout, m member) {
	for lid := range l.row {
		if !p.undisturbed[lid] {
			continue
		}
		route, set := noRoute, p.target.setOf(l.choices, lid)
		if m.record.info.Enabled {
			route = m.record.tables.route(lid)
		} else if lid < len(m.static) {
			route.Port = mad.PortNumber(m.static[lid])
		}
		switch {
		case route.Mode == mad.AdaptiveStatic:
			p.undisturbed[lid] = route.Port == mad.NoPort || byte(route.Port) == l.row[lid] || set != none && l.sets[set].Has(route.Port)
		case set == none || !m.kept:
			p.undisturbed[lid] = false
		default:
			left, later := m.record.tables.group(route.Group), l.group(route.Group)
			if !m.record.troubled {
				left = l.narrowed(left, route.Group)
			}
			p.undisturbed[lid] = left == l.sets[set].Intersect(left) && later == l.sets[set].Intersect(later)
		}
	}
}

// routeBlock returns a block of routes as it should be in a phase, and whether the switch holds another.
func (p *plan) routeBlock(l *layout, held *tables, number int, in phase) (block mad.AdaptiveForwardingTable, differs bool) {
	for i := range block.Routes {
		lid := number*blockSize + i
		route := held.route(lid)
		switch set := p.target.setOf(l.choices, lid); {
		case in == narrowing && (route.Mode == mad.AdaptiveStatic || p.undisturbed[lid]):
		case in == narrowing:
			route = mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: route.Port}
		case p.adaptive[lid] && set != none && l.numbers[set] != none:
			route = mad.AdaptiveRoute{Mode: mad.AdaptiveFree, Port: mad.PortNumber(l.row[lid]), Group: uint16(l.numbers[set])}
		default:
			route = mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.PortNumber(l.row[lid])}
		}
		block.Routes[i] = route
	}
	if was := blockAt(held.routes, number); was != nil {
		return block, *was != block
	}
	return block, in == widening
}

func (l *layout) assign(set, number int32) {
	l.groups = append(l.groups, make([]mad.PortSet, max(int(number)+1-len(l.groups), 0))...)
	l.numbers[set], l.groups[number] = number, l.sets[set]
}

func (l *layout) group(number uint16) mad.PortSet {
	if int(number) < len(l.groups) {
		return l.groups[number]
	}
	return mad.PortSet{}
}

// narrowed returns the ports that a group has and will keep, or all that it has if it keeps none.
func (l *layout) narrowed(held mad.PortSet, number uint16) mad.PortSet {
	return cmp.Or(held.Intersect(l.group(number)), held)
}

// groupBlock is like [plan.routeBlock]. It leaves the groups alone that no set has.
func (l *layout) groupBlock(held *tables, number int, in phase) (block mad.AdaptiveGroupTable, differs bool) {
	for i := range block.Sets {
		id := uint16(number*mad.PortSetsPerBlock + i)
		block.Sets[i] = cmp.Or(l.group(id), held.group(id))
		if in == narrowing {
			block.Sets[i] = l.narrowed(held.group(id), id)
		}
		differs = differs || block.Sets[i] != held.group(id)
	}
	return block, differs
}
