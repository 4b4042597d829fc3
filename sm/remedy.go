package sm

import (
	"cmp"
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/umad"
)

// Remedy is an operator's word on which partition policy is right. [Manager.Propose]
// shows whom it would admit and whom it would cut off, and [Manager.Accept] carries it out.
type Remedy struct{ remedy authority.Remedy }

// AdoptPorts ends a hold with the edits after which the policy gives the ports in use what they hold.
// It removes the members that are absent, since nothing tells whether they still were members.
func AdoptPorts() Remedy { return Remedy{authority.Remedy{Cause: authority.CauseAdopt}} }

// ApplyPolicy ends a hold by giving the ports this manager's policy: its own file, if it has one, with the edits that it knows.
// It also puts a file in force that [ErrFileDiffers] has kept out.
func ApplyPolicy() Remedy { return Remedy{authority.Remedy{Cause: authority.CauseApply}} }

// DropEdits leaves the given partitions, or all if none is given, as the file has them. It ends no hold.
func DropEdits(keys ...mad.PKey) Remedy {
	return Remedy{authority.Remedy{Cause: authority.CauseDrop, Keys: keys}}
}

// Proposal is what a [Remedy], or an edit that is tried, would do.
type Proposal struct {
	// ID stands for the two lists.
	ID string
	// Admitted holds those that would gain a key, and CutOff those that would lose one, in order of partition.
	Admitted, CutOff []Access
}

// Access is a member's place in a partition.
type Access struct {
	Partition mad.PKey
	Member    partition.Member
	// Absent is set if the member is a keyword, or a port that is not in use.
	Absent bool
}

// DryRunRemedy is [Manager.Propose] for a manager that does not run yet, by way of a [DryRun].
func DryRunRemedy(ctx context.Context, conn *umad.Conn, config Config, remedy Remedy) (proposal *Proposal, err error) {
	_, failure := rehearse(ctx, conn, config, func(a *authority.Authority, ports []policy.Holding) {
		proposal, err = exportedProposal(a.Propose(ctx, remedy.remedy, ports))
	})
	return proposal, cmp.Or(failure, err)
}

func exportedProposal(p authority.Proposal, err error) (*Proposal, error) {
	if err != nil {
		return nil, err
	}
	exported := func(list []authority.Access) (accesses []Access) {
		for _, access := range list {
			accesses = append(accesses, Access(access))
		}
		return accesses
	}
	return &Proposal{ID: p.ID, Admitted: exported(p.Admitted), CutOff: exported(p.CutOff)}, nil
}
