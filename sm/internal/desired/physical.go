package desired

import "github.com/ibkit/ibkit/sm/internal/status"

// Physical is what an operator wants of the physical state of a switch's port.
type Physical uint8

// The wishes.
const (
	AsItIs   Physical = iota
	Enabled           // it is to look for its peer, if it is disabled
	Emptying          // it is to be disabled unless its link is Active, since traffic has yet to move off that
	Disabled
)

// Disables reports whether the port's link must not come up.
func (p Physical) Disables() bool { return p >= Emptying }

// PhysicalStates holds the ports of which something is wanted.
type PhysicalStates struct {
	Ports map[status.Place]Physical
}
