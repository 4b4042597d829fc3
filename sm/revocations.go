package sm

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// revocations lists the partitions that have lost a member who may not have been told. It is
// stored, because a new master knows nothing else of a host that was silent before its term.
type revocations struct {
	mu     sync.Mutex
	keys   []mad.PKey // sorted
	policy digest     // the latest that they lead to

	// allSeen is set once no link in use has had a silent far end. From then on
	// departures account for every host. Only the worker uses it.
	allSeen bool
}

func (r *revocations) fullKeys() (keys []mad.PKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.keys {
		keys = append(keys, key.Full())
	}
	return keys
}

func encodeRevocations(keys []mad.PKey) []byte {
	if len(keys) == 0 {
		return nil
	}
	value := []byte{recordFormat}
	for _, key := range keys {
		value = binary.BigEndian.AppendUint16(value, uint16(key))
	}
	return value
}

// noteRevocations is called before next is stored. A nil old is the open policy.
func (t *term) noteRevocations(old, next *policyState, inherited ...mad.PKey) {
	before := partition.Default()
	if old != nil {
		before = old.policy
	}
	keys := slices.Concat(inherited, narrowedPartitions(before, next.policy))
	r := &t.revocations
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.policy = next.digest; len(keys) > 0 {
		r.keys = slices.Compact(slices.Sorted(slices.Values(append(keys, r.keys...))))
		t.keeper.putValue(keyRevoking, encodeRevocations(r.keys))
	}
}

// narrowedPartitions returns those in which a port may have less than before. It errs towards too many.
func narrowedPartitions(before, after *partition.Policy) (keys []mad.PKey) {
	members := make(map[mad.PKey][]partition.Member, len(after.Partitions))
	for _, part := range after.Partitions {
		members[part.Key.Base()] = part.Members
	}
	for _, part := range before.Partitions {
		was, now := part.Members, members[part.Key.Base()]
		if len(now) < len(was) || !slices.Equal(was, now[:len(was)]) || downgrades(was, now[len(was):]) {
			keys = append(keys, part.Key.Base())
		}
	}
	return keys
}

// downgrades reports whether an added entry may make a full member a limited one.
func downgrades(members, added []partition.Member) bool {
	limited := map[mad.GUID]bool{} // a keyword has the GUID 0, and may cover any port
	for _, member := range added {
		if member.Membership == partition.Limited {
			limited[member.GUID] = true
		}
	}
	return len(limited) > 0 && slices.ContainsFunc(members, func(m partition.Member) bool {
		return m.Membership != partition.Limited && (m.GUID == 0 || limited[0] || limited[m.GUID])
	})
}

// unseenRevocations returns the partitions in which a host that this master has never seen may
// still hold a revoked key. It names the ports behind which such a host would be.
func (p *pass) unseenRevocations() (atLarge []mad.PKey) {
	r := &p.term.revocations
	if r.allSeen {
		return nil
	}
	revoking := r.fullKeys()
	r.allSeen = true
	for node := range p.fabric.Switches() {
		for i := range node.Ports {
			port := &node.Ports[i]
			if !isBlindAndLive(port) {
				continue
			}
			r.allSeen = false
			if keys := p.passingThrough(port, revoking); len(keys) > 0 {
				atLarge = append(atLarge, keys...)
				p.report(port, fmt.Errorf("a host behind this port cannot be reached, and may still hold the revoked keys %v", keys))
			}
		}
	}
	return atLarge
}

// passingThrough returns those of the partitions in which a switch port may let a revoked key in.
func (p *pass) passingThrough(port *topology.Port, partitions []mad.PKey) []mad.PKey {
	if len(partitions) == 0 || !port.Info.PartitionEnforcementInbound || ports.KeyCapacity(port) == 0 || p.readKeys(port) != nil {
		return partitions
	}
	held := p.port(port).keys()
	return slices.DeleteFunc(slices.Clone(partitions), func(key mad.PKey) bool {
		return !slices.Contains(held, key) && (key.Base() == mad.DefaultPKey || !slices.Contains(held, key.Base()))
	})
}

// forgetRevocations is called when every port that is in use has been narrowed to the pass's policy.
func (p *pass) forgetRevocations() {
	r := &p.term.revocations
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.keys) > 0 && r.policy == p.policy.digest && p.policy.confirmed && p.dry == nil {
		r.keys = nil
		p.term.keeper.putValue(keyRevoking, nil)
	}
}
