package saserver

import (
	"bytes"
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

func compareGIDs(a, b mad.GID) int { return bytes.Compare(a[:], b[:]) }

func (q groupQuery) listGroups() mad.Status {
	want := decoded[mad.MCMemberRecord](q.query)
	if !q.hasValidUnits(want) {
		return mad.StatusInvalidRequest
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	var mgids []mad.GID
	if q.has(mad.MCMemberMaskMGID) {
		mgids = append(mgids, want.MGID)
	} else {
		q.spend(len(q.groups.byMGID))
		if !q.done() {
			mgids = q.groups.sortedMGIDs()
		}
	}
	for _, mgid := range mgids {
		g := q.groups.byMGID[mgid]
		if g != nil && q.view.holds(q.requester, g.record.PKey) && q.agrees(want, &g.record) && q.selects(want, &g.record) &&
			(!q.has(mad.MCMemberMaskMLID) || want.MLID == g.record.MLID) && (!q.has(mad.MCMemberMaskScope) || want.Scope == g.record.Scope) {
			q.listMembers(g, want)
		}
	}
	return mad.StatusOK
}

// listMembers adds a record for each member if the request is trusted, and otherwise one that names none.
func (q groupQuery) listMembers(g *group, want *mad.MCMemberRecord) {
	var guids []mad.GUID
	switch {
	case q.has(mad.MCMemberMaskPortGID):
		guids = append(guids, want.PortGID.GUID())
	case !q.trusted:
		if (!q.has(mad.MCMemberMaskJoinState) || want.JoinState == mad.JoinFull) && (!q.has(mad.MCMemberMaskProxyJoin) || !want.ProxyJoin) {
			q.add(&g.record)
		}
	default:
		q.spend(len(g.members))
		if !q.done() {
			guids = slices.Sorted(maps.Keys(g.members))
		}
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
