package saserver

import "github.com/ibkit/ibkit/mad"

// awaitRejoins keeps restored groups alive for the period of grace. A Linux host that is told to register again
// leaves each group and then joins it. If it is the only full member, that would end the group, and the members
// that have already registered again would be left with an MLID that leads nowhere.
func (s *Server) awaitRejoins(restored []*group) {
	mgids := make([]mad.GID, len(restored))
	for i, g := range restored {
		mgids[i] = g.record.MGID
		s.rejoining[mgids[i]]++
	}
	s.afterGrace(func() {
		for _, mgid := range mgids {
			s.endRejoining(mgid)
		}
	})
}

func (s *Server) endRejoining(mgid mad.GID) {
	s.rejoining[mgid]--
	if s.rejoining[mgid] > 0 {
		return
	}
	delete(s.rejoining, mgid)
	if g := s.groups[mgid]; g != nil && g.creator != 0 && g.full == 0 {
		s.reportGroup(mad.TrapGroupDeleted, g)
		s.removeGroup(g)
	}
}

// reduceMember carries out a leave. A group whose members may be registering again outlives its last full member.
func (s *Server) reduceMember(g *group, guid mad.GUID, m member) {
	if g.creator != 0 && s.rejoining[g.record.MGID] > 0 {
		s.storeMember(g, guid, m)
	} else {
		s.setMember(g, guid, m)
	}
}
