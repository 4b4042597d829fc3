package saserver

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Group is a multicast group and its members.
type Group struct {
	// Record has no port and no join state.
	Record mad.MCMemberRecord
	// Permanent is set if the partition policy defines the group.
	Permanent bool
	Members   []Member
}

// Member is one membership of a [Group].
type Member struct {
	// GUID is Port, or one of its aliases.
	GUID, Port mad.GUID
	State      mad.JoinState
	// Proxy is set if another port asked for the membership.
	Proxy bool
}

// Groups returns a copy of the groups, in order of MGID, with their members in order of GUID.
func (s *Server) Groups() []Group {
	s.mu.RLock()
	groups := make([]Group, 0, len(s.groups))
	for _, g := range s.groups {
		members := make([]Member, 0, len(g.members))
		for guid, m := range g.members {
			members = append(members, Member{GUID: guid, Port: m.port, State: m.state, Proxy: m.requester != m.port})
		}
		groups = append(groups, Group{Record: g.record, Permanent: g.creator == 0, Members: members})
	}
	s.mu.RUnlock()
	for _, g := range groups {
		slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.GUID, b.GUID) })
	}
	slices.SortFunc(groups, func(a, b Group) int { return compareGIDs(a.Record.MGID, b.Record.MGID) })
	return groups
}

func compareGIDs(a, b mad.GID) int { return bytes.Compare(a[:], b[:]) }

func (s *Server) sortedMGIDs() []mad.GID { return slices.SortedFunc(maps.Keys(s.groups), compareGIDs) }

func (q *query) listGroups() mad.Status {
	want := decoded[mad.MCMemberRecord](q)
	if !q.hasValidUnits(want) {
		return mad.StatusInvalidRequest
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	var mgids []mad.GID
	if q.has(mad.MCMemberMaskMGID) {
		mgids = append(mgids, want.MGID)
	} else if q.spend(len(q.groups)) {
		mgids = q.sortedMGIDs()
	}
	for _, mgid := range mgids {
		g := q.groups[mgid]
		if g != nil && q.view.holds(q.requester, g.record.PKey) && q.agrees(want, &g.record) && q.selects(want, &g.record) &&
			(!q.has(mad.MCMemberMaskMLID) || want.MLID == g.record.MLID) && (!q.has(mad.MCMemberMaskScope) || want.Scope == g.record.Scope) {
			q.listMembers(g, want)
		}
	}
	return mad.StatusOK
}

// listMembers adds a record for each member if the request is trusted, and otherwise one that names none.
func (q *query) listMembers(g *group, want *mad.MCMemberRecord) {
	var guids []mad.GUID
	switch {
	case q.has(mad.MCMemberMaskPortGID):
		guids = append(guids, want.PortGID.GUID())
	case !q.trusted:
		if (!q.has(mad.MCMemberMaskJoinState) || want.JoinState == mad.JoinFull) && (!q.has(mad.MCMemberMaskProxyJoin) || !want.ProxyJoin) {
			q.add(&g.record)
		}
	case q.spend(len(g.members)):
		guids = slices.Sorted(maps.Keys(g.members))
	}
	for _, guid := range guids {
		m, record := g.members[guid], g.record
		proxy := m.requester != m.port
		if !q.view.sees(q.requester, q.view.byGUID[m.port]) || q.has(mad.MCMemberMaskJoinState) && want.JoinState != m.state ||
			q.has(mad.MCMemberMaskProxyJoin) && want.ProxyJoin != proxy {
			continue
		}
		if q.trusted {
			record.PortGID, record.JoinState, record.ProxyJoin = q.view.gid(guid), m.state, proxy
		}
		q.add(&record)
	}
}
