package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Origin tells where the entries of one partition come from.
type Origin struct {
	// InFile is set if the file defines the partition.
	InFile bool
	// Created, Removed and Changed are set if an edit has done that to the partition or its settings.
	Created, Removed, Changed bool
	// Written holds the members that edits have added or changed, and Dropped those that they have removed.
	Written, Dropped []partition.Member
}

// Edited returns the keys of the partitions that have edits, in order.
func Edited(s *State) (keys []mad.PKey) {
	for key, e := range s.entries {
		if e.isEdited() {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// OriginOf describes a partition, which need not be in force.
func OriginOf(s *State, key mad.PKey) Origin {
	origin := Origin{InFile: s.base(key) != nil}
	e := s.entries[key]
	if e == nil {
		return origin
	}
	settings := e.editedSettings().value
	origin.Removed, origin.Created = settings.kind == settingsRemoved, settings.birth != place{}
	origin.Changed = settings.kind == settingsEdited && !origin.Created
	if origin.Removed {
		return origin
	}
	origin.Written = e.resolveMembers(nil, settings.birth.stamp)
	for _, id := range slices.SortedFunc(maps.Keys(e.members), memberID.compare) {
		if v, edited := editedMember(e.members[id], settings.birth.stamp); edited && v.value.level == none {
			origin.Dropped = append(origin.Dropped, id.member(limited))
		}
	}
	return origin
}

// Overrides describes where edits keep a file from having its way: for each partition at most one, in order of key.
func Overrides(s *State, file *File) (overrides []string) {
	for _, key := range Edited(s) {
		e, defined := s.entries[key], file.partitions[key]
		settings := e.editedSettings().value
		switch {
		case file.digest == (Digest{}):
		case defined == nil && e.inForce != nil && settings.birth == (place{}):
			overrides = append(overrides, fmt.Sprintf("the file no longer defines partition %v, and edits keep it", e.inForce))
		case defined == nil:
		case e.inForce == nil:
			overrides = append(overrides, fmt.Sprintf("the file defines partition %v, which an edit has removed", defined))
		case settings.birth != (place{}) && !samePartition(defined, e.inForce):
			overrides = append(overrides, fmt.Sprintf("the file's partition %v has no effect, since an edit has created one with that key", defined))
		default:
			if text := overriddenMembers(e, defined); text != "" {
				overrides = append(overrides, text)
			}
		}
	}
	return overrides
}

func overriddenMembers(e *entry, defined *partition.Partition) string {
	file, inForce := newRoster(e.key, defined), newRoster(e.key, e.inForce)
	var denied []partition.Member
	for _, id := range slices.SortedFunc(maps.Keys(e.members), memberID.compare) {
		edit, edited := editedMember(e.members[id], e.editedSettings().value.birth.stamp)
		member, listed := file.entry(id)
		floor := newRoster(e.key, nil).grant(0, roles[0]).level
		switch {
		case !edited:
		case id.guid != 0 && edit.value.level == none && inForce.grant(id.guid, roles[0]).level > floor:
			return fmt.Sprintf("an edit has removed port %v from partition %v, and a keyword admits it all the same", id.guid, e.inForce)
		case listed && levelOf(member) > max(edit.value.level, floor):
			denied = append(denied, member)
		}
	}
	switch len(denied) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("the file grants %v in partition %v, which an edit has removed", denied[0], e.inForce)
	}
	return fmt.Sprintf("the file grants %v and %d more in partition %v, which edits have removed", denied[0], len(denied)-1, e.inForce)
}
