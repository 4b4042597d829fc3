package plan

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Memo is what a Plan leaves to the next one, so that the new routes fit in with the old.
type Memo struct {
	// Kind is that of the routes, which is Rooted where Ranked ones could have a credit loop.
	Kind Kind
	// Model holds all turns of the fresh routes. It is nil for Shortest ones.
	Model *Model
	// HostOrder lists the hosts as indexes in the graph's Ends.
	HostOrder []int32

	// rooted is the rooted order, from the top.
	rooted []mad.GUID
	// paths holds, for each LID, the ports by which its main path climbs, and then zeros.
	paths [][maxPathLinks]uint8
	// displaced holds the LIDs of which a repair has moved flows out of a whole main path. They try it again when cables are added.
	displaced map[int]bool
}

// Settled returns the Memo of tables in which some LIDs have taken the routes of a fresh Plan for the same graph.
func (m *Memo) Settled(fresh *Memo, lids []int) *Memo {
	settled := *fresh
	settled.paths, settled.displaced = slices.Clone(m.paths), maps.Clone(m.displaced)
	for _, lid := range lids {
		settled.paths[lid] = fresh.paths[lid]
		delete(settled.displaced, lid)
	}
	return &settled
}
