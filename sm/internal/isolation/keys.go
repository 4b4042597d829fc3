package isolation

import (
	"fmt"
	"iter"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

// Valid returns the keys of a table, without its empty entries.
func Valid(table []mad.PKey) []mad.PKey {
	var keys []mad.PKey
	for _, key := range table {
		if key.IsValid() {
			keys = append(keys, key)
		}
	}
	return keys
}

// AppendRevoked appends those of the held keys that grant more than wanted does.
func AppendRevoked(revoked, held, wanted []mad.PKey) []mad.PKey {
	for _, key := range held {
		if key.IsValid() && !slices.Contains(wanted, key) && !slices.Contains(wanted, key.Full()) && !slices.Contains(revoked, key) {
			revoked = append(revoked, key)
		}
	}
	return revoked
}

// WithFullDefault returns keys as the manager's own port needs them: hosts could not reach the SA otherwise.
func WithFullDefault(keys []mad.PKey) []mad.PKey {
	keys = slices.Clone(keys)
	switch limited := slices.Index(keys, mad.DefaultPKey); {
	case slices.Contains(keys, mad.DefaultPKey.Full()):
	case limited >= 0:
		keys[limited] = mad.DefaultPKey.Full()
	default:
		keys = append(keys, mad.DefaultPKey.Full())
	}
	return keys
}

// Withhold returns wanted without the doubtful keys that were not granted before. A doubtful
// full key falls back to a limited one that was, and the default partition's always does.
func Withhold(wanted, granted []mad.PKey, doubtful func(mad.PKey) bool) []mad.PKey {
	var kept []mad.PKey
	for _, key := range wanted {
		switch base := key.Base(); {
		case !doubtful(key) || slices.Contains(granted, key):
			kept = append(kept, key)
		case base == mad.DefaultPKey || slices.Contains(granted, base) || slices.Contains(granted, key.Full()):
			kept = append(kept, base)
		}
	}
	return kept
}

// Contradiction returns an error for the first port in use that holds other keys than the plan gives it, as far as they fit.
// It passes over the ports of managers, predecessor included, since what SELF grants moves with the master.
func Contradiction(plan *partition.Plan, holdings iter.Seq2[*topology.Port, []mad.PKey], self, predecessor mad.GUID) error {
	for end, held := range holdings {
		if end.Info.CapabilityMask.Has(mad.CapIsSM) || end.GUID == self || end.GUID == predecessor {
			continue
		}
		wanted := plan.Keys(end.GUID)
		unplanned := slices.ContainsFunc(held, func(key mad.PKey) bool { return !slices.Contains(wanted, key) })
		if unplanned || len(held) != min(len(wanted), int(end.Node.Info.PartitionCap)) {
			return fmt.Errorf("%v holds %v, and this policy gives it %v", end.String(), held, wanted)
		}
	}
	return nil
}

func membersByKey(policy *partition.Policy) map[mad.PKey][]partition.Member {
	members := make(map[mad.PKey][]partition.Member, len(policy.Partitions))
	for _, part := range policy.Partitions {
		members[part.Key.Base()] = part.Members
	}
	return members
}

// Changed returns the partitions whose members differ between two policies, by their base keys.
func Changed(before, after *partition.Policy) map[mad.PKey]bool {
	was, now, changed := membersByKey(before), membersByKey(after), map[mad.PKey]bool{}
	for _, side := range []map[mad.PKey][]partition.Member{was, now} {
		for key := range side {
			if !slices.Equal(was[key], now[key]) {
				changed[key] = true
			}
		}
	}
	return changed
}

// Narrowed returns the partitions in which a port may have less than before. It errs towards too many.
func Narrowed(before, after *partition.Policy) (keys []mad.PKey) {
	members := membersByKey(after)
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
