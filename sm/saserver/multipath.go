package saserver

import "github.com/ibkit/ibkit/mad"

// multiPathComponents pairs the components of a MultiPathRecord with those of a PathRecord.
var multiPathComponents = [...][2]mad.ComponentMask{
	{mad.MultiPathMaskRawTraffic, mad.PathMaskRawTraffic},
	{mad.MultiPathMaskReversible, mad.PathMaskReversible},
	{mad.MultiPathMaskPKey, mad.PathMaskPKey},
	{mad.MultiPathMaskQoSClass, mad.PathMaskQoSClass},
	{mad.MultiPathMaskSL, mad.PathMaskSL},
	{mad.MultiPathMaskMTUSelector, mad.PathMaskMTUSelector},
	{mad.MultiPathMaskMTU, mad.PathMaskMTU},
	{mad.MultiPathMaskRateSelector, mad.PathMaskRateSelector},
	{mad.MultiPathMaskRate, mad.PathMaskRate},
	{mad.MultiPathMaskLifetimeSelector, mad.PathMaskLifetimeSelector},
	{mad.MultiPathMaskLifetime, mad.PathMaskLifetime},
	{mad.MultiPathMaskServiceIDHigh, mad.PathMaskServiceID &^ (mad.PathMaskServiceID - 1)},
	{mad.MultiPathMaskServiceIDLow, mad.PathMaskServiceID & (mad.PathMaskServiceID - 1)},
}

func multiPathRequest(m *mad.MultiPathRecord, mask mad.ComponentMask) *pathRequest {
	w := &pathRequest{PathRecord: mad.PathRecord{
		ServiceID:  mad.ServiceID(m.ServiceIDHigh)<<56 | mad.ServiceID(m.ServiceIDLow),
		RawTraffic: m.RawTraffic, Reversible: m.Reversible, PKey: m.PKey, QoSClass: m.QoSClass, SL: m.SL,
		MTUSelector: m.MTUSelector, MTU: m.MTU, RateSelector: m.RateSelector, Rate: m.Rate,
		LifetimeSelector: m.LifetimeSelector, Lifetime: m.Lifetime,
	}}
	for _, pair := range multiPathComponents {
		if mask.Has(pair[0]) {
			w.mask |= pair[1]
		}
	}
	return w
}

func (q pathQuery) multiPaths() mad.Status {
	const gidSize, mostPaths = len(mad.GID{}), 127
	if !q.header.RMPP.Active || len(q.data) < mad.MultiPathGIDOffset {
		return mad.StatusInvalidRequest
	}
	if !q.has(mad.MultiPathMaskSGIDCount | mad.MultiPathMaskDGIDCount) {
		return mad.StatusInsufficientComponents
	}
	var request mad.MultiPathRecord
	_ = request.Decode(mad.Pad(append([]byte(nil), q.data[:mad.MultiPathGIDOffset]...)))
	w := multiPathRequest(&request, q.header.ComponentMask)
	if status := w.check(); status != mad.StatusOK {
		return status
	}
	gids, count := q.data[mad.MultiPathGIDOffset:], int(request.SGIDCount)+int(request.DGIDCount)
	if request.SGIDCount == 0 || request.DGIDCount == 0 || len(gids) < count*gidSize {
		return mad.StatusInvalidRequest
	}
	ports := make([]endpoint, count)
	for i := range ports {
		gid := mad.GID(gids[i*gidSize:])
		e := q.resolve(q.view, gid.GUID())
		if !q.view.isLocal(gid) || !q.view.sees(q.requester, e) {
			return mad.StatusInvalidGID
		}
		ports[i] = wholePort(e, q.view.gid(gid.GUID()))
	}
	sources, targets, limit := ports[:request.SGIDCount], ports[request.SGIDCount:], mostPaths
	if q.has(mad.MultiPathMaskNumPaths) {
		limit = int(request.NumPaths)
	}
	if len(sources) == 2 && len(targets) == 2 && limit == 2 {
		q.disjointPaths(w, sources, targets)
		return mad.StatusOK
	}
	for _, source := range sources {
		for i := 0; i < len(targets) && !q.done(); i++ {
			q.pathsBetween(w, source, targets[i], limit-q.count)
		}
	}
	return mad.StatusOK
}

// disjointPaths adds a path and its alternate for automatic path migration. They
// share no port, and of the two ways to pair the ports they take the shorter.
func (q pathQuery) disjointPaths(w *pathRequest, sources, targets []endpoint) {
	var cost [2]int
	for crossed := range cost {
		for i, source := range sources {
			target := targets[i^crossed]
			hops, ok := q.view.path(w, source.end, target.end, source.first, target.first, new(mad.PathRecord))
			if !ok {
				hops = 2 * maxHops
			}
			cost[crossed] += hops
		}
	}
	if cost[1] < cost[0] {
		targets = []endpoint{targets[1], targets[0]}
	}
	for i, source := range sources {
		q.addPath(w, source, targets[i], i%source.count, i%targets[i].count, 0)
	}
}
