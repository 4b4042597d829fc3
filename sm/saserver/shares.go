package saserver

import (
	"cmp"
	"maps"

	"github.com/ibkit/ibkit/mad"
)

// shares keeps one partition from using up the multicast LIDs. Under a policy that separates hosts, half of them are
// set aside in equal shares: one for each partition, and one for the next to be made. The rest go to whoever asks first.
// Server.mu guards it.
type shares struct {
	// held counts the MLIDs of each partition.
	held map[mad.PKey]int
	// short holds the partitions whose latest new group was refused, and whether no MLID at all was free.
	short map[mad.PKey]bool
	// missing lists the groups of the policy that have no MLID.
	missing []mad.GID
	// displaced holds the members of groups that had to give up their MLID.
	displaced guidSet
	// changed is set when short or missing has changed.
	changed bool
}

func (s *shares) count(partition mad.PKey, n int) {
	key := partition.Base()
	s.held[key] += n
	if s.held[key] == 0 {
		delete(s.held, key)
	}
	// An MLID that is given up can serve any partition that found none free.
	before := len(s.short)
	maps.DeleteFunc(s.short, func(other mad.PKey, exhausted bool) bool { return other == key || exhausted && n < 0 })
	s.changed = s.changed || len(s.short) != before
}

// grantMLID returns an MLID for a group that a host creates, or 0.
func (t *groupTable) grantMLID(v *view, record *mad.MCMemberRecord) mad.LID {
	key, mlid := record.PKey.Base(), t.chooseMLID(record.MGID)
	each, partitions := v.share()
	switch {
	case t.byMLID[mlid] != nil: // it shares that of other groups
		return mlid
	case mlid == 0 && t.shares.held[key] < each:
		mlid = t.reclaimMLID(each)
	case mlid != 0 && t.shares.held[key] >= each && !t.hasSpareMLID(v, each, partitions):
		t.noteShort(key, false)
		return 0
	}
	if mlid == 0 {
		t.noteShort(key, true)
	}
	return mlid
}

// hasSpareMLID reports whether more are free than the partitions have yet to take of their shares.
func (t *groupTable) hasSpareMLID(v *view, each, partitions int) bool {
	free, owed := v.mlids()-len(t.byMLID), each*partitions
	for _, held := range t.shares.held {
		if free > owed {
			break
		}
		owed -= min(held, each)
	}
	return free > owed
}

func (t *groupTable) noteShort(partition mad.PKey, exhausted bool) {
	if was, noted := t.shares.short[partition]; !noted || was != exhausted {
		t.shares.short[partition], t.shares.changed = exhausted, true
		t.changed.Raise()
	}
}

// reclaimMLID ends the smallest group that hosts have made in the partition that holds
// the most MLIDs, if that is more than keep. It returns the MLID, or 0 if there is no such group.
func (t *groupTable) reclaimMLID(keep int) mad.LID {
	var chosen *group
	held := func(g *group) int { return t.shares.held[g.record.PKey.Base()] }
	for _, groups := range t.byMLID {
		g := groups[0]
		if len(groups) > 1 || g.creator == 0 || held(g) <= keep {
			continue
		}
		if chosen == nil || cmp.Or(held(chosen)-held(g), len(g.members)-len(chosen.members), int(chosen.record.MLID)-int(g.record.MLID)) < 0 {
			chosen = g
		}
	}
	if chosen == nil {
		return 0
	}
	t.shares.displaced.addMembers(chosen)
	t.subscriptions.reportGroup(mad.TrapGroupDeleted, chosen)
	t.remove(chosen)
	return chosen.record.MLID
}
