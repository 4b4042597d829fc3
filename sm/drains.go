package sm

import (
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/internal/errlist"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Errors of [Manager.Drain] and [Manager.Undrain]. After each of them nothing has changed.
var (
	// ErrNoSuchTarget means that the fabric has no such switch or port.
	ErrNoSuchTarget = status.ErrNoSuchTarget
	// ErrNotDrained means that there is no such drain.
	ErrNotDrained = status.ErrNotDrained
	// ErrInvalidDrain means that the [DrainOptions] are out of range.
	ErrInvalidDrain = errors.New("invalid drain")
)

// MaxDrainReason is the longest [DrainOptions.Reason], in bytes.
const MaxDrainReason = 1024

// DrainTarget names a switch or a cable.
type DrainTarget struct {
	// Node is the node GUID of a switch.
	Node mad.GUID `json:"node"`
	// Port is 0 for the whole switch. Otherwise it names the cable in that port, and either end will do.
	Port mad.PortNumber `json:"port,omitzero"`
}

func (t DrainTarget) place() status.Place { return status.Place{Node: t.Node, Number: t.Port} }

func targetAt(place status.Place) DrainTarget { return DrainTarget{place.Node, place.Number} }

// DrainOptions describes a drain. The zero value is one that lasts until it is undone.
type DrainOptions struct {
	// Reason is for those who find the drain later, such as a ticket's number.
	Reason string
	// For, if it is not 0, ends the drain after that time.
	For time.Duration
}

func (o DrainOptions) check() error {
	if len(o.Reason) > MaxDrainReason {
		return fmt.Errorf("%w: the reason has %d bytes, and may have %d", ErrInvalidDrain, len(o.Reason), MaxDrainReason)
	}
	if o.For < 0 {
		return fmt.Errorf("%w: it cannot last %v", ErrInvalidDrain, o.For)
	}
	return nil
}

// DrainCause tells who has decided on a [Drain]. Later versions may add causes.
type DrainCause string

// The causes of a drain. The manager decides on all but the first.
const (
	DrainRequested  DrainCause = "requested"   // a call of [Manager.Drain]
	DrainFlapping   DrainCause = "flapping"    // the link goes down too often: see [LinkConfig.Flaps]
	DrainErrorTraps DrainCause = "error-traps" // the link keeps raising traps that report errors
	DrainFailing    DrainCause = "failing"     // the verdict on the link's health: see [HealthConfig]
)

// DrainState is how far a [Drain] has come.
type DrainState string

// The states of a drain.
const (
	// DrainMoving means that traffic may not have moved off yet.
	DrainMoving DrainState = "moving"
	// DrainComplete means that no traffic between hosts uses the switch or the cable.
	DrainComplete DrainState = "drained"
	// DrainNeeded means that it is in use again, because other failures have left hosts no other way.
	DrainNeeded DrainState = "needed"
	// DrainDeferred means that the manager would like to drain the cable, and the fabric cannot spare it.
	DrainDeferred DrainState = "deferred"
)

// Drain is a switch or a cable that is to carry no traffic.
type Drain struct {
	Target DrainTarget `json:"target"`
	// Peer is the other end of a cable, unless the cable was down when it was drained.
	Peer  DrainTarget `json:"peer,omitzero"`
	Cause DrainCause  `json:"cause"`
	// Reason is the caller's own text, or what the manager has seen.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Expires is zero for a drain that lasts until it is undone. The manager prolongs its own while their cause lasts.
	Expires time.Time `json:"expires,omitzero"`

	State DrainState `json:"state"`
	// Obstacle says why the traffic does not move off, or is empty. It is safe to print.
	Obstacle string `json:"obstacle,omitempty"`
	// Routes counts the routes between hosts, and Groups the multicast trees, that still use the target.
	Routes int64 `json:"routes"`
	Groups int   `json:"groups"`
}

// CutOffError is the refusal to drain or disable what would leave hosts with no way to the others.
type CutOffError struct {
	// Hosts holds their ports.
	Hosts []*topology.Port
}

// Error names the first few hosts.
func (e *CutOffError) Error() string {
	hosts := make([]error, len(e.Hosts))
	for i, host := range e.Hosts {
		hosts[i] = errors.New(host.String())
	}
	return errlist.Text("that would cut off hosts", hosts)
}
