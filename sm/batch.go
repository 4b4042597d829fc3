package sm

import (
	"context"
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

// ApplyBatch makes the changes with [Manager.UpdatePartitions], and so in one commit, and returns once the ports hold them.
// A port that leaves a partition gets no new key until all that leave it have lost theirs, so no host is ever in both.
//
// Apart from the errors of that method and of [Inventory.Ports], it fails with [partition.ErrNotFound] and [ErrInvalidBatch].
func (m *Manager) ApplyBatch(ctx context.Context, batch Batch) error {
	edit, err := m.editOf(ctx, batch)
	if err == nil && batch.Expect != "" {
		_, err = m.tryBatch(ctx, edit, batch.Expect)
	}
	if err != nil {
		return err
	}
	return m.UpdatePartitions(ctx, edit)
}

// TryBatch shows who would gain and lose a key through [Manager.ApplyBatch], or why that would be refused. It changes nothing.
func (m *Manager) TryBatch(ctx context.Context, batch Batch) (*Proposal, error) {
	edit, err := m.editOf(ctx, batch)
	if err != nil {
		return nil, err
	}
	return m.tryBatch(ctx, edit, batch.Expect)
}

func (m *Manager) tryBatch(ctx context.Context, edit func(*partition.Policy) error, expect string) (*Proposal, error) {
	proposal, err := m.TryPartitions(ctx, edit)
	if err != nil {
		return nil, err
	}
	// One with no effect left has been applied already.
	if expect != "" && expect != proposal.ID && len(proposal.Admitted)+len(proposal.CutOff) > 0 {
		return nil, ErrProposalOutdated
	}
	return proposal, nil
}

// editOf looks the hosts up.
func (m *Manager) editOf(ctx context.Context, batch Batch) (func(*partition.Policy) error, error) {
	if _, err := m.awaitTerm(ctx); err != nil {
		return nil, err
	}
	known, edits := &Inventory{known: m.known()}, slices.Clone(batch.Edits)
	for i := range edits {
		for _, selection := range [...]*Selection{&edits[i].Remove, &edits[i].Add} {
			ports, err := known.resolve(*selection)
			if err != nil {
				return nil, err
			}
			*selection = Selection{Ports: ports}
		}
	}
	return func(policy *partition.Policy) error {
		for i := range edits {
			if err := edits[i].apply(policy); err != nil {
				return err
			}
		}
		if err := policy.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidBatch, err)
		}
		return nil
	}, nil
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

// checkPolicy refuses a change that makes two partitions conflict. A file may give index 0 twice, as it may for OpenSM.
func (m *Manager) checkPolicy(before, after *partition.Policy, fromFile bool) error {
	err := after.CheckExclusive(before, m.chronicle.tracker.Latest().HostOf)
	if err != nil || fromFile {
		return err
	}
	return after.CheckIndex0(before)
}
