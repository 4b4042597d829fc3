package sm

import (
	"context"
	"time"

	"github.com/ibkit/ibkit/mad"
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

// DisablePort takes a link down, and keeps it down through reboots of its switch and through restarts and takeovers of
// the manager. node is a node GUID. A host's port stands for the switch's port to which it is cabled. The traffic first moves
// off a cable between switches. To disable a port again replaces the reason, which may have [MaxDrainReason] bytes.
//
// It is refused with a [*CutOffError] for the manager's own link, and for a cable between switches on
// which hosts depend. The other errors are those of [Manager.Drain].
func (m *Manager) DisablePort(ctx context.Context, node mad.GUID, port mad.PortNumber, reason string) error {
	if err := (DrainOptions{Reason: reason}).check(); err != nil {
		return err
	}
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.drainOutcome(t.Upkeep().Disable(ctx, status.Place{Node: node, Number: port}, reason))
}

// EnablePort undoes [Manager.DisablePort] at either end of the cable, and also enables a port that another tool has disabled.
// It returns once the port looks for its peer again. The link comes up when it has trained, which takes some seconds.
// After a [*DegradedError] the port is off the list, and the manager goes on trying to enable it while it is master.
func (m *Manager) EnablePort(ctx context.Context, node mad.GUID, port mad.PortNumber) error {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return err
	}
	return m.outcome(t.Upkeep().Enable(ctx, status.Place{Node: node, Number: port}))
}

// DisabledPorts returns the ports that the manager keeps disabled, oldest first. Only the master has them.
func (m *Manager) DisabledPorts(ctx context.Context) ([]DisabledPort, error) {
	t, err := m.awaitTerm(ctx)
	if err != nil {
		return nil, err
	}
	all, err := t.Upkeep().Disabled(ctx)
	var list []DisabledPort
	for _, d := range all {
		list = append(list, DisabledPort{Target: targetAt(d.Target), Peer: targetAt(d.Peer), Reason: d.Reason, Since: d.Since, Down: d.Down})
	}
	return list, m.outcome(nil, err)
}
