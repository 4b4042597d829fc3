package partition

import (
	"cmp"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Index finds the partitions of a port with no fabric at hand, so also those of one that is absent.
// It is safe for concurrent use. Its Policy must not change while it is in use.
type Index struct {
	policy   *Policy
	named    map[mad.GUID][]entry
	keywords []entry
}

// entry is the place of a member in a policy.
type entry struct{ partition, member int32 }

// Seat is a port's place in one partition.
type Seat struct {
	// Key has no membership bit.
	Key        mad.PKey   `json:"key"`
	Name       string     `json:"name"`
	Membership Membership `json:"membership"`
	Index0     bool       `json:"index0,omitzero"`
	Exclusive  bool       `json:"exclusive,omitzero"`
}

// Seats returns the partitions of an end port in order of key, the default one included. master says that it is the master's own port.
func (x *Index) Seats(port mad.GUID, kind mad.NodeType, master bool) []Seat {
	entries := slices.Clone(x.named[port])
	for _, at := range x.keywords {
		keyword := x.policy.Partitions[at.partition].Members[at.member].Ports
		if keyword.covers(kind) || keyword == Self && master {
			entries = append(entries, at)
		}
	}
	// The last entry of each partition decides.
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(b.member, a.member))
	})
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.partition == b.partition })
	seats := make([]Seat, 0, len(entries)+1)
	for _, at := range entries {
		part := &x.policy.Partitions[at.partition]
		member := part.Members[at.member]
		seats = append(seats, Seat{part.Key.Base(), part.Name, member.Membership, member.Index0, part.Exclusive})
	}
	slices.SortFunc(seats, func(a, b Seat) int { return cmp.Compare(a.Key, b.Key) })
	if len(seats) == 0 || seats[len(seats)-1].Key != mad.DefaultPKey {
		seats = append(seats, Seat{Key: mad.DefaultPKey, Name: defaultName})
	}
	if master {
		last := &seats[len(seats)-1]
		last.Membership = max(last.Membership, Full)
	}
	return seats
}
