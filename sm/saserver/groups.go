package saserver

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibkit/ibkit/mad"
)

// group is a multicast group.
type group struct {
	// record names no port and no join state.
	record mad.MCMemberRecord
	// members is indexed by port GUID or by alias.
	members map[mad.GUID]member
	// full counts the members that keep the group alive.
	full int
	// creator is 0 for a group that policy defines, which lives without members.
	creator mad.GUID
}

// member is one GUID's part in a group. The zero value is none.
type member struct {
	port mad.GUID
	// requester differs from port after a join by proxy.
	requester mad.GUID
	state     mad.JoinState
}

type membershipID struct {
	group *group
	guid  mad.GUID
}

// family is what the MGIDs of groups that share an MLID have in common.
type family [13]byte

// groupTable holds the multicast groups, their members and their MLIDs.
type groupTable struct {
	*shared
	hosts         *hostTable
	journal       *journal
	subscriptions *subscriptionTable
	timers        *timers

	byMGID   map[mad.GID]*group
	byMLID   map[mad.LID][]*group
	byPart   [groupParts][]*group
	families map[family]mad.LID
	// reserved holds the MLIDs in inherited tables whose groups are unknown, and until when.
	reserved map[mad.LID]time.Time
	// Every MLID below lowestFree is taken or reserved.
	lowestFree mad.LID
	// staleMLIDs holds the MLIDs whose members have changed since the forest was last told.
	staleMLIDs map[mad.LID]bool
	// rejoining counts, for each restored group, the periods of grace that are running.
	rejoining map[mad.GID]int
	// created and joined count what each requester has taken.
	created, joined tally
	shares          shares
	lastMGID        uint32
	refusalLog      *rate.Sometimes
}

func newGroupTable(shared *shared, hosts *hostTable, journal *journal, subscriptions *subscriptionTable, timers *timers) *groupTable {
	return &groupTable{
		shared: shared, hosts: hosts, journal: journal, subscriptions: subscriptions, timers: timers,
		byMGID: map[mad.GID]*group{}, byMLID: map[mad.LID][]*group{}, families: map[family]mad.LID{},
		reserved: map[mad.LID]time.Time{}, lowestFree: mad.MinMulticastLID, staleMLIDs: map[mad.LID]bool{}, rejoining: map[mad.GID]int{},
		created: tally{}, joined: tally{}, refusalLog: &rate.Sometimes{Interval: time.Second},
		shares: shares{held: map[mad.PKey]int{}, short: map[mad.PKey]bool{}, displaced: guidSet{}},
	}
}

type tally map[mad.GUID]int

func (t tally) add(guid mad.GUID, n int) {
	t[guid] += n
	if t[guid] == 0 {
		delete(t, guid)
	}
}

// familyOf returns the family of an IPv6 solicited-node group, if those share MLIDs.
func (t *groupTable) familyOf(mgid mad.GID) (family, bool) {
	solicited := mgid.Signature() == mad.SignatureIPv6 && [7]byte(mgid[6:]) == [7]byte{5: 0x01, 6: 0xff}
	return family(mgid[:]), solicited && t.config.ShareSolicitedNodeMLIDs
}

// chooseMLID returns an MLID for a new group, or 0. It takes a reserved one only if there is no other.
func (t *groupTable) chooseMLID(mgid mad.GID) mad.LID {
	if f, ok := t.familyOf(mgid); ok && t.families[f] != 0 {
		return t.families[f]
	}
	top := mad.MaxMulticastLID
	if v := t.view.Load(); v != nil {
		top = v.topMLID
	}
	for t.byMLID[t.lowestFree] != nil || !t.reserved[t.lowestFree].IsZero() {
		t.lowestFree++
	}
	if t.lowestFree <= top {
		return t.lowestFree
	}
	for mlid := top; len(t.reserved) > 0 && mlid >= mad.MinMulticastLID; mlid-- {
		if t.byMLID[mlid] == nil {
			return mlid
		}
	}
	return 0
}

// storedWith returns the list of the groups that are stored in one part with mgid.
func (t *groupTable) storedWith(mgid mad.GID) *[]*group { return &t.byPart[groupPart(mgid)-hostParts] }

