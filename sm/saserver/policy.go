package saserver

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// groupPolicy keeps the groups that the partition policy defines in place.
type groupPolicy struct {
	log     *slog.Logger
	groups  *groupTable
	journal *journal
	sizes   groupSizes
	// defined holds the policy's groups if all of them are in place, and is nil otherwise.
	defined []mad.MCMemberRecord
}

// records returns the groups that the partition policy defines, without MLIDs.
// An MTU or a rate that the policy does not set stays as hosts know it.
func (p *groupPolicy) records(v *view) []mad.MCMemberRecord {
	if v.Partitions == nil {
		return nil
	}
	groups := v.Partitions.Groups()
	records := make([]mad.MCMemberRecord, len(groups))
	for i := range groups {
		g := &groups[i]
		size := p.sizes.choose(g, p.log)
		records[i] = mad.MCMemberRecord{
			MGID: g.MGID, QKey: g.QKey, TClass: g.TClass, PKey: g.PKey, SL: g.SL, FlowLabel: g.FlowLabel,
			MTUSelector: mad.Exactly, MTU: size.mtu, RateSelector: mad.Exactly, Rate: size.rate,
			LifetimeSelector: mad.Exactly, Lifetime: v.PacketLifetime, Scope: g.MGID.Scope(),
		}
	}
	return records
}

// groupSizes remembers the MTU and the rate with which hosts know each of the policy's groups. Server.mu guards it.
type groupSizes struct {
	known map[mad.GID]groupSize
	notes []string
}

type groupSize struct {
	capacity
	// asked is set if the previous master has told of the group, and chosen once this server has defined it.
	asked, chosen bool
}

func newGroupSizes(running []mad.MCMemberRecord) groupSizes {
	sizes := groupSizes{known: map[mad.GID]groupSize{}}
	for _, record := range running {
		if record.MTU.Bytes() != 0 && record.Rate.Mbps() != 0 {
			sizes.known[record.MGID] = groupSize{capacity: capacity{record.MTU, record.Rate}, asked: true}
		}
	}
	return sizes
}

// restore takes in a stored group. What the previous master has said counts for more, since the Store may be old.
func (z *groupSizes) restore(record *mad.MCMemberRecord) {
	stored := capacity{record.MTU, record.Rate}
	if known := z.known[record.MGID]; !known.asked && known.capacity != stored {
		z.known[record.MGID] = groupSize{capacity: stored}
	}
}

// choose returns the MTU and the rate for a group. It announces a change, and an unusual value that it keeps.
func (z *groupSizes) choose(g *partition.PlannedGroup, log *slog.Logger) capacity {
	was, running := z.known[g.MGID]
	kept, planned := was.capacity, capacity{g.MTU, g.Rate}
	// IPoIB joins its other groups with the values of the broadcast group, which the plan lists first.
	if link, ok := z.known[broadcastOf(g.MGID)]; ok && link.chosen && g.MGID != broadcastOf(g.MGID) {
		kept = link.capacity
	}
	size := planned
	if g.DefaultMTU {
		size.mtu = cmp.Or(kept.mtu, g.MTU)
	}
	if g.DefaultRate {
		size.rate = cmp.Or(kept.rate, g.Rate)
	}
	z.known[g.MGID] = groupSize{capacity: size, asked: was.asked, chosen: true}
	switch {
	case running && size != was.capacity:
		z.note(log, "group %v of partition %v changes from %v bytes at %v to %v bytes at %v under running hosts",
			g.MGID, g.PKey.Base(), was.mtu, was.rate, size.mtu, size.rate)
	case running && !was.chosen && size != planned:
		z.note(log, "keeping the running fabric's %v bytes at %v for group %v of partition %v", size.mtu, size.rate, g.MGID, g.PKey.Base())
	}
	return size
}

func (z *groupSizes) note(log *slog.Logger, format string, args ...any) {
	const mostKept = 100
	note := fmt.Sprintf(format, args...)
	log.Warn(note)
	if len(z.notes) < mostKept {
		z.notes = append(z.notes, note)
	}
}

