package saserver

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibkit/ibkit/mad"
)

// group is a multicast group.
type group struct {
	record  mad.MCMemberRecord  // with no port and no join state
	members map[mad.GUID]member // by port GUID or alias
	full    int                 // how many members keep the group alive
	// creator is 0 for a group that policy defines, which lives without members.
	creator mad.GUID
}

// member is one GUID's part in a group. The zero value is none.
type member struct {
	port      mad.GUID
	requester mad.GUID // another than port, for a proxy join
	state     mad.JoinState
}

type membershipID struct {
	group *group
	guid  mad.GUID
}

// family is what the MGIDs of groups that share an MLID have in common.
type family [13]byte

// groupTable is guarded by Server.mu.
type groupTable struct {
	groups   map[mad.GID]*group
	byMLID   map[mad.LID][]*group
	byPart   [groupParts][]*group
	families map[family]mad.LID
	// reserved holds the MLIDs in inherited tables whose groups are unknown, and until when.
	reserved   map[mad.LID]time.Time
	lowestFree mad.LID // every MLID below it is taken or reserved
	staleMLIDs map[mad.LID]bool
	// created and joined count what each requester has taken.
	created, joined tally
	shares          shares
	lastMGID        uint32
	refusalLog      *rate.Sometimes
	defined         []mad.MCMemberRecord // the policy's groups, if all are in place
}

func newGroupTable() groupTable {
	return groupTable{
		groups: map[mad.GID]*group{}, byMLID: map[mad.LID][]*group{}, families: map[family]mad.LID{},
		reserved: map[mad.LID]time.Time{}, lowestFree: mad.MinMulticastLID, staleMLIDs: map[mad.LID]bool{},
		created: tally{}, joined: tally{}, refusalLog: &rate.Sometimes{Interval: time.Second},
		shares: shares{held: map[mad.PKey]int{}, short: map[mad.PKey]bool{}, displaced: guidSet{}},
	}
}

type tally map[mad.GUID]int

func (t tally) add(guid mad.GUID, n int) {
	if t[guid] += n; t[guid] == 0 {
		delete(t, guid)
	}
}

// familyOf returns the family of an IPv6 solicited-node group, if those share MLIDs.
func (s *Server) familyOf(mgid mad.GID) (family, bool) {
	solicited := mgid.Signature() == mad.SignatureIPv6 && [7]byte(mgid[6:]) == [7]byte{5: 0x01, 6: 0xff}
	return family(mgid[:]), solicited && s.config.ShareSolicitedNodeMLIDs
}

// chooseMLID returns an MLID for a new group, or 0. It takes a reserved one only if there is no other.
func (s *Server) chooseMLID(mgid mad.GID) mad.LID {
	if f, ok := s.familyOf(mgid); ok && s.families[f] != 0 {
		return s.families[f]
	}
	top := mad.MaxMulticastLID
	if v := s.view.Load(); v != nil {
		top = v.topMLID
	}
	for s.byMLID[s.lowestFree] != nil || !s.reserved[s.lowestFree].IsZero() {
		s.lowestFree++
	}
	if s.lowestFree <= top {
		return s.lowestFree
	}
	for mlid := top; len(s.reserved) > 0 && mlid >= mad.MinMulticastLID; mlid-- {
		if s.byMLID[mlid] == nil {
			return mlid
		}
	}
	return 0
}

// neighbours returns the list of the groups that are stored in one part with mgid.
func (s *Server) neighbours(mgid mad.GID) *[]*group { return &s.byPart[groupPart(mgid)-hostParts] }

func (s *Server) addGroup(record mad.MCMemberRecord, creator mad.GUID) *group {
	g := &group{record: record, members: map[mad.GUID]member{}, creator: creator}
	s.groups[record.MGID] = g
	part := s.neighbours(record.MGID)
	*part = append(*part, g)
	s.created.add(creator, 1)
	s.takeMLID(g, record.MLID)
	return g
}

