//go:build interop

package interop_test

import (
	"encoding/binary"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// difference is a way in which we knowingly answer otherwise than OpenSM.
type difference struct {
	reason string
	// blur erases what differs from a record. Without it, excuses tells the answers that may differ in any way.
	blur    func(q question, record mad.Attribute)
	excuses func(q question, theirs, ours reply) bool
}

func in[T mad.Attribute](blur func(q question, record T)) func(question, mad.Attribute) {
	return func(q question, record mad.Attribute) {
		if record, ok := record.(T); ok {
			blur(q, record)
		}
	}
}

func asking[T mad.Attribute](excuses func(q question, record T, theirs, ours reply) bool) func(question, reply, reply) bool {
	return func(q question, theirs, ours reply) bool {
		record, ok := q.Attribute.(T)
		return ok && excuses(q, record, theirs, ours)
	}
}

var differences = []difference{
	{
		reason: "ActCount is each manager's own counter",
		blur:   in(func(_ question, r *mad.SMInfoRecord) { r.Info.ActCount = 0 }),
	},
	{
		reason: "ibsim's shim garbles the last bytes of a ServiceRecord on the way to OpenSM",
		blur:   in(func(_ question, r *mad.ServiceRecord) { r.Data64[1] = 0 }),
	},
	{
		reason: "we number a port's subscriptions, and OpenSM gives each the number 0",
		blur:   in(func(_ question, r *mad.InformInfoRecord) { r.Enum = 0 }),
	},
	{
		reason: "a new group gets the subnet's packet lifetime and its MGID's scope, where OpenSM copies fields that the request did not select",
		blur: in(func(_ question, r *mad.MCMemberRecord) {
			if _, isIPoIB := r.MGID.IPoIBPartition(); !isIPoIB {
				r.Lifetime, r.Scope = 0, 0
			}
		}),
	},
	{
		reason: "the reply to a leave describes the group, where OpenSM's repeats the request",
		blur: in(func(q question, r *mad.MCMemberRecord) {
			if q.Method == mad.MethodDelete {
				*r = mad.MCMemberRecord{MGID: r.MGID, PortGID: r.PortGID, JoinState: r.JoinState}
				if q.Attribute.(*mad.MCMemberRecord).JoinState.IsFull() { // which may end the group, and all of its memberships
					r.JoinState &= mad.JoinFull | mad.JoinSendOnlyFull
				}
			}
		}),
	},
	{
		reason: "an alias GUID that is deleted or refused is 0 in our reply, where OpenSM's can repeat the request or the old one",
		excuses: asking(func(q question, r *mad.GUIDInfoRecord, theirs, ours reply) bool {
			refused := r.GUIDs[1] == 0x401 || r.GUIDs[2] == 0x401
			return theirs.status == ours.status && (q.Method == mad.MethodDelete || q.Method == mad.MethodSet && refused)
		}),
	},
	{
		reason: "LID 0 matches no port, where OpenSM takes it for any",
		excuses: func(q question, _, ours reply) bool {
			return q.Mask&1 != 0 && isInventory(q) && binary.BigEndian.Uint16(q.Attribute.Append(nil)) == 0 && ours.records == nil
		},
	},
	{
		reason: "OpenSM has the block number of a PKeyTableRecord in the host's byte order",
		excuses: asking(func(q question, r *mad.PKeyTableRecord, theirs, ours reply) bool {
			return q.Mask.Has(mad.PKeyTableMaskBlock) && r.Block != 0 || !q.Mask.Has(mad.PKeyTableMaskBlock) && len(theirs.records) == len(ours.records)
		}),
	},
	{
		reason: "a port that the requester may not see is an invalid GID in a MultiPathRecord, like one that does not exist; OpenSM tells them apart",
		excuses: asking(func(_ question, _ *mad.MultiPathRecord, theirs, ours reply) bool {
			return ours.status == mad.StatusInvalidGID && theirs.records == nil
		}),
	},
	{
		reason: "we have P_Key tables only of switch ports with a host, and the whole PortInfo of those with no cable; OpenSM gives zeros there",
		excuses: func(q question, theirs, ours reply) bool {
			if q.Attribute.AttributeID() == mad.AttrPKeyTableRecord {
				return theirs.exceeds(ours, q, onSwitchPorts(4, 5, 6))
			}
			return ours.exceeds(theirs, q, onSwitchPorts(4, 6))
		},
	},
	{
		reason: "whoever sees a host or a switch sees its cables and their ports; OpenSM goes by each switch port's own P_Key table",
		excuses: func(q question, theirs, ours reply) bool {
			return q.partitioned && ours.exceeds(theirs, q, onSwitchPorts(1, 2, 3, 4, 5, 6))
		},
	},
	{
		reason: "a trusted requester is shown only the members of a group that it can talk to, and by OpenSM all",
		excuses: asking(func(q question, _ *mad.MCMemberRecord, theirs, ours reply) bool {
			return q.partitioned && q.trusted && q.from != "alpha" && q.Method == mad.MethodGetTable &&
				(theirs.cut || len(theirs.records) > len(ours.records)) && theirs.exceeds(ours, q, func(mad.Attribute) (bool, bool) { return true, true })
		}),
	},
	{
		reason: "a path can be slowed to exactly the rate asked for, as its MTU can be lowered; OpenSM finds none",
		excuses: asking(func(q question, r *mad.PathRecord, theirs, ours reply) bool {
			return q.Mask.Has(mad.PathMaskRate) && r.RateSelector == mad.Exactly && theirs.records == nil && ours.records != nil
		}),
	},
	{
		reason: "asked for less than a rate we give the next slower one, and OpenSM the one before it in a list, such as 120 Gb/s for 100",
		blur: in(func(q question, r *mad.PathRecord) {
			if asked, ok := q.Attribute.(*mad.PathRecord); ok && q.Mask.Has(mad.PathMaskRate) && asked.RateSelector == mad.LessThan {
				r.Rate = 0
			}
		}),
	},
}

// filter reports whether a record is of the kinds that it knows, and if so whether it accepts it.
type filter func(mad.Attribute) (known, accepted bool)

// exceeds reports whether r has records that other lacks, and all in which the two differ are accepted as far as they can be seen.
func (r reply) exceeds(other reply, q question, accept filter) bool {
	if known, _ := accept(q.Attribute); !known {
		return false
	}
	if r.cut || r.status == mad.StatusTooManyRecords {
		return true
	}
	extra := slices.DeleteFunc(slices.Clone(r.records), other.has)
	missing := slices.DeleteFunc(slices.Clone(other.records), r.has)
	return len(extra) > 0 && len(extra) >= len(missing) && !slices.ContainsFunc(append(extra, missing...), func(record mad.Attribute) bool {
		_, accepted := accept(record)
		return !accepted
	})
}

func onSwitchPorts(numbers ...mad.PortNumber) filter {
	is := func(lid mad.LID, port mad.PortNumber) bool { return lid <= 2 && slices.Contains(numbers, port) }
	return func(record mad.Attribute) (bool, bool) {
		switch r := record.(type) {
		case *mad.PortInfoRecord:
			return true, is(r.EndPortLID, r.Port)
		case *mad.LinkRecord:
			return true, is(r.FromLID, r.FromPort) || is(r.ToLID, r.ToPort)
		case *mad.PKeyTableRecord:
			return true, is(r.LID, r.Port)
		case *mad.SLToVLRecord:
			return true, is(r.LID, r.OutPort)
		case *mad.VLArbitrationRecord:
			return true, is(r.LID, r.Port)
		}
		return false, false
	}
}

func isInventory(q question) bool {
	for _, kind := range inventoryKinds {
		if kind.blank.AttributeID() == q.Attribute.AttributeID() {
			return true
		}
	}
	return false
}

// explain returns the reason why two answers differ, or "". It blurs their records.
func explain(q question, theirs, ours reply) string {
	for _, d := range differences {
		if d.blur != nil {
			theirs.each(func(record mad.Attribute) { d.blur(q, record) })
			ours.each(func(record mad.Attribute) { d.blur(q, record) })
		}
		if theirs.equal(ours) || d.excuses != nil && d.excuses(q, theirs, ours) {
			return d.reason
		}
	}
	return ""
}
