package policy

import (
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Hold says that there may be a later policy than this one. It is part of a [State], because
// a restart, or the departure of the port that showed it, does not make the policy any later.
type Hold struct {
	// Contradicted is set if ports in use have differed from the policy. All ports
	// then keep what they have, apart from what a pending change takes from them.
	Contradicted bool
	// Differences holds the first of them, in order. A port shows its difference no more once it has restarted.
	Differences []Difference
	// Amended is set if a merge has changed the policy since ports contradicted it, so that they must be compared again.
	Amended bool
	// Awaited holds the ports of masters that may have changed the policy, in order. Until each has been
	// heard, ports get no key that they have not been seen with, unless it has been granted since.
	Awaited []mad.GUID
	// Expected holds other managers, in order. They are waited for in the same way,
	// although nothing shows whether they have been master since this copy was made.
	Expected []mad.GUID
	// Since is the count of the revision at which the hold began.
	Since uint64
}

// mostDifferences is enough, since any one of them keeps a hold.
const mostDifferences = 64

// Active reports whether there is any doubt.
func (h Hold) Active() bool { return h.Contradicted || h.IsWaiting() }

// IsWaiting reports whether a manager has yet to be heard.
func (h Hold) IsWaiting() bool { return len(h.Awaited)+len(h.Expected) > 0 }

// Absent returns the managers that have yet to be heard.
func (h Hold) Absent() []mad.GUID { return slices.Concat(h.Awaited, h.Expected) }

func (h Hold) equal(other Hold) bool {
	return h.Contradicted == other.Contradicted && h.Amended == other.Amended && slices.Equal(h.Differences, other.Differences) &&
		slices.Equal(h.Awaited, other.Awaited) && slices.Equal(h.Expected, other.Expected) && h.Since == other.Since
}

func (h Hold) union(other Hold) Hold {
	both := func(a, b []mad.GUID) []mad.GUID {
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
	}
	awaited := both(h.Awaited, other.Awaited)
	expected := slices.DeleteFunc(both(h.Expected, other.Expected), func(port mad.GUID) bool { return slices.Contains(awaited, port) })
	amended := (h.Amended || other.Amended) && h.Amended == h.Contradicted && other.Amended == other.Contradicted
	differences := slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(h.Differences, other.Differences)), Difference.compare))
	differences = differences[:min(len(differences), mostDifferences)]
	return Hold{h.Contradicted || other.Contradicted, differences, amended, awaited, expected, max(h.Since, other.Since)}
}

// beside returns h without the differences that another copy of the policy accounts for.
func (h Hold) beside(other *State) Hold {
	h.Differences = slices.DeleteFunc(slices.Clone(h.Differences), func(d Difference) bool {
		// A copy that has the difference too has withheld the port's keys only after that was seen.
		withheld := (other.isPending(0, d.Port) || other.isWithholding(d)) && !slices.Contains(other.hold.Differences, d)
		return withheld || other.isPending(d.Partition, d.Port) || other.gives(d, false)
	})
	return h
}

// Allowed returns the keys that a port may have under a hold, given those that the policy plans for it and those
// that it had when it was last in use. The default key, which it needs to reach the manager, is always among them.
func (h Hold) Allowed(s *State, port mad.GUID, planned, had []mad.PKey) []mad.PKey {
	if !h.Active() {
		return planned
	}
	from, bound := planned, had
	if h.Contradicted {
		from, bound = had, planned
	}
	var allowed []mad.PKey
	for _, key := range from {
		// A change since the hold began frees a planned key. Any change that the port may not hold yet binds a key that it had.
		free := s.changedSince(h.Since, key.Base(), port)
		if h.Contradicted {
			free = !s.isPending(key.Base(), port)
		}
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
