package policy

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
)

// pending is a change that a port may not hold yet. It is kept under the partition's key and
// the port's GUID, and 0 in place of either stands for all.
type pending struct {
	count uint64 // of the revision that made it
	// loses is set if it takes a key from a port that may be sending.
	loses bool
}

func (e *entry) expect(port mad.GUID, change pending) {
	if e.pending == nil {
		e.pending = map[mad.GUID]pending{}
	}
	was := e.pending[port]
	e.pending[port] = pending{max(was.count, change.count), was.loses || change.loses}
}

// Succeeding returns s with a record that ports may still hold what was in force in before.
func (s *State) Succeeding(before *State) *State { return s.succeeding(before, true) }

// Replacing is [State.Succeeding] for one of the copies that s was merged from. It records nothing that ports
// cannot have got from that copy, since such a record would explain away the evidence of a later policy.
func (s *State) Replacing(side *State) *State {
	if side.hold.Contradicted {
		return s
	}
	// A copy that has lost its file lacks members that the ports were given long ago.
	return s.succeeding(side, side.HasFile() || !s.HasFile())
}

func (s *State) succeeding(before *State, withGains bool) *State {
	changes := Changes(before, s)
	if len(changes) == 0 {
		return s
	}
	d, count := s.draft(), s.revision.Count()
	for _, change := range changes {
		for port, loses := range change.ports {
			if loses || withGains {
				d.touch(change.Key).expect(port, pending{count, loses})
			}
		}
	}
	return d.finishPending()
}

// finishPending completes a draft in which no layer has changed.
func (d *draft) finishPending() *State {
	for key := range d.touched {
		if d.entries[key].isEmpty() {
			delete(d.entries, key)
		}
	}
	return new(d.State)
}

// Excusing returns s with a record that the ports may hold anything. The GUID 0 stands for all.
func (s *State) Excusing(ports ...mad.GUID) *State {
	d := s.draft()
	for _, port := range ports {
		if e := s.entries[0]; e == nil || !e.awaits(port) {
			d.touch(0).expect(port, pending{})
		}
	}
	if len(d.touched) == 0 {
		return s
	}
	return d.finishPending()
}

// Withholding is [State.Excusing] as a change that other copies take in, for ports that came up without their keys.
func (s *State) Withholding(author Author, ports []mad.GUID) *State {
	next := s.Excusing(ports...)
	if next == s {
		return s
	}
	d := &draft{State: *next}
	d.advance(author)
	return new(d.State)
}

func (e *entry) awaits(port mad.GUID) bool {
	_, named := e.pending[port]
	_, all := e.pending[0]
	return named || all
}

// explains reports whether a recorded change accounts for a port that differs from the policy in a partition.
func (s *State) explains(key mad.PKey, port mad.GUID) bool {
	return s.isPending(key, port) || s.isPending(0, port)
}

// isWithholding reports whether a port may lack a key because it has come up while a master is awaited.
func (s *State) isWithholding(d Difference) bool {
	return s.hold.IsWaiting() && !s.hold.Contradicted && d.Held < d.Planned
}

