package sm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/internal/errlist"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/master"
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

// Drain moves all traffic between hosts off a switch or a cable, unicast and multicast, and returns when it has.
// The links stay Active, and a switch stays within reach. The drain lasts through reboots of the
// switch, and is stored. To drain a target again replaces its reason and its expiry.
//
// It is refused with a [*CutOffError] if hosts depend on the target. After a [*DegradedError] the drain is in
// force and some traffic has not moved, and after [ErrStoreUnavailable] it is in force and not stored yet.
// The manager keeps trying in both cases. If ctx ends or the manager loses its role, ask [Manager.Drains].
func (m *Manager) Drain(ctx context.Context, target DrainTarget, options DrainOptions) error {
	if err := options.check(); err != nil {
		return err
	}
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.drainOutcome(t.Upkeep().Drain(ctx, target.place(), options.Reason, options.For))
}

func (m *Manager) drainOutcome(problems []status.Problem, err error) error {
	if hosts, refused := errors.AsType[master.CutOffError](err); refused {
		return &CutOffError{hosts}
	}
	return m.outcome(problems, err)
}

// Undrain ends every drain of a switch or a cable, whatever its cause, and returns when the routes have followed.
// The manager drains a cable again if its trouble goes on. Undraining a switch leaves the drains of its cables.
// After [ErrStoreUnavailable] the drain has ended, and that is not stored yet.
func (m *Manager) Undrain(ctx context.Context, target DrainTarget) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.outcome(nil, t.Upkeep().Undrain(ctx, target.place()))
}

// Drains returns the drains with their progress, oldest first. Only the master has them.
func (m *Manager) Drains(ctx context.Context) ([]Drain, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	all, err := t.Upkeep().Drains(ctx)
	var list []Drain
	for _, d := range all {
		drain := Drain{
			Target: targetAt(d.Target), Peer: targetAt(d.Peer), Cause: DrainCause(d.Cause), Reason: d.Reason,
			Since: d.Since, Expires: d.Expires, State: DrainState(d.Progress), Routes: d.Routes, Groups: d.Groups,
		}
		if d.Obstacle != nil {
			drain.Obstacle = d.Obstacle.Error()
		}
		list = append(list, drain)
	}
	return list, m.outcome(nil, err)
}
