package saserver

import (
	"encoding/binary"

	"github.com/ibkit/ibkit/mad"
)

const (
	maskJoin   = mad.MCMemberMaskMGID | mad.MCMemberMaskPortGID | mad.MCMemberMaskJoinState
	maskCreate = maskJoin | mad.MCMemberMaskQKey | mad.MCMemberMaskTClass | mad.MCMemberMaskPKey |
		mad.MCMemberMaskFlowLabel | mad.MCMemberMaskSL
	maskGroupMTU      = mad.MCMemberMaskMTUSelector | mad.MCMemberMaskMTU
	maskGroupRate     = mad.MCMemberMaskRateSelector | mad.MCMemberMaskRate
	maskGroupLifetime = mad.MCMemberMaskLifetimeSelector | mad.MCMemberMaskLifetime
)

// groupQuery is a request that joins, leaves or lists multicast groups.
type groupQuery struct{ *query }

func (q groupQuery) changeMembership() mad.Status {
	var want mad.MCMemberRecord
	switch {
	case want.Decode(q.data) != nil:
		return mad.StatusInvalidRequest
	case !q.has(maskJoin):
		return mad.StatusInsufficientComponents
	case !q.hasValidUnits(&want):
		return mad.StatusInvalidRequest
	case !q.view.isLocal(want.PortGID):
		return mad.StatusInvalidGID
	}
	port := q.aliases.resolveLocked(q.view, want.PortGID.GUID())
	if !q.view.sees(q.requester, port) || want.JoinState == 0 {
		return mad.StatusInvalidRequest
	}
	if q.header.Method == mad.MethodDelete {
		return q.leave(&want, port)
	}
	return q.join(&want, port)
}

func (q groupQuery) hasValidUnits(want *mad.MCMemberRecord) bool {
	return (!q.has(maskGroupMTU) || want.MTU.Bytes() != 0) && (!q.has(maskGroupRate) || want.Rate.Mbps() != 0)
}

// mayChange reports whether the requester may change a port's membership: its own, or as a proxy one in its partition.
func (q groupQuery) mayChange(g *group, m member, port *end) bool {
	return q.view.holds(q.requester, g.record.PKey) && (port == q.requester || q.mayActForOthers() && (m.state == 0 || m.requester != m.port))
}

func (q groupQuery) leave(want *mad.MCMemberRecord, port *end) mad.Status {
	g, guid := q.groups.byMGID[want.MGID], want.PortGID.GUID()
	if g == nil {
		return mad.StatusInvalidRequest
	}
	m := g.members[guid]
	if want.JoinState&^m.state != 0 || !q.mayChange(g, m, port) {
		return mad.StatusInvalidRequest
	}
	m.state &^= want.JoinState
	q.groups.reduceMember(g, guid, m)
	q.addMembership(g, want, g.members[guid])
	return mad.StatusOK
}

func (q groupQuery) join(want *mad.MCMemberRecord, port *end) mad.Status {
	if q.has(mad.MCMemberMaskPKey) && !want.PKey.IsValid() {
		return q.refuseJoin(want, mad.StatusInvalidRequest, "the P_Key is not valid")
	}
	g, guid := q.groups.byMGID[want.MGID], want.PortGID.GUID()
	isNew := g == nil
	if isNew {
		record, status := q.design(want, port)
		if status != mad.StatusOK {
			return q.refuseJoin(want, status, "the group does not exist, and this request cannot create it")
		}
		g = &group{record: record}
	}
	if reason := q.refusal(want, g, port); reason != "" {
		return q.refuseJoin(want, mad.StatusInvalidRequest, reason)
	}
	m := g.members[guid]
	// A port that joins by itself takes over from a proxy, which can then no longer remove it.
	if m.state == 0 || port == q.requester && m.requester != m.port {
		if q.groups.joined[q.requester.guid] >= q.config.Limits.Memberships {
			return q.refuseJoin(want, mad.StatusNoResources, "the requester has reached its limit of memberships")
		}
		m.port, m.requester = port.guid, q.requester.guid
	}
	if isNew {
		if q.groups.created[q.requester.guid] >= q.config.Limits.groups(q.view.topMLID) {
			return q.refuseJoin(want, mad.StatusNoResources, "the requester has reached its limit of groups")
		}
		g = q.create(g.record)
		if g == nil {
			return q.refuseJoin(want, mad.StatusNoResources, "no multicast LID is free for the partition")
		}
	}
	m.state |= want.JoinState
	q.groups.setMember(g, guid, m)
	if want.JoinState&mad.JoinFull != 0 {
		q.chargeToListener(g)
	}
	q.addMembership(g, want, m)
	return mad.StatusOK
}

// chargeToListener counts a group against the requester if its creator does not listen to it. IPoIB creates
// the group of each neighbour that it looks for too early, and those would use up its limit for good.
func (q groupQuery) chargeToListener(g *group) {
	if own := q.requester.guid; g.creator != 0 && g.creator != orphan && g.creator != own &&
		g.members[g.creator].state&mad.JoinFull == 0 && q.groups.created[own] < q.config.Limits.groups(q.view.topMLID) {
		q.groups.setCreator(g, own)
	}
}

// refusal says why a port cannot join a group, or returns "".
func (q groupQuery) refusal(want *mad.MCMemberRecord, g *group, port *end) string {
	switch needs := (capacity{g.record.MTU, g.record.Rate}); {
	case !q.view.holds(port, g.record.PKey):
		return "the port is not in the group's partition"
	case !q.mayChange(g, g.members[want.PortGID.GUID()], port):
		return "the requester may not join for this port"
	case g.members != nil && !q.agrees(want, &g.record), !q.selects(want, &g.record):
		return "the group's parameters are not those of the request"
	case needs.and(port.capacity) != needs:
		return "the group's MTU or rate is above that of the port's link"
	}
	return ""
}

