package sm_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

// standing is a host's place in a partition.
type standing uint8

const (
	outsider standing = iota
	limitedMember
	fullMember
)

// tenancy is a policy in a form that owes nothing to package partition: each host's standing,
// by key. Host 0 runs the manager.
type tenancy map[mad.PKey][]standing

func (p tenancy) allows(a, b int, key mad.PKey) bool {
	hosts := p[key.Base()]
	return hosts != nil && min(hosts[a], hosts[b]) > outsider && max(hosts[a], hosts[b]) == fullMember
}

// changed returns a copy in which about a third of the partitions are drawn anew, or removed.
func (p tenancy) changed(random *rand.Rand, hosts, keys int) tenancy {
	next := tenancy{}
	for _, key := range append(keyRange(keys), mad.DefaultPKey) {
		if p[key] != nil && random.IntN(3) > 0 {
			next[key] = p[key]
			continue
		}
		if key != mad.DefaultPKey && random.IntN(5) == 0 {
			continue
		}
		next[key] = make([]standing, hosts)
		for host := range hosts {
			next[key][host] = standing(random.IntN(3))
			if key == mad.DefaultPKey {
				next[key][host] = limitedMember
				if host == 0 || random.IntN(6) == 0 {
					next[key][host] = fullMember
				}
			}
		}
	}
	return next
}

// with returns a copy in which some partitions are as in other.
func (p tenancy) with(other tenancy, keys []mad.PKey) tenancy {
	next := maps.Clone(p)
	for _, key := range keys {
		next[key] = other[key]
	}
	return next
}

func keyRange(count int) []mad.PKey {
	keys := make([]mad.PKey, count)
	for i := range keys {
		keys[i] = mad.PKey(i + 1)
	}
	return keys
}

func (p tenancy) policy(hosts []*topology.Port) *partition.Policy {
	policy := &partition.Policy{}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		part := partition.Partition{Key: key}
		for host, is := range p[key] {
			if is != outsider {
				membership := map[standing]partition.Membership{limitedMember: partition.Limited, fullMember: partition.Full}[is]
				part.Members = append(part.Members, partition.Member{GUID: hosts[host].GUID, Membership: membership})
			}
		}
		policy.Partitions = append(policy.Partitions, part)
	}
	return policy
}

// leak describes the first packet that arrives although none of the policies allows it, even one
// from a host that disregards its own table.
func (r *rig) leak(policies []tenancy) error {
	for b, to := range r.hosts {
		for _, held := range r.PKeys(to) {
			for a := 0; held.IsValid() && a < len(r.hosts); a++ {
				if a == b || slices.ContainsFunc(policies, func(p tenancy) bool { return p.allows(a, b, held) }) {
					continue
				}
				from := r.hosts[a]
				if r.Forge(from, to, held.Full()) == nil || held.IsFull() && r.Forge(from, to, held.Base()) == nil {
					return fmt.Errorf("%v reaches %v, which holds %v (with its own table: %t)", from, to, held, r.Reaches(from, to, held))
				}
			}
		}
	}
	return nil
}