func (s *Server) takeMLID(g *group, mlid mad.LID) {
	g.record.MLID = mlid
	if s.byMLID[mlid] == nil {
		s.shares.count(g.record.PKey, 1)
	}
	s.byMLID[mlid] = append(s.byMLID[mlid], g)
	if f, ok := s.familyOf(g.record.MGID); ok && s.families[f] == 0 {
		s.families[f] = mlid
	}
	delete(s.reserved, mlid)
	s.touch(groupPart(g.record.MGID))
	s.regrow(mlid)
}

func (s *Server) giveUpMLID(g *group) {
	mlid := g.record.MLID
	s.byMLID[mlid] = slices.DeleteFunc(s.byMLID[mlid], func(other *group) bool { return other == g })
	if len(s.byMLID[mlid]) == 0 {
		delete(s.byMLID, mlid)
		s.shares.count(g.record.PKey, -1)
		s.lowestFree = min(s.lowestFree, mlid)
		if f, ok := s.familyOf(g.record.MGID); ok && s.families[f] == mlid {
			delete(s.families, f)
		}
	}
	s.touch(groupPart(g.record.MGID))
	s.regrow(mlid)
}

func (s *Server) regrow(mlid mad.LID) {
	s.staleMLIDs[mlid] = true
	s.changed.raise()
}

func (s *Server) removeGroup(g *group) {
	for guid := range g.members {
		s.storeMember(g, guid, member{})
	}
	delete(s.groups, g.record.MGID)
	part := s.neighbours(g.record.MGID)
	*part = slices.DeleteFunc(*part, func(other *group) bool { return other == g })
	if len(*part) == 0 {
		*part = nil
	}
	s.created.add(g.creator, -1)
	s.giveUpMLID(g)
}

func (s *Server) setCreator(g *group, creator mad.GUID) {
	s.created.add(g.creator, -1)
	s.created.add(creator, 1)
	g.creator = creator
	s.touch(groupPart(g.record.MGID))
}

// setMember changes a membership, and with the first or last full member tells of the group's start or end.
func (s *Server) setMember(g *group, guid mad.GUID, m member) {
	before := g.full
	s.storeMember(g, guid, m)
	switch {
	case before == 0 && g.full > 0:
		s.reportGroup(mad.TrapGroupCreated, g)
	case before > 0 && g.full == 0:
		s.reportGroup(mad.TrapGroupDeleted, g)
		if g.creator != 0 {
			s.removeGroup(g)
		}
	}
}

func (s *Server) storeMember(g *group, guid mad.GUID, m member) {
	old, id := g.members[guid], membershipID{g, guid}
	if m.state == 0 {
		m = member{}
	}
	if m == old {
		return
	}
	if old.state != 0 {
		delete(g.members, guid)
		s.countMember(g, old, -1)
		s.editHost(old.port, func(h *host) {
			delete(h.memberships, id)
			s.placeMembership(h, id)
		})
	}
	if m.state != 0 {
		g.members[guid] = m
		s.countMember(g, m, 1)
		s.editHost(m.port, func(h *host) {
			if h.memberships == nil {
				h.memberships = map[membershipID]struct{}{}
			}
			h.memberships[id] = struct{}{}
			s.placeMembership(h, id)
		})
	}
	if old.port != m.port || old.state.Receives() != m.state.Receives() {
		s.regrow(g.record.MLID)
	}
}

func (s *Server) countMember(g *group, m member, n int) {
	s.joined.add(m.requester, n)
	if m.state.IsFull() {
		g.full += n
	}
}

// isMember reports whether a port is in a group, by its own GUID or an alias.
func (s *Server) isMember(g *group, port mad.GUID) bool {
	h := s.findHost(port)
	return h != nil && (g.members[port].state != 0 ||
		slices.ContainsFunc(h.aliases, func(alias mad.GUID) bool { return g.members[alias].state != 0 }))
}
