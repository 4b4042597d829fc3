package saserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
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
	changed   bool // short or missing has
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

// share returns how many MLIDs are set aside for each partition, and for how many partitions.
func (v *view) share() (each, partitions int) {
	if !v.Separated || v.Partitions == nil {
		return 0, 0
	}
	partitions = len(v.Partitions.Partitions()) + 1
	return v.mlids() / 2 / partitions, partitions
}

func (v *view) mlids() int { return int(v.topMLID) - int(mad.MinMulticastLID) + 1 }

// grantMLID returns an MLID for a group that a host creates, or 0.
func (s *Server) grantMLID(v *view, record *mad.MCMemberRecord) mad.LID {
	key, mlid := record.PKey.Base(), s.chooseMLID(record.MGID)
	each, partitions := v.share()
	switch {
	case s.byMLID[mlid] != nil: // it shares that of other groups
		return mlid
	case mlid == 0 && s.shares.held[key] < each:
		mlid = s.reclaimMLID(each)
	case mlid != 0 && s.shares.held[key] >= each && !s.hasSpareMLID(v, each, partitions):
		s.noteShort(key, false)
		return 0
	}
	if mlid == 0 {
		s.noteShort(key, true)
	}
	return mlid
}

// hasSpareMLID reports whether more are free than the partitions have yet to take of their shares.
func (s *Server) hasSpareMLID(v *view, each, partitions int) bool {
	free, owed := v.mlids()-len(s.byMLID), each*partitions
	for _, held := range s.shares.held {
		if free > owed {
			break
		}
		owed -= min(held, each)
	}
	return free > owed
}

func (s *Server) noteShort(partition mad.PKey, exhausted bool) {
	if was, noted := s.shares.short[partition]; !noted || was != exhausted {
		s.shares.short[partition], s.shares.changed = exhausted, true
		s.changed.raise()
	}
}

// reclaimMLID ends the smallest group that hosts have made in the partition that holds
// the most MLIDs, if that is more than keep. It returns the MLID, or 0 if there is no such group.
func (s *Server) reclaimMLID(keep int) mad.LID {
	var chosen *group
	held := func(g *group) int { return s.shares.held[g.record.PKey.Base()] }
	for _, groups := range s.byMLID {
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
	s.shares.displaced.addMembers(chosen)
	s.reportGroup(mad.TrapGroupDeleted, chosen)
	s.removeGroup(chosen)
	return chosen.record.MLID
}

// TakeShortage returns the ports that have lost a group to another partition, and must
// register again. It also reports whether [Server.Shortages] has changed since the last call.
func (s *Server) TakeShortage() (reregister []mad.GUID, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reregister, changed = s.shares.displaced.sorted(), s.shares.changed
	clear(s.shares.displaced)
	s.shares.changed = false
	return reregister, changed
}

// Shortages tells of the groups that could not be made. They are problems if the switches have
// no multicast LID left, and warnings if only a partition has used up its share.
func (s *Server) Shortages() (problems, warnings []error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if missing := s.shares.missing; len(missing) > 0 {
		problems = append(problems, fmt.Errorf("%w: the switches have no multicast LID left for %d of the policy's groups, such as %v", ports.ErrCapacity, len(missing), missing[0]))
	}
	for _, key := range slices.Sorted(maps.Keys(s.shares.short)) {
		if s.shares.short[key] {
			problems = append(problems, fmt.Errorf("%w: a group of partition %v was refused, because no multicast LID is free", ports.ErrCapacity, key))
		} else {
			warnings = append(warnings, fmt.Errorf("%w: a group of partition %v was refused, because the free multicast LIDs are kept for other partitions", ports.ErrCapacity, key))
		}
	}
	return problems, warnings
}
