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
	ends   [][2][]bitSet    // for each rule, its source and its destination groups
}

type bitSet []uint64

func (s bitSet) add(n int)      { s[n/64] |= 1 << (n % 64) }
func (s bitSet) has(n int) bool { return s[n/64]&(1<<(n%64)) != 0 }

// Classifier resolves p's port groups on a fabric, whose local port is the
// manager's. With a nil plan partitions have no members. The policy must be
// valid, and must not change while the result is in use. A nil policy gives nil.
func (p *Policy) Classifier(fabric *topology.Fabric, plan *partition.Plan) *Classifier {
	if p == nil {
		return nil
	}
	c := &Classifier{policy: p, ends: make([][2][]bitSet, len(p.Rules))}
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

func (c *Classifier) inAny(sets []bitSet, guid mad.GUID) bool {
	if len(sets) == 0 {
		return true
	}
	port, known := c.ports[guid]
	return known && slices.ContainsFunc(sets, func(set bitSet) bool { return set.has(port) })
}

type groupResolver struct {
	fabric *topology.Fabric
	plan   *partition.Plan
	ports  []endPort // by GUID
	index  map[mad.GUID]int
	named  map[string][]*topology.Node
	called map[string][]mad.PKey // the keys of the partitions with each name
	sets   map[*PortGroup]bitSet
}

// endPort is a physical or a virtual port.
type endPort struct {
	GUID mad.GUID
	kind mad.NodeType
}

func newGroupResolver(fabric *topology.Fabric, plan *partition.Plan) *groupResolver {
	r := &groupResolver{fabric: fabric, plan: plan, sets: map[*PortGroup]bitSet{}}
	for port := range fabric.EndPorts() {
		r.ports = append(r.ports, endPort{port.GUID, port.Node.Info.NodeType})
		for virtual := range port.VirtualPorts() {
			r.ports = append(r.ports, endPort{virtual.Info.GUID, mad.NodeCA})
		}
	}
	slices.SortFunc(r.ports, func(a, b endPort) int { return cmp.Compare(a.GUID, b.GUID) })
	r.index = make(map[mad.GUID]int, len(r.ports))
	for i, port := range r.ports {
		r.index[port.GUID] = i
	}
	return r
}

func (r *groupResolver) resolve(group *PortGroup) bitSet {
	if set, done := r.sets[group]; done {
		return set
	}
	set := make(bitSet, len(r.ports)/64+1)
	r.sets[group] = set
	add := func(port *topology.Port) {
		if port == nil {
			return
		}
		if i, known := r.index[port.EndPort().GUID]; known {
			set.add(i)
		}
	}
	for _, guids := range merged(group.GUIDs) {
		i, _ := slices.BinarySearchFunc(r.ports, guids.First, func(p endPort, g mad.GUID) int { return cmp.Compare(p.GUID, g) })
		for ; i < len(r.ports) && r.ports[i].GUID <= guids.Last; i++ {
			set.add(i)
		}
	}
	seen := map[PortName]bool{}
	for _, name := range group.Ports {
		if seen[name] {
			continue
		}
		seen[name] = true
		for _, node := range r.nodesNamed(name.Node) {
			add(node.Port(name.Port))
		}
	}
	if group.Self {
		add(r.fabric.Local)
	}
	keys, types := r.keysOf(group), slices.Compact(slices.Sorted(slices.Values(group.NodeTypes)))
	if keys == nil && len(types) == 0 {
		return set
	}
	for i, port := range r.ports {
		if slices.Contains(types, port.kind) ||
			keys != nil && slices.ContainsFunc(r.plan.Keys(port.GUID), func(key mad.PKey) bool { return keys.has(int(key.Base())) }) {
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

// keysOf returns the keys of the partitions whose members are in group, or nil for none.
func (r *groupResolver) keysOf(group *PortGroup) bitSet {
	if r.plan == nil || len(group.PKeys)+len(group.Partitions) == 0 {
		return nil
	}
	keys := make(bitSet, mad.DefaultPKey/64+1)
	ranges := make([]Range[mad.PKey], len(group.PKeys))
	for i, keys := range group.PKeys {
		ranges[i] = Range[mad.PKey]{keys.First.Base(), keys.Last.Base()}
	}
	for _, span := range merged(ranges) {
		for key := span.First; key <= span.Last; key++ {
			keys.add(int(key))
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(group.Partitions))) {
		for _, key := range r.keysCalled(name) {
			keys.add(int(key))
		}
	}
	return keys
}

func (r *groupResolver) keysCalled(name string) []mad.PKey {
	if r.called == nil {
		r.called = map[string][]mad.PKey{"Default": {mad.DefaultPKey}}
		for _, part := range r.plan.Partitions() {
			r.called[part.Name] = append(r.called[part.Name], part.Key)
		}
	}
	return r.called[name]
}

// merged returns the same values in ranges that do not overlap.
func merged[T ~uint16 | ~uint64](ranges []Range[T]) []Range[T] {
	var disjoint []Range[T]
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range[T]) int { return cmp.Compare(a.First, b.First) }) {
		if last := len(disjoint) - 1; last >= 0 && r.First <= disjoint[last].Last {
			disjoint[last].Last = max(disjoint[last].Last, r.Last)
		} else {
			disjoint = append(disjoint, r)
		}
	}
	return disjoint
}
