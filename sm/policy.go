package sm

import (
	"context"
	"errors"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// WithActor returns a context that names who asks for the changes that are made with it, such as a credential. Their events carry the name.
func WithActor(ctx context.Context, name string) context.Context { return status.WithActor(ctx, name) }

// withProblem adds one of the whole subnet, unless it is nil or there already.
func withProblem(problems []status.Problem, err error) []status.Problem {
	if err == nil || slices.ContainsFunc(problems, func(p status.Problem) bool { return p.Err.Error() == err.Error() }) {
		return problems
	}
	return append([]status.Problem{{Err: err}}, problems...)
}

// PolicyStatus is a partition policy with its origins. It never changes.
type PolicyStatus struct{ view *authority.View }

// ReadPolicy returns the policy in config's Store, as the manager on a port would find it with this
// configuration. It needs no fabric. The port may be 0 if the Store is one manager's own.
func ReadPolicy(ctx context.Context, config Config, port mad.GUID) (*PolicyStatus, error) {
	if config.Store == nil {
		return nil, errors.New("reading the stored partition policy: there is no store")
	}
	state, _, err := keeper.Read(ctx, config.Store, keeper.Limit)
	if err != nil {
		return nil, err
	}
	file := policy.NewFile(config.Partitions)
	stored, err := policy.Decode(state.Values, file)
	if err != nil {
		return nil, err
	}
	if port == 0 {
		port = ledger.LastMaster(state.Values)
	}
	return &PolicyStatus{authority.Candidate(stored.State, port, file)}, nil
}

// Partitions returns the policy in force. Do not modify it.
func (s *PolicyStatus) Partitions() *partition.Policy { return s.view.State.Policy() }

// Revision rises with every change of the policy, or of its hold.
func (s *PolicyStatus) Revision() uint64 { return s.view.State.Revision().Count() }

// Held reports whether there may be a later policy, so that ports get no keys that they have not been seen with.
func (s *PolicyStatus) Held() bool { return s.view.Hold.Active() && !s.view.Undecided }

// Warnings tells where this manager's file is not in force: because another file is, or because edits override it.
func (s *PolicyStatus) Warnings() []error { return s.view.Warnings() }

// Edited returns the keys of the partitions that edits have created, changed or removed, in order.
func (s *PolicyStatus) Edited() []mad.PKey { return policy.Edited(s.view.State) }

// Origin tells where the entries of a partition come from. The partition need not exist.
func (s *PolicyStatus) Origin(key mad.PKey) PartitionOrigin {
	return PartitionOrigin(policy.OriginOf(s.view.State, key.Base()))
}

// PartitionOrigin tells what edits have done to one partition. All else about it is the file's.
type PartitionOrigin struct {
	// InFile is set if the file in force defines the partition.
	InFile bool
	// Created, Removed and Changed are set if an edit has done that to the partition, or changed its
	// settings. A created partition takes nothing from one that the file has with the same key.
	Created, Removed, Changed bool
	// Written holds the members that edits have added or changed, and Dropped names those that they have removed.
	Written, Dropped []partition.Member
}

// PolicyCause tells why the partition policy has changed. Later versions may add causes.
type PolicyCause string

// The causes of a [PolicyChange].
const (
	CauseEdit  PolicyCause = "edit"  // [Manager.UpdatePartitions]
	CauseFile  PolicyCause = "file"  // Config.Partitions has changed
	CauseMerge PolicyCause = "merge" // another manager, or the Store, had changes that this one lacked
	CauseAdopt PolicyCause = "adopt" // [AdoptPorts]
	CauseApply PolicyCause = "apply" // [ApplyPolicy]
	CauseDrop  PolicyCause = "drop"  // [DropEdits], or Isolation.DropStored
)

// PolicyChange is a change of the partition policy in force. Edits that arrive together are one change.
type PolicyChange struct {
	Cause PolicyCause `json:"cause"`
	// Actors holds the names that [WithActor] has given to those who asked for it.
	Actors     []string          `json:"actors,omitempty"`
	Revision   uint64            `json:"revision"`
	Partitions []PartitionChange `json:"partitions"`
}

// PartitionChange is what has changed in one partition.
type PartitionChange struct {
	Key  mad.PKey `json:"key"`
	Name string   `json:"name"`
	// Created, Removed and Changed are set if that has happened to the partition, or to its settings.
	Created bool `json:"created,omitzero"`
	Removed bool `json:"removed,omitzero"`
	Changed bool `json:"changed,omitzero"`
	// Written holds the members that are new or different and Dropped those that are gone, as partitions.conf has them.
	Written []string `json:"written,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
}

func exportedChange(change *status.PolicyChange) *PolicyChange {
	if change == nil {
		return nil
	}
	texts := func(members []partition.Member) (texts []string) {
		for _, member := range members {
			texts = append(texts, member.String())
		}
		return texts
	}
	exported := &PolicyChange{Cause: PolicyCause(change.Cause), Actors: append([]string(nil), change.Actors...), Revision: change.Revision}
	for _, c := range change.Partitions {
		part := c.After
		if part == nil {
			part = c.Before
		}
		exported.Partitions = append(exported.Partitions, PartitionChange{
			Key: c.Key, Name: part.Name, Created: c.Before == nil, Removed: c.After == nil, Changed: c.SettingsChanged(),
			Written: texts(c.Written), Dropped: texts(c.Dropped),
		})
	}
	return exported
}