func (t *groupTable) add(record mad.MCMemberRecord, creator mad.GUID) *group {
	g := &group{record: record, members: map[mad.GUID]member{}, creator: creator}
	t.byMGID[record.MGID] = g
	part := t.storedWith(record.MGID)
	*part = append(*part, g)
	t.created.add(creator, 1)
	t.takeMLID(g, record.MLID)
	return g
}

func (t *groupTable) takeMLID(g *group, mlid mad.LID) {
	g.record.MLID = mlid
	if t.byMLID[mlid] == nil {
		t.shares.count(g.record.PKey, 1)
	}
	t.byMLID[mlid] = append(t.byMLID[mlid], g)
	if f, ok := t.familyOf(g.record.MGID); ok && t.families[f] == 0 {
		t.families[f] = mlid
	}
	delete(t.reserved, mlid)
	t.journal.touch(groupPart(g.record.MGID))
	t.markStale(mlid)
}

func (t *groupTable) giveUpMLID(g *group) {
	mlid := g.record.MLID
	t.byMLID[mlid] = slices.DeleteFunc(t.byMLID[mlid], func(other *group) bool { return other == g })
	if len(t.byMLID[mlid]) == 0 {
		delete(t.byMLID, mlid)
		t.shares.count(g.record.PKey, -1)
		t.lowestFree = min(t.lowestFree, mlid)
		if f, ok := t.familyOf(g.record.MGID); ok && t.families[f] == mlid {
			delete(t.families, f)
		}
	}
	t.journal.touch(groupPart(g.record.MGID))
	t.markStale(mlid)
}

func (t *groupTable) markStale(mlid mad.LID) {
	t.staleMLIDs[mlid] = true
	t.changed.Raise()
}

func (t *groupTable) remove(g *group) {
	for guid := range g.members {
		t.storeMember(g, guid, member{})
	}
	delete(t.byMGID, g.record.MGID)
	part := t.storedWith(g.record.MGID)
	*part = slices.DeleteFunc(*part, func(other *group) bool { return other == g })
	if len(*part) == 0 {
		*part = nil
	}
	t.created.add(g.creator, -1)
	t.giveUpMLID(g)
}

func (t *groupTable) setCreator(g *group, creator mad.GUID) {
	t.created.add(g.creator, -1)
	t.created.add(creator, 1)
	g.creator = creator
	t.journal.touch(groupPart(g.record.MGID))
}

// setMember changes a membership, and with the first or last full member tells of the group's start or end.
func (t *groupTable) setMember(g *group, guid mad.GUID, m member) {
	before := g.full
	t.storeMember(g, guid, m)
	switch {
	case before == 0 && g.full > 0:
		t.subscriptions.reportGroup(mad.TrapGroupCreated, g)
	case before > 0 && g.full == 0:
		t.subscriptions.reportGroup(mad.TrapGroupDeleted, g)
		if g.creator != 0 {
			t.remove(g)
		}
	}
}

func (t *groupTable) storeMember(g *group, guid mad.GUID, m member) {
	old, id := g.members[guid], membershipID{g, guid}
	if m.state == 0 {
		m = member{}
	}
	if m == old {
		return
	}
	if old.state != 0 {
		delete(g.members, guid)
		t.countMember(g, old, -1)
		t.hosts.edit(old.port, func(h *host) {
			delete(h.memberships, id)
			t.journal.placeMembership(h, id)
		})
	}
	if m.state != 0 {
		g.members[guid] = m
		t.countMember(g, m, 1)
		t.hosts.edit(m.port, func(h *host) {
			if h.memberships == nil {
				h.memberships = map[membershipID]struct{}{}
			}
			h.memberships[id] = struct{}{}
			t.journal.placeMembership(h, id)
		})
	}
	if old.port != m.port || old.state.Receives() != m.state.Receives() {
		t.markStale(g.record.MLID)
	}
}

func (t *groupTable) countMember(g *group, m member, n int) {
	t.joined.add(m.requester, n)
	if m.state.IsFull() {
		g.full += n
	}
}

// isMember reports whether a port is in a group, by its own GUID or an alias.
func (t *groupTable) isMember(g *group, port mad.GUID) bool {
	h := t.hosts.find(port)
	return h != nil && (g.members[port].state != 0 ||
		slices.ContainsFunc(h.aliases, func(alias mad.GUID) bool { return g.members[alias].state != 0 }))
}

func (t *groupTable) sortedMGIDs() []mad.GID {
	return slices.SortedFunc(maps.Keys(t.byMGID), compareGIDs)
}
