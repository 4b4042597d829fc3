package device

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Set passes each call on to all kinds. It implements [Peers]. The zero value is empty, and wants nothing.
type Set struct {
	kinds   []Kind
	writers []Writer
	state   *desired.State
	wanted  bool // Want has been called since Advance
}

// Add registers kinds.
func (s *Set) Add(kinds ...Kind) {
	for _, kind := range kinds {
		s.kinds = append(s.kinds, kind)
		if writer, ok := kind.(Writer); ok {
			s.writers = append(s.writers, writer)
		}
		kind.Want(s.State(), s.State())
	}
}

// State returns what was last given to Want.
func (s *Set) State() *desired.State {
	if s.state == nil {
		s.state = new(desired.State)
	}
	return s.state
}

// Want replaces the desired state with an edited copy.
func (s *Set) Want(edit func(*desired.State)) {
	before := s.State()
	s.state, s.wanted = new(*before), true
	edit(s.state)
	for _, kind := range s.kinds {
		kind.Want(s.state, before)
	}
}

// Advance calls each kind's.
func (s *Set) Advance() {
	s.wanted = false
	for _, kind := range s.kinds {
		kind.Advance()
	}
}

// NeedsAdvance reports whether Want has been called since Advance.
func (s *Set) NeedsAdvance() bool { return s.wanted }

// Idle reports whether all kinds are.
func (s *Set) Idle() bool {
	return !s.wanted && !slices.ContainsFunc(s.kinds, func(kind Kind) bool { return !kind.Idle() })
}

// Changed calls each kind's.
func (s *Set) Changed(port *topology.Port) {
	for _, kind := range s.kinds {
		kind.Changed(port)
	}
}

// Forget calls each kind's.
func (s *Set) Forget(port *topology.Port, cause observe.Cause) {
	for _, kind := range s.kinds {
		kind.Forget(port, cause)
	}
}

// Audit calls each kind's.
func (s *Set) Audit(end *topology.Port, class dispatch.Class) {
	for _, kind := range s.kinds {
		kind.Audit(end, class)
	}
}

// Ready reports whether all kinds are.
func (s *Set) Ready(port *topology.Port, state mad.PortState) bool {
	return !slices.ContainsFunc(s.kinds, func(kind Kind) bool { return !kind.Ready(port, state) })
}

// ShapePort calls each kind's.
func (s *Set) ShapePort(port *topology.Port, wish *PortWish) {
	for _, kind := range s.kinds {
		kind.ShapePort(port, wish)
	}
}

// ShapeSwitch calls each kind's.
func (s *Set) ShapeSwitch(end *topology.Port, info *mad.SwitchInfo) {
	for _, kind := range s.kinds {
		kind.ShapeSwitch(end, info)
	}
}

// Report calls each kind's.
func (s *Set) Report(report *status.Report) {
	for _, kind := range s.kinds {
		kind.Report(report)
	}
}

// Describe calls each kind's.
func (s *Set) Describe(subnet *saserver.Subnet) {
	for _, kind := range s.kinds {
		kind.Describe(subnet)
	}
}

// Reconsider calls each writer's.
func (s *Set) Reconsider(port *topology.Port, class dispatch.Class) {
	for _, writer := range s.writers {
		writer.Reconsider(port, class)
	}
}

// ReconsiderWaiting calls each writer's.
func (s *Set) ReconsiderWaiting() {
	for _, writer := range s.writers {
		writer.ReconsiderWaiting()
	}
}

// Owes reports whether any writer does.
func (s *Set) Owes(port *topology.Port, attribute mad.AttributeID) bool {
	return slices.ContainsFunc(s.writers, func(writer Writer) bool { return writer.Owes(port, attribute) })
}
