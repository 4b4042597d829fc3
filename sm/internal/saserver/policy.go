package saserver

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
)

func (v *view) hasQoS() bool { return v.QoS != nil || v.CheckLanes }

// applyPolicy gives a route its key, its service level and its limits, and reports whether policy allows it.
func (v *view) applyPolicy(w *wish, src, dst *end, r *route) bool {
	level := v.QoS.Level(src.guid, dst.guid, &w.PathRecord, w.mask)
	if r.key = v.pathKey(w, src, dst, level); r.key == 0 {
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
func (v *view) pathKey(w *wish, src, dst *end, level *qos.Level) mad.PKey {
	ours, theirs := v.keys[src.index], v.keys[dst.index]
	if !w.mask.Has(mad.PathMaskPKey) || w.isRaw() {
		return ours.common(theirs, level)
	}
	if !ours.find(w.PKey).Matches(theirs.find(w.PKey)) || level != nil && !level.Allows(w.PKey) {
		return 0
	}
	return w.PKey
}

// policyGroups returns the groups that the partition policy defines, without MLIDs.
func (v *view) policyGroups() []mad.MCMemberRecord {
	if v.Partitions == nil {
		return nil
	}
	groups := v.Partitions.Groups()
	records := make([]mad.MCMemberRecord, len(groups))
	for i, g := range groups {
		records[i] = mad.MCMemberRecord{
			MGID: g.MGID, QKey: g.QKey, TClass: g.TrafficClass, PKey: g.PKey, SL: g.SL, FlowLabel: g.FlowLabel,
			MTUSelector: mad.Exactly, MTU: g.MTU, RateSelector: mad.Exactly, Rate: g.Rate,
			LifetimeSelector: mad.Exactly, Lifetime: v.PacketLifetime, Scope: g.MGID.Scope(),
		}
	}
	return records
}
