package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

// Holding is what an end port that is in use holds.
type Holding struct {
	Port mad.GUID
	Kind mad.NodeType
	// Keys has no empty entries, and Capacity is the size of the port's table.
	Keys     []mad.PKey
	Capacity int
	// Enforced holds the keys of the switch port in front of a host, if that checks them. A host can write to its own table.
	Enforced []mad.PKey
	// Manager is set if the port may have been the master's, which the keyword SELF stands for.
	Manager bool
}

// isOpen reports whether the port holds what it holds after a reboot.
func (h Holding) isOpen() bool { return slices.Equal(h.Keys, []mad.PKey{mad.DefaultPKey.Full()}) }

// Difference is a partition in which a port holds another key than the policy gives it.
type Difference struct {
	Port      mad.GUID
	Kind      mad.NodeType
	Partition mad.PKey
	// Held and Planned are 0 for no key.
	Held, Planned mad.PKey
}

func (d Difference) compare(other Difference) int {
	return cmp.Or(cmp.Compare(d.Port, other.Port), cmp.Compare(d.Partition, other.Partition), cmp.Compare(d.Held, other.Held), cmp.Compare(d.Planned, other.Planned))
}

// String describes the difference for an operator.
func (d Difference) String() string {
	switch {
	case d.Held == 0:
		return fmt.Sprintf("port %v lacks the P_Key %v", d.Port, d.Planned)
	case d.Planned == 0:
		return fmt.Sprintf("port %v holds the P_Key %v, which this policy does not give it", d.Port, d.Held)
	}
	return fmt.Sprintf("port %v holds the P_Key %v, and this policy gives it %v", d.Port, d.Held, d.Planned)
}

// Judge returns the differences between the ports and the policy that no recorded change explains.
// Any of them means that there may be a later policy.
//
// Ports that are all open to each other are no evidence, since no policy could grant more.
func Judge(s *State, ports []Holding) []Difference { return JudgeAs(s, s, ports) }

// JudgeAs is [Judge] for the policy of next, a successor of s that may have been in force without being stored.
func JudgeAs(s *State, next *State, ports []Holding) []Difference {
	if !slices.ContainsFunc(ports, func(h Holding) bool { return !h.isOpen() }) {
		return nil
	}
	differences := Differences(next, ports)
	byPort := make(map[mad.GUID]Holding, len(ports))
	for _, port := range ports {
		byPort[port.Port] = port
	}
	// A key may have been left out of a table that was full until a pending change took others from it.
	pendingAt := map[mad.GUID]int{}
	for _, e := range s.entries {
		for port := range e.pending {
			pendingAt[port]++
		}
	}
	return slices.DeleteFunc(differences, func(d Difference) bool {
		port := byPort[d.Port]
		wasFull := d.Held == 0 && port.Capacity-len(port.Keys) <= pendingAt[d.Port]+pendingAt[0]
		// A switch that has rebooted is in use as soon as it has a LID, which is before its table is written.
		rebooted := port.Kind == mad.NodeSwitch && (d.Held == 0 || port.isOpen())
		return s.explains(d.Partition, d.Port) || s.isWithholding(d) || wasFull || rebooted
	})
}

// Differences compares ports with the policy in force, in order of port and partition.
func Differences(s *State, ports []Holding) (differences []Difference) {
	plan := planFor(s, ports)
	for _, port := range ports {
		held, planned, enforced := strongest(port.Keys), strongest(plan.Keys(port.Port)), strongest(port.Enforced)
		partitions := maps.Clone(held)
		maps.Copy(partitions, planned)
		for key := range partitions {
			d := Difference{port.Port, port.Kind, key, held[key], planned[key]}
			switch {
			case held[key] == planned[key], port.Enforced != nil && enforced[key] == planned[key]:
			case held[key] == 0 && len(port.Keys) >= port.Capacity:
			case (port.Manager || s.Knows(port.Port)) && s.gives(d, true):
			default:
				differences = append(differences, d)
			}
		}
	}
	slices.SortFunc(differences, Difference.compare)
	return differences
}

