package sm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// ErrInvalidBatch means that a [Batch] contradicts itself or the policy. Nothing has changed.
var ErrInvalidBatch = errors.New("invalid batch")

// Batch changes many partitions at once, wholly or not at all. To apply it twice is the same as to apply it once.
type Batch struct {
	// Edits are made in order.
	Edits []PartitionEdit
	// Expect, if it is set, is the ID of the [Proposal] that [Manager.TryBatch] gave. The batch
	// then fails with [ErrProposalOutdated] if others would now gain or lose a key.
	Expect string
}

// PartitionEdit is what a [Batch] does to one partition, in the order of the fields.
type PartitionEdit struct {
	Key mad.PKey
	// Settings, if set, creates the partition, or else replaces all of it but its members. Its Key and its Members are not used.
	Settings *partition.Partition
	// Remove may name those that are no members.
	Remove Selection
	// Add makes members, with the Membership and Index0 given here.
	Add        Selection
	Membership partition.Membership
	Index0     bool
	// Delete removes the partition, which must have no members left. It need not exist.
	Delete bool
}

// Selection names ports.
type Selection struct {
	// Hosts stands for all the ports of each, as [Inventory.Ports] gives them.
	Hosts []string
	Ports []mad.GUID
}

func (v *Inventory) resolve(selection Selection) ([]mad.GUID, error) {
	for _, guid := range selection.Ports {
		// To remove such a member would seem to work, and leave the host its access.
		if node := v.known.Node(guid); node != nil && v.known.ByPort(guid) == nil {
			return nil, fmt.Errorf("%w: %v is the node GUID of %q, and partitions list port GUIDs", ErrInvalidBatch, guid, node.Name)
		}
	}
	ports, err := v.Ports(selection.Hosts...)
	return append(ports, selection.Ports...), err
}

func (e *PartitionEdit) apply(policy *partition.Policy) error {
	part := policy.Partition(e.Key)
	if e.Settings != nil {
		if part == nil {
			policy.Partitions = append(policy.Partitions, partition.Partition{})
			part = &policy.Partitions[len(policy.Partitions)-1]
		}
		members := part.Members
		*part = *e.Settings
		part.Key, part.Members, part.Groups = e.Key.Base(), members, slices.Clone(part.Groups)
	}
	switch {
	case part == nil && e.Delete && len(e.Add.Ports) == 0:
		return nil
	case part == nil:
		return fmt.Errorf("%w: %v", partition.ErrNotFound, e.Key.Base())
	case len(e.Remove.Ports) > 0:
		// What keeps one port from leaving keeps them all.
		if err := policy.RemoveMember(e.Key, e.Remove.Ports[0]); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidBatch, err)
		}
	}
	e.changeMembers(part)
	switch {
	case !e.Delete:
		return nil
	case len(part.Members) > 0:
		return fmt.Errorf("%w: partition %v cannot be deleted, since it still has the member %v", ErrInvalidBatch, part, part.Members[0])
	}
	return policy.Remove(e.Key)
}

func (e *PartitionEdit) changeMembers(part *partition.Partition) {
	named := map[mad.GUID]bool{}
	for _, port := range slices.Concat(e.Remove.Ports, e.Add.Ports) {
		named[port] = true
	}
	part.Members = slices.DeleteFunc(part.Members, func(m partition.Member) bool { return m.Ports == 0 && named[m.GUID] })
	for _, port := range e.Add.Ports {
		if named[port] {
			named[port], part.Members = false, append(part.Members, partition.Member{GUID: port, Membership: e.Membership, Index0: e.Index0})
		}
	}
}
