package policy

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Change is how one partition differs between two policies.
type Change struct {
	Key mad.PKey
	// Before and After are nil where the partition does not exist.
	Before, After *partition.Partition
	// Written holds the entries that are new or different, and Dropped those that are gone.
	Written, Dropped []partition.Member

	// ports tells for each port whose keys change whether it loses any. The GUID 0 stands for all that are not named.
	ports map[mad.GUID]bool
	gains bool
}

// SettingsChanged reports whether the partition stays, with another name, service level or set of groups.
func (c *Change) SettingsChanged() bool {
	return c.Before != nil && c.After != nil && !sameSettings(c.Before, c.After)
}

// OnlyNarrows reports whether the changes do nothing but take access away.
func OnlyNarrows(changes []Change) bool {
	return !slices.ContainsFunc(changes, func(c Change) bool { return c.gains || c.Before == nil || c.SettingsChanged() })
}

// Changes lists the partitions that differ between the policies in force, in order of key.
func Changes(before, after *State) (changes []Change) {
	add := func(key mad.PKey, was, now *partition.Partition) {
		if !samePartition(was, now) {
			changes = append(changes, compare(key, was, now))
		}
	}
	if before.policy == after.policy {
		return nil
	}
	for key, e := range after.entries {
		if old := before.entries[key]; old == nil {
			add(key, nil, e.inForce)
		} else if old != e {
			add(key, old.inForce, e.inForce)
		}
	}
	for _, key := range before.order {
		if after.entries[key] == nil {
			add(key, before.partition(key), nil)
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		return c.Before != nil && c.After != nil && !c.SettingsChanged() && len(c.Written)+len(c.Dropped)+len(c.ports) == 0
	})
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Key, b.Key) })
	return changes
}

func compare(key mad.PKey, before, after *partition.Partition) Change {
	c := Change{Key: key, Before: before, After: after, ports: map[mad.GUID]bool{}}
	was, now := newRoster(key, before), newRoster(key, after)
	for _, member := range now.distinct() {
		if old, _ := was.entry(idOf(member)); old != member {
			c.Written = append(c.Written, member)
		}
	}
	for _, member := range was.distinct() {
		if now.place(idOf(member)) == 0 {
			c.Dropped = append(c.Dropped, member)
		}
	}
	for _, guid := range namedPorts(was, now) {
		if gains, loses := shift(was, now, guid); gains || loses {
			c.ports[guid], c.gains = loses, c.gains || gains
		}
	}
	return c
}
