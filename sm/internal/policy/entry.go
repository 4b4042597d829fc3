package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// entry is all that a State knows about one P_Key. It is not modified once its State is complete.
type entry struct {
	key mad.PKey
	// file holds the file's definition, or nil where a file has dropped it.
	file     cell[*partition.Partition]
	settings cell[settingsEdit]
	members  map[memberID]cell[memberEdit]
	pending  map[mad.GUID]pending

	// The rest follows from the layers.
	inForce *partition.Partition // nil if there is no such partition
	place   place
}

// place orders partitions, and members within one: first the file's, which have no stamp, and then those of each edit.
type place struct {
	stamp Stamp
	index uint32
}

func (p place) compare(other place) int {
	return cmp.Or(p.stamp.compare(other.stamp), cmp.Compare(p.index, other.index))
}

// settingsEdit is what edits have done to a partition as a whole.
type settingsEdit struct {
	kind settingsKind
	// birth is the edit that created the partition, or zero for one of the file. A created
	// partition owes nothing to an earlier one with its key, nor to one that the file gains later.
	birth place
	part  *partition.Partition // has no members, and is nil after a removal
}

// settingsKind rises with precedence.
type settingsKind uint8

const (
	// settingsBorrowed is a copy of the file's, for the members that edits have added in case the file drops the partition.
	settingsBorrowed settingsKind = iota
	settingsEdited
	settingsRemoved
)

// memberEdit is what edits have done to one member.
type memberEdit struct {
	level  level // none for a removal
	index0 bool
	index  uint32 // among the members that the edit wrote
	birth  Stamp  // of the partition that the member was added to
}

func (e *entry) clone() *entry {
	clone := *e
	clone.members, clone.pending = maps.Clone(e.members), maps.Clone(e.pending)
	return &clone
}

func (e *entry) isEdited() bool { return len(e.settings)+len(e.members) > 0 }

func (e *entry) isEmpty() bool {
	return !e.isEdited() && len(e.file)+len(e.pending) == 0 && e.inForce == nil
}

func (e *entry) setMember(id memberID, versions cell[memberEdit]) {
	if e.members == nil {
		e.members = map[memberID]cell[memberEdit]{}
	}
	e.members[id] = versions
}

// fromFile returns the file's definition, or what the files of two sides of a split agree on.
func (e *entry) fromFile() (part *partition.Partition) {
	for _, v := range e.file {
		switch {
		case v.value == nil:
			return nil
		case part == nil:
			part = v.value
		default:
			part = intersect(part, v.value)
		}
	}
	return part
}

// editedSettings returns the edit that is in force. Of two partitions that were created with one key, the later is.
func (e *entry) editedSettings() (winner version[settingsEdit]) {
	if len(e.settings) == 0 {
		return winner
	}
	return slices.MaxFunc(e.settings, func(a, b version[settingsEdit]) int {
		return cmp.Or(cmp.Compare(a.value.kind, b.value.kind), a.value.birth.compare(b.value.birth), a.stamp.compare(b.stamp))
	})
}

// editedMember returns the edit that grants least, if there is one for the partition that was created at birth.
func editedMember(versions cell[memberEdit], birth Stamp) (winner version[memberEdit], ok bool) {
	for _, v := range versions {
		if (v.value.birth == birth || v.value.level == none) && (!ok || v.value.level <= winner.value.level) {
			winner, ok = v, true
		}
	}
	return winner, ok
}

// resolve lays the edits over base, which the file has at index, or lacks if base is nil.
func (e *entry) resolve(base *partition.Partition, index uint32) {
	e.inForce, e.place = base, place{index: index}
	if !e.isEdited() {
		return
	}
	edit := e.editedSettings()
	settings := edit.value
	if settings.birth != (place{}) {
		base, e.place = nil, settings.birth
	} else if base == nil {
		e.place = place{stamp: edit.stamp}
	}
	members := e.resolveMembers(base, settings.birth.stamp)
	from := settings.part
	switch {
	case settings.kind != settingsBorrowed:
	case base != nil:
		from = base
	case len(members) == 0:
		from = nil
	}
	if from == nil {
		e.inForce = nil
		return
	}
	e.inForce = new(*from)
	e.inForce.Members = members
}

func (e *entry) resolveMembers(base *partition.Partition, birth Stamp) (members []partition.Member) {
	if base != nil {
		for _, member := range base.Members {
			if _, edited := editedMember(e.members[idOf(member)], birth); !edited {
				members = append(members, member)
			}
		}
	}
	type placed struct {
		place
		partition.Member
	}
	added := make([]placed, 0, len(e.members))
	for id, versions := range e.members {
		if v, _ := editedMember(versions, birth); v.value.level != none {
			member := id.member(v.value.level)
			member.Index0 = v.value.index0
			added = append(added, placed{place{v.stamp, v.value.index}, member})
		}
	}
	slices.SortFunc(added, func(a, b placed) int { return a.compare(b.place) })
	for _, a := range added {
		members = append(members, a.Member)
	}
	return members
}

func (e *entry) apply(change partitionEdit, at place) {
	settings := e.editedSettings().value
	switch {
	case change.remove:
		e.settings, e.members = cell[settingsEdit]{{at.stamp, settingsEdit{kind: settingsRemoved}}}, nil
		return
	case change.create:
		settings = settingsEdit{settingsEdited, at, change.settings}
		e.settings, e.members = cell[settingsEdit]{{at.stamp, settings}}, nil
	case e.inForce == nil:
	case change.settings != nil:
		e.settings = cell[settingsEdit]{{at.stamp, settingsEdit{settingsEdited, settings.birth, change.settings}}}
	case len(change.written) > 0 && settings.kind == settingsBorrowed && (settings.part == nil || !sameSettings(settings.part, e.inForce)):
		e.settings = cell[settingsEdit]{{at.stamp, settingsEdit{kind: settingsBorrowed, part: withoutMembers(e.inForce)}}}
	}
	for _, id := range change.dropped {
		e.setMember(id, cell[memberEdit]{{stamp: at.stamp}})
	}
	for i, member := range change.written {
		e.setMember(idOf(member), cell[memberEdit]{{at.stamp, memberEdit{levelOf(member), member.Index0, uint32(i), settings.birth.stamp}}})
	}
}

func (e *entry) join(other *entry, seen, seenByOther Revision) {
	e.file = join(e.file, other.file, seen, seenByOther)
	e.settings = join(e.settings, other.settings, seen, seenByOther)
	for id := range other.members {
		e.setMember(id, e.members[id])
	}
	for id, versions := range e.members {
		e.members[id] = join(versions, other.members[id], seen, seenByOther)
	}
	maps.DeleteFunc(e.members, func(_ memberID, versions cell[memberEdit]) bool { return len(versions) == 0 })
	for port, change := range other.pending {
		e.expect(port, change)
	}
}
