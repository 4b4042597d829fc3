package authority

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// Remedy is an operator's word on the policy.
type Remedy struct {
	// Cause is [CauseAdopt], [CauseApply] or [CauseDrop].
	Cause Cause
	// Keys names the partitions whose edits are dropped, or is empty for all.
	Keys []mad.PKey
}

// Access is a member's place in a partition.
type Access struct {
	Partition mad.PKey
	Member    partition.Member
	// Absent is set if the member is no port in use.
	Absent bool
}

// Proposal is what a Remedy would do.
type Proposal struct {
	// ID changes with either list.
	ID               string
	Admitted, CutOff []Access
}

// Propose shows what a remedy would do, given what the ports in use hold.
func (a *Authority) Propose(ctx context.Context, remedy Remedy, ports []policy.Holding) (Proposal, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return Proposal{}, err
	}
	defer a.endTurn()
	_, proposal, err := a.remedied(view, remedy, ports)
	return proposal, err
}

// Accept carries a remedy out, unless it no longer has the effect that was proposed under id.
func (a *Authority) Accept(ctx context.Context, remedy Remedy, ports []policy.Holding, id string) (Outcome, error) {
	view, err := a.begin(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer a.endTurn()
	a.commitBatch()
	next, proposal, err := a.remedied(view, remedy, ports)
	if err != nil {
		return Outcome{}, err
	}
	if proposal.ID != id {
		return Outcome{}, status.ErrProposalOutdated
	}
	endsHold := remedy.Cause != CauseDrop
	enacted, unsaved := a.commit(change{next: next, cause: remedy.Cause, actors: []string{status.Actor(ctx)}, insists: endsHold, enacting: func() {
		if endsHold {
			a.decided, a.lost, a.evidence, a.differences = true, 0, nil, nil
		}
	}})
	if !enacted {
		return Outcome{}, a.refusal(unsaved)
	}
	return Outcome{Problem: notStored(unsaved)}, nil
}

func (a *Authority) remedied(view *View, remedy Remedy, ports []policy.Holding) (*policy.State, Proposal, error) {
	a.mu.Lock()
	state, file := a.stored.State, a.file
	a.mu.Unlock()
	next := state
	switch remedy.Cause {
	case CauseDrop:
		if view.Problem != nil {
			return nil, Proposal{}, view.Problem
		}
		next = state.Dropping(a.author, remedy.Keys...)
	case CauseAdopt:
		next = state.Offering(a.author, a.config.Self, file).Adopting(a.author, ports).Holding(a.author, policy.Hold{})
	case CauseApply:
		if file.Digest() != (policy.Digest{}) {
			next = state.Imposing(a.author, a.config.Self, file)
		}
		next = next.Holding(a.author, policy.Hold{}).Excusing(0)
	default:
		return nil, Proposal{}, fmt.Errorf("unknown remedy %q", remedy.Cause)
	}
	if err := checkLimits(state, next); err != nil {
		return nil, Proposal{}, err
	}
	return next, effect(state, next, view.Hold.Active() && remedy.Cause != CauseDrop, ports), nil
}

// effect compares next with the ports in use, and with the policy before it for all other members. If a hold
// ends, every absent member is admitted, since the hold would have given it nothing.
func effect(before, next *policy.State, endsHold bool, ports []policy.Holding) (p Proposal) {
	present := make(map[mad.GUID]bool, len(ports))
	for _, port := range ports {
		present[port.Port] = true
	}
	holder := func(d policy.Difference, key mad.PKey) Access {
		member := partition.Member{GUID: d.Port}
		if key == key.Full() {
			member.Membership = partition.Full
		}
		return Access{Partition: d.Partition, Member: member}
	}
	for _, d := range next.Differences(ports) {
		if d.Planned > d.Held {
			p.Admitted = append(p.Admitted, holder(d, d.Planned))
		} else {
			p.CutOff = append(p.CutOff, holder(d, d.Held))
		}
	}
	absent := func(list []Access, key mad.PKey, members []partition.Member) []Access {
		for _, member := range members {
			grantsNothing := key == mad.DefaultPKey && (member.Membership == partition.Limited || member.Ports == partition.Self)
			if !present[member.GUID] && !grantsNothing {
				list = append(list, Access{key, member, true})
			}
		}
		return list
	}
	for _, c := range policy.Changes(before, next) {
		p.CutOff = absent(p.CutOff, c.Key, c.Dropped)
		if !endsHold {
			p.Admitted = absent(p.Admitted, c.Key, c.Written)
		}
	}
	for _, part := range next.Policy().Partitions {
		if endsHold {
			p.Admitted = absent(p.Admitted, part.Key, part.Members)
		}
	}
	sum := sha256.New()
	for _, list := range [][]Access{p.Admitted, p.CutOff} {
		slices.SortStableFunc(list, func(a, b Access) int { return cmp.Compare(a.Partition, b.Partition) })
		fmt.Fprintln(sum, list)
	}
	p.ID = hex.EncodeToString(sum.Sum(nil)[:6])
	return p
}
