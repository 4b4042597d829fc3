package policy

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// memberID is whom an entry is about: a port, or the ports of a keyword.
type memberID struct {
	guid  mad.GUID
	ports partition.Keyword
}

func idOf(member partition.Member) memberID { return memberID{member.GUID, member.Ports} }

func (id memberID) compare(other memberID) int {
	return cmp.Or(cmp.Compare(id.ports, other.ports), cmp.Compare(id.guid, other.guid))
}

func (id memberID) member(access level) partition.Member {
	return partition.Member{GUID: id.guid, Ports: id.ports, Membership: partition.Membership(access - 1)}
}

// level orders what a partition can give a port. Above none it follows [partition.Membership].
type level uint8

const (
	none level = iota
	limited
	full
)

func levelOf(member partition.Member) level { return level(member.Membership) + 1 }

// role is all that a keyword can tell about a port.
type role struct {
	kind partition.Keyword
	self bool
}

var (
	kinds = []partition.Keyword{partition.AllCAs, partition.AllSwitches, partition.AllRouters}
	roles = []role{{kinds[0], false}, {kinds[1], false}, {kinds[2], false}, {kinds[0], true}, {kinds[1], true}, {kinds[2], true}}
)

func kindOf(node mad.NodeType) partition.Keyword {
	switch node {
	case mad.NodeSwitch:
		return partition.AllSwitches
	case mad.NodeRouter:
		return partition.AllRouters
	}
	return partition.AllCAs
}

// roster answers what the members of one partition give a port, with no fabric at hand.
type roster struct {
	members []partition.Member
	// byGUID and byKeyword hold one more than the index of the last entry for each.
	byGUID    map[mad.GUID]int
	byKeyword [partition.Self + 1]int
	isDefault bool
}

// newRoster takes nil for a partition that is not defined.
func newRoster(key mad.PKey, part *partition.Partition) *roster {
	r := &roster{isDefault: key == mad.DefaultPKey}
	if part == nil {
		return r
	}
	r.members, r.byGUID = part.Members, make(map[mad.GUID]int, len(part.Members))
	for i, member := range part.Members {
		if member.Ports == 0 {
			r.byGUID[member.GUID] = i + 1
		} else {
			r.byKeyword[member.Ports] = i + 1
		}
	}
	return r
}

func (r *roster) place(id memberID) int {
	if id.ports == 0 {
		return r.byGUID[id.guid]
	}
	return r.byKeyword[id.ports]
}

// entry returns the last entry that names id.
func (r *roster) entry(id memberID) (partition.Member, bool) {
	if at := r.place(id); at > 0 {
		return r.members[at-1], true
	}
	return partition.Member{}, false
}

// distinct returns the members without those that a later entry for the same port or keyword repeats.
func (r *roster) distinct() []partition.Member {
	members := make([]partition.Member, 0, len(r.members))
	for i, member := range r.members {
		if r.place(idOf(member)) == i+1 {
			members = append(members, member)
		}
	}
	return members
}

// grant is what a partition gives one port.
type grant struct {
	level  level
	index0 bool
}

// grant takes the GUID 0 for a port that no entry names.
func (r *roster) grant(guid mad.GUID, port role) (g grant) {
	at := max(r.byGUID[guid], r.byKeyword[partition.All], r.byKeyword[port.kind])
	if port.self {
		at = max(at, r.byKeyword[partition.Self])
	}
	if at > 0 {
		g = grant{levelOf(r.members[at-1]), r.members[at-1].Index0}
	}
	switch {
	case r.isDefault && port.self:
		g.level = max(g.level, full)
	case r.isDefault:
		g.level = max(g.level, limited)
	}
	return g
}

func (r *roster) tellsRolesApart() bool {
	return r.isDefault || r.byKeyword != [partition.Self + 1]int{}
}

// shift compares what two rosters give a port, whatever its role. Moving a key to or from index 0 counts as a gain.
func shift(before, after *roster, guid mad.GUID) (gains, loses bool) {
	distinct := roles
	if !before.tellsRolesApart() && !after.tellsRolesApart() {
		distinct = roles[:1]
	}
	for _, port := range distinct {
		was, now := before.grant(guid, port), after.grant(guid, port)
		gains = gains || now.level > was.level || now.level != none && now.index0 != was.index0
		loses = loses || now.level < was.level
	}
	return gains, loses
}

// namedPorts returns the GUIDs that either roster names, in order, after a 0 for all other ports.
func namedPorts(a, b *roster) []mad.GUID {
	guids := make([]mad.GUID, 1, 1+len(a.byGUID))
	for guid := range a.byGUID {
		guids = append(guids, guid)
	}
	for guid := range b.byGUID {
		if a.byGUID[guid] == 0 {
			guids = append(guids, guid)
		}
	}
	slices.Sort(guids)
	return guids
}

func sameAccess(a, b *roster) bool {
	return !slices.ContainsFunc(namedPorts(a, b), func(guid mad.GUID) bool {
		gains, loses := shift(a, b, guid)
		return gains || loses
	})
}

// intersect returns later's settings, with members that give each port the lesser of what the two partitions do.
func intersect(earlier, later *partition.Partition) *partition.Partition {
	if slices.Equal(earlier.Members, later.Members) {
		return later
	}
	a, b := newRoster(later.Key, earlier), newRoster(later.Key, later)
	result := withoutMembers(later)
	add := func(id memberID, port role) {
		x, y := a.grant(id.guid, port), b.grant(id.guid, port)
		if least := min(x.level, y.level); least != none {
			member := id.member(least)
			member.Index0 = x.index0 && y.index0
			result.Members = append(result.Members, member)
		}
	}
	for _, kind := range kinds {
		add(memberID{ports: kind}, role{kind: kind})
	}
	if a.byKeyword[partition.Self]+b.byKeyword[partition.Self] > 0 {
		add(memberID{ports: partition.Self}, role{partition.AllCAs, true})
	}
	// A port that a file names is nearly always a host's.
	for _, guid := range namedPorts(a, b)[1:] {
		add(memberID{guid: guid}, role{kind: partition.AllCAs})
	}
	return result
}

func withoutMembers(part *partition.Partition) *partition.Partition {
	settings := *part
	settings.Key, settings.Members, settings.Groups = part.Key.Base(), nil, slices.Clone(part.Groups)
	return &settings
}

func sameSettings(a, b *partition.Partition) bool {
	return a.Name == b.Name && a.SL == b.SL && a.IPoIB == b.IPoIB && a.Exclusive == b.Exclusive && a.MTU == b.MTU && a.Rate == b.Rate && slices.Equal(a.Groups, b.Groups)
}

// samePartition takes nil for a partition that is not defined.
func samePartition(a, b *partition.Partition) bool {
	return a == b || a != nil && b != nil && sameSettings(a, b) && slices.Equal(a.Members, b.Members)
}
