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
	// HostOrder is indexes in the graph's Ends.
	HostOrder []int32

	rooted []mad.GUID       // the rooted order, from the top
	lanes  [][maxLane]uint8 // by LID: the ports by which its lane climbs, then zeros
	// displaced is the LIDs of which a repair has moved flows out of a whole lane. They try it again when cables are added.
	displaced map[int]bool
}

// Settled returns the Memo of tables in which some LIDs have taken the routes of a fresh Plan for the same graph.
func (m *Memo) Settled(fresh *Memo, lids []int) *Memo {
	settled := *fresh
	settled.lanes, settled.displaced = slices.Clone(m.lanes), maps.Clone(m.displaced)
	for _, lid := range lids {
		settled.lanes[lid] = fresh.lanes[lid]
		delete(settled.displaced, lid)
	}
	return &settled
}
