package partition

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// maxWarnings bounds what a generated file with one systematic mistake can produce.
const maxWarnings = 200

// Check returns warnings about what is valid in p but likely not what its author
// meant. Those that arose in reading a file are of type [*ParseError]. Given a
// fabric, which may be nil, it also looks for members that are absent or cannot
// join their groups, and for tables that are too small. If p is not valid, the
// only warning is the error of [Policy.Validate].
func (p *Policy) Check(fabric *topology.Fabric, options Options) []error {
	if err := p.Validate(); err != nil {
		return []error{err}
	}
	c := checker{warnings: slices.Clone(p.remarks), options: options, index0: map[mad.GUID]*Partition{}, mgids: map[mad.GID]*Partition{}}
	for i := range p.Partitions {
		part := &p.Partitions[i]
		c.members(part)
		c.overrides(part)
		c.groups(part)
	}
	c.defaultPartition(p)
	c.contestedIndex(p)
	if fabric != nil {
		plan, _ := p.Plan(fabric, options) // p is valid
		c.absentMembers(p, fabric, plan)
		c.ports(fabric, plan)
	}
	if c.dropped > 0 {
		return append(c.warnings, fmt.Errorf("%d more warnings are not shown", c.dropped))
	}
	return c.warnings
}

type checker struct {
	warnings []error
	dropped  int
	options  Options
	index0   map[mad.GUID]*Partition
	mgids    map[mad.GID]*Partition
}

func (c *checker) warn(format string, args ...any) {
	if len(c.warnings) < maxWarnings {
		c.warnings = append(c.warnings, fmt.Errorf(format, args...))
	} else {
		c.dropped++
	}
}

func (c *checker) members(part *Partition) {
	has := func(m Membership) bool {
		return slices.ContainsFunc(part.Members, func(member Member) bool { return member.Membership == m })
	}
	switch {
	case part.isDefault():
	case len(part.Members) == 0:
		c.warn("partition %v has no member", part)
	case !has(Full) && !has(Both):
		c.warn("partition %v has only limited members, so none can talk to another: add =full or defmember=full", part)
	}
	if has(Both) && !c.options.AllowBoth {
		c.warn("in partition %v \"both\" means \"full\", because allow_both_pkeys is off", part)
	}
	if part.SL != 0 && c.options.IgnoreSLs {
		c.warn("partition %v asks for SL %d but gets SL 0, because QoS is off", part, part.SL)
		if slices.ContainsFunc(part.Groups, func(g Group) bool { return g.SL == part.SL }) {
			c.warn("the groups of partition %v on SL %d get SL 0 too; OpenSM keeps the SL of one whose mgid line repeats it", part, part.SL)
		}
	}
}

// overrides finds entries that a later one undoes.
func (c *checker) overrides(part *Partition) {
	later := map[mad.GUID]Member{}
	var all *Member
	for i, member := range slices.Backward(part.Members) {
		if member.Ports == All && all == nil {
			all = &part.Members[i]
		}
		if member.Ports != 0 {
			continue
		}
		winner, overridden := later[member.GUID]
		if !overridden && all != nil {
			winner, overridden = *all, true
		}
		if overridden {
			if winner.Membership != member.Membership {
				c.warn("in partition %v, %v has no effect: %v comes later", part, member, winner)
			}
			continue
		}
		later[member.GUID] = member
		if member.Index0 {
			if other := c.index0[member.GUID]; other != nil {
				c.warn("port %v has indx0 in partitions %v and %v: the second gets index 0", member.GUID, other, part)
			}
			c.index0[member.GUID] = part
		}
	}
}

func (c *checker) groups(part *Partition) {
	for _, group := range part.Groups {
		mgid := group.resolve(part.Key).MGID
		if other := c.mgids[mgid]; other != nil {
			c.warn("group %v is in partitions %v and %v: only the first gets it", mgid, other, part)
		} else {
			c.mgids[mgid] = part
		}
	}
}

