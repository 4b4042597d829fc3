package sm

import (
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// EmitTrap announces a trap as the loop does, and faster than devices are listened to.
func (m *Manager) EmitTrap(at *topology.Port, message string) {
	m.board.Emit(status.Event{Kind: status.EventTrap, Where: status.PlaceOf(at), Message: message})
}

// Freeze stops the election's clock, as SIGSTOP does, until thaw is called.
func (m *Manager) Freeze() (thaw func()) { return m.election.Freeze() }

// HasFile reports whether the policy records a file, and does not just show the manager's own in its place.
func (s *PolicyStatus) HasFile() bool { return s.view.State.HasFile() }
