package authority

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

// Remedy is an operator's word on the policy.
type Remedy struct {
	// Cause is [CauseAdopt], [CauseApply] or [CauseDrop].
	Cause Cause
	// Keys names the partitions whose edits are dropped, or is empty for all.
	Keys []mad.PKey
}

// Access is a member's place in a partition.
type Access struct {
	Partition mad.PKey
	Member    partition.Member
	// Absent is set if the member is no port in use.
	Absent bool
}

// Proposal is what a Remedy would do.
type Proposal struct {
	// ID changes with either list.
	ID               string
	Admitted, CutOff []Access
}

// effect compares next with the ports in use, and with the policy before it for all other members. If a hold
// ends, every absent member is admitted, since the hold would have given it nothing.
func effect(before, next *policy.State, endsHold bool, ports []policy.Holding) (p Proposal) {
	present := make(map[mad.GUID]bool, len(ports))
	for _, port := range ports {
		present[port.Port] = true
	}
	holder := func(d policy.Difference, key mad.PKey) Access {
		member := partition.Member{GUID: d.Port}
		if key == key.Full() {
			member.Membership = partition.Full
		}
		return Access{Partition: d.Partition, Member: member}
	}
	for _, d := range policy.Differences(next, ports) {
		if d.Planned > d.Held {
			p.Admitted = append(p.Admitted, holder(d, d.Planned))
		} else {
			p.CutOff = append(p.CutOff, holder(d, d.Held))
		}
	}
	absent := func(list []Access, key mad.PKey, members []partition.Member) []Access {
		for _, member := range members {
			grantsNothing := key == mad.DefaultPKey && (member.Membership == partition.Limited || member.Ports == partition.Self)
			if !present[member.GUID] && !grantsNothing {
				list = append(list, Access{key, member, true})
			}
		}
		return list
	}
	for _, c := range policy.Changes(before, next) {
		p.CutOff = absent(p.CutOff, c.Key, c.Dropped)
		if !endsHold {
			p.Admitted = absent(p.Admitted, c.Key, c.Written)
		}
	}
	for _, part := range next.Policy().Partitions {
		if endsHold {
			p.Admitted = absent(p.Admitted, part.Key, part.Members)
		}
	}
	sum := sha256.New()
	for _, list := range [][]Access{p.Admitted, p.CutOff} {
		slices.SortStableFunc(list, func(a, b Access) int { return cmp.Compare(a.Partition, b.Partition) })
		fmt.Fprintln(sum, list)
	}
	p.ID = hex.EncodeToString(sum.Sum(nil)[:6])
	return p
}