// Erased returns the differences of the hold that the ports cannot show any more, because they are away or have come up without their keys since.
func Erased(s *State, ports []Holding) []Difference {
	return slices.DeleteFunc(slices.Clone(s.hold.Differences), func(d Difference) bool {
		inUse := slices.ContainsFunc(ports, func(h Holding) bool { return h.Port == d.Port })
		return inUse && !s.isPending(0, d.Port) || s.Knows(d.Port) && s.gives(d, true)
	})
}

func levelOfKey(key mad.PKey) level {
	switch {
	case key == 0:
		return none
	case key == key.Full():
		return full
	}
	return limited
}

// strongest returns a table's best key in each partition. The limited default key is the least that a port is given.
func strongest(keys []mad.PKey) map[mad.PKey]mad.PKey {
	best := map[mad.PKey]mad.PKey{mad.DefaultPKey: mad.DefaultPKey}
	for _, key := range keys {
		best[key.Base()] |= key
	}
	return best
}

// planFor applies the policy to the ports, with none of them as master.
func planFor(s *State, ports []Holding) *partition.Plan {
	var fabric topology.Fabric
	for _, port := range ports {
		node, err := fabric.Add(mad.NodeInfo{NodeGUID: port.Port, PortGUID: port.Port, NodeType: port.Kind, NumPorts: 1}, "")
		if err == nil && !node.IsSwitch() {
			// A plan covers only ports that have a cable.
			node.Ports[1].GUID = port.Port
			node.Ports[1].Connect(&node.Ports[1])
		}
	}
	plan, err := s.policy.Plan(&fabric, partition.Options{})
	if err != nil {
		return new(partition.Plan)
	}
	return plan
}

// Adopt returns s with the edits after which the policy gives the ports what they hold.
// It names no other port, since nothing tells whether one that is away was still a member.
func Adopt(s *State, author Author, ports []Holding) *State {
	differing := map[mad.PKey]map[mad.GUID]level{}
	for _, d := range Differences(s, ports) {
		if differing[d.Partition] == nil {
			differing[d.Partition] = map[mad.GUID]level{}
		}
		differing[d.Partition][d.Port] = levelOfKey(d.Held)
	}
	present := make(map[mad.GUID]Holding, len(ports))
	for _, port := range ports {
		present[port.Port] = port
	}
	wanted := s.policy.Clone()
	for _, key := range slices.Sorted(maps.Keys(differing)) {
		if s.partition(key) == nil {
			// Nothing on a port says whether its partition carries IP, and a broadcast group does no harm.
			wanted.Partitions = append(wanted.Partitions, partition.Partition{Key: key, IPoIB: true})
		}
	}
	for i := range wanted.Partitions {
		part := &wanted.Partitions[i]
		part.Members = slices.DeleteFunc(part.Members, func(m partition.Member) bool {
			// A limited entry in the default partition can only take away.
			harmless := part.Key == mad.DefaultPKey && m.Membership == partition.Limited
			return m.GUID != 0 && present[m.GUID].Port == 0 && !harmless
		})
		if levels := differing[part.Key]; levels != nil {
			adopt(part, levels, present)
		}
	}
	return s.Editing(author, s.Diff(wanted))
}

// adopt makes a partition give the differing ports their levels, and leaves the other ports what they have.
func adopt(part *partition.Partition, differing map[mad.GUID]level, present map[mad.GUID]Holding) {
	was := newRoster(part.Key, part)
	// A keyword keeps no more than every port that it covers holds.
	var members []partition.Member
	for _, member := range part.Members {
		least := levelOf(member)
		for guid, held := range differing {
			if member.GUID == guid || member.Ports == partition.All || member.Ports == kindOf(present[guid].Kind) {
				least = min(least, held)
			}
		}
		if least != none {
			member.Membership = partition.Membership(least - 1)
			members = append(members, member)
		}
	}
	part.Members = members
	now := newRoster(part.Key, part)
	for _, guid := range slices.Sorted(maps.Keys(present)) {
		port := role{kind: kindOf(present[guid].Kind)}
		want := was.grant(guid, port)
		if held, differs := differing[guid]; differs {
			want.level = held
		}
		if want.level != none && want.level != now.grant(guid, port).level {
			member := memberID{guid: guid}.member(want.level)
			member.Index0 = want.index0
			part.Members = append(part.Members, member)
		}
	}
}