// orphan is the creator of a group that policy no longer defines, and that lives on for its members.
const orphan = ^mad.GUID(0)

// defineGroups puts the policy's groups in place. It returns the members of those that it had to change.
func (p *groupPolicy) defineGroups(records []mad.MCMemberRecord) (changed guidSet) {
	if p.defined != nil && slices.Equal(records, p.defined) {
		return nil
	}
	p.defined, changed = append([]mad.MCMemberRecord{}, records...), guidSet{}
	p.groups.shares.missing = nil
	wanted := make(map[mad.GID]bool, len(records))
	for _, record := range records {
		wanted[record.MGID] = true
	}
	for mgid, g := range p.groups.byMGID {
		switch {
		case g.creator != 0 || wanted[mgid]:
		case g.full > 0:
			p.groups.setCreator(g, orphan)
		default:
			p.groups.remove(g)
			delete(p.sizes.known, mgid)
		}
	}
	// Each partition gets its broadcast group before any gets a further one.
	for _, broadcasts := range [...]bool{true, false} {
		for _, record := range records {
			if wanted[record.MGID] && (record.MGID == broadcastOf(record.MGID)) == broadcasts {
				wanted[record.MGID] = false // the first definition counts
				p.defineGroup(record, changed)
			}
		}
	}
	return changed
}

func (p *groupPolicy) defineGroup(record mad.MCMemberRecord, changed guidSet) {
	g := p.groups.byMGID[record.MGID]
	if g != nil && g.record.PKey.Base() != record.PKey.Base() {
		changed.addMembers(g)
		p.groups.remove(g)
		g = nil
	}
	if g == nil {
		p.addPolicyGroup(record)
		return
	}
	record.MLID = g.record.MLID
	if g.record != record {
		changed.addMembers(g)
		p.followBroadcast(g.record, record, changed)
	} else if g.creator == 0 {
		return
	}
	g.record = record
	p.groups.setCreator(g, 0)
}

// addPolicyGroup takes an MLID from a group that hosts have made, if none is free.
func (p *groupPolicy) addPolicyGroup(record mad.MCMemberRecord) {
	record.MLID = p.groups.chooseMLID(record.MGID)
	if record.MLID == 0 && len(p.groups.shares.missing) == 0 {
		record.MLID = p.groups.reclaimMLID(0)
	}
	if record.MLID == 0 {
		p.groups.shares.missing, p.defined = append(p.groups.shares.missing, record.MGID), nil
		return
	}
	p.groups.add(record, 0)
}

// onLinkOf returns group with the values that IPoIB copies from a broadcast group into all its other joins.
func onLinkOf(broadcast, group mad.MCMemberRecord) mad.MCMemberRecord {
	group.QKey, group.MTU, group.Rate, group.SL = broadcast.QKey, broadcast.MTU, broadcast.Rate, broadcast.SL
	group.TClass, group.FlowLabel, group.HopLimit = broadcast.TClass, broadcast.FlowLabel, broadcast.HopLimit
	return group
}

// followBroadcast carries a change of a broadcast group over to the IP groups that hosts made like it. Those
// would refuse every join otherwise, and for good: Linux does not leave its groups when it registers again.
func (p *groupPolicy) followBroadcast(was, now mad.MCMemberRecord, changed guidSet) {
	if was.MGID != broadcastOf(was.MGID) || onLinkOf(now, was) == was {
		return
	}
	for mgid, g := range p.groups.byMGID {
		if g.creator != 0 && mgid != was.MGID && broadcastOf(mgid) == was.MGID && onLinkOf(was, g.record) == g.record {
			g.record = onLinkOf(now, g.record)
			p.journal.touch(groupPart(mgid))
			changed.addMembers(g)
		}
	}
}

// broadcastOf returns the broadcast group that goes with an IP group, and otherwise the zero GID.
func broadcastOf(mgid mad.GID) mad.GID {
	if partition, ok := mgid.IPoIBPartition(); ok {
		return mad.IPoIBBroadcastGID(partition, mgid.Scope())
	}
	return mad.GID{}
}
