// Package status holds the terms in which the parts of a manager tell how they are doing.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// The causes that package sm exports and describes.
var (
	ErrStopped           = errors.New("the manager has stopped")
	ErrStoreUnavailable  = errors.New("the store is unavailable")
	ErrPolicyUnconfirmed = errors.New("the partition policy may not be the latest")
	ErrFileDiffers       = errors.New("this manager's partitions file is not the one in force")
	ErrProposalOutdated  = errors.New("the remedy no longer has the effect that was shown")
	ErrNoEnforcement     = errors.New("the switch does not enforce partitions")
	ErrRival             = errors.New("a rival manager")
	ErrUnprotected       = errors.New("any tenant can take over the fabric")
	ErrLockedOut         = errors.New("this manager lacks the fabric's keys")
	ErrCapacity          = ports.ErrCapacity
	ErrBadLink           = errors.New("bad link")
	ErrSwitchGone        = errors.New("a switch has gone")
	ErrNoSuchTarget      = errors.New("the fabric has no such switch or cable")
	ErrNotDisabled       = errors.New("the port is not disabled")
	ErrNotDrained        = errors.New("there is no such drain")
)

// Problem is something that is not as it should be. Its Port is nil if it concerns the whole subnet.
type Problem struct {
	Port *topology.Port
	Err  error
}

// String gives the place and the cause. It is safe to print.
func (p Problem) String() string {
	if p.Port == nil {
		return p.Err.Error()
	}
	return fmt.Sprintf("%v: %v", p.Port, p.Err)
}

// Report gathers problems, which keep the subnet from being up, and warnings, which do not.
type Report struct {
	Problems, Warnings []Problem
	// Notes tells a dry run what this master changes about the way in which the fabric was run.
	Notes []string
}

// Fail adds a problem.
func (r *Report) Fail(port *topology.Port, err error) {
	r.Problems = append(r.Problems, Problem{port, err})
}

// Warn adds a warning.
func (r *Report) Warn(port *topology.Port, err error) {
	r.Warnings = append(r.Warnings, Problem{port, err})
}

// Add adds all of another report.
func (r *Report) Add(other Report) {
	r.Problems, r.Warnings = append(r.Problems, other.Problems...), append(r.Warnings, other.Warnings...)
}

// Sort puts both lists in order of port, so that they do not depend on the order of the work, and drops repeats.
func (r *Report) Sort() {
	for _, list := range []*[]Problem{&r.Problems, &r.Warnings} {
		slices.SortStableFunc(*list, func(a, b Problem) int { return PlaceOf(a.Port).Compare(PlaceOf(b.Port)) })
		// The ports that a Fabric lacks are all reported at the last one on the way to them.
		*list = slices.CompactFunc(*list, func(a, b Problem) bool { return a.Port != nil && a.Port == b.Port && a.Err.Error() == b.Err.Error() })
	}
}

// Place identifies a port from one Fabric value to the next. The zero Place is nowhere.
type Place struct {
	Node   mad.GUID
	Number mad.PortNumber
}

// PlaceOf returns the place of a port, which may be nil.
func PlaceOf(port *topology.Port) Place {
	if port == nil {
		return Place{}
	}
	return Place{port.Node.GUID(), port.Number}
}

// CableOf names a cable by the place of its lower end.
func CableOf(port, peer *topology.Port) Place {
	a, b := PlaceOf(port), PlaceOf(peer)
	if peer != nil && b.Compare(a) < 0 {
		return b
	}
	return a
}

// Compare orders places by node and then by port.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Node, other.Node), cmp.Compare(p.Number, other.Number))
}

// In returns the port in a Fabric, or nil.
func (p Place) In(fabric *topology.Fabric) *topology.Port {
	if node := fabric.Node(p.Node); node != nil {
		return node.Port(p.Number)
	}
	return nil
}
