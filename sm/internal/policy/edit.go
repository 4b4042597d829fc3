package policy

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Edit is what a caller has changed in the policy in force. It is empty if nothing has changed.
type Edit []partitionEdit

type partitionEdit struct {
	key            mad.PKey
	create, remove bool
	settings       *partition.Partition // nil if they stay
	dropped        []memberID
	written        []partition.Member
}

// Diff returns the least edit after which every port has what wanted, a valid policy, gives it.
// The order of partitions is not part of an edit, nor is that of members where it makes no difference.
func (s *State) Diff(wanted *partition.Policy) (edit Edit) {
	var kept [mad.DefaultPKey + 1]bool
	for i := range wanted.Partitions {
		want := &wanted.Partitions[i]
		key := want.Key.Base()
		kept[key] = true
		var have *partition.Partition
		if i < len(s.order) && s.order[i] == key {
			have = &s.policy.Partitions[i]
		} else {
			have = s.partition(key)
		}
		if samePartition(have, want) {
			continue
		}
		change := partitionEdit{key: key, create: have == nil}
		if have == nil || !sameSettings(have, want) {
			change.settings = withoutMembers(want)
		}
		change.diffMembers(newRoster(key, have), newRoster(key, want))
		if change.settings != nil || len(change.dropped)+len(change.written) > 0 {
			edit = append(edit, change)
		}
	}
	for _, key := range s.order {
		if !kept[key] {
			edit = append(edit, partitionEdit{key: key, remove: true})
		}
	}
	return edit
}

// diffMembers writes as few members as it can, since the file has no more say in those.
//
// Written members go to the end of the list, where they override all others. If that would
// change what a port gets, all members from some keyword on are written as well.
func (change *partitionEdit) diffMembers(have, want *roster) {
	for _, member := range have.distinct() {
		if want.place(idOf(member)) == 0 {
			change.dropped = append(change.dropped, idOf(member))
		}
	}
	wanted := want.distinct()
	for from := len(wanted); from >= 0; from-- {
		if from < len(wanted) && from > 0 && wanted[from].Ports == 0 {
			continue
		}
		change.written = nil
		for i, member := range wanted {
			if was, _ := have.entry(idOf(member)); i >= from || was != member {
				change.written = append(change.written, member)
			}
		}
		unlisted := slices.DeleteFunc(have.distinct(), func(m partition.Member) bool { return want.place(idOf(m)) == 0 })
		result := &partition.Partition{Members: append(unlisted, change.written...)}
		if sameAccess(newRoster(change.key, result), want) {
			return
		}
	}
}

// Editing returns s with an edit on top. The edit may have been made for another State.
func (s *State) Editing(author Author, edit Edit) *State {
	if len(edit) == 0 {
		return s
	}
	return s.edited(author, edit).Succeeding(s)
}

func (s *State) edited(author Author, edit Edit) *State {
	d := s.draft()
	stamp := d.advance(author)
	for i, change := range edit {
		d.touch(change.key).apply(change, place{stamp, uint32(i)})
	}
	return d.finish()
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

// Dropping returns s without the edits of the given partitions, or of all if none is given. Those are then as the file has them.
func (s *State) Dropping(author Author, keys ...mad.PKey) *State {
	d := s.draft()
	for key, e := range s.entries {
		if e.isEdited() && (len(keys) == 0 || slices.Contains(keys, key) || slices.Contains(keys, key.Full())) {
			e = d.touch(key)
			e.settings, e.members = nil, nil
		}
	}
	if len(d.touched) == 0 {
		return s
	}
	d.advance(author)
	return d.finish().Succeeding(s)
}
