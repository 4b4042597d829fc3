package saserver

import (
	"math"

	"github.com/ibkit/ibkit/mad"
)

// endpoint is one end of the paths that a request asks for.
type endpoint struct {
	*end
	gid mad.GID
	// first and count give the LIDs to use.
	first mad.LID
	count int
}

func wholePort(e *end, gid mad.GID) endpoint { return endpoint{e, gid, e.lid, e.lmc.Count()} }

// pathQuery is a request for paths.
type pathQuery struct{ *query }

func (q pathQuery) paths() mad.Status {
	w := pathRequest{mask: q.header.ComponentMask}
	if w.Decode(q.data) != nil {
		return mad.StatusInvalidRequest
	}
	if status := w.check(); status != mad.StatusOK {
		return status
	}
	limit := math.MaxInt
	if !q.wantsTable() {
		limit = 1
	} else if q.has(mad.PathMaskNumPaths) {
		limit = int(w.NumPaths)
	}
	if q.has(mad.PathMaskDGID) && w.DGID.IsMulticast() {
		if limit > 0 {
			q.pathToGroup(&w)
		}
		return mad.StatusOK
	}
	var one, other [1]endpoint
	sources, sourceOK := q.endpoints(one[:0], w.SGID, q.has(mad.PathMaskSGID), w.SLID, q.has(mad.PathMaskSLID))
	targets, targetOK := q.endpoints(other[:0], w.DGID, q.has(mad.PathMaskDGID), w.DLID, q.has(mad.PathMaskDLID))
	if !sourceOK || !targetOK {
		return mad.StatusInvalidRequest
	}
	// Refuse at once what would be refused after a long search.
	if q.wantsTable() && !q.cut && int64(len(sources))*int64(len(targets)) > int64(q.steps) {
		q.spend(q.steps + 1)
	}
	for _, target := range targets {
		for _, source := range sources {
			if q.done() || q.count > 0 && !q.wantsTable() {
				return mad.StatusOK
			}
			q.pathsBetween(&w, source, target, limit)
		}
	}
	return mad.StatusOK
}

// endpoints appends the ports that the requester sees and that have the given
// addresses. It reports false if the GID and the LID are of different ports.
func (q pathQuery) endpoints(found []endpoint, gid mad.GID, hasGID bool, lid mad.LID, hasLID bool) (_ []endpoint, ok bool) {
	v := q.view
	if !hasGID && !hasLID {
		q.spend(len(v.all))
		if !q.done() {
			for i := range v.all {
				if e := &v.all[i]; v.sees(q.requester, e) {
					found = q.appendWithAliases(found, wholePort(e, v.gid(e.guid)))
				}
			}
		}
		return found, true
	}
	var byGID, byLID *end
	if hasGID {
		byGID = q.resolve(v, gid.GUID())
		if !v.isLocal(gid) || !v.sees(q.requester, byGID) {
			return found, true
		}
		if !hasLID {
			return append(found, wholePort(byGID, gid)), true
		}
	}
	byLID = v.atOrSharing(lid, byGID)
	if !hasGID && lid == q.requester.lid {
		byLID = q.requester
	}
	if !v.sees(q.requester, byLID) {
		return found, true
	}
	if hasGID {
		return append(found, endpoint{byLID, gid, lid, 1}), byGID == byLID
	}
	return q.appendWithAliases(found, endpoint{byLID, v.gid(byLID.guid), lid, 1}), true
}

func (q pathQuery) appendWithAliases(found []endpoint, port endpoint) []endpoint {
	found = append(found, port)
	if !q.aliases.exist.Load() || !q.wantsTable() {
		return found
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	if h := q.hosts.find(port.guid); h != nil {
		for _, alias := range h.aliases {
			port.gid = q.view.gid(alias)
			if alias != 0 {
				found = append(found, port)
			}
		}
	}
	return found
}

// pathsBetween adds up to limit paths. Those that share no LID with each other come first.
func (q pathQuery) pathsBetween(w *pathRequest, src, dst endpoint, limit int) {
	// A path that shares a LID with another is given this lower preference.
	const overlapping = 2
	before := q.count
	for i := 0; i < min(src.count, dst.count) && q.count-before < limit; i++ {
		q.addPath(w, src, dst, i, i, 0)
	}
	for i := 0; i < src.count && !q.done(); i++ {
		for j := 0; j < dst.count && q.count-before < limit; j++ {
			if i != j {
				q.addPath(w, src, dst, i, j, overlapping)
			}
		}
	}
}

// addPath adds the path between two of the endpoints' LIDs, if there is one.
func (q pathQuery) addPath(w *pathRequest, src, dst endpoint, i, j int, preference uint8) {
	q.spend(1)
	if q.done() {
		return
	}
	var record mad.PathRecord
	if _, ok := q.view.path(w, src.end, dst.end, src.first+mad.LID(i), dst.first+mad.LID(j), &record); ok {
		record.SGID, record.DGID, record.Preference = src.gid, dst.gid, preference
		q.addPathRecord(&record)
	}
}

func (q pathQuery) addPathRecord(record *mad.PathRecord) {
	offset := len(q.out)
	q.out = record.Append(q.out)
	q.added(offset)
}

// pathToGroup adds the path to a multicast group. A source, if one is given, must be a member.
func (q pathQuery) pathToGroup(w *pathRequest) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	g := q.groups.byMGID[w.DGID]
	if g == nil || !q.view.holds(q.requester, g.record.PKey) {
		return
	}
	group := &g.record
	byGID := q.aliases.resolveLocked(q.view, w.SGID.GUID())
	for _, source := range [...]struct {
		component mad.ComponentMask
		port      *end
	}{{mad.PathMaskSGID, byGID}, {mad.PathMaskSLID, q.view.atOrSharing(w.SLID, byGID)}} {
		if q.has(source.component) && (!q.view.sees(q.requester, source.port) || !q.groups.isMember(g, source.port.guid)) {
			return
		}
	}
	if q.has(mad.PathMaskDLID) && w.DLID != group.MLID || q.has(mad.PathMaskPKey) && w.PKey.Base() != group.PKey.Base() ||
		q.has(mad.PathMaskSL) && w.SL != group.SL || q.has(mad.PathMaskFlowLabel) && w.FlowLabel != group.FlowLabel ||
		q.has(mad.PathMaskHopLimit) && w.HopLimit != group.HopLimit || q.has(mad.PathMaskTClass) && w.TClass != group.TClass {
		return
	}
	record := mad.PathRecord{
		ServiceID: w.ServiceID, DGID: group.MGID, SGID: w.SGID, DLID: group.MLID, SLID: w.SLID, NumPaths: 1,
		FlowLabel: group.FlowLabel, HopLimit: group.HopLimit, TClass: group.TClass, PKey: group.PKey, SL: group.SL,
		MTUSelector: mad.Exactly, MTU: group.MTU, RateSelector: mad.Exactly, Rate: group.Rate,
		LifetimeSelector: mad.Exactly, Lifetime: group.Lifetime,
	}
	if group.MGID.Scope() != mad.ScopeLink {
		record.HopLimit = math.MaxUint8
	}
	q.addPathRecord(&record)
}
