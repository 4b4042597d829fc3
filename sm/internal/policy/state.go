package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// State is a partition policy with its history. It never changes, and its methods return new ones.
type State struct {
	revision Revision
	head     cell[fileHead]
	// entries has one for the key 0 if changes to every partition are pending.
	entries  map[mad.PKey]*entry
	managers map[mad.GUID]Stamp
	hold     Hold
	// assumed stands in for the file while none is recorded. It is not stored.
	assumed *File

	order  []mad.PKey // of the partitions in force
	policy *partition.Policy
}

// New returns the State of a subnet that has never had a policy, in which every port can talk to every other.
func New() *State {
	d := (&State{entries: map[mad.PKey]*entry{}, assumed: noFile()}).draft()
	d.rebased = true
	return d.finish()
}

// Policy returns the policy in force. It must not be modified.
func (s *State) Policy() *partition.Policy { return s.policy }

// Revision returns the changes that s has seen.
func (s *State) Revision() Revision { return s.revision }

// partition returns the one in force, or nil.
func (s *State) partition(key mad.PKey) *partition.Partition {
	if e := s.entries[key]; e != nil {
		return e.inForce
	}
	return nil
}

// gives reports whether the policy gives a port, as master or not, the key that it has been found with.
func (s *State) gives(d Difference, asMaster bool) bool {
	granted := newRoster(d.Partition, s.partition(d.Partition)).grant(d.Port, role{kindOf(d.Kind), asMaster})
	return min(full, granted.level) == levelOfKey(d.Held)
}

// base returns what the file layer says of a partition, or nil.
func (s *State) base(key mad.PKey) *partition.Partition {
	if len(s.head) == 0 {
		return s.assumed.partitions[key]
	}
	if e := s.entries[key]; e != nil {
		return e.fromFile()
	}
	return nil
}

// draft is a State being made from another, with which it shares what does not change.
type draft struct {
	State
	before  *State
	touched map[mad.PKey]bool
	// rebased is set if the file layer has changed, which can move every partition.
	rebased bool
}

func (s *State) draft() *draft {
	d := &draft{State: *s, before: s, touched: map[mad.PKey]bool{}}
	d.entries = maps.Clone(s.entries)
	return d
}

// touch returns an entry that may be modified.
func (d *draft) touch(key mad.PKey) *entry {
	if !d.touched[key] {
		d.touched[key] = true
		d.entries[key] = cmp.Or(d.entries[key], &entry{key: key}).clone()
	}
	return d.entries[key]
}

// advance begins a change.
func (d *draft) advance(author Author) Stamp {
	stamp := Stamp{d.revision.Count() + 1, author}
	d.revision = d.revision.union(Revision{author: stamp.Count})
	return stamp
}

// finish works out the policy in force.
func (d *draft) finish() *State {
	fileOrder := d.assumed.order
	if len(d.head) > 0 {
		fileOrder = d.head[len(d.head)-1].value.order
	}
	if d.rebased {
		for _, key := range slices.Concat(fileOrder, slices.Collect(maps.Keys(d.entries))) {
			d.touch(key)
		}
	}
	indexes := make(map[mad.PKey]uint32, len(d.touched))
	for i, key := range fileOrder {
		if d.touched[key] {
			indexes[key] = uint32(i)
		}
	}
	order := slices.Clone(d.order)
	for key := range d.touched {
		e := d.entries[key]
		e.resolve(d.base(key), indexes[key])
		if e.inForce != nil && d.before.partition(key) == nil {
			order = append(order, key)
		}
		if e.isEmpty() {
			delete(d.entries, key)
		}
	}
	d.assemble(order)
	return new(d.State)
}

// assemble lists those of the keys' partitions that are in force.
func (d *draft) assemble(keys []mad.PKey) {
	entries := make([]*entry, 0, len(keys))
	for _, key := range keys {
		if e := d.entries[key]; e != nil && e.inForce != nil {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(a.place.compare(b.place), cmp.Compare(a.key, b.key)) })
	d.order, d.policy = keys[:len(entries)], &partition.Policy{Partitions: make([]partition.Partition, len(entries))}
	groups := 0
	for i, e := range entries {
		d.order[i], d.policy.Partitions[i] = e.key, *e.inForce
		groups += len(e.inForce.Groups)
	}
	// A merge cannot be refused, and neither can what an earlier version stored.
	if groups > maxGroups && d.policy.Validate() != nil {
		room := maxGroups
		for i := range d.policy.Partitions {
			part := &d.policy.Partitions[i]
			part.Groups = part.Groups[:min(len(part.Groups), room)]
			room -= len(part.Groups)
		}
	}
}

// maxGroups is the number of multicast LIDs. Groups beyond it could not be created.
const maxGroups = int(mad.MaxMulticastLID-mad.MinMulticastLID) + 1

// Merge returns a State that has seen the changes of both, and the removals of both stand in it.
// It is s itself if other has nothing to add.
func (s *State) Merge(other *State) *State {
	switch {
	case s.revision.Covers(other.revision):
		return s.withManagers(other.managers)
	case other.revision.Covers(s.revision):
		return other.withManagers(s.managers).Assuming(s.assumed)
	}
	d := s.withManagers(other.managers).draft()
	d.rebased = true
	d.revision = s.revision.union(other.revision)
	d.head = join(s.head, other.head, s.revision, other.revision)
	for key := range other.entries {
		d.touch(key)
	}
	for key := range d.entries {
		d.touch(key).join(cmp.Or(other.entries[key], &entry{}), s.revision, other.revision)
	}
	d.hold = s.hold.beside(other).union(other.hold.beside(s))
	if d.hold.IsWaiting() {
		// What either copy has granted may be older than a removal of the manager that is awaited.
		d.hold.Since = d.revision.Count() + 1
	}
	return d.finish().Replacing(s).Replacing(other)
}

// Separates reports whether the policy is anything else than one partition that is open to all.
func (s *State) Separates() bool {
	all := s.policy.Partitions
	if len(all) != 1 || all[0].Key != mad.DefaultPKey {
		return true
	}
	everyone := slices.ContainsFunc(all[0].Members, func(m partition.Member) bool { return m.Ports == partition.All })
	return !everyone || slices.ContainsFunc(all[0].Members, func(m partition.Member) bool { return m.Membership == partition.Limited })
}