// refuseJoin logs the reason, which the host is not told and its owner will want to know. It logs one a second at most.
func (q groupQuery) refuseJoin(want *mad.MCMemberRecord, status mad.Status, reason string) mad.Status {
	q.groups.refusalLog.Do(func() {
		q.config.Logger.Info("refused a multicast join", "port", want.PortGID.GUID(), "mgid", want.MGID, "reason", reason)
	})
	return status
}

func (q groupQuery) addMembership(g *group, want *mad.MCMemberRecord, m member) {
	record := g.record
	record.PortGID, record.JoinState, record.ProxyJoin = want.PortGID, m.state, m.requester != m.port
	q.add(&record)
}

// agrees reports whether a group has the values that the request gives. A P_Key
// only names the partition: ibacm gives a limited one, also when it creates its group.
func (q groupQuery) agrees(want, group *mad.MCMemberRecord) bool {
	return (!q.has(mad.MCMemberMaskQKey) || want.QKey == group.QKey) &&
		(!q.has(mad.MCMemberMaskPKey) || want.PKey.Base() == group.PKey.Base()) &&
		(!q.has(mad.MCMemberMaskTClass) || want.TClass == group.TClass) &&
		(!q.has(mad.MCMemberMaskSL) || want.SL == group.SL) &&
		(!q.has(mad.MCMemberMaskFlowLabel) || want.FlowLabel == group.FlowLabel) &&
		(!q.has(mad.MCMemberMaskHopLimit) || want.HopLimit == group.HopLimit)
}

// selects reports whether a group's MTU and rate meet the request's selectors.
func (q groupQuery) selects(want, group *mad.MCMemberRecord) bool {
	return (!q.has(maskGroupMTU) || want.MTUSelector.Accepts(int(group.MTU), int(want.MTU))) &&
		(!q.has(maskGroupRate) || want.RateSelector.Accepts(group.Rate.Mbps(), want.Rate.Mbps()))
}

// design works out the group that a join would create, apart from its MLID and an MGID that is left to us.
func (q groupQuery) design(want *mad.MCMemberRecord, port *end) (mad.MCMemberRecord, mad.Status) {
	record := mad.MCMemberRecord{
		MGID: want.MGID, QKey: want.QKey, TClass: want.TClass, PKey: want.PKey, SL: want.SL,
		FlowLabel: want.FlowLabel, HopLimit: want.HopLimit, Scope: want.MGID.Scope(),
		MTUSelector: mad.Exactly, MTU: port.mtu, RateSelector: mad.Exactly, Rate: port.rate,
		LifetimeSelector: mad.Exactly, Lifetime: q.view.PacketLifetime,
	}
	switch {
	case !want.JoinState.IsFull():
		return record, mad.StatusInvalidRequest
	case !q.has(maskCreate):
		return record, mad.StatusInsufficientComponents
	case want.MGID == mad.GID{}:
		record.Scope = mad.ScopeLink
		if q.has(mad.MCMemberMaskScope) {
			record.Scope = want.Scope
		}
	case !q.mayName(want):
		return record, mad.StatusInvalidRequest
	}
	ok := true
	if q.has(maskGroupMTU) {
		record.MTU, ok = selectCode(want.MTUSelector, record.MTU, want.MTU)
	}
	if ok && q.has(maskGroupRate) {
		record.Rate, ok = selectRate(want.RateSelector, record.Rate, want.Rate)
	}
	if ok && q.has(maskGroupLifetime) {
		// Unlike an MTU or a rate, a lifetime can be raised.
		if want.LifetimeSelector == mad.Exactly || want.LifetimeSelector == mad.GreaterThan {
			record.Lifetime = max(record.Lifetime, min(want.Lifetime+1, 63))
		}
		record.Lifetime, ok = selectCode(want.LifetimeSelector, record.Lifetime, want.Lifetime)
	}
	if !ok {
		return record, mad.StatusInvalidRequest
	}
	return record, mad.StatusOK
}

// mayName reports whether a requester may create a group with the MGID that it gives.
func (q groupQuery) mayName(want *mad.MCMemberRecord) bool {
	const reservedFlags = 0xe0
	mgid := want.MGID
	partition, isIPoIB := mgid.IPoIBPartition()
	if !isIPoIB {
		ours := mgid.Signature() == mad.SignatureSA && mgid.Scope() == mad.ScopeLink
		return mgid.IsMulticast() && mgid[1]&reservedFlags == 0 && !ours
	}
	// Otherwise one tenant could take the names of another's groups.
	if partition.Base() != want.PKey.Base() {
		return false
	}
	broadcast := broadcastOf(mgid)
	if g := q.groups.byMGID[broadcast]; g != nil {
		return q.agrees(want, &g.record)
	}
	return mgid == broadcast
}

// create adds the requester's group, or returns nil if no MLID is free.
func (q groupQuery) create(record mad.MCMemberRecord) *group {
	for unnamed := record.MGID == (mad.GID{}); unnamed; unnamed = q.groups.byMGID[record.MGID] != nil {
		const transient = 0x10
		q.groups.lastMGID++
		record.MGID = mad.GID{0xff, transient | byte(record.Scope)}
		binary.BigEndian.PutUint16(record.MGID[2:], mad.SignatureSA)
		binary.BigEndian.PutUint64(record.MGID[4:], uint64(q.view.Prefix))
		binary.BigEndian.PutUint32(record.MGID[12:], q.groups.lastMGID)
	}
	record.MLID = q.groups.grantMLID(q.view, &record)
	if record.MLID == 0 {
		return nil
	}
	return q.groups.add(record, q.requester.guid)
}