// Revoking returns the partitions that have lost a member who may be sending and may not have been told, in order.
func (s *State) Revoking() (keys []mad.PKey) {
	for key, e := range s.entries {
		for _, change := range e.pending {
			if change.loses {
				keys = append(keys, key)
				break
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Leaving returns the partitions that each port has lost by name, and may not have been told of.
func (s *State) Leaving() map[mad.GUID][]mad.PKey {
	leaving := map[mad.GUID][]mad.PKey{}
	for key, e := range s.entries {
		for port, change := range e.pending {
			if change.loses && port != 0 && key != 0 {
				leaving[port] = append(leaving[port], key)
			}
		}
	}
	return leaving
}

// Attendance is what a master knows of the ports when it has given them a policy.
type Attendance struct {
	// Holds tells for each known port whether it holds the policy. The others are away.
	Holds map[mad.GUID]bool
	// Incomplete is set if virtual ports that are not known may be running.
	Incomplete bool
}

// mostUnknown bounds the changes that stay pending for ports which no master remembers. Most such GUIDs are of pods that have ended.
const mostUnknown = 4096

// Settling returns s without the changes that were pending in held, an earlier State that the
// ports have been given. They stay pending for the ports that are away, which may return with their old keys.
// So does a removal for a port that is not known at all: it may be in a part that only another master, or a lost Store, has seen.
func (s *State) Settling(held *State, ports Attendance) *State {
	d := s.draft()
	var unknown []unknownChange
	for key, e := range s.entries {
		if len(e.pending) == 0 || held.entries[key] == nil {
			continue
		}
		members := sync.OnceValue(func() *roster { return newRoster(key, e.inForce) })
		for port, change := range e.pending {
			if was, ok := held.entries[key].pending[port]; !ok || was != change {
				continue
			}
			holds, known := ports.Holds[port]
			if !known && port != 0 && key != 0 && (change.loses || ports.Incomplete || members().place(memberID{guid: port}) == 0) {
				unknown = append(unknown, unknownChange{change.count, key, port})
			} else if holds || !known {
				d.settle(key, port, ports)
				continue
			}
			if change.loses {
				d.touch(key).pending[port] = pending{count: max(change.count, d.touch(key).pending[port].count)}
			}
		}
	}
	slices.SortFunc(unknown, unknownChange.compare)
	for _, oldest := range unknown[:max(0, len(unknown)-mostUnknown)] {
		d.settle(oldest.key, oldest.port, ports)
	}
	if len(d.touched) == 0 {
		return s
	}
	return d.finishPending()
}

// settle drops a pending change. One that was for all ports stays for those that are away.
func (d *draft) settle(key mad.PKey, port mad.GUID, ports Attendance) {
	e := d.touch(key)
	count := e.pending[port].count
	delete(e.pending, port)
	if port != 0 {
		return
	}
	for other, holds := range ports.Holds {
		if !holds {
			e.expect(other, pending{count: count})
		}
	}
}

// unknownChange is a pending change of a port that is not known.
type unknownChange struct {
	count uint64
	key   mad.PKey
	port  mad.GUID
}

func (s unknownChange) compare(other unknownChange) int {
	return cmp.Or(cmp.Compare(s.count, other.count), cmp.Compare(s.key, other.key), cmp.Compare(s.port, other.port))
}

// Pending returns the partitions with a change that some port may not hold yet, in order. The key 0 stands for all.
func (s *State) Pending() (keys []mad.PKey) {
	for key, e := range s.entries {
		if len(e.pending) > 0 {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Missed returns the partitions in which a port that has been away may hold a key that it has lost.
func (s *State) Missed() []mad.PKey {
	keys := s.Pending()
	if len(keys) > 0 && keys[0] == 0 {
		return slices.Concat(keys[1:], s.order, []mad.PKey{mad.DefaultPKey})
	}
	return keys
}

// Hold returns the zero Hold if the policy is taken for the latest.
func (s *State) Hold() Hold { return s.hold }

// Holding returns s under another hold, whose Since it sets, or under none. That is a change like any other, so that a copy from before it gives way.
func (s *State) Holding(author Author, hold Hold) *State {
	hold = hold.union(Hold{})
	hold.Since = s.hold.Since
	if hold.equal(s.hold) {
		return s
	}
	d := &draft{State: *s}
	count := d.advance(author).Count
	d.hold = hold
	switch {
	case !hold.Active():
		d.hold = Hold{}
	case !s.hold.union(hold).equal(s.hold) && !s.hold.Contradicted:
		d.hold.Since = count
	}
	next := new(d.State)
	if s.hold.Contradicted && !hold.Contradicted || !hold.Active() {
		// Ports that came up during the hold lack keys.
		return next.Excusing(0)
	}
	return next
}

func (s *State) isPending(key mad.PKey, port mad.GUID) bool {
	e := s.entries[key]
	return e != nil && e.awaits(port)
}

func (s *State) changedSince(count uint64, key mad.PKey, port mad.GUID) bool {
	e := s.entries[key]
	return e != nil && max(e.pending[port].count, e.pending[0].count) >= count
}