func (c *checker) defaultPartition(p *Policy) {
	part := p.Partition(mad.DefaultPKey)
	c.indexOfDefault(p, part)
	if part == nil {
		c.warn("the default partition is not defined: hosts are limited members of it, and it has no IPoIB")
		return
	}
	wide, ok := part.everyHost()
	if ok && wide.Membership != Limited && len(p.Partitions) > 1 {
		c.warn("%v in the default partition lets hosts talk whatever their other partitions: to isolate them, use ALL=limited, SELF=full", wide)
	}
	for _, member := range slices.Backward(part.Members) {
		if member.Ports != Self && !member.Ports.covers(mad.NodeCA) {
			continue
		}
		if member.Membership == Limited {
			c.warn("%v would leave the manager's port a limited member of the default partition; it stays full, but OpenSM needs SELF=full at the end", member)
		}
		break
	}
}

// contestedIndex looks for a later entry that withdraws indx0, after which OpenSM forgets an earlier partition's claim too.
func (c *checker) contestedIndex(p *Policy) {
	claimed := false
	for i := range p.Partitions {
		part := &p.Partitions[i]
		first := slices.IndexFunc(part.Members, func(m Member) bool { return m.Index0 })
		if first < 0 {
			continue
		}
		if claimed && slices.ContainsFunc(part.Members[first:], func(m Member) bool { return !m.Index0 }) {
			c.warn("partition %v is defined with indx0 and then without: for a port in both, OpenSM also drops the indx0 of earlier partitions", part)
		}
		claimed = true
	}
}

// indexOfDefault looks at the default partition, which may be nil. With both keys allowed, OpenSM takes
// the limited default key for a new one, in place of the full one that a port has after a reset.
func (c *checker) indexOfDefault(p *Policy, part *Partition) {
	if !c.options.AllowBoth || part != nil && len(p.Partitions) == 1 {
		return
	}
	if part != nil {
		everyone := slices.ContainsFunc(part.Members, func(m Member) bool { return m.Ports == All })
		if everyone && !slices.ContainsFunc(part.Members, func(m Member) bool { return m.Membership != Full && !m.Index0 && m.Ports != Self }) {
			return
		}
	}
	c.warn("with allow_both_pkeys, OpenSM may give index 0 of a limited member's table to another partition: write Default=0x7fff, indx0 : ALL, SELF=full;")
}

func (c *checker) absentMembers(p *Policy, fabric *topology.Fabric, plan *Plan) {
	for i := range p.Partitions {
		part := &p.Partitions[i]
		for _, member := range part.Members {
			if member.Ports != 0 || plan.Keys(member.GUID) != nil {
				continue
			}
			if node := fabric.Node(member.GUID); node != nil {
				c.warn("partition %v lists the node GUID of %v: it needs a port GUID", part, node)
			} else {
				c.warn("partition %v lists %v, which is not on the fabric", part, member.GUID)
			}
		}
	}
}

func (c *checker) ports(fabric *topology.Fabric, plan *Plan) {
	for port := range fabric.EndPorts() {
		keys := plan.Keys(port.GUID)
		if room := int(port.Node.Info.PartitionCap); room > 0 && len(keys) > room {
			c.warn("%v is given %d keys but has room for %d", port, len(keys), room)
		}
		if port.Peer == nil || port.Node.IsSwitch() {
			continue
		}
		if room := int(port.Peer.Node.Switch.PartitionEnforcementCap); room > 0 && len(keys) > room {
			c.warn("%v is given %d keys but its switch port has room for %d", port, len(keys), room)
		}
		for _, key := range keys {
			if part := plan.Partition(key); part.IPoIB {
				c.canJoin(port, part)
			}
		}
	}
}

func (c *checker) canJoin(port *topology.Port, part *Partition) {
	group := part.broadcast()
	if mtu := port.Info.MTUCap; mtu != 0 && mtu < group.MTU {
		c.warn("%v cannot run IPoIB in partition %v: its MTU is %v and the group needs %v", port, part, mtu, group.MTU)
	}
	if rate := port.Rate(); rate != 0 && rate.Mbps() < group.Rate.Mbps() {
		c.warn("%v cannot run IPoIB in partition %v: its link runs at %v and the group needs %v", port, part, rate, group.Rate)
	}
}
