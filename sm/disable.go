package sm

import (
	"time"

	"github.com/ibkit/ibkit/sm/internal/status"
)

// ErrNotDisabled is returned by [Manager.EnablePort] for a port that is not disabled, or not known.
var ErrNotDisabled = status.ErrNotDisabled

// DisabledPort is a port that the manager keeps disabled.
//
// In a [Snapshot], a port that is disabled has the physical state [mad.PhysDisabled], and one that is unplugged has not.
type DisabledPort struct {
	// Target is the port of a switch, and Peer the other end of its cable if that has been seen.
	Target DrainTarget `json:"target"`
	Peer   DrainTarget `json:"peer,omitzero"`
	Reason string      `json:"reason"`
	Since  time.Time   `json:"since"`
	// Down is set if the port was disabled when it was last read.
	Down bool `json:"down"`
}
