package sm

import (
	"fmt"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/internal/errlist"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Causes of a [Problem], and errors of the [Manager]'s methods.
var (
	// ErrNotMaster is wrapped by a [*NotMasterError].
	ErrNotMaster = election.ErrNotMaster
	// ErrStoreUnavailable means that a change could not be stored. It was refused, unless this is the problem of a [*DegradedError].
	ErrStoreUnavailable = status.ErrStoreUnavailable
	// ErrPolicyUnconfirmed means that an earlier master may have had a later partition policy. Ports get
	// no keys that they have not been seen with, until that policy is found or a [Remedy] is accepted.
	ErrPolicyUnconfirmed = status.ErrPolicyUnconfirmed
	// ErrFileDiffers means that Config.Partitions is not the lower layer of the policy in force.
	ErrFileDiffers = status.ErrFileDiffers
	// ErrProposalOutdated means that a [Proposal] would now admit or cut off others than it showed.
	ErrProposalOutdated = status.ErrProposalOutdated
	// ErrNoEnforcement means that a switch does not check the P_Keys of its hosts.
	ErrNoEnforcement = status.ErrNoEnforcement
	// ErrRival means that another manager acts as master, or may at any time.
	ErrRival = status.ErrRival
	// ErrCapacity means that LIDs ran out, or that a device's table is too small.
	ErrCapacity = status.ErrCapacity
)

// NotMasterError is returned when a standby is asked for what only the master can do.
type NotMasterError struct {
	// Master is the port GUID of the master, or 0 if none is known.
	Master mad.GUID
}

// Error names the master.
func (e *NotMasterError) Error() string {
	if e.Master == 0 {
		return ErrNotMaster.Error()
	}
	return fmt.Sprintf("%v: the one on port %v is", ErrNotMaster, e.Master)
}

// Unwrap returns [ErrNotMaster].
func (e *NotMasterError) Unwrap() error { return ErrNotMaster }

// Problem is something that is not as it should be.
type Problem struct {
	// Port is where it lies, or nil if it concerns the whole subnet.
	Port *topology.Port
	Err  error
}

// Error gives the place and the cause. It is safe to print.
func (p Problem) Error() string { return status.Problem(p).String() }

// Unwrap returns the cause.
func (p Problem) Unwrap() error { return p.Err }

// DegradedError is returned when a change has been accepted, and some ports do
// not hold it yet. The manager keeps trying.
type DegradedError struct {
	Problems []Problem
}

// Error lists the first few problems.
func (e *DegradedError) Error() string { return errlist.Text("the subnet is degraded", e.Problems) }

// Unwrap returns each [Problem].
func (e *DegradedError) Unwrap() []error { return errlist.Unwrap(e.Problems) }

// degraded returns nil if there are no problems.
func degraded(problems []status.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return &DegradedError{exported(problems)}
}

func exported(problems []status.Problem) (converted []Problem) {
	for _, problem := range problems {
		converted = append(converted, Problem(problem))
	}
	return converted
}
