package authority

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/status"
)

var (
	errSlow   = errors.New("it does not answer in time")
	errUnread = errors.New("it has not been read")
)

const remedies = "adopt what the ports hold, or apply this manager's policy"

// View is the policy, and how far it is trusted, at one moment. It never changes.
type View struct {
	State *policy.State
	// Hold limits the keys of ports: see [View.Keys].
	Hold policy.Hold
	// Undecided is set until the term has either confirmed the policy, or found that it must hold.
	Undecided bool
	// WantsEvidence is not 0 while a call of [Authority.Judge] is due, and differs from one time to the next.
	WantsEvidence int
	// Suspects holds the ports that must first be seen to be still in use.
	Suspects []mad.GUID
	// Listening is set while a manager that has come into view has yet to be asked for its
	// policy. No key may be added then, and no cable between switches made Active.
	Listening bool
	// Problem tells why ports keep the keys that they have, if they do.
	Problem error
	// Warnings returns where the manager's file is not in force.
	Warnings func() []error

	replaced chan struct{}
}

// Confirmed reports whether the policy is taken for the latest.
func (v *View) Confirmed() bool { return !v.Hold.Active() }

// Candidate returns the view of a manager that is not master.
func Candidate(state *policy.State, self mad.GUID, file *policy.File) *View {
	state = state.Assuming(file)
	return &View{State: state, Hold: state.Hold(), Warnings: sync.OnceValue(func() []error { return warnings(state, self, file) })}
}

// Keys returns the keys that a port may have, given those that the policy plans
// for it and those that it had when it was last in use in this term.
func (v *View) Keys(port mad.GUID, planned, had []mad.PKey) []mad.PKey {
	return v.Hold.Allowed(v.State, port, planned, had)
}

// Withheld is the problem of a port that [View.Keys] denies a planned key while a master is awaited.
func (v *View) Withheld() error {
	return fmt.Errorf("%w, so this port does not get all its P_Keys: %s", status.ErrPolicyUnconfirmed, awaitedText(v.Hold))
}

func awaitedText(hold policy.Hold) string {
	if len(hold.Awaited) == 0 {
		return fmt.Sprintf("the manager on port %v may have been master meanwhile; start that manager, %s", hold.Expected[0], remedies)
	}
	return fmt.Sprintf("the master on port %v may have changed it; start that manager, %s", hold.Awaited[0], remedies)
}

// awaiting is the doubt about a policy under which a manager has yet to be heard, or nil.
func awaiting(hold policy.Hold) error {
	if !hold.IsWaiting() {
		return nil
	}
	return fmt.Errorf("%w, so hosts that come up may get no P_Keys: %s", status.ErrPolicyUnconfirmed, awaitedText(hold))
}

// warnings lists where the file of the manager on a port is not in force, and whom a policy awaits.
func warnings(state *policy.State, manager mad.GUID, file *policy.File) (warnings []error) {
	if doubt := awaiting(state.Hold()); doubt != nil {
		warnings = append(warnings, doubt)
	}
	switch state.Standing(manager, file.Digest()) {
	case policy.FileOutdated:
		return append(warnings, errFileOutdated)
	case policy.FileNew:
		if state.HasFile() {
			warnings = append(warnings, fmt.Errorf("%w: it has changed, and takes effect when this manager is master of a confirmed policy", status.ErrFileDiffers))
		}
	}
	const most = 10
	overrides := policy.Overrides(state, file)
	for _, text := range overrides[:min(len(overrides), most)] {
		warnings = append(warnings, errors.New(text+"; change the file, or drop the edits"))
	}
	if len(overrides) > most {
		warnings = append(warnings, fmt.Errorf("edits override the file in %d more partitions", len(overrides)-most))
	}
	return warnings
}

var errFileOutdated = fmt.Errorf("%w, and could undo what another manager's has changed: load that file here first, or apply this manager's policy", status.ErrFileDiffers)
