package policy

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Hold says that there may be a later policy than this one. It is part of a [State], because
// a restart, or the departure of the port that showed it, does not make the policy any later.
type Hold struct {
	Reason Reason
	// Manager is the port of the master that may have the later policy, or 0 if that is not known.
	Manager mad.GUID
	// Since is the count of the revision at which the hold began.
	Since uint64
}

// Reason tells why a policy is held. Later constants allow less.
type Reason uint8

// The reasons for a [Hold].
const (
	NotHeld Reason = iota
	// Behind means that the ports in use agree with the policy, but that the last master may
	// have changed it for others. Those get only what has been granted since.
	Behind
	// Contradicted means that ports in use differ from the policy. All keep what they have,
	// apart from what has been taken from them since.
	Contradicted
)

// Hold returns the zero Hold if the policy is taken for the latest.
func (s *State) Hold() Hold { return s.hold }

// Holding returns s under another hold, or under none for [NotHeld]. That is a
// change like any other, so that a copy from before it gives way.
func (s *State) Holding(author Author, reason Reason, manager mad.GUID) *State {
	if s.hold.Reason == reason && (reason == NotHeld || s.hold.Manager == manager) {
		return s
	}
	d := &draft{State: *s}
	count := d.advance(author).Count
	d.hold = Hold{}
	if reason != NotHeld {
		d.hold = Hold{reason, manager, count}
	}
	return new(d.State)
}

// Allowed returns the keys that a port may have, given those that the policy plans for it and those that it
// had when it was last in use. The default key, which it needs to reach the manager, is always among them.
func (s *State) Allowed(port mad.GUID, planned, had []mad.PKey) []mad.PKey {
	if s.hold.Reason == NotHeld {
		return planned
	}
	from, bound := planned, had
	if s.hold.Reason == Contradicted {
		from, bound = had, planned
	}
	var allowed []mad.PKey
	for _, key := range from {
		// Under Behind a change frees the planned key, and under Contradicted it binds the one that the port had.
		free := s.changedInHold(key.Base(), port) == (s.hold.Reason == Behind)
		switch {
		case free || slices.Contains(bound, key):
		case key.Base() == mad.DefaultPKey || slices.Contains(bound, key.Base()) || slices.Contains(bound, key.Full()):
			key = key.Base()
		default:
			continue
		}
		if !slices.Contains(allowed, key) {
			allowed = append(allowed, key)
		}
	}
	if !slices.ContainsFunc(allowed, func(key mad.PKey) bool { return key.Base() == mad.DefaultPKey }) {
		allowed = append(allowed, mad.DefaultPKey)
	}
	return allowed
}

func (s *State) changedInHold(key mad.PKey, port mad.GUID) bool {
	e := s.entries[key]
	return e != nil && max(e.pending[port].count, e.pending[0].count) >= s.hold.Since
}
