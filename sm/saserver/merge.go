package saserver

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// groupMerger adds the groups of another server to a table.
type groupMerger struct{ groups *groupTable }

// mergeGroups adds another server's groups, and returns the ports whose groups are not as they knew them.
func (r groupMerger) mergeGroups(theirs []*group) guidSet {
	moved := guidSet{}
	// Groups that lose their MLID get a new one last, so as not to take one that a later group brings.
	var withoutMLID []*group
	for _, their := range theirs {
		ours, mlid := r.groups.byMGID[their.record.MGID], their.record.MLID
		switch {
		case ours == nil:
			free := r.clearMLID(mlid, their, &withoutMLID)
			if !free {
				withoutMLID = append(withoutMLID, their)
				continue
			}
			ours = r.groups.add(their.record, their.creator)
		case ours.record == their.record:
		case ours.record.PKey.Base() != their.record.PKey.Base():
			moved.addMembers(their)
			continue
		case len(their.members) > len(ours.members) && r.groups.byMLID[mlid] == nil:
			moved.addMembers(ours)
			r.groups.giveUpMLID(ours)
			ours.record = their.record
			r.groups.takeMLID(ours, mlid)
		default:
			moved.addMembers(their)
		}
		r.adoptMembers(ours, their)
	}
	for _, g := range withoutMLID {
		moved.addMembers(g)
		home := r.groups.byMGID[g.record.MGID]
		g.record.MLID = r.groups.chooseMLID(g.record.MGID)
		if home == nil && g.record.MLID != 0 {
			home = r.groups.add(g.record, g.creator)
		}
		if home != nil && home.record.PKey.Base() == g.record.PKey.Base() {
			r.adoptMembers(home, g)
		}
	}
	return moved
}

// clearMLID reports whether a newcomer can have an MLID, and takes it from smaller groups if need be.
func (r groupMerger) clearMLID(mlid mad.LID, newcomer *group, withoutMLID *[]*group) bool {
	holders := r.groups.byMLID[mlid]
	if f, ok := r.groups.familyOf(newcomer.record.MGID); ok && len(holders) > 0 && family(holders[0].record.MGID[:]) == f {
		return true
	}
	members := 0
	for _, g := range holders {
		members += len(g.members)
	}
	if len(holders) > 0 && members >= len(newcomer.members) {
		return false
	}
	for _, g := range slices.Clone(holders) {
		*withoutMLID = append(*withoutMLID, &group{record: g.record, members: maps.Clone(g.members), creator: g.creator})
		r.groups.remove(g)
	}
	return true
}

func (r groupMerger) adoptMembers(ours, theirs *group) {
	for guid, m := range theirs.members {
		m.state |= ours.members[guid].state
		r.groups.storeMember(ours, guid, m)
	}
}
