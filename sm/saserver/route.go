package saserver

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
)

// maxHops ends a walk through tables that loop.
const maxHops = 64

// walk is a packet on its way through the forwarding tables.
type walk struct {
	hop
	dlid mad.LID
	hops int
}

func startWalk(src, dst *end, dlid mad.LID) walk {
	if src.home == dst.home {
		return walk{hop: hop{src.capacity, ^place(dst.home)}}
	}
	return walk{hop: src.hop, dlid: dlid}
}

// step passes the next switch, if there is one.
func (w *walk) step(v *view) {
	if w.next < 0 {
		return
	}
	row, exits := v.rows[w.next], v.hops[w.next]
	w.hops++
	if w.hops > maxHops || int(w.dlid) >= len(row) || int(row[w.dlid]) >= len(exits) {
		w.next = nowhere
		return
	}
	exit := exits[row[w.dlid]]
	w.hop = hop{w.and(exit.capacity), exit.next}
}

// carries reports whether no port drops a service level, on a path that is known to arrive.
func (v *view) carries(src, dst *end, dlid mad.LID, sl mad.SL) bool {
	const dropped = 15
	if !v.CheckLanes || v.SLToVL == nil || src.home == dst.home {
		return true
	}
	in := src.port
	if !in.Node.IsSwitch() {
		if v.SLToVL(in, 0).VLs[sl] == dropped {
			return false
		}
		in = in.Peer
	}
	for in.EndPort() != dst.port {
		out := &in.Node.Ports[v.rows[v.places[in.Node.Index()]][dlid]]
		if v.SLToVL(out, in.Number).VLs[sl] == dropped {
			return false
		}
		in = out.Peer
	}
	return true
}

// pathRequest is what a request asks of a path.
type pathRequest struct {
	mad.PathRecord
	mask mad.ComponentMask
}

// route is a path in one direction.
type route struct {
	capacity
	lifetime mad.Lifetime
	key      mad.PKey
	sl       mad.SL
}

// route turns a finished walk into the path that the policy allows and the request accepts.
// It carries no more than within.
func (v *view) route(w *pathRequest, src, dst *end, walked walk, within capacity) (r route, ok bool) {
	if walked.next != ^place(dst.home) {
		return r, false
	}
	r.capacity, r.lifetime = walked.and(within), v.PacketLifetime
	if !v.applyPolicy(w, src, dst, &r) || !v.carries(src, dst, walked.dlid, r.sl) {
		return r, false
	}
	if src == dst {
		r.lifetime = 0
	}
	return r, w.selectFrom(&r)
}

// selectFrom lowers a route's MTU, rate and lifetime to meet the selectors, and reports whether that can be done.
func (w *pathRequest) selectFrom(r *route) bool {
	ok := true
	if w.mask.Has(mad.PathMaskMTUSelector | mad.PathMaskMTU) {
		r.mtu, ok = selectCode(w.MTUSelector, r.mtu, w.MTU)
	}
	if ok && w.mask.Has(mad.PathMaskLifetimeSelector|mad.PathMaskLifetime) {
		r.lifetime, ok = selectCode(w.LifetimeSelector, r.lifetime, w.Lifetime)
	}
	if ok && w.mask.Has(mad.PathMaskRateSelector|mad.PathMaskRate) {
		r.rate, ok = selectRate(w.RateSelector, r.rate, w.Rate)
	}
	return ok
}

// selectCode returns the largest code up to most that meets a bound.
func selectCode[T ~uint8](selector mad.Selector, most, bound T) (T, bool) {
	switch {
	case selector == mad.LessThan && most >= bound:
		return bound - 1, bound > 1
	case selector == mad.Exactly:
		return bound, most >= bound
	}
	return most, selector.Accepts(int(most), int(bound))
}

// selectRate is selectCode for rates, whose codes are in no order.
func selectRate(selector mad.Selector, most, bound mad.Rate) (mad.Rate, bool) {
	switch {
	case selector == mad.LessThan && most.Mbps() >= bound.Mbps():
		most = mad.RateAtMost(bound.Mbps() - 1)
		return most, most != 0
	case selector == mad.Exactly:
		return bound, most.Mbps() >= bound.Mbps()
	}
	return most, selector.Accepts(most.Mbps(), bound.Mbps())
}

