package policy

import (
	"crypto/sha256"
	"encoding/binary"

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
