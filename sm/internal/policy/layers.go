package policy

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// This file holds the methods that change the two layers of a State: first the file, and then the edits.

// Standing judges the file of the manager on a port.
func (s *State) Standing(manager mad.GUID, file Digest) Standing {
	if file == (Digest{}) || s.isInForce(file) {
		return FileInForce
	}
	if len(s.head) == 0 || s.isMixed() || s.head.has(s.managers[manager]) && s.isInForce(s.head[0].value.digest) {
		return FileNew
	}
	return FileOutdated
}

func (s *State) isInForce(file Digest) bool {
	differs := func(v version[fileHead]) bool { return v.value.digest != file || v.value.mixed }
	return len(s.head) > 0 && !slices.ContainsFunc(s.head, differs)
}

func (s *State) isMixed() bool { return len(s.head) == 1 && s.head[0].value.mixed }

// Noting records that a manager runs on a port, and that it has the file in force if it does.
// That is what lets its next file take effect.
func (s *State) Noting(manager mad.GUID, file Digest) *State {
	var had Stamp
	if s.isInForce(file) {
		had = s.head[len(s.head)-1].stamp
	}
	return s.withManagers(map[mad.GUID]Stamp{manager: had})
}

// Knows reports whether a manager has been noted on a port.
func (s *State) Knows(manager mad.GUID) bool {
	_, known := s.managers[manager]
	return known
}

// Managers returns the ports on which managers have been noted.
func (s *State) Managers() []mad.GUID { return slices.Sorted(maps.Keys(s.managers)) }

// Forgetting returns s without some managers. A merge with a copy that knows them brings them back.
func (s *State) Forgetting(managers []mad.GUID) *State {
	if !slices.ContainsFunc(managers, s.Knows) {
		return s
	}
	next := new(*s)
	next.managers = maps.Clone(s.managers)
	for _, manager := range managers {
		delete(next.managers, manager)
	}
	return next
}

func (s *State) withManagers(managers map[mad.GUID]Stamp) *State {
	next := s
	for manager, had := range managers {
		if was, known := s.managers[manager]; known && was.compare(had) >= 0 {
			continue
		}
		if next == s {
			next = new(*s)
			next.managers = make(map[mad.GUID]Stamp, len(s.managers)+1)
			maps.Copy(next.managers, s.managers)
		}
		next.managers[manager] = had
	}
	return next
}

// Offering returns s with the manager's file in force, if that is a [FileNew].
func (s *State) Offering(author Author, manager mad.GUID, file *File) *State {
	switch {
	case s.Standing(manager, file.digest) != FileNew:
		return s.Noting(manager, file.digest)
	case s.isMixed():
		return s.unmixed(author, file).Noting(manager, file.digest)
	}
	return s.Imposing(author, manager, file)
}

// Covering returns s with a hold that waits for a manager moved behind all changes so far, so that none of them frees a key.
func (s *State) Covering(author Author) *State {
	if !s.hold.IsWaiting() {
		return s
	}
	d := &draft{State: *s}
	d.hold.Since = d.advance(author).Count
	return new(d.State)
}

// Imposing returns s with the manager's file in force, whatever its standing. The edits stay.
func (s *State) Imposing(author Author, manager mad.GUID, file *File) *State {
	if s.isInForce(file.digest) {
		return s.Noting(manager, file.digest)
	}
	return s.withFile(author, file).Succeeding(s.Assuming(noFile())).Noting(manager, file.digest)
}

func (s *State) withFile(author Author, file *File) *State {
	d := s.draft()
	stamp := file.digest.firstStamp()
	if len(s.head) == 0 && !s.revision.has(stamp) {
		d.revision = d.revision.union(Revision{stamp.Author: stamp.Count})
	} else {
		stamp = d.advance(author)
	}
	d.rebased, d.head = true, cell[fileHead]{{stamp, fileHead{digest: file.digest, order: file.order}}}
	for _, key := range file.order {
		d.touch(key)
	}
	for key, e := range d.entries {
		part := file.partitions[key]
		unchanged := len(e.file) == 1 && samePartition(e.file[0].value, part) || len(e.file) == 0 && part == nil
		if !unchanged {
			d.touch(key).file = cell[*partition.Partition]{{stamp, part}}
		}
	}
	return d.finish()
}

// Reassuming is [State.Assuming] as a change, for a file that is reloaded. Ports are given only its removals.
func (s *State) Reassuming(author Author, file *File) *State {
	next := s.Assuming(file)
	if next == s {
		return s
	}
	d := &draft{State: *next}
	d.advance(author)
	return d.succeeding(s, false)
}

// HasFile reports whether a file is recorded.
func (s *State) HasFile() bool { return len(s.head) > 0 }

// Assuming returns s with a file that stands in while none is recorded. A master that cannot
// tell yet whether its file may take effect shows this policy, and takes removals from it.
func (s *State) Assuming(file *File) *State {
	if len(s.head) > 0 || s.assumed.digest == file.digest {
		return s
	}
	d := s.draft()
	d.assumed, d.rebased = file, true
	return d.finish()
}

// unmixed puts a file under a policy of format 1, and makes edits of all that differs from it.
func (s *State) unmixed(author Author, file *File) *State {
	under := s.withFile(author, file)
	return under.edited(author, under.Diff(s.policy))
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