// knownRate lowers a rate to one whose code is not newer than the port.
func knownRate(rate mad.Rate, e *end) mad.Rate {
	for rate >= mad.Rate28 && rate != e.rate {
		var need mad.Capabilities2
		switch rate {
		case mad.Rate28:
			need = mad.Cap2Width2x
		case mad.Rate50:
			need = mad.Cap2Width2x | mad.Cap2HDR
		case mad.Rate400, mad.Rate600:
			need = mad.Cap2HDR | mad.Cap2NDR
		default:
			need = mad.Cap2NDR
		}
		if info := &e.port.Info; info.CapabilityMask.Has(mad.CapCapabilityMask2) && info.CapabilityMask2&need != 0 {
			break
		}
		rate = mad.RateAtMost(rate.Mbps() - 1)
	}
	return rate
}

// path fills in the record of the path between two LIDs, apart from its GIDs. A
// reversible path carries only what both directions do.
func (v *view) path(w *pathRequest, src, dst *end, slid, dlid mad.LID, record *mad.PathRecord) (hops int, ok bool) {
	// Nearly every step misses the cache, so the two directions wait for memory together.
	out, home := startWalk(src, dst, dlid), startWalk(dst, src, slid)
	for out.next >= 0 || home.next >= 0 {
		out.step(v)
		home.step(v)
	}
	there, ok := v.route(w, src, dst, out, src.capacity)
	if !ok {
		return 0, false
	}
	back, reversible := v.route(w, dst, src, home, there.capacity)
	switch {
	case reversible:
		there.capacity = back.capacity
		there.rate = knownRate(there.rate, dst)
	case w.Reversible && w.mask.Has(mad.PathMaskReversible):
		return 0, false
	}
	*record = mad.PathRecord{
		SLID: slid, DLID: dlid, Reversible: reversible, PKey: there.key, SL: there.sl,
		MTUSelector: mad.Exactly, MTU: there.mtu, RateSelector: mad.Exactly, Rate: knownRate(there.rate, src),
		LifetimeSelector: mad.Exactly, Lifetime: there.lifetime,
	}
	if src.isVirtual() || dst.isVirtual() {
		record.HopLimit = virtualHopLimit
	}
	if w.isRaw() {
		record.RawTraffic, record.PKey = true, 0
	}
	return out.hops, true
}

func (w *pathRequest) isRaw() bool { return w.RawTraffic && w.mask.Has(mad.PathMaskRawTraffic) }

// check returns the status of a request that makes no sense.
func (w *pathRequest) check() mad.Status {
	switch id := w.mask & mad.PathMaskServiceID; {
	case w.mask.Has(mad.PathMaskRateSelector|mad.PathMaskRate) && w.Rate.Mbps() == 0,
		w.mask.Has(mad.PathMaskMTUSelector|mad.PathMaskMTU) && w.MTU.Bytes() == 0:
		return mad.StatusInvalidRequest
	case id != 0 && id != mad.PathMaskServiceID:
		return mad.StatusInsufficientComponents
	}
	return mad.StatusOK
}

func (v *view) hasQoS() bool { return v.QoS != nil || v.CheckLanes }

// applyPolicy gives a route its key, its service level and its limits, and reports whether policy allows it.
func (v *view) applyPolicy(w *pathRequest, src, dst *end, r *route) bool {
	level := v.QoS.Level(src.guid, dst.guid, &w.PathRecord, w.mask)
	r.key = v.pathKey(w, src, dst, level)
	if r.key == 0 {
		return false
	}
	switch {
	case level != nil:
		r.sl, r.capacity = level.SL, r.and(capacity{cmp.Or(level.MTU, r.mtu), cmp.Or(level.Rate, r.rate)})
		if level.PacketLifetime != nil {
			r.lifetime = *level.PacketLifetime
		}
		return !w.mask.Has(mad.PathMaskSL) || w.SL == r.sl
	case w.mask.Has(mad.PathMaskSL):
		r.sl = w.SL
	case v.Partitions != nil:
		if part := v.Partitions.Partition(r.key); part != nil {
			r.sl = part.SL
		}
	}
	return true
}

// pathKey returns the key with which src talks to dst, or 0. The level may be nil.
func (v *view) pathKey(w *pathRequest, src, dst *end, level *qos.Level) mad.PKey {
	ours, theirs := v.keys[src.index], v.keys[dst.index]
	if !w.mask.Has(mad.PathMaskPKey) || w.isRaw() {
		return ours.common(theirs, level)
	}
	if !ours.find(w.PKey).Matches(theirs.find(w.PKey)) || level != nil && !level.Allows(w.PKey) {
		return 0
	}
	return w.PKey
}
