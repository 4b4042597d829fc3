package partition

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Options say how a policy applies to a fabric.
type Options struct {
	// Self is the port GUID of the subnet manager. Zero means the fabric's local port.
	Self mad.GUID
	// AllowBoth lets a port hold the limited and the full key of one partition.
	AllowBoth bool
	// IgnoreSLs puts every partition on SL 0, for a fabric without QoS, and with it the groups that have its SL.
	IgnoreSLs bool
}

// Plan is a policy applied to the end ports of a fabric. It never changes, and
// is safe for concurrent use. Ports are named by their port GUID.
type Plan struct {
	partitions []Partition // in rank order, the default one included
	groups     []PlannedGroup
	self       mad.GUID
	ports      map[mad.GUID]int
	kinds      []mad.NodeType
	// Port i has keys[starts[i]:starts[i+1]]: the key for index 0, then the rest in rank order.
	starts []int
	keys   []mad.PKey
}

// PlannedGroup is a multicast group to create, with every default filled in.
type PlannedGroup struct {
	Group
	// PKey is the full key of the group's partition.
	PKey mad.PKey
	// DefaultMTU and DefaultRate tell that the policy does not set the MTU or the rate.
	// A manager then keeps the value that the group has in a running fabric.
	DefaultMTU, DefaultRate bool
}

// rank orders keys as OpenSM does, by low byte and then high byte, so that a
// host finds each key at the same index under either manager.
func rank(key mad.PKey) uint16 { return bits.ReverseBytes16(uint16(key.Base())) }

// Plan applies p to a fabric. It fails only if [Policy.Validate] does. Members
// that are not on the fabric are left out. Virtual ports count as ports of channel adapters.
func (p *Policy) Plan(fabric *topology.Fabric, options Options) (*Plan, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	plan := &Plan{partitions: p.Clone().Partitions, self: options.Self, ports: make(map[mad.GUID]int, len(fabric.Nodes()))}
	if plan.self == 0 && fabric.Local != nil {
		plan.self = fabric.Local.EndPort().GUID
	}
	if p.Partition(mad.DefaultPKey) == nil {
		plan.partitions = append(plan.partitions, Partition{Name: defaultName, Key: mad.DefaultPKey})
	}
	for i := range plan.partitions {
		part := &plan.partitions[i]
		part.Key = part.Key.Base()
		if options.IgnoreSLs {
			part.dropSL()
		}
	}
	plan.groups = planGroups(plan.partitions)
	for port := range fabric.EndPorts() {
		if _, known := plan.ports[port.GUID]; !known {
			plan.ports[port.GUID] = len(plan.kinds)
			plan.kinds = append(plan.kinds, port.Node.Info.NodeType)
		}
		for virtual := range port.VirtualPorts() {
			if _, known := plan.ports[virtual.Info.GUID]; !known {
				plan.ports[virtual.Info.GUID] = len(plan.kinds)
				plan.kinds = append(plan.kinds, mad.NodeCA)
			}
		}
	}
	fileOrder := make([]int, len(plan.partitions))
	for i := range fileOrder {
		fileOrder[i] = i
	}
	slices.SortFunc(fileOrder, func(a, b int) int { return cmp.Compare(rank(plan.partitions[a].Key), rank(plan.partitions[b].Key)) })
	sorted := make([]Partition, len(fileOrder))
	for i, at := range fileOrder {
		sorted[i] = plan.partitions[at]
	}
	plan.partitions = sorted
	plan.assignKeys(fileOrder, options.AllowBoth)
	return plan, nil
}

// dropSL moves p to SL 0, with the groups that are on its SL.
func (p *Partition) dropSL() {
	for i := range p.Groups {
		if p.Groups[i].SL == p.SL {
			p.Groups[i].SL = 0
		}
	}
	p.SL = 0
}

// planGroups lists the groups of all partitions. The first with an MGID keeps it.
func planGroups(partitions []Partition) []PlannedGroup {
	groups := make([]PlannedGroup, 0, len(partitions))
	taken := make(map[mad.GID]bool, len(partitions))
	for i := range partitions {
		part := &partitions[i]
		add := func(given Group) {
			group := given.resolve(part.Key)
			if !taken[group.MGID] {
				taken[group.MGID] = true
				groups = append(groups, PlannedGroup{Group: group, PKey: part.Key.Full(), DefaultMTU: given.MTU == 0, DefaultRate: given.Rate == 0})
			}
		}
		if part.IPoIB {
			broadcast := part.givenBroadcast()
			if at := slices.IndexFunc(part.Groups, func(g Group) bool { return g.resolve(part.Key).MGID == broadcast.MGID }); at >= 0 {
				broadcast = part.Groups[at]
			}
			add(broadcast)
		}
		for _, group := range part.Groups {
			add(group)
		}
	}
	return groups
}

// Keys returns the keys that a port should hold, or nil for a port that is not
// on the fabric. The first belongs at index 0. Do not modify the slice.
func (p *Plan) Keys(port mad.GUID) []mad.PKey {
	i, known := p.ports[port]
	if !known {
		return nil
	}
	return p.keys[p.starts[i]:p.starts[i+1]:p.starts[i+1]]
}

// Key returns a port's key for a partition: the full one if it has that, and 0
// if the port is no member. It does not allocate.
func (p *Plan) Key(port mad.GUID, partition mad.PKey) mad.PKey {
	return strongest(p.Keys(port), partition)
}

func strongest(keys []mad.PKey, partition mad.PKey) (key mad.PKey) {
	if len(keys) == 0 {
		return 0
	}
	if keys[0].Base() == partition.Base() {
		key = keys[0]
	}
	rest := keys[1:]
	at, _ := slices.BinarySearchFunc(rest, rank(partition), func(k mad.PKey, r uint16) int { return cmp.Compare(rank(k), r) })
	for ; at < len(rest) && rest[at].Base() == partition.Base(); at++ {
		key |= rest[at]
	}
	return key
}

// Partitions returns all partitions, the default one included. Their keys have
// no membership bit. Do not modify them.
func (p *Plan) Partitions() []Partition { return p.partitions }

// Partition returns the partition with the given key, or nil. Do not modify it.
func (p *Plan) Partition(key mad.PKey) *Partition {
	low, high := 0, len(p.partitions)
	for low < high {
		if middle := (low + high) / 2; rank(p.partitions[middle].Key) < rank(key) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == len(p.partitions) || p.partitions[low].Key != key.Base() {
		return nil
	}
	return &p.partitions[low]
}

// Groups returns the multicast groups to create, in the policy's order. Do not modify the slice.
func (p *Plan) Groups() []PlannedGroup { return p.groups }
