package saserver

import "github.com/ibkit/ibkit/mad"

// awaitRejoins keeps restored groups alive for the period of grace. A Linux host that is told to register again
// leaves each group and then joins it. If it is the only full member, that would end the group, and the members
// that have already registered again would be left with an MLID that leads nowhere.
func (t *groupTable) awaitRejoins(restored []*group) {
	mgids := make([]mad.GID, len(restored))
	for i, g := range restored {
		mgids[i] = g.record.MGID
		t.rejoining[mgids[i]]++
	}
	t.timers.afterGrace(func() {
		for _, mgid := range mgids {
			t.endRejoining(mgid)
		}
	})
}

func (t *groupTable) endRejoining(mgid mad.GID) {
	t.rejoining[mgid]--
	if t.rejoining[mgid] > 0 {
		return
	}
	delete(t.rejoining, mgid)
	if g := t.byMGID[mgid]; g != nil && g.creator != 0 && g.full == 0 {
		t.subscriptions.reportGroup(mad.TrapGroupDeleted, g)
		t.remove(g)
	}
}

// reduceMember carries out a leave. A group whose members may be registering again outlives its last full member.
func (t *groupTable) reduceMember(g *group, guid mad.GUID, m member) {
	if g.creator != 0 && t.rejoining[g.record.MGID] > 0 {
		t.storeMember(g, guid, m)
	} else {
		t.setMember(g, guid, m)
	}
}
