package qos

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

// Classifier is a policy applied to a fabric. It is safe for concurrent use.
type Classifier struct {
	policy *Policy
	ports  map[mad.GUID]int // each end port's place in the order of GUIDs
	ends   [][2][]portSet   // for each rule, its source and its destination groups
}

type portSet []uint64

func (s portSet) add(port int)      { s[port/64] |= 1 << (port % 64) }
func (s portSet) has(port int) bool { return s[port/64]&(1<<(port%64)) != 0 }

// Classifier resolves p's port groups on a fabric, whose local port is the
// manager's. With a nil plan partitions have no members. The policy must be
// valid, and must not change while the result is in use. A nil policy gives nil.
func (p *Policy) Classifier(fabric *topology.Fabric, plan *partition.Plan) *Classifier {
	if p == nil {
		return nil
	}
	c := &Classifier{policy: p, ends: make([][2][]portSet, len(p.Rules))}
	var r *groupResolver
	for i := range p.Rules {
		for end, groups := range [...][]*PortGroup{p.Rules[i].Source, p.Rules[i].Destination} {
			for _, group := range groups {
				if r == nil {
					r = newGroupResolver(fabric, plan)
					c.ports = r.index
				}
				c.ends[i][end] = append(c.ends[i][end], r.resolve(group))
			}
		}
	}
	return c
}

// Level returns the level of the path between two ports, given by their port
// GUIDs. Of query it reads the P_Key, the service ID and the QoS class, where
// mask selects them. It does not allocate. Do not modify the result. A nil
// Classifier gives nil.
func (c *Classifier) Level(source, destination mad.GUID, query *mad.PathRecord, mask mad.ComponentMask) *Level {
	if c == nil {
		return nil
	}
	for i := range c.policy.Rules {
		rule := &c.policy.Rules[i]
		if rule.matches(query, mask) && c.inAny(c.ends[i][0], source) && c.inAny(c.ends[i][1], destination) {
			return &rule.Level
		}
	}
	return &c.policy.Default
}

func (r *Rule) matches(query *mad.PathRecord, mask mad.ComponentMask) bool {
	return (len(r.PKeys) == 0 || mask.Has(mad.PathMaskPKey) && hasKey(r.PKeys, query.PKey)) &&
		(len(r.ServiceIDs) == 0 || mask.Has(mad.PathMaskServiceID) && has(r.ServiceIDs, query.ServiceID)) &&
		(len(r.Classes) == 0 || mask.Has(mad.PathMaskQoSClass) && has(r.Classes, query.QoSClass))
}

func (c *Classifier) inAny(sets []portSet, guid mad.GUID) bool {
	if len(sets) == 0 {
		return true
	}
	port, known := c.ports[guid]
	return known && slices.ContainsFunc(sets, func(set portSet) bool { return set.has(port) })
}

type groupResolver struct {
	fabric *topology.Fabric
	plan   *partition.Plan
	ports  []*topology.Port // by GUID
	index  map[mad.GUID]int
	named  map[string][]*topology.Node
	sets   map[*PortGroup]portSet
}

func newGroupResolver(fabric *topology.Fabric, plan *partition.Plan) *groupResolver {
	r := &groupResolver{fabric: fabric, plan: plan, ports: slices.Collect(fabric.EndPorts()), sets: map[*PortGroup]portSet{}}
	slices.SortFunc(r.ports, func(a, b *topology.Port) int { return cmp.Compare(a.GUID, b.GUID) })
	r.index = make(map[mad.GUID]int, len(r.ports))
	for i, port := range r.ports {
		r.index[port.GUID] = i
	}
	return r
}

func (r *groupResolver) resolve(group *PortGroup) portSet {
	if set, done := r.sets[group]; done {
		return set
	}
	set := make(portSet, len(r.ports)/64+1)
	r.sets[group] = set
	add := func(port *topology.Port) {
		if port == nil {
			return
		}
		if i, known := r.index[port.EndPort().GUID]; known {
			set.add(i)
		}
	}
	for _, guids := range group.GUIDs {
		i, _ := slices.BinarySearchFunc(r.ports, guids.First, func(p *topology.Port, g mad.GUID) int { return cmp.Compare(p.GUID, g) })
		for ; i < len(r.ports) && r.ports[i].GUID <= guids.Last; i++ {
			set.add(i)
		}
	}
	for _, name := range group.Ports {
		for _, node := range r.nodesNamed(name.Node) {
			add(node.Port(name.Port))
		}
	}
	if group.Self {
		add(r.fabric.Local)
	}
	keys := r.keysOf(group)
	if len(keys) == 0 && len(group.NodeTypes) == 0 {
		return set
	}
	for i, port := range r.ports {
		if slices.Contains(group.NodeTypes, port.Node.Info.NodeType) ||
			len(keys) > 0 && slices.ContainsFunc(r.plan.Keys(port.GUID), func(key mad.PKey) bool { return keys[key.Base()] }) {
			set.add(i)
		}
	}
	return set
}

func (r *groupResolver) nodesNamed(description string) []*topology.Node {
	if r.named == nil {
		r.named = map[string][]*topology.Node{}
		for _, node := range r.fabric.Nodes() {
			r.named[node.Description] = append(r.named[node.Description], node)
		}
	}
	return r.named[description]
}

// keysOf returns the partitions whose members are in group.
func (r *groupResolver) keysOf(group *PortGroup) map[mad.PKey]bool {
	if r.plan == nil || len(group.PKeys)+len(group.Partitions) == 0 {
		return nil
	}
	keys := map[mad.PKey]bool{}
	for _, part := range r.plan.Partitions() {
		if hasKey(group.PKeys, part.Key) || slices.ContainsFunc(group.Partitions, func(name string) bool { return isCalled(&part, name) }) {
			keys[part.Key] = true
		}
	}
	return keys
}

func isCalled(part *partition.Partition, name string) bool {
	return part.Name == name || name == "Default" && part.Key.Base() == mad.DefaultPKey
}
