package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Digest identifies what a file says. It is zero for a manager that has no file.
type Digest [16]byte

// File is the policy that a manager was configured with. It never changes.
type File struct {
	digest     Digest
	order      []mad.PKey
	partitions map[mad.PKey]*partition.Partition
}

// fileHead is the part of the file layer that belongs to no partition.
type fileHead struct {
	digest Digest
	order  []mad.PKey
	// mixed marks a policy of format 1, whose edits cannot be told from its file until a manager has one.
	mixed bool
}

// NewFile takes a valid policy, or nil for a manager that was given none.
func NewFile(policy *partition.Policy) *File {
	if policy == nil {
		return noFile()
	}
	f := &File{partitions: make(map[mad.PKey]*partition.Partition, len(policy.Partitions))}
	sum, w := sha256.New(), writer{}
	for _, part := range policy.Clone().Partitions {
		part.Key = part.Key.Base()
		f.order, f.partitions[part.Key] = append(f.order, part.Key), &part
		w.Bytes = w.Bytes[:0]
		w.Number(uint64(part.Key))
		w.partition(&part)
		sum.Write(w.Bytes)
	}
	f.digest = Digest(sum.Sum(nil))
	return f
}

func noFile() *File {
	f := NewFile(partition.Default())
	f.digest = Digest{}
	return f
}

// Digest identifies f.
func (f *File) Digest() Digest { return f.digest }

// firstStamp is the same on every manager, so that those that begin with the same file have made the same change.
func (d Digest) firstStamp() Stamp { return Stamp{1, Author(binary.BigEndian.Uint64(d[:]))} }

// Standing tells how a manager's file relates to the one in force.
type Standing uint8

// The standings of a file.
const (
	// FileInForce means that the file is the one in force, or that the manager has none.
	FileInForce Standing = iota
	// FileNew means that the file has changed, and that the one which the manager had before is still in force.
	FileNew
	// FileOutdated means that the file in force is none that this manager has had, so that
	// its own could undo what another has changed.
	FileOutdated
)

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

// Reassuming is [State.Assuming] as a change, for a file that is reloaded.
func (s *State) Reassuming(author Author, file *File) *State {
	next := s.Assuming(file)
	if next == s {
		return s
	}
	d := &draft{State: *next}
	d.advance(author)
	return d.Succeeding(s)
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
